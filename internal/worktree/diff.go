package worktree

import (
	"context"
	"errors"
	"maps"

	"navrad/internal/patch"
)

// Diff is what was done in a tree, committed or not.
type Diff struct {
	Own   string   `json:"own"`             // since Create, for the trees that build on this one
	Total string   `json:"total"`           // against the snapshot, with the patches that Create applied
	Notes []string `json:"notes,omitempty"` // what was left out, and why
}

// Diff returns the tree's changes. Files that git ignores count only if they were
// tracked, patched, or given to Write, Edit or Delete. A change that a patch may
// not hold, or that does not fit in 64 MiB, is left out and named in Notes.
func (t *Tree) Diff(ctx context.Context) (Diff, error) {
	return within(ctx, t, func(v visit) (Diff, error) {
		s, err := v.scan(ctx)
		if err != nil {
			return Diff{}, err
		}
		defer s.close()
		return s.diff(ctx)
	})
}

// diffing is the state of one Diff. Its maps have a piece of patch for each path.
type diffing struct {
	*scan
	inherited, own, total map[string]string
	ownBytes, totalBytes  int
}

func (s *scan) diff(ctx context.Context) (Diff, error) {
	inherited, err := s.pieces(s.Start)
	if err != nil {
		return Diff{}, err
	}
	d := &diffing{scan: s, inherited: inherited, own: map[string]string{}, total: maps.Clone(inherited)}
	for _, piece := range inherited {
		d.totalBytes += len(piece)
	}
	for _, c := range s.suspects {
		if err := ctx.Err(); err != nil {
			return Diff{}, err
		}
		if err := d.add(c); err != nil {
			s.notes.add(c.path, err.Error())
		}
	}
	own, err := d.prove(ctx)
	if err != nil {
		return Diff{}, err
	}
	result := Diff{Own: own, Total: own, Notes: s.notes.list()}
	if len(inherited) > 0 {
		result.Total = joined(d.total)
	}
	return result, nil
}

func (d *diffing) add(c suspect) error {
	start, patched := d.Start[c.path]
	now, same, err := d.current(c)
	if err != nil || same && !patched || !same && patched && now == start {
		return err
	}
	if d.leaf(c.path).Size > maxPatch {
		return errFileTooLarge
	}
	before, err := d.blob(c.path)
	if err != nil {
		return err
	}
	if same {
		now = before
	}
	total := patch.Make(c.path, before, now)
	own := total
	if patched {
		own = patch.Make(c.path, start, now)
	}
	ownBytes, totalBytes := d.ownBytes+len(own), d.totalBytes+len(total)-len(d.inherited[c.path])
	if max(ownBytes, totalBytes) > maxPatch {
		return errNoRoom
	}
	d.own[c.path], d.total[c.path], d.ownBytes, d.totalBytes = own, total, ownBytes, totalBytes
	return nil
}

// prove applies the tree's own patch to where it started, and drops whatever is
// refused, such as a link that leads outside. One such file would otherwise cost
// the user all the others.
func (d *diffing) prove(ctx context.Context) (string, error) {
	for {
		own, start := joined(d.own), patch.NewOverlay(d.base)
		maps.Copy(start.Changes, d.Start)
		_, err := start.Apply(ctx, own)
		clash, ok := errors.AsType[*patch.ConflictError](err)
		if !ok {
			return own, err
		}
		for _, c := range clash.Conflicts {
			d.notes.add(c.Path, c.Reason)
			delete(d.own, c.Path)
			d.total[c.Path] = d.inherited[c.Path]
		}
	}
}
