package workspace

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"navrad/ifc"
	"navrad/internal/taint"
	"navrad/internal/workspace/ignore"
	"navrad/internal/workspace/nofollow"
)

// Export is a workspace held open so that what a clearance allows can be copied.
// Folder, Open and Label are safe for concurrent use.
type Export struct {
	// Excludes is an ignore file for the top of the copy, with the patterns that
	// reach the workspace from the folders around it and from git's own files.
	Excludes string
	// Base is the label of the workspace's own folder.
	Base ifc.Label

	v       *visit
	rules   *ignore.Rules
	tracked map[string]bool // what git tracks, and the folders on the way, by absolute path
}

// Entry is a regular file, a folder or a link.
type Entry struct {
	Path    string // relative to the workspace
	Info    nofollow.Info
	Target  string    // of a link
	Label   ifc.Label // a file's content can raise it: see Export.Label
	Ignored bool      // by git, and neither tracked nor a folder with a tracked file
	Err     error     // why it cannot be copied; a *WithheldError if for its label
}

// Export opens the workspace for copying. The caller closes it.
func (w *Workspace) Export(clearance ifc.Confidentiality) (*Export, error) {
	if w.top.label.Confidentiality > clearance {
		return nil, &WithheldError{Path: ".", Label: w.top.label}
	}
	v, err := w.visit(&taint.Reader{Clearance: clearance})
	if err != nil {
		return nil, err
	}
	x := &Export{Base: w.top.label, v: v, rules: v.excludes(v.dir, w.top, v.rulesAbove(w.top)), tracked: map[string]bool{}}
	x.Excludes = x.rules.Text(w.Dir())
	v.above(w.top, func(dir nofollow.Dir, at place, _ string) { v.track(x.tracked, dir, at) })
	return x, nil
}

// Close releases the workspace.
func (x *Export) Close() { x.v.close() }

// Folder opens a folder that Walk reported, or ".".
func (x *Export) Folder(path string) (nofollow.Dir, error) { return x.v.descend(x.v.dir, path) }

// Open opens a file that Walk reported, by its name in its Folder.
func (x *Export) Open(dir nofollow.Dir, name string) (nofollow.File, nofollow.Info, error) {
	return x.v.openIn(dir, name)
}

// Label returns the label that a file has for its content, of which head has the
// first HeadBytes, or all.
func (x *Export) Label(path string, head []byte) ifc.Label {
	label, _ := x.v.set.sniff(path, head)
	return label
}

// Walk calls use with each entry, a folder before what is in it, and opens no
// file but the targets of links and git's own. It says nothing of special files,
// hidden ones or any .git. use can return fs.SkipDir for a folder.
func (x *Export) Walk(ctx context.Context, use func(Entry) error) error {
	entries, err := x.v.names(ctx, x.v.dir, x.v.top)
	if err != nil {
		return err
	}
	w := exporting{x, use}
	return w.folder(ctx, level{dir: x.v.dir, target: target{place: x.v.top, shown: "."}, rules: x.rules}, entries)
}

// track adds what the repository whose top is dir tracks, and reports whether there is one.
func (v *visit) track(tracked map[string]bool, dir nofollow.Dir, p place) bool {
	git, ok := v.repository(dir, p)
	if !ok {
		return false
	}
	defer git.Close()
	paths := indexedPaths
	if v.set.from != nil {
		paths = markedPaths
	}
	for rel := range paths(git) {
		for path := join(p.path, rel); len(rel) <= maxPath && len(path) > len(p.path) && !tracked[path]; path = path[:strings.LastIndexByte(path, '/')] {
			tracked[path] = true
		}
	}
	return true
}

// exporting is the state of one Walk.
type exporting struct {
	*Export
	use func(Entry) error
}

// level is a folder in the course of a Walk.
type level struct {
	target
	dir     nofollow.Dir
	rules   *ignore.Rules
	matched bool // it is ignored, or inside a folder that is, whether tracked or not
	depth   int
}

func (w exporting) folder(ctx context.Context, l level, entries []nofollow.Entry) error {
	if !l.matched {
		w.v.track(w.tracked, l.dir, l.place)
		l.rules = w.v.rulesIn(l.dir, l.place, l.rules)
	}
	for _, e := range entries {
		if err := w.entry(ctx, l, e.Name); err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return ctx.Err()
}

func (w exporting) entry(ctx context.Context, parent level, name string) error {
	info, err := parent.dir.Stat(name)
	if nofollow.Missing(err) || w.v.veil.hidesFile(info) || info.Mode.Type() == fs.ModeIrregular || strings.EqualFold(name, gitDir) {
		return nil
	}
	l := level{target: w.v.child(parent.target, nofollow.Entry{Name: name, Type: info.Mode.Type()}), rules: parent.rules, depth: parent.depth + 1}
	l.matched = parent.matched || parent.rules.Ignores(l.path, l.kind.IsDir())
	e := Entry{Path: l.shown, Info: info, Label: l.label, Ignored: l.matched && !w.tracked[l.path], Err: err}
	if l.kind == fs.ModeSymlink && err == nil {
		if e.Target, e.Label, e.Err = w.link(parent.dir, name, l.target); errors.Is(e.Err, errHidden) {
			return nil
		}
	}
	switch {
	case e.Label.Confidentiality > w.v.reader.Clearance:
		return w.use(Entry{Path: e.Path, Err: &WithheldError{Path: e.Path, Label: e.Label}})
	case e.Err != nil || !l.kind.IsDir():
		return w.use(e)
	case l.depth >= maxNesting:
		e.Err = errTooDeep
		return w.use(e)
	}
	if l.dir, e.Err = w.v.descend(parent.dir, name); e.Err != nil {
		return w.use(e)
	}
	defer l.dir.Close()
	if err := w.use(e); err != nil {
		return err
	}
	entries, err := w.v.names(ctx, l.dir, l.place)
	if err != nil {
		return l.fault(err)
	}
	return w.folder(ctx, l, entries)
}

// link reads the link t. A copy shows the target's name, so that counts towards
// the label even where the link cannot be followed.
func (w exporting) link(dir nofollow.Dir, name string, t target) (to string, label ifc.Label, err error) {
	if to, err = dir.Readlink(name); err != nil {
		return "", t.label, err
	}
	named := w.v.set.named(t.path, to)
	label, err = w.v.labelOf(t, w.v.reader.Clearance)
	if errors.Is(err, errHidden) || w.v.veil.hidesPath(named) {
		return "", label, errHidden
	}
	return to, label.Join(t.label).Join(w.v.set.place(named).label), nil
}
