package supervisor

import (
	"slices"
	"testing"
	"time"

	"navrad/internal/config"
	"navrad/internal/store"
	"navrad/supervisor/budget"
	"navrad/supervisor/money"
	"navrad/supervisor/runs"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

func TestTheDailyQuotaRenewsAtMidnightUTC(t *testing.T) {
	tx, team := bareTeam(token.Claims{DailyTokens: 100}, 1e6)
	a := &attempt{member: team.join(store.Member{})}
	tx.now = time.Date(2030, 1, 2, 0, 59, 0, 0, time.FixedZone("", 3600))
	tx.charge(a, 100, store.Spent{}, false)
	if tx.ledger.CanAfford(spendingLimits(a, tx.now), config.Price{}, 10) == nil {
		t.Error("the quota was overspent")
	}
	if err := tx.ledger.CanAfford(spendingLimits(a, tx.now.Add(time.Minute)), config.Price{}, 80); err != nil {
		t.Errorf("after midnight: %v", err)
	}
}

func TestASubteamLeavesTheShareOfTheSynthesisAboveIt(t *testing.T) {
	tx, root := bareTeam(token.Claims{}, 1000)
	root.Budget.MaxCost = 20 * money.Unit
	root.run = &runs.Run{Run: store.Run{State: teamrun.State{Status: teamrun.Running}}}
	sub := tx.linkTeam(store.Team{ID: 2, Budget: config.Allowance{MaxTokens: 100}}, root.join(store.Member{}))
	got := spendingLimits(&attempt{member: sub.join(store.Member{})}, tx.now)
	want := []budget.Limit{
		budget.TokenLimit(sub.id, 100, 0), budget.TokenLimit(root.id, 1000, 50),
		budget.CostLimit(root.id, 20*money.Unit, money.Unit),
	}
	want[0].Subteam = true
	if !slices.Equal(got, want) {
		t.Errorf("its limits are %#v", got)
	}
}
