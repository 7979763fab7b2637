package supervisor

import (
	"context"
	"errors"
	"fmt"

	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/token"
)

// ErrAttemptEnded means that a teammate's token has died with its attempt.
var ErrAttemptEnded = errors.New("the token's attempt has ended")

// Caller is the holder of a verified token: a lead, or a teammate at work.
type Caller struct {
	Claims   token.Claims // with only the tools that it may call itself
	passesOn *token.Grant // all of its grant, if that is more
	attempt  *attempt     // nil for a lead
	pace     pace
	quota    *store.Quota    // nil for a lead
	alive    context.Context // a teammate's, until its token dies
	operator bool
}

// Identify returns the Caller behind verified claims.
func (s *Supervisor) Identify(claims token.Claims) (Caller, error) {
	c := Caller{Claims: claims}
	if claims.Team == "" {
		return c, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.attempt = s.byToken[claims.ID]
	if c.attempt == nil {
		return Caller{}, ErrAttemptEnded
	}
	c.pace, c.quota = c.attempt.try.pace, c.attempt.try.quota
	c.alive = c.attempt.try.alive
	if c.attempt.agent() != "" {
		c.Claims.Grant = withoutWorkspaceTools(claims.Grant)
		c.passesOn = &claims.Grant
	}
	return c, nil
}

// Identity is the same for all of a teammate's attempts, and differs between callers.
func (c Caller) Identity() string {
	if c.attempt == nil {
		return c.Claims.ID
	}
	return c.attempt.member.identity()
}

// Scope is like Identity, but new with each of a teammate's attempts.
func (c Caller) Scope() string {
	if c.attempt == nil {
		return c.Identity()
	}
	return fmt.Sprintf("%s/%d", c.Identity(), c.attempt.Number)
}

// Attempt returns the attempt of a teammate that is calling, and false for a lead.
func (c Caller) Attempt() (store.AttemptID, bool) {
	if c.attempt == nil {
		return store.AttemptID{}, false
	}
	return c.attempt.AttemptID, true
}

func (c Caller) member() *member {
	if c.attempt == nil {
		return nil
	}
	return c.attempt.member
}

// leads reports whether c leads t or a team above it.
func (c Caller) leads(t *team) bool {
	if c.attempt == nil {
		return c.operator || t.account.Lead == c.Claims.ID
	}
	for above := range t.lineage() {
		if above.lead == c.attempt.member {
			return true
		}
	}
	return false
}

// checkStanding is how a txn learns that c lost its standing after it was identified.
func (tx *txn) checkStanding(c Caller) error {
	switch {
	case c.attempt != nil && tx.byToken[c.Claims.ID] == nil:
		return ErrAttemptEnded
	case c.attempt == nil && tx.accountOf(c.Claims.ID).revoked:
		return leads.ErrRevoked
	case tx.closing:
		return ErrClosing
	}
	return nil
}
