package recipe

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"navrad/internal/config/teammate"
	"navrad/internal/protocol/limits"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

const (
	dagHead     = "kind: dag\nname: f\n"
	oneTask     = dagHead + "tasks:\n- id: a\n  mandate: m\n"
	handoffHead = "kind: handoff\nname: f\nentry: a\n"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func says(t *testing.T, input string, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%.300s\n got %v\nwant %s", input, got, want)
	}
}

func parsed(t *testing.T, text string) *Flow {
	t.Helper()
	f, err := ParseFlow([]byte(text))
	if err != nil {
		t.Fatalf("%.300s\n%v", text, err)
	}
	return f
}

func compiled(t *testing.T, f *Flow, prompt string, parameters map[string]any) Team {
	t.Helper()
	team, err := f.Team(prompt, parameters)
	if err != nil {
		t.Fatal(err)
	}
	return team
}

func TestADAGHasAMemberForEachDistinctSetting(t *testing.T) {
	team := compiled(t, parsed(t, dagHead+`tasks:
- &first {id: 1, specialist: debugger, mandate: one, expected_output: a list, generates_tasks: yes}
- {id: 2, specialist: debugger, mandate: two, depends_on: 1, model: auto, approval_required: "true"}
- {<<: *first, id: 3, tools: [], generates_tasks: false, expected_output: }
- {id: 4, specialist: Lead, mandate: four, temperature: 0}
- {id: 5, mandate: five, operations: [read], model: m}
- {id: 6, specialist: "*", mandate: six}
- {id: 7, specialist: synthesizer, mandate: seven}`), "", nil)
	options := teamrun.DefaultOptions()
	options.BroadcastOnPlannerFailure = false
	equal(t, "team", team, Team{
		Name: "f", Flow: true, Options: options,
		Members: []Member{
			{Settings: teammate.Settings{Name: "debugger", Persona: "debugger"}},
			{Settings: teammate.Settings{Name: "debugger-2", Persona: "debugger", Tools: []string{}}},
			{Settings: teammate.Settings{Name: "Lead-2", Persona: "Lead", Temperature: new(0.0)}},
			{Settings: teammate.Settings{Name: "worker", Model: "m", Operations: []string{"read"}}},
			{Settings: teammate.Settings{Name: "worker-2", Persona: "*"}},
			{Settings: teammate.Settings{Name: "synthesizer-2", Persona: "synthesizer"}},
		},
		Plan: []teamrun.Task{
			{ID: "1", Member: "debugger", Text: "one", Context: "Expected output: a list", Plans: true},
			{ID: "2", Member: "debugger", Text: "two", DependsOn: []string{"1"}, NeedsApproval: true},
			{ID: "3", Member: "debugger-2", Text: "one"},
			{ID: "4", Member: "Lead-2", Text: "four"},
			{ID: "5", Member: "worker", Text: "five"},
			{ID: "6", Member: "worker-2", Text: "six"},
			{ID: "7", Member: "synthesizer-2", Text: "seven"},
		},
	})
}

func TestAHandoffFlowTellsEachNodeItsTargets(t *testing.T) {
	f := parsed(t, handoffHead+`max_hops: 100
nodes: [{id: a, system_prompt: Sort it., model_name: m}, {id: b, temperature: 1, max_tokens: 9}]
edges: [{from: a, to: b, description: "About {{prompt}}"}, {from: a, to: b}]`)
	team := compiled(t, f, "bills", nil)
	equal(t, "members", team.Members, []Member{
		{Handoffs: []string{"b"}, Settings: teammate.Settings{
			Name: "a", Model: "m", ForceToolIterations: new(0),
			Instructions: "Sort it.\n\n" + howToHandOff + "\n- b: About bills\n- b",
		}},
		{Settings: teammate.Settings{Name: "b", Temperature: new(1.0), MaxTokens: 9, ForceToolIterations: new(0)}},
	})
	equal(t, "plan", team.Plan, []teamrun.Task{{ID: "a", Member: "a", Text: "bills"}})
	equal(t, "hops and rounds", [2]int{team.MaxHops, team.Options.MaxRounds}, [2]int{100, 202})
	equal(t, "default hops", compiled(t, parsed(t, handoffHead+"nodes: [{id: a}]"), "p", nil).MaxHops, 10)
	_, err := f.Team(" ", nil)
	says(t, "no prompt", err, "prompt: is missing")
}

