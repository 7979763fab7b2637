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

// Apply adds all of a patch, or none of it. One that does not fit gives a *ConflictError.
func (o *Overlay) Apply(ctx context.Context, patch string) ([]File, error) {
	changes, err := parse(patch)
	if err != nil {
		return nil, err
	}
	next := &Overlay{o.source, maps.Clone(o.Changes)}
	clash := &ConflictError{Applied: true}
	var fitted []string
	for _, c := range changes {
		before, after, err := next.try(ctx, c)
		switch reason, misfits := errors.AsType[misfit](err); {
		case misfits && before.Mode != Special && c.last().done(ctx, before):
			clash.Conflicts = append(clash.Conflicts, Conflict{c.path, "it already has this change"})
		case misfits:
			clash.add(c.path, reason)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", show(c.path), err)
		default:
			next.Changes[c.path], fitted = after, append(fitted, c.path)
			clash.Applied = clash.Applied && before == after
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
	return summarize(changes), nil
}

func (e *ConflictError) add(path string, reason error) {
	e.Conflicts, e.Applied = append(e.Conflicts, Conflict{path, reason.Error()}), false
}

// try returns what is at a change's path, and what the change makes of it. A
// folder counts as nothing here, since the same patch may yet empty it.
func (o *Overlay) try(ctx context.Context, c change) (before, after Blob, err error) {
	unusable := Blob{Mode: Special}
	if err := CheckPath(c.path); err != nil {
		return unusable, after, misfit(err.Error())
	}
	before, err = o.blob(c.path)
	switch {
	case err != nil:
		return unusable, after, misfit("it cannot be read: " + err.Error())
	case before.Mode == Special:
		return unusable, after, misfit("it is a pipe, socket or device")
	case before.Mode == Folder:
		before = Blob{}
	}
	after = before
	for _, s := range c.steps {
		if after, err = s.apply(ctx, after); err != nil {
			return before, after, err
		}
		// In repeated text a hunk can fit a second time.
		if len(c.steps) == 1 && len(s.hunks) > 0 && before.id() == s.toID {
			return before, after, misfit("it already has this change")
		}
	}
	return before, after, ctx.Err()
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
