package model

import (
	"context"
	"math"
	"slices"
	"time"
)

// Ollama makes room for a model by unloading another as soon as that has no
// request in flight. Two models that do not fit together would so be reloaded
// for every request, or one would never get in. Nothing says beforehand what
// fits, so models run side by side until one is seen to displace another, and
// then they take turns.
const (
	maxHold = 30 * time.Second // how long the loaded models keep another waiting
	linger  = time.Second      // how long they may idle meanwhile, as during a tool call

	lookEvery = 10 * time.Second
	recently  = 2 * time.Minute // a model idle for longer may simply have expired

	forever = time.Duration(math.MaxInt64)
)

// memory is what is known of a host's room for models.
type memory struct {
	crowded  bool // a model in use has been displaced
	loadedAt time.Time
}

// residence is what is known of one model's place in that memory.
type residence struct {
	swapped      bool // the rest matters only if it is loaded on demand
	resident     bool
	listed       bool      // as loaded, under its own name
	looking      bool      // one of its requests is asking what is loaded
	loadingSince time.Time // zero unless it was asked while not resident, and has yet to answer
	heldSince    time.Time
	lookedAt     time.Time
	lastEnd      time.Time
}

func (l *lane) loading() bool { return !l.loadingSince.IsZero() }

func heldLongestFirst(a, b *lane) int {
	if a.heldSince.IsZero() || b.heldSince.IsZero() {
		return b.heldSince.Compare(a.heldSince)
	}
	return a.heldSince.Compare(b.heldSince)
}

// hold returns how much longer l must leave its free slots unused, as things stand.
func (l *lane) hold(now time.Time) time.Duration {
	h := l.host
	if !l.swapped || l.loading() {
		return 0
	}
	if l.heldSince.IsZero() {
		l.heldSince = now
	}
	var inUse time.Duration
	for _, other := range h.lanes {
		switch {
		case other.loading() && (h.crowded || now.Sub(other.loadingSince) >= maxHold):
			return forever // it may need this one to fall idle
		case !h.crowded || l.resident || !other.resident:
		case other.busy+other.waiting > 0:
			inUse = forever
		default:
			inUse = max(inUse, other.lastEnd.Add(linger).Sub(now))
		}
	}
	// A model that has just been loaded gets a full turn, or loading could take all the time.
	return min(inUse, max(l.heldSince.Add(maxHold).Sub(now), h.loadedAt.Add(maxHold).Sub(now)))
}

func (l *lane) starting(now time.Time) {
	if l.heldSince = (time.Time{}); l.swapped && !l.resident && !l.loading() {
		l.loadingSince = now
	}
}

func (l *lane) ended() {
	if l.lastEnd = time.Now(); !l.looking {
		l.loadingSince = time.Time{} // a model that fails to load holds up no other
	}
}

// answering notes that the model is loaded. If it reports true, the caller must call look.
func (l *lane) answering() (look bool) {
	h := l.host
	h.change(func() {
		switch {
		case l.looking:
		case !slices.ContainsFunc(h.lanes, func(other *lane) bool { return other != l && other.swapped }):
			l.resident, l.listed, l.loadingSince = true, true, time.Time{}
		case l.loading() || !l.listed || time.Since(l.lookedAt) >= lookEvery:
			look, l.looking, l.lookedAt = true, true, time.Now()
		}
	})
	return look
}

// look asks the server which models are loaded beside l's.
func (l *lane) look(ctx context.Context, s server) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), slowAnswer)
	defer cancel()
	loaded, err := s.ollamaList(ctx, ollamaLoaded)
	h := l.host
	h.change(func() {
		if l.loading() {
			h.loadedAt = time.Now()
		}
		if err == nil {
			l.learn(loaded)
		} else { // on a guess, nobody is held
			h.crowded, l.resident = false, true
		}
		l.looking, l.loadingSince = false, time.Time{}
	})
}

// learn takes in what was loaded just after l's model answered.
func (l *lane) learn(loaded ollamaEntries) {
	h := l.host
	var arrived, kept, displaced bool
	for _, other := range h.lanes {
		if other == l || !other.swapped {
			continue
		}
		wanted := other.busy > 0 || time.Since(other.lastEnd) < recently
		switch listed := loaded.has(other.modelName); {
		case listed && other.listed:
			kept = kept || wanted
		case listed:
			arrived, other.listed, other.resident = true, true, true
		case other.listed:
			displaced, other.listed, other.resident = displaced || wanted, false, false
		}
		if !other.resident && other.busy > 0 && !other.loading() {
			other.loadingSince = time.Now() // its request is waiting in the server
		}
	}
	// If l's model is not listed, either it has already made way for another, or
	// it shares its weights with one, under whose name they are listed.
	madeWay := l.listed && arrived
	l.listed = loaded.has(l.modelName)
	l.resident = l.listed || !madeWay
	foundRoom := l.loading() && kept
	h.crowded = displaced || !l.resident || h.crowded && !foundRoom
}
