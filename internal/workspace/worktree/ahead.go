package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
)

// Ahead is a tree that was made before anyone wanted it. Its folders stay the same ones whatever it becomes,
// so a sandbox may mount them, but nothing may work there yet. Its holder calls either Become or Discard.
// Collect spares it until then, and takes it if the process dies first.
type Ahead struct {
	*Tree
	ID   string
	Base Snapshot

	owner *Owner
	unpin func()
	lost  func()
}

// CreateAhead makes an Ahead of base, if the disk has room to spare. Should that room be
// needed, the pool removes the tree and calls lost, which must not block.
func (p *Pool) CreateAhead(ctx context.Context, base Snapshot, lost func()) (*Ahead, error) {
	defer p.Hold(base)()
	b, err := p.openBase(ctx, base.ID)
	if err != nil {
		return nil, err
	}
	b.close()
	const copies = 2 // this one, and one for whoever cannot use it
	if p.missingFor(ctx, p.room.promised.Load()+copies*b.size().Bytes) > 0 {
		return nil, ErrNoRoom
	}
	a := &Ahead{ID: rand.Text(), Base: base, owner: p.owner.Load(), lost: lost}
	a.unpin = p.pin(item(trees, a.ID), 0)
	a.Tree, err = p.Create(ctx, a.ID, base, nil)
	if err != nil {
		a.unpin()
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ahead[a] = true
	return a, nil
}

// claim reports whether the caller is the first to decide what becomes of a.
func (a *Ahead) claim() bool {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.ahead, a)
	return p.ahead[a]
}

// CanBecome reports whether a's files may serve for a tree of base. The rule is that of Tree.Recycle.
// It does no I/O.
func (a *Ahead) CanBecome(base Snapshot) bool {
	return base.Family != "" && base.Family == a.Base.Family &&
		base.Label.Confidentiality == a.Base.Label.Confidentiality && sameOwner(a.owner, a.pool.owner.Load())
}

func sameOwner(a, b *Owner) bool { return a == b || a != nil && b != nil && *a == *b }

// Become makes a the tree that Create would have made under its ID. That takes no work for its own Base and no
// patches, which is all that it can become once it has been given a layer. After an error the tree is gone.
func (a *Ahead) Become(ctx context.Context, base Snapshot, patches []Patch) (*Tree, error) {
	if !a.claim() {
		return nil, ErrNoRoom
	}
	p := a.pool
	defer p.pin(a.item, pinGrace)()
	a.unpin()
	var err error
	switch {
	case !a.CanBecome(base):
		err = errors.New("it was made of other files")
	case base.ID != a.Base.ID || len(patches) > 0:
		err = a.withCreation(ctx, base, patches, func(c *creation) error { return c.remake(ctx, a.Tree) })
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("use a workspace that was made ahead: %w", err), p.Remove(a.ID))
	}
	return a.Tree, nil
}

// remake changes what differs in a tree that is as Create left it.
func (c *creation) remake(ctx context.Context, t *Tree) error {
	if _, err := os.Stat(t.path(layerFile)); err == nil {
		return errors.New("it has what a set-up made of other files")
	}
	was, err := t.openBase(ctx)
	if err != nil {
		return err
	}
	defer was.close()
	var o origin
	if err := load(t.path(originFile), &o); err != nil {
		return err
	}
	kept, err := removeOutdated(t.Dir(), was.Entries, o.Stamps, c.base)
	if err := cmp.Or(err, c.pool.removeAll(path.Join(t.item, filesDir, gitDir))); err != nil {
		return err
	}
	borrows := t.borrows() // a sandbox has the mount for that or not, whatever the new base's size
	if borrows {
		if err := c.base.linkObjects(t.path("")); err != nil {
			return err
		}
	}
	return c.populate(ctx, t.path(""), kept, borrows)
}

// Discard removes a, as Tree.Recycle does.
func (a *Ahead) Discard() error {
	if !a.claim() {
		return nil
	}
	defer a.unpin()
	return a.Recycle(context.Background(), a.Base.Label.Confidentiality)
}

// shedAhead removes an Ahead, and reports false if there is none.
func (p *Pool) shedAhead() bool {
	var a *Ahead
	p.mu.Lock()
	for a = range p.ahead {
		delete(p.ahead, a)
		break
	}
	p.mu.Unlock()
	if a == nil {
		return false
	}
	defer a.unpin()
	a.lost()
	_ = p.Remove(a.ID) // or Collect takes it
	return true
}
