package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"navrad/internal/protocol/assignment"
	"navrad/internal/test/podmantest"
)

// service is the real daemon with real containers, and a model that the test directs.
type service struct {
	installation
	podman *podmantest.Service
	turns  <-chan turn
	token  string
	daemon *process
	lead   *caller
}

func startService(t *testing.T, s setup) *service {
	model, turns := directed(t)
	svc := startWith(t, model.as("scripted"), s)
	svc.turns = turns
	return svc
}

func (s *service) up() {
	s.daemon = s.serve()
	s.lead = connect(s.t, s.daemon.url, s.token)
}

func (s *service) next() turn { s.t.Helper(); return receive(s.t, s.turns) }

func (s *service) sandbox(team, name string) string {
	s.t.Helper()
	eventually(s.t, name+" has a sandbox", func() bool { return s.lead.member(team, name).at("sandbox_id").v != nil })
	return s.lead.member(team, name).at("sandbox_id").String()
}

func (s *service) awaitNoContainers() {
	s.t.Helper()
	eventually(s.t, "no container is left", func() bool { return len(s.podman.Leftovers(s.t)) == 0 })
}

func TestAnAttemptCarriesOnAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			s := startService(t, setup{tools: true})
			team := s.lead.team()
			s.lead.assign(team, "w", "work", "operations", coding, "image", "tools")
			s.next().reply <- calls("team_bb_publish", "key", "findings/w", "value", "found")
			box := s.sandbox(team, "w")

			// In the middle of a command, which waits for a sign from outside.
			s.next().reply <- calls("exec_run", "command", []string{
				"sh", "-c", "echo once >> log; until test -e go; do sleep 0.05; done; rm go; echo finished",
			})
			tree := trees(t, filepath.Join(s.dir, "state"))[0]
			eventually(t, "the command runs", func() bool { _, err := os.Stat(filepath.Join(tree, "log")); return err == nil })
			s.lead.tell(team, "w", "queued")
			s.daemon.end(signal)
			write(t, filepath.Join(tree, "go"), "")
			s.up()
			has(t, s.next().results()[1], "finished")

			// In the middle of a model call, and paused.
			s.lead.signal(team, "w", "pause")
			s.daemon.end(signal)
			s.up()
			s.lead.awaitDetail(team, "w", "paused")
			s.lead.signal(team, "w", "resume")
			again := s.next()
			is(t, []any{len(again.results()), s.sandbox(team, "w")}, []any{2, box})
			again.reply <- says("done")

			queued := s.next()
			is(t, queued.task(), "queued")
			carried := s.lead.call("team_result", "team_id", team, "teammate", "w", "attempt", 1)
			is(t, carried.pick("status", "files_changed"), "done 1")
			has(t, carried.at("output"), "found", "done")
			has(t, s.lead.diff(team, "teammate", "w").at("diff"), "@@ -0,0 +1")
			is(t, read(t, tree, "log"), "once\n")

			// With the daemon down, its sandboxes can still be stopped.
			s.daemon.end(signal)
			is(t, len(s.podman.Leftovers(t)) > 0, true)
			is(t, s.ok("stop", "--all"), team)
			is(t, s.podman.Leftovers(t), "[]")
			has(t, s.ok("diff", team, "w"), "+once")
		})
	}
}

func TestAResultThatCameWhileTheDaemonWasDownIsCollected(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{})
	const secs = shortTimeoutSecs + 10
	short, team := s.lead.team("timeout_secs", secs), s.lead.crew("w")
	made := time.Now()
	s.lead.assign(short, "w", "in time")
	s.lead.startRun(team, plan(task("x", "w"), task("y", "w", "x")))
	turns := []turn{s.next(), s.next()}
	boxes := []string{s.sandbox(short, "w"), s.sandbox(team, "w")}

	// The agents get their last replies, but exit only when no daemon is looking.
	s.podman.Run(t, append([]string{"pause"}, boxes...)...)
	for _, turn := range turns {
		turn.reply <- says("answer to " + turn.job())
	}
	eventually(t, "both replies are paid for", func() bool {
		return s.lead.status(short).at("tokens_used").int()+s.lead.status(team).at("tokens_used").int() == 220
	})
	s.daemon.end(syscall.SIGTERM)
	s.podman.Run(t, append([]string{"unpause"}, boxes...)...)
	s.podman.Run(t, append([]string{"wait"}, boxes...)...)
	time.Sleep(time.Until(made.Add(secs * time.Second))) // past the short team's deadline

	s.up()
	is(t, s.lead.result(short, "w").pick("status", "output"), "done answer to in time")
	has(t, s.next().task(), "Your task (y)", "> answer to x")
	is(t, s.ok("stop", "--all"), short+"\n"+team)
	is(t, s.podman.Leftovers(t), "[]")
}

