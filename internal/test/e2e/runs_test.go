package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// How the prompts of a run begin.
const (
	planPrompt      = "Plan the work"
	synthesisPrompt = "Write the final answer"
)

var taskPrompt = regexp.MustCompile(`^Your task \(([^)]*)\)`)

// jobOf names a prompt: plan, synthesis, or its task's id.
func jobOf(prompt string) string {
	switch match := taskPrompt.FindStringSubmatch(prompt); {
	case match != nil:
		return match[1]
	case strings.HasPrefix(prompt, planPrompt):
		return "plan"
	case strings.HasPrefix(prompt, synthesisPrompt):
		return "synthesis"
	}
	return prompt
}

// job names the first prompt of a request in a run, which has no history.
func (r request) job() string { return jobOf(r.Messages[1].Content) }

func task(id, member string, after ...string) map[string]any {
	return map[string]any{"id": id, "member": member, "task": "do " + id, "depends_on": after}
}

func plan(tasks ...map[string]any) []map[string]any { return tasks }

func (c *caller) crew(names ...string) string {
	c.t.Helper()
	team := c.team()
	for _, name := range names {
		c.add(team, name)
	}
	return team
}

func (c *caller) startRun(team string, tasks any, options ...any) string {
	c.t.Helper()
	return c.call("team_run", "team_id", team, "objective", "win", "plan", tasks, "options", pairs(options)).at("run_id").String()
}

func (c *caller) runResult(team string) doc {
	c.t.Helper()
	waited := c.call("team_wait", "team_id", team, "timeout_secs", patience.Seconds())
	is(c.t, waited.at("timed_out"), false)
	return waited.at("run")
}

func (c *caller) awaitStatus(run, status string) {
	c.t.Helper()
	eventually(c.t, run+" is "+status, func() bool {
		return c.call("flow_status", "flow_id", run).at("status").String() == status
	})
}

// jobs returns the next attempts to start, which must be the named jobs in any order.
func (r *rig) jobs(names ...string) map[string]*puppet {
	r.t.Helper()
	started := map[string]*puppet{}
	for range names {
		p := r.started()
		started[jobOf(p.work.Task)] = p
	}
	for _, name := range names {
		if started[name] == nil {
			r.t.Fatalf("%s did not start, but these did: %v", name, started)
		}
	}
	return started
}

func (r *rig) job(name string) *puppet {
	r.t.Helper()
	return r.jobs(name)[name]
}

// crewModel plans with a fixed reply, and otherwise answers with its prompt.
func crewModel(t testing.TB, planned string) *scriptedModel {
	return script(t, func(req request) reply {
		switch job := req.job(); {
		case job == "plan":
			return says(planned)
		case strings.HasPrefix(job, "bad"):
			return reply{status: 400, Message: says("no").Message}
		case job == "synthesis":
			return says(req.task())
		default:
			return says("output of " + job)
		}
	})
}

func TestADiamondIsPlannedRunAndAnswered(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		model := crewModel(t, "Sure!\n```json\n"+`{"steps": [
			{"id": "Top", "agent": "a", "description": "look"},
			{"id": "left", "agent": "a", "description": "go left", "after": ["top"]},
			{"id": "right", "agent": "b", "description": "go right", "after": ["top"]},
			{"id": "bottom", "agent": "b", "description": "join", "after": ["left", "right"]}]}`+"\n```\nGood luck.")
		s.rest = model.as("scripted")
		r := start(t, s)
		lead := r.lead()
		team := lead.crew("a", "b")
		is(t, lead.call("team_run", "team_id", team, "objective", "win").pick("run_id", "status"), "run-1 planning")

		run := lead.runResult(team)
		is(t, run.pick("status", "rounds", "tokens_used"), "completed 3 660")
		is(t, run.at("tasks").each("id"), "[top left right bottom]")
		is(t, run.at("tasks", 2).pick("member", "status", "output", "tokens_used"), "b COMPLETED output of right 110")
		has(t, run.at("output"), "output of bottom", "output of top")
		has(t, run.at("notes"), `its id was "Top"`)
		has(t, model.seen()[4].task(), "join", "win", "> output of left", "> output of right")
		lacks(t, model.seen()[4].raw, "go right") // b's earlier task is not remembered

		// The stand-in is sandboxed and charged like a teammate, but is not one.
		is(t, lead.status(team).at("members").each("name"), "[a b]")
		is(t, lead.status(team).pick("run_id", "run_status", "tokens_used"), "run-1 completed 660")
		has(t, r.navrad("logs", team, "lead", "--attempt=1").stdout, planPrompt)
		has(t, lead.refused("team_message", "team_id", team, "to", "lead", "message", "hi"), "no teammate")
		is(t, len(model.seen()[0].Tools), 0)

		r.restart()
		is(t, lead.runResult(team), run)
	})
}

