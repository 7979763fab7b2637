package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/runs"
)

// These refuse work whose check could never be run or passed, before any of it is queued.

// mayCheck returns why the caller cannot have a check run, if it cannot.
func (c *Call) mayCheck() error {
	if is := c.s.live().Driver.Isolation(); !is.Exec {
		why := cmp.Or(strings.Join(is.Notes, "; "), "its mode is "+is.Mode)
		return fmt.Errorf("a check runs only in a sandbox, never in-process, and this server has none that "+
			"runs commands (%s). navrad doctor says how to get one", why)
	}
	if !changes.RunsCommands(c.Grant()) {
		return errors.New("a check is a command, so it takes the operation exec and the tool exec_run, " +
			"which you were not granted: leave the check out")
	}
	return nil
}

// checkProcedure returns why the checks of a run by members cannot be run, if they cannot.
func (c *Call) checkProcedure(p store.Procedure, members []store.MemberSpec) error {
	if !runs.HasChecks(p) {
		return nil
	}
	if err := c.mayCheck(); err != nil {
		return err
	}
	return memberspec.CheckPlan(p.Plan, members)
}

func (t *team) memberSpecs() []store.MemberSpec {
	specs := make([]store.MemberSpec, len(t.members))
	for i, m := range t.members {
		specs[i] = m.MemberSpec
	}
	return specs
}
