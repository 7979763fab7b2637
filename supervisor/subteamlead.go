package supervisor

import (
	"context"

	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/executor"
)

// subteamLead is the executor.Lead of one try.
type subteamLead struct {
	s      *Supervisor
	alive  context.Context // the try's
	caller Caller
}

func (l subteamLead) Launch(ctx context.Context, blueprint store.Blueprint) (runID string, err error) {
	ctx, cancel := l.s.untilClose(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	a := l.caller.attempt
	task, err := l.s.opts.Store.Text(a.AttemptID, store.Task)
	if err != nil {
		return "", err
	}
	c, err := l.s.Begin(ctx, l.caller, "", Anyone)
	if err != nil {
		return "", err
	}
	// After a restart it may have its subteam already, but must wait to be given its job again.
	err = l.s.await(ctx, &a.changed, func(*txn) (bool, error) {
		if len(a.subteams) > 0 {
			runID = a.subteams[0].run.Name
		}
		return a.Job == "" || a.job != nil, nil
	})
	if err != nil || runID != "" {
		return runID, err
	}
	flow, err := c.Launch(ctx, LaunchRequest{Blueprint: blueprint, Objective: task})
	if err := c.End(context.WithoutCancel(ctx)); err != nil {
		return "", err
	}
	return flow.FlowID, err
}

func (l subteamLead) Await(ctx context.Context, runID string) (executor.RunResult, error) {
	c, err := l.s.Begin(ctx, l.caller, "", Anyone)
	if err != nil {
		return executor.RunResult{}, err
	}
	var flow api.Flow
	for err == nil && !flow.Status.Ended() {
		flow, err = c.Flow(ctx, FlowRequest{ID: runID, Wait: MaxBlock})
	}
	ctx = context.WithoutCancel(ctx)
	if err := c.End(ctx); err != nil {
		return executor.RunResult{}, err
	}
	if err != nil {
		return executor.RunResult{}, err
	}
	result := executor.RunResult{Status: flow.Status, Output: flow.Output, Error: flow.Error}
	if r, _ := l.s.lookUpRun(runID); r != nil {
		record, _ := l.s.opts.Store.Run(ctx, r.Number) // it has just been read
		result.WorkspaceID, result.PatchDigest = record.WorkspaceID, record.PatchDigest
		result.FilesChanged = record.FilesChanged
		if !flow.Withheld && flow.Output == "" { // it may be too long for a Flow
			result.Output = record.State.Output
		}
	}
	return result, nil
}
