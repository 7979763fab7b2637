package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"navrad/internal/workspace/treetest"
)

func (r *rig) work() string { return filepath.Join(r.dir, "work") }

// onlyTree returns the files of the one private workspace, for a test to change as a command would.
func (r *rig) onlyTree() string {
	r.t.Helper()
	found := trees(r.t, string(r.state()))
	if len(found) != 1 {
		r.t.Fatalf("the private workspaces are %q", found)
	}
	return found[0]
}

func (r *rig) refuses(args ...string) string {
	r.t.Helper()
	before := treetest.Read(r.t, r.work())
	got := r.navrad(args...)
	is(r.t, got.code, 1)
	treetest.Equal(r.t, "files", treetest.Read(r.t, r.work()), before)
	return got.stderr
}

func TestApplyMergesWithTheUsersEditsFromTheDatabaseAlone(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	for _, command := range []string{"init", "add poem.txt", "commit -m base"} {
		treetest.Git(t, r.work(), command)
	}
	base := treetest.Git(t, r.work(), "rev-parse --short=12 HEAD")
	p := r.hire(lead, team, "w", "operations", editing)
	p.edit("5", "five")
	must(t, os.Rename(r.onlyTree()+"/old.txt", r.onlyTree()+"/new.txt"))
	p.answer("done")
	lead.result(team, "w")
	must(t, r.daemon.Close())
	must(t, os.RemoveAll(filepath.Join(string(r.state()), "workspaces")))

	write(t, r.work()+"/poem.txt", strings.Replace(poem, "6", "six", 1))
	has(t, r.refuses("apply", team, "w"), r.work(), "poem.txt", "around line 5")

	write(t, r.work()+"/poem.txt", strings.Replace(poem, "7", "seven", 1))
	treetest.Git(t, r.work(), "commit -am mine")
	got := r.navrad("apply", team, "w")
	has(t, got.stdout, "old.txt -> new.txt", "merged with your changes")
	has(t, got.stderr, "Applied to "+r.work(), "made on commit "+strings.TrimSpace(base))
	is(t, strings.Fields(read(t, r.work(), "poem.txt")+read(t, r.work(), "new.txt")),
		"[one 2 3 4 five 6 seven 8 9 ten old]")
	r.boot()
}

func TestAFollowUpChangesAndTakesBackWhatWasApplied(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	p := r.hire(lead, team, "w", "operations", editing)
	want := treetest.Read(t, r.work())
	for i, work := range []func(){
		func() { p.edit("one", "ONE"); p.call("file_write", "path", "stray.txt", "content", "x") },
		func() { p.edit("ONE", "Uno"); p.call("file_delete", "path", "stray.txt") },
		func() { p.edit("Uno", "one") },
	} {
		if i > 0 {
			lead.tell(team, "w", "more")
			p = r.started()
		}
		work()
		p.answer("done")
		lead.result(team, "w")
		is(t, r.navrad("apply", team, "w").code, 0)
		is(t, read(t, r.work(), "poem.txt"), read(t, r.onlyTree(), "poem.txt"))
	}
	treetest.Equal(t, "files", treetest.Read(t, r.work()), want)
}

func TestApplyNeverReplacesAFileThatTheTeammateCouldNotSee(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	p := r.hire(lead, team, "w", "operations", editing)
	p.call("file_write", "path", "customers/list.md", "content", "made up\n")
	must(t, os.Rename(r.onlyTree()+"/old.txt", r.onlyTree()+"/.env"))
	p.answer("done")
	lead.result(team, "w")
	has(t, r.refuses("apply", team, "w"), `".env": it already exists`, `"customers/list.md": it already exists`)
}

func TestUnfinishedWorkIsAppliedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	p := r.hire(lead, team, "w", "operations", editing)
	p.edit("one", "ONE")
	has(t, r.refuses("apply", team, "w"), "still be at work", "--unfinished")
	lead.signal(team, "w", "interrupt")
	receive(t, p.askLater("go on"))
	lead.result(team, "w")
	has(t, lead.diff(team, "teammate", "w").at("unfinished"), "interrupted")
	has(t, r.refuses("apply", team, "w"), "interrupted", "--unfinished")

	lead.tell(team, "w", "finish")
	r.started().answer("done")
	lead.result(team, "w")
	is(t, r.navrad("apply", team, "w").code, 0)

	run := lead.startRun(team, plan(task("good", "w"), task("bad", "w"), task("later", "w", "bad")))
	jobs := r.jobs("good", "bad")
	for id, p := range jobs {
		p.call("file_write", "path", id, "content", id)
	}
	has(t, r.refuses("apply", run, "--task", "bad"), "IN_PROGRESS", "--unfinished")
	jobs["good"].answer("done")
	jobs["bad"].exit <- outcome{code: 1}
	r.job("synthesis").answer("done")
	lead.runResult(team)
	is(t, lead.diff(team).pick("unfinished", "missing_tasks"), "<nil> [bad later]")
	has(t, r.navrad("apply", run).stderr, "missing from the patch: bad, later")
	has(t, r.refuses("apply", run, "--task", "bad"), "FAILED", "crashed", "--unfinished")
	is(t, r.navrad("apply", run, "--task", "bad", "--unfinished").code, 0)
	is(t, read(t, r.work(), "good")+read(t, r.work(), "bad"), "goodbad")

	run = lead.startRun(team, plan(task("only", "w")))
	r.job("only").exit <- outcome{code: 1}
	r.job("synthesis").answer("done")
	lead.runResult(team)
	has(t, r.refuses("apply", run), "no task of "+run+" completed")
	has(t, r.refuses("apply", run, "--unfinished"), "--task ID")

	run = lead.startRun(team, plan(task("first", "w"), task("second", "w", "first")))
	first := r.job("first")
	first.edit("ten", "TEN")
	first.answer("done")
	r.job("second")
	lead.call("team_shutdown", "team_id", team)
	is(t, lead.runResult(team).at("status"), "failed")
	has(t, r.refuses("apply", run), run+" failed", "--unfinished")
	has(t, r.navrad("apply", run, "--unfinished").stderr, "missing from the patch: second", "Applied")
}

func TestAnIncompletePatchFailsItsAttemptAndItsWorkIsKept(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{workspace: "keep_secs = 1", server: "keep_finished_secs = 1"})
	p := r.hire(lead, team, "w", "operations", editing)
	p.edit("one", "ONE")
	tree := r.onlyTree()
	must(t, os.Symlink("/etc/passwd", tree+"/outside"))
	p.answer("all done")
	is(t, lead.result(team, "w").pick("status", "reason", "output"), "failed patch_incomplete all done")
	has(t, lead.refused("team_diff", "team_id", team, "teammate", "w"), "incomplete", `"outside"`)
	lead.assign(team, "heir", "work", "workspace_from", "w")
	is(t, lead.result(team, "heir").at("reason"), "patch_incomplete")

	lead.call("team_shutdown", "team_id", team)
	r.restart()
	outlast(r, lead)
	has(t, r.refuses("apply", team, "w", "--unfinished"), "incomplete", `"outside"`, tree)
	has(t, r.refuses("diff", team, "w"), "--incomplete")
	has(t, r.navrad("diff", team, "w", "--incomplete").stdout, "+ONE")

	must(t, os.Remove(tree+"/outside"))
	is(t, r.navrad("apply", team, "w", "--unfinished").code, 0)
	r.awaitNoTrees()
}

// outlast returns once the collector has pruned a team that ended after all the others.
func outlast(r *rig, lead *caller) {
	r.t.Helper()
	later := lead.team()
	lead.call("team_shutdown", "team_id", later)
	eventually(r.t, "a later team is pruned", func() bool { return !lead.lists(later) })
}

func (c *caller) lists(team string) bool {
	return strings.Contains(fmt.Sprint(c.call("team_list").at("teams").each("team_id")), team)
}

func TestATeamIsKeptUntilItsPatchesHaveBeenFetched(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{workspace: "keep_secs = 1", server: "keep_finished_secs = 1"})
	lead.add(team, "dev", "operations", editing)
	run := lead.startRun(team, plan(task("a", "dev"), task("b", "dev")))
	for id, p := range r.jobs("a", "b") {
		p.call("file_write", "path", id, "content", id)
		p.answer("done")
	}
	r.job("synthesis").answer("done")
	lead.runResult(team)
	lead.call("team_shutdown", "team_id", team)
	r.awaitNoTrees()

	// Neither a check, nor a refusal, nor a part of the work lets it go.
	is(t, r.navrad("apply", run, "--check").code, 0)
	write(t, r.work()+"/b", "mine")
	r.refuses("apply", run)
	lead.diff(team, "task", "a")
	outlast(r, lead)
	outlast(r, lead)
	must(t, os.Remove(r.work()+"/b"))
	is(t, r.navrad("apply", run).code, 0)
	eventually(t, "it is pruned", func() bool { return !lead.lists(team) })
	eventually(t, "its patches have left the disk", func() bool {
		return !strings.Contains(dump(t, filepath.Join(string(r.state()), "state.db")), "diff --git")
	})
}

