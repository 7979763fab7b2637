package e2e

import "testing"

func TestNestedTeamsFinishWithOneSlot(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		s.rest = "[budget]\nmax_parallel = 1\n" + script(t, delegator(1)).as("scripted")
		lead := start(t, s).lead()
		team := lead.team("max_depth", 3)
		lead.assign(team, "boss", "delegate", "tools", leadTools)
		result := lead.result(team, "boss")
		is(t, result.at("status"), "done")
		has(t, result.at("output"), "delegated [delegated [delegated [did it myself", "depth 4 would pass max_depth")

		status := lead.status(team)
		is(t, status.at("tokens_used"), 110*(3*5+2))
		is(t, status.at("budget_remaining", "agents"), 9) // subteams end with the attempts that made them
		is(t, lead.status("team-4").pick("depth", "state"), "3 shut_down")
	})
}

func TestAParentThatPollsAlsoGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "[budget]\nmax_parallel = 1\n")
	parent := r.hire(lead, team, "parent", "tools", leadTools)
	sub := parent.team()
	parent.assign(sub, "child", "work")
	is(t, lead.member(sub, "child").at("detail"), "queued")

	parent.status(sub)
	child := r.started()
	next := parent.askLater("next step")
	is(t, child.ask("hi").status, 200)
	is(t, lead.member(team, "parent").pick("detail", "iterations"), "waiting 0")
	child.answer("done")
	is(t, receive(t, next).status, 200)
}

func TestAChildGetsNoMoreThanItsParent(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.team("max_tokens", 5000, "timeout_secs", 100, "max_iterations", 9, "max_depth", 1, "max_agents", 4)
	parent := r.hire(lead, team, "parent", "tools", append(leadTools, "team_extend"),
		"operations", []string{"read"}, "locality", "local")
	parent.ask("hi")
	created := parent.call("team_create", "name", "sub", "max_tokens", 1e6, "timeout_secs", 1e4, "max_iterations", 99,
		"max_depth", 5, "max_agents", 99)
	is(t, created.at("budget").pick("max_tokens", "max_iterations", "max_depth", "max_agents"), "4890 9 0 4")
	if secs := created.at("budget", "timeout_secs").int(); secs > 100 {
		t.Errorf("the subteam got %d s", secs)
	}
	sub := created.at("team_id").String()
	has(t, parent.refused("team_extend", "team_id", sub, "max_tokens", 1), "only a root team")
	for _, adder := range []*caller{parent.caller, lead} {
		has(t, adder.refused("team_add", "team_id", sub, "name", "x", "tools", []string{"file_grep"}),
			"cannot grant file_grep")
		has(t, adder.refused("team_add", "team_id", sub, "name", "x", "operations", []string{"write"}), "cannot grant write")
		has(t, adder.refused("team_add", "team_id", sub, "name", "x", "locality", "remote"), "cannot be remote")
	}

	child := r.hire(parent.caller, sub, "child")
	is(t, child.tools(), "[file_read team_bb_notifications team_bb_publish team_bb_read]")
	is(t, lead.member(sub, "child").at("locality"), "local")
	is(t, parse(r.navrad("token", "inspect", "--json", child.token).stdout).at("chain", 2),
		parse(r.navrad("token", "inspect", "--json", parent.token).stdout).at("id"))
	child.refused("team_bb_publish", "team_id", team, "key", "k", "value", "v")
	is(t, lead.status(team).at("subteams").each("team_id"), []string{sub})

	is(t, lead.call("team_shutdown", "team_id", team).at("tasks_aborted"), []string{"parent", sub + "/child"})
	is(t, lead.result(sub, "child").at("reason"), "shutdown")
	is(t, child.ask("hi").status, 401)
}

func TestMaxSandboxesCountsThoseWithoutASlot(t *testing.T) {
	t.Parallel()
	r := start(t, setup{
		puppets: true, server: "max_sandboxes = 2", rest: "[budget]\nmax_parallel = 2\n" + agreeable(t).as("scripted"),
	})
	lead := r.lead()
	team := lead.team()
	for _, name := range []string{"a", "b"} {
		p := r.hire(lead, team, name)
		lead.signal(team, name, "pause")
		p.askLater("hi")
		lead.awaitDetail(team, name, "paused")
	}
	lead.assign(team, "c", "work")
	is(t, lead.member(team, "c").at("detail"), "queued")
	lead.signal(team, "a", "terminate")
	is(t, r.started().work.Team.Teammate, "c")
}

func TestParentsLeaveSandboxesForTheirChildren(t *testing.T) {
	t.Parallel()
	lead := start(t, setup{server: "max_sandboxes = 3", rest: script(t, delegator(2)).as("scripted")}).lead()
	team := lead.team("max_depth", 5, "max_agents", 100)
	for _, name := range []string{"a", "b", "c", "d"} {
		lead.add(team, name, "tools", leadTools)
	}
	lead.tell(team, "*", "delegate")
	waited := lead.call("team_wait", "team_id", team, "timeout_secs", patience.Seconds())
	is(t, waited.at("members").each("status"), "[done done done done]")
	has(t, waited, "delegated [delegated [did it myself", "max_sandboxes")
}

func TestEachLeadCollectsAResultForItself(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	parent := r.hire(lead, team, "parent", "tools", leadTools)
	sub := parent.team("max_depth", 1)
	is(t, lead.status(sub).at("budget_remaining", "depth"), 1)
	r.hire(parent.caller, sub, "slow")
	r.hire(parent.caller, sub, "quick").answer("news")
	lead.result(sub, "quick")
	waited := parent.call("team_wait", "team_id", sub, "mode", "any", "timeout_secs", 0)
	is(t, []any{waited.at("timed_out"), waited.at("members", 1, "output")}, "[false news]")
}

func TestATeammatesIdempotencyKeysEndWithItsAttempt(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	p := r.hire(lead, team, "parent", "tools", leadTools)
	is(t, []string{p.team("idempotency_key", "k"), p.team("idempotency_key", "k")}, "[team-2 team-2]")
	p.answer("done")
	lead.tell(team, "parent", "again")
	is(t, r.started().team("idempotency_key", "k"), "team-3")
}
