package supervisor

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/internal/logfield"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// runEnd is a run whose engine has stopped, on its way to its last state.
type runEnd struct {
	runHost
	state   teamrun.State
	merged  changes.Merged
	verdict *taskboard.Verdict
	merges  []store.Merge // that are to be stored with its end
}

// end makes the run's patch, has it judged if there are checks, and then records the run's
// last state. ctx ends if the run is stopped. The queue may be nil.
func (h runHost) end(ctx context.Context, state teamrun.State, queue *runQueue) {
	if h.s.lifetime.Err() != nil {
		return
	}
	state.Tasks = slices.Clone(state.Tasks)
	e := &runEnd{runHost: h, state: state}
	var solo bool
	h.s.apply(func(*txn) { solo = h.run.Solo && len(state.Tasks) == 1 })
	switch {
	case queue != nil:
		e.finishQueue(ctx, queue)
	case solo:
		e.finishSolo()
		e.appendToEarlier(ctx)
	default:
		e.merge(nil, state.Tasks)
	}

	h.update(func(tx *txn) runs.Update {
		if e.merged.Digest != "" {
			h.run.WorkspaceID, h.run.PatchDigest = h.run.Name, e.merged.Digest
			h.run.FilesChanged = e.merged.Files
		}
		h.run.Verdict = e.verdict
		e.state.EndedAt = tx.now
		u := h.run.End(e.state, h.team.Team)
		for _, record := range e.merges {
			u.Records = append(u.Records, record)
		}
		if queue != nil {
			queue.close()
			h.team.queue = nil
		}
		return u
	})
}

// finishSolo gives a run of one task that task's outcome, with its last patch even if it failed.
func (e *runEnd) finishSolo() {
	task := e.state.Tasks[0]
	e.verdict = task.Verdict
	switch {
	case task.Verdict != nil || task.Command == "":
	case task.State == taskboard.Completed:
		e.state.Notes = append(e.state.Notes, checks.NothingToCheck)
	default:
		e.verdict = checks.Unjudged(task.Check, nil, nil)
	}
	if task.State == taskboard.Completed {
		e.merge(nil, e.state.Tasks)
		return
	}
	e.state.Output = task.Output
	if e.state.Status == teamrun.Partial {
		failRun(&e.state, task.Reason)
	}
	// If this cannot be done, the patch is incomplete, and can still be read by its task.
	last := []taskboard.Entry{completedWith(changes.Ref(task.Artifact))}
	e.merged, _ = e.s.mergePatches(e.team, e.run.Name, nil, last)
}

// appendToEarlier lists the patch of a solo run after those of the runs that it carries on, if there are any.
func (e *runEnd) appendToEarlier(ctx context.Context) {
	earlier, err := e.s.opts.Store.Merges(context.WithoutCancel(ctx), e.run.Number)
	if err != nil {
		e.couldNotMerge(err)
	}
	if len(earlier) == 0 {
		return
	}
	e.merges = runs.MergesOf(e.state.Tasks[0])
	for i := range e.merges {
		e.merges[i].Head = store.Head{Run: e.run.Number, Place: len(earlier) + 1}
	}
}

// finishQueue makes the run's patch of its last head, once that has passed all that it must.
func (e *runEnd) finishQueue(ctx context.Context, q *runQueue) {
	e.s.apply(func(*txn) { q.closed = true })
	head, err := q.lastHead(context.WithoutCancel(ctx))
	if err != nil {
		e.couldNotMerge(err)
		return
	}
	e.completeMerged(q)
	e.merge(head, e.state.Tasks)
	if q.check != nil {
		head = q.check.onPatch(ctx, e, q, head)
	}
	if head == nil {
		return
	}
	if e.state.Status == teamrun.Failed {
		if len(q.unproven(head)) > 0 {
			makePartial(&e.state, "each task's own check passed when it was merged, but not all were run on the last merge")
		}
		return
	}

	v := q.verify(ctx, &e.state, head)
	defer v.close()
	if len(v.undone) == 0 {
		return
	}
	e.merges = v.undone
	e.merge(v.head, e.state.Tasks)
	if q.check != nil {
		e.verdict = q.check.verdictOn(ctx, e, q, e.verdict.Tries)
		q.check.settle(ctx, e)
	}
}

// lastHead returns nil if the run has merged nothing, and has nothing to begin with.
func (q *runQueue) lastHead(ctx context.Context) (*changes.Head, error) {
	var opened bool
	q.s.apply(func(*txn) { opened = len(q.heads) > 0 })
	if !opened { // it may have been, before a restart
		merges, err := q.s.opts.Store.Merges(ctx, q.run.Number)
		if len(merges) == 0 {
			return nil, err
		}
	}
	return q.head(ctx)
}

// completeMerged completes the tasks that were merged just as the run was stopped.
func (e *runEnd) completeMerged(q *runQueue) {
	e.s.apply(func(*txn) {
		for i := range e.state.Tasks {
			task := &e.state.Tasks[i]
			place := q.places[task.ID]
			if place == 0 || task.State == taskboard.Completed {
				continue
			}
			merge := q.heads[place].Merge
			if task.State != taskboard.Failed { // otherwise its reason says what went wrong after that
				task.Reason = ""
			}
			task.State, task.Cause = taskboard.Completed, ""
			task.Artifact = merge.Patches[len(merge.Patches)-1]
			task.FilesChanged = len(merge.Files)
		}
	})
}

// merge makes the run's patch of a head or, if that is nil, of tasks' patches. A task that
// it has to leave out has failed.
func (e *runEnd) merge(head *changes.Head, tasks []taskboard.Entry) {
	merged, err := e.s.mergePatches(e.team, e.run.Name, head, tasks)
	e.merged = merged
	if err != nil {
		e.couldNotMerge(err)
	}
	if len(merged.Conflicts) == 0 {
		return
	}
	// The details may be labelled above the plan, so they stay with the patch.
	makePartial(&e.state, fmt.Sprintf("the changes of %d tasks conflict with others, "+
		"and are left out of the combined patch: its notes name them", len(merged.Conflicts)))
	for i, task := range e.state.Tasks {
		if slices.Contains(merged.Conflicts, changes.Ref(task.Artifact).Workspace()) {
			e.state.Tasks[i].State = taskboard.Failed
			e.state.Tasks[i].Reason = "conflict: its patch does not fit those of the other tasks"
		}
	}
}

func (e *runEnd) couldNotMerge(err error) {
	e.s.opts.Log.Error("could not combine a run's patches", zap.String("run", e.run.Name), logfield.Errno(err))
	makePartial(&e.state, "the tasks' patches could not be combined, and the daemon's log says why: "+
		"each can still be read by its task")
}

func makePartial(state *teamrun.State, why string) {
	if state.Status == teamrun.Completed {
		state.Status = teamrun.Partial
	}
	if !slices.Contains(state.Notes, why) {
		state.Notes = append(state.Notes, why)
	}
}

func failRun(state *teamrun.State, why string) {
	state.Status = teamrun.Failed
	state.Error = why
}

func completedWith(patch changes.Ref) taskboard.Entry {
	return taskboard.Entry{State: taskboard.Completed, Artifact: string(patch)}
}
