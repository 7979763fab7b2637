package e2e

import (
	"fmt"
	"strings"
	"testing"

	"navrad/internal/chat"
	"navrad/token"
)

// delegator is a scripted model that hands every task to a new subteam of width
// teammates, and does the work itself only when it is refused.
func delegator(width int) func(request) reply {
	return func(req request) reply {
		results := req.results()
		if len(results) == 0 {
			return calls("team_create", "name", "sub")
		}
		team, last := parse(results[0]).at("team_id"), results[len(results)-1]
		switch step := len(results); {
		case team.v == nil:
			return says("did it myself: " + last)
		case step <= width:
			return calls("team_add", "team_id", team.v, "name", fmt.Sprint("child", step), "tools", leadTools, "force_tool_iterations", 0)
		case step == width+1:
			return calls("team_message", "team_id", team.v, "to", "*", "message", "delegate")
		case step == width+2 || parse(last).at("timed_out").v == true:
			return calls("team_wait", "team_id", team.v)
		}
		return says(fmt.Sprintf("delegated %v %s", parse(last).at("members").each("output"), strings.Join(results[1:width+1], " ")))
	}
}

func TestNestedTeamsFinishWithOneSlot(t *testing.T) {
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		s.rest = "[budget]\nmax_parallel = 1\n" + script(t, delegator(1)).as("scripted")
		lead := start(t, s).lead()
		team := lead.team("max_depth", 3)
		lead.assign(team, "boss", "delegate", "tools", leadTools)
		result := lead.result(team, "boss")
		is(t, result.at("status"), "done")
		has(t, result.at("output"), "delegated [delegated [delegated [did it myself", "max_depth, 3")

		status := lead.status(team)
		is(t, status.at("tokens_used"), 110*(3*5+2))
		is(t, status.at("budget_remaining", "agents"), 9) // subteams end with the attempts that made them
		is(t, lead.status("team-4").pick("depth", "state"), "3 shut_down")
	})
}

