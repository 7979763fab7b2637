package supervisor

import (
	"context"
	"strings"
	"time"

	"navrad/internal/egress"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/executor"
	"navrad/supervisor/setup"
	"navrad/token"
)

// try is one go at an attempt: the executor's part, and what the supervisor keeps beside
// it. An attempt gets a new one, with a new token and sandbox, each time it is admitted.
type try struct {
	executor.Try
	settings *Settings // as they were when it began
	adopted  bool      // an earlier daemon started it

	alive context.Context    // ends when its token dies
	kill  context.CancelFunc // ends alive
	pace  pace               // of its token's requests
	quota *store.Quota       // of what they, and its result, put in the store

	egress *egress.Pass // its commands' way out; nil if they have none

	checker *checks.Checker // if the attempt has a check; only its own goroutine uses it
	spare   *spareWorkspace // if it took a spare that has one; likewise

	// These change under the lock.
	workspace *changes.Workspace // its private one, until that is captured
	ending    ending.Ending      // once it is stopping

	environment *setup.Environment // until its set-up is finished
}

func (m *member) traits() executor.Traits { return executor.For(m.Blueprint).Traits() }

// start begins a try of an attempt that has been admitted.
func (tx *txn) start(a *attempt) {
	isolation := tx.live().Driver.Isolation()
	if a.needsCommands() && !isolation.Exec {
		// It was taken on under another driver.
		why := "it needs commands, which cannot be run: " + strings.Join(isolation.Notes, "; ")
		tx.stop(a, ending.Failure(ending.Crashed, why))
		return
	}
	a.member.team.turns.Take(a, a.Turn)
	a.offerGivingUp()
	claims, err := a.upcomingToken(tx.now)
	if err != nil {
		tx.stop(a, ending.Failure(ending.Crashed, "mint a token: "+err.Error()))
		return
	}
	a.Token = claims
	a.nextToken = nil
	a.try = tx.newTry(a, false)
	placement := a.try.Placement()
	a.Sandbox, a.Mode, a.Limits = placement.SandboxID, placement.Mode, isolation.Limits
	if a.StartedAt.IsZero() {
		a.StartedAt = tx.now
		tx.opts.Metrics.QueueWait.Observe(tx.now.Sub(a.QueuedAt).Seconds())
	}
	tx.taint(a.member, a.Label)
	tx.move(a, starting)
	tx.activate(a)
}

// newTry returns a try with a's token: a new try, or the one that a's record describes.
func (s *Supervisor) newTry(a *attempt, adopted bool) *try {
	live := s.live()
	chosen := a.executor()
	perSec := live.Config.Server.TeammateRequestsPerSec
	t := &try{
		settings: live, adopted: adopted, pace: newPace(perSec), quota: store.NewQuota(),
	}
	if chosen.Traits().Sandboxed {
		t.egress = s.openEgress(a, live)
		t.alive, t.kill = context.WithDeadline(context.Background(), a.Token.ExpiresAt)
	} else {
		t.alive, t.kill = context.WithCancel(context.Background())
	}
	setup := executor.Setup{
		Token: a.Token, Commands: changes.RunsCommands(a.grant), Egress: t.egress.Egress(), Remedy: a.retryHint(),
		Config: live.Config, Key: s.opts.Key, Pool: s.pool, Metrics: s.opts.Metrics,
		Lead: subteamLead{s: s, alive: t.alive, caller: Caller{Claims: a.Token, attempt: a}},
	}
	if adopted {
		t.Try = chosen.RestoreTry(setup, a.Sandbox)
	} else {
		t.Try = chosen.NewTry(setup)
	}
	return t
}

// activate makes the token of a's try valid, and sets the try going.
func (tx *txn) activate(a *attempt) {
	s, t := tx.Supervisor, a.try
	tx.byToken[a.Token.ID] = a
	sandboxed := a.member.traits().Sandboxed
	if sandboxed {
		tx.admission.AddSandbox()
	}
	tx.spawn(a.member.team, func() {
		s.runTry(a, t)
		if sandboxed {
			s.apply(func(tx *txn) { tx.admission.RemoveSandbox() })
		}
	})
}

// spawn runs work in a goroutine, for which Close and t's shutdown both wait.
func (tx *txn) spawn(t *team, work func()) {
	count := func(n int) {
		for above := range t.lineage() {
			above.busy += n
			above.changed.notify()
		}
	}
	count(1)
	s := tx.Supervisor
	s.busy.Go(func() {
		s.awaitCurrentTxn() // so that this txn's records are queued first
		work()
		s.apply(func(*txn) {
			count(-1)
			if t.root.Upload != nil {
				s.changes.Wake()
			}
		})
	})
}

// upcomingToken returns the claims of a's next try, which are delegated from its lead's
// and last as long as its team. If its lead's token has expired, they come from the one
// that the lead is about to be renewed with.
func (a *attempt) upcomingToken(now time.Time) (claims token.Claims, err error) {
	if a.nextToken != nil && a.nextToken.ExpiresAt.After(now) {
		return *a.nextToken, nil
	}
	t := a.member.team
	parent := t.Lead
	switch {
	case t.lead == nil:
	case t.maker.try != nil && t.maker.Token.ExpiresAt.After(now):
		parent = t.maker.Token
	default:
		parent, err = t.maker.upcomingToken(now)
		if err != nil {
			return token.Claims{}, err
		}
	}
	claims, err = parent.Delegate(token.Claims{
		ID: token.NewID(), Subject: a.member.subject(), Team: t.id, Grant: a.grant,
		IssuedAt: now, ExpiresAt: t.deadline(),
	})
	a.nextToken = &claims
	return claims, err
}
