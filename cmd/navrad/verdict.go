package main

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"navrad/supervisor/api"
	"navrad/supervisor/taskboard"
)

// checkFailure is the error of a run in which a check did not pass.
type checkFailure struct{ error }

// verdictsOf returns the verdicts of a run's tasks and then its own, each with the name of what it judged.
func verdictsOf(run api.Run) iter.Seq2[string, taskboard.Verdict] {
	return func(yield func(string, taskboard.Verdict) bool) {
		isTasksOwn := len(run.Tasks) == 1 && run.Check != nil && !run.Backlog
		for _, t := range run.Tasks {
			if t.Check != nil && !isTasksOwn && !yield("task "+t.ID, *t.Check) {
				return
			}
		}
		if run.Check != nil {
			yield(run.RunID, *run.Check)
		}
	}
}

// noteVerdicts says what came of a run's checks. Those of a backlog's tasks are rows of its report.
func (in invocation) noteVerdicts(run api.Run) {
	if run.Backlog {
		run.Tasks = nil
	}
	for of, verdict := range verdictsOf(run) {
		in.note("\n%s", describeVerdict(of, verdict))
	}
	if run.Check != nil && run.Check.Status == taskboard.CheckError && len(in.cfg.Images) == 0 {
		in.note("Your config has no image yet. `navrad init` adds the one that this project needs, " +
			"and `navrad image add tools --host` adds this machine's own programs.")
	}
}

// failedChecks returns a checkFailure if any of a run's checks did not pass.
func failedChecks(run api.Run) error {
	var failed []string
	for of, verdict := range verdictsOf(run) {
		if !verdict.Passed() {
			failed = append(failed, of)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	why := "there is no patch that passed the check of " + someOf(failed)
	if run.Error != "" {
		why += ": " + withoutNote(run.Error, run.Check)
	}
	return checkFailure{errors.New(why)}
}

// withoutNote takes from an error the note of its verdict, which describeVerdict gives beside the output.
func withoutNote(text string, v *taskboard.Verdict) string {
	if v == nil || v.Note == "" {
		return text
	}
	return strings.TrimSuffix(text, ": "+v.Note)
}

func describeVerdict(of string, v taskboard.Verdict) string {
	var lines []string
	switch {
	case v.Passed():
		lines = append(lines, fmt.Sprintf("The check of %s passed, on try %d: %s", of, v.Tries, v.Command))
	case v.Status == "":
		lines = append(lines, fmt.Sprintf("The check of %s was not run: %s", of, v.Command))
	default:
		lines = append(lines, fmt.Sprintf("The check of %s did not pass (%s): %s", of, v.Status, v.Command))
		for line := range strings.Lines(v.Output) {
			lines = append(lines, "  | "+strings.TrimSuffix(line, "\n"))
		}
	}
	if v.Note != "" {
		lines = append(lines, "Note: "+v.Note+".")
	}
	if len(v.ProtectedChanged) > 0 {
		lines = append(lines, "The patch touches protected files: "+strings.Join(v.ProtectedChanged, ", ")+".")
	}
	if v.Status == taskboard.TestsChanged {
		lines = append(lines, "If those files are meant to change, name others with --protect, or give --no-protect.")
	}
	return strings.Join(lines, "\n")
}
