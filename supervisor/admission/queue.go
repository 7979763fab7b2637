// Package admission decides which attempt runs next.
//
// A Queue shares out two things: the max_parallel slots, one of which an attempt
// needs to call its model, and the max_sandboxes. It owns who holds a slot, how many
// sandboxes there are, and the lines of attempts that wait for either.
//
// It has no lock of its own: the supervisor's guards it. The package is not for embedding.
package admission

import "slices"

// Limits are the settings that a Queue keeps to.
type Limits struct {
	Slots     int // max_parallel
	Sandboxes int // max_sandboxes
}

// Queue admits attempts, of type A. Its zero value is empty.
type Queue[A comparable] struct {
	queued    set[A]    // yet to start, whether or not they are in line
	slots     set[A]    // those that hold one
	calls     map[A]int // how many model calls each is sending, if any
	extra     int       // slots that calls take, besides those in slots
	sandboxes int       // started and not yet removed

	returning []A // started, and wanting a slot back; they go first
	line      []A // to start; Next drops those that are no longer queued

	// Next does not look again at the first blocked attempts of line, which could not
	// start with blockedAt sandboxes free, until more are free or Recheck is called.
	blocked, blockedAt int
}

type set[A comparable] map[A]bool

func (s *set[A]) add(a A) {
	if *s == nil {
		*s = set[A]{}
	}
	(*s)[a] = true
}

// Queued counts the attempts that have yet to start.
func (q *Queue[A]) Queued() int { return len(q.queued) }

// Slots counts the slots that are taken.
func (q *Queue[A]) Slots() int { return len(q.slots) + q.extra }

// Calls counts the model calls that a is sending.
func (q *Queue[A]) Calls(a A) int { return q.calls[a] }

// BeginCall counts a call that a sends. One runs on a's own slot, and each other takes one more until it ends.
func (q *Queue[A]) BeginCall(a A) { q.set(a, q.slots[a], q.calls[a]+1) }

// EndCall counts a call as over.
func (q *Queue[A]) EndCall(a A) { q.set(a, q.slots[a], q.calls[a]-1) }

// set is the only writer of slots, calls and extra.
func (q *Queue[A]) set(a A, holdsSlot bool, calls int) {
	q.extra -= q.extraOf(a)
	delete(q.slots, a)
	delete(q.calls, a)
	if holdsSlot {
		q.slots.add(a)
	}
	if calls > 0 {
		if q.calls == nil {
			q.calls = map[A]int{}
		}
		q.calls[a] = calls
	}
	q.extra += q.extraOf(a)
}

func (q *Queue[A]) extraOf(a A) int {
	if q.slots[a] {
		return max(q.calls[a]-1, 0)
	}
	return q.calls[a]
}

// Sandboxes counts the sandboxes that have been started and not yet removed.
func (q *Queue[A]) Sandboxes() int { return q.sandboxes }

// AddSandbox counts a sandbox that is starting.
func (q *Queue[A]) AddSandbox() { q.sandboxes++ }

// RemoveSandbox counts a sandbox as gone, which may be well after its attempt has ended.
func (q *Queue[A]) RemoveSandbox() { q.sandboxes-- }

// Add counts a as queued. It cannot start until it is put in line.
func (q *Queue[A]) Add(a A) { q.queued.add(a) }

// JoinLine puts a, which is queued, at the back of the line to start.
func (q *Queue[A]) JoinLine(a A) { q.line = append(q.line, a) }

// Requeue has a start again, ahead of all that are in line.
func (q *Queue[A]) Requeue(a A) {
	q.Add(a)
	q.line = slices.Insert(q.line, 0, a)
	q.Recheck()
}

// Adopt notes that an earlier daemon started a. If it held a slot, it does so again, whatever the limit.
func (q *Queue[A]) Adopt(a A, holdsSlot bool) {
	delete(q.queued, a)
	if holdsSlot {
		q.set(a, true, q.calls[a])
	}
}

// HoldsSlot reports whether a has a slot.
func (q *Queue[A]) HoldsSlot(a A) bool { return q.slots[a] }

// ReleaseSlot frees a's slot, if it holds one.
func (q *Queue[A]) ReleaseSlot(a A) { q.set(a, false, q.calls[a]) }

// RequestSlot asks for a slot for a, which gave up its own. Asking twice changes nothing.
func (q *Queue[A]) RequestSlot(a A) {
	if !slices.Contains(q.returning, a) {
		q.returning = append(q.returning, a)
	}
}

// Remove forgets an attempt that has ended, and frees its slot.
func (q *Queue[A]) Remove(a A) {
	delete(q.queued, a)
	q.ReleaseSlot(a)
	q.returning = slices.DeleteFunc(q.returning, func(other A) bool { return other == a })
	q.Recheck()
}

// Recheck has Next ask again about the attempts that could not start.
func (q *Queue[A]) Recheck() { q.blocked = 0 }

// Next gives a free slot to the attempt whose turn it is: one that wants its slot back,
// or else, if a sandbox is free, the first in line that canStart with so many free.
//
// A refusal by canStart is remembered. Call Recheck when anything may change its answer,
// other than a Remove or more sandboxes being free.
func (q *Queue[A]) Next(limits Limits, canStart func(a A, freeSandboxes int) bool) (a A, ok bool) {
	if q.Slots() >= limits.Slots {
		return a, false
	}
	if len(q.returning) > 0 {
		a = take(&q.returning, 0)
		ok = true
	} else {
		a, ok = q.nextInLine(limits.Sandboxes-q.sandboxes, canStart)
	}
	if ok {
		delete(q.queued, a)
		q.set(a, true, q.calls[a])
	}
	return a, ok
}

func (q *Queue[A]) nextInLine(free int, canStart func(A, int) bool) (none A, ok bool) {
	if free <= 0 {
		return none, false
	}
	if free > q.blockedAt {
		q.Recheck()
	}
	q.blockedAt = free
	for q.blocked < len(q.line) {
		switch a := q.line[q.blocked]; {
		case !q.queued[a]:
			take(&q.line, q.blocked)
		case canStart(a, free):
			return take(&q.line, q.blocked), true
		default:
			q.blocked++
		}
	}
	return none, false
}

// take removes the ith of a line, in time that grows with i.
func take[A any](line *[]A, i int) A {
	all := *line
	a := all[i]
	copy(all[1:], all[:i])
	clear(all[:1])
	*line = all[1:]
	return a
}