func TestAnAttemptThatIsGoneIsLostAndItsTaskRunsAgain(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{})
	plain, team := s.lead.team(), s.lead.crew("w")
	s.lead.assign(plain, "w", "work")
	s.next().reply <- calls("file_tree").saying("So far, so good.")
	s.next()
	run := s.lead.startRun(team, plan(task("x", "w")), "max_rounds", 1)
	s.next()
	boxes := []string{s.sandbox(plain, "w"), s.sandbox(team, "w")}
	s.daemon.end(syscall.SIGKILL)
	s.podman.Run(t, append([]string{"rm", "--force", "--time=0"}, boxes...)...)

	s.up()
	has(t, s.lead.result(plain, "w").pick("status", "reason", "output"), "failed lost So far, so good.")
	for _, job := range []string{"x", "synthesis"} {
		turn := s.next()
		is(t, turn.job(), job)
		turn.reply <- says("done")
	}
	is(t, s.lead.call("flow_result", "flow_id", run).at("status"), "completed")
	s.awaitNoContainers()
}

func TestATreeOfTeamsOutlivesACrash(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{
		files: map[string]string{"teams/pair.yaml": recipes["teams/pair.yaml"]}, rest: "[budget]\nmax_parallel = 1\n",
	})
	team := s.lead.team()
	s.lead.call("team_add", "team_id", team, "name", "crew", "team", "pair")
	s.lead.startRun(team, plan(task("outer", "crew")))
	s.next().reply <- calls("flow_escalate", "mandate", "help", "tasks", []any{
		map[string]any{"id": "deep", "mandate": "dig"},
	})
	is(t, s.next().job(), "deep")
	s.daemon.end(syscall.SIGKILL)

	s.up()
	for synthesized := 0; synthesized < 2; {
		switch turn := s.next(); {
		case turn.job() == "synthesis":
			synthesized++
			turn.reply <- says(turn.task())
		case turn.job() == "deep":
			turn.reply <- says("treasure")
		case strings.Contains(turn.raw, "treasure"):
			turn.reply <- says("passed up the treasure")
		default:
			turn.reply <- calls("flow_result", "flow_id", "run-3")
		}
	}
	has(t, s.lead.runResult(team).pick("status", "output"), "completed", "passed up the treasure")
	lacks(t, s.ok("audit"), "team-4")
	lacks(t, s.ok("audit"), "lost")
	s.awaitNoContainers()
}

// resend makes a tool call with an id, as an agent that got no answer would.
func (c *caller) resend(id, tool string, kv ...any) doc {
	c.t.Helper()
	call := rpc(tool, kv...).(map[string]any)
	call["params"].(map[string]any)["_meta"] = map[string]any{assignment.MetaCall: id}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	return parse(post(ctx, c.url+"/mcp", c.token, call).text).at("result", "content", 0, "text")
}

func TestACallThatIsSentAgainActsOnce(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	p := r.hire(lead, team, "w", "operations", editing, "tools", []string{"file_edit", "file_read", "team_broadcast"})
	lead.call("team_bb_publish", "team_id", team, "key", "news", "value", "v")
	for id, call := range [][]any{
		{"file_edit", "path", "poem.txt", "old_string", "one", "new_string", "one more"},
		{"team_broadcast", "content", "hello"},
		{"team_bb_notifications"},
	} {
		first := p.resend(fmt.Sprint(id), call[0].(string), call[1:]...)
		is(t, p.resend(fmt.Sprint(id), call[0].(string), call[1:]...), first)
		if call[0] == "team_bb_notifications" {
			has(t, first, "news")
		}
	}
	has(t, p.poem(), "one more 2")
	is(t, len(lead.call("team_read_messages", "team_id", team).at("messages").items()), 1)
	p.resend("new", "file_edit", "path", "poem.txt", "old_string", "one", "new_string", "one more")
	has(t, p.poem(), "one more more 2")
}

func TestAnUpgradeRebuildsTheAgentsImage(t *testing.T) {
	t.Parallel()
	podman, dir := podmantest.Start(t), t.TempDir()
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{rest: agreeable(t).as("scripted")})
	navrad, agent := filepath.Join(dir, "navrad"), filepath.Join(dir, "navra-agent")
	must(t, os.Link(binary(t, "navrad"), navrad))
	command := in.command
	in.command = func(args ...string) *exec.Cmd {
		cmd := command(args...)
		cmd.Path = navrad
		return cmd
	}
	built := func(version string) bool {
		_ = os.Remove(agent) // the last version's
		must(t, os.WriteFile(agent, []byte(read(t, binary(t, "navra-agent"))+version), 0o755))
		daemon := in.serve()
		daemon.end(syscall.SIGTERM)
		has(t, daemon.log.String(), "teammates run in containers")
		return strings.Contains(daemon.log.String(), "built the agent's image")
	}
	is(t, []bool{built("1"), built("1"), built("2")}, "[true false true]")
}