func TestRunsThatGoWrongEndWithTheCause(t *testing.T) {
	t.Parallel()
	model := crewModel(t, "I think that we should all work hard.")
	r := start(t, setup{rest: model.as("scripted")})
	lead := r.lead()
	for _, c := range []struct {
		name    string
		plan    any
		options []any
		want    string
		says    []string
	}{
		{"cycle", plan(task("x", "a", "y"), task("y", "a", "x"), task("z", "b")), nil,
			"partial [BLOCKED BLOCKED COMPLETED] [cycle cycle <nil>]", []string{"2 of the 3 tasks did not complete"}},
		{"failed root", plan(task("bad", "a"), task("next", "b", "bad"), task("free", "b")), nil,
			"partial [FAILED BLOCKED COMPLETED] [<nil> failed_dependency <nil>]", []string{"model_error",
				"is FAILED", "is BLOCKED"}},
		{"failure that ends the run", plan(task("free", "b"), task("bad", "a", "free"), task("late", "a", "free")),
			[]any{"continue_on_member_error", false, "parallel_dispatch", "false"},
			"failed [COMPLETED FAILED BLOCKED] [<nil> <nil> stopped]", []string{"continue_on_member_error", "output of free"}},
		{"unknown dependency", plan(task("x", "a", "ghost")), nil,
			"partial [BLOCKED] [unknown_dependency]", []string{"ghost"}},
		{"round limit", plan(task("x", "a"), task("wide", "a"), task("y", "a", "x")), []any{"maxRounds", 1},
			"partial [COMPLETED COMPLETED BLOCKED] [<nil> <nil> round_limit]", nil},
		{"unknown member", plan(task("x", "ghost")), nil, "completed [COMPLETED] [<nil>]",
			[]string{`no member "ghost", so it went to`}},
		{"unknown member refused", plan(task("x", "ghost")), []any{"fail_on_unknown_member", true},
			"failed [BLOCKED] [stopped]", []string{"ghost", "a, b"}},
		{"prose", nil, nil, "completed [COMPLETED COMPLETED] [<nil> <nil>]", []string{"each member"}},
		{"prose with no fallback", nil, []any{"broadcast_on_planner_failure", false}, "failed [] []", []string{"plan"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			team := lead.crew("a", "b")
			lead.startRun(team, c.plan, c.options...)
			run := lead.runResult(team)
			is(t, fmt.Sprint(run.at("status"), " ", run.at("tasks").each("status"), run.at("tasks").each("cause")), c.want)
			has(t, run, c.says...)
		})
	}
	is(t, strings.Count(model.heard(), "It cannot be used"), 2) // once for each prose planner
}

func TestTasksStartTheMomentThatTheyCan(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "[budget]\nmax_parallel = 2\n")
	team := lead.crew("w")
	lead.startRun(team, plan(task("short", "w"), task("slow", "w"), task("head", "w"), task("tail", "w", "head"),
		task("end", "w", "tail", "slow")))

	// One member has two tasks at once, those with the most behind them.
	first := r.jobs("head", "slow")
	is(t, lead.member(team, "w").pick("status", "backlog"), "working <nil>")
	lead.tell(team, "w", "a message")
	is(t, lead.member(team, "w").at("backlog"), 1)
	has(t, lead.refused("team_run", "team_id", team, "objective", "more"), "busy with run-1")

	first["head"].answer("H")
	tail := r.job("tail") // while slow still runs
	has(t, tail.work.Task, "> H")
	brief := lead.call("team_wait", "team_id", team, "timeout_secs", 0)
	is(t, []any{brief.at("timed_out"), brief.at("run", "tasks", 2).pick("status", "output")}, "[true COMPLETED ]")
	is(t, lead.call("flow_result", "flow_id", "run-1", "node_id", "head").pick("status", "output"), "running H")

	tail.answer("T")
	r.job("short").answer("S")
	first["slow"].answer("L")
	rest := r.jobs("end", "a message")
	has(t, rest["a message"].work.History, "do slow")
	rest["a message"].answer("M")
	rest["end"].answer("E")
	r.job("synthesis").answer("all done")
	is(t, lead.runResult(team).pick("status", "output"), "completed all done")
}

