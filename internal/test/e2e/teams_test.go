package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// reviewer is a scripted model that reads a file and reports what it saw.
func reviewer(req request) reply {
	if results := req.results(); len(results) > 0 {
		return says("<think>hmm</think>I read: " + results[0])
	}
	return calls("file_read", "path", "src/auth.go")
}

// reviewTeam runs a code review from start to finish, and returns its last status.
func reviewTeam(t *testing.T, lead *caller, mode string) doc {
	t.Helper()
	team := lead.team("max_agents", 5, "timeout_secs", 300)
	has(t, lead.call("personas_list").at("personas").each("name"), "security_auditor", "code_quality")
	is(t, lead.call("models_list").at("models").each("name"), "[scripted]")
	lead.call("team_add", "team_id", team, "name", "security", "persona", "security_auditor", "model", "auto")
	lead.call("team_add", "team_id", team, "name", "quality", "persona", "code_quality", "model", "auto")
	is(t, lead.status(team).at("members").each("status"), "[idle idle]")
	is(t, lead.tell(team, "*", "Review src/").at("recipients"), "[security quality]")

	is(t, lead.call("team_wait", "team_id", team, "timeout_secs", patience.Seconds()).at("members").each("status"), "[done done]")
	result := lead.call("team_result", "team_id", team, "teammate", "security")
	has(t, result.at("output"), "I read: ", `password == "hunter2"`)
	lacks(t, result, "hmm")
	status := lead.status(team)
	is(t, status.at("members", 0).pick("mode", "model", "has_output", "tokens_used"), mode+" scripted true 220")
	is(t, lead.call("team_shutdown", "team_id", team).pick("members_removed", "tasks_aborted", "tokens_used"),
		"[security quality] [] 440")
	is(t, lead.call("team_result", "team_id", team, "teammate", "security"), result)
	return status
}

func TestATeamReviewsARepository(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string, s setup) {
		model := script(t, reviewer)
		s.rest = model.as("scripted")
		r := start(t, s)
		status := reviewTeam(t, r.lead(), mode)

		has(t, model.heard(), "team-1", "file_grep", "at most 50 turns", `"tool_choice":"required"`)
		if model.seen()[0].Messages[0].Content == "" || !strings.Contains(strings.ToLower(model.heard()), "security") {
			t.Error("the persona did not reach the model")
		}
		if mode == "podman" {
			is(t, r.podman.Leftovers(t), "[]")
			is(t, status.at("members", 0, "limits", "network"), "none")
			return
		}
		has(t, status.at("notes"), "in-process", "no isolation")
		has(t, status.at("members", 0, "limits", "unenforced"), "memory", "network")
		is(t, r.logs.FilterMessageSnippet("teammates run in-process").Len(), 1)
	})
}

func TestMaxParallelHoldsAcrossTeams(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		model, turns := directed(t)
		s.rest = "[budget]\nmax_parallel = 2\n" + model.as("scripted", "parallel = 10")
		r := start(t, s)
		alice, bob := r.lead(), r.lead()
		first, second := alice.team(), bob.team()
		alice.assign(first, "a", "a")
		alice.assign(first, "b", "b")
		bob.assign(second, "c", "c")
		bob.assign(second, "d", "d")

		one, two := receive(t, turns), receive(t, turns)
		is(t, bob.status(second).at("members").each("detail"), "[queued queued]")
		one.reply <- says("ok")
		three := receive(t, turns)
		is(t, three.task(), "c")
		is(t, bob.member(second, "d").at("detail"), "queued")
		two.reply <- says("ok")
		three.reply <- says("ok")
		receive(t, turns).reply <- says("ok")
		is(t, bob.result(second, "d").at("status"), "done")
	})
}

