package navrad_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"navrad"
	"navrad/supervisor/teamrun"
)

func TestACrewsChangesComeBackAsOnePatch(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(os.Mkdir(filepath.Join(dir, "work"), 0o755))
	for name, text := range map[string]string{
		"work/count.txt": "one\n",
		"config.toml": `server = {containerized = false, state_dir = "state"}
workspace = {roots = ["work"]}
models.scripted = {provider = "script", script = "script.yaml"}`,
		"script.yaml": `scripts:
  - when: Your task (first)
    replies: [{tool_calls: [{name: file_edit, arguments: {path: count.txt, old_string: one, new_string: two}}]}, {content: done}]
  - replies: [{tool_calls: [{name: file_edit, arguments: {path: count.txt, old_string: two, new_string: three}}]}, {content: done}]`,
	} {
		must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}

	host, err := navrad.Open(t.Context(), navrad.Options{Config: filepath.Join(dir, "config.toml")})
	must(err)
	defer func() { must(host.Close()) }()
	crew, err := host.NewCrew(t.Context(), navrad.CrewOptions{Name: "crew"})
	must(err)
	editor, err := crew.Hire(t.Context(), navrad.Teammate{Name: "editor", Operations: []string{"edit"}})
	must(err)
	team, err := teamrun.New(teamrun.Config{
		Members: []teamrun.Member{editor}, Synthesizer: teamrun.Digest,
		Planner: teamrun.Fixed(teamrun.Task{ID: "first", Text: "Edit"},
			teamrun.Task{ID: "second", Text: "Edit", DependsOn: []string{"first"}}),
	})
	must(err)
	state, err := team.Run(t.Context(), teamrun.Text{Body: "Count"})
	must(err)
	patch, notes, err := crew.Patch(t.Context(), state)
	must(err)
	if !strings.Contains(patch, "-one\n+three\n") {
		t.Errorf("the patch is %q, with notes %q", patch, notes)
	}
	must(crew.Close(t.Context()))
}
