package worktree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"navrad/internal/patch"
)

// Patch is what was done in one tree.
type Patch struct {
	ID    string
	Name  string // what to call it in a conflict
	Text  string
	Needs []string // the IDs of the patches that its tree began with, in order
}

// Conflict is a patch that Combine left out.
type Conflict struct {
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Files  []string `json:"files,omitempty"`
	Reason string   `json:"reason"`
}

// stack is a snapshot with patches merged.
type stack struct {
	*patch.Overlay
	base   *base
	layers map[string]layer // by ID
	bytes  int
}

// layer is a patch in a stack.
type layer struct {
	text   string
	origin func() *patch.Overlay // the tree that it was made in, as that began
}

func newStack(b *base) *stack {
	return &stack{Overlay: patch.NewOverlay(b), base: b, layers: map[string]layer{}}
}

func (s *stack) push(ctx context.Context, p Patch) error {
	if s.bytes+len(p.Text) > maxPatch {
		return fmt.Errorf("%w: the patches come to over %d MiB", ErrTooLarge, maxPatch>>20)
	}
	var needs []layer
	for _, id := range p.Needs {
		if need, ok := s.layers[id]; ok {
			needs = append(needs, need)
		}
	}
	origin := sync.OnceValue(func() *patch.Overlay {
		began := patch.NewOverlay(s.base)
		for _, need := range needs {
			// One that has changed since may no longer fit. Merge can tell that from the hashes in a patch.
			_ = began.Merge(ctx, need.text, need.origin)
		}
		return began
	})
	if err := s.Merge(ctx, p.Text, origin); err != nil {
		return err
	}
	s.layers[p.ID], s.bytes = layer{p.Text, origin}, s.bytes+len(p.Text)
	return nil
}

// Combine returns one patch against base that does what the patches do in order.
// A patch that conflicts with those before it is left out whole, and so is any
// that needs it.
func (p *Pool) Combine(ctx context.Context, base Snapshot, patches []Patch) (combined string, skipped []Conflict, err error) {
	defer p.lend(item(snapshots, base.ID), grace)()
	b, err := p.openBase(ctx, base.ID)
	if err != nil {
		return "", nil, err
	}
	defer b.close()
	s := newStack(b)
	for _, each := range patches {
		if at := slices.IndexFunc(skipped, func(c Conflict) bool { return slices.Contains(each.Needs, c.ID) }); at >= 0 {
			reason := fmt.Sprintf("the patch builds on %s, which had to be left out", skipped[at].Name)
			skipped = append(skipped, Conflict{ID: each.ID, Name: each.Name, Reason: reason})
			continue
		}
		err := s.push(ctx, each)
		if ctx.Err() != nil {
			return "", nil, ctx.Err()
		}
		if err == nil {
			continue
		}
		conflict := Conflict{ID: each.ID, Name: each.Name, Reason: err.Error()}
		if clash, ok := errors.AsType[*patch.ConflictError](err); ok {
			for _, c := range clash.Conflicts {
				conflict.Files = append(conflict.Files, c.Path)
			}
		}
		skipped = append(skipped, conflict)
	}
	pieces, err := b.pieces(s.Changes)
	return joined(pieces), skipped, err
}

// pieces returns, for each path of changes, the patch that leads there from the snapshot.
func (b *base) pieces(changes map[string]patch.Blob) (map[string]string, error) {
	pieces := map[string]string{}
	for name, after := range changes {
		before, err := b.blob(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", quote(name), err)
		}
		pieces[name] = patch.Make(name, before, after)
	}
	return pieces, nil
}

func joined(pieces map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(pieces)) {
		text.WriteString(pieces[name])
	}
	return text.String()
}
