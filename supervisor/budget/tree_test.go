package budget

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
	"navrad/supervisor/money"
)

// tree is a random tree of teams under one daily quota, whose attempts make random calls
// to models of random prices.
type tree struct {
	*rand.Rand
	t          *testing.T
	ledger     Ledger
	sizes      []int // of the quota, then of each team
	spent      []int
	parent     []int
	maxCosts   []money.Amount // of each team, or 0
	costs      []money.Amount // as charged
	billed     []int64        // by the server's own sums, in millionths of an Amount
	prices     []config.Price // of its models
	outOfMoney int
	calls      []*treeCall
	served     int
}

type treeAttempt struct {
	Spender
	team, model int
	texts       []string
}

type treeCall struct {
	*Reservation
	attempt     *treeAttempt
	woken, sent bool
}

func newTree(t *testing.T, seed uint64) *tree {
	tr := &tree{Rand: rand.New(rand.NewPCG(seed, 0)), t: t}
	for i := range 2 + tr.IntN(5) {
		tr.sizes = append(tr.sizes, 2000+tr.IntN(60_000))
		tr.spent = append(tr.spent, 0)
		tr.parent = append(tr.parent, tr.IntN(max(i, 1)))
		tr.maxCosts = append(tr.maxCosts, money.Amount(min(i, tr.IntN(3)))*money.Amount(tr.IntN(150e6)))
	}
	tr.costs = make([]money.Amount, len(tr.sizes))
	tr.billed = make([]int64, len(tr.sizes))
	rate := func(most int) money.Amount { return money.Amount(tr.IntN(most)) }
	tr.prices = []config.Price{
		free, sonnet, {Output: rate(50e9)},
		{Input: 1e9 + rate(8e9), CachedInput: rate(1e9), CacheWrite: rate(9e9), Output: rate(50e9)},
	}
	return tr
}

func (tr *tree) limits(team int) (limits []Limit) {
	for at := team; at > 0; at = tr.parent[at] {
		limits = append(limits, TokenLimit(string(rune('a'+at)), tr.sizes[at], tr.spent[at]))
		if tr.maxCosts[at] > 0 {
			limits = append(limits, CostLimit(string(rune('a'+at)), tr.maxCosts[at], tr.costs[at]))
		}
	}
	return append(limits, DailyLimit("lead", tr.sizes[0], tr.spent[0]))
}

func (tr *tree) ask(a *treeAttempt) {
	a.texts = append(a.texts, strings.Repeat("x", tr.IntN(1500)))
	req := withTools(a.texts...)
	if tr.IntN(4) == 0 {
		req.Tools = nil
	}
	c := &treeCall{attempt: a, woken: true}
	c.Reservation = NewReservation(&a.Spender, req, func() { c.woken = true })
	tr.calls = append(tr.calls, c)
}

// advance takes c one step on, and reports whether it could. A call in line moves only if it was woken.
func (tr *tree) advance(c *treeCall) bool {
	switch {
	case c.sent:
		tr.answer(c)
	case c.woken:
		c.woken = false
		var err error
		c.sent, err = tr.ledger.Reserve(c.Reservation, tr.limits(c.attempt.team), tr.terms(c.attempt))
		if err != nil {
			tr.outOfMoney += strings.Count(err.Error(), "out of money")
			tr.ledger.Finish(&c.attempt.Spender)
			tr.drop(c)
		}
	default:
		return false
	}
	return true
}

// terms now and then move a to another model, or have its server tested first.
func (tr *tree) terms(a *treeAttempt) Terms {
	if tr.IntN(10) == 0 {
		a.model = tr.IntN(len(tr.prices))
	}
	terms := Terms{
		Model: string(rune('a' + a.model)), Price: tr.prices[a.model], MaxReply: 1 + tr.IntN(4000), Remote: true,
	}
	if tr.IntN(10) == 0 {
		terms.Test = &chat.Request{MaxTokens: 16, Messages: ofSize(100).Messages}
	}
	return terms
}

// count is a server's count for a call. Half of the time it is the most that it honestly can be.
func (tr *tree) count(most chat.Usage) chat.Usage {
	usage := most
	if tr.IntN(2) == 0 {
		usage = usageOf(1+tr.IntN(most.PromptTokens), tr.IntN(most.CompletionTokens))
	}
	usage.ReasoningTokens = tr.IntN(usage.CompletionTokens + 1)
	switch tr.IntN(4) {
	case 0:
		usage.CacheWriteTokens = usage.PromptTokens
	case 1:
		usage.CachedTokens = usage.PromptTokens
	case 2:
		usage.CachedTokens = tr.IntN(usage.PromptTokens)
		usage.CacheWriteTokens = tr.IntN(usage.PromptTokens - usage.CachedTokens)
	}
	return usage
}

