package workspace

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"navrad/ifc"
	"navrad/internal/config"
)

// rule labels the files and folders that its glob matches, and all that is in
// such a folder.
type rule struct {
	glob, lowerGlob string
	label           ifc.Label
}

// everything is the one glob that matches a root itself.
const everything = "**"

func compile(labels []config.LabelRule) ([]rule, error) {
	var rules []rule
	for _, l := range labels {
		for _, pattern := range l.Paths {
			if !doublestar.ValidatePattern(pattern) {
				return nil, fmt.Errorf("workspace.labels: %q is not a valid pattern", pattern)
			}
			glob := normalize(pattern)
			rules = append(rules, rule{glob, strings.ToLower(glob), ifc.Label{Integrity: l.Integrity, Confidentiality: l.Confidentiality}})
		}
	}
	return rules, nil
}

// normalize frees a bare name to match at any depth, and turns a pattern for
// all that is in a folder into one for the folder, so that the names are
// labelled too.
func normalize(pattern string) string {
	glob := strings.TrimPrefix(path.Clean(pattern), "/")
	if !strings.Contains(strings.TrimRight(pattern, "/"), "/") && glob != "." {
		glob = "**/" + glob
	}
	for path.Base(glob) == "*" || path.Base(glob) == "**" {
		glob = path.Dir(glob)
	}
	if glob == "." {
		return everything
	}
	return glob
}

func (r rule) matches(rel string) bool {
	if rel == "." {
		return r.glob == everything
	}
	return doublestar.MatchUnvalidated(r.glob, rel) || doublestar.MatchUnvalidated(r.lowerGlob, strings.ToLower(rel))
}

// place is a position in the file system, whether or not anything is there.
type place struct {
	path    string   // absolute
	aliases []string // the other paths, through links, by which it was reached
	label   ifc.Label
}

// alias returns p as reached by way of link.
func (p place) alias(link place) place {
	if link.path != p.path {
		p.aliases = slices.Concat(p.aliases, link.aliases, []string{link.path})
	}
	p.label = p.label.Join(link.label)
	return p
}

// place returns the place at an absolute path. It reads nothing.
func (s *Set) place(path string) place {
	if _, ok := s.copied(path); !ok && s.from != nil {
		return s.from.set.place(path)
	}
	if path == "/" || s.from != nil && path == s.roots[0] {
		return place{path: path, label: s.ownLabel(path)}
	}
	return s.child(s.place(filepath.Dir(path)), filepath.Base(path))
}

func (s *Set) child(parent place, name string) place {
	p := place{path: join(parent.path, name)}
	p.label = parent.label.Join(s.ownLabel(p.path))
	for _, alias := range parent.aliases {
		alias = filepath.Join(alias, name)
		p.aliases = append(p.aliases, alias)
		p.label = p.label.Join(s.ownLabel(alias))
	}
	return p
}

// ownLabel returns the label that path has apart from its folder's, as seen
// from every root around it.
func (s *Set) ownLabel(path string) (label ifc.Label) {
	if rel, ok := s.copied(path); ok {
		label = s.from.label(rel)
	}
	for _, root := range s.roots {
		rel, ok := below(root, path)
		if !ok {
			continue
		}
		if !s.private && secretName(filepath.Base(rel)) {
			label = label.Join(secret)
		}
		for _, r := range s.rules {
			if r.matches(rel) {
				label = label.Join(r.label)
			}
		}
	}
	return label
}
