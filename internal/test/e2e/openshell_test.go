package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"navrad/internal/test/openshelltest"
	"navrad/internal/test/ports"
)

// inOpenShell installs the real daemon on a stand-in gateway, which has the default image.
func inOpenShell(t *testing.T, s setup) (installation, *openshelltest.Gateway) {
	gateway := openshelltest.Start(t, openshelltest.Options{})
	gateway.AddImage(t, "navra-agent-openshell:latest", binary(t, "navra-agent"))
	return install(t, fmt.Sprintf("openshell_gateway = %q\nshutdown_grace_secs = 1", gateway.URL), s), gateway
}

func TestATeamFixesAFileInOpenShell(t *testing.T) {
	t.Parallel()
	in, gateway := inOpenShell(t, setup{files: buggyProject, rest: script(t, fixer).as("scripted")})
	lead := connect(t, in.serve().url, in.ok("token", "create", "me"))
	team, names := lead.team(), []string{"add", "mul"}
	for _, name := range names {
		lead.assign(team, name, name, "operations", coding)
	}
	for _, name := range names {
		result := lead.result(team, name)
		is(t, result.pick("status", "files_changed"), "done 4")
		has(t, result.at("output"), `"exit_code":2`, `"exit_code":0`)
		member := lead.member(team, name)
		is(t, member.pick("mode", "tokens_used"), "openshell 550")
		is(t, member.at("limits").pick("network", "cpus"), "policy 2")
		has(t, member.at("limits", "unenforced"), "pids")

		diff := lead.diff(team, "teammate", name)
		has(t, diff.at("files").each("path"), "calc.sh", name+".out", name+".sh", "ro/"+name+".bin")
		gitApply(t, filepath.Join(in.dir, "work"), diff.at("diff").String(), "--check")
	}
	has(t, lead.status(team).at("notes"), "sandbox_pids_limit")
	lead.call("team_shutdown", "team_id", team)
	is(t, gateway.Leftovers(t), "[]")
}

func TestAFixIsCheckedInOpenShell(t *testing.T) {
	t.Parallel()
	model := script(t, coder(map[string][]reply{
		"fix": {breaksWorse, claims, runs(`sed -i 's/"nd/"th/' ordinal.sh; touch /tmp/mine`)},
	}))
	in, gateway := inOpenShell(t, setup{files: ordinalProject, rest: model.as("scripted")})
	lead := connect(t, in.serve().url, in.ok("token", "create", "me"))

	run := lead.delegated("[fix]", "check", "make test && [ ! -e /tmp/mine ]")
	is(t, run.pick("status")+" "+run.at("check").pick("status", "tries", "baseline"), "completed passed 2 failed")
	has(t, model.seen()[0].task(), "FAIL: got 13rd")
	has(t, model.seen()[2].task(), "FAIL: got 13nd")
	eventually(t, "no sandbox is left", func() bool { return len(gateway.Leftovers(t)) == 0 })

	withToken := map[bool]int{}
	for _, bootstrap := range gateway.Bootstraps(t) {
		withToken[bootstrap.Token != ""]++
	}
	is(t, withToken[true], 2)  // the teammate's tries
	is(t, withToken[false], 4) // the daemon's probe, and the checks of the base and of two patches
}

func TestOpenShellSandboxesAreAdoptedAndThenDeleted(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	// A sandbox's policy names the port, so the next daemon must have the same.
	in, gateway := inOpenShell(t, setup{port: ports.Reserve(t), rest: model.as("scripted")})
	s := &service{installation: in, turns: turns, token: in.ok("token", "create", "me")}
	s.up()

	team := s.lead.team()
	s.lead.assign(team, "w", "work", "operations", coding)
	s.next().reply <- calls("exec_run", "command", []string{"sh", "-c", "echo once >> log; echo scratch > /tmp/kept"})
	s.next()
	box := s.sandbox(team, "w")
	record := gateway.Sandboxes(t)[0]
	is(t, []string{record.Metadata.Name, record.Metadata.Labels["navra.team"], record.Metadata.Labels["navra.teammate"]},
		[]string{box, team, "w"})
	lacks(t, record.JSON+gateway.Execs(t), s.token[:8]) // which every token starts with

	s.daemon.end(syscall.SIGKILL)
	gateway.Down(t)
	refused := in.run("serve")
	is(t, refused.code, 1)
	has(t, refused.stderr, gateway.URL, "is down")
	gateway.Up(t)
	s.up()
	s.next().reply <- calls("exec_run", "command", []string{"cat", "log", "/tmp/kept"})
	turn := s.next()
	has(t, turn.results()[1], "once\nscratch")
	is(t, s.sandbox(team, "w"), box)
	turn.reply <- says("finished")
	is(t, s.lead.result(team, "w").pick("status", "output", "files_changed"), "done finished 1")

	s.lead.assign(team, "busy", "work")
	s.next()
	s.sandbox(team, "busy")
	is(t, s.lead.call("team_shutdown", "team_id", team).at("containers_stopped"), "[busy]")
	is(t, gateway.Leftovers(t), "[]")

	short := s.lead.team("timeout_secs", shortTimeoutSecs)
	s.lead.assign(short, "w", "work")
	s.next()
	is(t, s.lead.result(short, "w").pick("status", "reason"), "failed timeout")
	eventually(t, "no sandbox is left", func() bool { return len(gateway.Leftovers(t)) == 0 })
}
