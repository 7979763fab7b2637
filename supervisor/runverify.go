package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/merge"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// verifier sees to it that a run's last head passes the check of every task that is in it.
// It stores nothing but events, so a restart simply does it all again.
type verifier struct {
	*runQueue
	state    *teamrun.State
	head     *changes.Head
	pinned   map[checkKey]bool // those that were found broken
	ignored  map[checkKey]bool // and those that fail whatever is taken out
	undone   []store.Merge
	releases []func()
}

// verify takes out the merges that broke an earlier task's check, and fails their tasks in
// state. The caller stores v.undone with the run's end, and closes v.
func (q *runQueue) verify(ctx context.Context, state *teamrun.State, head *changes.Head) *verifier {
	v := &verifier{runQueue: q, state: state, head: head, pinned: map[checkKey]bool{}, ignored: map[checkKey]bool{}}
	defer q.showChecking()()
	before := *state
	before.Tasks = slices.Clone(state.Tasks)
	for {
		broken, err := v.firstBroken(ctx)
		if err == nil && broken == nil {
			return v
		}
		if err == nil {
			err = v.mend(ctx, broken)
		}
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			*state = before
			state.Label = state.Label.Join(head.Label)
			failRun(state, "the tasks' checks could not all be run on the combined patch: "+err.Error())
			v.undone = nil
			return v
		}
	}
}

func (v *verifier) close() {
	for _, release := range v.releases {
		release()
	}
}

// unproven returns the latest merge of each check that a head may not pass, from the last back.
func (q *runQueue) unproven(head *changes.Head) (latest []*changes.Head) {
	known := map[checkKey]bool{keyOf(q.gate()): true, keyOf(head.Merge): true}
	for h := head; h.Parent != nil; h = h.Parent {
		if key := keyOf(h.Merge); key.command != "" && !known[key] {
			known[key] = true
			latest = append(latest, h)
		}
	}
	return latest
}

