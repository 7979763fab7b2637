package supervisor

import (
	"context"
	"time"

	"navrad/internal/store"
)

// txn is one turn at the supervisor's lock. It does no I/O. There is no
// rollback: whatever can refuse must do so before it changes anything.
type txn struct {
	*Supervisor
	now time.Time

	records []store.Record
	saved   map[store.Record]bool
	trees   []*team         // the roots of the teams that changed
	marks   []*store.Commit // to be set to its commit
	logged  []logEntry
}

// transact runs do, admits whatever can now run, and queues the records.
func (s *Supervisor) transact(do func(*txn) error) (store.Commit, error) {
	tx := &txn{Supervisor: s}
	commit, err := tx.locked(do)
	for _, entry := range tx.logged {
		entry.write(s.opts.Log)
	}
	return commit, err
}

func (tx *txn) locked(do func(*txn) error) (store.Commit, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.now = time.Now()
	err := do(tx)
	tx.admit()
	tx.opts.Metrics.Queued.Set(float64(tx.admission.Queued()))
	tx.opts.Metrics.Slots.Set(float64(tx.admission.Slots()))
	tx.opts.Metrics.Sandboxes.Set(float64(tx.admission.Sandboxes()))
	if len(tx.records) == 0 {
		return 0, err
	}
	commit := tx.opts.Store.Write(tx.records...)
	for _, root := range tx.trees {
		root.commit = commit
	}
	for _, mark := range tx.marks {
		*mark = commit
	}
	return commit, err
}

// apply is transact for a change that cannot be refused.
func (s *Supervisor) apply(do func(*txn)) store.Commit {
	commit, _ := s.transact(func(tx *txn) error {
		do(tx)
		return nil
	})
	return commit
}

// await runs test now, and again each time that n notifies, until it is done or fails.
func (s *Supervisor) await(ctx context.Context, n *notifier, test func(*txn) (done bool, err error)) error {
	for {
		var woken <-chan struct{}
		_, err := s.transact(func(tx *txn) error {
			done, err := test(tx)
			if !done && err == nil {
				woken = n.next()
			}
			return err
		})
		if woken == nil {
			return err
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// write stores records that belong to t's tree.
func (tx *txn) write(t *team, records ...store.Record) {
	if t.root.pruned {
		return // for a call that was under way
	}
	tx.records = append(tx.records, records...)
	if len(tx.trees) == 0 || tx.trees[len(tx.trees)-1] != t.root {
		tx.trees = append(tx.trees, t.root)
	}
}

// save stores records, given by pointer, as they stand when the txn ends.
func (tx *txn) save(t *team, records ...store.Record) {
	if tx.saved == nil {
		tx.saved = map[store.Record]bool{}
	}
	for _, r := range records {
		if !tx.saved[r] {
			tx.saved[r] = true
			tx.write(t, r)
		}
	}
}

// emit logs an event, and wakes whoever waits on t or a team above it.
func (tx *txn) emit(t *team, e store.Event) {
	e.At = tx.now
	e.Team = t.id
	tx.write(t, e)
	tx.logged = append(tx.logged, tx.logEntry(t, e))
	tx.revision++
	tx.eventLogged.notify()
	for above := range t.lineage() {
		above.changed.notify()
	}
}

func event(kind, actor, object, detail string) store.Event {
	return store.Event{Kind: kind, Actor: actor, Object: object, Detail: detail}
}

// notifier wakes those who wait for a change. It is used under the lock.
type notifier struct{ ch chan struct{} }

func (n *notifier) next() <-chan struct{} {
	if n.ch == nil {
		n.ch = make(chan struct{})
	}
	return n.ch
}

func (n *notifier) notify() {
	if n.ch != nil {
		close(n.ch)
		n.ch = nil
	}
}

// awaitStored waits until all that has happened in t's tree is on disk, so that the
// store can be read in place of memory.
func (s *Supervisor) awaitStored(ctx context.Context, t *team) error {
	return s.opts.Store.Wait(ctx, s.lastCommit(t))
}

// awaitDisk waits until all that has been queued for the store is on disk, however long that keeps failing.
func (s *Supervisor) awaitDisk(ctx context.Context) error {
	return s.opts.Store.WaitThroughFaults(ctx, s.opts.Store.LastCommit())
}

// lastCommit returns the place of the last change in t's tree.
func (s *Supervisor) lastCommit(t *team) store.Commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.root.commit
}

// pace is Store.Pace for a write that must be made, even if its sender has hung up or the daemon is stopping.
func (s *Supervisor) pace(q *store.Quota, size int) (queued func()) {
	queued, _ = s.opts.Store.Pace(s.lifetime, q, size)
	return queued
}