func TestAParentThatPollsAlsoGivesUpItsSlot(t *testing.T) {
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

func TestEachBudgetStopsAModelThatAlwaysDelegates(t *testing.T) {
	run := func(t *testing.T, answer func(request) reply, budget ...any) (*rig, doc, doc, *scriptedModel) {
		model := script(t, answer)
		r := start(t, setup{rest: model.as("scripted")})
		lead := r.lead()
		team := lead.team(append([]any{"max_depth", 5, "max_agents", 200}, budget...)...)
		lead.assign(team, "boss", "delegate", "tools", leadTools)
		result := lead.result(team, "boss")
		lead.call("team_shutdown", "team_id", team)
		return r, result, lead.status(team), model
	}
	// peakAgents replays the event log, and returns the most teammates that were in open teams.
	peakAgents := func(r *rig) (peak int) {
		sizes := map[string]int{}
		for line := range strings.Lines(r.navrad("audit", "--json").stdout) {
			switch e := parse(line); e.at("kind").v {
			case "teammate.added":
				sizes[e.at("team").String()]++
			case "team.shut_down":
				delete(sizes, e.at("team").String())
			}
			total := 0
			for _, n := range sizes {
				total += n
			}
			peak = max(peak, total)
		}
		return peak
	}

	t.Run("depth", func(t *testing.T) {
		_, result, _, model := run(t, delegator(2), "max_depth", 2)
		is(t, strings.Count(result.at("output").String(), "max_depth, 2"), 4)
		is(t, len(model.seen()), 3*6+4*2)
	})
	t.Run("agents", func(t *testing.T) {
		r, result, _, _ := run(t, delegator(3), "max_agents", 6, "max_depth", 3)
		has(t, result.at("output"), "max_agents, 6")
		is(t, peakAgents(r), 6)
	})
	t.Run("tokens", func(t *testing.T) {
		// Every call costs all that it may.
		_, result, status, _ := run(t, func(req request) reply {
			return delegator(3)(req).saying("thinking").costing(req.Estimate(), min(req.MaxTokens, 500))
		}, "max_tokens", 60_000)
		is(t, result.pick("status", "reason"), "failed budget")
		has(t, result.at("output"), "thinking")
		if used := status.at("tokens_used").int(); used > 60_000 || used < 55_000 {
			t.Errorf("%d tokens were spent of 60000", used)
		}
	})
	t.Run("time", func(t *testing.T) {
		r, result, _, _ := run(t, func(req request) reply {
			if strings.Contains(req.Messages[0].Content, "team-3") {
				<-req.ctx.Done()
			}
			return delegator(1)(req)
		}, "timeout_secs", 3)
		is(t, result.pick("status", "reason"), "failed timeout")
		for _, sub := range []string{"team-2", "team-3"} {
			is(t, parse(r.navrad("result", "--json", sub, "child1").stdout).at("reason"), "timeout")
		}
	})
	t.Run("iterations", func(t *testing.T) {
		_, result, _, model := run(t, func(req request) reply {
			if len(req.Tools) == 0 {
				return says("out of turns")
			}
			return delegator(50)(req)
		}, "max_iterations", 4)
		is(t, result.at("output"), "out of turns")
		is(t, len(model.seen()), 5)
	})
}

func TestTheGatewayCountsIterations(t *testing.T) {
	r, lead, _ := puppetRig(t, "")
	team := lead.team("max_iterations", 2)
	p := r.hire(lead, team, "w")
	var calls []<-chan response
	for range 10 {
		calls = append(calls, p.askLater("hi"))
	}
	allowed := 0
	for _, call := range calls {
		if receive(t, call).status == 200 {
			allowed++
		}
	}
	is(t, allowed, 3) // the cap, and the summary
	is(t, lead.result(team, "w").pick("status", "reason", "output"), "failed budget ok\n\nok\n\nok")
}

func TestACallWaitsForReservationsToSettleBeforeItIsRefused(t *testing.T) {
	model, turns := directed(t)
	r := start(t, setup{puppets: true, rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team("max_tokens", 1000)
	a, b, c := r.hire(lead, team, "a"), r.hire(lead, team, "b"), r.hire(lead, team, "c")
	prompt := chat.Request{Messages: []chat.Message{{Content: "x"}}}.Estimate()

	first := a.askLater("x")
	holder := receive(t, turns)
	is(t, holder.MaxTokens, 1000-prompt)
	second := b.askLater("x")
	c.call("file_tree") // time for b to arrive; it must wait either way
	is(t, len(model.seen()), 1)
	holder.reply <- says("cheap").costing(prompt, 100-prompt)
	is(t, receive(t, first).status, 200)

	last := receive(t, turns)
	is(t, last.MaxTokens, 900-prompt)
	third := c.askLater("x")
	cut := says("the start of a long answer").costing(prompt, last.MaxTokens)
	cut.finish = "length"
	last.reply <- cut
	receive(t, second)
	has(t, receive(t, third).text, "out of tokens")
	is(t, lead.result(team, "b").pick("reason", "output"), "budget the start of a long answer")
	is(t, lead.result(team, "c").at("reason"), "budget")
	is(t, lead.status(team).at("tokens_used"), 1000)

	lead.call("team_extend", "team_id", team, "max_tokens", 500)
	more := a.askLater("x")
	again := receive(t, turns)
	is(t, again.MaxTokens, 500-prompt)
	again.reply <- says("ok")
	is(t, receive(t, more).status, 200)
}

func TestAnEstimateTripsTheBudgetWhenAServerGivesNoUsage(t *testing.T) {
	model := script(t, func(req request) reply {
		r := calls("file_grep", "pattern", fmt.Sprint(len(req.Messages)))
		r.noUsage = true
		return r
	})
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.team("max_tokens", 5000)
	lead.assign(team, "w", "go on")
	result := lead.result(team, "w")
	is(t, result.at("reason"), "budget")
	has(t, result.at("output"), "file_grep")
	is(t, lead.member(team, "w").at("tokens_estimated"), true)
}

func TestADailyQuotaSpansALeadsTeamsAndRestarts(t *testing.T) {
	r, other, _ := puppetRig(t, "")
	lead := r.leadWith(token.Claims{DailyTokens: 230})
	for range 2 {
		is(t, r.hire(lead, lead.team(), "w").ask("hi").status, 200)
	}
	r.restart()
	team := lead.team()
	r.hire(lead, team, "w").ask("hi")
	result := lead.result(team, "w")
	is(t, result.at("reason"), "budget")
	has(t, result.at("error"), "daily quota")
	is(t, r.hire(other, other.team(), "w").ask("hi").status, 200)
}

func TestAChildGetsNoMoreThanItsParent(t *testing.T) {
	r, lead, _ := puppetRig(t, "")
	team := lead.team("max_tokens", 5000, "timeout_secs", 100, "max_iterations", 9, "max_depth", 1, "max_agents", 4)
	parent := r.hire(lead, team, "parent", "tools", append(leadTools, "team_extend"), "operations", []string{"read"}, "locality", "local")
	parent.ask("hi")
	created := parent.call("team_create", "name", "sub", "max_tokens", 1e6, "timeout_secs", 1e4, "max_iterations", 99, "max_depth", 5, "max_agents", 99)
	is(t, created.at("budget").pick("max_tokens", "max_iterations", "max_depth", "max_agents"), "4890 9 1 4")
	if secs := created.at("budget", "timeout_secs").int(); secs > 100 {
		t.Errorf("the subteam got %d s", secs)
	}
	sub := created.at("team_id").String()
	has(t, parent.refused("team_extend", "team_id", sub, "max_tokens", 1), "only a root team")
	for _, adder := range []*caller{parent.caller, lead} {
		has(t, adder.refused("team_add", "team_id", sub, "name", "x", "tools", []string{"file_grep"}), "cannot grant file_grep")
		has(t, adder.refused("team_add", "team_id", sub, "name", "x", "operations", []string{"write"}), "cannot grant write")
		has(t, adder.refused("team_add", "team_id", sub, "name", "x", "locality", "remote"), "cannot be remote")
	}

	child := r.hire(parent.caller, sub, "child")
	is(t, child.tools(), "[file_read team_bb_notifications team_bb_publish team_bb_read]")
	is(t, lead.member(sub, "child").at("locality"), "local")
	is(t, parse(r.navrad("token", "inspect", "--json", child.token).stdout).at("chain", 2), parse(r.navrad("token", "inspect", "--json", parent.token).stdout).at("id"))
	child.refused("team_bb_publish", "team_id", team, "key", "k", "value", "v")
	is(t, lead.status(team).at("subteams").each("team_id"), []string{sub})

	is(t, lead.call("team_shutdown", "team_id", team).at("tasks_aborted"), []string{"parent", sub + "/child"})
	is(t, lead.result(sub, "child").at("reason"), "shutdown")
	is(t, child.ask("hi").status, 401)
}

func TestMaxSandboxesCountsThoseWithoutASlot(t *testing.T) {
	r := start(t, setup{puppets: true, server: "max_sandboxes = 2", rest: "[budget]\nmax_parallel = 2\n" + agreeable(t).as("scripted")})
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

func TestExtendingATeamCarriesARunningAttemptPastItsToken(t *testing.T) {
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		model, turns := directed(t)
		s.rest = model.as("scripted")
		lead := start(t, s).lead()
		team := lead.team("timeout_secs", 5)
		lead.assign(team, "w", "long work")
		is(t, lead.call("team_extend", "team_id", team, "timeout_secs", 100).at("budget", "timeout_secs"), 105)
		receive(t, turns).reply <- calls("file_read", "path", "src/auth.go")

		outlived, resumed := receive(t, turns), receive(t, turns)
		is(t, resumed.Messages[1:], outlived.Messages[1:])
		has(t, resumed.results(), "hunter2")
		resumed.reply <- says("finished")
		is(t, lead.result(team, "w").pick("status", "attempt", "output"), "done 1 finished")
		has(t, lead.refused("team_extend", "team_id", team, "timeout_secs", 86400), "ceiling of 86400", "86295")
	})
}

func TestASubteamOutlivesItsFirstTokensWhenTheRootIsExtended(t *testing.T) {
	r, lead, _ := puppetRig(t, "")
	team := lead.team("timeout_secs", 3)
	parent := r.hire(lead, team, "parent", "tools", leadTools)
	sub := parent.team()
	child := r.hire(parent.caller, sub, "child")
	lead.call("team_extend", "team_id", team, "timeout_secs", 100)

	renewed := map[string]*puppet{}
	for range 2 {
		p := r.started()
		renewed[p.work.Team.Teammate] = p
	}
	is(t, child.ask("hi").status, 401)
	renewed["child"].answer("done at last")
	is(t, renewed["parent"].result(sub, "child").at("output"), "done at last")
}

func TestATimedOutTeamCanBeExtended(t *testing.T) {
	r, lead, _ := puppetRig(t, "")
	team := lead.team("timeout_secs", 1)
	lead.add(team, "w")
	eventually(t, "it times out", func() bool { return lead.status(team).at("state").v == "timed_out" })
	has(t, lead.refused("team_extend", "team_id", team), "the amounts to add")
	lead.call("team_extend", "team_id", team, "timeout_secs", 60)
	lead.tell(team, "w", "again")
	is(t, r.started().ask("hi").status, 200)
}
