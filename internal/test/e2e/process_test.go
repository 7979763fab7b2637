package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/test/podmantest"
)

// installation is the real navrad binary, with a config.
type installation struct {
	t       *testing.T
	dir     string
	command func(args ...string) *exec.Cmd
}

func install(t *testing.T, server string, s setup) installation {
	dir := t.TempDir()
	path := configure(t, dir, server, s).Path
	return installation{t, dir, func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary(t, "navrad"), append(args, "--config", path)...)
		cmd.Dir = filepath.Join(dir, "work")
		return cmd
	}}
}

func (in installation) run(args ...string) outcome { return run(in.t, in.command(args...)) }

func (in installation) ok(args ...string) string {
	in.t.Helper()
	got := in.run(args...)
	if got.code != 0 {
		in.t.Fatalf("navrad %v: %+v", args, got)
	}
	return strings.TrimSpace(got.stdout)
}

// process is a running `navrad serve`.
type process struct {
	url  string
	cmd  *exec.Cmd
	log  strings.Builder // whole once done is closed
	done chan struct{}
}

var readyLine = regexp.MustCompile(`\tready\t.*"mcp": "([^"]+)/mcp"`)

func (in installation) serve(flags ...string) *process {
	in.t.Helper()
	p := &process{cmd: in.command(append([]string{"serve"}, flags...)...), done: make(chan struct{})}
	stderr, err := p.cmd.StderrPipe()
	must(in.t, err)
	must(in.t, p.cmd.Start())
	ready := make(chan string, 1)
	go func() {
		defer close(ready)
		defer close(p.done)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			fmt.Fprintln(&p.log, lines.Text())
			if match := readyLine.FindStringSubmatch(lines.Text()); match != nil {
				ready <- match[1]
			}
		}
		_ = p.cmd.Wait()
	}()
	in.t.Cleanup(func() { p.end(syscall.SIGTERM) })
	if p.url = receive(in.t, ready); p.url == "" {
		in.t.Fatalf("the daemon did not start:\n%s", &p.log)
	}
	return p
}

func (p *process) end(signal syscall.Signal) (code int) {
	_ = p.cmd.Process.Signal(signal) // it may have ended
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

func TestAnOrdinaryUserRunsATeamRootless(t *testing.T) {
	t.Parallel()
	podman := podmantest.StartRootless(t)
	podman.Install(t, binary(t, "navra-agent"))
	navrad := podman.Install(t, binary(t, "navrad"))
	s := setup{rest: script(t, reviewer).as("scripted")}
	path := configure(t, podman.Dir, fmt.Sprintf("podman_socket = %q", podman.Socket), s).Path
	in := installation{
		t, podman.Dir, func(args ...string) *exec.Cmd { return podman.Exec(navrad, append(args, "--config", path)...) },
	}
	is(t, in.ok("image", "build"), "navra-agent:latest")
	daemon := in.serve()

	status := reviewTeam(t, connect(t, daemon.url, in.ok("token", "create", "me")), "podman")
	limits := status.at("members", 0, "limits")
	is(t, limits.pick("rootless", "network"), "true none")
	is(t, podman.Leftovers(t), "[]")
	is(t, daemon.end(syscall.SIGTERM), 0)

	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return // cgroup v2 can give an ordinary user limits
	}
	is(t, limits.pick("memory_bytes", "cpus", "pids"), "<nil> <nil> <nil>")
	has(t, limits.at("unenforced"), "memory", "cpus", "pids")
	has(t, status.at("notes"), "cgroup")
	configure(t, podman.Dir, fmt.Sprintf("podman_socket = %q\nrequire_isolation = true", podman.Socket), s)
	refused := in.run("serve")
	is(t, refused.code, 1)
	has(t, refused.stderr, "require_isolation", "memory")
}

func TestContainersEndWithoutTheDaemonAndItsSuccessorCleansUp(t *testing.T) {
	t.Parallel()
	podman, model := podmantest.Start(t), agreeable(t)
	in := install(t, fmt.Sprintf("podman_socket = %q\nshutdown_grace_secs = 1", podman.Socket),
		setup{rest: model.as("scripted")})
	in.ok("image", "build", "--agent", binary(t, "rogue"))
	token := in.ok("token", "create", "me")
	daemon := in.serve()
	lead := connect(t, daemon.url, token)
	short, long := lead.team("timeout_secs", shortTimeoutSecs), lead.team()
	lead.assign(short, "w", "deaf")
	lead.assign(long, "w", "deaf")
	eventually(t, "both run", func() bool { return len(model.seen()) == 2 })
	lead.call("team_bb_publish", "team_id", long, "key", "k", "value", "acknowledged")
	daemon.end(syscall.SIGKILL)

	eventually(t, "the short team's container times out", func() bool {
		return podman.Run(t, "ps", "--format", `{{index .Labels "navra.team"}}`) == long
	})
	lead = connect(t, in.serve().url, token)
	is(t, lead.result(short, "w").pick("status", "reason"), "failed timeout")
	is(t, lead.member(long, "w").pick("status", "detail"), "working running")
	is(t, lead.call("team_bb_read", "team_id", long, "key", "k").at("value"), "acknowledged")
	is(t, in.ok("stop", long), long)
	eventually(t, "no container is left", func() bool { return len(podman.Leftovers(t)) == 0 })
}

