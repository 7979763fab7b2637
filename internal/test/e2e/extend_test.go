package e2e

import (
	"testing"
)

func TestTheRealAgentCarriesOnInANewContainerWhenItsTeamIsExtended(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	lead := start(t, setup{image: "navra-agent", rest: model.as("scripted")}).lead()
	team := lead.team("timeout_secs", shortTimeoutSecs)
	lead.assign(team, "w", "long work")
	extended := lead.call("team_extend", "team_id", team, "timeout_secs", 100)
	is(t, extended.at("budget", "timeout_secs"), shortTimeoutSecs+100)
	receive(t, turns).reply <- calls("file_read", "path", "src/auth.go")

	outlived := receive(t, turns)
	resumed := receive(t, turns)
	is(t, resumed.Messages[1:], outlived.Messages[1:])
	has(t, resumed.results(), "hunter2")
	resumed.reply <- says("finished")
	is(t, lead.result(team, "w").pick("status", "attempt", "output"), "done 1 finished")
}

func TestAddedTokensReachSubteamsThatSetNoBound(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.team("max_tokens", 200)
	parent := r.hire(lead, team, "parent", "tools", leadTools)
	open, bounded := parent.team(), parent.team("max_tokens", 150)
	lead.call("team_extend", "team_id", team, "max_tokens", 1000)
	is(t, lead.status(bounded).at("budget_remaining", "tokens"), 150)
	child := r.hire(parent.caller, open, "child")
	for range 5 {
		is(t, child.ask("hi").status, 200)
	}
	is(t, []any{
		lead.status(open).at("budget", "max_tokens"), lead.status(open).at("budget_remaining", "tokens"),
	}, "[1200 650]")
}
