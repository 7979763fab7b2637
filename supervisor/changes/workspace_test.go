package changes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/internal/test/poll"
	"navrad/internal/workspace/treetest"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/ending"
	"navrad/supervisor/taskboard"
)

func TestAPatchNeverChangesThoughItsWorkspaceDoes(t *testing.T) {
	r := newRig(t)
	first := r.work("a", files{"new": "1\n"})
	before := r.version(first)
	second := r.work("a", files{"new": "2\n"})
	r.edit("a", files{"new": "3\n"})

	treetest.Equal(t, "the first", r.version(first).patch, before.patch)
	treetest.Equal(t, "its files", r.applied(first), files{"poem": poem, "new": "1\n"})
	treetest.Equal(t, "the latest", RefTo("a", r.version("a").patch.Digest), second)
	now, err := r.read(t.Context(), "a", asItStands)
	r.check(err)
	treetest.Equal(t, "in mid-attempt", strings.HasSuffix(now.own.Text, "+3\n"), true)
	again := before.patch.WithDigests(before.own.Sum(), before.total.Sum())
	treetest.Equal(t, "the digest", again.Digest, before.patch.Digest)
}

func TestEqualChangesHaveOneDigestOnlyOnOneBase(t *testing.T) {
	r := newRig(t)
	a := r.edit("a", files{"new": "1\n"}).Capture()
	b := r.edit("b", files{"new": "1\n"}).Capture()
	files{"other": "x"}.Write(t, r.source.Dir)
	c := r.edit("c", files{"new": "1\n"}).Capture()
	if a.Digest != b.Digest || a.Digest == c.Digest {
		t.Errorf("the digests are %s, %s and %s", a.Digest, b.Digest, c.Digest)
	}
	treetest.Equal(t, "rows", []int{r.rows("patches"), r.rows("patch_texts")}, []int{2, 1})
}

func TestNothingIsKeptForAPrunedTeam(t *testing.T) {
	r := newRig(t)
	r.work("a", files{"poem": "changed\n"})
	late := r.edit("b", files{"poem": "late\n"})
	r.db.Write(store.Prune(teamID)...)
	late.Capture()
	for _, table := range []string{"workspaces", "patches", "patch_texts", "patch_bases"} {
		treetest.Equal(t, table, r.rows(table), 0)
	}
}

func TestLabelsFollowTheChanges(t *testing.T) {
	r := newRig(t)
	w := r.edit("a", files{"new": "1\n"})
	r.Raise(secret) // it reads something after its workspace was made
	labelled := RefTo("a", w.Capture().Digest)
	treetest.Equal(t, "the patch", r.version(labelled).patch.Label, secret)

	r.label = ifc.Label{}
	remote := r.request("b", labelled)
	remote.MaxLabel = ifc.Public
	treetest.Equal(t, "a remote heir", r.refusal(remote), ending.Crashed)
	treetest.Equal(t, "its label", r.label, ifc.Label{})

	rival := r.work("rival", files{"new": "2\n"})
	treetest.Equal(t, "a conflict", r.refusal(r.request("c", labelled, rival)), ending.Conflict)
	treetest.Equal(t, "the label of one whose error may quote the patch", r.label, secret)
}

func TestLabelledFilesComeOnlyWithClearanceAndRaiseTheLabel(t *testing.T) {
	r := newRig(t)
	treetest.Equal(t, "without", exists(filepath.Join(r.edit("a", nil).Tree().Dir(), ".env")), false)
	treetest.Equal(t, "the label", r.label.Confidentiality, ifc.Public)

	cleared := r.request("b")
	cleared.Clearance = ifc.Secret
	w, err := r.Prepare(t.Context(), cleared)
	r.check(err)
	treetest.Equal(t, "with", exists(filepath.Join(w.Tree().Dir(), ".env")), true)
	treetest.Equal(t, "raised", r.label.Confidentiality > ifc.Public, true)
}

func TestAReaderGetsAWorkspaceOnlyToSeeChanges(t *testing.T) {
	r := newRig(t)
	for ref, want := range map[Ref]bool{r.work("idle", nil): false, r.work("busy", files{"new": "1\n"}): true} {
		req := r.request("reader of "+ref.Workspace(), ref)
		req.ReadOnly = true
		w, err := r.Prepare(t.Context(), req)
		r.check(err)
		treetest.Equal(t, req.ID, w != nil, want)
	}
}

