package supervisor

import (
	"context"
	"slices"
	"strconv"
	"time"

	"navrad/internal/config"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/ending"
)

func (s *Supervisor) collector() changes.Collector {
	return changes.Collector{Manager: s.changes, Uploads: changes.Uploads(s.opts.Uploads), Teams: pruner{s}}
}

// pruner is what the supervisor is to the collector: see changes.Teams.
type pruner struct{ s *Supervisor }

func (p pruner) Config() *config.Config { return p.s.live().Config }

// Prune forgets the trees that finished longer ago than the config keeps them, and
// old receipts and events. A tree stays until its patches have been fetched or applied
// that long ago too.
func (p pruner) Prune(ctx context.Context) error {
	db := p.s.opts.Store
	before := time.Now().Add(-seconds(p.Config().Server.KeepFinishedSecs))
	if err := db.Wait(ctx, db.LastCommit()); err != nil {
		return err
	}
	withWork, err := db.TeamsWithWork(ctx, before)
	if err != nil {
		return err
	}
	p.s.apply(func(tx *txn) { tx.prune(before, withWork) })
	return nil
}

func (tx *txn) prune(before time.Time, withWork []int) {
	server := tx.live().Config.Server
	kept := map[*team]bool{}
	for _, id := range append(withWork, tx.changes.Teams()...) {
		if t := tx.teams["team-"+strconv.Itoa(id)]; t != nil {
			kept[t.root] = true
		}
	}
	for _, account := range tx.accounts {
		account.teams = slices.DeleteFunc(account.teams, func(t *team) bool {
			if !t.finishedAt().Before(before) {
				return false
			}
			// Its private workspaces then go, and it follows them next time.
			tx.shutDown(t, ending.Failure(ending.Shutdown, "it timed out long ago"), "")
			if t.busy > 0 || kept[t] {
				return false
			}
			tx.emit(t, event("team.pruned", "", "", ""))
			account.Pruned = account.Pruned.Join(t.LeadLabel)
			tx.save(t, &account.Account)
			tx.forget(t)
			t.pruned = true
			return true
		})
	}
	// An attempt may repeat a call for as long as any team can live.
	receipts := tx.now.Add(-seconds(max(server.KeepFinishedSecs, tx.live().Config.Budget.Ceiling.TimeoutSecs)))
	tx.records = append(tx.records, store.Expire(receipts, tx.now.Add(-seconds(server.KeepAuditSecs)))...)
}

// finishedAt is when t was shut down or timed out, whichever is first.
func (t *team) finishedAt() time.Time {
	deadline := t.deadline()
	if !t.closed() || deadline.Before(t.ClosedAt) {
		return deadline
	}
	return t.ClosedAt
}

func (tx *txn) forget(t *team) {
	for _, sub := range t.subteams {
		tx.forget(sub)
	}
	for _, id := range t.runs {
		delete(tx.runs, id)
	}
	delete(tx.teams, t.id)
	tx.write(t, store.Prune(t.ID)...)
}

// Uploads returns the ID of each upload that has a team, and whether that may still read it.
func (p pruner) Uploads() map[string]bool {
	inUse := map[string]bool{}
	p.s.apply(func(tx *txn) {
		for _, t := range tx.accountOf(operator).teams {
			if t.Upload != nil {
				inUse[t.Upload.ID] = !t.closed() || t.busy > 0
			}
		}
	})
	return inUse
}