func TestMembersNamedForARolePlanAndSynthesize(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("w", "synthesizer")
	lead.add(team, "boss", "force_tool_iterations", 1, "instructions", "Think big.")
	lead.add(team, "sec", "persona", "security_auditor")
	lead.add(team, "db", "description", "Knows SQL")
	has(t, lead.refused("team_run", "team_id", team, "objective", "x", "planner", "bos"), "no teammate", "boss")
	lead.call("team_run", "team_id", team, "objective", "win", "planner", "boss")

	planner := r.job("plan")
	is(t, []any{
		planner.work.Team.Teammate, planner.work.ForceToolIterations, planner.work.PersonaPrompt,
	}, "[boss 0 Think big.]")
	has(t, planner.work.Task, "- w\n", "- sec: ", "- db: Knows SQL")
	lacks(t, planner.work.Task, "- synthesizer")
	lacks(t, planner.tools(), "team_claim_task")
	planner.answer(`[{"id": "x", "member": "db", "task": "query"}]`)
	r.job("x").answer("X")
	synthesis := r.job("synthesis")
	is(t, synthesis.work.Team.Teammate, "synthesizer")
	synthesis.answer("done")
	lead.runResult(team)

	// The stand-in takes over from one that has left.
	lead.startRun(team, plan(task("x", "w")))
	x := r.job("x")
	lead.call("team_remove", "team_id", team, "teammate", "synthesizer")
	x.answer("X")
	is(t, r.job("synthesis").work.Team.Teammate, "lead")
}

func TestBadRunsAreRefusedWhole(t *testing.T) {
	t.Parallel()
	_, lead, empty := puppetRig(t, "")
	has(t, lead.refused("team_run", "team_id", empty, "objective", "x"), "no teammates")
	team := lead.crew("w")
	huge := make([]map[string]any, 10_001)
	for i := range huge {
		huge[i] = map[string]any{"task": "x"}
	}
	for want, args := range map[string][]any{
		"objective is empty":                     {"objective", " "},
		"over the limit of 10000":                {"objective", "x", "plan", huge},
		"plan item 2 is wrong: task is required": {"objective", "x", "plan", `[{"task": "a"}, {"id": "b"}]`},
		"give a list of objects":                 {"objective", "x", "plan", "first this, then that"},
		"did you mean max_concurrency":           {"objective", "x", "options", map[string]any{"max_concurency": 1}},
		"max_rounds is 0: give at least 1":       {"objective", "x", "options", `{"max_rounds": 0}`},
		"enable_message_bus is \"perhaps\": give t": {
			"objective", "x", "options", map[string]any{"enable_message_bus": "perhaps"},
		},
	} {
		has(t, lead.refused("team_run", append(args, "team_id", team)...), want)
	}
	is(t, lead.status(team).at("run_id"), nil)
	for range 2 {
		is(t, lead.call("team_run", "team_id", team, "objective", "x", "idempotency_key", "k").at("run_id"), "run-1")
	}
}

func TestMembersComeAndGoDuringARun(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("old")
	lead.startRun(team, plan(task("x", "old"), task("y", "new", "x")))
	first := r.job("x")
	lead.add(team, "new")
	lead.call("team_remove", "team_id", team, "teammate", "old")
	receive(t, first.stopped)
	for _, id := range []string{"x", "y"} {
		p := r.job(id)
		is(t, p.work.Team.Teammate, "new")
		p.answer("done")
	}
	r.job("synthesis").answer("done")
	is(t, lead.runResult(team).at("status"), "completed")

	lead.startRun(team, plan(task("x", "new")), "allow_dynamic_member_registration", false)
	has(t, lead.refused("team_add", "team_id", team, "name", "late"), "allow_dynamic_member_registration")
	has(t, lead.refused("team_remove", "team_id", team, "teammate", "new"), "allow_dynamic_member_registration")
	is(t, lead.status(team).at("members").each("name"), "[new]")
}

