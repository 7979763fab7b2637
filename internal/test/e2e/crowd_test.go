package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"navrad/internal/test/podmantest"
	"navrad/internal/test/poll"
)

func TestHostileCrowdFillsEverySandboxRootless(t *testing.T) {
	if os.Getenv("NAVRA_HOSTILE") != "1" {
		t.Skip("make test-hostile runs this")
	}
	podman := podmantest.StartRootless(t)
	tools := podman.ImportTools(t)
	podman.Install(t, binary(t, "navra-agent"))
	navrad := podman.Install(t, binary(t, "navrad"))

	// Each teammate's last call is held until all have made theirs.
	var waiting atomic.Int64
	release := make(chan struct{})
	model := script(t, func(req request) reply {
		if req.Messages[1].Content == "command" && len(req.results()) == 0 {
			return calls("exec_run", "command", []string{"echo", "present"})
		}
		waiting.Add(1)
		select {
		case <-release:
		case <-req.ctx.Done():
		}
		return says("here " + strings.Join(req.results(), ""))
	})
	const crowd, teamSize = 256, 8
	s := setup{rest: model.as("scripted", "stall_secs = 3600") +
		fmt.Sprintf("[budget]\nmax_parallel = %d\n[images.tools]\nimage = %q\n", crowd, tools)}
	cfg := configure(t, podman.Dir, "", s) // with no podman_socket, so navrad starts a service of its own
	is(t, cfg.Server.MaxSandboxes, crowd)
	in := installation{t, podman.Dir, func(args ...string) *exec.Cmd {
		return podman.Exec(navrad, append(args, "--config", cfg.Path)...)
	}}
	daemon := in.serve()
	lead := connect(t, daemon.url, in.ok("token", "create", "me"))

	var teams []string
	for range crowd / teamSize {
		team := lead.team()
		teams = append(teams, team)
		for i := range teamSize {
			if i%4 == 0 {
				lead.assign(team, fmt.Sprint("w", i), "command", "operations", coding, "image", "tools")
			} else {
				lead.assign(team, fmt.Sprint("w", i), "wait")
			}
		}
	}
	for seen := int64(0); seen < crowd; seen = waiting.Load() {
		if !poll.Until(patience, func() bool { return waiting.Load() > seen }) {
			t.Fatalf("only %d run; the last team is %v", seen, lead.status(teams[len(teams)-1]))
		}
	}
	is(t, len(strings.Fields(podman.Run(t, "ps", "--quiet"))), crowd)
	logUsage(t, daemon.cmd.Process.Pid, podman.UID)
	lacks(t, in.run("doctor").stdout, "capacity.keys")

	close(release)
	for _, team := range teams {
		for i := range teamSize {
			result := lead.result(team, fmt.Sprint("w", i))
			is(t, result.at("status"), "done")
			if i%4 == 0 {
				has(t, result.at("output"), "present")
			}
		}
		lead.call("team_shutdown", "team_id", team)
	}
	eventually(t, "no container is left", func() bool { return len(podman.Leftovers(t)) == 0 })
	is(t, daemon.end(syscall.SIGTERM), 0)
}

// logUsage prints what the daemon and its Podman service hold, and their user's kernel keys.
func logUsage(t *testing.T, daemon, uid int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	threads := 0
	for _, dir := range processes {
		status, _ := os.ReadFile(dir + "/status")
		shows := func(field string, n int) bool { return bytes.Contains(status, fmt.Appendf(nil, "\n%s:\t%d", field, n)) }
		tasks, _ := os.ReadDir(dir + "/task")
		name, _ := os.ReadFile(dir + "/comm")
		if shows("Uid", uid) || string(name) == "navra-agent\n" {
			threads += len(tasks)
		}
		if shows("Pid", daemon) || shows("PPid", daemon) {
			files, _ := os.ReadDir(dir + "/fd")
			t.Logf("%s has %d open files and %d threads", bytes.TrimSpace(name), len(files), len(tasks))
		}
	}
	t.Logf("with the containers, there are %d threads", threads)
	for line := range strings.Lines(read(t, "/proc", "key-users")) {
		if strings.Fields(line)[0] == fmt.Sprint(uid, ":") {
			t.Log("kernel keys:", strings.TrimSpace(line))
		}
	}
}
