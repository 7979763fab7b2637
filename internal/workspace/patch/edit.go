package patch

import (
	"cmp"
	"fmt"
	"strings"
)

// edit leads from one version of a file to another.
type edit struct {
	from, to version
	steps    []step // of the patch that has it, for its counts of lines
}

// version is a file as a patch found it or left it.
type version struct {
	path string
	mode Mode
	id   string

	// Where its content may be had, other than from a Lookup.
	madeBy *step
	shown  string // by a patch that deletes it
}

// blob returns v to be compared. Its content cannot be read.
func (v version) blob() Blob { return Blob{Mode: v.mode, ID: v.id} }

func (c change) edit() edit {
	first := c.steps[0]
	last := c.last()
	e := edit{
		from:  version{path: c.oldPath, mode: first.from, id: first.fromID},
		to:    version{path: c.path, mode: last.to, id: last.toID},
		steps: c.steps,
	}
	if last.fromID != last.toID {
		e.to.madeBy = &last
	}
	if first.to == Absent && len(first.hunks) == 1 {
		var shown strings.Builder
		for line := range first.hunks[0].side('-') {
			shown.WriteString(line)
		}
		e.from.shown = shown.String()
	}
	return e
}

func (e edit) renames() bool {
	return e.from.path != e.to.path && e.from.mode != Absent && e.to.mode != Absent
}

func (e edit) summary() File {
	f := File{Path: e.to.path, Status: "modified"}
	switch {
	case e.to.mode == Absent:
		f.Status = "deleted"
	case e.from.mode == Absent:
		f.Status = "added"
	case e.renames():
		f.Status, f.From = "renamed", e.from.path
	}
	for _, s := range e.steps {
		f.Binary = f.Binary || s.binary
		for _, h := range s.hunks {
			f.Added, f.Removed = f.Added+h.added, f.Removed+h.removed
		}
	}
	return f
}

var errWrongResult = fmt.Errorf("%w: its changes do not lead to the content that its index line names", ErrInvalid)

// result returns the content that s makes. old returns the content that has an ID.
func (s *step) result(old func(id string) (string, error)) (data string, err error) {
	switch {
	case s.binary:
		data, err = inflate(s.packed, s.size)
		if err != nil {
			return "", fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	case s.from == Absent:
		data, err = applyHunks("", s.hunks)
	default:
		data, err = old(s.fromID)
		if err == nil {
			data, err = applyHunks(data, s.hunks)
		}
	}
	if err != nil || idOf(data) != s.toID {
		return "", cmp.Or(err, errWrongResult)
	}
	return data, nil
}

// applyHunks puts each hunk at the very line that it names.
func applyHunks(text string, hunks []hunk) (string, error) {
	size := len(text)
	for _, h := range hunks {
		for gone := range h.side('-') {
			size -= len(gone)
		}
		for come := range h.side('+') {
			size += len(come)
		}
	}
	var out strings.Builder
	out.Grow(max(size, 0))
	line := 1 // the one that the rest of text begins with
	for _, h := range hunks {
		at := skipLines(text, h.oldLine-line)
		out.WriteString(text[:at])
		text, line = text[at:], h.oldLine
		for gone := range h.side('-') {
			var fits bool
			text, fits = strings.CutPrefix(text, gone)
			if !fits {
				return "", errWrongResult
			}
			line += strings.Count(gone, "\n")
		}
		for come := range h.side('+') {
			out.WriteString(come)
		}
	}
	out.WriteString(text)
	return out.String(), nil
}

// skipLines returns the offset in text after n lines, or as near as there is.
func skipLines(text string, n int) (offset int) {
	for range n {
		end := strings.IndexByte(text[offset:], '\n')
		if end < 0 {
			break
		}
		offset += end + 1
	}
	return offset
}