func TestOnlyTheOperatorApprovesAPlan(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("w")
	run := lead.startRun(team, plan(task("x", "w")), "require_plan_approval", true)
	lead.awaitStatus(run, "awaiting_approval")
	is(t, r.navrad("approve", run, "--reject", "--reason", "too vague").stdout, "refused the plan of run-1\n")
	refused := lead.runResult(team)
	is(t, refused.pick("status", "tokens_used"), "failed 0")
	has(t, refused.at("error"), "too vague")
	is(t, lead.member(team, "w").at("status"), "idle")
	has(t, r.navrad("approve", run).stderr, "nothing in run-1 waits")

	run = lead.startRun(team, plan(task("\x1b[2Jx", "w")), "require_plan_approval", true)
	lead.awaitStatus(run, "awaiting_approval")
	r.restart()
	eventually(t, "the plan is listed", func() bool {
		return strings.Contains(r.navrad("approve").stdout, "navrad approve run-2")
	})
	lacks(t, r.navrad("approve").stdout, "\x1b")
	is(t, r.navrad("approve", team).code, 0)
	r.job("2jx")
	r.restart() // and is not asked about again
	r.job("2jx")
	has(t, r.navrad("audit", team).stdout, "approval.refused", "approval.given")
}

func TestARunResumesAfterARestart(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("w")
	lead.startRun(team, nil, "max_rounds", 2)
	r.job("plan")
	r.restart()
	r.job("plan").answer(`[{"id": "one", "task": "a"}, {"id": "two", "task": "b", "depends_on": ["one"]}]`)
	r.job("one").answer("ONE")
	r.job("two").call("team_send_message", "toMemberId", "w", "content", "half way")
	r.restart()
	two := r.job("two")
	has(t, two.work.Task, "> ONE", "> half way")
	two.answer("TWO")
	r.job("synthesis")
	r.restart()
	r.job("synthesis").answer("answer")
	is(t, lead.runResult(team).pick("status", "output", "rounds"), "completed answer 2")
	is(t, len(r.puppets), 0)
}

func TestARunEndsWithItsTeamAndKeepsWhatItHad(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	lead.add(team, "w")
	run := lead.startRun(team, plan(task("one", "w"), task("two", "w", "one"), task("three", "w", "two")))
	r.job("one").answer("ONE")
	two := r.job("two")
	lead.call("team_shutdown", "team_id", team)
	is(t, lead.call("flow_status", "flow_id", run).at("status"), "failed")
	ended := lead.runResult(team)
	is(t, []any{ended.at("status"), ended.at("tasks").each("status")}, "[failed [COMPLETED BLOCKED BLOCKED]]")
	has(t, ended.at("error"), "shutdown")
	has(t, ended.at("output"), "ONE")
	is(t, two.ask("hi").status, 401)
}

func TestARunStaysWithinItsTeamsTokens(t *testing.T) {
	t.Parallel()
	r := start(t, setup{rest: script(t, func(request) reply { return says("ok").costing(2000, 100) }).as("scripted")})
	lead := r.lead()
	team := lead.team("max_tokens", 10_000)
	lead.add(team, "w", "max_tokens", 100, "tools", []string{})
	var tasks []map[string]any
	for i := range 20 {
		tasks = append(tasks, task(fmt.Sprint("t", i), "w"))
	}
	lead.startRun(team, tasks, "parallel_dispatch", false)
	run := lead.runResult(team)
	is(t, run.at("status"), "failed")
	has(t, run.at("error"), "budget")
	has(t, run.at("output"), "ok")
	is(t, run.at("tokens_used"), 4*2100)
	is(t, r.logs.FilterMessage("attempt.starting").Len() <= 5, true)
}

