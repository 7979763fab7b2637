package e2e

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func puppetRig(t *testing.T, rest string) (*rig, *caller, string) {
	r := start(t, setup{puppets: true, rest: rest + agreeable(t).as("scripted")})
	lead := r.lead()
	return r, lead, lead.team()
}

func TestAResultIsTheFindingsAndTheReportElseStdout(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	lead.add(team, "w")
	for _, c := range []struct{ findings, stdout, want string }{
		{"a bug", `{"output": "none after all"}`,
			"a bug\n\n[It published the above as its findings. Its answer follows.]\n\nnone after all"},
		{"a bug", `{"output": "a bug"}`, "a bug"},
		{"", `{"output": "report", "tokens_in": 99999}`, "report"}, // not the last attempt's findings
		{"", "noise\n" + `{"output": "last line"}`, "last line"},
		{"", "{\n \"output\": \"indented\"\n}\n", "indented"},
		{"", "plain \xff text\n", "plain \uFFFD text"},
		{"", `{"other": 1}`, `{"other": 1}`},
		{"only findings", "", "only findings"},
	} {
		lead.tell(team, "w", "work")
		p := r.started()
		if c.findings != "" {
			p.call("team_bb_publish", "key", "findings/w", "value", c.findings)
		}
		p.answer(c.stdout)
		is(t, lead.result(team, "w").pick("status", "output"), "done "+c.want)
	}
	is(t, lead.status(team).at("tokens_used"), 0) // what an agent says that it spent does not count
}

func TestAFailureHasAReasonAndTheTailOfStderr(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	r.hire(lead, team, "crasher").exit <- outcome{stderr: strings.Repeat("é", 100_000) + "the end", code: 3}
	result := lead.result(team, "crasher")
	is(t, result.pick("status", "reason", "error"), "failed crashed the agent exited with code 3")
	if stderr := result.at("stderr").String(); !strings.HasSuffix(stderr, "éthe end") || len(stderr) > 5000 {
		t.Errorf("stderr has %d bytes, and ends %q", len(stderr), stderr[len(stderr)-20:])
	}

	r.hire(lead, team, "mute").answer(`{"output": " "}`)
	is(t, lead.result(team, "mute").pick("status", "reason", "error"), "failed crashed the agent exited without a result")
}

func TestOutputIsBounded(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	r.hire(lead, team, "w").answer(strings.Repeat("é", 5<<20))
	is(t, lead.result(team, "w").pick("status", "reason"), "failed reply_cap")
	output := joinPages(lead.pages("team_result", "team_id", team, "teammate", "w"), "output")
	if len(output) > 1<<20 || !strings.Contains(output, "[cut:") || strings.ContainsRune(output, utf8.RuneError) {
		t.Errorf("the output has %d bytes, and ends %q", len(output), output[len(output)-60:])
	}
}

func TestOnlyATeammateWritesItsFindings(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	victim, forger := r.hire(lead, team, "victim"), r.hire(lead, team, "forger")
	has(t, forger.refused("team_bb_publish", "key", "findings/victim", "value", "forged"), "findings/forger")
	lead.refused("team_bb_publish", "team_id", team, "key", "findings/victim", "value", "forged")
	victim.answer("honest")
	is(t, lead.result(team, "victim").at("output"), "honest")
	is(t, lead.status(team).at("blackboard_keys"), "[]")
}

func TestTheBlackboardNotifiesOfOthersWrites(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	a, b := r.hire(lead, team, "a"), r.hire(lead, team, "b")
	a.call("team_bb_publish", "key", "x", "value", "old")
	b.call("team_bb_publish", "key", "mine", "value", "")
	lead.call("team_bb_publish", "team_id", team, "key", "plan", "value", map[string]int{"step": 1})
	is(t, a.call("team_bb_publish", "key", "x", "value", "new").at("seq"), 4)

	news := b.call("team_bb_notifications").at("notifications")
	is(t, news.each("key"), "[plan x]")
	is(t, news.each("author"), "[lead a]")
	lacks(t, news, "new")
	is(t, b.call("team_bb_notifications").at("notifications"), "[]")
	is(t, b.call("team_bb_notifications", "after", 3).at("notifications").each("key"), "[x]")
	is(t, b.call("team_bb_read", "key", "x").pick("value", "author", "label"),
		"new a map[confidentiality:Public integrity:Trusted]")
	is(t, b.call("team_bb_read", "key", "plan").at("value"), `{"step":1}`)
	has(t, b.refused("team_bb_read", "key", "y"), "no key")
}

func TestWaitAnswersAtTheChangeAndBrieflyOtherwise(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	lead.add(team, "idler")
	quick, slow := r.hire(lead, team, "quick"), r.hire(lead, team, "slow")
	waitAny := func(secs any) doc {
		return lead.call("team_wait", "team_id", team, "mode", "any", "timeout_secs", secs)
	}
	is(t, waitAny(0).at("timed_out"), true)

	first := inBackground(func() doc { d, _ := lead.try("team_wait", "team_id", team, "mode", "any"); return d })
	quick.answer("quick's answer")
	waited := receive(t, first)
	is(t, waited.at("timed_out"), false)
	is(t, waited.at("members").each("status"), "[idle done working]")
	has(t, waited, "quick's answer")

	again := waitAny(0.05)
	is(t, again.at("timed_out"), true)
	lacks(t, again, "quick's answer")

	slow.answer("slow's answer")
	is(t, lead.call("team_wait", "team_id", team).at("members").each("output"), "[ quick's answer slow's answer]")
}

func TestRemoveFreesAPlaceAndKeepsTheResult(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.team("max_agents", 1)
	p := r.hire(lead, team, "old")
	p.call("team_bb_publish", "key", "findings/old", "value", "so far")
	has(t, lead.refused("team_add", "team_id", team, "name", "new"), "max_agents")
	is(t, lead.call("team_remove", "team_id", team, "teammate", "old").at("tasks_aborted"), 1)
	is(t, lead.result(team, "old").pick("status", "reason", "output"), "failed terminated so far")
	lead.refused("team_message", "team_id", team, "to", "old", "message", "hi")

	is(t, r.hire(lead, team, "old").work.History, "[]")
	is(t, lead.status(team).at("members").each("name"), "[old]")
}