// answer ends a call that was sent. The server bills one that is abandoned as it does any other.
func (tr *tree) answer(c *treeCall) {
	if test := c.terms.Test; test != nil {
		usage := tr.count(usageOf(100, test.MaxTokens))
		tr.charge(c, usage, c.TestUsage(chat.Reply{Usage: usage}, nil))
	}
	usage := tr.count(c.plan.most())
	if tr.IntN(5) == 0 {
		tr.charge(c, usage, c.Usage(chat.Reply{Abandoned: true}, context.Canceled))
	} else {
		tr.charge(c, usage, c.Usage(chat.Reply{Usage: usage}, nil))
		tr.ledger.Answered(c.Reservation, usage)
	}
	tr.served++
	tr.drop(c)
}

func (tr *tree) charge(c *treeCall, billed, charged chat.Usage) {
	price := c.terms.Price
	bill := int64(price.Input)*int64(billed.PromptTokens-billed.CachedTokens-billed.CacheWriteTokens) +
		int64(price.CachedInput)*int64(billed.CachedTokens) + int64(price.CacheWrite)*int64(billed.CacheWriteTokens) +
		int64(price.Output)*int64(billed.CompletionTokens)
	for at := c.attempt.team; ; at = tr.parent[at] {
		tr.spent[at] += Tokens(charged)
		tr.costs[at] += Cost(charged, price)
		tr.billed[at] += bill
		if tr.spent[at] > tr.sizes[at] {
			tr.t.Fatalf("limit %d has spent %d of %d tokens", at, tr.spent[at], tr.sizes[at])
		}
		if most := tr.maxCosts[at]; most > 0 && (tr.costs[at] > most || tr.billed[at] > int64(most)*million) {
			tr.t.Fatalf("team %d was charged %d and billed %d, of %d", at, tr.costs[at], tr.billed[at]/million, most)
		}
		if at == 0 {
			return
		}
	}
}

func (tr *tree) drop(c *treeCall) {
	tr.ledger.Release(c.Reservation)
	tr.calls = slices.DeleteFunc(tr.calls, func(other *treeCall) bool { return other == c })
}

// An attempt's calls overlap here, and some are hung up on or outlive their attempt.
func TestNoTreeOverspendsAndNothingStaysReserved(t *testing.T) {
	var served, waited, outOfMoney int
	for seed := range uint64(300) {
		tr := newTree(t, seed)
		attempts := make([]*treeAttempt, 6)
		for range 200 {
			i := tr.IntN(len(attempts))
			if attempts[i] == nil || attempts[i].finished {
				attempts[i] = &treeAttempt{team: 1 + tr.IntN(len(tr.sizes)-1), model: tr.IntN(len(tr.prices))}
			}
			switch step := tr.IntN(20); {
			case step < 6 || len(tr.calls) == 0:
				tr.ask(attempts[i])
			case step == 6:
				tr.ledger.Finish(&attempts[i].Spender)
			case step == 7:
				tr.drop(tr.calls[tr.IntN(len(tr.calls))]) // as one that the server refuses
			default:
				tr.advance(tr.calls[tr.IntN(len(tr.calls))])
			}
			waited += len(tr.ledger.line)
		}
		for len(tr.calls) > 0 {
			if !slices.ContainsFunc(slices.Clone(tr.calls), tr.advance) {
				t.Fatalf("seed %d: %d calls wait, and none was woken", seed, len(tr.calls))
			}
		}
		for _, a := range attempts {
			tr.ledger.Finish(&a.Spender)
		}
		if l := tr.ledger; len(l.reserved)+len(l.kept)+len(l.line) > 0 {
			t.Fatalf("seed %d: the ledger still holds %+v", seed, l)
		}
		served += tr.served
		outOfMoney += tr.outOfMoney
	}
	if served < 1000 || waited < 1000 || outOfMoney < 1000 {
		t.Errorf("too little was tried: %d calls were served, %d were refused money, and %d steps were spent in line",
			served, outOfMoney, waited)
	}
}
