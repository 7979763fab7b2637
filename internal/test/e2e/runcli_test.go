package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"navrad/internal/test/podmantest"
)

const guardedTeam = "members: [{name: w, force_tool_iterations: 0}]\nplan: [{id: x, task: Look}]\n" +
	"options: {require_plan_approval: true}\n"

func TestRunReviewsThisRepositoryInContainers(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	repository, err := filepath.Abs("../../..")
	must(t, err)
	config := filepath.Join(t.TempDir(), "config.toml")
	write(t, config, fmt.Sprintf(
		"[server]\nstate_dir = \"state\"\npodman_socket = %q\n[models.cloud]\nbase_url = %q\nlocality = \"remote\"\n",
		podman.Socket, script(t, func(request) reply { t.Error("the cloud was called"); return says("") }).url))
	in := installation{t, repository, func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary(t, "navrad"), append(args, "--config", config)...)
		cmd.Dir = repository
		return cmd
	}}
	in.ok("image", "build")

	got := in.run("run", "--local", "--fallback-script", "examples/script.yaml", "Review the tokens")
	is(t, got.code, 0)
	has(t, got.stdout, "jwt.WithValidMethods", "func OpenKey", "func TestDelegationOnlyNarrows")
	has(t, got.stderr, "SCRIPTED", "mode=podman", "errors (reviewer): completed, ")
	lacks(t, got.stderr, "\x1b")
	t.Log(got.stderr)
	is(t, podman.Leftovers(t), "[]")
}

// makeRun runs `make run` as podman's user, on a copy of what that reads, with no local model. It has navrad use
// socket.
func makeRun(t *testing.T, podman *podmantest.Service, socket string) outcome {
	checkout := filepath.Join(podman.Dir, "checkout")
	must(t, os.Mkdir(checkout, 0o755))
	cp := exec.Command("cp", "-r", "--parents", "Makefile", "examples", "scripts/shell-image", "token", checkout)
	cp.Dir = "../../.."
	must(t, cp.Run())
	must(t, exec.Command("install", "-Dt", checkout+"/bin", binary(t, "navrad"), binary(t, "navra-agent")).Run())
	shipped, err := os.ReadFile(checkout + "/examples/config.toml")
	must(t, err)
	write(t, checkout+"/examples/config.toml", fmt.Sprintf(
		"%s[server]\ntcp = '127.0.0.1:0'\npodman_socket = %q\n[models.cloud]\nbase_url = %q\nlocality = 'remote'\n",
		shipped, socket, agreeable(t).url))

	files := func() string {
		return run(t, exec.Command("find", checkout, "-printf", "%p %s %T@\n")).stdout
	}
	before := files()
	got := run(t, podman.Exec("make", "-C", checkout, "--old-file=setup", "--old-file=build", "run"))
	t.Log(got.stderr, got.stdout)
	is(t, got.code, 0)
	is(t, files(), before)
	is(t, podman.Leftovers(t), "[]")
	return got
}

func TestMakeRunShowsAFailedTryAndThenACheckedFix(t *testing.T) {
	t.Parallel()
	for user, start := range map[string]func(testing.TB) *podmantest.Service{
		"own user": podmantest.Start, "rootless": podmantest.StartRootless,
	} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			podman := start(t)
			has(t, makeRun(t, podman, podman.Socket).stderr, "SCRIPTED", "passed, on try 2: sh test.sh")
		})
	}
}

func TestMakeRunShowsAReviewWhereNoContainerRuns(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	got := makeRun(t, podman, podman.Dir+"/absent.sock")
	has(t, got.stderr, "A check needs containers", "no isolation")
	has(t, got.stdout, "jwt.WithValidMethods")
}

