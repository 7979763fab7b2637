package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"navrad/sandbox"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

var home = env{"HOME": "/home/ada"}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLoadTakesTheFirstFileInOrderAndNeverTheWorkingFolders(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, decoy := range []string{"config.toml", "navra/config.toml", ".config/navra/config.toml"} {
		write(t, decoy, "not TOML")
	}
	flag, named, system := write(t, dir+"/flag.toml", ""), write(t,
		dir+"/named.toml", ""), write(t, dir+"/etc/config.toml", "")
	xdg, user := write(t, dir+"/xdg/navra/config.toml", ""), write(t, dir+"/home/.config/navra/config.toml", "")
	for _, c := range []struct {
		path, system string
		env          env
		want         string
	}{
		{"flag.toml", system, env{"NAVRA_CONFIG": named}, flag},
		{"", system, env{"NAVRA_CONFIG": named, "XDG_CONFIG_HOME": dir + "/xdg"}, named},
		{"", system, env{"XDG_CONFIG_HOME": dir + "/xdg", "HOME": dir + "/home"}, xdg},
		{"", system, env{"XDG_CONFIG_HOME": ".", "HOME": dir + "/home"}, user},
		{"", system, env{"HOME": dir + "/nobody"}, system},
		{"", dir + "/absent", env{}, ""},
	} {
		c.env["STATE_DIRECTORY"] = "/state"
		cfg := must(load(c.path, c.system, c.env.get))(t)
		equal(t, "Path", cfg.Path, c.want)
		equal(t, "roots", cfg.Workspace.Roots, []string{must(filepath.Abs(filepath.Dir(c.want)))(t)})
	}
}

func TestANamedFileMustExist(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent.toml")
	for path, e := range map[string]env{absent: home, "": {"HOME": "/home/ada", "NAVRA_CONFIG": absent}} {
		if _, err := Load(path, e.get); err == nil || !strings.Contains(err.Error(), absent) {
			t.Errorf("Load(%q) = %v, want an error that names the file", path, err)
		}
	}
}

func TestStateFolderFollowsTheEnvironment(t *testing.T) {
	for want, e := range map[string]env{
		"/var/lib/navra":               {"STATE_DIRECTORY": "/var/lib/navra:/var/lib/other", "XDG_STATE_HOME": "/xdg"},
		"/xdg/navra":                   {"XDG_STATE_HOME": "/xdg", "HOME": "/home/ada"},
		"/home/ada/.local/state/navra": {"XDG_STATE_HOME": "relative", "HOME": "/home/ada"},
	} {
		equal(t, "state_dir", must(Parse(nil, ".", e.get))(t).Server.StateDir, want)
	}
	if _, err := Parse(nil, ".", env{}.get); err == nil {
		t.Error("no error with nowhere to keep state")
	}
}

func TestPathsBecomeAbsolute(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/core/personas.yaml", "")
	cfg := must(Parse([]byte(`
		cognitive_core = "core/"
		server = {state_dir = "~/state", podman_socket = "unix:///run/podman.sock"}
		models.m.api_key_file = "../key"`), dir, home.get))(t)
	equal(t, "paths",
		[]string{cfg.CognitiveCore, cfg.Server.StateDir, cfg.Server.PodmanSocket, cfg.Models["m"].APIKeyFile},
		[]string{dir + "/core", "/home/ada/state", "/run/podman.sock", filepath.Dir(dir) + "/key"})
}

func TestLimitsAreReadInEverySpelling(t *testing.T) {
	for text, want := range map[string]sandbox.Limits{
		``: {MemoryBytes: 2 << 30, CPUs: 2, PIDs: 256},
		`container_memory = "512 MiB", container_cpus = "0.5"`:         {MemoryBytes: 512 << 20, CPUs: 0.5, PIDs: 256},
		`container_memory = "1.5GB", container_cpus = 1.5`:             {MemoryBytes: 3 << 29, CPUs: 1.5, PIDs: 256},
		`container_memory = 67108864, container_cpus = 4`:              {MemoryBytes: 64 << 20, CPUs: 4, PIDs: 256},
		`container_memory = 0, container_cpus = 0, container_pids = 0`: {},
	} {
		equal(t, text, must(Parse([]byte("server = {"+text+"}"), ".", home.get))(t).Server.Limits(), want)
	}
}

