package persona_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"navrad/internal/config/persona"
)

func load(t *testing.T, files map[string]string) (*persona.Core, []error) {
	t.Helper()
	dir, fsys := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, fsys); err != nil {
		t.Fatal(err)
	}
	return persona.Load(dir)
}

func prompt(t *testing.T, core *persona.Core, name string) string {
	t.Helper()
	text, err := core.Prompt(name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func wantOne(t *testing.T, errs []error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if len(errs) != 1 || !strings.Contains(errs[0].Error(), part) || strings.Contains(errs[0].Error(), "\n") {
			t.Errorf("got %q, want one line with %q", errs, part)
		}
	}
}

func TestBuiltInPersonasAreCompleteAndShort(t *testing.T) {
	core, errs := persona.Load("")
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	var names []string
	for _, p := range core.List() {
		names = append(names, p.Name)
		text := prompt(t, core, p.Name)
		if p.Mandate == "" || len(p.Heuristics) == 0 || !strings.Contains(text, p.Mandate) || len(text) > 1800 {
			t.Errorf("%+v has a prompt of %d bytes", p, len(text))
		}
	}
	if !slices.IsSorted(names) || !slices.Contains(names, "security_auditor") ||
		!slices.Contains(names, "code_quality") {
		t.Errorf("listed %v", names)
	}
	if _, err := core.Prompt("poet"); err == nil || !strings.Contains(err.Error(), strings.Join(names, ", ")) {
		t.Errorf("an unknown persona gave %v", err)
	}
}

func TestEveryFieldReachesThePrompt(t *testing.T) {
	core, errs := load(t, map[string]string{
		"personas/data/dba.YML": `
persona_name: dba
display_name: DBA
core_mandate: Guard the data.
constraints: [Drop nothing.]
loads_directives: true
heuristics: [{module: sql, facets: [locks]}, {module: backup}]
examples: [{title: Slow query, input: "Why?", output: No index.}]
---
persona_name: second
---
`,
		"heuristics/sql.yaml": `{heuristic_name: sql, description: On SQL., facets: [
  {facet_name: locks, content: Mind locks.}, {facet_name: other, content: Not chosen.}]}`,
		"heuristics/backup.yaml": `{heuristic_name: backup, facets: [{facet_name: restore, content: Try a restore.}]}`,
		"directives/house.yaml":  `{directive_name: house, content: Be brief.}`,
		"personas/._dba.yaml":    "\x00\x05",
	})
	const want = `# Your role: DBA
Guard the data.

## Constraints
- Drop nothing.

## Directive: house
Be brief.

## Heuristics: sql
On SQL.
- Mind locks.

## Heuristics: backup
- Try a restore.

## Example: Slow query
Input: Why?
Output: No index.`
	if got := prompt(t, core, "dba"); got != want || len(errs) > 0 {
		t.Errorf("got %v and\n%s", errs, got)
	}
	if got := prompt(t, core, "second"); got != "# Your role: second" {
		t.Errorf("the second document gave %q", got)
	}
}

func TestAnOperatorReplacesAndBorrowsBuiltIns(t *testing.T) {
	shipped, _ := persona.Load("")
	core, errs := load(t, map[string]string{
		"personas/p.yaml": `{persona_name: debugger, core_mandate: Ours., loads_directives: [evidence], ` +
			`heuristics: [{module: diagnosis}]}`,
		"heuristics/h.yaml": `{heuristic_name: vulnerabilities}`,
	})
	if len(errs) > 0 || len(core.List()) != len(shipped.List()) {
		t.Errorf("got %v and %d personas", errs, len(core.List()))
	}
	for _, want := range []string{"Ours.", "Directive: evidence", "Heuristics: diagnosis"} {
		if got := prompt(t, core, "debugger"); !strings.Contains(got, want) {
			t.Errorf("%q is not in %s", want, got)
		}
	}
	if prompt(t, core, "security_auditor") != prompt(t, shipped, "security_auditor") {
		t.Error("a module with a built-in one's name changed a built-in persona")
	}
}

func TestABrokenFileIsNamedAndSkipped(t *testing.T) {
	for text, want := range map[string]string{
		"persona_name: bad\ncore_mandate: [":                   "line 2",
		"persona_name: bad\ncore_mandate: [a]\nheuristics: 3":  "line 3",
		"persona_name: bad\nconstraints:\n  - Never: do this":  "put it in quotes",
		"persona_name: bad\nloads_directives: maybe":           "true, false or a list",
		"persona_name: bad\n---\ndisplay_name: Nameless":       "persona_name is missing",
		"persona_name: good\ncore_mandate: A duplicate of it.": "taken by personas/a.yaml",
		"persona_name: bad\nconstraints:\n\t- a":               "check for tabs",
		"persona_name: bad\ncore_mandate: caf\xe9":             "line 2: not UTF-8",
		"\ufeffpersona_name: bad\n\n# caf\xe9":                 "line 3: not UTF-8",
		"# nothing":                                            "empty",
	} {
		core, errs := load(t, map[string]string{"personas/a.yaml": "persona_name: good", "personas/b.yaml": text})
		wantOne(t, errs, "personas/b.yaml", want)
		if _, err := core.Prompt("bad"); err == nil || prompt(t, core, "good") != "# Your role: good" {
			t.Errorf("%q was loaded", text)
		}
	}
}

func TestAMissingReferenceIsReportedAndThePersonaKept(t *testing.T) {
	core, errs := load(t, map[string]string{"personas/p.yaml": `{persona_name: p, loads_directives: [d],
  heuristics: [{module: m}, {module: testing, facets: [f, can_fail]}]}`})
	wantOne(t, errs, "p.yaml", `directive "d"`, `module "m"`, `facet "f"`, "can_fail")
	if got := prompt(t, core, "p"); !strings.Contains(got, "Name the bug") {
		t.Errorf("the facet that exists is not in %s", got)
	}
}

func TestAWrongFolderIsReportedAndTheBuiltInsRemain(t *testing.T) {
	core, errs := persona.Load(filepath.Join(t.TempDir(), "absent"))
	wantOne(t, errs, "absent: no such file")
	prompt(t, core, "code_quality")

	_, errs = load(t, map[string]string{"p.yaml": "persona_name: p"})
	wantOne(t, errs, "under personas/")
}
