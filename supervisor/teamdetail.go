package supervisor

import (
	"context"
	"slices"
	"time"

	"navrad/supervisor/api"
)

// detailEntries is how many of the latest blackboard entries a TeamDetail lists.
const detailEntries = 200

// metered is a sandbox.Sandbox that can be measured.
type metered interface {
	Usage() (memoryBytes int64, cpu time.Duration, ok bool)
}

// TeamDetail describes a team, whatever its labels.
func (o Admin) TeamDetail(ctx context.Context, req api.TeamDetailRequest) (api.TeamDetail, error) {
	c, _, err := o.callOn(&api.Target{Team: req.Team}, false)
	if err != nil {
		return api.TeamDetail{}, err
	}
	view := api.TeamDetail{
		At: time.Now(), Usage: map[string]api.Usage{}, IDs: map[string]int{}, Runs: []api.PastRun{},
	}
	t := c.team
	meters := map[metered]string{}
	o.s.apply(func(tx *txn) {
		for _, id := range t.runs {
			if r := tx.runs[id]; r != nil { // or the team has just been pruned
				view.Runs = append(view.Runs, api.PastRun{RunID: id, Status: r.State.Status})
			}
		}
		view.Removed, view.Attempts = pastWork(t)
		view.Entries = t.board.Latest(detailEntries)
		for _, m := range t.members {
			view.IDs[m.Name] = m.ID
			for _, a := range m.active() {
				if meter, ok := a.sandbox().(metered); ok {
					meters[meter] = m.Name
				}
			}
		}
	})
	// After the IDs, so that a name given away meanwhile has one that no signal is taken for.
	view.Status = c.Status(ctx)
	view.Members = slices.DeleteFunc(view.Members, func(m api.MemberStatus) bool { return view.IDs[m.Name] == 0 })
	for meter, name := range meters {
		if memory, cpu, ok := meter.Usage(); ok {
			view.Usage[name] = api.Usage{
				MemoryBytes: max(view.Usage[name].MemoryBytes, memory),
				CPUSecs:     view.Usage[name].CPUSecs + cpu.Seconds(),
			}
		}
	}
	view.Timeline, err = o.s.timeline(ctx, t, req.Since, req.Lanes)
	return view, err
}

// pastWork returns the teammates that have left t after some work, and counts all of t's attempts. It needs the lock.
func pastWork(t *team) (removed []api.Target, attempts int) {
	removed = []api.Target{}
	for _, latest := range t.byName {
		for m := latest; m != nil; m = m.former {
			attempts += m.Messages
			if m.Removed && m.Messages > 0 && m.Name != leadName {
				removed = append(removed, api.Target{Team: t.id, Teammate: m.Name, TeammateID: m.ID})
			}
		}
	}
	slices.SortFunc(removed, func(a, b api.Target) int { return a.TeammateID - b.TeammateID })
	return removed, attempts
}
