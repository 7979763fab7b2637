package supervisor

import (
	"slices"
	"testing"
	"time"

	"navrad/internal/config"
	"navrad/internal/store"
	"navrad/token"
)

// The supervisor's behaviour is tested through the gateway, in internal/test/e2e.
// These tests are of orders and times that cannot be arranged from outside.

func bareTeam(lead token.Claims, maxTokens int) (*txn, *team) {
	tx := &txn{Supervisor: &Supervisor{teams: map[string]*team{}, accounts: map[string]*account{}}, now: time.Now()}
	return tx, tx.linkTeam(store.Team{ID: 1, Lead: lead, Budget: config.Allowance{MaxTokens: maxTokens}}, nil)
}

func TestTheLifecycleHasNoTrapAndNoShortcut(t *testing.T) {
	all := []state{queued, starting, running, waiting, paused, stopping, done, failed}
	for _, from := range all {
		alive := !slices.Contains([]state{queued, stopping, done, failed}, from)
		if alive && !slices.Contains(successors[from], stopping) {
			t.Errorf("an attempt that is %s cannot be stopped", from)
		}
		for _, to := range all {
			tx, team := bareTeam(token.Claims{}, 0)
			a := &attempt{member: team.join(store.Member{})}
			a.State = string(from)
			func() {
				defer func() { _ = recover() }()
				tx.move(a, to)
			}()
			moved := len(tx.logged) == 1
			switch {
			case moved != slices.Contains(successors[from], to):
				t.Errorf("%s to %s: moved is %v", from, to, moved)
			case moved && (from == done || from == failed):
				t.Errorf("an attempt that was %s became %s", from, to)
			case moved && alive && (to == done || to == failed):
				t.Errorf("%s to %s would leave a token alive", from, to)
			}
		}
	}
}

func TestATreeCannotMakeSubteamsForEver(t *testing.T) {
	tx, root := bareTeam(token.Claims{}, 100)
	root.Budget.MaxDepth, root.Budget.MaxAgents = 1, 1
	lead, made := root.join(store.Member{}), 0
	for ; made <= maxCreated; made++ {
		if root.checkRoomForSubteam(10) != nil {
			break
		}
		tx.linkTeam(store.Team{ClosedAt: tx.now}, lead).join(store.Member{})
	}
	if made != maxCreated/2 {
		t.Errorf("it made %d subteams of one teammate", made)
	}
}
