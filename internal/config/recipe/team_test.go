package recipe

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"navrad/internal/config/persona"
	"navrad/internal/config/teammate"
	"navrad/supervisor/teamrun"
)

const (
	exampleFlows = "../../../examples/flows"
	exampleTeams = "../../../examples/teams"

	oneMember = "members:\n- name: a\n"
)

func TestATeamFileSetsEveryField(t *testing.T) {
	team, err := ParseTeam([]byte(`description: d
budget: {max_depth: 0, max_agents: 2, max_tokens: 3_000, timeout_secs: "4", max_iterations: 5, max_cost: 2.50}
members:
- {name: a, description: d, instructions: i, persona: p, model: m, locality: local,
   operations: read, tools: [], temperature: 0.5, max_tokens: 6, force_tool_iterations: 0}
- {name: b, team: other, locality: local}
synthesizer: b
options: {parallel_dispatch: false, max_rounds: 7}
plan:
- {task: one}
- {id: x, member: a, task: two, context: c, approval_required: true, generates_tasks: true}
- {task: three, depends_on: [x]}`), "file")
	options := teamrun.DefaultOptions()
	options.ParallelDispatch, options.MaxRounds = false, 7
	equal(t, "error", err, nil)
	equal(t, "team", team, Team{
		Name: "file", Description: "d", Budget: Budget{
			new(0), new(2), new(3000), new(4), new(5), 2.5e9,
		}, Synthesizer: "b", Options: options,
		Members: []Member{
			{Settings: teammate.Settings{
				Name: "a", Description: "d", Instructions: "i", Persona: "p", Model: "m", Locality: "local",
				Operations: []string{"read"}, Tools: []string{},
				Temperature: new(0.5), MaxTokens: 6, ForceToolIterations: new(0),
			}},
			{Settings: teammate.Settings{Name: "b", Locality: "local"}, Team: "other"},
		},
		Plan: []teamrun.Task{
			{Text: "one"},
			{ID: "x", Member: "a", Text: "two", Context: "c", NeedsApproval: true, Plans: true},
			{Text: "three", DependsOn: []string{"x"}},
		},
	})
}

