package plantext

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"navrad/supervisor/taskboard"
)

const (
	first  = `{"id": "1", "member": "ann", "task": "Read it"}`
	second = `{"id": "2", "member": "bob", "task": "Fix it", "depends_on": ["1"]}`
	both   = "[" + first + ",\n" + second + "]"
	echo   = `[{"id": "t1", "member": "name", "task": "what to do"}]`
	asYAML = "- id: 1\n  member: ann\n  task: Read it\n- id: 2\n  member: bob\n  task: Fix it\n  depends_on: [1]\n"
)

var two = []taskboard.Task{
	{ID: "1", Member: "ann", Text: "Read it"}, {ID: "2", Member: "bob", Text: "Fix it", DependsOn: []string{"1"}},
}

func fenced(language, body string) string {
	return fence + language + "\n" + body + "\n" + fence + "\n"
}

// spellings are ways to write two, each with a part of the repair that it needs.
var spellings = map[string]string{
	both:                 "",
	fenced("json", both): "",
	"Sure [1], it's {easy}. See [a](b), [/*.go] and [\"x\"]:\n" + both + "\nThen run [\"go test\", \"go vet\"].": "",
	"<think>\nMaybe " + echo + " or [{\"task\": \"\n</think>\n" + both:                                           "",
	"Maybe " + echo + " or [{\"task\": a b\n</think>\n" + both:                                                   "",
	`{"tasks": ` + both + `}`:                                                     "",
	`{"name": "My plan", "Plan": {"steps": ` + both + `}}`:                        "",
	`{"name": "submit", "arguments": {"subtasks": ` + both + `}}`:                 "",
	`[{"name": "submit", "arguments": {"tasks": ` + both + `}}]`:                  "",
	`{"members": [{"id": "ann", "description": "Reads"}], "tasks": ` + both + `}`: "",
	first + "\n" + second:                                                         "",
	"[" + first + "], " + second + "]":                                            "",
	"First:\n" + fenced("json", first) + "Then:\n" + fenced("json", second):       "",
	"[" + first + "\n" + second + ",]":                                            "",
	fenced("yaml", asYAML):                                                        "",
	"Here:\r\n" + strings.ReplaceAll(fenced("", "tasks:\n"+asYAML), "\n", "\r\n"): "",
	fenced("yaml", both):                                                          "",
	`{"1": {"member": "ann", "task": "Read it"}, "2": {"member": "bob", "task": "Fix it", "depends_on": 1}}`: "",
	"[ // plan\n{id: 1, member: 'ann', task: 'Read it', depends_on: None,}, /* next */\n" +
		"{id: 2, member: bob, task: 'Fix it', depends_on: '1'} # last\n]": "",
	`[{"step": 1, "Agent": "ann", "Description": "Read it", "deps": "None"},
	  {"step": 2, "memberId": ["bob"], "mandate": "Fix it", "dependsOn": [1]}]`: `other names for keys: "step", "Agent"`,
	"Format: " + echo + "\nPlan:\n" +
		both: "used the one at line 3",
	`[{"task": "...", ...}]` + "\n" +
		both: "used the one at line 2",
	both + "\nFor example, I could add " +
		echo: "used the one at line 1",
	both + "\nThe hard one is " +
		second: "used the one at line 1",
	"[" + first + `, {"id": 9}, ` + second + "]":        "dropped 1",
	strings.Replace(both, `"ann"`, `["ann", "bob"]`, 1): "several members",
	strings.Replace(both, `"ann"`, `"ann", "generates_tasks": true, "approval_required": true`,
		1): `ignored the keys: "generates_tasks", "approval_required"`,
}

func TestATaskThatAsksForToolsThatWriteSaysSo(t *testing.T) {
	for keys, want := range map[string]bool{
		`"tools": ["file_read", "file_write"]`: true, `"operations": "read, edit"`: true, `"allowedTools": ["Edit"]`: true,
		`"tools": ["file_read", "bash"]`: false, `"why": "to write it up"`: false,
	} {
		tasks, _, err := Parse(`[{"task": "Fix it", ` + keys + `}]`)
		if err != nil || tasks[0].Writes != want {
			t.Errorf("%s gave %+v, %v", keys, tasks, err)
		}
	}
}

func TestEverySpellingGivesTheSamePlan(t *testing.T) {
	for text, repair := range spellings {
		tasks, repairs, err := Parse(text)
		if err != nil || !reflect.DeepEqual(tasks, two) {
			t.Errorf("%s\ngave %+v, %v", text, tasks, err)
		}
		if got := strings.Join(repairs, "\n"); !strings.Contains(got, repair) || repair == "" && got != "" {
			t.Errorf("%s\nrepairs are %q, want %q", text, got, repair)
		}
	}
}

