package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"time"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/internal/worktree"
	"navrad/supervisor/taskboard"
)

// heads returns the IDs of the patches that a builds on directly: its team's
// seed, those of its workspace_from, and those of its task's dependencies.
func (s *Supervisor) heads(ctx context.Context, a *attempt) ([]string, error) {
	heads, err := s.seed(ctx, a.member.team)
	if err != nil {
		return nil, err
	}
	s.apply(func(*txn) {
		for _, source := range a.member.sources {
			heads = append(heads, source.Patch)
		}
	})
	if a.job != nil {
		heads = append(heads, artifacts(a.job.Inputs)...)
	}
	return slices.DeleteFunc(heads, func(id string) bool { return id == "" }), nil
}

func artifacts(tasks []taskboard.Entry) (ids []string) {
	for _, task := range tasks {
		if task.State == taskboard.Completed && task.Artifact != "" {
			ids = append(ids, task.Artifact)
		}
	}
	return ids
}

// seed returns the heads that all of a subteam's work builds on, so that it sees
// the code as its lead had it when the first of them started.
func (s *Supervisor) seed(ctx context.Context, t *team) ([]string, error) {
	if t.maker == nil || t.Workspace != t.parent().Workspace {
		return nil, nil
	}
	t.seeded.Do(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), diffTimeout)
		defer cancel()
		t.seed, t.seedErr = s.freeze(ctx, t)
	})
	return slices.Clone(t.seed), t.seedErr
}

func (s *Supervisor) freeze(ctx context.Context, t *team) ([]string, error) {
	var id string
	if s.apply(func(*txn) { id = t.maker.Patch }); id == "" {
		return s.heads(ctx, t.maker)
	}
	record, text, err := s.patch(ctx, t, id)
	if err != nil {
		return nil, err
	}
	record.ID, text.ID, record.Tree, record.Dirty = t.id, t.id, "", false
	s.apply(func(tx *txn) { tx.write(t, record, text) })
	return []string{t.id}, nil
}

// patch returns a patch of t's tree as it now stands, even in mid-attempt.
func (s *Supervisor) patch(ctx context.Context, t *team, id string) (store.Patch, store.PatchText, error) {
	var d *draft
	s.apply(func(tx *txn) {
		if found := tx.drafts[id]; found != nil && found.Dirty {
			d = found
		}
	})
	if d != nil {
		diff, err := d.tree.Diff(ctx)
		var record store.Patch
		// Its author's label is read last, since it rises before anything can be written.
		s.apply(func(*txn) { record, record.Label = d.Patch, d.member.Label })
		if record.Notes = diff.Notes; record.Dirty { // otherwise it has been stored meanwhile, and may be gone
			return record, store.PatchText{ID: id, Own: diff.Own, Total: diff.Total}, err
		}
	}
	if err := s.settled(ctx, t); err != nil {
		return store.Patch{}, store.PatchText{}, err
	}
	return s.opts.Store.Patch(ctx, id)
}

// lineage is all that some patches hold, with each change once and after those that it built on.
type lineage struct {
	chain   []string         // the IDs of the patches that changed something
	patches []worktree.Patch // their own changes
	digest  string           // of those
	bases   []store.Patch    // the heads
	label   ifc.Label
}

func (s *Supervisor) lineage(ctx context.Context, t *team, heads []string) (past lineage, err error) {
	seen, digest := map[string]bool{}, sha256.New()
	add := func(record store.Patch, text store.PatchText) {
		if past.label = past.label.Join(record.Label); !seen[record.ID] && text.Own != "" {
			past.chain = append(past.chain, record.ID)
			past.patches = append(past.patches, worktree.Patch{Name: record.Name, Text: text.Own})
			_, _ = io.WriteString(digest, text.Own) // a hash does not fail
		}
		seen[record.ID] = true
	}
	for _, id := range heads {
		head, headText, err := s.patch(ctx, t, id)
		if err != nil {
			return past, fmt.Errorf("read the changes that it builds on: %w", err)
		}
		for _, id := range head.Chain {
			if seen[id] {
				continue
			}
			record, text, err := s.patch(ctx, t, id)
			if err != nil {
				return past, fmt.Errorf("read the changes that it builds on: %w", err)
			}
			add(record, text)
		}
		add(head, headText)
		past.bases = append(past.bases, head)
	}
	past.digest = fmt.Sprintf("%x", digest.Sum(nil))
	return past, nil
}

// combination is one patch for the work of many tasks.
type combination struct {
	record    store.Patch
	text      store.PatchText
	files     int // none if the tasks added nothing to their team's seed
	conflicts int
}

// combine joins the patches of the completed tasks. One that does not fit on
// those before it is left out, and named in the notes.
func (s *Supervisor) combine(ctx context.Context, t *team, id string, heads []string) (c combination, err error) {
	seed, err := s.seed(ctx, t)
	if err != nil {
		return c, err
	}
	given, err := s.lineage(ctx, t, seed)
	if err != nil {
		return c, err
	}
	past, err := s.lineage(ctx, t, heads)
	if err != nil {
		return c, err
	}
	clearance := slices.MaxFunc(past.bases, func(a, b store.Patch) int { return cmp.Compare(a.Clearance, b.Clearance) }).Clearance
	c.record = store.Patch{ID: id, Name: "the changes of " + id, Workspace: t.Workspace, Clearance: clearance, Label: past.label, SavedAt: time.Now()}
	c.text.ID = id
	var skipped []worktree.Conflict
	if c.record.Base, err = s.onBase(ctx, t, clearance, past.bases, func(base worktree.Snapshot) (err error) {
		c.text.Total, skipped, err = s.opts.Trees.Combine(ctx, base, past.patches)
		return err
	}); err != nil {
		return c, err
	}

	c.conflicts = len(skipped)
	for i, id := range past.chain {
		if len(skipped) > 0 && skipped[0].Name == past.patches[i].Name {
			c.record.Notes = append(c.record.Notes, fmt.Sprintf("%s are left out of the combined patch: %s", skipped[0].Name, skipped[0].Reason))
			skipped = skipped[1:]
		} else {
			c.record.Chain = append(c.record.Chain, id)
		}
	}
	for _, head := range past.bases {
		c.record.Notes = append(c.record.Notes, head.Notes...)
	}
	if len(past.chain) > len(given.chain) {
		c.files = countFiles(c.text.Total)
	}
	return c, nil
}