func TestABadTeamIsRefusedWithItsLineAndFix(t *testing.T) {
	for tail, want := range map[string]string{
		"  persna: p":                      "line 3: members[1].persna: unknown key: did you mean persona?",
		"  handoffs: [a]":                  "unknown key: the keys here are name, description",
		"flow: true":                       "line 3: flow: unknown key",
		"options:\n  max_round: 1":         "line 4: options.max_round: unknown key: did you mean max_rounds?",
		"options: {max_concurrency: 0}":    "line 3: options: max_concurrency is 0",
		"budget: {max_agents: 0}":          "line 3: budget.max_agents: is 0: give at least 1",
		"budget: {max_tokens: 1.000}":      "is not a whole number",
		"name: my team":                    "cannot name a tool",
		"name: " + strings.Repeat("a", 49): "cannot name a tool",
		"  max_tokens: 0":                  "give at least 1",
		"  force_tool_iterations: -1":      "give at least 0",
		"  temperature: -1":                "give from 0 to 2",
		"  locality: locl":                 `did you mean "local"?`,
		"  team: t\n  tools: []":           "goes only with name, description and locality",
		"- name: a":                        "line 3: members[2].name: \"a\" is used twice",
		"- persona: p":                     "line 3: members[2].name: is missing",
		"planner: b":                       `line 3: planner: there is no member "b": choose from a`,
		"synthesizer: b":                   `synthesizer: there is no member "b"`,
		"plan: []":                         "has 0 tasks",
		"plan: [{member: a}]":              "plan[1].task: is missing",
		"plan: [{task: t, member: b}]":     `plan[1].member: there is no member "b"`,
		"plan: [{task: t, depends_on: b}]": `there is no task "b"`,
		"plan: [{task: t}]\nplanner: a":    "line 4: planner: has nothing to do",
	} {
		_, err := ParseTeam([]byte(oneMember+tail), "t")
		says(t, tail, err, want)
	}
	_, err := ParseTeam([]byte("name: t"), "")
	says(t, "no members", err, "members: is missing")
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestLoadLeavesOutOnlyWhatIsBad(t *testing.T) {
	flows := folder(t, map[string]string{
		"a.YML": oneTask + "  success_criteria: []", "b.yaml": oneTask, "c.yaml": "kind: dag", "._a.yaml": "\x00",
		"notes.txt": "?",
	})
	nest := func(team string) string { return oneMember + "  team: " + team }
	teams := folder(t, map[string]string{
		"inner.yaml": oneMember, "outer.yml": nest("inner"), "twin.yaml": oneMember + "name: inner",
		"above.yaml": nest("lost"), "lost.yaml": nest("iner"), "ping.yaml": nest("pong"), "pong.yaml": nest("ping"),
	})
	l, errs := Load([]string{flows, flows, flows + "/absent"}, []string{teams})
	wants := []string{
		"a.YML: line 6: tasks[1].success_criteria", `b.yaml: the name "f" is taken by`,
		"c.yaml: line 1: tasks: has 0", "notes.txt: is not read", "absent: no such file",
		`twin.yaml: the name "inner" is taken by`, `above.yaml: member "a" is the team "lost", which is left out`,
		`lost.yaml: member "a": there is no team "iner" (did you mean "inner"?)`,
		"ping.yaml", "pong.yaml: member \"a\" closes the cycle ping > pong > ping",
	}
	if len(errs) != len(wants) {
		t.Fatal(errors.Join(errs...))
	}
	for i, want := range wants {
		says(t, "Load", errs[i], want)
		equal(t, want+" is a warning", errors.Is(errs[i], ErrWarning), i == 0)
	}
	equal(t, "flows", len(l.Flows()), 1)
	_, err := l.Team("outre")
	says(t, "Team", err, `(did you mean "outer"?): choose from inner, outer`)

	l.Teams()[0].Members[0].Name = "changed"
	team, _ := l.Team("inner")
	equal(t, "a member after a caller's change", team.Members[0].Name, "a")

	empty, _ := Load(nil, nil)
	_, err = empty.Flow("f")
	says(t, "Flow", err, "flow_dirs")
}

func TestTheShippedRecipesOnlyReadAndUseBuiltInPersonas(t *testing.T) {
	l, errs := Load([]string{exampleFlows}, []string{exampleTeams})
	equal(t, "errors", errs, nil)
	teams := append(l.Teams(), Default())
	for _, f := range l.Flows() {
		teams = append(teams, compiled(t, f, "p", nil))
	}
	equal(t, "recipes", len(teams), 6)
	core, _ := persona.Load("")
	for _, team := range teams {
		coherent(t, team)
		for _, m := range team.Members {
			if _, err := core.Prompt(m.Persona); m.Persona != "" && err != nil || m.Operations != nil {
				t.Errorf("%s has %+v: %v", team.Name, m, err)
			}
		}
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/flows.md")
	equal(t, "error", err, nil)
	blocks := strings.Split(string(manual), "```yaml\n")[1:]
	equal(t, "examples", len(blocks), 3)
	for _, block := range blocks {
		if text, _, _ := strings.Cut(block, "```"); strings.HasPrefix(text, "kind:") {
			equal(t, text, parsed(t, text).Warnings, nil)
		} else if _, err := ParseTeam([]byte(text), "t"); err != nil {
			t.Error(err)
		}
	}
}

func FuzzParseTeam(f *testing.F) {
	seed(f, exampleTeams)
	f.Fuzz(func(t *testing.T, data []byte) {
		if team, err := ParseTeam(data, "t"); err == nil {
			coherent(t, team)
		}
	})
}
