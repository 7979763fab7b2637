package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"navrad/internal/config/project"
	"navrad/internal/gateway/tools"
	"navrad/internal/store"
	"navrad/supervisor/checks"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
)

// checkFlags are the flags of navrad run that make up a check.
type checkFlags struct {
	taskboard.Check
	timeout   time.Duration
	retries   int
	noProtect bool
	none      bool
	ofProject string // the check of navra.toml, if that may be used
	lineup    int    // how many models or agents are named
	tuning    string // one of the flags that were given to go with a check, if any was
}

func (f *checkFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Command, "check", "",
		"the shell `COMMAND` that must pass on the patch; it implies --write [that of navra.toml]")
	flags.BoolVar(&f.none, "no-check", false, "do not use the check of navra.toml, or of the team's file")
	flags.Var((*timeoutFlag)(&f.timeout), "check-timeout",
		fmt.Sprintf("stop each run of the check after this `DURATION` [%ds]", checks.DefaultTimeoutSecs))
	flags.StringArrayVar(&f.Protect, "protect", nil,
		"the check must also pass with the files of this `GLOB` as they were; repeatable "+
			"[test and runner files, and those that the check names]")
	flags.BoolVar(&f.noProtect, "no-protect", false, "let the patch change the tests")
	flags.IntVar(&f.retries, "retries", 0,
		fmt.Sprintf("give a failure back to the teammate up to `N` times [%d]", checks.DefaultRetries))
	flags.IntVar(&f.Candidates, "candidates", 0,
		"make `N` independent tries at once; the first to pass wins [one for each --model or --agent]")
	cmd.MarkFlagsMutuallyExclusive("protect", "no-protect")
	cmd.MarkFlagsMutuallyExclusive("check", "no-check")
}

// read fills in the Check's settings that were given as flags, and leaves the others unset.
func (f *checkFlags) read(given func(flag string) bool, lineup int) error {
	f.lineup = lineup
	if f.Command == taskboard.NoCheck {
		return errors.New("for no check, give --no-check")
	}
	for _, flag := range []string{"check-timeout", "protect", "no-protect", "retries", "candidates"} {
		if given(flag) {
			f.tuning = flag
		}
	}
	switch {
	case given("check") && strings.TrimSpace(f.Command) == "":
		return errors.New(`--check is empty: give the command that proves the work, such as "pytest -q"`)
	case given("check-timeout") && f.timeout < time.Second:
		return errors.New("give a --check-timeout of at least a second, such as 90s")
	case given("candidates") && f.Candidates < 1:
		return errors.New("give --candidates of at least 1")
	}
	f.TimeoutSecs = int(f.timeout.Round(time.Second).Seconds())
	if f.noProtect {
		f.Protect = []string{}
	}
	if given("retries") {
		f.Retries = &f.retries
	}
	if f.Command == "" {
		return nil // the daemon judges them with the checks that they go to
	}
	return checks.Validate(f.Check)
}

// useProject has the check of the folder's navra.toml stand in for --check. A team's file or a flow
// may have a check of its own, and need not write at all, so for those the daemon decides.
func (f *runFlags) useProject() error {
	if f.check.Command != "" || f.check.none {
		return nil
	}
	p, err := project.Load(cmp.Or(f.workspace, "."))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil
	case err != nil:
		return failure{err}
	case p.Check == "" || p.Check == taskboard.NoCheck:
		return nil
	}
	f.check.ofProject = p.Check
	if f.team+f.flow == "" {
		mustChange := f.write || f.tasks+f.branch+f.check.tuning != "" || f.check.lineup > 1
		f.check.Command, f.check.IfChanged = p.Check, !mustChange
	}
	return nil
}

// requireCheck refuses flags that go with a check, for work that has none.
func (f checkFlags) requireCheck() error {
	if f.tuning == "" {
		return nil
	}
	return fmt.Errorf("--%s goes with --check, or with a team, a flow or a list that has checks", f.tuning)
}

// layer returns top, with what it leaves unset taken from below. Failing both, each model or agent is a candidate.
func (f checkFlags) layer(top, below taskboard.Check) taskboard.Check {
	top.Command = cmp.Or(top.Command, below.Command)
	if top.Command == "" {
		return taskboard.Check{}
	}
	top.TimeoutSecs = cmp.Or(top.TimeoutSecs, below.TimeoutSecs)
	top.Retries = cmp.Or(top.Retries, below.Retries)
	top.IfChanged = top.IfChanged || below.IfChanged
	top.Candidates = cmp.Or(top.Candidates, below.Candidates)
	if top.Candidates == 0 && f.lineup > 1 {
		top.Candidates = f.lineup
	}
	if top.Protect == nil {
		top.Protect = below.Protect
	}
	return top
}

// applyCheckFlags gives the check to the one teammate of a solo run. Otherwise the flags lie over
// the team's check, and under each task's own.
func (f runFlags) applyCheckFlags(launch *tools.LaunchSpec) error {
	team := &launch.Team
	if f.plan && team.Plan != nil {
		return errors.New("that team has a plan of its own, so --plan would do nothing: leave it out")
	}
	if team.Command == "" && f.check.Command == "" && f.check.tuning != "" {
		team.Command = f.check.ofProject
	}
	team.Check = f.check.layer(f.check.Check, team.Check)
	if f.check.none {
		team.Check = taskboard.Check{}
	}
	if !runs.HasChecks(store.Procedure{Check: team.Check, Plan: team.Plan}) {
		if err := f.check.requireCheck(); err != nil {
			return err
		}
	}
	if f.solo {
		*team = team.Alone(launch.Objective, team.Check)
		return nil
	}
	for i, task := range team.Plan {
		if task.Command != "" {
			team.Plan[i].Check = f.check.layer(task.Check, f.check.Check)
		}
	}
	if f.check.none {
		team.Command = taskboard.NoCheck
	}
	return nil
}
