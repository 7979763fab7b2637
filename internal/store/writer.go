package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	retryEvery = 500 * time.Millisecond

	// batchDelay is how long a write that nobody waits for may be held, to share a
	// commit with those that follow it.
	batchDelay = 5 * time.Millisecond
)

var errClosed = errors.New("the state database is closed")

// writer commits statements in the order in which they were queued. A group
// that fails stays at the head of the queue and is retried, so the disk never
// holds a later change without an earlier one.
type writer struct {
	db      *database
	written chan struct{} // something is queued
	wanted  chan struct{} // and somebody waits for it
	closing chan struct{}
	done    chan struct{}

	observer atomic.Pointer[func([]Record)] // see Store.Observe

	mu     sync.Mutex // guards the fields below
	queue  []statement
	queued Commit        // the last place given out
	taken  Commit        // the last place that a try has included
	stored Commit        // the last place on disk
	err    error         // why the latest try failed
	tried  chan struct{} // closed and replaced after each try
}

type statement struct {
	query string
	args  []any
}

// Commit is a place in the order of writes. The zero Commit is always on disk.
type Commit uint64

func startWriter(db *database) *writer {
	w := &writer{
		db:      db,
		written: make(chan struct{}, 1),
		wanted:  make(chan struct{}, 1),
		closing: make(chan struct{}),
		done:    make(chan struct{}),
		tried:   make(chan struct{}),
	}
	go w.run()
	return w
}

// Write queues records, as they are now, to be stored all together or not at
// all. It does no I/O.
func (w *writer) Write(records ...Record) Commit {
	if see := w.observer.Load(); see != nil && len(records) > 0 {
		defer (*see)(records) // once they are queued, so that it can wait for them
	}
	statements := make([]statement, len(records))
	for i, r := range records {
		statements[i] = r.statement()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(records) > 0 {
		w.queue = append(w.queue, statements...)
		w.queued++
		notify(w.written)
	}
	return w.queued
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// LastCommit returns the place of the last write.
func (w *writer) LastCommit() Commit { return w.Write() }

// Wait blocks until c and all before it are on disk. After an error they are
// still queued, and will be stored if the disk recovers.
func (w *writer) Wait(ctx context.Context, c Commit) error { return w.wait(ctx, c, false) }

// WaitThroughFaults is Wait for work that would rather sit out a failing disk than fail with it.
func (w *writer) WaitThroughFaults(ctx context.Context, c Commit) error { return w.wait(ctx, c, true) }

func (w *writer) wait(ctx context.Context, c Commit, outlastErrors bool) error {
	for {
		w.mu.Lock()
		taken, stored := w.taken, w.stored
		err, tried := w.err, w.tried
		w.mu.Unlock()
		if stored >= c {
			return nil
		} else if err != nil && (!outlastErrors || errors.Is(err, errClosed)) {
			return err
		}
		if c > taken {
			notify(w.wanted)
		}
		select {
		case <-tried:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Err returns why writes are failing, or nil. While they are, callers should
// take on no new work, since all that is queued is held in memory.
func (w *writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *writer) run() {
	defer close(w.done)
	defer w.flush()
	for w.pause(w.written, nil) && w.pause(w.wanted, time.After(batchDelay)) {
		for !w.flush() {
			if !w.pause(nil, time.After(retryEvery)) {
				return
			}
		}
	}
}

// pause waits for either channel, and reports false if the writer is closed first.
func (w *writer) pause(notified <-chan struct{}, due <-chan time.Time) bool {
	select {
	case <-notified:
	case <-due:
	case <-w.closing:
		return false
	}
	return true
}

// flush tries once to commit all that is queued, and reports whether it did.
func (w *writer) flush() bool {
	w.mu.Lock()
	group, upTo := w.queue, w.queued
	w.taken = upTo
	w.mu.Unlock()
	if len(group) == 0 {
		return true
	}

	err := w.db.commit(group)

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		const advice = "the state database cannot be written (the operator should check its disk)"
		w.finishTry(cmp.Or(w.db.noteDamage(err), fmt.Errorf("%s: %w", advice, err)))
		return false
	}
	w.db.damage.Store(nil)
	w.queue = append([]statement(nil), w.queue[len(group):]...)
	w.stored = upTo
	w.finishTry(nil)
	return true
}

func (w *writer) finishTry(err error) {
	w.err = err
	close(w.tried)
	w.tried = make(chan struct{})
}

func (w *writer) close() error {
	close(w.closing)
	<-w.done
	w.mu.Lock()
	unstored := w.err
	w.finishTry(errClosed)
	w.mu.Unlock()
	return errors.Join(unstored, w.db.Close())
}
