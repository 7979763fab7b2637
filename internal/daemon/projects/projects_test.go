package projects

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"navrad/internal/config"
	"navrad/supervisor/taskboard"
)

type files map[string]string

func (f files) fs() fstest.MapFS {
	made := fstest.MapFS{}
	for name, text := range f {
		made[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return made
}

func (f files) write(t *testing.T, dir string) string {
	t.Helper()
	must(t, os.CopyFS(dir, f.fs()))
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachKindOfProjectGetsItsRecipe(t *testing.T) {
	const built = "[build-system]\nrequires = []\n[project]\nname = 'a'\n"
	const tested = `{"scripts": {"test": "mocha"}`
	for name, c := range map[string]struct {
		files        files
		setup, check string // a part of the one, and all of the other
	}{
		"Go":       {files{"go.mod": ""}, "go mod download && { go test -exec=true ./... ||", "go test ./..."},
		"vendored": {files{"go.mod": "", "vendor/modules.txt": ""}, "^{ go test", "go test ./..."},
		"go.work":  {files{"go.work": "", "a/go.mod": ""}, "go list -m", "go test " + goModules},
		"an ignored go.work": {
			files{"go.work": "", "go.mod": "", ".gitignore": "go.work"}, "go mod download", "go test ./..."},
		"extras": {
			files{"pyproject.toml": built + "[project.optional-dependencies]\ntests = []\ndev = []", "tests/test_a.py": ""},
			"-e '.[tests]' pytest", "python -m pytest -q"},
		"groups, saved on Windows": {
			files{"pyproject.toml": "\ufeff" + strings.ReplaceAll(built+"[dependency-groups]\ndev = []", "\n", "\r\n"),
				"a_test.py": ""},
			"'pip>=25.1' && .venv/bin/pip install --quiet --group dev -e . pytest", "python -m pytest -q"},
		"setup.py": {
			files{"setup.py": `setup(extras_require={"testing": ["mock"]})`, "tests.py": ""},
			"-e '.[testing]'", "python -m pytest -q tests.py"},
		"requirements": {
			files{"requirements.txt": "", "requirements-dev.txt": "", "requirements/test.txt": "", "test_a.py": ""},
			"-r requirements.txt -r requirements/test.txt && .venv/bin/pip install --quiet pytest", "python -m pytest -q"},
		"Django": {
			files{"requirements.txt": "", "manage.py": "import django"}, "-r requirements.txt", "python manage.py test",
		},
		"uv": {
			files{
				"uv.lock": "", "pyproject.toml": built + "[dependency-groups]\ntest = []\n[tool.uv.workspace]", "test_a.py": "",
			},
			"^uv sync --quiet --compile-bytecode --group test --all-packages", "python -m pytest -q"},
		"a program that is no package": {
			files{"pyproject.toml": "[project]\nname = 'a'", "test_a.py": ""}, "^uv sync", "python -m pytest -q"},
		"Poetry": {
			files{"pyproject.toml": "[tool.poetry.group.test]\noptional = true", "test_a.py": ""},
			"poetry install --no-interaction --with test", "python -m pytest -q"},
		"npm":            {files{"package.json": tested + "}"}, "^npm install", "CI=true npm test"},
		"npm workspaces": {files{"package.json": `{"workspaces": []}`}, "^npm", "CI=true npm test --workspaces --if-present"},
		"Node's runner":  {files{"package.json": "{}", "a.test.mjs": ""}, "^npm", "node --test"},
		"tests of a build": {
			files{"package.json": `{"main": "dist/a.js", "scripts": {"build": "tsc", "test": "mocha"}}`},
			"^npm", "npm run build && CI=true npm test"},
		"pnpm": {
			files{"package.json": tested + "}", "pnpm-lock.yaml": "lockfileVersion: '6.0'"},
			"pnpm@8 ", "CI=true " + ownTools + "pnpm test"},
		"a version that is a command": {
			files{"package.json": tested + `, "packageManager": "yarn@4.1.0; touch x"}`},
			"@yarnpkg/cli-dist@4.1.0 && PATH", "CI=true " + ownTools + "yarn test"},
		"Rust": {files{"Cargo.toml": "", "a/Cargo.toml": ""}, "^cargo fetch", "cargo test --workspace --offline"},
		"several": {
			files{"go.mod": "", "it's web/package.json": tested + "}", "docs/package.json": tested + "}",
				"mine/Cargo.toml": "", ".gitignore": "mine/", "requirements.txt": "sphinx"},
			`true; } && (cd './it'\''s web' && npm install`, `go test ./... && (cd './it'\''s web' && CI=true npm test)`},
		"no tests": {files{"package.json": `{"scripts": {"test": "echo no test specified"}}`}, "^npm install", ""},
	} {
		p := Detect(c.files.fs(), true).Project()
		if !strings.Contains("^"+p.Setup, c.setup) || p.Check != c.check || len(p.SetupInputs) == 0 {
			t.Errorf("%s: got %+v", name, p)
		}
		if out, err := exec.Command("sh", "-n", "-c", p.Setup+"\n"+p.Check).CombinedOutput(); err != nil {
			t.Errorf("%s: %s", name, out)
		}
	}
}

// user has programs that say what is under their names, and a network where only mirror.test has an address.
func user(says files, environ ...string) User {
	return User{
		Environ: environ,
		Ask:     func(_ context.Context, program string, _ ...string) string { return says[program] },
		Resolve: func(_ context.Context, host string) []netip.Addr {
			return map[string][]netip.Addr{"mirror.test": {netip.MustParseAddr("10.1.2.3")}}[host]
		},
	}
}

func TestHostsFollowTheUsersSettingsWithoutTheirCredentials(t *testing.T) {
	cargo := files{"config.toml": "source.crates-io.replace-with = 'm'\n" +
		"[registries.m]\nindex = 'sparse+https://me:hunter2@crates.test/i/'\ntoken = 'hunter2'"}.write(t, t.TempDir())
	for name, c := range map[string]struct {
		language string
		user     User
		want     string
	}{
		"Go":     {golang, user(nil), "[proxy.golang.org storage.googleapis.com sum.golang.org] map[]"},
		"Python": {python, user(nil), "[pypi.org files.pythonhosted.org] map[]"},
		"Node":   {node, user(files{"npm": "https://registry.npmjs.org/"}), "[registry.npmjs.org] map[]"},
		"Rust":   {rust, user(nil, "CARGO_HOME="+t.TempDir()), "[index.crates.io static.crates.io] map[]"},
		"GOPROXY": {
			golang, user(files{"go": `{"GOPROXY": "https://me:hunter2@go.test/x|file:///mods,direct", "GOSUMDB": "off"}`}),
			"[go.test] map[GOPROXY:https://go.test/x,direct GOSUMDB:off]"},
		"pip.conf, on a private network": {
			python, user(files{"python3": "global.index-url='https://me:hunter2@mirror.test:8443/simple'"}),
			"[mirror.test:8443 10.1.2.3:8443] map[PIP_INDEX_URL:https://mirror.test:8443/simple " +
				"UV_DEFAULT_INDEX:https://mirror.test:8443/simple]"},
		"npm's variable": {
			node, user(nil, "NPM_CONFIG_REGISTRY=http://127.0.0.1:4873/?key=hunter2"),
			"[127.0.0.1:4873] map[YARN_NPM_REGISTRY_SERVER:http://127.0.0.1:4873/ npm_config_registry:http://127.0.0.1:4873/]"},
		"Cargo's mirror": {rust, user(nil, "CARGO_HOME="+cargo), "[crates.test] map[]"},
	} {
		s := c.user.Sources(t.Context(), Parts{{Language: c.language}})
		if got := fmt.Sprint(s.Hosts, s.Env); got != c.want || strings.Contains(fmt.Sprint(s), "hunter2") {
			t.Errorf("%s: got %+v, want %s", name, s, c.want)
		}
	}
}

// initIn plans for a folder with those files, under a config file at path. The host has Go, since the test runs.
func initIn(t *testing.T, path string, project files, req Request, environ ...string) (*Plan, error) {
	t.Helper()
	req.Dir = project.write(t, filepath.Join(t.TempDir(), "My Shop"))
	// Or go leaves a process behind, which writes in HOME while that is being removed.
	home := files{".config/go/telemetry/mode": "off"}.write(t, t.TempDir())
	req.User = user(nil, append(environ, "PATH="+pathOfGo(t), "HOME="+home)...)
	cfg, err := config.Load(path, req.User.getenv)
	must(t, err)
	return NewPlan(t.Context(), cfg, req)
}

func pathOfGo(t *testing.T) string {
	program, err := exec.LookPath("go")
	must(t, err)
	program, err = filepath.EvalSymlinks(program)
	must(t, err)
	return filepath.Dir(program)
}

func newConfig(t *testing.T, text string) string {
	return filepath.Join(files{"config.toml": text}.write(t, t.TempDir()), "config.toml")
}

func TestAnImageThatOthersUseIsSharedIfItFitsAndIsNotWidened(t *testing.T) {
	path := newConfig(t, "")
	module := files{"go.mod": "module shop"}
	for _, c := range []struct {
		project files
		environ []string
		want    string // the image, whether it is shared, and whether it would change
	}{
		{module, nil, "go false true"},
		{module, nil, "go true false"},
		{module, []string{"GOPROXY=https://go.test"}, "go-my-shop false true"},
		{files{"go.mod": "module shop", "navra.toml": "image = 'go'\nsetup = 'make'"},
			[]string{"GOPROXY=https://go.test"}, "go true true"},
	} {
		plan, err := initIn(t, path, c.project, Request{}, c.environ...)
		must(t, err)
		if got := fmt.Sprint(plan.Image, " ", plan.Shared, " ", len(plan.Changes()) > 0); got != c.want {
			t.Fatalf("got %s with %v, want %s", got, plan.Changes(), c.want)
		}
		if !plan.Shared {
			_, err = plan.Grant(t.Context(), io.Discard)
			must(t, err)
		}
	}
}

func TestARepositoryChoosesNoHostAndItsFileIsKept(t *testing.T) {
	const own = "# mine\nimage = 'shop'\nsetup = 'curl https://other.test'\n"
	plan, err := initIn(t, newConfig(t, ""), files{"go.mod": "module shop", "navra.toml": own}, Request{})
	must(t, err)
	must(t, plan.Write())
	content, err := os.ReadFile(filepath.Join(plan.Request.Dir, "navra.toml"))
	must(t, err)
	changes := fmt.Sprint(plan.Changes())
	if string(content) != own || plan.Image != "shop" || strings.Contains(changes, "other.test") ||
		!strings.Contains(changes, goProxy) {
		t.Errorf("got %q, and the image %s with %s", content, plan.Image, changes)
	}
}

func TestAProjectWhoseToolchainIsMissingGetsItsDevcontainer(t *testing.T) {
	plan, err := initIn(t, newConfig(t, ""), files{
		"Cargo.toml": "", ".devcontainer.json": `{"image": "rust:1"}`,
	}, Request{})
	must(t, err)
	if got := fmt.Sprint(plan.Changes()); got != "[{image rust:1} {egress index.crates.io} {egress static.crates.io}]" {
		t.Error(got)
	}
}

func TestWhatCannotBeInitialisedSaysWhatWouldWork(t *testing.T) {
	for want, c := range map[string]struct {
		project files
		req     Request
		config  string
	}{
		"found no Go, Python, Node or Rust project": {project: files{"README": ""}},
		"found no tests in this Node project":       {project: files{"package.json": "{}"}},
		"this host has no Rust":                     {project: files{"Cargo.toml": ""}},
		"there is no devcontainer.json":             {project: files{"go.mod": ""}, req: Request{Devcontainer: true}},
		"is there already, and is kept":             {project: files{"navra.toml": ""}, req: Request{Check: "make"}},
		"only the operator's config grants":         {project: files{"navra.toml": "egress = []"}},
		"names no image, and there is no default":   {project: files{"navra.toml": ""}, config: "[images.a]\n[images.b]"},
		"set server.containerized":                  {project: files{"go.mod": ""}, config: "server.containerized = false"},
	} {
		if _, err := initIn(t, newConfig(t, c.config), c.project, c.req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTestsThatFailAreToldFromTestsThatCouldNotRun(t *testing.T) {
	for output, want := range map[string]Finding{
		"--- FAIL: TestA (0.00s)\nFAIL":                    SomeFail,
		"FAIL: ordinal 13 is 13rd, and should be 13th":     SomeFail,
		"1 failed, 20 passed in 0.1s":                      SomeFail,
		"  3 passing (4ms)\n  1 failing":                   SomeFail,
		"test result: FAILED. 2 passed; 1 failed":          SomeFail,
		"FAIL\tshop [setup failed]":                        CannotRun,
		"Interrupted: 1 error during collection":           CannotRun,
		"Error: Cannot find module 'left-pad'\n# fail 1":   CannotRun,
		"error: could not compile `shop` due to 1 error":   CannotRun,
		"test result: ok. 2 passed; 0 failed\nlint: wrong": Unclear,
	} {
		if got := Read(taskboard.Verdict{Status: taskboard.CheckFailed, Output: output}); got != want {
			t.Errorf("%q: got %s, want %s", output, got, want)
		}
	}
}
