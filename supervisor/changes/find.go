package changes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"navrad/internal/store"
	"navrad/internal/workspace/patch"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Find returns the patch that a query names, as it stands even in mid-attempt. The
// attempts, tasks and runs that the query is about must be on disk. The caller needs worktree.WithTurn.
func (m *Manager) Find(ctx context.Context, q store.PatchQuery) (Found, error) {
	return find(ctx, m.db, m.trees, q, func(ref Ref) (version, error) {
		// The operator may have removed, by hand, what a patch could not hold.
		m.recapture(func(w *Workspace) bool { return w.id == ref.Workspace() && w.record.Incomplete })
		return m.read(ctx, ref, asItStands)
	})
}

// finder needs no daemon.
type finder struct {
	Found
	db    *store.Store
	trees *worktree.Pool
	read  func(Ref) (version, error)
}

func find(
	ctx context.Context, db *store.Store, trees *worktree.Pool, q store.PatchQuery, read func(Ref) (version, error),
) (Found, error) {
	ctx, endTurn := worktree.WithTurn(ctx)
	defer endTurn()
	f := &finder{db: db, trees: trees, read: read}
	var err error
	switch {
	case q.Teammate != "" && q.Task != "" || q.Teammate == "" && (q.Attempt > 0 || q.TeammateID > 0):
		err = errors.New("name a teammate or a task, not both; an attempt goes with a teammate")
	case q.Teammate != "":
		err = f.ofTeammate(ctx, q)
	case q.Task != "":
		err = f.ofTask(ctx, q)
	default:
		err = f.ofRun(ctx, q.Of)
	}
	if err == nil {
		err = trees.Read(ctx, f.total, func(text string) error {
			f.total.Text, f.total.Load = text, nil
			return nil
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		q.TeammateID = 0 // a lead gave none
		err = fmt.Errorf("there is no %.200s: check the names", Operands(q))
	}
	return f.Found, err
}

// load reads a teammate's or a task's patch. That of a team is its run's.
func (f *finder) load(ctx context.Context, ref Ref) (err error) {
	switch {
	case ref == "":
		f.notes = append(f.notes, "no private workspace was used: "+
			"that takes a task, and one of the operations write, edit, delete, git.commit and exec")
		return nil
	case strings.HasPrefix(ref.Workspace(), "run-"):
		return f.ofRun(ctx, ref.Workspace())
	}
	f.version, err = f.read(ref)
	if err != nil {
		return err
	}
	switch _, digest := ref.split(); {
	case !f.record.Dirty:
	case !filesAreGone(f.trees, f.record):
		f.unfinished = stillAtWork
	case digest != "": // it was captured before that work began
	case f.own.Empty():
		return errors.New(changesAreLost)
	default:
		f.unfinished = "this patch is from an earlier attempt"
		f.notes = append(f.notes, changesAreLost)
	}
	if f.patch.Head == nil {
		return nil
	}
	return f.addHead(ctx, *f.patch.Head)
}

// addHead makes a patch that began at a run's head apply by itself, by adding the merges before it.
func (f *finder) addHead(ctx context.Context, head store.Head) error {
	merges, err := f.db.MergesUpTo(ctx, head, 0)
	if err != nil {
		return err
	}
	var patches []worktree.Patch
	parts := map[string]string{}
	for _, merge := range merges {
		for _, ref := range refsOf(merge) {
			v, err := readStored(ctx, f.db, ref)
			if err != nil {
				return err
			}
			patches = append(patches, v.own)
			parts[v.record.ID] = v.patch.Own
		}
	}
	patches = append(patches, f.own)
	ctx, endTurn, err := f.trees.TurnFor(ctx, patches...)
	defer endTurn()
	var texts []string
	size := 0
	for i := 0; i < len(patches) && err == nil && size <= patch.MaxText; i++ {
		var text string
		text, err = patches[i].Whole()
		texts, size = append(texts, text), size+len(text)
	}
	if err != nil {
		return err
	}
	own := f.bases
	bases := func(id string) (string, bool, error) {
		if content, found := own[id]; found {
			return string(content), true, nil
		}
		return f.db.Base(id)
	}
	var whole patch.Made
	if size <= patch.MaxText {
		whole, err = patch.Compose(ctx, texts, bases)
	}
	if err != nil || size > patch.MaxText {
		f.notes = append(f.notes, fmt.Sprintf(
			"this patch lacks the changes that it was built on, so apply that of run-%d first", head.Run))
		return ctx.Err()
	}
	f.total, f.bases = worktree.Patch{Text: whole.Text, Size: whole.Size}, whole.Bases
	f.patch.ChainDigests = parts
	return nil
}

const (
	stillAtWork    = "its author may still be at work"
	changesAreLost = "an attempt was at work in a private workspace that is now gone, so its changes are lost. " +
		"If you have run navrad restore, they were not in the backup, which holds only the work that had ended"
)

// filesAreGone reports whether a workspace's files are missing from the state folder.
func filesAreGone(trees *worktree.Pool, record store.Workspace) bool {
	_, err := trees.Tree(record.Tree)
	return errors.Is(err, fs.ErrNotExist)
}

func (f *finder) ofTeammate(ctx context.Context, q store.PatchQuery) error {
	namesakes, err := f.db.Namesakes(ctx, q.Of, q.Teammate)
	if err != nil {
		return err
	}
	if len(namesakes) == 0 {
		return store.ErrNotFound
	}
	member, err := namesakes.Pick(q.TeammateID, q.Attempt)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(namesakes, func(m store.Member) bool { return m.ID == member })
	id := namesakes[at].WorkspaceID
	var asked store.Attempt
	if q.Attempt > 0 {
		asked, err = f.db.Attempt(ctx, store.AttemptID{Member: member, Number: q.Attempt})
		if err != nil {
			return err
		}
		id = asked.WorkspaceID
	}
	// A teammate has one workspace for all its messages. An earlier one left a patch of its own.
	last, err := f.db.LastAttempt(ctx, member, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	ref := Ref(id)
	if asked.PatchDigest != "" && asked.Number < last.Number {
		ref, last = RefTo(id, asked.PatchDigest), asked
	}
	if err := f.load(ctx, ref); err != nil {
		return err
	}
	if id != "" && q.Attempt > 0 && asked.Number < last.Number {
		f.notes = append(f.notes, fmt.Sprintf("no patch of attempt %d was kept, so this is that of attempt %d",
			asked.Number, last.Number))
	}
	if last.Job == "" && ref == Ref(id) && namesakes[at].Unproven && !last.PassedOver {
		f.unfinished = "its changes have failed a check, and have passed none since"
	}
	if last.Number > 0 {
		f.noteEnding(last)
	}
	if q.Attempt > 0 {
		return nil
	}
	return f.noteOthers(ctx, member)
}

func (f *finder) noteEnding(a store.Attempt) {
	switch {
	case a.EndedAt.IsZero():
		f.unfinished = stillAtWork
	case a.Reason != "":
		f.unfinished = fmt.Sprintf("attempt %d ended with the reason %s", a.Number, a.Reason)
	}
}

// noteOthers says so if a teammate has more patches than the one that was found.
func (f *finder) noteOthers(ctx context.Context, member int) error {
	const mostListed = 20
	patches, err := f.db.MemberPatches(ctx, member)
	if err != nil || len(patches) < 2 {
		return err
	}
	var numbers []string
	for _, p := range patches[max(0, len(patches)-mostListed):] {
		numbers = append(numbers, strconv.Itoa(p.Attempt))
	}
	f.notes = append(f.notes, fmt.Sprintf("this is only one of the teammate's %d patches, %s: "+
		"name one of its attempts (%s), or take the run's patch",
		len(patches), f.record.Name, strings.Join(numbers, ", ")))
	return nil
}

func (f *finder) ofTask(ctx context.Context, q store.PatchQuery) error {
	run, err := f.db.FindRun(ctx, q.Of)
	if err != nil {
		return err
	}
	task, err := f.db.FindTask(ctx, run.ID, strings.ToLower(q.Task))
	if err != nil {
		return err
	}
	if task.State == taskboard.Completed {
		return f.load(ctx, Ref(task.Artifact))
	}
	// A task learns of a patch only from an attempt that ends while it holds the task.
	last, err := f.db.LastTaskAttempt(ctx, run, task.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	err = f.load(ctx, Ref(last.WorkspaceID))
	f.unfinished = "the task is " + string(task.State)
	if last.Reason != "" {
		f.unfinished += ", and its last attempt ended with the reason " + last.Reason
	}
	return err
}

func (f *finder) ofRun(ctx context.Context, of string) error {
	run, err := f.db.FindRun(ctx, of)
	if errors.Is(err, store.ErrNotFound) || err == nil && !run.State.Status.Ended() {
		return fmt.Errorf("%.80s names no run that has ended, so there is no combined patch: "+
			"name a task or a teammate", of)
	}
	if err != nil {
		return err
	}
	tasks, err := f.db.RunBoard(ctx, run.ID)
	switch {
	case err != nil:
	case run.WorkspaceID != "":
		f.version, err = f.read(RefTo(run.WorkspaceID, run.PatchDigest))
	case len(OfTasks(tasks)) > 0:
		err = fmt.Errorf("the patches of run-%d could not be combined: name one of its tasks", run.ID)
	default:
		f.notes = append(f.notes, "no task that completed had a private workspace; "+
			"name a task for the changes of one that did not complete")
	}
	if !run.Solo || run.WorkspaceID == "" {
		f.findMissing(tasks)
	}
	switch {
	case run.Verdict != nil && !run.Verdict.Passed():
		f.unfinished = fmt.Sprintf("the check of run-%d did not pass", run.ID)
	case run.State.Status == teamrun.Failed:
		f.unfinished = fmt.Sprintf("run-%d failed", run.ID)
	case len(f.missing) > 0 && len(f.missing) == len(tasks) && run.FilesChanged == 0:
		f.unfinished = fmt.Sprintf("no task of run-%d completed", run.ID)
	}
	return err
}

// findMissing lists the tasks of a run that did not complete, or that its combined patch leaves out.
func (f *Found) findMissing(tasks []taskboard.Entry) {
	for place, task := range tasks {
		if task.State != taskboard.Completed || slices.Contains(f.patch.Conflicts, Ref(task.Artifact).Workspace()) {
			f.missing = append(f.missing, placedTask{task, place})
		}
	}
}
