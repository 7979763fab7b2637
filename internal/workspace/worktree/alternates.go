package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"navrad/sandbox"
)

const (
	alternatesFile = gitDir + "/objects/info/alternates"

	// minSharedPack is the size from which a pack is worth a mount. A smaller one is copied.
	minSharedPack = 1 << 20
)

var packFiles = []string{packFile, packIndexFile}

// packPath is that of one of b's packFiles, in a folder of git objects.
func (b *base) packPath(name string) string { return fmt.Sprintf("pack/pack-%s.%s", b.Pack, name) }

// lendObjects links the base commit's objects into the folder of a new tree, beside its files, where
// a sandbox can only read them. It reports false if the repository is to have a copy instead.
func (b *base) lendObjects(home string) bool {
	if info, err := b.pack.Stat(); err != nil || info.Size < minSharedPack {
		return false
	}
	err := b.linkObjects(home)
	if err != nil { // as on a file system that has no hard links
		_ = os.RemoveAll(sandbox.HostObjectsDir(filepath.Join(home, filesDir)))
	}
	return err == nil
}

// linkObjects puts them there, in place of any others.
func (b *base) linkObjects(home string) error {
	objects := sandbox.HostObjectsDir(filepath.Join(home, filesDir))
	packs := filepath.Join(objects, "pack")
	// The sandbox's user may not be this one, whatever the umask. The pool's folders keep others out.
	err := cmp.Or(os.RemoveAll(packs), os.MkdirAll(packs, 0o755), os.Chmod(objects, 0o755), os.Chmod(packs, 0o755))
	for _, name := range packFiles {
		link := filepath.Join(objects, b.packPath(name))
		err = cmp.Or(err, os.Link(filepath.Join(b.path, name), link), os.Chmod(link, 0o444))
	}
	return err
}

// borrows reports whether the tree's repository finds the base commit at sandbox.ObjectsDir.
func (t *Tree) borrows() bool {
	_, err := os.Stat(sandbox.HostObjectsDir(t.Dir()))
	return err == nil
}

// provideObjects gives the repository the base commit's objects, or the way to them.
func (w writer) provideObjects(b *base, borrows bool) error {
	if borrows {
		return w.put(alternatesFile, 0o644, content(sandbox.ObjectsDir+"\n"))
	}
	const objects = gitDir + "/objects/"
	for _, name := range packFiles {
		want, err := b.dir.Stat(name)
		if got, missing := w.top.Stat(objects + b.packPath(name)); err == nil && (missing != nil || got.Size != want.Size) {
			err = w.put(objects+b.packPath(name), 0o444, copyOf(b.dir, name))
		}
		if err != nil {
			return err
		}
	}
	return w.put(objects+b.packPath("keep"), 0o644, content("")) // so that git gc leaves it as it is
}

// Reopen makes a tree fit for this pool's sandboxes. If it was made under ShareObjects and
// that no longer holds, it gets a copy of what it borrowed.
func (t *Tree) Reopen(ctx context.Context) error {
	if t.pool.shareObjects || !t.borrows() {
		return nil
	}
	_, err := withView(ctx, t, func(v view) (none struct{}, err error) {
		b, err := v.openBase(ctx)
		if err != nil {
			return none, err
		}
		defer b.close()
		if _, err := v.top.Stat(alternatesFile); err == nil { // or else its repository is no longer ours
			if err := v.stopBorrowing(b); err != nil {
				return none, err
			}
		}
		return none, os.RemoveAll(sandbox.HostObjectsDir(v.Dir()))
	})
	return err
}

func (v view) stopBorrowing(b *base) error {
	var allowance size
	if err := cmp.Or(load(v.path(allowanceFile), &allowance), v.provideObjects(b, false)); err != nil {
		return err
	}
	for _, name := range packFiles {
		info, err := b.dir.Stat(name)
		if err != nil {
			return err
		}
		allowance = allowance.plus(sizeOf(info))
	}
	allowance.Files += 2 // their folder, and the mark for git gc
	if err := save(v.path(allowanceFile), allowance); err != nil {
		return err
	}
	return v.top.Remove(alternatesFile)
}
