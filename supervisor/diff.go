package supervisor

import (
	"context"
	"fmt"

	"navrad/ifc"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/patchview"
	"navrad/supervisor/taskboard"
)

// Diff returns the changes of a teammate, of a task, or of the team's latest run. Access: LeadsOnly.
func (c *Call) Diff(ctx context.Context, q store.PatchQuery, filter patchview.Filter) (api.Diff, error) {
	t := c.team
	q.Of = t.id
	asked := q
	_, err := c.s.transact(func(*txn) error {
		if q.Teammate == "" {
			return nil
		}
		m, err := t.author(q.Teammate, q.Attempt, c.Reader)
		if err == nil {
			q.TeammateID = m.ID
		}
		return err
	})
	if err != nil {
		return api.Diff{}, err
	}
	if err := c.s.awaitStored(ctx, t); err != nil {
		return api.Diff{}, err
	}
	ctx, endTurn := worktree.WithTurn(ctx)
	defer endTurn()
	found, err := c.s.changes.Find(ctx, q)
	if err != nil {
		return api.Diff{}, err
	}
	label := found.Label().Join(t.Origin)
	if !c.Reader.Admit(label) {
		return api.Diff{}, c.withheldPatch(label, asked)
	}
	if err := found.CheckWhole(); err != nil {
		return api.Diff{}, fmt.Errorf("%w\nHave the teammate remove or ignore those files, "+
			"or tell the operator: `navrad diff %s` says where its work is kept",
			err, changes.Operands(asked))
	}
	diff, err := found.Diff(c.Reader.Admit)
	if err != nil {
		return api.Diff{}, err
	}
	whole, err := filter.Apply(&diff)
	if err != nil {
		return api.Diff{}, err
	}
	diff.Label = diff.Label.Join(label)
	if err := c.checkFits(diff, asked); err != nil {
		return api.Diff{}, err
	}
	if whole && c.caller.attempt == nil { // what a teammate reads has not left navrad
		c.s.opts.Store.Write(found.Delivery().Records()...)
	}
	return diff, nil
}

// checkFits refuses a patch that is too large for one answer, since part of it would pass for the whole.
func (c *Call) checkFits(diff api.Diff, q store.PatchQuery) error {
	const advice = "too large for an answer: ask for its stat and then for some paths"
	if len(diff.Diff) > limits.MaxRequest {
		return fmt.Errorf("the patch changes %d files and is over %s, %s, or %s",
			len(diff.Files), limits.Describe(limits.MaxRequest), advice, operatorCan(q))
	}
	if diff.Diff == "" || c.MaxAnswer == 0 {
		return nil
	}
	if size := encodedSize(diff); size > c.MaxAnswer {
		return fmt.Errorf("the patch changes %d files and takes %d bytes, %s, or give that many as max_bytes, or %s",
			len(diff.Files), size, advice, operatorCan(q))
	}
	return nil
}

func (c *Call) withheldPatch(label ifc.Label, q store.PatchQuery) error {
	if c.caller.attempt != nil {
		return c.Withheld("This patch", label)
	}
	return fmt.Errorf("this patch is withheld: it is labelled %s, above your token's clearance, %s; %s",
		label.Confidentiality, c.Reader.Clearance, operatorCan(q))
}

func operatorCan(q store.PatchQuery) string {
	return fmt.Sprintf("the operator can read it with `navrad diff %s`, and take it with `navrad apply %[1]s`",
		changes.Operands(q))
}

// Combine returns one patch for the completed tasks of a run of the caller's own
// making, whatever its label. Access: LeadsOnly, and for the operator alone.
func (c *Call) Combine(ctx context.Context, tasks []taskboard.Entry) (api.Diff, error) {
	return c.s.changes.MergeDiff(ctx, changes.MergeRequest{ID: c.team.id, Source: c.s.sourceOf(c.team), Tasks: tasks})
}

// Export returns a patch. It is audited.
func (o Admin) Export(ctx context.Context, req changes.ExportRequest) (api.Export, error) {
	s := o.s
	var t *team
	s.apply(func(tx *txn) {
		t = tx.teams[req.Of]
		if r := tx.runs[req.Of]; r != nil {
			t = tx.teams[r.TeamID]
		}
	})
	if t == nil {
		return api.Export{}, errNoTeamOrRun(req.Of)
	}
	if err := s.awaitStored(ctx, t); err != nil {
		return api.Export{}, err
	}
	export, err := s.changes.Export(ctx, req)
	if err != nil {
		return api.Export{}, err
	}
	audited := s.apply(func(tx *txn) { tx.emit(t, req.Event()) })
	return export, s.opts.Store.Wait(ctx, audited)
}

func errNoTeamOrRun(id string) error {
	return fmt.Errorf("there is no team or run %q: their ids look like team-1 and run-1, and navrad ps shows them", id)
}

// Diff is Export for one who only looks. The patch does not count as fetched.
func (o Admin) Diff(ctx context.Context, q store.PatchQuery) (api.Diff, error) {
	export, err := o.Export(ctx, changes.ExportRequest{PatchQuery: q})
	return export.Diff, err
}
