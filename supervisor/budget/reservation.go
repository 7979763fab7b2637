package budget

import (
	"fmt"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

// Terms are what a call's cost depends on, besides its request.
type Terms struct {
	Model    string
	Price    config.Price
	MaxReply int

	// Remote says that the model may think unseen, and may go on when its caller has gone.
	Remote bool

	// Test is a request that is sent just before the call, and is paid for with it.
	Test *chat.Request
}

// Reservation is one model call's claim on its limits.
type Reservation struct {
	spender *Spender
	asked   chat.Request
	size    promptSize
	wake    func()

	waitsFor limitID // while it is in line

	// These are set once Ledger.Reserve has succeeded.
	terms       Terms
	prefix      counted // the spender's last call, if this one carries on from it
	plan        callPlan
	shortenedBy *Limit
	limits      []Limit
	held        tally
}

// NewReservation returns a claim for req that holds nothing yet. It reads all of req's
// text, and needs no lock. While the claim is in line, the Ledger calls wake whenever
// Reserve is worth trying again.
func NewReservation(s *Spender, req chat.Request, wake func()) *Reservation {
	return &Reservation{spender: s, asked: req, size: sizeOf(req), wake: wake}
}

// SetSpender moves r to another spender.
func (r *Reservation) SetSpender(s *Spender) { r.spender = s }

// MaxPrompt is the most tokens that the prompt, as it was asked, can have.
func (r *Reservation) MaxPrompt() int { return r.size.bound(counted{}) }

// Request is what to send. Its reply is capped, and it may ask for a last answer.
func (r *Reservation) Request() chat.Request { return r.plan.request }

// IsLastAnswer reports whether a limit makes this the spender's last call.
func (r *Reservation) IsLastAnswer() bool { return r.plan.lastFor != nil }

// Exhausted returns why the spender must stop after the call's reply, which may have been
// cut off at its cap. It returns nil if no limit is to blame.
func (r *Reservation) Exhausted(cutOff bool) error {
	if limit := r.plan.lastFor; limit != nil {
		return fmt.Errorf("it had not finished when too little was left of %s, so it was asked for what it had: %s",
			limit, limit.advice())
	}
	if limit := r.shortenedBy; limit != nil && cutOff {
		return fmt.Errorf("the reply was cut short by %s: %s", limit, limit.advice())
	}
	return nil
}

// RepeatedTokens is how many tokens at the prompt's start the model has just read.
func (r *Reservation) RepeatedTokens() int {
	if len(r.plan.request.Tools) != len(r.prefix.request.Tools) {
		return 0
	}
	return r.prefix.tokens
}
