package supervisor

import (
	"context"
	"fmt"
	"slices"

	"navrad/supervisor/api"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
)

// findRun takes a run's ID, or a team's for its latest. It also returns the operator's Call in its team.
func (o Admin) findRun(id string) (*Call, *runs.Run, error) {
	name := id
	o.s.apply(func(tx *txn) {
		if t := tx.teams[id]; t != nil && t.run != nil {
			name = t.run.Name
		}
	})
	r, t := o.s.lookUpRun(name)
	if r == nil {
		return nil, nil, runs.NotFound(id)
	}
	return o.callIn(t), r, nil
}

// Watch follows a run.
func (o Admin) Watch(ctx context.Context, req api.WatchRequest) (api.RunWatch, error) {
	c, r, err := o.findRun(req.Run)
	if err != nil {
		return api.RunWatch{}, err
	}
	waitCtx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()
	_ = o.s.await(waitCtx, &c.team.changed, func(*txn) (bool, error) {
		return r.Revision() > req.After || !r.Open(), nil
	})

	watch, _, err := c.watchRun(ctx, r, req.Since)
	if err != nil {
		return watch, err
	}
	isolation := o.s.live().Driver.Isolation()
	watch.Mode, watch.Warnings = isolation.Mode, isolation.Notes
	o.s.apply(func(tx *txn) {
		watch.Questions = c.questionsTo(tx, c.team)
		for _, t := range c.team.openTree() {
			watch.Pending = append(watch.Pending, t.run.Pending()...)
		}
		for _, m := range c.team.staff() {
			if name := memberStatus(m, isolation).Model; name != auto && !slices.Contains(watch.Models, name) {
				watch.Models = append(watch.Models, name)
			}
		}
	})
	return watch, nil
}

// watchRun shows r with the tasks that have moved since a cursor, or with all if that cannot be told.
// The snapshot has the same tasks.
func (c *Call) watchRun(
	ctx context.Context, r *runs.Run, since api.Cursor,
) (watch api.RunWatch, snapshot runs.Snapshot, err error) {
	var moved []taskboard.Entry
	var one string // a snapshot of a single task copies no other
	c.s.apply(func(*txn) {
		watch.Revision, watch.Cursor = r.Revision(), r.Cursor()
		moved, watch.Changes = r.TasksSince(since)
		if watch.Changes && len(r.Tasks()) > 0 {
			one = r.Tasks()[0].ID
		}
	})
	snapshot, err = c.snapshotRun(ctx, r, one)
	switch {
	case err != nil:
		return watch, snapshot, err
	case watch.Changes && snapshot.State.Status.Ended():
		return c.watchRun(ctx, r, api.Cursor{})
	case watch.Changes:
		snapshot.Tasks = moved
	}
	watch.Run, watch.Synthesizes = c.showRun(snapshot, noOutputs), snapshot.Synthesizes()
	return watch, snapshot, nil
}

// inspectRun is Inspect for a run.
func (o Admin) inspectRun(ctx context.Context, target api.Target) (api.Inspection, error) {
	c, r, err := o.findRun(target.Run)
	if err != nil {
		return api.Inspection{}, err
	}
	snapshot, err := c.snapshotWithOutputs(ctx, r)
	if err != nil {
		return api.Inspection{}, err
	}
	view := c.showRun(snapshot, allOutputs)
	return api.Inspection{Run: &view}, o.audit(ctx, c.team, "operator.read", target)
}

// releaseRun is Release for a run's answer, with its tasks and their outputs.
func (o Admin) releaseRun(ctx context.Context, target api.Target) (api.Target, error) {
	c, r, err := o.findRun(target.Run)
	if err != nil {
		return target, err
	}
	snapshot, err := c.snapshotRun(ctx, r, "")
	if err != nil {
		return target, err
	}
	if !snapshot.State.Status.Ended() {
		return target, fmt.Errorf("%s has not ended: wait for its answer", r.Name)
	}
	snapshot.Released = true
	target.Team = c.team.id
	return change(ctx, c, func(tx *txn) (api.Target, error) {
		r.Released = true
		tx.write(c.team, snapshot.Run)
		tx.emit(c.team, event("operator.released", operator, "", target.String()))
		return target, nil
	})
}
