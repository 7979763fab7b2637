package supervisor

import (
	"context"
	"slices"

	"navrad/supervisor/admission"
)

// admit fills the free slots. It ends every txn, so nothing else need think of it.
func (tx *txn) admit() {
	live := tx.live()
	limits := admission.Limits{Slots: live.Config.Budget.MaxParallel, Sandboxes: live.Config.Server.MaxSandboxes}
	canStart := func(a *attempt, freeSandboxes int) bool {
		return freeSandboxes > sandboxesForSubteams(a, limits.Sandboxes) && !heldBack(a) && !awaitsDriver(a, live) &&
			!tx.awaitsModel(a)
	}
	for !tx.closing {
		a, ok := tx.admission.Next(limits, canStart)
		if !ok {
			return
		}
		switch a.state() {
		case queued:
			tx.start(a)
		case starting: // its check has been run on its base
			a.changed.notify()
		case waiting:
			tx.move(a, running)
		default: // it was paused or stopped after it asked for its slot back
			tx.admission.ReleaseSlot(a)
		}
	}
}

// heldBack reports whether a must wait: for its teammate to be resumed, for its resumed
// run to give it its job again, for its turn at some files, or for a teammate whose
// changes it builds on to finish what it had by then.
func heldBack(a *attempt) bool {
	// One that is being renewed is paused in its new sandbox, which keeps its conversation over a restart.
	if a.member.Paused && a.StartedAt.IsZero() || a.Job != "" && a.job == nil || a.awaitsTurn() {
		return true
	}
	return slices.ContainsFunc(a.member.sources, func(source *member) bool {
		return source.current() != nil && !source.current().QueuedAt.After(a.QueuedAt)
	})
}

// awaitsDriver reports whether a must wait for the configured driver: because the one
// that fills in starts nothing, or because a needs commands.
func awaitsDriver(a *attempt, live *Settings) bool {
	return live.Reconnecting && (a.needsCommands() || a.member.traits().Sandboxed && live.Driver.Isolation().Durable)
}

// sandboxesForSubteams is how many sandboxes a must leave free when it starts: one for
// each level of subteams that it may lead. Otherwise parents could take them all, and
// wait for children that can never start. Nearly every teammate may start a
// flow, so that reserves nothing, and is refused if no sandbox is free.
func sandboxesForSubteams(a *attempt, maxSandboxes int) int {
	if !a.grant.Allows("team_create", "") || !a.member.traits().Sandboxed {
		return 0
	}
	return a.member.team.levelsBelow(maxSandboxes)
}

// levelsBelow is how deep t's subteams may go. Each level keeps a sandbox alive.
func (t *team) levelsBelow(maxSandboxes int) int {
	return max(min(t.Budget.MaxDepth, maxSandboxes-t.depth-1), 0)
}

// markRunning notes that a's sandbox is up. Its agent may call before the driver returns.
func (tx *txn) markRunning(a *attempt) {
	if a.state() == starting {
		tx.move(a, running)
	}
}

// yield gives up a teammate's slot until its next model call, so that those it
// waits for can run. One with calls in flight is still using its slot, and yields once they have ended.
func (tx *txn) yield(c Caller) {
	a := c.attempt
	if a == nil {
		return
	}
	a.modelCalls.thenYield = a.modelCalls.busy()
	if a.modelCalls.thenYield {
		return
	}
	tx.markRunning(a)
	if a.state() == running {
		tx.admission.ReleaseSlot(a)
		tx.move(a, waiting)
	}
}

// releaseSlot lets others call models while an attempt that is starting waits for a command.
func (s *Supervisor) releaseSlot(a *attempt) {
	s.apply(func(tx *txn) {
		tx.admission.ReleaseSlot(a)
		a.work()[0].changed.notify()
	})
}

// regainSlot returns once an attempt that is starting holds a slot.
func (s *Supervisor) regainSlot(ctx context.Context, a *attempt) error {
	return s.await(ctx, &a.changed, func(tx *txn) (bool, error) {
		ready := tx.admission.HoldsSlot(a)
		if !ready && a.state() == starting {
			tx.admission.RequestSlot(a)
		}
		return ready, nil
	})
}
