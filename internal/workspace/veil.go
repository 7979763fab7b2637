package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// veil is the hidden files as they are during one call. It knows them by
// identity as well as by path, which covers hard links and second mounts.
type veil struct {
	paths []string
	files []fs.FileInfo
}

func (s *Set) veil() veil {
	v := veil{paths: []string{"/proc"}} // holds the daemon's environment, and so its keys
	for _, path := range s.hidden {
		v.paths = append(v.paths, path)
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			continue // not there, so nothing to hide
		}
		v.paths = append(v.paths, resolved)
		if info, err := os.Stat(resolved); err == nil {
			v.files = append(v.files, info)
		}
		entries, _ := os.ReadDir(resolved) // none unless it is a folder
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				v.files = append(v.files, info)
			}
		}
	}
	return v
}

func (v veil) hidesPath(path string) bool {
	return slices.ContainsFunc(v.paths, func(hidden string) bool { return within(hidden, path) })
}

func (v veil) hidesFile(info fs.FileInfo) bool {
	return slices.ContainsFunc(v.files, func(hidden fs.FileInfo) bool { return os.SameFile(hidden, info) })
}
