package worktree

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"navrad/internal/text/clip"
	"navrad/internal/workspace/nofollow"
	"navrad/internal/workspace/patch"
)

// Create makes the tree id from base, with the patches merged in order but not
// committed. If one conflicts, the error names it and wraps a
// *patch.ConflictError. If the id is taken, it wraps fs.ErrExist.
func (p *Pool) Create(ctx context.Context, id string, base Snapshot, patches []Patch) (*Tree, error) {
	t := &Tree{pool: p, item: item(trees, id)}
	err := t.withCreation(ctx, base, patches, func(c *creation) error {
		if _, err := p.Tree(id); err == nil {
			return fmt.Errorf("private workspace %s: %w", clip.Quote(id), fs.ErrExist)
		}
		if err := c.create(ctx, t.item); err != nil {
			return fmt.Errorf("make a private workspace: %w", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// withCreation calls write with t locked, once the patches are merged and there is room.
func (t *Tree) withCreation(ctx context.Context, base Snapshot, patches []Patch, write func(*creation) error) error {
	p := t.pool
	defer p.pin(item(snapshots, base.ID), pinGrace)()
	defer p.pin(t.item, pinGrace)()
	ctx, endTurn, err := p.TurnFor(ctx, patches...)
	defer endTurn()
	if err != nil {
		return err
	}
	b, err := p.openBase(ctx, base.ID)
	if err != nil {
		return err
	}
	defer b.close()
	s := newStack(b)
	for _, each := range patches {
		if err := s.push(ctx, each); err != nil {
			return fmt.Errorf("%s: %w", each.Name, err)
		}
	}
	built, err := p.claimRoom(ctx, b.size().Bytes)
	if err != nil {
		return err
	}
	defer built()
	end, err := p.lock(ctx, t.item)
	if err != nil {
		return err
	}
	defer end()
	c := &creation{pool: p, snapshot: base, base: b, patched: s.Overlay, owner: p.owner.Load()}
	c.spareKey = p.spareKey(base, b, c.owner)
	return write(c)
}

// creation is the state of one Create.
type creation struct {
	pool     *Pool
	snapshot Snapshot
	base     *base
	patched  *patch.Overlay
	owner    *Owner
	spareKey string
}

// create starts from a spare if there is one, and from nothing if that fails.
func (c *creation) create(ctx context.Context, name string) error {
	lend := func(dir string) bool { return c.pool.shareObjects && c.base.lendObjects(dir) }
	if s := c.pool.spares.take(ctx, c.spareKey, c.snapshot.ID); s != nil {
		err := c.pool.build(name, func(dir string) error {
			kept, err := c.pool.useSpare(ctx, s, c.base, dir, c.owner)
			if err != nil {
				return err
			}
			return c.populate(ctx, dir, kept, lend(dir))
		})
		if err == nil {
			return nil
		}
	}
	return c.pool.build(name, func(dir string) error {
		if err := os.Mkdir(filepath.Join(dir, filesDir), 0o755); err != nil {
			return err
		}
		return c.populate(ctx, dir, make([]stamp, len(c.base.Entries)), lend(dir))
	})
}

// populate completes the folder of a new tree, which has the entries whose stamps are not zero.
func (c *creation) populate(ctx context.Context, dir string, kept []stamp, borrows bool) error {
	top, err := nofollow.Open(filepath.Join(dir, filesDir))
	if err != nil {
		return err
	}
	defer top.Close()
	w := writer{top, c.owner}
	if err := w.chown("."); err != nil {
		return err
	}
	infos, err := w.copyMissing(ctx, c.base, kept)
	if err != nil {
		return err
	}
	if err := w.initGit(c.base, infos, borrows); err != nil {
		return err
	}
	if err := c.patched.Write(ctx, top); err != nil {
		return err
	}
	o := origin{
		Start: c.patched.Changes, Stamps: make([]stamp, len(infos)),
		SpareKey: c.spareKey, Level: c.snapshot.Label.Confidentiality,
	}
	var newest int64
	for i, info := range infos {
		o.Stamps[i] = stampOf(info)
		newest = max(newest, info.Ctime)
	}
	for name := range o.Start { // it may have been written in the same tick
		for ; name != "."; name = path.Dir(name) {
			if i, ok := c.base.search(name); ok {
				o.Stamps[i] = stamp{}
			}
		}
	}
	git, err := measure(ctx, top, gitDir, unbounded)
	if err != nil {
		return err
	}
	defer awaitNextTick(newest)
	return cmp.Or(
		save(filepath.Join(dir, originFile), o),
		save(filepath.Join(dir, allowanceFile), git),
		os.WriteFile(filepath.Join(dir, baseFile), []byte(c.snapshot.ID), 0o600),
	)
}

// copyMissing writes out the entries of a snapshot that have no stamp in kept, and describes
// what each entry is now. Folders and links that were kept get the present time, as new ones do.
func (w writer) copyMissing(ctx context.Context, b *base, kept []stamp) ([]nofollow.Info, error) {
	top, err := w.top.Stat(".")
	if err != nil {
		return nil, err
	}
	infos := make([]nofollow.Info, len(b.Entries))
	var folders, leaves []int
	for i, e := range b.Entries {
		switch missing := kept[i] == (stamp{}); {
		case e.Mode == patch.Folder:
			folders = append(folders, i)
			if missing {
				err = cmp.Or(ctx.Err(), w.mkdir(e.Path, e.Perm|0o700))
			}
		case missing || e.Mode == patch.Link:
			leaves = append(leaves, i)
		default:
			infos[i] = nofollow.Info{
				ID: nofollow.ID{Dev: top.ID.Dev, Ino: kept[i].Ino}, Ctime: kept[i].Ctime,
				Size: e.Size, Mtime: e.Mtime, UID: top.UID, GID: top.GID,
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", clip.Quote(e.Path), err)
		}
	}
	describe := func(w writer, i int, buf []byte) (err error) {
		if e := b.Entries[i]; e.Mode == patch.Folder || kept[i] != (stamp{}) {
			infos[i], err = w.top.Touch(path.Base(e.Path))
		} else {
			infos[i], err = w.copyEntry(b, e, buf)
		}
		return err
	}
	if err := w.forEach(ctx, b, leaves, describe); err != nil {
		return nil, err
	}
	return infos, w.forEach(ctx, b, folders, describe)
}

// forEach calls do, several at a time, with some entries and a writer for the folder of each.
func (w writer) forEach(ctx context.Context, b *base, entries []int, do func(w writer, i int, buf []byte) error) error {
	pathOf := func(n int) string { return b.Entries[entries[n]].Path }
	return byFolder(ctx, len(entries), pathOf, func(ctx context.Context, folder string, places []int) error {
		dir, err := w.top.Sub(folder)
		if err != nil {
			return err
		}
		defer dir.Close()
		buf := blocks.Get().(*block)
		defer blocks.Put(buf)
		for _, n := range places {
			if err := cmp.Or(do(writer{dir, w.owner}, entries[n], buf[:]), ctx.Err()); err != nil {
				return fmt.Errorf("%s: %w", clip.Quote(pathOf(n)), err)
			}
		}
		return nil
	})
}

// copyEntry keeps modification times, by which build tools judge what they cached.
func (w writer) copyEntry(b *base, e entry, buf []byte) (info nofollow.Info, err error) {
	name := path.Base(e.Path)
	switch {
	case e.Mode == patch.Link:
		err = w.top.Symlink(e.Target, name)
		if err == nil {
			err = w.chown(name)
		}
	case e.Large != "":
		err = w.create(name, e.Perm|0o600, copyOf(b.dir, e.Large))
	default:
		buf, err = b.small(e, buf)
		if err == nil {
			err = w.create(name, e.Perm|0o600, content(buf))
		}
	}
	if err == nil && e.Mode.IsFile() {
		err = w.top.SetMtime(name, e.Mtime)
	}
	if err != nil {
		return info, err
	}
	return w.top.Stat(name)
}
