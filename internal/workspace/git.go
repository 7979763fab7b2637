package workspace

import (
	"path/filepath"
	"slices"
	"strings"

	"navrad/internal/workspace/ignore"
	"navrad/internal/workspace/nofollow"
)

// repository opens git's own folder for the repository whose top is dir, at p,
// if there is one. A submodule or a linked work tree has a file that says where.
func (v *visit) repository(dir nofollow.Dir, p place) (git nofollow.Dir, ok bool) {
	git, err := dir.Sub(gitDir)
	if err == nil || v.set.private || v.set.from != nil {
		return git, err == nil
	}
	if info, err := dir.Stat(gitDir); err != nil || !info.Mode.IsRegular() {
		return git, false
	}
	text, _ := dir.ReadFile(gitDir, maxPath)
	path, ok := strings.CutPrefix(strings.TrimSpace(string(text)), "gitdir: ")
	if !ok {
		return git, false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.path, path)
	}
	if v.veil.hidesPath(path) {
		return git, false
	}
	git, err = nofollow.Open(path)
	return git, err == nil
}

// excludes returns the rules that hold at the top of dir, at p, before its own
// ignore file is read: outer, unless a repository begins there.
func (v *visit) excludes(dir nofollow.Dir, p place, outer *ignore.Rules) *ignore.Rules {
	git, ok := v.repository(dir, p)
	if !ok {
		return outer
	}
	defer git.Close()
	return v.withFile(nil, p, git, excludeFile)
}

// rulesIn returns the rules for the entries of dir, at p, given those around it.
func (v *visit) rulesIn(dir nofollow.Dir, p place, outer *ignore.Rules) *ignore.Rules {
	return v.withIgnoreFile(v.excludes(dir, p, outer), dir, p)
}

// withIgnoreFile adds a folder's ignore file, unless that is labelled above the
// folder: what is left out would tell of its content.
func (v *visit) withIgnoreFile(rules *ignore.Rules, dir nofollow.Dir, p place) *ignore.Rules {
	if v.set.child(p, ignore.File).label.Confidentiality > p.label.Confidentiality {
		return rules
	}
	return v.withFile(rules, p, dir, ignore.File)
}

func (v *visit) withFile(rules *ignore.Rules, p place, dir nofollow.Dir, name string) *ignore.Rules {
	if !v.shows(dir, name) {
		return rules
	}
	return v.ignores.Load(rules, p.path, dir, name)
}

// above calls use with each folder from the root down to the one that holds p,
// and the path of the next.
func (v *visit) above(p place, use func(dir nofollow.Dir, at place, next string)) {
	rel, _ := below(v.root, p.path)
	if rel == "." {
		return
	}
	dir, err := nofollow.Open(v.root)
	at := v.set.place(v.root)
	for name := range strings.SplitSeq(rel, "/") {
		if err != nil {
			return
		}
		parent, next := dir, v.set.child(at, name)
		use(parent, at, next.path)
		dir, err = parent.Sub(name)
		parent.Close()
		at = next
	}
	if err == nil {
		dir.Close()
	}
}

// rulesAbove returns the rules around the folder p. Whoever names a folder wants
// what is in it, so rules that ignore it, or a folder on the way, end there.
func (v *visit) rulesAbove(p place) (rules *ignore.Rules) {
	v.above(p, func(dir nofollow.Dir, at place, next string) {
		if rules = v.rulesIn(dir, at, rules); rules.Ignores(next, true) {
			rules = nil
		}
	})
	return rules
}

// rulesFrom returns the rules for the entries of a folder that a caller named:
// none, if they would leave nothing of it.
func (v *visit) rulesFrom(dir nofollow.Dir, p place, entries []nofollow.Entry) *ignore.Rules {
	rules := v.rulesIn(dir, p, v.rulesAbove(p))
	if slices.ContainsFunc(entries, func(e nofollow.Entry) bool {
		return e.Name != ignore.File && e.Name != ".gitkeep" && !rules.Ignores(join(p.path, e.Name), e.Type.IsDir())
	}) {
		return rules
	}
	return nil
}
