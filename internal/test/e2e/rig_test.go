package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"navrad/internal/config"
	"navrad/internal/daemon"
	"navrad/internal/protocol/assignment"
	"navrad/internal/test/podmantest"
	"navrad/internal/test/poll"
	"navrad/internal/test/ports"
	"navrad/sandbox"
	"navrad/sandbox/inprocess"
	"navrad/token"
)

// patience bounds a wait for something that should happen at once.
const patience = poll.Patience

// shortTimeoutSecs is the lifetime of a team that a test waits out, with a real sandbox, whose start must fit in it
// on a busy machine too. Deadlines that need no real sandbox are tested in package supervisor, on a fake clock.
const shortTimeoutSecs = 20

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "navra-bin-"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(binDir)
		os.Exit(code)
	}))
}

var buildBinaries = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", binDir, "navrad/cmd/...", "./testdata/rogue")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return cmd.CombinedOutput()
})

func binary(t testing.TB, name string) string {
	t.Helper()
	if out, err := buildBinaries(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return filepath.Join(binDir, name)
}

// setup is what a test chooses about its daemon.
type setup struct {
	server string // lines for [server]
	rest   string // further sections
	files  map[string]string
	port   int // for every start of the daemon, if not any that is free

	image      string // run this binary in real containers
	tools      bool   // allow an image with a shell, named tools
	toolsImage string // more lines for it
	workspace  string // lines for [workspace]
	durable    bool   // and they outlive the daemon
	puppets    bool   // the test itself plays the teammates
}

// rig is a daemon in this process.
type rig struct {
	t       *testing.T
	dir     string // holds config.toml, state and work
	cfg     *config.Config
	daemon  *daemon.Daemon
	logs    *observer.ObservedLogs
	podman  *podmantest.Service
	puppets chan *puppet
	boxes   *sync.Map // of durable puppets, by attempt
}

func start(t *testing.T, s setup) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir()}
	server := "containerized = false"
	if s.image != "" {
		r.podman = podmantest.Start(t)
		server = fmt.Sprintf("podman_socket = %q", r.podman.Socket)
	}
	if s.tools {
		s.rest += fmt.Sprintf("\n[images.tools]\nimage = %q\n%s", r.podman.ImportTools(t), s.toolsImage)
	}
	s.port = ports.Reserve(t) // clients outlive a restart
	r.cfg = configure(t, r.dir, server+"\n"+s.server, s)
	if s.image != "" {
		must(t, daemon.BuildImage(t.Context(), r.cfg, binary(t, s.image), true, zap.NewNop()))
	}
	if s.puppets {
		r.puppets = make(chan *puppet, 1000)
	}
	if s.durable {
		r.boxes = lastingBoxes(t)
	}
	r.boot()
	t.Cleanup(func() {
		must(t, r.daemon.Close())
		must(t, r.state().Verify(context.Background()))
	})
	return r
}

// configure writes a workspace and a config into dir.
func configure(t testing.TB, dir, server string, s setup) *config.Config {
	t.Helper()
	write(t, filepath.Join(dir, "work/src/auth.go"),
		"package auth\n\nfunc Check(password string) bool { return password == \"hunter2\" }\n")
	for name, text := range s.files {
		if write(t, filepath.Join(dir, name), text); filepath.Ext(name) == ".key" {
			must(t, os.Chmod(filepath.Join(dir, name), 0o600))
		}
	}
	if !strings.Contains(server, "warm_pool") { // so that every container is some attempt's
		server += "\nwarm_pool = 0"
	}
	text := fmt.Sprintf(
		"[server]\ntcp = \"127.0.0.1:%d\"\nstate_dir = \"state\"\n%s\n[workspace]\nroots = [\"work\"]\n%s\n%s",
		s.port, server, s.workspace, s.rest)
	if _, err := os.Stat(filepath.Join(dir, "core")); err == nil {
		text = "cognitive_core = \"core\"\n" + text
	}
	for _, kind := range []string{"flow", "team"} {
		if _, err := os.Stat(filepath.Join(dir, kind+"s")); err == nil {
			text = fmt.Sprintf("%s_dirs = [\"%[1]ss\"]\n%s", kind, text)
		}
	}
	write(t, filepath.Join(dir, "config.toml"), text)
	cfg, err := config.Load(filepath.Join(dir, "config.toml"), getenv)
	must(t, err)
	return cfg
}

// getenv keeps the machine's own keys and Ollama out of the tests.
func getenv(name string) string {
	return map[string]string{"TEST_KEY": "sk-test-key", "PATH": os.Getenv("PATH")}[name]
}

