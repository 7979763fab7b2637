package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"navrad/internal/gateway/admin"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// report prints what came of a run that has ended, and makes its branch. Its error decides the exit code.
func (w *watcher) report(run api.Run) (err error) {
	w.ctx = context.WithoutCancel(w.ctx)
	if w.json {
		run, err = inspectRun(w.invocation, run.RunID)
		if err != nil {
			return err
		}
	}
	answer := run.Output
	if run.Backlog {
		answer = w.backlogReport(run)
	}
	err = w.show(run, answer)
	w.noteVerdicts(run)
	// A side folder can go if it holds nothing to take or to carry on from.
	w.host.keep = w.offerTaskPatches(run) || run.FilesChanged > 0 || run.Backlog
	w.offerPatch(run)
	return errors.Join(cmp.Or(err, failedChecks(run), shortfall(run)), w.finishBranch(run))
}

// shortfall is the error of a run that did not do all of its work.
func shortfall(run api.Run) error {
	missed := len(missedTasks(run))
	switch {
	case run.Status == teamrun.Failed:
		return fmt.Errorf("%s failed: %s", run.RunID, run.Error)
	case run.Backlog && missed > 0:
		return fmt.Errorf("%s is partial: it lacks %d of %s", run.RunID, missed, countTasks(len(run.Tasks)))
	case run.Status != teamrun.Partial:
		return nil
	case missed == 0:
		return errors.New("the patch is partial: see the notes")
	}
	return fmt.Errorf("the answer is partial: %d of %d tasks failed or were blocked", missed, len(run.Tasks))
}

// offerPatch says how to get at what a run changed.
func (in invocation) offerPatch(run api.Run) {
	if run.FilesChanged == 0 {
		if run.Backlog || run.Branch != "" {
			in.note("\nNo file was changed.")
		}
		return
	}
	if run.Branch != "" && whyNoBranch(run) == "" { // the branch is the way to take it
		in.note("\nFiles changed: %d. Read the patch with %s.", run.FilesChanged, in.hint("diff", run.RunID))
		return
	}
	apply := run.RunID
	if run.Status == teamrun.Failed {
		apply += " --unfinished"
	}
	in.note("\nFiles changed: %d. Read the patch with %s, and take it with %s.",
		run.FilesChanged, in.hint("diff", run.RunID), in.hint("apply", apply))
}

// offerTaskPatches says how to get at the changes that the run's patch lacks, and reports whether there may be any.
func (w *watcher) offerTaskPatches(run api.Run) (kept bool) {
	if len(run.Tasks) == 1 && run.FilesChanged > 0 && !run.Backlog {
		return false // the run's patch is its only task's
	}
	if run.Backlog { // whose report has the rest, in fewer lines
		kept = slices.ContainsFunc(run.Tasks, func(t api.TaskStatus) bool { return !t.Merged && t.FilesChanged > 0 })
		if kept {
			w.note("Changes that were not merged are kept apart. Read them with %s.",
				w.hint("diff", run.RunID+" --task ID"))
		}
		return kept
	}
	for _, t := range run.Tasks {
		operands := changes.Operands(store.PatchQuery{Of: run.RunID, Task: t.ID})
		apart, err := w.hasUnmergedChanges(run, t)
		switch {
		case err != nil:
			w.note("The changes of %s are kept apart, and cannot be applied as they are. %s says why.",
				t.ID, w.hint("diff", operands))
		case apart:
			w.note("The changes of %s are kept apart. Read them with %s, and take them with %s.",
				t.ID, w.hint("diff", operands), w.hint("apply", operands+" --unfinished"))
		}
		kept = kept || apart || err != nil
	}
	return kept
}

// hasUnmergedChanges reports whether a task has changes that the run's patch lacks. With an error, it may have.
func (in invocation) hasUnmergedChanges(run api.Run, t api.TaskStatus) (bool, error) {
	combined := t.Status == taskboard.Completed && (run.FilesChanged > 0 || run.Status == teamrun.Completed)
	// A task that was stopped may have been slower to end than its run.
	if combined || !t.HasPatch && (t.Cause != taskboard.Stopped || t.TokensUsed == 0 && t.ElapsedSecs == 0) {
		return false, nil
	}
	query := store.PatchQuery{Of: run.RunID, Task: t.ID}
	diff, err := admin.Diff.Call(in.ctx, in.adminSocket(), query)
	if !isDaemonDown(err) {
		return len(diff.Files) > 0, err
	}
	in.err = io.Discard // the patch's notes are for whoever reads it
	export, err := fetchPatch(in, changes.ExportRequest{PatchQuery: query})
	return len(export.Files) > 0, err
}