// firstBroken returns the earliest merge whose check the head does not pass, or nil.
func (v *verifier) firstBroken(ctx context.Context) (*changes.Head, error) {
	latest := slices.DeleteFunc(v.unproven(v.head), func(h *changes.Head) bool {
		return v.pinned[keyOf(h.Merge)] || v.ignored[keyOf(h.Merge)]
	})
	if len(latest) == 0 {
		return nil, nil
	}
	passed := make([]bool, len(latest))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checks.AtOnce())
	for i, h := range latest {
		group.Go(func() (err error) {
			passed[i], err = v.passes(ctx, h.Merge, v.head)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, h := range slices.Backward(latest) {
		if !passed[i] {
			v.noteVerdict(taskboard.CheckFailed)
			return h, nil
		}
	}
	v.noteVerdict(taskboard.CheckPassed)
	return nil, nil
}

// passes reports whether a head passes the check of a merge. An error means that it could not be run.
func (v *verifier) passes(ctx context.Context, of store.Merge, head *changes.Head) (bool, error) {
	defer v.s.changes.Hold(head)()
	files, err := v.s.changes.HeadContents(ctx, head)
	if err != nil {
		return false, err
	}
	v.s.awaitDriver(ctx)
	checker, err := v.s.newChecker(v.team, of.Check, of.Image, files.Label.Confidentiality)
	if err != nil {
		return false, err
	}
	defer checker.Close()
	verdict := checker.Before(ctx, files)
	if verdict.Status == taskboard.CheckError {
		return false, errors.New(verdict.Note)
	}
	return verdict.Passed(), nil
}

// mend takes out what has broken a merge's check, unless no later merge is to blame.
func (v *verifier) mend(ctx context.Context, broken *changes.Head) error {
	passedThen, err := v.passes(ctx, broken.Merge, broken)
	if err != nil {
		return err
	}
	if passedThen {
		v.pinned[keyOf(broken.Merge)] = true
		return v.mergeAgainAfter(ctx, broken)
	}
	v.ignored[keyOf(broken.Merge)] = true
	v.state.Origin = v.state.Origin.Join(broken.Label)
	v.state.Label = v.state.Label.Join(broken.Label)
	makePartial(v.state, fmt.Sprintf("the check of task %q fails now, and no later task is the cause: "+
		"it may be flaky, or depend on something that has changed since", broken.Task))
	return nil
}

// mergeAgainAfter goes back to a head, and merges what followed it under the pinned checks.
func (v *verifier) mergeAgainAfter(ctx context.Context, from *changes.Head) error {
	var later []store.Merge
	for h := v.head; h != from; h = h.Parent {
		later = append(later, h.Merge)
	}
	v.head = from
	queue := merge.NewQueue(from, 1)
	for _, record := range slices.Backward(later) {
		sub := &submission{queue: v.runQueue, record: record, pinned: v.pinned}
		sub.commit = func(merged *changes.Head) error {
			v.head = merged
			v.releases = append(v.releases, v.s.changes.Hold(merged))
			return nil
		}
		if err := v.checkDependencies(record.Task); err != nil {
			v.undo(record, err)
			continue
		}
		var err error
		sub.change, err = v.s.changes.ChangeOf(ctx, record.Patches)
		if err == nil {
			err = queue.Add(ctx, sub)
		}
		sub.close()
		failure, failed := errors.AsType[*mergedFailure](err)
		switch {
		case failed && failure.verdict.Status != taskboard.CheckError, errors.As(err, new(*changes.ConflictError)):
			v.undo(record, err)
		case err != nil:
			return err
		}
	}
	return nil
}

// checkDependencies refuses a task that builds on one which has been taken out.
func (v *verifier) checkDependencies(id string) error {
	tasks := map[string]taskboard.Entry{}
	for _, task := range v.state.Tasks {
		tasks[task.ID] = task
	}
	for next := slices.Clone(tasks[id].DependsOn); len(next) > 0; next = next[1:] {
		dependency, unseen := tasks[next[0]]
		if unseen && dependency.State != taskboard.Completed {
			return fmt.Errorf("it builds on task %q, which was taken out", dependency.ID)
		}
		delete(tasks, next[0])
		next = append(next, dependency.DependsOn...)
	}
	return nil
}

func (v *verifier) undo(record store.Merge, why error) {
	v.s.apply(func(*txn) {
		at := slices.IndexFunc(v.heads, func(h *changes.Head) bool { return slices.Equal(h.Patches, record.Patches) })
		stored := v.heads[at].Merge // record's place may be that of an earlier round
		stored.Undone = true
		v.undone = append(v.undone, stored)
	})
	makePartial(v.state, "a task's changes were taken out at the end, so that every other task's check passes")
	v.state.Label = v.state.Label.Join(record.Label)
	at := v.placeOf(record.Task)
	if record.Earlier {
		at = v.listEarlier(record)
	}
	if at < 0 {
		return
	}
	task := &v.state.Tasks[at]
	task.State = taskboard.Failed
	task.Reason = "it was taken out of the run's patch: " + why.Error()
	task.Label = task.Label.Join(record.Label)
	task.EndedAt = time.Now()
	if failure, ok := errors.AsType[*mergedFailure](why); ok {
		task.Verdict = &failure.verdict
	}
}

func (v *verifier) placeOf(id string) int {
	return slices.IndexFunc(v.state.Tasks, func(task taskboard.Entry) bool { return task.ID == id })
}

// listEarlier adds the task of an earlier run's merge to this run, so that the report names it
// and a retry runs it. It returns its place.
func (v *verifier) listEarlier(record store.Merge) int {
	id := record.Task
	for v.placeOf(id) >= 0 {
		id += "-earlier"
	}
	task := taskboard.Entry{Task: taskboard.Task{ID: id, Text: record.Text, Check: record.Check}}
	task.Origin = record.Label
	v.state.Tasks = append(v.state.Tasks, task)
	return len(v.state.Tasks) - 1
}
