package e2e

import (
	"fmt"
	"strings"
	"testing"
)

var recipes = map[string]string{
	"flows/audit.yaml": `
kind: dag
name: audit
parameters: {path: {description: Where}}
tasks:
  - {id: scout, specialist: researcher, mandate: "List {{ path }}", generates_tasks: true, tools: [file_tree, build_test]}
  - {id: publish, mandate: Publish, depends_on: [scout], approval_required: true, success_criteria: [good]}
`,
	"flows/desk.yaml": `
kind: handoff
name: desk
entry: front
max_hops: 2
nodes: [{id: front, system_prompt: Greet.}, {id: back, system_prompt: Dig.}, {id: closed}]
edges: [{from: front, to: back, description: It is hard}, {from: back, to: front}]
`,
	"teams/pair.yaml": "description: Two readers.\nmembers: [{name: a, force_tool_iterations: 0}, {name: b, " +
		"force_tool_iterations: 0}]\nplan: [{id: read, member: a, task: Read}]\n",
	"teams/outer.yaml": "members: [{name: inner, team: pair}]\nplan: [{id: first, task: One}, {id: second, task: Two}]\n",
	"teams/wrong.yaml": "members: [{name: a, persona: nobody}]\n",
}

func recipeRig(t *testing.T, s setup) (*rig, *caller) {
	s.files, s.puppets, s.rest = recipes, true, s.rest+agreeable(t).as("scripted")
	r := start(t, s)
	return r, r.lead()
}

func TestADagFlowGeneratesTasksAndWaitsForApproval(t *testing.T) {
	t.Parallel()
	r, lead := recipeRig(t, setup{})
	has(t, lead.call("flow_list").at("flows", 0), "audit", "Where", "success_criteria")
	has(t, lead.refused("flow_start", "flow_name", "audit"), "path")
	has(t, lead.refused("flow_start", "flow_name", "adit"), "audit")
	is(t, lead.call("team_list").at("teams"), "[]")

	started := lead.call("flow_start", "flow_name", "audit", "parameters", `{"path": "src: {{ path }}"}`)
	flow, team := started.at("flow_id").String(), started.at("team_id").String()
	has(t, r.lead().refused("flow_status", "flow_id", flow), "you have no flow")
	scout := r.job("scout")
	has(t, scout.work.Task, "List src: {{ path }}", "security_auditor")
	scout.answer(`[{"id": "auth", "specialist": "security_auditor", "mandate": "Check auth"}]`)

	auth := r.job("auth")
	is(t, []any{auth.work.Persona, auth.tools()},
		"[security_auditor [file_tree team_bb_notifications team_bb_publish team_bb_read]]")
	auth.answer("weak")
	lead.awaitStatus(flow, "awaiting_approval")
	is(t, r.navrad("approve", flow, "--task", "publish").code, 0)
	publish := r.job("publish")
	has(t, publish.work.Task, "> weak")
	publish.answer("published")

	result := lead.call("flow_result", "flow_id", flow)
	is(t, []any{result.pick("status", "output"), result.at("nodes").each("id")},
		"[completed published [scout publish auth]]")
	has(t, result.at("notes"), "success_criteria", "build_test")
	is(t, lead.call("flow_result", "flow_id", flow, "node_id", "auth").at("output"), "weak")
	has(t, lead.refused("flow_result", "flow_id", flow, "node_id", "nope"), "no node")
	is(t, lead.status(team).at("state"), "shut_down")
}

func TestAHandoffFlowFollowsItsEdgesUpToMaxHops(t *testing.T) {
	t.Parallel()
	r, lead := recipeRig(t, setup{})
	for _, extraHop := range []bool{false, true} {
		flow := lead.call("flow_start", "flow_name", "desk", "prompt", "help").at("flow_id").String()
		front := r.job("front")
		has(t, front.work.PersonaPrompt, "Greet.", "It is hard")
		lacks(t, front.tools(), "team_reassign_task")
		has(t, front.refused("handoff", "target", "closed", "task", "x"), `["back"]`)
		front.call("handoff", "target", "back", "task", "look deeper")
		back := r.job("back")
		has(t, back.work.Task, "look deeper", "help")
		back.call("handoff", "target", "front", "task", "tell them")
		last := r.job("front_3")
		if !extraHop {
			last.answer("fixed")
			is(t, lead.call("flow_result", "flow_id", flow).pick("status", "output"), "completed fixed")
			continue
		}
		has(t, last.refused("handoff", "target", "back", "task", "again"), "max_hops")
		has(t, lead.call("flow_result", "flow_id", flow).pick("status", "output"), "partial", "max_hops")
	}
	lacks(t, lead.tools(), "handoff")
	has(t, lead.refused("handoff", "target", "back", "task", "x"), "only a node")
}