func TestCeilingIsNeverBelowTheDefault(t *testing.T) {
	b := must(Parse([]byte("[budget]\nmax_depth = 0\nmax_agents = 300\n[budget.ceiling]\ntimeout_secs = 60"),
		".", home.get))(t).Budget
	equal(t, "default", b.Allowance, Allowance{0, 300, 2_000_000, 60, 50, 0})
	equal(t, "ceiling", b.Ceiling, Allowance{5, 300, 50_000_000, 60, 500, 0})
}

func TestModelsGetTheirProvidersDefaults(t *testing.T) {
	for text, want := range map[string][3]string{
		``:                                     {OpenAI, "http://127.0.0.1:8000", Loopback},
		`provider = "Ollama"`:                  {Ollama, "http://127.0.0.1:11434", Loopback},
		`base_url = "http://localhost:1/v1/"`:  {OpenAI, "http://localhost:1", Loopback},
		`base_url = "http://[::1]:1/"`:         {OpenAI, "http://[::1]:1", Loopback},
		`base_url = "http://v1"`:               {OpenAI, "http://v1", Remote},
		`base_url = "https://x.test/api/v1"`:   {OpenAI, "https://x.test/api", Remote},
		`base_url = "http://127.0.0.1.x.test"`: {OpenAI, "http://127.0.0.1.x.test", Remote},
		`locality = "remote"`:                  {OpenAI, "http://127.0.0.1:8000", Remote},
		`provider = "anthropic", base_url = "http://127.0.0.1:1"`: {Anthropic, "http://127.0.0.1:1", Remote},
		`provider = "vertex", project = "p", region = "global"`:   {Vertex, "", Remote},
		`provider = "script", script = "load.go"`:                 {Script, "", Local},
	} {
		m := must(Parse([]byte("budget.max_parallel = 7\nmodels.m = {"+text+"}"), ".", home.get))(t).Models["m"]
		equal(t, text, [3]string{m.Provider, m.BaseURL, m.Locality}, want)
		equal(t, text, []any{m.ModelName, m.Parallel, m.MaxReplyTokens}, []any{"m", 7, DefaultMaxReplyTokens})
	}
}

func TestTheShippedFileIsTheDefaultsAndTheExampleFolders(t *testing.T) {
	text, dir := must(os.ReadFile("../../config.toml"))(t), t.TempDir()
	want := must(Parse(nil, dir, home.get))(t)
	equal(t, "DefaultRoots with no file", want.Workspace.DefaultRoots, true)
	want.FlowDirs, want.TeamDirs = []string{dir + "/examples/flows"}, []string{dir + "/examples/teams"}
	want.Workspace.DefaultRoots, want.Workspace.Share, want.Workspace.NotSecret = false, []string{}, []string{}
	equal(t, "config", must(Parse(text, dir, home.get))(t), want)
}

func TestTheShippedExamplesParseWhenUncommented(t *testing.T) {
	text := regexp.MustCompile(`(?m)^#(\S)`).ReplaceAll(must(os.ReadFile("../../config.toml"))(t), []byte("$1"))
	dir := t.TempDir()
	write(t, dir+"/replies.yaml", "")
	write(t, dir+"/modcache/lock", "")
	podman, pods, _ := strings.Cut(string(text), "\n[kubernetes]")
	cluster := must(Parse([]byte("server.callback_url = 'http://navrad'\n[kubernetes]"+pods), dir, home.get))(t)
	equal(t, "tolerations", len(cluster.Kubernetes.Tolerations), 1)
	cfg := must(Parse([]byte(podman), dir, home.get))(t)
	providers := map[string]bool{}
	for _, m := range cfg.Models {
		providers[m.Provider] = true
	}
	equal(t, "providers shown", providers, map[string]bool{
		OpenAI: true, Ollama: true, Anthropic: true, Vertex: true, Script: true,
	})
	equal(t, "label rules", len(cfg.Workspace.Labels), 1)
	equal(t, "images and upstream servers", []int{len(cfg.Images), len(cfg.Upstream)}, []int{1, 3})
}

func TestTheShippedFileAndTheManualNameEveryKey(t *testing.T) {
	for path, format := range map[string]string{
		"../../config.toml":    `(?m)^#?(KEY = |\[.*\bKEY\b)`,
		"../../docs/config.md": "(?m)^(\\| [^|]*`KEY`|##.*\\bKEY\\b)",
	} {
		text := must(os.ReadFile(path))(t)
		for _, s := range sections() {
			for name := range fields(s.typ) {
				if !regexp.MustCompile(strings.ReplaceAll(format, "KEY", name)).Match(text) {
					t.Errorf("%s lacks %s, of %s", path, name, s.header)
				}
			}
		}
	}
}
