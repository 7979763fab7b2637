package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
)

// An attempt at a run's task is done only once its patch has been merged onto the run's head.
// If that cannot be, the attempt is queued again with the cause, and rebased.

var errUnchanged = errors.New("it changed nothing")

// errNotRedone names the files whose changes were dropped in a rebase, and not made again.
type errNotRedone []string

func (e errNotRedone) Error() string {
	return "it did not make its changes again in " + clip.Marked(strings.Join(e, ", "), runs.MaxTaskInMerge)
}

// leadsToMerge reports whether a try of a that ends with e, and passes any check, is merged.
func (a *attempt) leadsToMerge(e ending.Ending) bool { return a.Merges && !e.Renew && e.Reason == "" }

// endOrMerge ends an attempt whose patch has passed its check or has none, unless that is still to be merged.
func (tx *txn) endOrMerge(a *attempt, e ending.Ending) {
	if tx.carryOnIfSteered(a, e) {
		return
	}
	hasWork := a.FilesChanged > 0 || len(a.member.sources) > 0 || len(a.Dropped) > 0 || a.MustChange
	if !a.leadsToMerge(e) || !hasWork {
		tx.end(a, e)
		return
	}
	tx.admission.Remove(a)
	e.Answer = a.output(e)
	a.Ending = &e
	tx.move(a, merging)
	for _, rival := range a.candidates {
		if rival != a {
			tx.stop(rival, outdone)
		}
	}
	tx.spawnMerge(a)
}

// spawnMerge takes an attempt that is merging through its run's queue. If the daemon stops
// first, the next begins again.
func (tx *txn) spawnMerge(a *attempt) {
	s := tx.Supervisor
	ctx, cancel := context.WithCancel(s.lifetime)
	a.cancelStage = cancel
	tx.spawn(a.member.team, func() {
		defer cancel()
		err := s.mergeAttempt(ctx, a)
		s.apply(func(tx *txn) {
			switch {
			case ctx.Err() != nil || tx.closing:
			case err == nil:
				tx.end(a, *a.Ending)
			default:
				tx.reject(a, err)
			}
		})
	})
}

// mergeAttempt ends a if it merges its patch. It also returns nil if there is nothing to merge.
func (s *Supervisor) mergeAttempt(ctx context.Context, a *attempt) error {
	t := a.member.team
	var q *runQueue
	var task taskboard.Task
	// After a restart it must first be given its job again.
	err := s.await(ctx, &a.changed, func(*txn) (bool, error) {
		q = a.queue()
		if a.job != nil {
			task = a.job.Task
		}
		return a.job != nil, nil
	})
	if err == nil && q == nil {
		err = errors.New("its run has ended")
	}
	if err != nil {
		return err
	}
	sub, err := q.submissionOf(ctx, a, task)
	if sub == nil {
		return err
	}

	// One that has a turn does not wait for another's, or two could wait for each other.
	err = s.await(ctx, &t.turnEnded, func(*txn) (bool, error) {
		return len(a.Turn) > 0 || t.turns.Free(a, sub.change.Files), nil
	})
	if err != nil {
		return err
	}
	sub.commit = func(merged *changes.Head) error {
		_, err := s.transact(func(tx *txn) error {
			if ctx.Err() != nil || tx.closing || q.closed {
				return errors.New("it was stopped")
			}
			q.advance(merged)
			tx.write(t, merged.Merge)
			tx.emit(t, event("merge.done", "", a.member.Name, a.ordinal()))
			a.cancelStage()
			a.noteMergedPass(q)
			tx.end(a, *a.Ending)
			return nil
		})
		return err
	}
	return q.add(ctx, sub)
}

