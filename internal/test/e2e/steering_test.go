package e2e

import (
	"testing"

	"navrad/ifc"
	"navrad/token"
)

func TestALeadAndTheOperatorTalkWithAWorkingTeammate(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	r := start(t, setup{rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "w", "work")
	first := receive(t, turns)
	is(t, lead.call("team_message", "team_id", team, "to", "w", "message", "be brief", "steer", true).at("steered"), "[w]")
	has(t, lead.refused("team_message", "team_id", team, "to", "w", "message", "x", "steer", true,
		"check", "true"), "no check")
	first.reply <- says("a long answer")

	second := receive(t, turns)
	has(t, second.task(), "be brief")
	second.reply <- calls("team_ask", "question", "how brief?")
	waited := lead.call("team_wait", "team_id", team, "timeout_secs", 600)
	is(t, waited.at("questions", 0).pick("teammate", "question"), "w how brief?")
	has(t, r.navrad("tell", team, "one word").stdout, "w: its question is answered")

	third := receive(t, turns)
	has(t, third.results(), "one word")
	third.reply <- says("short")
	is(t, lead.result(team, "w").pick("status", "output"), "done short")
	has(t, r.navrad("logs", team, "w").stdout, "be brief", "one word")
	has(t, r.navrad("tell", team, "anyone?").stderr, "nobody")
}

func TestSteersMailAndQuestionsCarryTheirLabels(t *testing.T) {
	t.Parallel()
	r := startLabelled(t)
	cleared := r.leadWith(token.Claims{Clearance: ifc.Secret})
	team := cleared.team()
	movable := r.hire(cleared, team, "movable", "model", "cloud")
	remote := r.hire(cleared, team, "remote", "locality", "remote")
	cleared.call("file_read", "path", ".env")
	has(t, cleared.refused("team_message", "team_id", team, "to", "*", "message", canary, "steer", true),
		"locality remote")
	cleared.call("team_message", "team_id", team, "to", "movable", "message", canary, "steer", true)
	cleared.call("team_broadcast", "team_id", team, "content", canary)
	is(t, []int{movable.ask("hi").status, remote.ask("hi").status}, "[200 200]")
	has(t, r.local.heard(), canary)
	lacks(t, r.remote.heard(), canary)

	lead := r.lead()
	team = lead.team()
	asker := r.hire(lead, team, "w", "locality", "local")
	asker.call("file_read", "path", ".env")
	answer := inBackground(func() doc { return asker.call("team_ask", "question", canary) })
	waited := lead.call("team_wait", "team_id", team, "timeout_secs", 600)
	has(t, waited.at("questions"), "withheld")
	lacks(t, waited, canary)
	lead.call("team_send_message", "team_id", team, "toMemberId", "w", "content", "yes")
	is(t, receive(t, answer).at("answer"), "yes")
}