func TestApplyIsAllOrNothingUnderAnySignal(t *testing.T) {
	t.Parallel()
	const n = 1500
	before, after := treetest.Files{}, treetest.Files{}
	for i := range n {
		before[fmt.Sprintf("many/%04d", i)], after[fmt.Sprintf("many/%04d", i)] = "old\n", "new\n"
	}
	r, lead, team := editRig(t, setup{})
	before.Write(t, r.work())
	p := r.hire(lead, team, "w", "operations", editing)
	after.Write(t, r.onlyTree())
	p.answer("done")
	lead.result(team, "w")
	unchanged := treetest.Read(t, r.work())

	// caught signals an apply that has begun to replace files, if it can be stopped before it has replaced all.
	caught := func(signal syscall.Signal) bool {
		// If the tests run under nohup, it would inherit SIGHUP as ignored.
		cmd := exec.Command("env", "--default-signal", binary(t, "navrad"), "apply", team, "w", "--config", r.cfg.Path)
		must(t, cmd.Start())
		ended := inBackground(cmd.Wait)
		isNew := func(i int) bool {
			data, _ := os.ReadFile(fmt.Sprintf("%s/many/%04d", r.work(), i))
			return string(data) == "new\n"
		}
		for !isNew(0) && len(ended) == 0 {
			time.Sleep(time.Millisecond)
		}
		_ = cmd.Process.Signal(signal) // it may have ended
		if receive(t, ended) == nil || isNew(n-1) {
			r.navrad("diff", team, "w")
			before.Write(t, r.work())
			return false
		}
		return true
	}
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGKILL} {
		eventually(t, "an apply is caught half way", func() bool { return caught(signal) })
		if signal == syscall.SIGKILL {
			has(t, r.navrad("diff", team, "w").stderr, "have been undone")
			eventually(t, "it is caught again", func() bool { return caught(signal) })
			has(t, r.navrad("apply", team, "w", "--check", "--dir", r.work()+"/many").stderr, "have been undone")
		}
		if got := treetest.Read(t, r.work()); fmt.Sprint(got) != fmt.Sprint(unchanged) {
			t.Fatalf("after %v, the %d files are not as they were", signal, len(got))
		}
	}
}

func TestPatchesOfTheLastReleaseApplyWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	stored := func(change string) *rig {
		path := filepath.Join(t.TempDir(), "state.db")
		write(t, path, read(t, fixturePath("4")))
		db, err := sql.Open("sqlite", path)
		must(t, err)
		_, err = db.ExecContext(t.Context(), change)
		must(t, err)
		must(t, db.Close())
		return start(t, setup{puppets: true, rest: agreeable(t).as("scripted"), files: map[string]string{
			"state/state.db": read(t, path), "state/signing.key": fixtureKey(t), "work/poem.txt": poem + "mine\n",
		}})
	}
	r := stored(`SELECT 1`)
	has(t, r.refuses("apply", "run-1", "--dir", r.work()), "does not have its old content")
	write(t, r.work()+"/poem.txt", poem)
	is(t, r.navrad("apply", "run-1", "--dir", r.work()).code, 0)
	has(t, read(t, r.work(), "poem.txt"), "ONE")

	r = stored(
		`UPDATE patches SET data = json_set(data, '$.notes', json_array('Left out, because it has over 64 MiB: "big".'))
		WHERE id GLOB 'member-*' AND data ->> 'chain' IS NULL`)
	write(t, r.work()+"/poem.txt", poem)
	has(t, r.refuses("apply", "run-1", "--dir", r.work()), "incomplete", `"big"`)
	has(t, r.refuses("apply", "run-1", "--task", "edit", "--dir", r.work()), "incomplete", `"big"`)

	const deletion = "diff --git a/gone b/gone\ndeleted file mode 100644\n" +
		"index e69de29bb2d1d6434b8b29ae775ad8c2e48c5391..0000000000000000000000000000000000000000\n"
	r = stored(`UPDATE patch_texts SET total = total || '` + deletion + `'`)
	has(t, r.navrad("diff", "run-1").stderr, "may only have been moved")
}
