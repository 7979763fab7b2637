package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"navrad/internal/config/recipe"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/runs"
)

// CarryOn returns the request for a new team and run that start from the patch of one which has
// ended. With a message one teammate does that, under the earlier check. With none, the tasks that
// did not complete are run again. The budget's bounds that are not set are the earlier team's.
func (o Admin) CarryOn(ctx context.Context, id, message string, budget recipe.Budget) (LaunchRequest, error) {
	t, earlier, err := o.readEarlier(ctx, id)
	if err != nil {
		return LaunchRequest{}, err
	}
	launch := LaunchRequest{CarriesOn: true, Label: earlier.State.Label}
	b := &launch.Blueprint
	o.s.apply(func(*txn) {
		earlier.Members = t.memberSpecs()
		for _, m := range t.members {
			launch.Label = launch.Label.Join(m.Origin)
		}
		b.Name, b.Description = t.Name, t.Description
		b.Budget = recipe.Budget{
			MaxDepth: new(t.Budget.MaxDepth), MaxAgents: new(t.Budget.MaxAgents), MaxIterations: new(t.Budget.MaxIterations),
			MaxTokens: cmp.Or(budget.MaxTokens, new(t.budget().MaxTokens)), TimeoutSecs: budget.TimeoutSecs,
			MaxCost: cmp.Or(budget.MaxCost, t.budget().MaxCost),
		}
	})
	var next runs.Sequel
	if strings.TrimSpace(message) == "" {
		next, err = earlier.Retry()
	} else {
		next, err = earlier.Continue(message)
	}
	launch.Objective, launch.Merges = next.Objective, next.Merges
	b.Members, b.Procedure = next.Members, next.Procedure
	if err != nil || b.From == nil {
		return launch, err
	}
	flat, err := o.s.changes.Flatten(ctx, changes.Ref(b.From.Patch))
	if flat != "" {
		b.From = &store.From{Patch: string(flat), Unproven: b.From.Unproven}
		launch.Merges = nil
	}
	return launch, err
}

// readEarlier reads back a run that has ended, but for its Members, and also returns its team.
func (o Admin) readEarlier(ctx context.Context, id string) (*team, runs.Earlier, error) {
	c, r, err := o.findRun(id)
	if err != nil {
		return nil, runs.Earlier{}, err
	}
	snapshot, err := c.snapshotWithOutputs(ctx, r)
	if err != nil {
		return nil, runs.Earlier{}, err
	}
	if !snapshot.State.Status.Ended() {
		return nil, runs.Earlier{}, fmt.Errorf("%s has not ended: follow it with `navrad attach %[1]s`, "+
			"or reach its teammates with `navrad tell %[1]s`", r.Name)
	}
	merges, err := o.s.opts.Store.Merges(ctx, r.Number)
	return c.team, runs.Earlier{Run: snapshot.Run, Name: r.Name, Tasks: snapshot.Tasks, Merges: merges}, err
}