func (r *rig) boot() {
	r.t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	opts := daemon.Options{
		Getenv: getenv, Log: zap.New(core), Reread: func() (*config.Config, error) { return config.Load(r.cfg.Path, getenv) },
	}
	if r.puppets != nil {
		opts.Driver = puppetDriver{inprocess.New(r.puppetry, "unix://"+r.state().GatewaySocket(), "")}
	}
	if r.boxes != nil {
		opts.Driver = durableDriver{opts.Driver, r.boxes}
	}
	d, err := daemon.Start(r.t.Context(), r.cfg, opts)
	must(r.t, err)
	r.daemon, r.logs = d, logs
	if r.podman != nil && logs.FilterMessage("teammates run in containers").Len() == 0 {
		r.t.Fatalf("the daemon did not choose Podman: %v", logs.All())
	}
}

func (r *rig) restart() {
	r.t.Helper()
	must(r.t, r.daemon.Close())
	r.boot()
}

func (r *rig) state() daemon.StateDir { return daemon.StateDir(r.cfg.Server.StateDir) }

func (r *rig) url() string { return "http://" + r.daemon.Addr.String() }

func (r *rig) mint(claims token.Claims) string {
	r.t.Helper()
	registry, err := r.state().Open(r.t.Context())
	must(r.t, err)
	defer registry.Store.Close()
	claims.Subject = "lead"
	text, err := registry.Create(r.t.Context(), claims)
	must(r.t, err)
	return text
}

func (r *rig) lead() *caller { return r.leadWith(token.Claims{}) }

func (r *rig) leadWith(claims token.Claims) *caller { return connect(r.t, r.url(), r.mint(claims)) }

// navrad runs the real command line against the rig's daemon.
func (r *rig) navrad(args ...string) outcome {
	r.t.Helper()
	return run(r.t, exec.Command(binary(r.t, "navrad"), append(args, "--config", r.cfg.Path)...))
}

type outcome struct {
	stdout, stderr string
	code           int
}

func run(t testing.TB, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// inBothModes runs a test with the real agent, in-process and in containers.
func inBothModes(t *testing.T, test func(t *testing.T, mode string, s setup)) {
	t.Run("in-process", func(t *testing.T) { test(t, "in-process", setup{}) })
	t.Run("podman", func(t *testing.T) { test(t, "podman", setup{image: "navra-agent"}) })
}

// puppet is a teammate whose every call the test makes, as a rogue agent could.
type puppet struct {
	*caller
	work    assignment.Assignment
	exit    chan outcome
	stopped <-chan struct{}
}

// puppetDriver lets a puppet be granted exec. The test does what its commands would.
type puppetDriver struct{ sandbox.Driver }

func (d puppetDriver) Isolation() sandbox.Isolation {
	isolation := d.Driver.Isolation()
	isolation.Exec = true
	return isolation
}

func (r *rig) puppetry(ctx context.Context, getenv func(string) string, stdin io.Reader, stdout, stderr io.Writer) int {
	work, err := assignment.Read(getenv, stdin)
	if err != nil {
		panic(err)
	}
	p := &puppet{work: work, exit: make(chan outcome, 1), stopped: ctx.Done()}
	r.puppets <- p
	select {
	case exit := <-p.exit:
		fmt.Fprint(stdout, exit.stdout)
		fmt.Fprint(stderr, exit.stderr)
		return exit.code
	case <-ctx.Done():
		fmt.Fprint(stderr, "stopped")
		return 1
	}
}

// started returns the next teammate to start.
func (r *rig) started() *puppet {
	r.t.Helper()
	p := receive(r.t, r.puppets)
	p.caller = connect(r.t, r.url(), p.work.Token)
	return p
}

// hire adds a teammate, gives it a task, and returns it at work.
func (r *rig) hire(lead *caller, team, name string, settings ...any) *puppet {
	r.t.Helper()
	lead.assign(team, name, "work", settings...)
	return r.started()
}

func (p *puppet) answer(text string) { p.exit <- outcome{stdout: text} }

func receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// inBackground runs f, and delivers its result.
func inBackground[T any](f func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return done
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll.Until(patience, holds) {
		t.Fatalf("it never happened that %s", what)
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// is compares by how the values print, so that JSON's numbers and lists compare easily.
func is(t testing.TB, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got  %.2000v\nwant %.2000v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func has(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Fatalf("%q is not in %.3000s", part, fmt.Sprint(got))
		}
	}
}

func lacks(t testing.TB, got any, part string) {
	t.Helper()
	if strings.Contains(fmt.Sprint(got), part) {
		t.Fatalf("%q is in %.3000s", part, fmt.Sprint(got))
	}
}
