package e2e

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestSignalsActBetweenIterations(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string, s setup) {
		model, turns := directed(t)
		s.rest = "[budget]\nmax_parallel = 1\n" + model.as("scripted")
		r := start(t, s)
		lead := r.lead()
		team := lead.team()
		// step signals a teammate in the middle of an iteration, then lets that end.
		step := func(name, signal string) {
			t.Helper()
			lead.assign(team, name, name)
			call := receive(t, turns)
			is(t, call.task(), name)
			is(t, lead.signal(team, name, signal).at("pending"), true)
			call.reply <- calls("team_bb_publish", "key", name, "value", "v").saying("work so far")
		}

		step("paused", "pause")
		lead.awaitDetail(team, "paused", "paused")
		is(t, lead.status(team).at("blackboard_keys"), "[paused]")

		// The only slot is free while it is paused.
		step("interrupted", "interrupt")
		result := lead.result(team, "interrupted")
		is(t, result.pick("status", "reason"), "done interrupted")
		has(t, result.at("output"), "work so far")
		is(t, lead.status(team).at("blackboard_keys"), "[paused interrupted]")
		has(t, lead.refused("agent_signal", "team_id", team, "agent_id", "interrupted", "signal", "terminate"), "is done")

		lead.assign(team, "terminated", "terminated")
		call := receive(t, turns)
		lead.signal(team, "paused", "resume")
		is(t, lead.member(team, "paused").at("detail"), "waiting") // for the slot
		lead.signal(team, "terminated", "terminate")
		receive(t, call.ctx.Done())
		is(t, lead.result(team, "terminated").pick("status", "reason"), "failed terminated")

		resumed := receive(t, turns)
		is(t, resumed.task(), "paused")
		resumed.reply <- says("carried on")
		is(t, lead.result(team, "paused").pick("status", "output"), "done carried on")

		step("abandoned", "pause")
		lead.awaitDetail(team, "abandoned", "paused")
		steps := len(model.seen())
		lead.call("team_shutdown", "team_id", team)
		is(t, lead.result(team, "abandoned").pick("status", "reason"), "failed shutdown")
		is(t, len(model.seen()), steps)
		if mode == "podman" {
			is(t, r.podman.Leftovers(t), "[]")
		}
	})
}

func TestAPausedTeammateCanCallNothing(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	p := r.hire(lead, team, "w")
	lead.signal(team, "w", "pause")
	p.askLater("hi")
	lead.awaitDetail(team, "w", "paused")
	published := inBackground(func() error { _, err := p.try("team_bb_publish", "key", "k", "value", "v"); return err })
	is(t, lead.call("team_wait", "team_id", team, "timeout_secs", 0.2).at("timed_out"), true)
	is(t, lead.status(team).at("blackboard_keys"), "[]")
	lead.signal(team, "w", "resume")
	must(t, receive(t, published))
}

func TestATeammateThatIsNotMidIterationIsInterruptedAtOnce(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "[budget]\nmax_parallel = 1\n")
	p := r.hire(lead, team, "paused")
	lead.assign(team, "queued", "work")
	is(t, lead.signal(team, "queued", "interrupt").pick("status", "pending"), "done false")
	has(t, lead.result(team, "queued").at("output"), "before it had done anything")

	p.ask("hi")
	lead.signal(team, "paused", "pause")
	held := p.askLater("hi")
	lead.awaitDetail(team, "paused", "paused")
	lead.signal(team, "paused", "interrupt")
	is(t, receive(t, held).status, 403)
	is(t, lead.result(team, "paused").pick("status", "output"), "done ok")
}

func TestAPauseHoldsForLaterTasksAndMessagesAndAcrossARestart(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{})
	lead := s.lead
	team := lead.crew("w")
	lead.startRun(team, plan(task("x", "w"), task("y", "w", "x")))
	last := s.next()
	is(t, lead.signal(team, "w", "pause").pick("detail", "pending"), "pausing true")
	has(t, s.ok("ps", team), "working pausing")
	last.reply <- says("x is done")
	eventually(t, "the second task is held", func() bool {
		return lead.call("team_result", "team_id", team, "teammate", "w").pick("attempt", "detail") == "2 paused"
	})

	s.daemon.end(syscall.SIGKILL)
	s.up()
	is(t, s.lead.call("team_wait", "team_id", team, "timeout_secs", 0.2).at("timed_out"), true)
	has(t, s.ok("ps", team), "working paused")
	is(t, s.lead.member(team, "w").at("sandbox_id").v, nil)
	s.lead.signal(team, "w", "resume")
	s.next().reply <- says("y is done")
	is(t, s.lead.result(team, "w").at("output"), "y is done")
}

func TestAPauseThatFormat4KeptOnAnAttemptStillHolds(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "state.db")
	write(t, path, read(t, fixturePath("4")))
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.ExecContext(t.Context(),
		`UPDATE attempts SET data = json_set(data, '$.pause', json('true')) WHERE NOT ended`)
	must(t, err)
	must(t, db.Close())

	r := start(t, setup{
		puppets: true, server: fmt.Sprint("keep_finished_secs = ", decade), rest: agreeable(t).as("scripted"),
		files: map[string]string{"state/state.db": read(t, path), "state/signing.key": fixtureKey(t)},
	})
	lead := connect(t, r.url(), strings.TrimSpace(r.navrad("token", "reissue", "lead").stdout))
	lead.awaitDetail("team-2", "spy", "paused")
	is(t, lead.member("team-2", "dev").at("detail").v, nil)
	lead.signal("team-2", "spy", "resume")
	r.jobs("second", "a queued message")
}

func TestATeammateWithNoWorkCanBePaused(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.crew("w")
	is(t, lead.signal(team, "w", "pause").pick("status", "detail", "pending"), "idle paused false")
	lead.tell(team, "w", "work")
	is(t, lead.call("team_wait", "team_id", team, "timeout_secs", 0.2).at("members").at(0).at("detail"), "paused")
	is(t, len(model.seen()), 0)
	lead.signal(team, "w", "resume")
	receive(t, turns).reply <- says("done")
	is(t, lead.result(team, "w").at("output"), "done")
}

func TestATranscriptHoldsTheLastToolAnswerAndWhyTheAttemptEnded(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	r := start(t, setup{rest: model.as("scripted")})
	lead := r.lead()
	for _, reason := range []string{"budget", "interrupted", "terminated"} {
		team := lead.team("max_tokens", 50_000)
		lead.assign(team, "w", "work")
		call, reply := receive(t, turns), calls("file_read", "path", "no-such-file")
		switch reason {
		case "budget":
			reply = reply.costing(49_990, 10)
		case "interrupted":
			lead.signal(team, "w", "interrupt")
		}
		call.reply <- reply
		if reason == "terminated" {
			receive(t, turns)
			lead.signal(team, "w", "terminate")
		}
		is(t, lead.result(team, "w").at("reason"), reason)

		_, after, _ := strings.Cut(r.navrad("logs", team, "w").stdout, "-> file_read")
		answer, ending, _ := strings.Cut(after, "attempt 1 ended")
		is(t, strings.Count(answer, `"tool"`), 1)
		has(t, ending, reason)
		has(t, parse(r.navrad("logs", team, "w", "--json").stdout).at(1).at("error"), reason)
	}
}