// submissionOf returns nil if a has nothing to merge, or may not merge it.
func (q *runQueue) submissionOf(ctx context.Context, a *attempt, task taskboard.Task) (*submission, error) {
	s := q.s
	if err := errors.Join(q.open(ctx), s.awaitDisk(ctx)); err != nil {
		return nil, err
	}
	sub := &submission{queue: q}
	var refs []changes.Ref
	var mergedBefore, provesItself bool
	s.apply(func(*txn) {
		sub.record = store.Merge{
			Task: task.ID, Text: clip.Head(task.Text, runs.MaxTaskInMerge), Label: a.Label.Join(a.member.Label),
			Check: a.Check, Image: s.checkImage(a.member),
		}
		if a.Head != nil {
			sub.provenOn = a.Head.Snapshot
		} else if a.Whole { // it began with all of the run's patch, and nothing else is being merged
			sub.provenOn = q.heads[len(q.heads)-1].Snapshot
		}
		if a.WorkspaceID != "" {
			refs = append(refs, changes.RefTo(a.WorkspaceID, a.PatchDigest))
		}
		mergedBefore = q.places[task.ID] > 0 // by an attempt whose claim ended at that very moment
		provesItself = a.hasCheck() && !a.Baseline.Passed()
	})
	var err error
	sub.change, err = s.changes.Change(ctx, refs, q.run.Number, q.hasMerged)
	undone := slices.DeleteFunc(slices.Clone(a.Dropped), sub.touches)
	switch {
	case err != nil || mergedBefore:
		return nil, err
	case len(undone) > 0 && !provesItself:
		return nil, errNotRedone(undone)
	case len(sub.change.Refs) > 0:
		return sub, nil
	case a.MustChange:
		return nil, errUnchanged
	}
	return nil, nil
}

// noteMergedPass gives an attempt with no check of its own the verdict of the run's, if that has just passed.
func (a *attempt) noteMergedPass(q *runQueue) {
	switch {
	case a.hasCheck():
	case q.run.Gated():
		a.Verdict = &taskboard.Verdict{
			Status: taskboard.CheckPassed, Command: q.check.check.Command, Tries: a.Failures + 1,
			Baseline: taskboard.CheckPassed, Patch: a.PatchDigest,
		}
	default:
		a.Verdict = nil
	}
}

// reject sends an attempt whose patch was not merged back to work, or fails it.
func (tx *txn) reject(a *attempt, why error) {
	tx.endTurn(a)
	e := ending.Failure(ending.Crashed, "its patch could not be merged")
	feedback := ""
	usesRetry, rebases := true, false
	label := a.Label
	if conflict, ok := errors.AsType[*mergeConflict](why); ok {
		e = ending.Failure(ending.Conflict, "its patch conflicts with what the run has merged")
		feedback, label = checks.ConflictFeedback, conflict.label
		usesRetry, rebases = false, true
		a.Turn = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Turn, conflict.files))))
	} else if failure, ok := errors.AsType[*mergedFailure](why); ok {
		e = ending.Failure(ending.CheckFailed, checks.Summary(failure.verdict))
		a.noteMergedFailure(failure)
		label, rebases = failure.label, true
		if failure.verdict.Status != taskboard.CheckError {
			feedback = checks.MergedFeedback(failure.verdict, failure.of)
		}
	} else if errors.Is(why, errUnchanged) {
		e = ending.Failure(ending.NoChange, "its task is to change something")
		feedback = checks.UnchangedFeedback
	} else if files, ok := errors.AsType[errNotRedone](why); ok {
		e = ending.Failure(ending.Conflict, "its patch conflicted with what the run had merged")
		feedback = checks.NotRedoneFeedback(files)
	}
	tx.emit(a.member.team, event("merge.rejected", "", a.member.Name, fmt.Sprintf("%s: %s", a.ordinal(), e.Reason)))

	goesBack := feedback != "" && tx.canGoBack(a) && (!usesRetry || a.hasRetry()) &&
		(!rebases || a.Head != nil && a.maySee(label))
	a.Label = a.Label.Join(label)
	if !goesBack {
		e.Answer = a.Ending.Answer
		tx.end(a, e.Because(why.Error()))
		return
	}
	if usesRetry {
		a.Failures++
	}
	a.Rebase = rebases
	tx.retry(a, feedback)
}

func (a *attempt) noteMergedFailure(failure *mergedFailure) {
	verdict := failure.verdict
	verdict.Note = failure.Error()
	verdict.Patch = a.PatchDigest
	verdict.Tries = max(a.tries(), a.Failures+1)
	verdict.Baseline = checks.SoFar(a.Baseline, nil).Baseline
	a.Verdict = &verdict
}

// awaitsTurn reports whether a has collided, and another attempt is now at work on the same files.
func (a *attempt) awaitsTurn() bool { return !a.member.team.turns.Free(a, a.Turn) }

// endTurn lets the others at the files that a had collided on.
func (tx *txn) endTurn(a *attempt) {
	if t := a.member.team; len(a.Turn) > 0 {
		t.turns.Release(a)
		t.turnEnded.notify()
		tx.admission.Recheck()
	}
}