func TestNoWordsOfATaskAreLost(t *testing.T) {
	for text, want := range map[string][]taskboard.Task{
		`["Read it", "Fix it"]`:                                    {{Text: "Read it"}, {Text: "Fix it"}},
		`{"steps": {"a": "Read", "b": "Fix"}}`:                     {{ID: "a", Text: "Read"}, {ID: "b", Text: "Fix"}},
		`Plan: ["Read it"]`:                                        {{Text: "Read it"}},
		`{"step1": "Read"}`:                                        {{ID: "step1", Text: "Read"}},
		`Do {"title": "Read it"}`:                                  {{Text: "Read it"}},
		`{"task": {"member": "a", "task": "b"}}`:                   {{Member: "a", Text: "b"}},
		echo + "\nMine:\n" + first:                                 two[:1],
		`[{"name": "read", "task": "Read it"}]`:                    {{ID: "read", Text: "Read it"}},
		`[{'task': 'Read Ann's "a" \'b\''}]`:                       {{Text: `Read Ann's "a" 'b'`}},
		"[{\"task\": \"Find \\d+ \\u00e9\nin <think> // ``` ]\"}]": {{Text: "Find \\d+ é\nin <think> // ``` ]"}},
		`{"member": "a", "title": "Auth code", "description": "Read", "steps": ["x", "y"]}`: {
			{Member: "a", Text: "Auth code\nRead\nsteps: x; y"},
		},
		`[{"task": "a", "notes": {"file": "x"}, "expected_output": "y", "after": "p, q"}]`: {
			{Text: "a", Context: "file: x\nExpected output: y", DependsOn: []string{"p", "q"}},
		},
		fenced("yaml", "- task: |\n    Run\n    ```\n    make\n    ```\n- task: b"): {
			{Text: "Run\n```\nmake\n```"}, {Text: "b"},
		},
	} {
		if got, _, err := Parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngave %+v, %v", text, got, err)
		}
	}
}

func TestWhatIsNotAWholePlanIsAnError(t *testing.T) {
	broken := `{"id": "3", "task": "Say "hi" now"}`
	for text, want := range map[string]string{
		"":                                  "no plan",
		"1. Read [the] code.\n2. Fix {it}.": "no plan",
		`Look in ["a.go", "b.go"].`:         "no plan",
		`Run ["go test", "go vet"] first.`:  "no plan",
		`{"error": "I cannot plan this"}`:   "no plan",
		"[]":                                "no plan",
		`{"tasks": []}`:                     "says what to do",
		`[{"id": 1, "member": "ann"}]`:      "says what to do",
		`[{"task": "<the task>"}]`:          "says what to do",
		`{"name": "file_read", "arguments": {"path": "a"}}`: "says what to do",
		"<think>" + both:                                                  "cut off",
		echo + "\n" + both[:len(both)-9]:                                  "cut off",
		echo + "\nPlan:\n[{\"i":                                           "cut off",
		first + "\n" + second[:20]:                                        "cut off",
		fence + "yaml\n" + asYAML:                                         "cut off",
		fenced("json", "["+first+","):                                     "cannot be read at line 3",
		"[" + first + ",\n" + broken + ",\n" + second + "]":               "at line 2: expected a comma",
		first + "\n" + broken + "\n" + second:                             "at line 2",
		fenced("yaml", "- task: a: b"):                                    "cannot be read",
		fenced("yaml", "- &a {task: x}\n- *a\n- task: y"):                 "alias",
		"[" + strings.Repeat(`{"task":"a"},`, taskboard.MaxTasks+1) + "]": "the limit is 10000",
	} {
		if tasks, _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\ngave %+v, %v; want %q", text, tasks, err, want)
		}
	}
}

func TestAPlanSurvivesWholeAndNeverInPart(t *testing.T) {
	words := rapid.StringMatching(`a[a-c\[\]{}"'\\:,/*#<>é\n ]{0,12}z`)
	task := rapid.Custom(func(t *rapid.T) taskboard.Task {
		return taskboard.Task{
			ID: words.Draw(t, "id"), Text: words.Draw(t, "text"), DependsOn: []string{words.Draw(t, "dependency")},
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(task, 1, 4).Draw(t, "plan")
		data, _ := json.MarshalIndent(want, "", " ")
		if got, repairs, err := Parse(string(data)); !reflect.DeepEqual(got, want) || repairs != nil {
			t.Fatalf("got %+v, %q, %v", got, repairs, err)
		}
		for n := range data {
			if got, _, err := Parse(string(data[:n])); err == nil {
				t.Fatalf("%s\ngave %+v", data[:n], got)
			}
		}
	})
}

// A reader that went back over its input would not finish these.
func TestHostileTextGivesNoPlan(t *testing.T) {
	for _, piece := range []string{
		"[", "{", `{"a":`, `{"task":`, `["`, "['", "[/*", "[//", "<think>",
		"</think>", "<", "```yaml\n", "```yaml\n[", "`", " [1]",
		`{"task":"a"}`, `{"task":"a" b}`, `{"task":"a"} x `, `{"plan":{"plan":{"a":{"plan":1}}}}`,
	} {
		if tasks, _, err := Parse(strings.Repeat(piece, 1<<19/len(piece))); err == nil {
			t.Errorf("%q gave %d tasks", piece, len(tasks))
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tasks, repairs, err := Parse(text)
		if (err == nil) != (len(tasks) > 0) || len(strings.Join(repairs, "")) > 8<<10 {
			t.Fatalf("got %+v, %q, %v", tasks, repairs, err)
		}
		for _, task := range tasks {
			if task.Text == "" || !utf8.ValidString(task.Text) || task.NeedsApproval || task.Plans {
				t.Fatalf("got %+v", task)
			}
		}
	})
}