func TestAWorkspaceHasOneUserAtATime(t *testing.T) {
	r := newRig(t)
	w := r.edit("a", nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.acquire(ctx, "a")
	treetest.Fails(t, err, "canceled")

	go w.Capture()
	treetest.Equal(t, "the same files", r.edit("a", nil) == w, true)
}

func TestAWorkspaceFollowsWhatItInheritsAndKeepsItsOwnChanges(t *testing.T) {
	r := newRig(t)
	r.work("a", files{"a": "1\n"})
	r.work("b", files{"b": "1\n"}, "a")
	r.work("a", files{"a": "2\n"})
	files{"poem": "the user's edit\n"}.Write(t, r.source.Dir)

	w := r.edit("b", nil, "a")
	treetest.Equal(t, "files", treetest.Read(t, w.Tree().Dir()), files{"poem": poem, "a": "2\n", "b": "1\n"})
	treetest.Equal(t, "its own", w.Capture().Files, 1)
}

// pins is a run's Snapshots.
type pins map[string]worktree.Snapshot

func (p pins) Pinned(key string) (worktree.Snapshot, bool) {
	base, ok := p[key]
	return base, ok
}

func (p pins) Pin(key string, offer worktree.Snapshot) worktree.Snapshot {
	p[key] = offer
	return offer
}

func TestARunsTasksStartFromOneSnapshot(t *testing.T) {
	r := newRig(t)
	run := pins{}
	for _, id := range []string{"a", "b"} {
		req := r.request(id)
		req.Pins = run
		w, err := r.Prepare(t.Context(), req)
		r.check(err)
		treetest.Equal(t, id, treetest.Read(t, w.Tree().Dir()), files{"poem": poem})
		files{"poem": "the user's edit\n"}.Write(t, r.source.Dir)
	}
}

func TestASubteamsSeedStaysAsItWasFrozen(t *testing.T) {
	r := newRig(t)
	lead := r.edit("lead", files{"new": "1\n"})
	seed, err := r.Freeze(t.Context(), "team-1", teamID, "lead")
	r.check(err)
	r.check(os.Remove(filepath.Join(lead.Tree().Dir(), "new")))
	lead.Capture()
	r.restart()

	again, err := r.Freeze(t.Context(), "team-1", teamID, "lead")
	r.check(err)
	treetest.Equal(t, "the ref", again, seed)
	treetest.Equal(t, "the seed", r.applied(seed), files{"poem": poem, "new": "1\n"})
	unfetched, err := r.db.TeamsWithWork(t.Context(), r.version("lead").record.SavedAt)
	r.check(err)
	treetest.Equal(t, "teams with work to fetch", unfetched, []int{})
}

func TestAWorkspaceThatOutgrowsItsBoundsEndsItsAttempt(t *testing.T) {
	r := newRig(t)
	w := r.edit("a", nil)
	_, tooLarge := w.CheckSize(t.Context())
	treetest.Equal(t, "at first", tooLarge, false)
	for i := range 30 {
		files{fmt.Sprint(i): ""}.Write(t, w.Tree().Dir())
	}
	end, tooLarge := w.CheckSize(t.Context())
	treetest.Equal(t, "then", []any{tooLarge, end.Reason}, []any{true, ending.Budget})

	// What is kept fits, and no ending hides that the rest is gone.
	captured := w.Capture()
	end = captured.Ending(ending.Success("all done"))
	treetest.Equal(t, "captured", []any{captured.Files > 0, captured.Files < 20, captured.Whole(), end.Reason},
		[]any{true, true, false, ending.Budget})
	notes := r.version(RefTo("a", captured.Digest)).patch.Notes
	treetest.Equal(t, "notes", notes, []string{end.Cause})
}

func TestOnlyIdleAndCapturedWorkspacesGoForRoom(t *testing.T) {
	r := newRig(t)
	busy := r.edit("busy", files{"mine": "m"})
	idle := r.edit("idle", files{"new": "n"})
	kept := r.edit("kept", files{"link": "-> /etc"})
	saved := RefTo("idle", idle.Capture().Digest)
	kept.Capture()
	files{"output": strings.Repeat("x", 64<<20)}.Write(t, busy.Tree().Dir())
	r.openPool(r.db, worktree.Options{TotalBytes: 4 << 20})
	r.restart()

	gone := poll.Until(poll.Patience, func() bool {
		r.check(r.collector().Sweep(t.Context()))
		return !exists(idle.Tree().Dir())
	})
	treetest.Equal(t, "idle is gone, busy and kept stay",
		[]bool{gone, exists(busy.Tree().Dir()), exists(kept.Tree().Dir())}, []bool{true, true, true})
	treetest.Equal(t, "its work", r.applied(saved)["new"], "n")
}

func completed(refs ...Ref) []taskboard.Entry {
	tasks := make([]taskboard.Entry, len(refs))
	for i, ref := range refs {
		tasks[i].ID = ref.Workspace()
		tasks[i].State = taskboard.Completed
		tasks[i].Artifact = string(ref)
	}
	return tasks
}

func TestMergeTakesThePatchesThatTasksEndedWithAndLeavesOutConflicts(t *testing.T) {
	r := newRig(t)
	top := r.work("top", files{"poem": strings.Replace(poem, "one", "ONE", 1)})
	rival := r.work("rival", files{"poem": strings.Replace(poem, "one", "1", 1), "rival": "x\n"})
	bottom := r.work("bottom", files{"poem": strings.Replace(poem, "nine", "NINE", 1)})
	tasks := completed(top, rival, bottom, r.work("failed", files{"failed": "x\n"}))
	tasks[3].State = taskboard.Failed
	r.work("bottom", files{"later": "x\n"})

	req := MergeRequest{ID: "run-1", Source: r.source, Tasks: tasks}
	merged, err := r.Merge(t.Context(), req)
	r.check(err)
	treetest.Equal(t, "merged", merged, Merged{Digest: merged.Digest, Files: 1, Conflicts: []string{"rival"}})
	both := strings.NewReplacer("one", "ONE", "nine", "NINE").Replace(poem)
	treetest.Equal(t, "files", r.applied(RefTo("run-1", merged.Digest)), files{"poem": both})

	r.restart()
	again, err := r.Merge(t.Context(), req)
	r.check(err)
	treetest.Equal(t, "merged again", again, merged)
	diff, err := r.MergeDiff(t.Context(), req)
	r.check(err)
	treetest.Equal(t, "missing", diff.MissingTasks, []string{"rival", "failed"})
}

func TestAMergeThatAddsNothingToItsSeedCountsNoFiles(t *testing.T) {
	r := newRig(t)
	seed := r.work("seed", files{"new": "1\n"})
	tasks := completed(r.work("idle", nil, seed))
	merged, err := r.Merge(t.Context(), MergeRequest{ID: "run-1", Source: r.source, Seed: []Ref{seed}, Tasks: tasks})
	r.check(err)
	treetest.Equal(t, "files", merged.Files, 0)
	treetest.Equal(t, "the patch", r.applied("run-1"), files{"poem": poem, "new": "1\n"})
}