func TestRunSaysHowItEnded(t *testing.T) {
	t.Parallel()
	in := install(t, "containerized = false", setup{rest: crewModel(t, "prose").as("scripted"), files: map[string]string{
		"guarded.yaml": guardedTeam,
		"half.yaml": "members: [{name: w, force_tool_iterations: 0}]\n" +
			"plan: [{id: ok, task: a}, {id: bad, task: b}]\n",
		"teams/guarded.yaml": guardedTeam,
		"outer.yaml":         "members: [{name: g, team: guarded}]\nplan: [{id: top, task: go}]\n",
		"broken.yaml":        "membres: []\n",
		"flows/one.yaml": "kind: dag\nname: one\nparameters: {n: {type: integer}}\n" +
			"tasks: [{id: only, mandate: \"count to {{ n }}\"}]\n",
	}})
	file := func(name string) string { return filepath.Join(in.dir, name) }
	for _, c := range []struct {
		args           []string
		code           int
		stdout, stderr string
	}{
		{[]string{"anything"}, 0, "output of", "no isolation"},
		{[]string{"--team", file("half.yaml"), "go"}, 1, "output of ok", "partial: 1 of 2 tasks"},
		{[]string{"--team", file("guarded.yaml"), "go"}, 1, "", "nobody can give approval"},
		{[]string{"--team", file("guarded.yaml"), "--yes", "go"}, 0, "output of x", "Approval is needed"},
		{[]string{"--team", file("outer.yaml"), "--yes", "go"}, 0, "output of x", "Approval is needed"},
		{[]string{"--team", file("broken.yaml"), "go"}, 1, "", "members"},
		{[]string{"--flow", "one", "--param", "n=3", "--json"}, 0, `"output":"output of only"`, "count to 3"},
		{[]string{"--flow", "one", "--param", "n=many"}, 1, "", "many"},
		{[]string{"--flow", "won"}, 1, "", "one"},
		{[]string{"--workspace", in.dir, "go"}, 1, "", "not a folder in a workspace root"},
		{[]string{" "}, 2, "", "give an objective"},
	} {
		got := in.run(append([]string{"run"}, c.args...)...)
		if got.code != c.code || !strings.Contains(got.stdout, c.stdout) || !strings.Contains(got.stderr, c.stderr) {
			t.Errorf("navrad run %v: %+v", c.args, got)
		}
	}
}

