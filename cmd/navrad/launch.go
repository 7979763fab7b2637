package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"navrad/internal/config/recipe"
	"navrad/internal/gateway/admin"
	"navrad/internal/gateway/tools"
	"navrad/supervisor/api"
)

// declareLaunchFlags declares the flags of every command that starts a run.
func (f *runFlags) declareLaunchFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.branch, "branch", "", "commit the work on a new git branch of this `NAME`, one commit a task")
	flags.BoolVarP(&f.detach, "detach", "d", false,
		"start the run, print its id and return; start a daemon that lasts if there is none")
	flags.StringArrayVar(&f.models, "model", nil,
		"the `NAME` of the model that does all the work; repeat it for candidates to take in turn "+
			"[each member's own, or auto]")
	flags.StringSliceVar(&f.agents, "agent", nil,
		"the `NAME` of a coding agent that does the work, such as claude-code or codex; "+
			"repeat it for candidates to take in turn [navra-agent]")
	flags.Var((*timeoutFlag)(&f.timeout), "timeout",
		"end the run after this `DURATION`, such as 90m or 2h [budget.ceiling.timeout_secs]")
	flags.IntVar(&f.maxTokens, "max-tokens", 0, "spend at most `N` tokens [budget.max_tokens, for each task of a list]")
	flags.Var((*costFlag)(&f.maxCost), "max-cost",
		"spend at most this `AMOUNT` of money in all, at the models' prices [budget.max_cost]")
	flags.BoolVarP(&f.yes, "yes", "y", false, "approve whatever asks for approval")
	flags.StringVar(&f.script, "script", "", "replace the models with a scripted one that replays `FILE`")
	cmd.MarkFlagsMutuallyExclusive("script", "model")
}

func (f runFlags) checkLaunchFlags(given func(flag string) bool) error {
	switch {
	case given("timeout") && f.timeout < time.Second:
		return errors.New("give a --timeout of at least a second, such as 90m")
	case given("max-tokens") && f.maxTokens < 1:
		return errors.New("give a --max-tokens of at least 1")
	case given("max-cost") && f.maxCost == 0:
		return errors.New("give a --max-cost above 0, such as 2.50")
	case given("agent") && len(f.agents) == 0, slices.Contains(f.agents, ""):
		return errors.New("--agent is empty: give a name such as claude-code")
	case given("branch") && f.branch == "":
		return errors.New("--branch is empty: give the name of a new branch")
	}
	return nil
}

// applyBudgetFlags lays the flags over the budget of a team's file.
func (f runFlags) applyBudgetFlags(budget *recipe.Budget) {
	if f.timeout > 0 {
		budget.TimeoutSecs = new(int(f.timeout.Round(time.Second).Seconds()))
	}
	if f.maxTokens > 0 {
		budget.MaxTokens = &f.maxTokens
	}
	if f.maxCost > 0 {
		budget.MaxCost = f.maxCost
	}
}

// launch starts a run, and follows it or detaches from it.
func (f runFlags) launch(in invocation, launch tools.LaunchSpec) (err error) {
	in.ctx = untilHangup(in.ctx)
	f.applyBudgetFlags(&launch.Team.Budget)
	launch.Models, launch.Agents, launch.Branch = f.models, f.agents, f.branch
	if err := f.checkBranch(in); err != nil {
		return err
	}
	h, err := f.host(in)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	err = errors.Join(f.awaitEarlierRun(in, h), f.setWorkspace(in, h, &launch))
	if in.ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	// Not to be cut short, or a team could be left that nobody knows to stop.
	started, err := admin.Launch.Call(context.WithoutCancel(in.ctx), h.socket, launch)
	if err != nil {
		return err
	}
	if launch.Upload == nil {
		in.note("Working in %s.", started.Workspace)
	}
	h.keep = true
	in = in.inSideDir(h.sideDir)
	h.describe(in)

	w := newWatcher(in, h, f.yes)
	w.seen.Run = api.Run{RunID: started.FlowID, Progress: started.Progress, Tasks: started.Nodes}
	w.seen.Branch = f.branch
	if f.detach {
		return w.detachAtOnce()
	}
	return w.followAndReport()
}
