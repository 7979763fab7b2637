package memberspec

import (
	"errors"
	"fmt"
	"slices"

	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/taskboard"
)

// CanBeChecked returns why a teammate's own work cannot have a check, if it cannot.
func CanBeChecked(spec store.MemberSpec) error {
	switch {
	case spec.Blueprint != nil:
		return errors.New("it is a team, so a failure could go back to nobody: " +
			"put the check in that team's own file, or on the run")
	case !changes.Writes(spec.Grant()):
		return errors.New("it cannot change files, so it has no patch to check: " +
			"give it the operations write and edit, or leave the check out")
	}
	return nil
}

// AssignChecked returns plan with each task that has a check and no member given,
// in turn, to one whose work can be checked.
func AssignChecked(plan []taskboard.Task, members []store.MemberSpec) []taskboard.Task {
	able := slices.DeleteFunc(slices.Clone(members), func(spec store.MemberSpec) bool {
		return CanBeChecked(spec) != nil
	})
	if len(able) == 0 || len(able) == len(members) {
		return plan
	}
	plan = slices.Clone(plan)
	for i, task := range plan {
		if task.Command != "" && task.Member == "" {
			plan[i].Member = able[i%len(able)].Name
		}
	}
	return plan
}

// CheckPlan returns why members could not pass the checks of a run with a plan, which may be empty, if they could not.
func CheckPlan(plan []taskboard.Task, members []store.MemberSpec) error {
	writes := func(spec store.MemberSpec) bool { return changes.Writes(spec.Grant()) }
	if !slices.ContainsFunc(members, writes) {
		return errors.New("no teammate can change files, so there would be no patch to check: " +
			"give one the operations write and edit, or leave the check out")
	}
	for i, task := range plan {
		at := slices.IndexFunc(members, func(spec store.MemberSpec) bool { return spec.Name == task.Member })
		if at < 0 || task.Command == "" {
			continue
		}
		if err := CanBeChecked(members[at]); err != nil {
			return fmt.Errorf("task %d of the plan has a check, and is for %q, but %w", i+1, task.Member, err)
		}
	}
	return nil
}
