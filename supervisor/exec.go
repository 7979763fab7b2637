package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"navrad/internal/workspace/worktree"
	"navrad/sandbox"
	"navrad/supervisor/changes"
	"navrad/supervisor/sandboxes"
)

// Tree returns the caller's private workspace. Access: Anyone.
func (c *Call) Tree() (*worktree.Tree, error) {
	if w := c.privateWorkspace(); w != nil {
		return w.Tree(), nil
	}
	return nil, errors.New("only a teammate changes files, in a private copy of the workspace: " +
		"add one with this operation, and read its work with team_diff")
}

func (c *Call) privateWorkspace() (w *changes.Workspace) {
	if a := c.caller.attempt; a != nil && a.member.team == c.team {
		c.s.apply(func(*txn) { w = a.try.workspace })
	}
	return w
}

// Author is the name under which the caller commits.
func (c *Call) Author() string { return c.name() }

// HasCommands reports whether this server's sandboxes run commands.
func (c *Call) HasCommands() bool { return c.s.live().Driver.Isolation().Exec }

// Exec runs a command in the caller's own sandbox. Access: Anyone.
func (c *Call) Exec(ctx context.Context, command sandbox.Command) (sandbox.Outcome, error) {
	a := c.caller.attempt
	w := c.privateWorkspace()
	if w == nil {
		return sandbox.Outcome{}, errors.New(
			"only a teammate runs commands, in its own sandbox: add one with the operation exec")
	}
	var box sandbox.Sandbox
	var alive context.Context
	// An agent can call before its driver has returned.
	err := c.s.await(ctx, &a.changed, func(tx *txn) (bool, error) {
		box = a.sandbox()
		alive = a.try.alive
		command.Egress = a.try.egress.Egress()
		isolation := a.try.settings.Driver.Isolation()
		return box != nil, cmp.Or(tx.checkStanding(c.caller), sandboxes.MayRunCommands(a.member.holds(), isolation))
	})
	if err != nil {
		return sandbox.Outcome{}, err
	}
	// A command that will be asked for again is not stopped by a dropped connection.
	command.ID = c.ID
	if c.ID != "" {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(alive, cancel)()
	outcome, err := box.Exec(ctx, command)
	if errors.Is(err, sandbox.ErrDetached) {
		return outcome, ErrClosing
	}
	if err != nil {
		return outcome, fmt.Errorf("the command did not run to its end: %w", err)
	}
	end, tooLarge := w.CheckSize(alive)
	if tooLarge {
		c.s.apply(func(tx *txn) { tx.stop(a, end) })
		return outcome, end.Err()
	}
	return outcome, nil
}
