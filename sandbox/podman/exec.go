package podman

import (
	"context"
	"errors"
	"fmt"

	"navrad/internal/runner"
	"navrad/sandbox"
)

// Exec has the container's first process run the command. Podman's own exec
// could not start in a container that had used up its process ids.
func (c *container) Exec(ctx context.Context, command sandbox.Command) (sandbox.Outcome, error) {
	if c.commands == nil {
		return sandbox.Outcome{}, sandbox.ErrNoExec
	}
	outcome, err := c.commands.Exec(ctx, command)
	if outcome.OutOfMemory {
		c.outlivedOOM.Store(true)
		c.oom.excuse()
	}
	if errors.Is(err, runner.ErrStuck) {
		err = errors.Join(err, c.signal(context.WithoutCancel(ctx), "KILL", sandbox.Killed))
	}
	if err != nil {
		return sandbox.Outcome{}, fmt.Errorf("run the command: %w", err)
	}
	return outcome, nil
}

// askToStop closes a runner.Host's stdin, since it heeds no signal: one from
// Podman would look the same as one from a command.
func (c *container) askToStop(ctx context.Context) error {
	if c.commands == nil {
		return c.signal(ctx, "TERM", sandbox.Stopped)
	}
	c.endedBy.CompareAndSwap(nil, new(sandbox.Stopped))
	return c.in.Close()
}