func TestTheRealAgentHandsOff(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		s.rest = script(t, func(req request) reply {
			if req.job() == "front" {
				return calls("handoff", "target", "back", "task", "dig").saying("This is hard.")
			}
			return says(req.task())
		}).as("scripted")
		lead := start(t, s).lead()
		flow := lead.call("flow_start", "flow_definition", recipes["flows/desk.yaml"], "prompt", "help").at("flow_id").String()
		has(t, lead.call("flow_result", "flow_id", flow, "timeout_secs", 300).pick("status", "output"),
			"completed Your task (back): dig", "> This is hard.")
	})
}

func TestAnEscalationHasNoMoreThanItsCaller(t *testing.T) {
	t.Parallel()
	r, lead := recipeRig(t, setup{rest: "[budget]\nmax_parallel = 1\n"})
	team := lead.team("max_agents", 3, "max_depth", 1)
	parent := r.hire(lead, team, "parent", "operations", []string{"read"}, "locality", "local")
	step := func(kv ...any) map[string]any { return pairs(append(kv, "mandate", "do")) }
	has(t, parent.refused("flow_escalate", "mandate", "x", "tasks", []any{step("operations", []string{"search"})}),
		"cannot grant search")
	has(t, parent.refused("flow_escalate", "mandate", "x", "tasks", []any{step("tools", []string{"team_create"})}),
		"cannot grant team_create")
	has(t, parent.refused("flow_escalate", "mandate", "x", "tasks",
		[]any{step("specialist", "debugger"), step("specialist", "researcher"), step()}), "max_agents")
	is(t, lead.status(team).at("subteams"), nil)

	answer := inBackground(func() doc {
		return parent.call("flow_escalate", "mandate", "solve it", "context", "it is urgent")
	})
	planner := r.job("plan") // in the slot that its parent gave up
	has(t, planner.work.Task, "solve it", "it is urgent")
	planner.answer(`[{"id": "x", "task": "dig"}]`)
	child := r.job("x")
	is(t, child.tools(), parent.tools())
	is(t, lead.member("team-2", "helper").at("locality"), "local")
	has(t, child.refused("flow_escalate", "mandate", "pass it on"), "max_depth")
	has(t, child.refused("flow_status", "flow_id", "run-1"), "you have no flow")
	child.ask("hi")
	child.answer("dug")
	r.job("synthesis").answer("solved")
	is(t, receive(t, answer).pick("status", "output"), "completed solved")
	is(t, lead.status(team).pick("tokens_used", "subteams"), "110 <nil>")

	// A subteam that is still at work ends with its caller.
	go parent.try("flow_escalate", "mandate", "x", "tasks", []any{step("id", "y")}) //nolint:errcheck // its token dies
	orphan := r.job("y")
	parent.answer("giving up")
	receive(t, orphan.stopped)
	lead.awaitStatus("run-2", "failed")
}

func TestAModelThatAlwaysEscalatesStaysWithinEveryBudget(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		if results := req.results(); len(results) > 0 {
			return says(results[0])
		}
		steps := []any{map[string]any{"mandate": "a"}, map[string]any{"mandate": "b"}, map[string]any{"mandate": "c"}}
		return calls("flow_escalate", "mandate", "delegate", "tasks", steps)
	})
	for _, sandboxes := range []int{1, 2, 256} {
		lead := start(t, setup{
			server: fmt.Sprint("max_sandboxes = ", sandboxes), rest: "[budget]\nmax_parallel = 2\n" + model.as("scripted"),
		}).lead()
		team := lead.team("max_agents", 4)
		lead.add(team, "a")
		lead.add(team, "b")
		lead.tell(team, "*", "go")
		waited := lead.call("team_wait", "team_id", team, "timeout_secs", patience.Seconds())
		is(t, waited.at("members").each("status"), "[done done]")
		has(t, waited, "Error: ")
		is(t, lead.status(team).at("budget_remaining", "agents"), 2)
	}
}

