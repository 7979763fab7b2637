package conversation

import (
	"hash/maphash"
	"slices"
	"strings"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/limits"
	"navrad/supervisor/budget"
)

// An outside agent holds several threads with its model: the main one, which does the task, and side ones, for
// subagents, titles and the like. No protocol says which a request belongs to, so that is told from its shape.
// No limit depends on it: every request is admitted and charged alike.

// What is kept of an attempt's side threads, the least recently used going first.
const (
	maxSideThreads = 16
	maxSideBytes   = limits.MaxRequest / 2
)

// shape is what the requests of one thread have in common. Each digest is 0 if there is nothing to digest.
type shape struct {
	system  uint64 // the instructions at the start
	opening uint64 // what follows them, up to the model's first reply
	tools   uint64 // their names
}

var shapeSeed = maphash.MakeSeed()

func shapeOf(req chat.Request) (s shape) {
	add := func(digest *uint64, text string) {
		*digest = maphash.Comparable(shapeSeed, [2]uint64{*digest, maphash.String(shapeSeed, text)})
	}
	for _, m := range req.Messages {
		if m.Role == chat.Assistant {
			break
		}
		if m.Role != chat.System {
			add(&s.opening, m.Text())
		} else if s.opening == 0 {
			add(&s.system, m.Text())
		}
	}
	for _, tool := range req.Tools {
		add(&s.tools, tool.Function.Name)
	}
	return s
}

// thread is what is known of any thread.
type thread struct {
	shape
	unrecorded []chat.Message // of a request that got no reply, what the transcript lacks
	spender    budget.Spender
}

// mainThread is the one that does an attempt's task.
type mainThread struct {
	thread
	try     string // of its latest request, or "" before the first
	hadTask bool   // one of its requests has quoted the task
}

// takes reports whether a request belongs to t, and if so notes it.
func (t *mainThread) takes(s shape, from string, hasTask func() bool) bool {
	switch {
	case t.try == "", t.tools == 0 && s.tools != 0: // what came before it was a side call
		t.hadTask = false
	case t.tools != 0 && s.tools == 0: // it asks for a summary, unless it has instructions of its own
		return s.system == t.system && (s.system != 0 || s.opening == t.opening)
	case s.opening == t.opening:
	case s.system == t.system && s.tools == t.tools: // its agent has compacted it
	case (!t.hadTask || t.try != from) && hasTask():
	default:
		return false
	}
	t.shape, t.try, t.hadTask = s, from, t.hadTask || hasTask()
	return true
}

// sideThread is any other.
type sideThread struct {
	thread
	bytes    int  // of its latest request, which its spender keeps
	recorded bool // the transcript has its start
}

func newSideThread(s shape) *sideThread {
	return &sideThread{thread: thread{shape: s, spender: budget.Spender{NoLastAnswer: true}}}
}

// sideThreads has the most recently used last.
type sideThreads []*sideThread

// use returns the thread of a request that has so many bytes.
func (all *sideThreads) use(s shape, bytes int) *sideThread {
	used := newSideThread(s)
	sameThread := func(t *sideThread) bool { return t.system == s.system && t.opening == s.opening }
	if at := slices.IndexFunc(*all, sameThread); at >= 0 {
		used = (*all)[at]
		*all = slices.Delete(*all, at, at+1)
	}
	used.bytes = bytes
	*all = append(*all, used)
	total := 0
	for i, t := range slices.Backward(*all) {
		total += t.bytes
		if total > maxSideBytes || len(*all)-i > maxSideThreads {
			*all = slices.Delete(*all, 0, i+1)
			break
		}
	}
	return used
}

// findThread sets r's side thread, unless it belongs to the main one. It reports
// whether the transcript lacks the start of that thread.
func (c *Conversation) findThread(r *Request, from Sender) (startsThread bool) {
	hasTask := func() bool {
		return slices.ContainsFunc(r.Messages, func(m chat.Message) bool {
			return m.Role == chat.User && strings.Contains(m.Text(), strings.TrimSpace(from.Task))
		})
	}
	before, isFirst := c.main.shape, c.main.try == ""
	if !c.main.takes(r.shape, from.Try, hasTask) {
		r.side = c.sides.use(r.shape, r.bytes)
		return !r.side.recorded
	}
	if isFirst || before.tools != 0 || r.shape.tools == 0 || before.system == r.shape.system {
		return from.Calls == 0
	}
	for _, earlier := range c.inFlight { // they were taken for the main thread, for want of a better
		if earlier.side == nil {
			earlier.side = newSideThread(earlier.shape)
		}
	}
	return true
}

func (c *Conversation) threadOf(r *Request) *thread {
	if r.side != nil {
		return &r.side.thread
	}
	return &c.main.thread
}
