package supervisor

import (
	"context"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/merge"
)

// runQueue is a run's merge queue, and the heads that it has made. A task that changes
// files starts from the latest head, and completes only by making the next.
type runQueue struct {
	runHost
	check     *runCheck           // nil if the run has none
	clearance ifc.Confidentiality // the highest of those who write

	opening chan struct{} // has a value while someone opens it, which a run that only reads never does
	queue   *merge.Queue[*changes.Head]

	// These are under the supervisor's lock.
	heads   []*changes.Head // by place; none until it is open
	places  map[string]int  // of this run's own merges, by task
	merged  map[string]bool // by workspace
	closed  bool            // it merges no more
	release func()          // lets the latest head's snapshot go
}

// newQueue returns nil if the run merges only as it ends. It needs the lock.
func (h runHost) newQueue(check *runCheck) *runQueue {
	if !h.run.Queued {
		return nil
	}
	q := &runQueue{
		runHost: h, check: check, opening: make(chan struct{}, 1),
		places: map[string]int{}, merged: map[string]bool{}, release: func() {},
	}
	for _, m := range h.team.members {
		if changes.Writes(m.Grant()) {
			q.clearance = max(q.clearance, m.Clearance)
		}
	}
	return q
}

// open finds the run's base, and what has been merged onto it.
func (q *runQueue) open(ctx context.Context) error {
	select {
	case q.opening <- struct{}{}:
		defer func() { <-q.opening }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if q.queue != nil {
		return nil
	}
	s := q.s
	if err := s.awaitDisk(ctx); err != nil {
		return err
	}
	stored, err := s.opts.Store.Merges(ctx, q.run.Number)
	if err != nil {
		return err
	}
	seedRefs, err := s.seed(ctx, q.team)
	if err != nil {
		return err
	}
	seed, err := s.changes.Change(ctx, seedRefs, 0, nil)
	if err != nil {
		return err
	}
	head, err := s.changes.BaseHead(ctx, q.run.Number, s.sourceOf(q.team), q.clearance,
		runSnapshots{s, q.team, q.run}, seed)
	if err != nil {
		return err
	}

	heads := []*changes.Head{head}
	for _, record := range stored {
		head = head.With(record)
		heads = append(heads, head)
	}
	seeding := len(stored) == 0 && len(seed.Refs) > 0
	if seeding {
		head, _, err = s.changes.MergeOnto(ctx, head, seed, store.Merge{})
		if err != nil {
			return err
		}
		heads = append(heads, head)
	}
	s.apply(func(tx *txn) {
		for _, each := range heads {
			q.advance(each)
		}
		if seeding {
			tx.write(q.team, head.Merge)
		}
	})
	q.queue = merge.NewQueue(head, checks.AtOnce())
	return nil
}

// advance makes h the latest head. It needs the lock.
func (q *runQueue) advance(h *changes.Head) {
	q.heads = append(q.heads, h)
	if h.Task != "" && !h.Earlier {
		q.places[h.Task] = h.Place
	}
	for _, ref := range h.Patches {
		q.merged[changes.Ref(ref).Workspace()] = true
	}
	release := q.release
	q.release = func() {}
	if q.run.Open() {
		q.release = q.s.changes.Hold(h)
	}
	release()
}

// close lets go of the snapshots, once the run has ended. It needs the lock.
func (q *runQueue) close() {
	q.release()
	q.release = func() {}
}

// head returns the latest, having opened q.
func (q *runQueue) head(ctx context.Context) (head *changes.Head, err error) {
	if err := q.open(ctx); err != nil {
		return nil, err
	}
	q.s.apply(func(*txn) { head = q.heads[len(q.heads)-1] })
	return head, nil
}

func (q *runQueue) hasMerged(workspace string) bool {
	q.s.mu.Lock()
	defer q.s.mu.Unlock()
	return q.merged[workspace]
}

// queue returns the merge queue of a's run, or nil. It needs the lock.
func (a *attempt) queue() *runQueue {
	if q := a.member.team.queue; q != nil && q.run == a.run {
		return q
	}
	return nil
}

// maySee reports whether a can be shown something of its run's head with no rise in what its
// teammate holds. One that cannot starts from the base, with only its dependencies' changes.
// It needs the lock.
func (a *attempt) maySee(label ifc.Label) bool {
	return label.Confidentiality <= max(a.member.holds(), a.Label.Confidentiality)
}
