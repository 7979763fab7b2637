package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"navrad/ifc"
	"navrad/internal/gateway/upstream/upstreamtest"
	"navrad/token"
)

// notesServer is a config section for the real filesystem server, and the folder that it serves.
func notesServer(t *testing.T, name, lines string) (section, dir string) {
	dir = t.TempDir()
	write(t, filepath.Join(dir, "todo.txt"), "buy milk")
	command, err := json.Marshal(upstreamtest.Filesystem(t, dir))
	must(t, err)
	return fmt.Sprintf("\n[[upstream]]\nname = %q\ncommand = %s\n%s\n", name, command, lines), dir
}

func (c *caller) awaitTool(name string) {
	c.t.Helper()
	eventually(c.t, name+" is listed", func() bool { return slices.Contains(c.tools(), name) })
}

func TestOnlyATeammateThatWasGrantedAnUpstreamToolUsesIt(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		section, dir := notesServer(t, "notes", "")
		s.rest = section + script(t, func(req request) reply {
			if results := req.results(); len(results) > 0 {
				return says(results[0])
			}
			return calls("notes_read_text_file", "path", filepath.Join(dir, "todo.txt"))
		}).as("scripted")
		lead := start(t, s).lead()
		lead.awaitTool("notes_read_text_file")
		team := lead.team()
		lead.assign(team, "granted", "go", "tools", []string{"notes_read_text_file"})
		lead.assign(team, "other", "go", "operations", editing)
		granted := lead.result(team, "granted")
		has(t, granted.at("output"), "buy milk")
		is(t, granted.at("label", "integrity"), "Untrusted")
		lacks(t, lead.result(team, "other"), "buy milk")
	})
}

func TestUpstreamCallsObeyGrantsAndLabels(t *testing.T) {
	t.Parallel()
	open, openDir := notesServer(t, "open", "")
	vault, vaultDir := notesServer(t,
		"vault", "clearance = \"secret\"\nconfidentiality = \"pii\"\nintegrity = \"trusted\"")
	r := start(t, setup{puppets: true, files: labelledFiles,
		rest: "[budget]\nmax_parallel = 9\n" + open + vault + agreeable(t).as("home") +
			agreeable(t).as("cloud", `locality = "remote"`)})
	lead := r.lead()
	lead.awaitTool("open_write_file")
	lead.awaitTool("vault_write_file")
	team := lead.team()
	all := []any{"tools", []string{
		"file_read", "open_read_text_file", "open_write_file", "vault_read_text_file",
	}, "operations", []string{"read", "write"}}
	todo, secretTodo, note := filepath.Join(openDir, "todo.txt"), filepath.Join(vaultDir, "todo.txt"),
		filepath.Join(openDir, "note.txt")

	has(t, r.hire(lead, team, "plain").refused("open_read_text_file", "path", todo), "not granted")
	has(t, lead.add(team, "half", "tools", []string{"open_write_file"}).at("notes"), "without the operation write")
	lead.tell(team, "half", "work")
	has(t, r.started().refused("open_write_file", "path", note, "content", "x"), "not granted")
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "tools", []string{"open_write"}), "open_write_file")

	// An error in the server's words taints as a result does.
	curious := r.hire(lead, team, "curious", all...)
	has(t, curious.refused("open_read_text_file", "path", note), "ENOENT")
	has(t, curious.refused("open_write_file", "path", note, "content", "x"), "untrusted")

	spy := r.hire(lead, team, "spy", all...)
	spy.call("file_read", "path", ".env")
	has(t, spy.refused("open_write_file", "path", note, "content", canary), "labelled Secret")
	has(t, spy.refused("open_read_text_file", "path", canary), "labelled Secret")
	has(t, spy.call("vault_read_text_file", "path", secretTodo), "buy milk")
	if _, err := os.Stat(note); err == nil {
		t.Fatal("a refused write was made")
	}

	clerk := r.hire(lead, team, "clerk", all...)
	clerk.call("open_write_file", "path", note, "content", "hello")
	is(t, read(t, note), "hello")
	r.hire(lead, team, "keeper", all...).call("vault_read_text_file", "path", secretTodo)
	is(t, lead.member(team, "keeper").at("label"), "map[confidentiality:Pii integrity:Trusted]")
	has(t, r.hire(lead, team, "remote", append(all, "locality", "remote")...).refused("vault_read_text_file", "path",
		secretTodo), "withheld")
	has(t, lead.refused("vault_read_text_file", "path", secretTodo), "withheld")

	// A lead holds what it read in any of its teams.
	insider := r.leadWith(token.Claims{Clearance: ifc.Secret})
	insider.call("file_read", "team_id", insider.team(), "path", ".env")
	has(t, insider.refused("open_read_text_file", "path", todo), "labelled Secret")
}

func TestAnUpstreamServerThatIsDownTakesNothingDown(t *testing.T) {
	t.Parallel()
	r := start(t, setup{
		puppets: true, rest: "[[upstream]]\nname = \"broken\"\ncommand = [\"false\"]\n" + agreeable(t).as("scripted"),
	})
	lead := r.lead()
	team := lead.team()
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "tools", []string{"broken_tool"}), "broken is down")
	r.hire(lead, team, "w").answer("fine")
	is(t, lead.result(team, "w").at("output"), "fine")
}

func TestALeadStillHoldsWhatItReadInAPrunedTeam(t *testing.T) {
	t.Parallel()
	section, dir := notesServer(t, "notes", "")
	r := start(t, setup{
		files: labelledFiles, server: "keep_finished_secs = 1", rest: section + agreeable(t).as("scripted"),
	})
	lead := r.leadWith(token.Claims{Clearance: ifc.Secret})
	team := lead.team()
	lead.call("file_read", "team_id", team, "path", ".env")
	lead.call("team_shutdown", "team_id", team)
	eventually(t, "it is pruned", func() bool { return len(lead.call("team_list").at("teams").items()) == 0 })
	r.restart()
	lead.awaitTool("notes_write_file")
	has(t, lead.refused("notes_write_file", "path", filepath.Join(dir, "x"), "content", canary), "labelled Secret")
}