func TestParametersAreTypedAndSubstitutedOnce(t *testing.T) {
	f := parsed(t, dagHead+`parameters:
  s: {description: A folder}
  n: {type: int, default: "3"}
  x: {type: number, default: 0.5}
  b: {type: boolean, default: no}
  v: {type: string, default: 1.10}
tasks:
- id: a
  mandate: "{{s}}|{{ n }}|{{ x }}|{{ b }}|{{ v }}|{{ prompt }}|{{ other }}"
  expected_output: {{ n }}`)
	shown, _ := json.Marshal(f)
	says(t, "JSON", string(shown), `"n":{"type":"integer","default":3},"s":{"type":"string","description":"A folder"}`)

	const hostile = "{{ n }}\"\n  tools: [exec_run] $1"
	task := compiled(t, f, "{{ s }}", map[string]any{"s": hostile, "n": 2e7, "x": "1.5", "b": "TRUE"}).Plan[0]
	equal(t, "given", task.Text, hostile+"|20000000|1.5|true|1.10|{{ s }}|{{ other }}")
	task = compiled(t, f, "p", map[string]any{"s": 7}).Plan[0]
	equal(t, "defaults", task.Text+" "+task.Context, "7|3|0.5|false|1.10|p|{{ other }} Expected output: 3")

	for want, given := range map[string]map[string]any{
		"parameters.s: is missing":     nil,
		`there is no parameter "size"`: {"s": "", "size": 1},
		`"1.5" is not a whole number`:  {"s": "", "n": 1.5},
		`"NaN" is not a number`:        {"s": "", "x": "NaN"},
		`"2" is not true or false`:     {"s": "", "b": 2},
		"give one string, not a list":  {"s": []any{"a"}},
		"over the limit of 1 MiB":      {"s": strings.Repeat("a", limits.MaxText)},
		"add over 4 MiB":               {"s": strings.Repeat("a", limits.MaxRequest+1)},
	} {
		_, err := f.Team("p", given)
		says(t, "parameters", err, want)
	}
	_, err := f.Team("", map[string]any{"s": ""})
	says(t, "no prompt", err, "prompt: is missing")

	own := parsed(t, dagHead+"parameters: {prompt: {default: mine}}\ntasks: [{id: a, mandate: '{{ prompt }}'}]")
	equal(t, "a parameter named prompt", compiled(t, own, "theirs", nil).Plan[0].Text, "mine")
}

func TestWhatAFlowRunsWithoutIsAWarning(t *testing.T) {
	equal(t, "an empty document", parsed(t, oneTask+"---\n").Warnings, nil)
	for text, want := range map[string]string{
		oneTask + "  success_criteria: [good]": "line 6: tasks[1].success_criteria: is not supported",
		oneTask + "author: me":                 "line 6: author: is ignored",
		oneTask + "  depends-on: [a]": "line 6: tasks[1].depends-on: is ignored: " +
			"did you mean depends_on?",
		oneTask + "  depends_on: [b]":                       `there is no task "b"`,
		oneTask + "  depends_on: [a]":                       "closes a cycle",
		oneTask + "  model: '{{ big }}'":                    `left as it is: there is no parameter "big"`,
		oneTask + "- {id: a, mandate: m}":                   `line 6: tasks[2].id: "a" is also the id of tasks[1]`,
		oneTask + "max_hops: 3":                             "max_hops: is ignored in a dag flow",
		oneTask + "parameters: {p: {type: path}}":           `"path" is taken as string`,
		handoffHead + "nodes: [{id: a, clearance: public}]": "nodes[1].clearance: is not supported",
		handoffHead + "nodes: [{id: a, model: m}]":          "did you mean model_name?",
	} {
		warnings := parsed(t, text).Warnings
		equal(t, text, len(warnings), 1)
		says(t, text, warnings, want)
	}
}

