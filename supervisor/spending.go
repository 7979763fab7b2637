package supervisor

import (
	"time"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/budget"
	"navrad/supervisor/memberspec"
)

// The budget package decides what a model call may cost. This file tells it which
// limits apply, and keeps the stored totals of what has been spent.

// spendingLimits returns the limits on an attempt's model calls, innermost first: the
// max_tokens and max_cost of its team and of each team above, then its lead's daily quota.
func spendingLimits(a *attempt, now time.Time) []budget.Limit {
	own := a.member.team
	var limits []budget.Limit
	for t := range own.lineage() {
		limits = append(limits, t.ownLimits()...)
	}
	if quota := own.root.Lead.DailyTokens; quota > 0 {
		limits = append(limits, budget.DailyLimit(own.account.Lead, quota, own.account.spentOn(now)))
	}

	// A run must still be able to pay for its final answer when its tasks are done. So
	// for each run that the attempt works for, a share is kept back from every limit that
	// binds the run's team: limitsOfTeam, which loses a team's own as the loop goes up.
	onTask := a.run != nil && a.job != nil && a.job.Task.ID != ""
	limitsOfTeam := limits
	for t := range own.lineage() {
		if t.run.Open() && t.run.Synthesizes() && (t != own || onTask) {
			budget.KeepForSynthesis(limitsOfTeam)
		}
		limitsOfTeam = limitsOfTeam[len(t.ownLimits()):]
	}
	return limits
}

func (t *team) ownLimits() (limits []budget.Limit) {
	if t.Budget.MaxTokens > 0 {
		limits = append(limits, budget.TokenLimit(t.id, t.Budget.MaxTokens, t.TokensUsed))
	}
	if t.Budget.MaxCost > 0 {
		limits = append(limits, budget.CostLimit(t.id, t.Budget.MaxCost, t.Cost))
	}
	for i := range limits {
		limits[i].Subteam = t.lead != nil
	}
	return limits
}

// canAfford returns an error if the first call of a, which is yet to be queued, could not be paid
// for. Where candidates take models in turn, the price is left for each one's first call to try.
func (tx *txn) canAfford(a *attempt, models []string, task string) error {
	var price config.Price
	if m := a.member; len(models) == 0 && m.traits().CallsModel && m.team.costLeft() != nil {
		if choice, err := chooseModel(tx.live().Models, m, a.modelNeed(task)); err == nil {
			price = choice.Model.Price()
		}
	}
	return tx.ledger.CanAfford(spendingLimits(a, tx.now), price, len(task)+a.member.overhead)
}

func utcDay(now time.Time) string { return now.UTC().Format(time.DateOnly) }

func (a *account) spentOn(now time.Time) int {
	if a.Day != utcDay(now) {
		return 0
	}
	return a.Tokens
}

// charge adds what a call cost to every total that it belongs to.
func (tx *txn) charge(a *attempt, tokens int, spent store.Spent, estimated bool) {
	m, t := a.member, a.member.team
	a.Tokens += tokens
	a.Add(spent)
	m.TokensUsed += tokens
	m.Add(spent)
	m.TokensEstimated = m.TokensEstimated || estimated
	t.account.Tokens = t.account.spentOn(tx.now) + tokens
	t.account.Day = utcDay(tx.now)
	tx.save(t, &a.Attempt, &m.Member, &t.account.Account)
	for above := range t.lineage() {
		above.TokensUsed += tokens
		above.Add(spent)
		tx.save(t, &above.Team)
	}
}

// chargePending charges the calls that a had in flight when the last daemon died.
func (tx *txn) chargePending(a *attempt) {
	if a.PendingTokens > 0 {
		tx.charge(a, a.PendingTokens, store.Spent{Cost: a.PendingCost, CostIncomplete: a.PendingUnpriced}, true)
		a.PendingTokens, a.PendingCost, a.PendingUnpriced = 0, 0, false
	}
}

// spentSoFar is what a, and any other candidates for its work, have spent.
func (a *attempt) spentSoFar() (tokens int, shown api.Spent) {
	var spent store.Spent
	for _, candidate := range a.work() {
		tokens += candidate.Tokens
		spent.Add(candidate.Spent)
	}
	return tokens, api.Spent(spent)
}

// A max_cost cannot hold where a model's price is unknown, so it refuses that model. The gateway
// does so at each call. The same check is made earlier wherever the model is already known.

// checkPrice refuses a model that a max_cost over t could not count.
func (t *team) checkPrice(m *model.Model) error {
	if m.Unpriced() && t.costLeft() != nil {
		return memberspec.UnpricedError(m)
	}
	return nil
}
