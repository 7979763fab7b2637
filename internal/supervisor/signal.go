package supervisor

import (
	"context"
	"fmt"
	"slices"
)

// The signals that a lead can send to a teammate's attempts.
const (
	Pause     = "pause"
	Resume    = "resume"
	Interrupt = "interrupt"
	Terminate = "terminate"
)

// Signals lists them.
var Signals = []string{Pause, Resume, Interrupt, Terminate}

// Signalled is a teammate's state just after a signal.
type Signalled struct {
	AgentID string `json:"agent_id"`
	Signal  string `json:"signal"`
	Status  string `json:"status"`
	Detail  string `json:"detail,omitempty"`
	Pending bool   `json:"pending"` // it takes effect when the current iteration ends
}

// Signal signals a working teammate, in each of the tasks that it has under way. Access: LeadsOnly.
func (c *Call) Signal(ctx context.Context, name, signal string) (Signalled, error) {
	return change(ctx, c, func(tx *txn) (Signalled, error) {
		m, err := c.team.member(name, c.Reader)
		switch {
		case err != nil:
			return Signalled{}, err
		case !slices.Contains(Signals, signal):
			return Signalled{}, fmt.Errorf("%q is not a signal: use pause, resume, interrupt or terminate", signal)
		case m.current() == nil:
			return Signalled{}, fmt.Errorf("%q is %s, and only a working teammate takes signals: see team_result, or send it a message", name, m.status())
		case m.Blueprint != nil && signal != Terminate:
			return Signalled{}, fmt.Errorf("%q is a team, which can only be terminated: signal the members of its subteam, which team_status lists", name)
		}
		pending := false
		for _, a := range m.active() {
			pending = tx.signal(a, signal, c.caller) || pending
		}
		tx.emit(c.team, event("teammate.signalled", c.caller.Claims.Subject, m.Name, signal))
		return Signalled{AgentID: name, Signal: signal, Status: m.status(), Detail: m.detail(), Pending: pending}, nil
	})
}

func (tx *txn) signal(a *attempt, signal string, from Caller) (pending bool) {
	switch signal {
	case Pause:
		a.Pause, pending = true, a.state() != paused
	case Resume:
		if a.Pause = false; a.state() == paused {
			tx.move(a, waiting)
		}
	case Interrupt:
		// Only an iteration that is under way has anything to finish.
		if a.Interrupt, pending = true, a.state() == running; !pending {
			tx.stop(a, interrupted)
		}
	case Terminate:
		why := "terminated by its lead"
		if from.operator {
			why = "terminated by the operator"
		}
		tx.stop(a, failure(reasonTerminated, why))
	}
	tx.save(a.member.team, &a.Attempt)
	a.changed.flash()
	return pending
}
