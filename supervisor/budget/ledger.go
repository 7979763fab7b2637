// Package budget keeps model calls within their limits on tokens and on money, and
// works out what a new team may use.
//
// Before a call is sent, a Ledger reserves the most that it can cost, so calls that
// run at once cannot overspend together. The Ledger owns those reservations, what is
// kept for last answers, and the line of calls that wait for room. What has been
// spent is in the supervisor's stored records, and comes in as a list of Limits.
// The Ledger treats all limits alike: each says how much of it a call takes.
//
// Nothing here has a lock of its own: the supervisor's guards it. The package is
// not for embedding.
package budget

import (
	"maps"
	"slices"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

// Ledger knows what is set aside but not yet spent. Its zero value is empty.
type Ledger struct {
	reserved tally          // for calls in flight
	kept     tally          // for last answers
	line     []*Reservation // waiting for room, oldest first
}

// tally has an amount of each limit.
type tally map[limitID]int64

// add adds amounts to t, or with a sign of -1 takes them off. It leaves no entry of zero.
func (t *tally) add(amounts tally, sign int64) {
	if *t == nil {
		*t = tally{}
	}
	for id, amount := range amounts {
		(*t)[id] += sign * amount
		if (*t)[id] == 0 {
			delete(*t, id)
		}
	}
}

// Spender is what a Ledger remembers of one attempt from call to call. Its zero
// value is an attempt that has made none.
type Spender struct {
	// NoLastAnswer is for calls on the side, whose answer would not be the attempt's.
	NoLastAnswer bool

	lastCount counted // its latest call that succeeded
	kept      tally   // for its last answer
	finished  bool
}

// Reserve sets aside r's prompt and the longest reply that terms allow and limits can
// still pay for. While other calls hold what r needs, it puts r in line and returns
// false, since they will give back most of it: try again when r is woken. It returns
// an error only if nothing that they give back would be enough.
func (l *Ledger) Reserve(r *Reservation, limits []Limit, terms Terms) (bool, error) {
	limits = l.spendable(r.spender, limits, terms.Price)
	last := r.spender.lastCount
	if last.model != terms.Model {
		last = counted{}
	}
	var prefix counted
	if last.isPrefixOf(r.asked) {
		prefix = last
	}
	asked := callPlan{request: r.asked, prompt: r.size.bound(prefix), likely: prefix.likelyUsage(r.asked)}
	if terms.Test != nil {
		asked.test = planTest(*terms.Test).most()
	}
	plan := asked
	if !r.spender.NoLastAnswer {
		plan = planCall(asked, last, terms.MaxReply, limits)
	}
	reply, shortenedBy, err := plan.longestReply(limits, terms.MaxReply)
	if err != nil {
		return false, err
	}
	held := tally{}
	for _, limit := range limits {
		held[limit.id] = plan.need(limit, reply)
	}
	if short, ok := l.firstShort(r, limits, held); ok {
		l.joinLine(r, short)
		return false, nil
	}
	l.LeaveLine(r)

	plan.request.MaxTokens = reply
	r.terms = terms
	r.prefix = prefix
	r.plan = plan
	r.shortenedBy = shortenedBy
	r.limits = limits
	r.held = held
	l.reserved.add(held, 1)
	r.spender.lastCount = last
	if plan.answer == 0 {
		l.keep(r.spender, nil)
	}
	return true, nil
}

// CanAfford returns the error that Reserve would, if limits could not pay for a new
// attempt's first prompt.
func (l *Ledger) CanAfford(limits []Limit, price config.Price, prompt int) error {
	_, _, err := callPlan{prompt: prompt}.longestReply(l.spendable(&Spender{}, limits, price), minReply)
	return err
}

// spendable returns the limits that bind s's calls at a price, less what is kept for
// others' last answers. No limit on money binds a free model, even one that is used up.
func (l *Ledger) spendable(s *Spender, limits []Limit, price config.Price) (binding []Limit) {
	for _, limit := range limits {
		limit.price = price
		limit.left -= l.kept[limit.id] - s.kept[limit.id]
		if limit.needed(usageOf(1, 1)) > 0 {
			binding = append(binding, limit)
		}
	}
	return binding
}

// firstShort returns the first limit at which r must wait. No call passes an older one
// at the limit that it waits for, or small calls could keep a large one out for ever.
func (l *Ledger) firstShort(r *Reservation, limits []Limit, need tally) (limitID, bool) {
	ahead := l.line
	if at := slices.Index(ahead, r); at >= 0 {
		ahead = ahead[:at]
	}
	for _, limit := range limits {
		contested := slices.ContainsFunc(ahead, func(older *Reservation) bool { return older.waitsFor == limit.id })
		if contested || limit.left-l.reserved[limit.id] < need[limit.id] {
			return limit.id, true
		}
	}
	return limitID{}, false
}

func (l *Ledger) joinLine(r *Reservation, short limitID) {
	if !slices.Contains(l.line, r) {
		l.line = append(l.line, r)
	} else if r.waitsFor != short {
		l.Wake() // those behind it at the other limit can go
	}
	r.waitsFor = short
}

// LeaveLine gives up r's place in line, if it has one.
func (l *Ledger) LeaveLine(r *Reservation) {
	if at := slices.Index(l.line, r); at >= 0 {
		l.line = slices.Delete(l.line, at, at+1)
		l.Wake()
	}
}

// Wake has the calls in line try again. Call it when a limit has grown.
// Each of them holds a slot, so they are few.
func (l *Ledger) Wake() {
	for _, r := range l.line {
		r.wake()
	}
}

// Answered notes that r's call succeeded, and what it was charged for. The spender's next
// prompt, and its last answer, are sized from that. No more is kept for that answer than
// is left of r, so that a call which cost more than was likely harms no other's.
func (l *Ledger) Answered(r *Reservation, usage chat.Usage) {
	r.spender.lastCount = counted{
		model: r.terms.Model, request: r.plan.request, tokens: usage.PromptTokens,
		cached: usage.CachedTokens+usage.CacheWriteTokens > 0,
	}
	kept := tally{}
	for _, limit := range r.limits {
		unspent := max(r.held[limit.id]-limit.taken(usage), 0)
		kept[limit.id] = min(limit.needed(r.plan.lastAnswerAfter(usage.PromptTokens)), unspent)
	}
	l.keep(r.spender, kept)
}

// Release gives back all that r holds. What the call cost must count as spent in
// the limits that the next Reserve is given.
func (l *Ledger) Release(r *Reservation) {
	l.LeaveLine(r)
	l.reserved.add(r.held, -1)
	r.limits, r.held = nil, nil
	l.Wake()
}

// Finish gives back what was kept for s's last answer. Its attempt has ended.
func (l *Ledger) Finish(s *Spender) {
	l.keep(s, nil)
	s.finished = true
}

// keep sets what is kept for s's last answer.
func (l *Ledger) keep(s *Spender, amounts tally) {
	if s.finished || maps.Equal(amounts, s.kept) {
		return
	}
	l.kept.add(s.kept, -1)
	l.kept.add(amounts, 1)
	s.kept = amounts
	l.Wake()
}
