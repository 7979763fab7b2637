package model

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"navrad/internal/config"
)

// Queue is the state of one model's slots, across reloads.
type Queue struct {
	Model    string `json:"model"`
	Parallel int    `json:"parallel"`
	Busy     int    `json:"busy"`
	Waiting  int    `json:"waiting"`
}

// Queues returns the queue of each model, sorted by name.
func (c *Catalog) Queues() []Queue {
	var queues []Queue
	for _, b := range c.backends() {
		l := b.lane
		l.host.mu.Lock()
		queues = append(queues, Queue{b.name, l.parallel, l.busy, l.waiting})
		l.host.mu.Unlock()
	}
	return queues
}

// hosts holds every queue. A catalog hands it on to its successor.
type hosts struct {
	byURL sync.Map

	mu   sync.Mutex // guards open
	open []*Catalog // oldest first
}

func (all *hosts) join(c *Catalog) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = append(all.open, c)
	all.resize()
}

func (all *hosts) leave(c *Catalog) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = slices.DeleteFunc(all.open, func(other *Catalog) bool { return other == c })
	all.resize()
}

// resize follows the oldest open catalog, so a reload that is refused changes nothing.
func (all *hosts) resize() {
	if len(all.open) == 0 {
		return
	}
	for _, b := range all.open[0].backends() {
		b.lane.resize(b.cfg.Parallel)
	}
}

// lane returns the queue of a model, which any earlier catalog with the same model shares.
func (all *hosts) lane(name string, cfg config.Model) *lane {
	found, _ := all.byURL.LoadOrStore(cfg.BaseURL, &host{})
	h := found.(*host)
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.lanes, func(l *lane) bool { return l.name == name && l.modelName == cfg.ModelName })
	if i >= 0 {
		return h.lanes[i]
	}
	l := &lane{host: h, name: name, modelName: cfg.ModelName, parallel: max(cfg.Parallel, 1), trees: map[string]*share{}}
	h.lanes = append(h.lanes, l)
	return l
}

// A host is a server, with the queues of its models.
type host struct {
	mu    sync.Mutex // guards the rest, and the state of the lanes
	lanes []*lane
	alarm *time.Timer // for when a hold ends
	memory
}

// A lane is the queue in front of one model.
type lane struct {
	host            *host
	name, modelName string

	parallel, busy, waiting int
	trees                   map[string]*share // that hold a slot or wait for one
	turns                   list.List         // of the shares that wait, the one served last at the back
	residence
}

// A share is what one tree has of a lane.
type share struct {
	tree    string
	busy    int
	waiters list.List     // of slots, oldest first
	turn    *list.Element // nil unless it has waiters
}

// A slot is one request's place in a lane, and then its right to be in flight.
type slot struct {
	lane    *lane
	share   *share
	place   *list.Element // nil once granted
	granted chan struct{}
}

func (l *lane) resize(parallel int) {
	l.host.change(func() { l.parallel = max(parallel, 1) })
}

// acquire waits for a slot, which the caller must release once. swapped says
// that the server loads the model on demand.
func (l *lane) acquire(ctx context.Context, tree string, swapped bool) (s *slot, queued time.Duration, err error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	s = &slot{lane: l, granted: make(chan struct{})}
	l.host.change(func() {
		if s.share = l.trees[tree]; s.share == nil {
			s.share = &share{tree: tree}
			l.trees[tree] = s.share
		}
		if s.share.turn == nil {
			s.share.turn = l.turns.PushBack(s.share)
		}
		s.place = s.share.waiters.PushBack(s)
		l.waiting++
		l.swapped = swapped
	})
	select {
	case <-s.granted:
		return s, 0, nil
	default:
	}
	began := time.Now()
	select {
	case <-s.granted:
		return s, time.Since(began), nil
	case <-ctx.Done():
		s.release()
		return nil, time.Since(began), ctx.Err()
	}
}

// release gives up the slot, or its place if it has yet to be granted.
func (s *slot) release() {
	l, own := s.lane, s.share
	l.host.change(func() {
		if s.place != nil {
			s.dequeue()
		} else {
			l.busy--
			own.busy--
			l.served(own)
			l.ended()
		}
		if own.busy == 0 && own.turn == nil {
			delete(l.trees, own.tree)
		}
	})
}

func (s *slot) dequeue() {
	l, own := s.lane, s.share
	own.waiters.Remove(s.place)
	if s.place = nil; own.waiters.Len() == 0 {
		l.turns.Remove(own.turn)
		own.turn = nil
	}
	if l.waiting--; l.waiting == 0 {
		l.heldSince = time.Time{}
	}
}

func (l *lane) served(own *share) {
	if own.turn != nil {
		l.turns.MoveToBack(own.turn)
	}
}

// grant gives a slot to the tree that has fewest, so that long requests earn a
// tree no more than short ones. Equals take turns.
func (l *lane) grant() {
	next := l.turns.Front().Value.(*share)
	for turn := l.turns.Front(); turn != nil && next.busy > 0; turn = turn.Next() {
		if other := turn.Value.(*share); other.busy < next.busy {
			next = other
		}
	}
	s := next.waiters.Front().Value.(*slot)
	s.dequeue()
	l.busy++
	next.busy++
	l.served(next)
	close(s.granted)
}

// change calls do under the lock, and then starts every request that may start.
func (h *host) change(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
	if h.alarm != nil {
		h.alarm.Stop()
	}
	now, soonest := time.Now(), forever
	slices.SortStableFunc(h.lanes, heldLongestFirst)
	for _, l := range h.lanes {
		for l.waiting > 0 && l.busy < l.parallel {
			if wait := l.hold(now); wait > 0 {
				soonest = min(soonest, wait)
				break
			}
			l.starting(now)
			l.grant()
		}
	}
	if soonest < forever {
		h.alarm = time.AfterFunc(soonest, func() { h.change(func() {}) })
	}
}
