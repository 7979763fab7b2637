package e2e

import "testing"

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
		has(t, lead.refused("agent_signal", "team_id", team, "agent_id", "interrupted", "signal", "pause"), "is done")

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