func TestOtherToolsWordsForACheckAreHonouredOrRefused(t *testing.T) {
	const keys = "verification: {command: make test}\n"
	team := compiled(t, parsed(t, oneTask+"  "+keys+"  max_retries: 5\ncheck: make\nmax_retries: 0"), "", nil)
	equal(t, "the task's", team.Plan[0].Check, taskboard.Check{Command: "make test", Retries: new(5)})
	equal(t, "the flow's", team.Check, taskboard.Check{Command: "make", Retries: new(0)})

	for text, want := range map[string]string{
		oneTask + "  verification: {agents: 3}":                 "line 6: tasks[1].verification: navrad proves work only by",
		oneTask + "  verification: {command: make, agents: 3}":  "only by a command",
		oneTask + "  verification: Be sure of it":               "only by a command",
		oneTask + "  verification: {command: ' '}":              "only by a command",
		oneTask + "  verification: {command: 'a {{ prompt }}'}": "no parameter is put into a shell line",
		oneTask + "check: make\n" + keys:                        "verification: is given beside check",
		oneTask + "  max_retries: 3":                            "line 6: tasks[1].max_retries: has no check",
		oneTask + "check: a\nretries: 1\nmax_retries: 3":        "is given beside retries",
		oneTask + "check: a\nmax_retries: -1":                   "give at least 0",
		handoffHead + "nodes: [{id: a, max_retries: 1}]":        "nodes[1].max_retries: is not read here",
		oneTask + "  model: caf\xe9":                            "line 6: not UTF-8",
	} {
		_, err := ParseFlow([]byte(text))
		says(t, text, err, want)
	}
}

func TestAllThatIsNotReadInAFolderIsNamed(t *testing.T) {
	dir := t.TempDir()
	files := fstest.MapFS{"good.yaml": {Data: []byte(oneTask)}, ".good.yaml.swp": {}, "teams/.keep": {}}
	for _, name := range []string{"audit.toml", "more/inner.yaml", "review.bpmn"} {
		files[name] = &fstest.MapFile{}
	}
	equal(t, "copy", os.CopyFS(dir, files), nil)
	library, errs := Load([]string{dir}, []string{filepath.Join(dir, "teams")})
	equal(t, "flows and warnings", [2]int{len(library.Flows()), len(errs)}, [2]int{1, 3})
	for _, name := range []string{"audit.toml", "more", "review.bpmn"} {
		says(t, name, errs, filepath.Join(dir, name)+": is not read")
	}
}

func TestAFlowThatPlacesItsModelsRunsOnLocalOnes(t *testing.T) {
	for _, text := range []string{
		oneTask + "  locality: local", handoffHead + "nodes: [{id: a, model_url: 'http://localhost:11434'}]",
	} {
		f := parsed(t, text)
		says(t, text, f.Warnings, "runs on local models")
		equal(t, text, compiled(t, f, "go", nil).Members[0].Locality, "local")
	}
}

func TestABadFlowIsRefusedWithItsLineAndFix(t *testing.T) {
	bomb := []byte("a0: &a0 [x, x]\n")
	for i := range 40 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"# nothing": "empty",
		dagHead + "tasks: [" + strings.Repeat("{},", maxItems+1) + "]": "give at most 10000",
		"- a":                                   "must be a mapping",
		"name: f":                               "kind: is missing",
		"kind: dog\nname: f":                    `line 1: kind: there is no kind "dog" (did you mean "dag"?)`,
		"kind: dag":                             "name: is missing",
		dagHead:                                 "tasks: has 0 tasks",
		dagHead + "tasks: [{mandate: m}]":       "line 3: tasks[1].id: is missing",
		dagHead + "tasks: [{id: a, mandat: m}]": "did you mean mandate?",
		oneTask + "  mandate: again":            "line 6: tasks[1].mandate: is given twice",
		oneTask + "  temperature: 3":            "line 6: tasks[1].temperature: is 3",
		oneTask + "  tools: a, b":               "must be a list",
		oneTask + "  tools: [~]":                "tools[1]: is empty",
		oneTask + "  model: [a]":                "must be one value",
		oneTask + "  model: a: b":               "line 6: mapping values",
		oneTask + "  approval_required: maybe":  "is not true or false",
		oneTask + "parameters: {n: {type: integer, default: x}}": "parameters.n.default",
		oneTask + "---\n" + oneTask:                              "line 6: a second document",
		oneTask + string(bomb):                                   "once its aliases are expanded",
		oneTask + "x: &x [*x]":                                   "once its aliases are expanded",
		oneTask + "x: &x " + strings.Repeat("a", 1<<19) + "\ny: [" +
			strings.Repeat("*x,", 9) + "]": "once its aliases are expanded",
		oneTask + strings.Repeat("\n",
			maxFile): "over the limit of 1 MiB",
		handoffHead +
			"nodes: [{id: b}]": `line 3: entry: there is no node "a"`,
		handoffHead + "nodes: [{id: a}, {id: a}]":     "used twice",
		handoffHead + "nodes: [{id: a}, {id: lead}]":  "reserved",
		handoffHead + "nodes: [{id: a}]\nmax_hops: 0": "max_hops: is 0",
		handoffHead +
			"nodes: [{id: a}]\nedges: [{from: a, to: c}]": `line 5: edges[1].to: there is no node "c": choose from a`,
	} {
		_, err := ParseFlow([]byte(text))
		says(t, text, err, want)
	}
}