// background starts a command, and returns a function that waits for its outcome.
func background(t *testing.T, cmd *exec.Cmd) (wait func() outcome) {
	var stdout, stderr strings.Builder
	if cmd.Stdout = &stdout; cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	must(t, cmd.Start())
	done := inBackground(cmd.Wait)
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return func() outcome {
		_ = receive(t, done)
		return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

func TestRunUsesTheDaemonThatIsUp(t *testing.T) {
	t.Parallel()
	r := start(t, setup{
		puppets: true, rest: agreeable(t).as("scripted"), files: map[string]string{"teams/guarded.yaml": guardedTeam},
	})
	wait := background(t, exec.Command(binary(t, "navrad"),
		"run", "--team", "guarded", "go", "--workspace", r.dir+"/work", "--config", r.cfg.Path))
	eventually(t, "the plan waits", func() bool { return r.navrad("approve", "run-1").code == 0 })
	x := r.job("x")
	has(t, x.call("file_read", "path", "src/auth.go"), "hunter2")
	x.answer("seen")
	r.job("synthesis").answer("the \x1b[31manswer")
	got := wait()
	is(t, []any{got.code, got.stdout}, "[0 the \uFFFD[31manswer\n]")
	is(t, r.lead().call("team_list").at("teams"), "[]")
}

func TestCtrlCShutsTheTeamDown(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	model, turns := directed(t)
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{rest: model.as("scripted")})
	in.ok("image", "build")
	cmd := in.command("run", "go")
	wait := background(t, cmd)
	receive(t, turns).reply <- says(`[{"id": "a", "task": "one"}, {"id": "b", "task": "two"}]`)
	receive(t, turns)
	receive(t, turns)
	must(t, cmd.Process.Signal(syscall.SIGINT))
	got := wait()
	is(t, got.code, 1)
	has(t, got.stderr, "Shutting team-1 down", "run-1 failed: shutdown")
	is(t, podman.Leftovers(t), "[]")
}

func TestADaemonForOneJobKeepsToThatJob(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	in := install(t, "containerized = false", setup{rest: model.as("scripted"), files: map[string]string{
		"flows/one.yaml": "kind: handoff\nname: one\nentry: only\nnodes: [{id: only}]\n",
	}})
	token, daemon := in.ok("token", "create", "me"), in.serve()
	connect(t, daemon.url, token).call("flow_start", "flow_name", "one", "prompt", "stored")
	receive(t, turns)
	daemon.end(syscall.SIGKILL)

	// A command leaves the stored run to the next daemon.
	wait := background(t, in.command("run", "--flow", "one", "beside"))
	beside := receive(t, turns)
	has(t, beside.task(), "beside")
	beside.reply <- says("answered")
	is(t, wait().code, 0)
	daemon = in.serve()
	receive(t, turns).reply <- says("at last")
	is(t, connect(t, daemon.url, token).call("flow_result", "flow_id", "run-1").at("output"), "at last")
	daemon.end(syscall.SIGTERM)

	// A second command does not depend on the first, whose run ends with it.
	first := in.command("run", "--flow", "one", "first")
	waitFirst := background(t, first)
	has(t, receive(t, turns).task(), "first")
	waitSecond := background(t, in.command("run", "--flow", "one", "second"))
	second := receive(t, turns)
	must(t, first.Process.Kill())
	waitFirst()
	second.reply <- says("answered")
	is(t, waitSecond().stdout, "answered\n")

	in.serve()
	eventually(t, "the first run has failed", func() bool {
		return strings.Contains(in.run("result", "run-2").stderr, "shut down")
	})
	is(t, len(turns), 0)
}

func TestRunDrawsATableAndAsksOnATerminal(t *testing.T) {
	t.Parallel()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	defer master.Close()
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)

	in := install(t, "containerized = false", setup{
		rest: crewModel(t, "").as("scripted"), files: map[string]string{"teams/guarded.yaml": guardedTeam},
	})
	cmd := in.command("run", "--team", "guarded", "go")
	cmd.Stdin, cmd.Stderr, cmd.Env = terminal, terminal, append(os.Environ(), "TERM=xterm")
	wait := background(t, cmd)
	terminal.Close()
	screen := bufio.NewReader(master)
	for shown := ""; !strings.HasSuffix(shown, "[y/N]"); {
		shown, err = screen.ReadString(']')
		must(t, err)
	}
	fmt.Fprintln(master, "y")
	rest, _ := io.ReadAll(screen) // it ends with an error when the terminal is closed
	got := wait()
	is(t, got.code, 0)
	has(t, got.stdout, "output of x")
	has(t, string(rest), "TASK  MEMBER  STATE      TOKENS  TIME", "x     w       completed  110     ", "A\x1b[J")
}

func TestASeparateModuleRunsATeam(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{rest: script(t, func(req request) reply {
		switch results := req.results(); len(results) {
		case 0:
			return calls("file_grep", "pattern", "password")
		case 1:
			return calls("team_send_message", "toMemberId", "counter", "content", "over to you")
		default:
			return says(results[0])
		}
	}).as("scripted")})
	in.ok("image", "build")
	cmd := exec.Command("go", "run", "-trimpath", ".",
		"-config", filepath.Join(in.dir, "config.toml"), "-state", t.TempDir(), "Find the password")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as for the binaries, so that nothing is compiled again
	cmd.Dir = "../../../examples/embed"
	got := run(t, cmd)
	is(t, got.code, 0)
	has(t, got.stdout, "hunter2", "words")
	has(t, got.stderr, "teammates run in podman", "approving 2 tasks", `reader to counter: "over to you"`,
		"count is COMPLETED", "saved ")
	is(t, podman.Leftovers(t), "[]")
}
