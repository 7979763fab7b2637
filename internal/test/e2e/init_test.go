package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"navrad/internal/test/podmantest"
)

// smallProjects each depend on the package greeting, and have a test that fails until "wrld" is mended in one file.
var smallProjects = map[string]struct {
	program, broken string
	files           map[string]string
}{
	"go": {"go", "shop.go", map[string]string{
		"go.mod": "module shop\n\ngo 1.21\n\nrequire example.test/greeting v1.0.0\n",
		"go.sum": "example.test/greeting v1.0.0 h1:IsYAnpLIsLtYorTE0HO1ArhSqwWZgdau7nJPk6KQNWg=\n" +
			"example.test/greeting v1.0.0/go.mod h1:bTNIhp2xHzY6QxH+Pzr8PmuR0+fssjXg+5Jgv73ki/Y=\n",
		"shop.go": "package shop\n\nimport \"example.test/greeting\"\n\nvar Text = greeting.Word + \" wrld\"\n",
		"shop_test.go": "package shop\n\nimport \"testing\"\n\n" +
			`func TestText(t *testing.T) { if Text != "hello world" { t.Fatal(Text) } }`,
	}},
	"python": {"python3", "src/shop.py", map[string]string{
		"pyproject.toml": "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n" +
			"[project]\nname = 'shop'\nversion = '1'\ndescription = ''\ndependencies = ['greeting']\n" +
			"[project.scripts]\nshop = 'shop:main'\n",
		"src/shop.py": "import greeting\ndef main(): print(greeting.WORD + ' wrld')\n",
		"tests/test_shop.py": "import subprocess\n" +
			"def test_script(): assert subprocess.check_output(['shop'], text=True).strip() == 'hello world'\n",
	}},
	"node": {"npm", "shop.js", map[string]string{
		"package.json": `{"name": "shop", "scripts": {"test": "node --test"}, "dependencies": {"greeting": "1.0.0"}}`,
		"shop.js":      `exports.text = require("greeting").word + " wrld"`,
		"shop.test.js": `require("node:test")("text", () => require("assert").equal(require("./shop").text, "hello world"))`,
	}},
	"rust": {"cargo", "src/lib.rs", map[string]string{
		"Cargo.toml":    "[package]\nname = 'shop'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\ngreeting = '1'\n",
		"src/lib.rs":    `pub fn text() -> String { format!("{} wrld", greeting::WORD) }`,
		"tests/text.rs": `#[test] fn text() { assert_eq!(shop::text(), "hello world") }`,
	}},
}

// installForProject makes an installation whose folder has those files, for a user whose tools get their
// packages from url.
func installForProject(t *testing.T, socket, url string, files map[string]string, model *scriptedModel) installation {
	s := setup{rest: model.as("scripted"), files: map[string]string{
		"cargo/config.toml": fmt.Sprintf(
			"source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+%s/cargo/'", url),
	}}
	for name, text := range files {
		s.files["work/shop/"+name] = text
	}
	in := install(t, fmt.Sprintf("podman_socket = %q", socket), s)
	plain := in.command
	in.command = func(args ...string) *exec.Cmd {
		cmd := plain(args...)
		cmd.Dir = filepath.Join(cmd.Dir, "shop")
		cmd.Env = append(cmd.Environ(), "HOME="+filepath.Join(in.dir, "home"), "CARGO_HOME="+filepath.Join(in.dir, "cargo"),
			"RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"), "PIP_EXTRA_INDEX_URL=",
			"GOPROXY="+url+"/go", "GOSUMDB=off", "PIP_INDEX_URL="+url+"/pypi", "npm_config_registry="+url+"/npm/")
		return cmd
	}
	return in
}

func TestAfterInitAProjectsTestsRunAndJudgeTheTeammatesCode(t *testing.T) {
	t.Parallel()
	podman, url := podmantest.Start(t), servePackages(t)
	install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{}).ok("image", "build", "--agent",
		binary(t, "navra-agent"))
	for language, p := range smallProjects {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(p.program); err != nil {
				podmantest.Missing(t, err.Error())
			}
			if language == "python" {
				requireWheels(t)
			}
			mend := calls("file_edit", "path", p.broken, "old_string", "wrld", "new_string", "world")
			model := script(t, coder(map[string][]reply{"fix": {mend}}))
			in := installForProject(t, podman.Socket, url, p.files, model)
			if language == "node" {
				in.serve() // the others have a daemon for each command
			}
			found := parse(in.ok("init", "--yes", "--json"))
			is(t, found.pick("image", "finding"), language+" tests_failed")
			has(t, found.at("granted"), strings.TrimPrefix(url, "http://"))
			is(t, len(model.seen()), 0)

			got := in.run("run", "--json", "[fix] Mend the greeting")
			has(t, got.stderr, "the check is from navra.toml")
			is(t, parse(got.stdout).at("check").pick("status", "tries", "baseline"), "passed 1 failed")
			is(t, parse(got.stdout).at("files_changed"), 1)
		})
	}
}

func TestInitAsksFirstAndTheProjectsCheckLeavesQuestionsAlone(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	model := script(t, coder(map[string][]reply{"fix": {calls("file_write", "path", "made", "content", "x")}}))
	in := installForProject(t, podman.Socket, "http://127.0.0.1:1024", map[string]string{"README": "No packages."}, model)
	in.ok("image", "build", "--agent", binary(t, "navra-agent"))
	file := filepath.Join(in.dir, "work/shop/navra.toml")

	refused := in.run("init", "--check", "no-such-runner")
	is(t, refused.code, 1)
	has(t, refused.stderr, "a new image, tools", "give --yes")
	_, err := os.Stat(file)
	is(t, os.IsNotExist(err), true)

	missing := in.run("init", "--check", "no-such-runner", "--yes")
	is(t, missing.code, 1)
	has(t, missing.stderr, "no-such-runner: not found", "the tests could not run")

	write(t, file, "image = 'tools'\ncheck = 'ls | grep -q ^mad'")
	lead := connect(t, in.serve().url, in.ok("token", "create", "me"))
	question := in.run("run", "What is this?")
	is(t, question.code, 0)
	has(t, question.stderr, "there was nothing to check")
	is(t, in.run("run", "--write", "--retries", "0", "Do nothing").code, 3)
	is(t, parse(in.ok("run", "--json", "--write", "--solo", "--no-check", "[fix]")).pick("files_changed",
		"check"), "1 <nil>")

	is(t, lead.delegated("[fix]", "workspace", "shop").at("check").pick("status", "command"), "passed ls | grep -q ^mad")
	is(t, lead.delegated("What is this?", "workspace", "shop").pick("status", "check"), "completed <nil>")
}
