package supervisor

import (
	"errors"
	"time"

	"navrad/internal/config"
	"navrad/supervisor/conversation"
	"navrad/supervisor/ending"
)

// These are the steps by which a modelCall is let go, made to wait or refused.

// admit reports whether the call may go now, and refuses it if it never will.
// It is tried again each time that the attempt changes.
func (c *modelCall) admit(tx *txn) (bool, error) {
	if err := c.checkCaller(tx); err != nil {
		return false, err
	}
	if c.attempt.try.settingUp() || !c.join(tx.now) {
		return false, nil
	}
	tx.markRunning(c.attempt)
	if c.attempt.Interrupt {
		return false, c.fail(tx, interrupted)
	}
	if c.holdIfPaused(tx) {
		tx.ledger.LeaveLine(c.reservation)
		return false, nil
	}
	// One call past the cap is allowed, for the summary.
	if c.attempt.Calls > c.attempt.member.team.Budget.MaxIterations {
		return false, c.fail(tx, ending.Unfinished(ending.MaxIterations))
	}
	c.addSteers(tx)
	if err := c.checkLocality(tx); err != nil {
		return false, err
	}
	if !c.awaitServer(tx) || !c.holdSlot(tx) || !c.mayOverlap(tx) {
		tx.ledger.LeaveLine(c.reservation)
		return false, nil
	}
	reserved, err := c.reserve(tx)
	if reserved {
		c.sending = true
		tx.admission.BeginCall(c.attempt)
	}
	return reserved, err
}

// mayOverlap reports whether the call may go beside those that its attempt is sending. They
// may use up its iterations, and it takes only a slot that no other attempt wants.
func (c *modelCall) mayOverlap(tx *txn) bool {
	a := c.attempt
	sending := tx.admission.Calls(a)
	slotIsFree := tx.admission.Slots() < tx.live().Config.Budget.MaxParallel
	return sending == 0 || slotIsFree && a.Calls+sending <= a.member.team.Budget.MaxIterations
}

// checkCaller refuses a call whose token has died, or whose attempt can have no model.
func (c *modelCall) checkCaller(tx *txn) error {
	a := c.attempt
	err := tx.checkStanding(c.caller)
	switch {
	case errors.Is(err, ErrClosing):
		return errAway
	case err != nil:
		return refusal(err.Error())
	case a.modelCalls.noModel != nil:
		a.conversation.Refuse(c.asked, a.asSender())
		return c.fail(tx, ending.Failure(ending.ModelError, a.modelCalls.noModel.Error()))
	}
	return nil
}

func (a *attempt) asSender() conversation.Sender {
	return conversation.Sender{Task: a.task, Try: a.Token.ID, Calls: a.Calls, LastCall: a.LastCall}
}

func (c *modelCall) joined() bool { return !c.askedAt.IsZero() }

// join makes the call a part of its conversation. It reports false while the attempt
// has all the calls that it may, or is being adopted and has no model yet.
func (c *modelCall) join(now time.Time) bool {
	a := c.attempt
	if c.joined() {
		return true
	}
	if a.modelCalls.model == nil || len(a.modelCalls.inFlight) >= maxCallsInFlight {
		return false
	}
	startsThread := a.conversation.Begin(c.asked, a.asSender())
	a.modelCalls.inFlight = append(a.modelCalls.inFlight, c)
	for _, call := range a.modelCalls.inFlight { // the others' threads may have become clear too
		call.reservation.SetSpender(a.conversation.SpenderOf(call.asked))
	}
	c.askedAt = now
	c.newBytes = c.asked.UnrecordedSize()
	if startsThread && c.asked.InMainThread() && a.job != nil && !a.job.TakesNotes {
		a.member.overhead = max(c.reservation.MaxPrompt()-len(a.task), 0)
	}
	return true
}

// holdIfPaused reports whether the teammate is paused. If so, the
// attempt gives up its slot, once its other calls have been answered.
func (c *modelCall) holdIfPaused(tx *txn) bool {
	a := c.attempt
	if !a.member.Paused {
		return a.state() == paused
	}
	if a.state() != paused && tx.admission.Calls(a) == 0 {
		tx.admission.ReleaseSlot(a)
		tx.move(a, paused)
	}
	c.leaveServer(tx)
	return true
}

// holdSlot reports whether the attempt holds a slot, and asks for one if it has none.
func (c *modelCall) holdSlot(tx *txn) bool {
	a := c.attempt
	if a.state() == waiting {
		tx.admission.RequestSlot(a)
	}
	return a.state() == running
}

// checkLocality moves the attempt off a remote model once its teammate holds data that must stay local.
func (c *modelCall) checkLocality(tx *txn) error {
	a := c.attempt
	if !a.modelCalls.model.Remote || a.member.locality() != config.Local {
		return nil
	}
	if err := tx.pinModel(a); err != nil {
		return c.fail(tx, ending.Failure(ending.ModelError, err.Error()))
	}
	return nil
}
