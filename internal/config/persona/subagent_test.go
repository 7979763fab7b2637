package persona_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAClaudeCodeSubagentIsAPersonaHoweverItWasSaved(t *testing.T) {
	const about = "Use it when it's time. Example: review #12"
	const file = "---\nname: checker\ndescription: " + about + "\ntools: Read, Grep\n---\n\nRead it.\n\n---\nTwice.\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	for _, text := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), utf16, "\n" + file} {
		core, errs := load(t, map[string]string{"personas/any.md": text})
		p := core.Find("checker")
		if len(errs) > 0 || p.Mandate != about || fmt.Sprint(p.Tools) != "[file_grep file_read]" {
			t.Errorf("%q gave %+v and %v", text, p, errs)
		}
		if got := prompt(t, core, "checker"); got != "# Your role: checker\nRead it.\n\n---\nTwice." {
			t.Errorf("its prompt is %q", got)
		}
	}
}

func TestASubagentNeverGetsMoreToolsThanItLists(t *testing.T) {
	for _, c := range []struct {
		keys          string
		tools, denied []string
		warning       string
	}{
		{keys: "description: >\n  Two\n  lines"},
		{keys: "description: Two\n  lines"},
		{keys: "tools: '*'"},
		{keys: "tools: []", tools: []string{}},
		{keys: "tools:\n- Glob\n- LS\n- mcp__git__show_log", tools: []string{"file_tree", "git_show_log"}},
		{keys: "tools: WebFetch", tools: []string{}, warning: `line 3: the tool "WebFetch" is ignored`},
		{keys: "tools: Read, Bash(git diff, git log)", tools: []string{"file_read"}, warning: "a part of Bash"},
		{keys: "tools: Read Edit\ndisallowedTools: Edit", tools: []string{"file_read"}, denied: []string{"file_edit"}},
		{keys: "disallowedTools: Bash(rm *)", denied: []string{"exec_run"}, warning: "a part of Bash"},
		{
			keys:  "tools: mcp__gh__push, mcp__git__log, mcp__ghost__say\ndisallowedTools: mcp__gh, mcp__git__*",
			tools: []string{"ghost_say"}, denied: []string{"gh_*", "git_*"},
		},
		{keys: "model: sonnet", warning: `line 3: the key "model" is ignored`},
	} {
		core, errs := load(t, map[string]string{"personas/a.md": "---\nname: a\n" + c.keys + "\n---\nWork."})
		if p := core.Find("a"); !reflect.DeepEqual([][]string{p.Tools, p.DeniedTools}, [][]string{c.tools, c.denied}) {
			t.Errorf("%q gave %#v", c.keys, p)
		}
		if c.warning != "" {
			wantOne(t, errs, "a.md", c.warning)
		} else if len(errs) > 0 {
			t.Errorf("%q gave %v", c.keys, errs)
		}
	}
}

func TestEveryFileAndKeyThatHasNoEffectIsNamed(t *testing.T) {
	for file, c := range map[string][2]string{
		"personas/README.md":   {"# Ours", "begins with its name"},
		"personas/open.md":     {"---\nname: a\nWork.", "between two lines"},
		"personas/nameless.md": {"---\n---\nWork.", "name is missing"},
		"personas/latin.md":    {"---\nname: a\n---\ncaf\xe9", "line 4: not UTF-8"},
		"personas/a.json":      {"{}", "end in one of .md, .yaml, .yml"},
		"heuristics/h.md":      {"", "end in one of .yaml, .yml"},
		"skills":               {"", "is not read"},
		"personas/b.yaml":      {"persona_name: b\nheuristics: [{module: testing, facet: x}]", `line 2: the key "facet"`},
		"personas/c.yaml":      {"persona_name: c\nscope: x\n---\npersona_name: d\nscope: x", "in 2 places"},
	} {
		core, errs := load(t, map[string]string{"personas/good.yaml": "persona_name: good", file: c[0]})
		wantOne(t, errs, file, c[1])
		prompt(t, core, "good")
	}
}
