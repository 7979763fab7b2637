package supervisor

import (
	"context"
	"slices"

	"navrad/token"
)

// admission shares out max_parallel slots and max_sandboxes. Its queues may
// hold attempts that have since ended; admit passes over them.
type admission struct {
	slots     int // taken
	sandboxes int // started and not yet removed

	returning []*attempt // alive, and wanting a slot back; they go first
	fresh     []*attempt // each the next of its teammate
}

// admit fills the free slots. It ends every txn, so nothing else need think of it.
func (tx *txn) admit() {
	cfg := tx.opts.Config
	for !tx.closing && tx.slots < cfg.Budget.MaxParallel {
		if len(tx.returning) > 0 {
			a := take(&tx.returning, 0)
			if a.wantsSlot = false; a.state() == waiting {
				tx.occupy(a, running)
			}
			continue
		}
		free := cfg.Server.MaxSandboxes - tx.sandboxes
		if free == 0 {
			return
		}
		next := slices.IndexFunc(tx.fresh, func(a *attempt) bool { return a.state() != queued || tx.headroom(a.member) < free })
		if next < 0 {
			return
		}
		if a := take(&tx.fresh, next); a.state() == queued {
			tx.start(a)
		}
	}
}

// headroom is how many sandboxes m must leave free when it starts: one for each
// level of subteams that it may lead. Otherwise parents could take them all, and
// wait for children that can never start.
func (tx *txn) headroom(m *member) int {
	if !m.Allows("team_create", "") {
		return 0
	}
	return tx.levelsBelow(m.team)
}

// levelsBelow is how deep t's subteams may go. Each level keeps a sandbox alive.
func (tx *txn) levelsBelow(t *team) int {
	return max(min(t.Budget.MaxDepth, tx.opts.Config.Server.MaxSandboxes-t.depth-1), 0)
}

// take removes the ith attempt, in time that grows with i.
func take(queue *[]*attempt, i int) *attempt {
	q := *queue
	a := q[i]
	copy(q[1:], q[:i])
	q[0], *queue = nil, q[1:]
	return a
}

func (tx *txn) occupy(a *attempt, as state) {
	a.slot = true
	tx.slots++
	tx.move(a, as)
}

func (tx *txn) release(a *attempt) {
	if a.slot {
		a.slot = false
		tx.slots--
	}
}

// arrive notes that a's sandbox is up. Its agent may call before the driver returns.
func (tx *txn) arrive(a *attempt) {
	if a.state() == starting {
		tx.move(a, running)
	}
}

// yield gives up a teammate's slot until its next model call, so that those it
// waits for can run. One with a call in flight is still using its slot.
func (tx *txn) yield(c Caller) {
	a := c.attempt
	if a == nil || a.calling {
		return
	}
	if tx.arrive(a); a.state() == running {
		tx.release(a)
		tx.move(a, waiting)
	}
}

// start mints a's token and sets its sandbox going.
func (tx *txn) start(a *attempt) {
	claims, err := tx.credential(a)
	if err != nil {
		tx.stop(a, failure(reasonCrashed, "mint a token: "+err.Error()))
		return
	}
	a.Sandbox, a.verdict = claims.ID, verdict{}
	if a.StartedAt.IsZero() {
		a.StartedAt = tx.now
	}
	a.alive, a.kill = context.WithDeadline(context.Background(), claims.ExpiresAt)
	tx.tokens[claims.ID] = a
	tx.taint(a.member, a.Label)
	tx.occupy(a, starting)
	tx.countSandboxes(a.member.team, 1)

	s, alive := tx.Supervisor, a.alive
	s.runs.Go(func() { s.run(alive, a, claims) })
}

func (tx *txn) countSandboxes(t *team, n int) {
	tx.sandboxes += n
	for above := range t.lineage() {
		above.sandboxes += n
		above.changed.flash()
	}
}

// credential returns a's claims, delegated from its lead's and lasting as long
// as its team. They are made anew if the team has outlived them.
func (tx *txn) credential(a *attempt) (token.Claims, error) {
	if a.claims.ExpiresAt.After(tx.now) {
		return a.claims, nil
	}
	m, t := a.member, a.member.team
	parent, err := t.Lead, error(nil)
	if t.lead != nil {
		// A subteam is open only while the attempt that made it is its lead's current one.
		if parent, err = tx.credential(t.lead.current()); err != nil {
			return token.Claims{}, err
		}
	}
	a.claims, err = parent.Delegate(token.Claims{
		ID: token.NewID(), Subject: m.subject(), Team: t.id, Grant: m.Grant,
		IssuedAt: tx.now, ExpiresAt: t.deadline(),
	})
	return a.claims, err
}
