package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"navrad/sandbox"
)

// workshop is a service whose pool has one spare for commands, and the teammates that it has had.
type workshop struct {
	*service
	team string
	used []string // their sandboxes
}

func startWorkshop(t *testing.T, s setup) *workshop {
	s.server, s.tools = "warm_pool = 2", true
	s.rest += "[budget]\nmax_parallel = 20\nmax_agents = 20\n"
	w := &workshop{service: startService(t, s)}
	w.team = w.lead.team()
	return w
}

// spare waits for the spare that has a workspace, and returns its name and that folder.
func (w *workshop) spare() (name, dir string) {
	w.t.Helper()
	eventually(w.t, "a spare has a workspace", func() bool {
		names := strings.Fields(w.podman.Run(w.t, "ps", "--filter=label=navra.commands", "--format={{.Names}}"))
		name = strings.Join(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(w.used, name) }), "")
		return name != ""
	})
	w.spares(2)
	format := fmt.Sprintf("--format={{range .Mounts}}{{if eq .Destination %q}}{{.Source}}{{end}}{{end}}",
		sandbox.WorkspaceDir)
	return name, w.podman.Run(w.t, "inspect", format, name)
}

// run has a new teammate run a line. It returns its sandbox, and its next turn.
func (w *workshop) run(name, line string) (box string, next turn) {
	w.t.Helper()
	w.lead.assign(w.team, name, "a confidential task", "operations", coding, "image", "tools")
	w.next().reply <- runs(line)
	next, box = w.next(), w.sandbox(w.team, name)
	w.used = append(w.used, box)
	return box, next
}

func TestATeammateThatRunsCommandsGetsASpareWithTheUsersLatestFiles(t *testing.T) {
	t.Parallel()
	w := startWorkshop(t, setup{files: map[string]string{
		"work/note": "first", "work/old": "", "work/.env": "KEY=made-up", "work/large": strings.Repeat("l", 1<<20),
	}})
	w.run("first", "echo theirs > note; echo theirs > stray")
	spare, dir := w.spare()
	is(t, read(t, dir, "note"), "first")
	for _, name := range []string{"stray", ".env"} {
		_, err := os.Stat(filepath.Join(dir, name))
		is(t, os.IsNotExist(err), true)
	}

	write(t, w.dir+"/work/note", "fresh")
	must(t, os.Remove(w.dir+"/work/old"))
	box, turn := w.run("second", "echo $(cat note) $(ls -A) $(git show HEAD:note); echo mine > mine")
	is(t, box, spare)
	has(t, turn.results()[0], "fresh .git large note src fresh")
	var inspected []any
	must(t, json.Unmarshal([]byte(w.podman.Run(t, "inspect", spare)), &inspected))
	lacks(t, inspected, "confidential")
	lacks(t, inspected, "NAVRA_TOKEN")

	// It is adopted like any other, and the dead daemon's spare goes with its files.
	w.lead.call("team_remove", "team_id", w.team, "teammate", "first")
	idle, idleDir := w.spare()
	w.daemon.end(syscall.SIGKILL)
	w.up()
	w.next().reply <- runs("cat mine")
	turn = w.next()
	has(t, turn.results()[1], "mine")
	is(t, w.sandbox(w.team, "second"), spare)
	turn.reply <- says("done")
	is(t, w.lead.result(w.team, "second").pick("status", "files_changed"), "done 1")
	has(t, w.lead.diff(w.team, "teammate", "second").at("diff"), "+mine")
	eventually(t, "the dead daemon's spare is gone", func() bool {
		_, err := os.Stat(idleDir)
		return os.IsNotExist(err) && !strings.Contains(fmt.Sprint(w.podman.Leftovers(t)), idle)
	})
}

func TestASpareIsPassedOverOnceItsSetUpOrItsMountsAreOutOfDate(t *testing.T) {
	t.Parallel()
	kit := filepath.Join(t.TempDir(), "kit")
	write(t, kit+"/version", "one")
	files := dependentProject()
	files["work/navra.toml"] = "setup = 'sh install.sh'\nsetup_inputs = ['deps.txt']\n"
	w := startWorkshop(t, setup{files: files})
	rewrite(t, w.dir, "[images.tools]\n",
		fmt.Sprintf("[images.tools]\nmounts = [{source = %q, target = '/opt/kit'}]\n", kit))
	w.ok("reload")
	w.run("first", "echo 'exit 1' > .venv/bin/one")
	expect := func(name string, change func(), warm bool, printed string) {
		t.Helper()
		spare, _ := w.spare()
		change()
		box, turn := w.run(name, "one && echo $(ls .venv/bin) $(cat /opt/kit/version)")
		is(t, box == spare, warm)
		has(t, turn.results()[0], printed)
		if !warm {
			eventually(t, "the old spare is gone", func() bool {
				return !strings.Contains(fmt.Sprint(w.podman.Leftovers(t)), spare)
			})
		}
	}
	expect("same", func() {}, true, "one one")
	expect("deps", func() { write(t, w.dir+"/work/deps.txt", "one\ntwo\n") }, false, "one two one")
	expect("kit", func() {
		must(t, os.Rename(kit, kit+".old"))
		write(t, kit+"/version", "new")
	}, false, "one two new")
}

func TestADelegatedTaskGetsASpareButNotThatOfAnotherLead(t *testing.T) {
	t.Parallel()
	w := startWorkshop(t, setup{})
	delegate := func(lead *caller) string {
		team := lead.call("team_delegate", "task", "work", "write", true).at("team_id").String()
		w.next()
		var box string
		eventually(t, "it has a sandbox", func() bool {
			id := lead.status(team).at("members", 0, "sandbox_id")
			box = id.String()
			return id.v != nil
		})
		w.used = append(w.used, box)
		return box
	}
	delegate(w.lead)
	spare, _ := w.spare()
	is(t, delegate(w.lead), spare)
	spare, _ = w.spare()
	is(t, delegate(connect(t, w.daemon.url, w.ok("token", "create", "other"))) == spare, false)
}

func TestAnOutsideAgentGetsASpareWithTheHostsPrograms(t *testing.T) {
	t.Parallel()
	w := &workshop{service: startShellAgents(t, setup{server: "warm_pool = 2"})}
	w.delegateTo("obedient", []string{"echo theirs > stray"})
	eventually(t, "its sandbox is gone", func() bool {
		return w.podman.Run(t, "ps", "--quiet", "--filter=label=navra.team") == ""
	})
	_, dir := w.spare()
	must(t, os.WriteFile(dir+"/.git/mark", []byte("warm"), 0o644))
	run, _ := w.delegateTo("obedient", []string{searchForSecrets(w.token) + "; cat .git/mark; ls"})
	checkNoSecrets(t, run.at("output").String())
	has(t, run.at("output"), "warm")
	lacks(t, run.at("output"), "stray")
}
