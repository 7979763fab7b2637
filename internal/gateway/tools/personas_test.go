package tools

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"navrad/internal/config/persona"
	"navrad/internal/config/recipe"
	"navrad/internal/config/teammate"
	"navrad/token"
)

func loadFiles(t *testing.T, files map[string]string) (*persona.Core, *recipe.Library) {
	dir, fsys := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, fsys); err != nil {
		t.Fatal(err)
	}
	personas, _ := persona.Load(dir)
	recipes, _ := recipe.Load([]string{dir}, nil)
	return personas, recipes
}

func TestATeammateGetsItsPersonasToolsWithinItsLeadsRights(t *testing.T) {
	personas, recipes := loadFiles(t, map[string]string{
		"personas/a.md": "---\nname: fixer\ntools: Read, Edit, mcp__absent__tool\n---",
		"personas/c.md": "---\nname: idle\ndisallowedTools: '*'\n---",
		"personas/b.md": "---\nname: blind\ndisallowedTools: Grep\n---",
	})
	d := New(Parts{Personas: personas, Recipes: recipes})
	all := token.Grant{Operations: []string{token.Any}, Tools: []string{token.Any}}
	for _, c := range []struct {
		asked     teammate.Settings
		authority token.Grant
		want      string
	}{
		{teammate.Settings{Persona: "fixer"}, all, "[read search list] [file_read file_edit]"}, // so it cannot edit
		{teammate.Settings{Persona: "idle", Operations: []string{"read", "exec"}}, all, "[read exec] []"},
		{teammate.Settings{Persona: "fixer"}, token.Grant{
			Operations: []string{"read"}, Tools: all.Tools,
		}, "[read] [file_read]"},
		{teammate.Settings{Persona: "fixer", Operations: []string{"edit"}}, all, "[edit] [file_edit]"},
		{teammate.Settings{Persona: "fixer", Tools: []string{"file_tree"}}, all, "[read search list] [file_tree]"},
		{teammate.Settings{Persona: "blind"}, all, "[read search list] [file_tree file_read]"},
	} {
		spec, err := d.memberSpec(recipe.Member{Settings: c.asked}, c.authority)
		files := slices.DeleteFunc(spec.Tools, func(tool string) bool { return !strings.HasPrefix(tool, "file_") })
		if got := fmt.Sprint(spec.Operations, files); err != nil || got != c.want {
			t.Errorf("%+v got %s, %v; want %s", c.asked, got, err, c.want)
		}
	}

	team := recipe.Developers(false, "")
	team.Members[0].Persona = "fixer"
	if notes := d.beyondPersonas(team); len(notes) != 1 || !strings.HasSuffix(notes[0], "file_write, file_delete") {
		t.Errorf("tools beyond the persona's gave %q", notes)
	}
	if errs := Check(recipes, personas, nil); len(errs) != 1 || !strings.Contains(errs[0].Error(), "absent_tool") {
		t.Errorf("a tool that does not exist gave %v", errs)
	}
}

func TestAFlowWithRequiredParametersIsCheckedToo(t *testing.T) {
	const head = "kind: dag\nparameters: {who: {}, n: {type: integer}, b: {type: boolean}}\n"
	personas, recipes := loadFiles(t, map[string]string{
		"bad.yaml":  head + "name: bad\ntasks: [{id: a, specialist: nobody, mandate: '{{ n }}'}]",
		"good.yaml": head + "name: good\ntasks: [{id: a, specialist: '{{ who }}', mandate: '{{ who }}'}]",
	})
	errs := Check(recipes, personas, nil)
	if len(errs) != 1 || !strings.Contains(errs[0].Error(), `flow "bad" cannot run: member "nobody": unknown persona`) {
		t.Errorf("got %v", errs)
	}
}
