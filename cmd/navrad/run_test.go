package main

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"navrad/internal/config"
	"navrad/internal/config/recipe"
	"navrad/internal/gateway/tools"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

func TestCheckFlagsLieOverATeamsCheckAndUnderATasks(t *testing.T) {
	apply := func(flags checkFlags, team recipe.Team) string {
		launch := tools.LaunchSpec{Team: team}
		if err := (runFlags{check: flags}).applyCheckFlags(&launch); err != nil {
			return err.Error()
		}
		all := []taskboard.Check{launch.Team.Check}
		for _, task := range launch.Team.Plan {
			all = append(all, task.Check)
		}
		text, _ := json.Marshal(all)
		return string(text)
	}
	filed := taskboard.Check{Command: "old", Protect: []string{}, Retries: new(7), TimeoutSecs: 9}
	wantIn(t, apply(checkFlags{Check: taskboard.Check{Command: "new", Retries: new(0)}}, recipe.Team{Check: filed}),
		`[{"check":"new","check_timeout_secs":9,"protect":[],"retries":0}]`)

	retries := checkFlags{Check: taskboard.Check{Retries: new(5)}, tuning: "retries"}
	plan := []teamrun.Task{{Check: filed}, {Check: taskboard.Check{Command: "own"}}, {}}
	wantIn(t, apply(retries, recipe.Team{Plan: plan}),
		`[{},{"check":"old"`, `"retries":7},{"check":"own","retries":5},{}]`)
	wantIn(t, apply(retries, recipe.Team{Plan: plan[2:]}), "--retries goes with --check")
}

func TestABacklogsTokensGrowWithItsTasksUpToTheCeiling(t *testing.T) {
	for _, c := range []struct{ each, ceiling, tasks, want int }{
		{100, 1000, 1, 100}, {100, 1000, 10, 1000}, {100, 1050, 11, 1050}, {1e15, 1e15, 10_000, 1e15},
	} {
		in := invocation{cfg: new(config.Config), printer: printer{err: io.Discard}}
		in.cfg.Budget.MaxTokens, in.cfg.Budget.Ceiling.MaxTokens = c.each, c.ceiling
		var budget recipe.Budget
		runFlags{}.scaleTokens(in, &budget, c.tasks)
		runFlags{}.scaleTokens(in, &budget, 2) // a budget that is set stays
		if *budget.MaxTokens != c.want {
			t.Error(fmt.Sprintf("%+v", c), "gives", *budget.MaxTokens)
		}
	}
}
