package doctor

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"navrad/internal/config"
	"navrad/internal/test/podmantest"
	"navrad/sandbox/podman"
)

// The checks of a systemd host, and those made for another user, are tested in internal/test/vmtest.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// examine runs doctor on a config that has a scripted model, so that it looks for no Ollama.
func examine(t *testing.T, agent, text string) Report {
	t.Helper()
	dir := t.TempDir()
	script, err := filepath.Abs("../../../examples/script.yaml")
	must(t, err)
	path := filepath.Join(dir, "config.toml")
	must(t, os.WriteFile(path,
		fmt.Appendf(nil, "%s\n[models.scripted]\nprovider = \"script\"\nscript = %q\n", text, script), 0o600))
	env := map[string]string{"HOME": dir, "PATH": os.Getenv("PATH")}
	report, err := Run(t.Context(), Options{
		ConfigPath: path, Agent: agent, Getenv: func(name string) string { return env[name] },
	})
	must(t, err)
	for _, c := range report.Checks {
		if c.Status == Failed && c.Fix == "" {
			t.Errorf("no fix for %+v", c)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("doctor made files: %v", left)
	}
	return report
}

// expect wants a check whose detail or fix holds text.
func expect(t *testing.T, checks []Check, name string, status Status, text string) {
	t.Helper()
	if !slices.ContainsFunc(checks, func(c Check) bool {
		return c.Name == name && c.Status == status && strings.Contains(c.Detail+" "+c.Fix, text)
	}) {
		t.Errorf("no check %s is %s with %q: %+v", name, status, text, checks)
	}
}

func TestBadConfigIsAFinding(t *testing.T) {
	report := examine(t, "", "[server]\ncontainer_memroy = 1")
	expect(t, report.Checks, "config", Failed, "container_memory")
}

func TestEachModelAndUpstreamHasItsOwnVerdict(t *testing.T) {
	up := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data": [{"id": "up"}]}`)
	}))
	defer up.Close()
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "loading", http.StatusServiceUnavailable)
	}))
	defer down.Close()
	report := examine(t, "", fmt.Sprintf(`server.containerized = false
		upstream = [{name = "here", command = ["sh"]}, {name = "gone", command = ["no-such-server"]}]
		[models.up]
		base_url = %q
		locality = "local"
		[models.unknown]
		base_url = %[1]q
		model_name = "up"
		[models.keyless]
		base_url = %[1]q
		api_key_env = "UNSET_KEY"
		[models.down]
		base_url = %q`, up.URL, down.URL))
	expect(t, report.Checks, "podman", Warning, "in-process")
	expect(t, report.Checks, "models.up", OK, "openai, local")
	expect(t, report.Checks, "models.unknown", Warning, "counts as remote")
	expect(t, report.Checks, "models.down", Failed, "curl "+down.URL)
	expect(t, report.Checks, "models", Failed, "$UNSET_KEY")
	expect(t, report.Checks, "upstream.here", OK, "sh")
	expect(t, report.Checks, "upstream.gone", Failed, "no-such-server")
	if n := report.Failures(); n != 3 {
		t.Errorf("%d failures: %+v", n, report.Checks)
	}
}

func TestContainersAreProbedAndOthersLeftAlone(t *testing.T) {
	service := podmantest.Start(t)
	agent := filepath.Join(t.TempDir(), "navra-agent")
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", agent, "navrad/cmd/navra-agent")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(t, build.Run())
	text := fmt.Sprintf("[server]\npodman_socket = %q\ncontainer_cpus = 0\n[images.absent]", service.Socket)

	checks := examine(t, agent, text).Checks
	expect(t, checks, "image", Failed, "navrad image build")
	expect(t, checks, "images.absent", Failed, "podman pull absent")

	engine, err := podman.Connect(t.Context(), podman.ConnectOptions{Socket: service.Socket})
	must(t, err)
	must(t, engine.BuildImage(t.Context(), "navra-agent:latest", agent, podman.BuildOptions{}))
	service.Run(t, "create", "--name", "a-daemons", "--label", "navra.instance=other", "navra-agent:latest")
	checks = examine(t, agent, text).Checks
	expect(t, checks, "image", OK, agent)
	expect(t, checks, "gateway", OK, "network none")
	expect(t, checks, "cpus", Warning, "container_cpus")
	if os.Geteuid() == 0 {
		expect(t, checks, "memory", OK, "2GiB")
		expect(t, checks, "pids", OK, "256")
	}
	if left := service.Leftovers(t); !slices.Equal(left, []string{"a-daemons"}) {
		t.Errorf("containers afterwards: %v", left)
	}

	expect(t, examine(t, os.Args[0], text).Checks, "image", Failed, "another version")
	service.Kill()
	expect(t, examine(t, agent, text).Checks, "podman", Failed, service.Socket)
}

func TestDevicesAreLookedUpInCDISpecs(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"nvidia.yaml": "kind: nvidia.com/gpu\ndevices: [{name: 0}]",
		"other.json":  `{"kind": "example.com/fpga", "devices": [{"name": "a"}]}`,
		"old.bak":     "kind: nvidia.com/gpu\ndevices: [{name: 1}]",
		"torn.yaml":   "kind: [",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	e := checker{cfg: &config.Config{Images: map[string]config.Image{
		"x": {Devices: []string{"nvidia.com/gpu=0", "nvidia.com/gpu=1", "example.com/fpga=a"}},
	}}}
	var checks []Check
	e.devices(cdiNames([]string{dir, dir + "/absent"}), func(c Check) { checks = append(checks, c) })
	expect(t, checks, "images.x.devices", OK, "gpu=0")
	expect(t, checks, "images.x.devices", OK, "fpga=a")
	expect(t, checks, "images.x.devices", Failed, "nvidia-ctk cdi generate")
}

func TestStuckCheckCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		checks := runSections(t.Context(), []section{
			{"stuck", func(_ context.Context, note notes) { note.ok("before", "found"); <-stuck }},
			{"next", func(_ context.Context, note notes) { note.ok("next", "found") }},
		})
		expect(t, checks, "before", OK, "found")
		expect(t, checks, "stuck", Failed, "no answer")
		expect(t, checks, "next", OK, "found")
		if len(checks) != 3 {
			t.Errorf("checks: %+v", checks)
		}
	})
}