func TestATimeoutRemovesTheContainer(t *testing.T) {
	t.Parallel()
	model, _ := directed(t)
	r := start(t, setup{image: "navra-agent", rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team("timeout_secs", 8)
	lead.assign(team, "slow", "hang")
	is(t, lead.result(team, "slow").pick("status", "reason"), "failed timeout")
	is(t, lead.status(team).at("state"), "timed_out")
	eventually(t, "the container goes", func() bool { return len(r.podman.Leftovers(t)) == 0 })
}

func TestShutdownStopsWorkAndKeepsWhatWasDone(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode string, s setup) {
		model, turns := directed(t)
		s.rest = model.as("scripted")
		r := start(t, s)
		lead := r.lead()
		team := lead.team()
		lead.add(team, "idler")
		lead.assign(team, "worker", "work")
		lead.tell(team, "worker", "more work")
		receive(t, turns).reply <- calls("team_bb_publish", "key", "k", "value", "v").saying("half done")
		receive(t, turns)
		lead.awaitDetail(team, "worker", "running")

		closure := lead.call("team_shutdown", "team_id", team)
		is(t, closure.pick("members_removed", "tasks_aborted", "blackboard_entries"), "[idler worker] [worker] 1")
		if mode == "podman" {
			is(t, closure.at("containers_stopped"), "[worker]")
			is(t, r.podman.Leftovers(t), "[]")
		}
		result := lead.result(team, "worker")
		is(t, result.pick("status", "reason", "attempt"), "failed shutdown 1")
		has(t, result.at("output"), "half done")
		is(t, lead.call("team_shutdown", "team_id", team).pick("members_removed", "blackboard_entries"), "[] 1")
		has(t, lead.refused("team_add", "team_id", team, "name", "new"), "shut down")
		is(t, len(model.seen()), 2)
	})
}

func TestAFollowUpWaitsItsTurnAndCarriesThePast(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.team()
	lead.assign(team, "w", "first task")
	lead.tell(team, "w", "second task")
	first := receive(t, turns)
	is(t, lead.member(team, "w").pick("status", "backlog", "has_output"), "working 1 false")
	first.reply <- says("first answer")

	second := receive(t, turns)
	var conversation []string
	for _, m := range second.Messages[1:] {
		conversation = append(conversation, m.Role+": "+m.Content)
	}
	is(t, conversation, "[user: first task assistant: first answer user: second task]")
	is(t, lead.call("team_result", "team_id", team, "teammate", "w").pick("status", "output"), "working ")
	second.reply <- says("second answer")
	is(t, lead.result(team, "w").pick("attempt", "output"), "2 second answer")
	is(t, lead.call("team_result", "team_id", team, "teammate", "w", "attempt", 1).at("output"), "first answer")
	has(t, lead.refused("team_result", "team_id", team, "teammate", "w", "attempt", 3), "2 messages")
}

func TestTheAgentSumsUpAtItsCap(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		if len(req.Tools) == 0 {
			return says("summary")
		}
		return calls("file_grep", "pattern", fmt.Sprint(len(req.Messages)))
	})
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.team("max_iterations", 3)
	lead.assign(team, "w", "search for ever")
	is(t, lead.result(team, "w").pick("status", "reason", "output"), "failed max_iterations summary")
	is(t, len(model.seen()), 4)
}

func TestAModelThatIsOfNoUseFailsTheAttemptByName(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		if req.Messages[1].Content == "silence" {
			return says("")
		}
		return reply{status: 404, Message: says("no such model").Message}
	})
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.team()
	for task, want := range map[string]string{"silence": "neither text nor a tool call", "refusal": "no such model"} {
		lead.assign(team, task, task)
		result := lead.result(team, task)
		is(t, result.pick("status", "reason"), "failed model_error")
		has(t, result.at("error"), want)
		has(t, result.at("stderr"), "navra-agent:")
	}
}

func TestAMisspeltNameIsRefusedWithTheRealOnes(t *testing.T) {
	t.Parallel()
	lead := start(t, setup{rest: agreeable(t).as("scripted")}).lead()
	team := lead.team()
	has(t, lead.refused("team_message", "team_id", team, "to", "*", "message", "hi"), "team_add")
	lead.add(team, "alice")
	lead.add(team, "bob")
	has(t, lead.refused("team_message", "team_id", team, "to", "alise", "message", "hi"), "alice, bob")
	has(t, lead.refused("team_wait", "team_id", team, "teammates", []string{"alise"}), "alice, bob")
	has(t, lead.refused("team_add", "team_id", team, "name", "bob"), "already")
	has(t, lead.refused("team_add", "team_id", team, "name", "Lead"), "reserved")
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "persona", "pirate"), "security_auditor")
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "tools", []string{"file_raed"}),
		"did you mean file_read")
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "operations", []string{"sudo"}), "read, search")
	is(t, lead.status(team).at("members").each("status"), "[idle idle]")
}