func TestAnEscalationIsADAGWithoutPlaceholders(t *testing.T) {
	tasks := []Task{{Mandate: "{{ prompt }}"}}
	for i := range 100 {
		tasks = append(tasks, Task{ID: fmt.Sprint(i), Mandate: "m", DependsOn: []string{fmt.Sprint(i + 1)}})
	}
	team, err := Escalation(tasks)
	equal(t, "error", err, nil)
	equal(t, "first task", team.Plan[0], teamrun.Task{Member: "worker", Text: "{{ prompt }}"})
	equal(t, "rounds for a chain of 100", team.Options.MaxRounds, 200)

	team, _ = Escalation(nil)
	equal(t, "with no tasks", team, Team{
		Name: "escalation", Members: []Member{{Settings: teammate.Settings{Name: "helper"}}},
		Options: teamrun.DefaultOptions(),
	})
	_, err = Escalation([]Task{{ID: "a"}})
	says(t, "no mandate", err, "tasks[1].mandate: is missing")
}

func seed(f *testing.F, folder string) {
	paths, _ := filepath.Glob(folder + "/*.yaml")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
}

// coherent checks what every team promises to the code that runs it.
func coherent(t *testing.T, team Team) {
	t.Helper()
	names := map[string]bool{"": true}
	for _, m := range team.Members {
		if names[m.Name] || limits.Name("name", m.Name) != nil || m.Name == teamrun.Lead || m.Name == teamrun.Everyone {
			t.Errorf("a member is named %q", m.Name)
		}
		names[m.Name] = true
	}
	for _, task := range team.Plan {
		if !names[task.Member] || strings.TrimSpace(task.Text) == "" {
			t.Errorf("the plan has %+v", task)
		}
	}
	if _, err := json.Marshal(team); err != nil || team.Options.Check() != nil ||
		len(team.Members) == 0 || !names[team.Planner] || !names[team.Synthesizer] {
		t.Errorf("got %+v, %v", team, err)
	}
}

func FuzzParseFlow(f *testing.F) {
	seed(f, exampleFlows)
	f.Add([]byte(dagHead + "x: &x {mandate: {{ prompt }}}\ntasks: [{<<: [*x], id: a, specialist: lead}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if flow, err := ParseFlow(data); err == nil {
			if team, err := flow.Team("p", nil); err == nil {
				coherent(t, team)
			}
		}
	})
}

func TestAForeignKeyThatAsksForNoProofRefusesNoFlow(t *testing.T) {
	for line, warnings := range map[string]int{
		"verification: {}": 0, "verification: false": 0, "verification:": 0, "max_retries: 0": 0,
		"notification: x": 1, "back_edges: [{target: a}]": 1, "condition: x > 1": 1,
	} {
		if got := parsed(t, oneTask+"  "+line).Warnings; len(got) != warnings {
			t.Errorf("%s: got the warnings %q", line, got)
		}
	}
}
