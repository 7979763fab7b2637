package supervisor

import (
	"context"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/egress"
	"navrad/internal/store"
)

// openEgress returns the way out for the commands of a try that a is about to begin or resume.
// It is nil unless the teammate's image lists hosts. txn.taint keeps it up with the label.
func (s *Supervisor) openEgress(a *attempt, settings *Settings) *egress.Pass {
	m, image := a.member, a.image(settings)
	return s.opts.Egress.Open(egress.Grant{
		Hosts: settings.Config.Images[image].AgentEgress, Key: config.ImageKey(image, "agent_egress"),
		Team: a.Token.Team, Actor: a.Token.Subject, Holds: m.holds(),
		BeforeFetch: func(ctx context.Context) error { return s.distrust(ctx, m) },
	})
}

// distrust returns once m is Untrusted on disk, as it must be before it gets anything from outside.
func (s *Supervisor) distrust(ctx context.Context, m *member) error {
	s.apply(func(tx *txn) { tx.taint(m, ifc.Label{Integrity: ifc.Untrusted}) })
	var commit store.Commit // known only once the txn that raised it has ended
	s.apply(func(*txn) { commit = m.raised })
	return s.opts.Store.Wait(ctx, commit)
}

// EgressRefusal tells which hosts the caller's commands were refused since it last asked, or is "".
func (c *Call) EgressRefusal() string {
	var pass *egress.Pass
	if a := c.caller.attempt; a != nil {
		c.s.apply(func(*txn) { pass = a.try.egress })
	}
	return pass.Refusal()
}