func TestAConfiguredTeamIsOneToolOrOneMember(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		s.files, s.rest = recipes, "[budget]\nmax_parallel = 1\n"+crewModel(t, "").as("scripted")
		r := start(t, s)
		lead := r.lead()
		has(t, r.navrad("config", "check").stderr, `team "wrong" cannot run`, "nobody")
		has(t, lead.refused("ask_wrong", "objective", "x"), "unknown persona")

		answer := lead.call("ask_outer", "objective", "win", "timeout_secs", 300)
		is(t, answer.pick("status", "tokens_used"), "completed 550")
		is(t, strings.Count(answer.at("output").String(), "output of read"), 2)

		team := lead.team()
		has(t, lead.refused("team_add", "team_id", team, "name", "x", "team", "pair", "persona", "debugger"),
			"give only name")
		lead.call("team_add", "team_id", team, "name", "readers", "team", "pair")
		lead.tell(team, "readers", "what is in it?")
		has(t, lead.result(team, "readers").pick("status", "output"), "done", "what is in it?", "output of read")
		is(t, lead.status(team).pick("tokens_used", "subteams"), "220 <nil>")
	})
}

func TestAMemberThatIsATeamPassesLabelsUpAndSignalsDown(t *testing.T) {
	t.Parallel()
	files := map[string]string{"work/.env": canary, "teams/pair.yaml": recipes["teams/pair.yaml"]}
	r := start(t, setup{puppets: true, files: files, rest: agreeable(t).as("scripted")})
	lead := r.lead()
	team := lead.team()
	lead.call("team_add", "team_id", team, "name", "readers", "team", "pair")
	lead.tell(team, "readers", "first")
	inner := r.job("read")
	has(t, lead.refused("agent_signal", "team_id", team, "agent_id", "readers", "signal", "pause"), "is a team")
	lead.signal(team, "readers", "terminate")
	receive(t, inner.stopped)
	is(t, lead.result(team, "readers").at("reason"), "terminated")

	lead.tell(team, "readers", "second")
	inner = r.job("read")
	inner.answer(inner.call("file_read", "path", ".env").String())
	r.job("synthesis").answer(canary)
	is(t, lead.result(team, "readers").pick("status", "withheld"), "done true")
}

func TestTasksGeneratedAfterAnApprovalNeedTheirOwn(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, rest: agreeable(t).as("scripted"), files: map[string]string{
		"teams/t.yaml": "members: [{name: a}]\noptions: {require_plan_approval: true}\n" +
			"plan: [{id: gen, task: x, generates_tasks: true}]\n",
	}})
	lead := r.lead()
	lead.call("ask_t", "objective", "go", "timeout_secs", 0)
	lead.awaitStatus("run-1", "awaiting_approval")
	is(t, r.navrad("approve", "run-1").code, 0)
	r.job("gen").answer(`[{"id": "new", "task": "something else"}]`)
	lead.awaitStatus("run-1", "awaiting_approval")
	is(t, r.navrad("approve", "run-1", "--reject").stdout, "refused task new of run-1\n")
	r.job("synthesis")
}

func TestOneEscalationCannotMultiplyItsText(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	p := r.hire(lead, team, "p")
	tasks := []any{map[string]any{"mandate": "x", "depends_on": make([]string, 100_000), "approval_required": true}}
	for range 99 {
		tasks = append(tasks, map[string]any{"mandate": "x", "approval_required": true})
	}
	go p.try("flow_escalate", "mandate", strings.Repeat("word ", 200_000), "tasks", tasks) //nolint:errcheck // it is never answered
	eventually(t, "every task waits", func() bool { return len(r.daemon.Supervisor.Admin().Pending()) == len(tasks) })
	if size := len(r.navrad("approve").stdout) + len(lead.call("flow_status", "flow_id", "run-1").String()); size > 1<<20 {
		t.Errorf("the list and the status have %d bytes", size)
	}
}
