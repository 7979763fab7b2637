package supervisor

import (
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/supervisor/budget"
	"navrad/supervisor/ending"
	"navrad/supervisor/money"
)

// These are the steps of a modelCall that concern its budget: it reserves the most
// that it can cost, is charged what it did cost, and may be its attempt's last.

// reserve reports whether the ledger now holds the most that the call can cost.
func (c *modelCall) reserve(tx *txn) (bool, error) {
	a := c.attempt
	c.model = a.modelCalls.model
	c.alive = a.try.alive
	c.probing = c.turn.Probing()
	if err := a.member.team.checkPrice(c.model); err != nil {
		return false, c.fail(tx, ending.Failure(ending.Budget, err.Error()))
	}
	c.fitReasoning(tx)
	maxReply, err := c.maxReply()
	if err != nil {
		c.noteReply(tx, chat.Reply{}, err)
		return false, err
	}
	terms := budget.Terms{Model: c.model.Name, Price: c.model.Price(), MaxReply: maxReply, Remote: c.model.Remote}
	if c.turn.Suspect() {
		terms.Test = &testRequest
	}
	reserved, err := tx.ledger.Reserve(c.reservation, spendingLimits(a, tx.now), terms)
	if err != nil {
		return false, c.fail(tx, ending.Failure(ending.Budget, err.Error()))
	}
	if reserved && terms.Remote {
		c.setPending(tx, c.reservation.MaxUsage())
	}
	return reserved, nil
}

// setPending stores what the next daemon is to charge if this one dies during the call. The
// call does not wait for that write, which is done long before a remote model has answered.
func (c *modelCall) setPending(tx *txn, usage chat.Usage) {
	a, price := c.attempt, c.model.Price()
	a.PendingTokens += budget.Tokens(usage) - budget.Tokens(c.pending)
	a.PendingCost += budget.Cost(usage, price) - budget.Cost(c.pending, price)
	a.PendingUnpriced = a.PendingTokens > 0 && (a.PendingUnpriced || c.model.Unpriced())
	c.pending = usage
	tx.save(a.member.team, &a.Attempt)
}

// usage is what the call is charged for.
func (c *modelCall) usage() chat.Usage {
	usage := c.reply.Usage
	if usage.CachedTokens+usage.CacheWriteTokens == 0 && c.model.CachesSilently() {
		usage.CachedTokens = min(c.reservation.RepeatedTokens(), usage.PromptTokens)
	}
	return usage
}

// charge counts one sending of the call, in the budgets and in the metrics, and returns its cost.
func (c *modelCall) charge(tx *txn) (cost money.Amount) {
	if c.pending != (chat.Usage{}) {
		c.setPending(tx, chat.Usage{})
	}
	if c.tested != (chat.Usage{}) {
		cost = c.chargeFor(tx, c.tested)
	}
	if usage := c.usage(); usage != (chat.Usage{}) {
		cost += c.chargeFor(tx, usage)
	}
	tx.opts.Metrics.ModelWait.WithLabelValues(c.model.Name).Observe(c.reply.Queued.Seconds())
	return cost
}

func (c *modelCall) chargeFor(tx *txn, usage chat.Usage) money.Amount {
	tokens, cost := budget.Tokens(usage), budget.Cost(usage, c.model.Price())
	spent := store.Spent{Cost: cost, CostIncomplete: tokens > 0 && c.model.Unpriced()}
	tx.charge(c.attempt, tokens, spent, usage.Estimated)

	metrics, name := tx.opts.Metrics, c.model.Name
	for kind, n := range map[string]int{
		"prompt": usage.PromptTokens, "cached": usage.CachedTokens, "cache_write": usage.CacheWriteTokens,
		"completion": usage.CompletionTokens, "reasoning": usage.ReasoningTokens,
	} {
		metrics.Tokens.WithLabelValues(name, kind).Add(float64(n))
	}
	if c.model.Price().Given {
		metrics.Cost.WithLabelValues(name).Add(cost.Units())
	}
	return cost
}

// stopIfExhausted stops an attempt that has given its last answer, or whose reply a limit cut short.
func (c *modelCall) stopIfExhausted(tx *txn) {
	err := c.reservation.Exhausted(c.reply.CutOff())
	if err == nil {
		return
	}
	e := ending.Failure(ending.Budget, err.Error())
	if c.reservation.IsLastAnswer() {
		e.Answer = c.reply.Message.Answer()
	}
	tx.stop(c.attempt, e)
}
