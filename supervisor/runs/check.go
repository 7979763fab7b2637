package runs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"navrad/internal/store"
	"navrad/supervisor/checks"
	"navrad/supervisor/taskboard"
)

// FixJob is the ID of the job, and of its task, that makes a run's combined patch pass
// its check. No task of a plan can have it.
const FixJob = "(check)"

// HasChecks reports whether p, or any task of its plan, has a check.
func HasChecks(p store.Procedure) bool {
	return p.Check.Command != "" || slices.ContainsFunc(p.Plan, func(t taskboard.Task) bool { return t.Command != "" })
}

// CheckOf returns the check of one of r's tasks, and its baseline if that is known. A backlog's
// tasks take the run's settings where they have none. If they can be checked, they take its
// command too, provided that this guards each merge, and so passes on every head.
func (r *Run) CheckOf(task taskboard.Task, checkable bool) (check taskboard.Check, baseline *taskboard.Verdict) {
	check = task.Check
	switch {
	case task.ID == FixJob:
		return check, r.Baseline
	case !r.Backlog || !checkable:
		return check, nil
	case check.Command == "" && r.Gated():
		check.Command = r.Check.Command
		baseline = r.Baseline
	}
	check.TimeoutSecs = cmp.Or(check.TimeoutSecs, r.Check.TimeoutSecs)
	check.Retries = cmp.Or(check.Retries, r.Check.Retries)
	check.Candidates = cmp.Or(check.Candidates, r.Check.Candidates)
	if check.Protect == nil {
		check.Protect = r.Check.Protect
	}
	if check.Command == "" {
		check.Candidates = 0
	}
	return check, baseline
}

// ValidateChecks returns an error that names what is wrong with p's check, and with the first task's that is wrong.
func ValidateChecks(p store.Procedure) error {
	err := checks.Validate(p.Check)
	if p.Solo && p.Check.Command != "" {
		err = errors.New("the check of a solo run belongs to its task")
	}
	if err == nil && !p.Backlog && checks.Candidates(p.Check) > 1 && checks.Retries(p.Check) == 0 {
		err = errors.New("a run's candidates work on a failure of its check, so with retries 0 they would do nothing: " +
			"raise retries, or leave candidates out")
	}
	most := checks.Candidates(p.Check)
	for i, task := range p.Plan {
		if p.Backlog {
			task.Command = cmp.Or(task.Command, p.Check.Command)
		}
		if taskErr := checks.Validate(task.Check); taskErr != nil {
			return errors.Join(err, fmt.Errorf("task %d of the plan: %w", i+1, taskErr))
		}
		most = max(most, checks.Candidates(task.Check))
	}
	tooMany := func(what string, named []string) error {
		if len(named) <= most {
			return nil
		}
		return fmt.Errorf("%d %s are named, but only candidates take them in turn, and there "+
			"are %d: give a check and as many candidates, or name fewer", len(named), what, most)
	}
	return errors.Join(err, tooMany("models", p.Models), tooMany("agents", p.Agents))
}

// showVerdict returns v as a reader may see it, who may or may not read the text beside it.
func showVerdict(v *taskboard.Verdict, admitted bool) *taskboard.Verdict {
	if admitted {
		return v
	}
	return checks.WithoutText(v)
}
