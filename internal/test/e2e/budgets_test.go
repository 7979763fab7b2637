package e2e

import (
	"fmt"
	"strings"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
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
			return calls("team_add", "team_id", team.v, "name", fmt.Sprint("child", step), "tools", leadTools,
				"force_tool_iterations", 0)
		case step == width+1:
			return calls("team_message", "team_id", team.v, "to", "*", "message", "delegate")
		case step == width+2 || parse(last).at("timed_out").v == true:
			return calls("team_wait", "team_id", team.v)
		}
		return says(fmt.Sprintf("delegated %v %s", parse(last).at("members").each("output"),
			strings.Join(results[1:width+1], " ")))
	}
}

func TestEachBudgetStopsAModelThatAlwaysDelegates(t *testing.T) {
	t.Parallel()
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
		is(t, strings.Count(result.at("output").String(), "depth 3 would pass max_depth"), 4)
		is(t, len(model.seen()), 3*6+4*2)
	})
	t.Run("agents", func(t *testing.T) {
		r, result, _, _ := run(t, delegator(3), "max_agents", 6, "max_depth", 3)
		has(t, result.at("output"), "max_agents, 6")
		is(t, peakAgents(r), 6)
	})
	t.Run("tokens", func(t *testing.T) {
		// It delegates again where it would have answered, so that only the budget can end it.
		tireless := func(req request) reply {
			results := req.results()
			if len(req.Tools) == 0 || len(results) <= 5 || parse(results[0]).at("team_id").v == nil {
				return delegator(3)(req)
			}
			team := parse(results[0]).at("team_id").v
			return calls("team_message", "team_id", team, "to", "child1", "message", fmt.Sprint("again ", len(results)))
		}
		// Every call costs all that it may.
		_, result, status, _ := run(t, func(req request) reply {
			return tireless(req).saying("thinking").costing(req.Chat().Estimate(), min(req.MaxTokens, 500))
		}, "max_tokens", 60_000)
		is(t, result.pick("status", "reason"), "failed budget")
		has(t, result.at("output"), "thinking")
		if used := status.at("tokens_used").int(); used > 60_000 || used < 45_000 {
			t.Errorf("%d tokens were spent of 60000", used)
		}
	})
	t.Run("iterations", func(t *testing.T) {
		_, result, _, model := run(t, func(req request) reply {
			if len(req.Tools) == 0 {
				return says("out of turns")
			}
			return delegator(50)(req)
		}, "max_iterations", 4)
		is(t, result.pick("status", "reason", "output"), "failed max_iterations out of turns")
		is(t, len(model.seen()), 5)
	})
}

func TestTheGatewayCountsIterations(t *testing.T) {
	t.Parallel()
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
	is(t, lead.result(team, "w").pick("status", "reason", "output"), "failed max_iterations ok\n\nok\n\nok")
}

func TestACallWaitsForReservationsToSettleBeforeItIsRefused(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	r := start(t, setup{puppets: true, rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team("max_tokens", 1000)
	a, b, c := r.hire(lead, team, "a"), r.hire(lead, team, "b"), r.hire(lead, team, "c")

	first := a.askLater("x")
	holder := receive(t, turns)
	prompt := 1000 - holder.MaxTokens
	is(t, prompt > 0 && prompt < 100, true)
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
	is(t, again.MaxTokens > 300 && again.MaxTokens < 500, true)
	again.reply <- says("ok")
	is(t, receive(t, more).status, 200)
}

func TestAnEstimateTripsTheBudgetWhenAServerGivesNoUsage(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		r := calls("file_grep", "pattern", fmt.Sprint(len(req.Messages)))
		r.noUsage = true
		return r
	})
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.team("max_tokens", 30_000)
	lead.assign(team, "w", "go on")
	result := lead.result(team, "w")
	is(t, result.at("reason"), "budget")
	has(t, result.at("output"), "file_grep")
	is(t, lead.member(team, "w").at("tokens_estimated"), true)
}

func TestADailyQuotaSpansALeadsTeamsAndRestarts(t *testing.T) {
	t.Parallel()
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

func TestNoFieldOfAPromptEscapesTheEstimate(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	r := start(t, setup{puppets: true, rest: model.as("scripted")})
	lead := r.lead()
	team, stuffing := lead.team("max_tokens", 1000), strings.Repeat("x", 30_000)
	for i, req := range []completions.Request{
		{Messages: []completions.Message{{Role: stuffing}}},
		{Messages: []completions.Message{{Role: chat.ToolRole, ToolCallID: stuffing}}},
		{Messages: []completions.Message{{ToolCalls: []completions.ToolCall{{ID: stuffing}}}}},
		{Messages: []completions.Message{{}}, Options: completions.Options{
			Tools: []chat.Tool{{Function: chat.Function{Name: stuffing}}},
		}},
		{Messages: []completions.Message{{}}, Options: completions.Options{
			ToolChoice: []byte(`{"function":{"name":"` + stuffing + `"}}`),
		}},
	} {
		has(t, post(t.Context(), r.url()+"/v1/chat/completions", r.hire(lead, team, fmt.Sprint(i)).token, req).text,
			"out of tokens")
	}
	is(t, len(model.seen()), 0)
}

func TestNobodyRaisesTheOperatorsReplyCap(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	r := start(t, setup{puppets: true, rest: model.as("scripted", "max_reply_tokens = 100")})
	lead := r.lead()
	r.hire(lead, lead.team(), "w", "max_tokens", 5000).ask("hi", "max_tokens", 9000)
	is(t, model.seen()[0].MaxTokens, 100)
}
