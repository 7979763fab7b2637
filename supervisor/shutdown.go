package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"navrad/supervisor/api"
	"navrad/supervisor/ending"
)

// MaxBlock is the longest that a call waits unless it was asked to, since MCP
// clients give up at 60 s.
const MaxBlock = 45 * time.Second

// Shutdown ends a team and all below it, and returns once their sandboxes are
// gone. It stops them even if the store is failing. Access: LeadsOnly.
func (c *Call) Shutdown(ctx context.Context) (api.Shutdown, error) {
	t := c.team
	summary := api.Shutdown{
		TeamID: t.id, MembersRemoved: []string{}, TasksAborted: []string{}, ContainersStopped: []string{},
	}
	_, err := c.s.transact(func(tx *txn) error {
		if err := tx.checkStanding(c.caller); err != nil {
			return err
		}
		listMembers(&summary, c)
		tx.shutDown(t, ending.Failure(ending.Shutdown, t.id+" was shut down"), c.caller.Claims.Subject)
		return nil
	})
	if err != nil {
		return api.Shutdown{}, err
	}

	waitCtx, cancel := context.WithTimeout(ctx, MaxBlock)
	defer cancel()
	err = c.s.await(waitCtx, &t.changed, func(tx *txn) (bool, error) {
		summary.TokensUsed, summary.Spent = t.TokensUsed, api.Spent(t.Spent)
		summary.BlackboardEntries = t.board.Len()
		summary.DurationSecs = t.elapsed(tx.now)
		return t.busy == 0, nil
	})
	if err != nil {
		return api.Shutdown{}, fmt.Errorf(
			"%s is shut down, but its sandboxes are still stopping: call team_shutdown again to wait for them", t.id)
	}
	return summary, c.s.awaitStored(ctx, t)
}

// listMembers names in summary those whom a shutdown of c's team would end.
func listMembers(summary *api.Shutdown, c *Call) {
	contained := c.s.live().Driver.Isolation().Mode != "in-process"
	for _, t := range c.team.openTree() {
		for i, name := range shownNames(t.members, c.Reader) {
			if t != c.team {
				name = t.id + "/" + name
			}
			summary.MembersRemoved = append(summary.MembersRemoved, name)
			if a := t.members[i].current(); a != nil {
				summary.TasksAborted = append(summary.TasksAborted, name)
				if contained && a.inTry() && a.member.traits().Sandboxed {
					summary.ContainersStopped = append(summary.ContainersStopped, name)
				}
			}
		}
	}
}

// shutDown closes top and the teams below it, and stops their attempts with e.
func (tx *txn) shutDown(top *team, e ending.Ending, actor string) {
	teams := top.openTree()
	for _, t := range teams {
		t.ClosedAt = tx.now
		t.stopTimer()
		t.countAgents(-len(t.members))
		if t.lead != nil {
			t.root.openTeams--
		}
		tx.save(t, &t.Team)
		tx.emit(t, event("team.shut_down", actor, t.Name, e.Why))
	}
	for _, t := range teams {
		tx.stopWork(t, e)
	}
	tx.changes.Wake()
}

// stopWork ends t's run and all its attempts with e.
func (tx *txn) stopWork(t *team, e ending.Ending) {
	t.run.Stop(e.Err())
	for _, m := range t.staff() {
		tx.stopAll(m, e)
	}
}

// StopAll shuts down every team, and returns their IDs once their sandboxes are gone.
func (o Admin) StopAll(ctx context.Context) ([]string, error) {
	var roots []*team
	stopped := []string{}
	o.s.apply(func(tx *txn) {
		for _, account := range tx.accounts {
			roots = append(roots, account.teams...)
		}
		slices.SortFunc(roots, func(a, b *team) int { return a.ID - b.ID })
		for _, t := range roots {
			if !t.closed() || t.drained {
				stopped = append(stopped, t.id)
			}
			tx.shutDown(t, drained, operator)
		}
	})
	for _, t := range roots {
		err := o.s.await(ctx, &t.changed, func(*txn) (bool, error) { return t.busy == 0, nil })
		if err != nil {
			return nil, err
		}
	}
	return stopped, o.s.opts.Store.Wait(ctx, o.s.opts.Store.LastCommit())
}

// RevokeLead shuts down the teams of a lead token that has been revoked.
func (o Admin) RevokeLead(ctx context.Context, lead string) error {
	commit := o.s.apply(func(tx *txn) { tx.revokeLead(lead) })
	return o.s.opts.Store.Wait(ctx, commit)
}

func (tx *txn) revokeLead(lead string) {
	account := tx.accountOf(lead)
	account.revoked = true
	for _, t := range account.teams {
		tx.shutDown(t, ending.Failure(ending.Shutdown, "the lead's token was revoked"), operator)
	}
}
