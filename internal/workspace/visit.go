package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"navrad/ifc"
	"navrad/internal/clip"
	"navrad/internal/suggest"
)

const (
	mountPoint = "/workspace" // what agents call their workspace
	maxPath    = 4096
	maxLinks   = 40
)

var (
	errOutside = errors.New("it is outside the workspace: give a path relative to the workspace, such as one that file_tree lists")
	errHidden  = errors.New("it belongs to the daemon, and is closed to teams")
)

// visit is a workspace held open for one call.
type visit struct {
	*Workspace
	dir    *os.Root
	veil   veil
	reader *ifc.Reader
	buffer *bufio.Reader
}

func (w *Workspace) visit(reader *ifc.Reader) (*visit, error) {
	v := &visit{Workspace: w, veil: w.set.veil(), reader: reader}
	if v.veil.hidesPath(w.Dir()) {
		return nil, fmt.Errorf("open the workspace: %w", errHidden)
	}
	root, err := os.OpenRoot(w.root)
	if err == nil {
		defer root.Close()
		rel, _ := below(w.root, w.Dir())
		v.dir, err = descend(root, rel)
	}
	if err != nil {
		return nil, fmt.Errorf("the workspace's folder was moved, replaced or made unreadable: %w", cause(err))
	}
	return v, nil
}

func (v *visit) close() { v.dir.Close() }

// enter opens the folder at a path that is in the workspace and free of links.
func (v *visit) enter(path string) (*os.Root, error) {
	rel, _ := below(v.Dir(), path)
	return descend(v.dir, rel)
}

// target is what a caller's path leads to.
type target struct {
	place
	info  fs.FileInfo
	shown string // the caller's path, relative to the workspace
}

// child returns an entry of the folder t.
func (v *visit) child(t target, info fs.FileInfo) target {
	return target{v.set.child(t.place, info.Name()), info, filepath.Join(t.shown, info.Name())}
}

// fault puts an error, if there is one, in the caller's terms. The system's own
// wording could name the target of a link, and that name may be labelled.
func (t target) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", quote(t.shown), cause(err))
}

func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// find follows a caller's path. Looking into a confidential folder counts as
// reading it, so that a guess at a name there is withheld whether right or wrong.
func (v *visit) find(path string) (target, error) {
	t := target{shown: path}
	if len(path) > maxPath {
		return t, t.fault(syscall.ENAMETOOLONG)
	}
	rel := filepath.Clean(path)
	for _, prefix := range []string{v.Dir(), mountPoint} {
		if inner, ok := below(prefix, rel); ok {
			rel = inner
		}
	}
	if !filepath.IsLocal(rel) {
		return t, t.fault(errOutside)
	}
	t.shown = rel

	var err error
	t.place, err = v.follow(v.top, rel, v.reader, new(int))
	if withheld, ok := errors.AsType[*WithheldError](err); ok {
		byName := v.set.place(filepath.Join(v.Dir(), rel))
		return t, &WithheldError{Path: rel, Label: withheld.Label.Join(byName.label)}
	}
	if err == nil {
		t.info, err = v.lstat(t.path)
	}
	return t, t.fault(err)
}

// follow walks rel from the folder at p, and through any links. It counts those in links.
func (v *visit) follow(p place, rel string, reader *ifc.Reader, links *int) (place, error) {
	for name := range strings.SplitSeq(rel, "/") {
		switch {
		case name == "" || name == ".":
			continue
		case name == ".." && p.path == v.Dir():
			return p, errOutside
		case name == "..":
			p = v.set.place(filepath.Dir(p.path))
			continue
		case p.label.Confidentiality > ifc.Public && !reader.Admit(p.label):
			return p, &WithheldError{Label: p.label}
		}
		next := v.set.child(p, name)
		info, err := v.lstat(next.path)
		if err == nil && info.Mode()&fs.ModeSymlink != 0 {
			next, err = v.followLink(p, next, reader, links)
		}
		if err != nil {
			return p, err
		}
		p = next
	}
	return p, nil
}

func (v *visit) followLink(folder, link place, reader *ifc.Reader, links *int) (place, error) {
	if *links++; *links > maxLinks {
		return link, syscall.ELOOP
	}
	rel, _ := below(v.Dir(), link.path)
	to, err := v.dir.Readlink(rel)
	if err != nil {
		return link, err
	}
	if filepath.IsAbs(to) {
		var inside bool
		if to, inside = below(v.Dir(), filepath.Clean(to)); !inside {
			return link, errOutside
		}
		folder = v.top
	}
	p, err := v.follow(folder, to, reader, links)
	return p.alias(link), err
}

// lstat describes what is at a path in the workspace whose folders are not links.
func (v *visit) lstat(path string) (fs.FileInfo, error) {
	if v.veil.hidesPath(path) {
		return nil, errHidden
	}
	if path == v.Dir() {
		return v.dir.Lstat(".")
	}
	dir, err := v.enter(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	info, err := dir.Lstat(filepath.Base(path))
	if err == nil && v.veil.hidesFile(info) {
		return nil, errHidden
	}
	return info, err
}

// seek is find for a model, which is told what it may have meant.
func (v *visit) seek(ctx context.Context, path string) (target, error) {
	if err := ctx.Err(); err != nil {
		return target{}, err
	}
	t, err := v.find(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	if near, ok := v.nearest(ctx, t.shown); ok {
		return t, fmt.Errorf("%w; did you mean %s?", err, quote(near))
	}
	return t, fmt.Errorf("%w; file_tree lists what is there", err)
}

// nearest respells each part of rel as the nearest name that exists. It looks
// into no labelled folder, and through no link.
func (v *visit) nearest(ctx context.Context, rel string) (string, bool) {
	p, near := v.top, ""
	for name := range strings.SplitSeq(rel, "/") {
		if p.label != (ifc.Label{}) {
			break
		}
		entries, _ := v.listAt(ctx, p) // none if p is not a folder
		names := make([]string, len(entries))
		for i, info := range entries {
			names[i] = info.Name()
		}
		if !slices.Contains(names, name) {
			var ok bool
			if name, ok = suggest.Nearest(name, names); !ok {
				break
			}
		}
		p, near = v.set.child(p, name), filepath.Join(near, name)
	}
	return near, near != "" && !within(near, rel)
}

func (v *visit) listAt(ctx context.Context, p place) ([]fs.FileInfo, error) {
	dir, err := v.enter(p.path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return v.list(ctx, dir, p)
}

// open opens the file that a caller named.
func (v *visit) open(t target) (*file, error) {
	if t.label.Confidentiality > v.reader.Clearance {
		return nil, &WithheldError{Path: t.shown, Label: t.label}
	}
	f, err := v.openAt(t.place, t.info)
	if err != nil {
		return nil, t.fault(err)
	}
	return f, nil
}

func (v *visit) openAt(p place, seen fs.FileInfo) (*file, error) {
	dir, err := v.enter(filepath.Dir(p.path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return v.openFile(dir, p, seen)
}

// admit clears the reader for what a caller named, which has the given label.
func (v *visit) admit(t target, label ifc.Label) error {
	if !v.reader.Admit(label) {
		return &WithheldError{Path: t.shown, Label: label}
	}
	return nil
}

// quote makes a path of any length and any bytes fit for a message.
func quote(path string) string { return strconv.Quote(clip.Marked(path, 300)) }

// valid makes text fit for JSON.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
