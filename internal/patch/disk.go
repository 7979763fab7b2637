package patch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"

	"navrad/internal/workspace/nofollow"
)

// Apply applies a patch to the folder dir, or with check only sees whether it
// would. Either every file changes or none does. A patch that does not fit gives
// a *ConflictError. See Overlay.Apply for what is there already.
func Apply(ctx context.Context, dir, patch string, check bool) ([]File, error) {
	top, err := nofollow.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	defer top.Close()
	overlay := NewOverlay(disk{top})
	files, err := overlay.Apply(ctx, patch)
	if err == nil && !check {
		err = overlay.Write(ctx, top)
	}
	if err != nil {
		return nil, err
	}
	return files, nil
}

// disk is a folder as a Source.
type disk struct{ top nofollow.Dir }

func (d disk) Mode(path string) (Mode, error) {
	info, err := d.top.Stat(path)
	if nofollow.Missing(err) {
		return Absent, nil
	}
	if err != nil {
		return Absent, err
	}
	return ModeOf(info.Mode), nil
}

func (d disk) Read(path string) (string, error) {
	if target, err := d.top.Readlink(path); err == nil {
		return target, nil
	}
	data, err := d.top.ReadFile(path, MaxContent)
	return string(data), err
}

func (d disk) Leaves(ctx context.Context, folder string) (leaves []string, err error) {
	dir, err := d.top.Sub(folder)
	if err != nil {
		return nil, err
	}
	entries, err := dir.List(ctx)
	dir.Close()
	for _, e := range entries {
		more := []string{folder + "/" + e.Name}
		if e.Type.IsDir() && len(more[0]) <= maxPath {
			if more, err = d.Leaves(ctx, more[0]); err != nil {
				return nil, err
			}
		}
		leaves = append(leaves, more...)
	}
	return leaves, err
}

// Write makes the changes in top, which holds the overlay's Source. If one
// fails, it undoes the others. A file keeps its permissions, and when root
// writes, its owner; a new one then gets the owner of top.
func (o *Overlay) Write(ctx context.Context, top nofollow.Dir) error {
	if len(o.Changes) == 0 {
		return nil
	}
	w := &writing{top: top, stage: ".navrad-apply-" + rand.Text()}
	var err error
	if w.home, err = top.Stat("."); err == nil {
		err = top.Mkdir(w.stage, 0o700)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: the folder cannot be written to: %w", err)
	}
	if err := w.run(ctx, o.Changes); err != nil {
		if stuck := w.rollBack(); stuck != nil {
			return fmt.Errorf("%w; undoing the other changes failed too, and the old files are in %s: %w", err, w.stage, stuck)
		}
		return errors.Join(fmt.Errorf("nothing was changed: %w", err), top.RemoveAll(w.stage))
	}
	for name, b := range o.Changes {
		for dir := range Parents(name) {
			if b.Mode != Absent || top.Rmdir(dir) != nil { // like git, leave no folder that the patch emptied
				break
			}
		}
	}
	return top.RemoveAll(w.stage)
}

// writing is the state of one Write. New files are first written to the stage,
// and old ones end there, so all that has to be undone is moves.
type writing struct {
	top   nofollow.Dir
	home  nofollow.Info // of top
	stage string
	undo  []func() error
}

func (w *writing) run(ctx context.Context, changes map[string]Blob) error {
	names := slices.Sorted(maps.Keys(changes))
	phases := []func(name, staged string, b Blob) error{w.prepare, w.clear, w.place}
	for _, phase := range phases {
		for i, name := range slices.Backward(names) { // what is in a folder comes before the folder
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := phase(name, w.stage+"/"+strconv.Itoa(i), changes[name]); err != nil {
				return fmt.Errorf("write %s: %w", show(name), err)
			}
		}
	}
	return nil
}

func (w *writing) prepare(name, staged string, b Blob) error {
	old, err := w.top.Stat(name)
	kept := err == nil && old.Mode.IsRegular()
	if !kept {
		old = w.home
	}
	switch b.Mode {
	case Absent:
		return nil
	case Link:
		err = w.top.Symlink(b.Data, staged)
	default:
		err = w.create(staged, b, old.Mode, kept)
	}
	if err != nil {
		return err
	}
	return w.give(staged, old)
}

func (w *writing) create(path string, b Blob, old fs.FileMode, kept bool) error {
	perm := fs.FileMode(0o666)
	if b.Mode == Executable {
		perm = 0o777
	}
	f, err := w.top.Create(path, perm)
	if err != nil {
		return err
	}
	if kept {
		if ModeOf(old) != b.Mode { // whoever may read it may run it, or no one
			old = old&^0o111 | (old&0o444>>2|0o100)&perm&0o111
		}
		err = f.Chmod(old)
	}
	if err == nil {
		_, err = io.WriteString(f, b.Data)
	}
	return cmp.Or(err, f.Close())
}

func (w *writing) give(path string, owner nofollow.Info) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return w.top.Chown(path, owner.UID, owner.GID)
}

// clear moves away what is at name. A folder stays, unless a file takes its place.
func (w *writing) clear(name, staged string, b Blob) error {
	info, err := w.top.Stat(name)
	if nofollow.Missing(err) || info.Mode.IsDir() && b.Mode == Absent {
		return nil
	}
	return w.move(name, staged+".old")
}

func (w *writing) place(name, staged string, b Blob) error {
	if b.Mode == Absent {
		return nil
	}
	for _, dir := range slices.Backward(slices.Collect(Parents(name))) {
		err := w.top.Mkdir(dir, 0o777)
		if err == nil {
			w.undo = append(w.undo, func() error { return w.top.Rmdir(dir) })
			err = w.give(dir, w.home)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return w.move(staged, name)
}

func (w *writing) move(from, to string) error {
	err := w.top.Rename(from, to)
	if err == nil {
		w.undo = append(w.undo, func() error { return w.top.Rename(to, from) })
	}
	return err
}

func (w *writing) rollBack() (err error) {
	for _, undo := range slices.Backward(w.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
