// Package patchview shapes a patch for its reader: only some of its files for a lead, or file by file for
// the dashboard. It is a part of the supervisor, and is not for embedding.
package patchview

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"navrad/internal/workspace/patch"
	"navrad/supervisor/api"
)

// Filter is how much of a patch to show. The zero value is all of it.
type Filter struct {
	Stat  bool     // only the files, with their counts
	Paths []string // only these files, folders or globs
}

// Apply cuts diff down to v. It reports whether all of the patch's text is left.
func (v Filter) Apply(diff *api.Diff) (whole bool, err error) {
	all := len(diff.Files)
	for _, pattern := range v.Paths {
		chosen := func(f patch.File) bool { return inPaths(f, pattern) }
		if !slices.ContainsFunc(diff.Files, chosen) {
			return false, fmt.Errorf("the patch changes no file at %.200q: "+
				"give a file, a folder or a glob below the workspace's top; stat lists the files", pattern)
		}
	}
	if len(v.Paths) > 0 {
		diff.Files = slices.DeleteFunc(diff.Files, func(f patch.File) bool { return !inPaths(f, v.Paths...) })
		diff.Diff, _, err = patch.Split(diff.Diff, func(name string) bool {
			return inPaths(patch.File{Path: name}, v.Paths...)
		})
	}
	if len(diff.Files) < all {
		diff.Notes = append(diff.Notes, fmt.Sprintf("this is %d of the patch's %d files", len(diff.Files), all))
	}
	if v.Stat {
		diff.Diff = ""
	}
	return !v.Stat && len(diff.Files) == all, err
}

// inPaths reports whether f is or was a file that any of patterns names, or in a folder that one does.
func inPaths(f patch.File, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = path.Clean(pattern)
		matches := func(name string) bool {
			return strings.HasPrefix(name+"/", pattern+"/") || doublestar.MatchUnvalidated(pattern, name)
		}
		return pattern == "." || matches(f.Path) || f.From != "" && matches(f.From)
	})
}
