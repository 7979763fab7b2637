package patch

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// Source is the files that a patch is applied to. It follows no link: whatever
// is behind one is Absent.
type Source interface {
	Mode(path string) (Mode, error)
	// Read returns the content of a file, or the target of a link.
	Read(path string) (string, error)
	// Leaves returns the paths of all but folders in a folder, at any depth.
	Leaves(ctx context.Context, folder string) ([]string, error)
}

// Overlay is a Source as patches would leave it. It writes nothing.
type Overlay struct {
	source Source
	// Changes has each path that a patch touched, with what is there now.
	Changes map[string]Blob
}

// NewOverlay returns source with no patch applied.
func NewOverlay(source Source) *Overlay { return &Overlay{source, map[string]Blob{}} }

// Apply adds all of a patch, or none of it. It skips a file or a hunk whose change
// is clearly there already. A patch that does not fit, or of which nothing is left
// to do, gives a *ConflictError.
func (o *Overlay) Apply(ctx context.Context, patch string) ([]File, error) {
	files, err := o.add(ctx, patch, func(c change, b Blob) (Blob, error) { return c.apply(ctx, b) })
	if len(files) == 0 || slices.ContainsFunc(files, func(f File) bool { return !f.Skipped }) {
		return files, err
	}
	clash := &ConflictError{Applied: true}
	for _, f := range files {
		clash.add(f.Path, misfit("it already has this change"))
	}
	return nil, clash
}

// add puts what edit makes of each file of a patch in its place, if all of them fit.
func (o *Overlay) add(ctx context.Context, patch string, edit func(change, Blob) (Blob, error)) ([]File, error) {
	changes, err := parse(patch)
	if err != nil {
		return nil, err
	}
	next, clash := &Overlay{o.source, maps.Clone(o.Changes)}, &ConflictError{}
	files, named := summarize(changes), map[string]bool{}
	for _, c := range changes {
		named[c.path] = true
	}
	var fitted []string
	for i, c := range changes {
		var after Blob
		before, err := next.leaf(c.path)
		if err == nil && before.Mode == Absent {
			err = next.checkHidden(c.path, named)
		}
		if err == nil {
			after, err = edit(c, before)
		}
		switch reason, misfits := errors.AsType[misfit](err); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case misfits:
			clash.add(c.path, reason)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", show(c.path), err)
		case before == after:
			files[i].Skipped = true
		default:
			next.Changes[c.path], fitted = after, append(fitted, c.path)
		}
	}
	folders := next.folders()
	for _, name := range fitted {
		if err := next.checkPlace(ctx, name, folders); err != nil {
			clash.add(name, err)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(clash.Conflicts) > 0 {
		slices.SortStableFunc(clash.Conflicts, func(a, b Conflict) int { return strings.Compare(a.Path, b.Path) })
		return nil, clash
	}
	o.Changes = next.Changes
	return files, nil
}

func (e *ConflictError) add(path string, reason error) {
	e.Conflicts = append(e.Conflicts, Conflict{path, reason.Error()})
}

// leaf returns what a patch finds at name. A folder counts as nothing here, since
// the same patch may yet empty it.
func (o *Overlay) leaf(name string) (Blob, error) {
	if err := CheckPath(name); err != nil {
		return Blob{}, misfit(err.Error())
	}
	b, err := o.blob(name)
	switch {
	case err != nil:
		return Blob{}, misfit("it cannot be read: " + err.Error())
	case b.Mode == Special:
		return Blob{}, misfit("it is a pipe, socket or device")
	case b.Mode == Folder:
		return Blob{}, nil
	}
	return b, nil
}

// checkHidden refuses a path behind a link, unless the patch has named that link
// too. A file there only seems absent, and must not pass for deleted.
func (o *Overlay) checkHidden(name string, named map[string]bool) error {
	for dir := range Parents(name) {
		if mode, _ := o.mode(dir); mode == Link && !named[dir] {
			return misfit("it is behind the link " + show(dir))
		}
	}
	return nil
}

func (o *Overlay) mode(name string) (Mode, error) {
	if b, ok := o.Changes[name]; ok {
		return b.Mode, nil
	}
	return o.source.Mode(name)
}

func (o *Overlay) blob(name string) (b Blob, err error) {
	if b, ok := o.Changes[name]; ok {
		return b, nil
	}
	if b.Mode, err = o.source.Mode(name); b.Mode.IsFile() || b.Mode == Link {
		b.Data, err = o.source.Read(name)
	}
	return b, err
}

// Parents yields the folders on the way to name, the innermost first.
func Parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := path.Dir(name); len(dir) < len(name) && dir != "." && yield(dir); {
			name, dir = dir, path.Dir(dir)
		}
	}
}

// folders returns those that the changes need.
func (o *Overlay) folders() map[string]bool {
	folders := map[string]bool{}
	for name, b := range o.Changes {
		for dir := range Parents(name) {
			if b.Mode == Absent || folders[dir] {
				break
			}
			folders[dir] = true
		}
	}
	return folders
}

// checkPlace returns why a changed path cannot be as it is beside all the others.
func (o *Overlay) checkPlace(ctx context.Context, name string, folders map[string]bool) error {
	b := o.Changes[name]
	if b.Mode == Absent {
		return nil
	}
	for dir := range Parents(name) {
		switch mode, err := o.mode(dir); {
		case err != nil:
			return err
		case mode == Link:
			return fmt.Errorf("it is behind the link %s", show(dir))
		case mode != Folder && mode != Absent:
			return fmt.Errorf("%s is not a folder", show(dir))
		}
	}
	var leaves []string
	mode, err := o.source.Mode(name)
	if mode == Folder {
		leaves, err = o.source.Leaves(ctx, name)
	}
	untouched := func(leaf string) bool { _, ok := o.Changes[leaf]; return !ok }
	switch {
	case err != nil:
		return err
	case folders[name] || slices.ContainsFunc(leaves, untouched):
		return errors.New("a folder with files in it is there")
	case b.Mode == Link:
		return Links(o.target).Check(name)
	}
	return nil
}

// target implements Links.
func (o *Overlay) target(name string) string {
	if mode, _ := o.mode(name); mode != Link {
		return ""
	}
	b, _ := o.blob(name) // a link that cannot be read cannot be followed either
	return b.Data
}