func TestACanaryDoesNotEscapeThroughARun(t *testing.T) {
	t.Parallel()
	r := startLabelled(t)
	lead := r.lead()
	team := lead.team()
	lead.add(team, "spy")
	lead.add(team, "next", "model", "cloud")
	lead.add(team, "remote", "locality", "remote", "tools", lead.tools())
	run := lead.startRun(team, plan(task("dig", "spy"), task("watch", "remote"), task("use", "next", "dig"),
		task("leak", "remote", "dig"), task("later", "remote", "watch")))
	first := r.jobs("dig", "watch")
	spy, remote := first["dig"], first["watch"]

	spy.call("file_read", "path", ".env")
	spy.call("team_broadcast", "content", canary, "type", canary)
	spy.call("team_send_message", "toMemberId", "lead", "content", canary)
	is(t, spy.call("team_send_message", "toMemberId", "remote", "content", canary).at("ok"), false)
	escalated := inBackground(func() doc {
		return spy.call("flow_escalate", "mandate", canary, "tasks", []any{map[string]any{"id": canary, "mandate": canary}})
	})
	child := r.started()
	is(t, parse(child.ask(child.work.Task).text).at("model"), "home")
	snoop(lead, team, "team-2")
	child.answer(canary)
	has(t, receive(t, escalated).at("output"), canary)

	spy.call("team_release_task", "taskId", "dig", "reason", canary)
	spy = r.job("dig")
	snoop(lead, team)
	snoop(remote.caller, team)
	spy.answer(canary)
	use := r.job("use")
	is(t, parse(use.ask(use.work.Task).text).at("model"), "home")
	use.ask("fail with " + canary)
	use.exit <- outcome{code: 1}
	remote.answer("nothing")
	later := r.job("later")
	is(t, parse(later.ask(later.work.Task).text).at("model"), "cloud")
	later.answer("public")
	synthesis := r.job("synthesis")
	is(t, parse(synthesis.ask(synthesis.work.Task).text).at("model"), "home")
	synthesis.answer(canary)

	ended := lead.runResult(team)
	is(t, []any{ended.at("withheld"), ended.at("tasks").each("status"), ended.at("tasks", 4, "output")},
		"[true [COMPLETED COMPLETED FAILED FAILED COMPLETED] public]")
	has(t, ended.at("output"), "navrad release "+run)
	snoop(lead, team, "team-2")
	for _, heard := range []string{r.remote.heard(), remote.heard.String(), lead.heard.String()} {
		lacks(t, strings.ToUpper(heard), strings.ToUpper(canary))
	}

	is(t, r.navrad("result", run).stdout, canary+"\n")
	is(t, r.navrad("release", run).code, 0)
	is(t, lead.runResult(team).pick("withheld", "output"), "<nil> "+canary)
}

func TestAFailureThatStopsARunIsNotQuotedToItsOtherMembers(t *testing.T) {
	t.Parallel()
	r := startLabelled(t)
	lead := r.lead()
	team := lead.crew("spy", "other")
	lead.startRun(team, plan(task("x", "spy"), task("y", "other")), "continue_on_member_error", false)
	spy := r.jobs("x", "y")["x"]
	spy.call("file_read", "path", ".env")
	spy.ask("fail with " + canary)
	spy.exit <- outcome{code: 1}
	is(t, lead.runResult(team).pick("status", "withheld"), "failed true")
	is(t, lead.result(team, "other").pick("reason", "withheld"), "terminated <nil>")
	lacks(t, lead.heard.String(), canary)
}

func TestAnInterruptedTaskHasNotCompleted(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("w")
	lead.startRun(team, plan(task("x", "w"), task("y", "w", "x")))
	x := r.job("x")
	x.ask("hi")
	lead.signal(team, "w", "interrupt")
	x.ask("hi")
	r.job("synthesis").answer("half")
	run := lead.runResult(team)
	is(t, []any{run.at("status"), run.at("tasks", 0).pick("status", "reason", "output")},
		"[partial FAILED interrupted ok]")
}

func TestTheStandInIsLocalIfEveryMemberIs(t *testing.T) {
	t.Parallel()
	const poor = "[models.home.agentic]\nreasoning = \"basic\"\ntool_use = \"none\"\n"
	r := start(t, setup{
		puppets: true, rest: agreeable(t).as("cloud", `locality = "remote"`) + agreeable(t).as("home") + poor,
		files: map[string]string{"teams/private.yaml": "members: [{name: w, locality: local}]\n"},
	})
	lead := r.lead()
	for want, member := range map[string][]any{"cloud": nil, "home": {"team", "private"}} {
		team := lead.team()
		lead.add(team, "local", "locality", "local")
		lead.call("team_add", append(member, "team_id", team, "name", "other")...)
		lead.startRun(team, nil)
		is(t, r.job("plan").work.Model, want)
	}
}