func TestWithoutPodmanTheDaemonFallsBackLoudlyOrRefuses(t *testing.T) {
	t.Parallel()
	s := setup{rest: script(t, reviewer).as("scripted")}
	in := install(t, `podman_socket = "nobody-listens.sock"`, s)
	daemon := in.serve()
	token := in.ok("token", "create", "me")
	has(t, reviewTeam(t, connect(t, daemon.url, token), "in-process").at("notes"), "nobody-listens.sock")
	has(t, in.ok("logs", "team-1", "security"), "Review src/", "-> file_read", "hunter2")
	has(t, in.run("serve").stderr, "another navrad is using")
	is(t, daemon.end(syscall.SIGTERM), 0)
	has(t, daemon.log.String(), "warn\tteammates run in-process")
	lacks(t, daemon.log.String(), token)

	refused := install(t, "podman_socket = \"nobody-listens.sock\"\nrequire_isolation = true", s).run("serve")
	is(t, refused.code, 1)
	has(t, refused.stderr, "require_isolation", "nobody-listens.sock")
}

func TestTokensAreManagedWithTheDaemonUpOrDown(t *testing.T) {
	t.Parallel()
	in := install(t, "containerized = false", setup{
		files: map[string]string{"script.yaml": "scripts: [{replies: [{content: hi}]}]"}, rest: agreeable(t).as("replaced"),
	})
	early := in.run("token", "create", "early", "--clearance", "PII", "--daily-tokens", "500", "--ttl", "1h")
	is(t, regexp.MustCompile(`^[\w-]+\.[\w-]+\.[\w-]+\n$`).MatchString(early.stdout), true)
	for _, name := range []string{"state", "state/signing.key", "state/state.db"} {
		info, err := os.Stat(filepath.Join(in.dir, name))
		must(t, err)
		is(t, info.Mode().Perm()&0o077, os.FileMode(0))
	}

	daemon := in.serve("--script", filepath.Join(in.dir, "script.yaml"))
	health, err := web.Get(daemon.url + "/healthz")
	must(t, err)
	health.Body.Close()
	is(t, health.StatusCode, 200)
	late := in.ok("token", "create", "late")
	is(t, connect(t, daemon.url, late).call("models_list").at("models").each("name"), "[scripted]")
	in.ok("token", "revoke", "late")
	is(t, post(t.Context(), daemon.url+"/mcp", late, rpc("team_list")).status, 401)
	team := connect(t, daemon.url, strings.TrimSpace(early.stdout)).team()
	daemon.end(syscall.SIGTERM)

	list := parse(in.ok("token", "list", "--json"))
	is(t, list.at(0).pick("name", "status", "clearance", "daily_tokens"), "early active Pii 500")
	is(t, list.at(1).pick("name", "status", "clearance"), "late revoked Public")
	inspected := in.run("token", "inspect", late)
	is(t, inspected.code, 1)
	has(t, inspected.stdout+inspected.stderr, "late", "revoked")
	has(t, in.run("result", team).stderr, "not running")

	in.ok("token", "revoke", list.at(0, "id").String())
	in.serve()
	has(t, in.ok("result", team), "shut_down")
}

func TestExitCodesTellFailureFromMisuse(t *testing.T) {
	t.Parallel()
	in := install(t, "", setup{})
	has(t, in.ok("config", "check"), "config.toml: ok")
	for args, want := range map[string]int{
		"frobnicate": 2, "token": 2, "token create": 2, "token creat x": 2, "token create x --clearance top": 2,
		"token create x --ttl -1h": 2,
		"serve --bogus":            2, "result team-1 w --key k": 2, "token revoke nobody": 1, "token inspect nonsense": 1,
	} {
		if got := in.run(strings.Fields(args)...); got.code != want || got.stdout != "" || got.stderr == "" {
			t.Errorf("navrad %s: %+v, want exit %d", args, got, want)
		}
	}
	write(t, filepath.Join(in.dir, "config.toml"), "[server]\ncontainer_memroy = \"1g\"\n")
	got := in.run("config", "check")
	is(t, got.code, 1)
	has(t, got.stderr, "2", "container_memory")
}
