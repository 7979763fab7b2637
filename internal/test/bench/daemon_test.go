package bench

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"navrad/internal/test/podmantest"
	"navrad/internal/text/clip"
)

const (
	image    = "navra-agent:latest"
	warmPool = 2 // the default
)

// configText lifts the budgets and the rate limit out of the benchmarks' way.
const configText = `[server]
tcp = "127.0.0.1:0"
state_dir = "state"
%s
warm_pool = %d
max_sandboxes = 10000
teammate_requests_per_sec = 1000000

[budget]
max_agents = 10000
max_tokens = 1000000000000
max_iterations = 1000000
timeout_secs = 86400
max_parallel = %d

[workspace]
roots = ["work"]

[models.model]
base_url = %q
parallel = %d
max_reply_tokens = 256
stall_secs = 3600
`

// setup is what a benchmark chooses about its daemon.
type setup struct {
	name  string // tells its profiles from another daemon's
	model string // the server's URL
	agent string // the program that runs in containers; "" for in-process teammates
	tools bool   // with an agent: commands and checks have an image with a shell
	setUp string // that image's

	warm        int
	maxParallel int // 0 for 4
	parallel    int // 0 for maxParallel
}

// daemon is a running `navrad serve`.
type daemon struct {
	setup
	dir, url, token string
	toolsImage      string
	pid             int
	podman          *podmantest.Service

	stdin  io.Writer // with stdout, to the profiler
	stdout *bufio.Reader
}

var readyLine = regexp.MustCompile(`\tready\t.*"mcp": "([^"]+)/mcp"`)

// serve returns a daemon that is ready and quiet.
func serve(b *testing.B, s setup) *daemon {
	b.Helper()
	d := &daemon{setup: s, dir: diskDir(b)}
	where := "containerized = false"
	if s.agent != "" {
		d.podman = podmantest.Start(b)
		where = fmt.Sprintf("podman_socket = %q", d.podman.Socket)
	}
	must(b, os.Mkdir(filepath.Join(d.dir, "work"), 0o755))
	config := fmt.Sprintf(configText, where, s.warm, cmp.Or(s.maxParallel, 4), s.model, s.parallel)
	if s.tools {
		d.toolsImage = d.podman.ImportTools(b)
		config += fmt.Sprintf("[images.tools]\nimage = %q\nsetup = %q\n", d.toolsImage, s.setUp)
	}
	d.write(b, "config.toml", config)
	if s.agent != "" {
		d.navrad(b, "image", "build", "--agent", binary(b, s.agent))
	}
	d.token = d.navrad(b, "token", "create", "lead")
	d.start(b)
	d.settle(b)
	return d
}

// diskDir returns a folder where a commit costs what it does in service. Its
// path is short enough for sockets.
func diskDir(b *testing.B) string {
	b.Helper()
	dir, err := os.MkdirTemp("", "navra-bench-")
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(dir)) })
	var fs unix.Statfs_t
	if must(b, unix.Statfs(dir, &fs)); fs.Type == unix.TMPFS_MAGIC {
		b.Fatalf("%s is in memory: set TMPDIR to a folder on disk, such as /var/tmp", os.TempDir())
	}
	return dir
}

func (d *daemon) start(b *testing.B) {
	b.Helper()
	log, err := os.Create(filepath.Join(d.dir, "log"))
	must(b, err)
	defer log.Close()
	logged := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	b.Cleanup(func() {
		if b.Failed() {
			b.Logf("the daemon's log ends:\n%s", clip.Tail(logged(), 3000))
		}
	})

	cmd := d.command(b, "serve")
	cmd.Stderr = log
	d.stdin, err = cmd.StdinPipe()
	must(b, err)
	stdout, err := cmd.StdoutPipe()
	must(b, err)
	background(b, cmd)
	d.pid, d.stdout = cmd.Process.Pid, bufio.NewReader(stdout)

	eventually(b, "the daemon is ready", func() bool {
		if exited(d.pid) {
			b.Fatal("the daemon did not start")
		}
		return readyLine.MatchString(logged())
	})
	d.url = readyLine.FindStringSubmatch(logged())[1]
	is(b, "teammates run in containers", strings.Contains(logged(), "teammates run in containers"), d.podman != nil)
}

// exited reports whether a child has ended, and leaves it to be waited for.
func exited(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || info.Signo != 0
}

func (d *daemon) write(b *testing.B, name, text string) {
	b.Helper()
	must(b, os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o644))
}

func (d *daemon) command(b *testing.B, args ...string) *exec.Cmd {
	return exec.Command(binary(b, "navrad"), append(args, "--config", filepath.Join(d.dir, "config.toml"))...)
}

// navrad runs a command, and returns what it printed.
func (d *daemon) navrad(b *testing.B, args ...string) string {
	b.Helper()
	out, err := output(d.command(b, args...))
	must(b, err)
	return strings.TrimSpace(string(out))
}

func (d *daemon) mode() string {
	if d.podman == nil {
		return "in-process"
	}
	return "podman"
}

func (d *daemon) gauge(b *testing.B, name string) int {
	b.Helper()
	resp, err := http.Get(d.url + "/metrics")
	must(b, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(b, err)
	return int(number(b, text, name+` (\S+)`))
}

// settle waits until used sandboxes are gone and the pool is full, so that
// neither slows the next sample, on either side.
func (d *daemon) settle(b *testing.B) {
	b.Helper()
	eventually(b, "the daemon is quiet", func() bool {
		return d.gauge(b, "navra_sandboxes") == 0 && d.gauge(b, "navra_warm_sandboxes") == d.warm
	})
}

// rounds is b.Loop, during which the daemons are profiled if that was asked for.
// How long a round takes says nothing, and is not reported.
func rounds(b *testing.B, daemons ...*daemon) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for _, d := range daemons {
			defer d.profile(b)()
		}
		for b.Loop() && yield(struct{}{}) {
			b.ReportMetric(0, "ns/op")
		}
	}
}

func (d *daemon) profile(b *testing.B) (stop func()) {
	if *profiles == "" {
		return func() {}
	}
	must(b, os.MkdirAll(*profiles, 0o755))
	name := strings.ReplaceAll(path.Join(strings.TrimPrefix(b.Name(), "Benchmark"), d.name), "/", "-")
	toggle := func() {
		_, err := fmt.Fprintln(d.stdin, filepath.Join(*profiles, name))
		must(b, err)
		_, err = d.stdout.ReadString('\n')
		must(b, err)
	}
	toggle()
	return toggle
}
