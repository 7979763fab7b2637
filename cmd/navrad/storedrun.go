package main

import (
	"context"
	"errors"
	"fmt"

	"navrad/internal/gateway/admin"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
)

// inspectRun returns all of a run, with the daemon up or down.
func inspectRun(in invocation, id string) (api.Run, error) {
	seen, err := admin.Inspect.Call(in.ctx, in.adminSocket(), api.Target{Run: id})
	if isDaemonDown(err) {
		return readStoredRun(in, id, runs.InspectStored)
	} else if err != nil {
		return api.Run{}, err
	}
	return *seen.Run, nil
}

// readStoredRun reads a run from the state folder, which it does not make if there is none.
func readStoredRun(
	in invocation, id string, read func(context.Context, *store.Store, string) (api.Run, error),
) (run api.Run, err error) {
	if in.state().IsUnused() {
		return run, fmt.Errorf("%w %q: navrad is not running, and %s holds no runs",
			runs.ErrNoRun, id, in.state())
	}
	err = withState(func(in invocation, registry leads.Registry) (err error) {
		run, err = read(in.ctx, registry.Store, id)
		return err
	})(in)
	return run, err
}

// isDaemonDown reports whether an error is the daemon's absence, and not its answer.
func isDaemonDown(err error) bool {
	return errors.Is(err, admin.ErrDown) || errors.Is(err, admin.ErrInterrupted)
}
