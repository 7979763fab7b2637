package supervisor

import (
	"context"
	"fmt"
)

// The signals that a lead can send to a teammate's current attempt.
const (
	Pause     = "pause"
	Resume    = "resume"
	Interrupt = "interrupt"
	Terminate = "terminate"
)

// Signalled is a teammate's state just after a signal.
type Signalled struct {
	AgentID string `json:"agent_id"`
	Signal  string `json:"signal"`
	Status  string `json:"status"`
	Detail  string `json:"detail,omitempty"`
	Pending bool   `json:"pending"` // it takes effect when the current iteration ends
}

// Signal signals a working teammate. Access: LeadsOnly.
func (c *Call) Signal(ctx context.Context, name, signal string) (Signalled, error) {
	return change(ctx, c, func(tx *txn) (Signalled, error) {
		m, err := c.team.member(name, c.Reader)
		if err != nil {
			return Signalled{}, err
		}
		a := m.current()
		if a == nil {
			return Signalled{}, fmt.Errorf("%q is %s, and only a working teammate takes signals: see team_result, or send it a message", name, m.status())
		}
		pending := false
		switch signal {
		case Pause:
			a.pause, pending = true, a.state() != paused
			a.changed.flash()
		case Resume:
			if a.pause = false; a.state() == paused {
				tx.move(a, waiting)
			}
		case Interrupt:
			// Only an iteration that is under way has anything to finish.
			a.interrupt, pending = true, a.state() == running
			if a.changed.flash(); !pending {
				tx.stop(a, interrupted)
			}
		case Terminate:
			tx.stop(a, failure(reasonTerminated, "terminated by its lead"))
		default:
			return Signalled{}, fmt.Errorf("%q is not a signal: use pause, resume, interrupt or terminate", signal)
		}
		tx.emit(c.team, event("teammate.signalled", c.caller.Claims.Subject, m.Name, signal))
		return Signalled{AgentID: name, Signal: signal, Status: m.status(), Detail: m.detail(), Pending: pending}, nil
	})
}
