package workspace

import (
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"navrad/internal/config"
	"navrad/internal/workspace/nofollow"
)

// What a copy has in place of git's own folder.
const (
	excludeFile = "info/exclude"
	trackedFile = "tracked" // paths, each ended by a NUL

	// MaxMarkBytes bounds the content of all the Marks of one copy.
	MaxMarkBytes = 64 << 20
)

// Checkout opens any folder of the process's own user, to be copied for OpenCopy.
// The repository around it counts as its root. Neither cfg's roots nor the hidden
// paths need be visible.
func Checkout(dir string, cfg config.Workspace, hidden ...string) (*Workspace, error) {
	s, err := rootless(cfg, hidden)
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the workspace: %w", err)
	}
	root := repositoryAround(dir)
	s.roots = []string{root}
	for _, configured := range cfg.Roots {
		if filepath.IsAbs(configured) {
			s.roots = append(s.roots, resolveVisible(configured))
		}
	}
	return s.whole(root, dir)
}

// repositoryAround returns the top of the repository that dir is in, or else dir.
func repositoryAround(dir string) string {
	for at := dir; ; at = filepath.Dir(at) {
		open, err := nofollow.Open(at)
		if err != nil {
			return dir
		}
		open.Close()
		if _, err := os.Lstat(filepath.Join(at, gitDir)); err == nil {
			return at
		}
		if at == "/" {
			return dir
		}
	}
}

// Mark is a file or folder that tells a copy what git tracks and excludes.
type Mark struct {
	Path    string // relative to the workspace
	Type    fs.FileMode
	Content string
}

func marks(dir, excludes, tracked string) []Mark {
	git := join(dir, gitDir)
	return []Mark{
		{Path: git, Type: fs.ModeDir},
		{Path: join(git, filepath.Dir(excludeFile)), Type: fs.ModeDir},
		{Path: join(git, excludeFile), Content: excludes},
		{Path: join(git, trackedFile), Content: tracked},
	}
}

// InGit reports whether a clean relative path is, or is inside, git's own folder,
// and whether a Mark can have that path and type.
func InGit(path string, kind fs.FileMode) (inGit, mark bool) {
	names := strings.Split(path, "/")
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, gitDir) })
	if i < 0 {
		return false, false
	}
	return true, slices.Contains(marks(".", "", ""), Mark{Path: strings.Join(names[i:], "/"), Type: kind})
}

// Marks returns what a copy of the entries needs for OpenCopy to ignore the same
// files, a folder before what is in it. They hold nothing of git's history.
func (x *Export) Marks(entries []Entry) []Mark {
	copied := make(map[string]bool, len(entries))
	for _, e := range entries {
		copied[join(x.v.Dir(), e.Path)] = true
	}
	list := func(top string, tracked map[string]bool) string {
		var text strings.Builder
		for _, path := range slices.Sorted(maps.Keys(tracked)) {
			if rel, _ := below(top, path); copied[path] {
				text.WriteString(rel + "\x00")
			}
		}
		return text.String()
	}
	tracked := map[string]bool{}
	x.v.above(x.v.top, func(dir nofollow.Dir, at place, _ string) { x.v.track(tracked, dir, at) })
	x.v.track(tracked, x.v.dir, x.v.top)
	all := marks(".", x.Excludes, list(x.v.Dir(), tracked))
	for _, e := range entries {
		if !e.Info.Mode.IsDir() {
			continue
		}
		if excludes, tracked, ok := x.nested(e.Path); ok {
			all = append(all, marks(e.Path, excludes, list(join(x.v.Dir(), e.Path), tracked))...)
		}
	}
	return all
}

// nested describes the repository whose top is the folder rel, if there is one.
func (x *Export) nested(rel string) (excludes string, tracked map[string]bool, ok bool) {
	dir, err := x.Folder(rel)
	if err != nil {
		return "", nil, false
	}
	defer dir.Close()
	p, tracked := place{path: join(x.v.Dir(), rel)}, map[string]bool{}
	if !x.v.track(tracked, dir, p) {
		return "", nil, false
	}
	return x.v.excludes(dir, p, nil).Text(p.path), tracked, true
}

// markedPaths yields the paths that the Marks in git call tracked.
func markedPaths(git nofollow.Dir) iter.Seq[string] {
	text, _ := git.ReadFile(trackedFile, MaxMarkBytes)
	return strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == 0 })
}
