package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"navrad/ifc"
	"navrad/internal/clip"
)

const (
	defaultMatches = 50
	maxMatches     = 1000
	maxGrepBytes   = 64 << 10
	maxPattern     = 1024
	snippetBytes   = 240
	namedInNote    = 5
)

// GrepQuery asks for the lines that match a pattern. A zero field means the default.
type GrepQuery struct {
	Pattern    string
	Path       string // a file or a folder
	Regex      bool   // Pattern is RE2, not literal text
	MaxResults int
}

// GrepResult is the matching lines, in the order of a walk by name.
type GrepResult struct {
	Matches    []Match `json:"matches"`
	PassedOver int     `json:"passed_over,omitempty"` // labelled files and folders, matching or not
	Truncated  bool    `json:"truncated,omitempty"`
	Note       string  `json:"note,omitempty"`
}

// Match is one line, or the part of a long one around its first match.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Grep searches text files. It passes over whatever is more confidential than
// the path searched, even for a cleared reader, so that an everyday search
// neither fails nor makes its reader confidential.
func (w *Workspace) Grep(ctx context.Context, q GrepQuery, reader *ifc.Reader) (GrepResult, error) {
	if q.MaxResults < 0 {
		return GrepResult{}, errors.New("max_results cannot be negative")
	}
	index, err := matcher(q)
	if err != nil {
		return GrepResult{}, err
	}
	v, err := w.visit(reader)
	if err != nil {
		return GrepResult{}, err
	}
	defer v.close()
	t, err := v.seek(ctx, q.Path)
	if err != nil {
		return GrepResult{}, err
	}
	s := &search{visit: v, index: index, limit: min(cmp.Or(q.MaxResults, defaultMatches), maxMatches), matches: []Match{}}
	if err := s.run(ctx, t); err != nil {
		return GrepResult{}, err
	}
	return s.result(q), nil
}

// matcher returns a function that finds the first match in a line, or returns -1.
func matcher(q GrepQuery) (func(line []byte) int, error) {
	switch {
	case q.Pattern == "" || len(q.Pattern) > maxPattern:
		return nil, fmt.Errorf("pattern must have 1 to %d bytes", maxPattern)
	case strings.Contains(q.Pattern, "\n"):
		return nil, errors.New("pattern has a line break, but lines are searched one at a time: search for one of its lines")
	case !q.Regex:
		literal := []byte(q.Pattern)
		return func(line []byte) int { return bytes.Index(line, literal) }, nil
	}
	re, err := regexp.Compile(q.Pattern)
	if err != nil {
		return nil, fmt.Errorf("pattern is not RE2; correct it, or set regex to false for literal text: %w", err)
	}
	return func(line []byte) int {
		if at := re.FindIndex(line); at != nil {
			return at[0]
		}
		return -1
	}, nil
}

// search is the state of one Grep.
type search struct {
	*visit
	index func(line []byte) int
	limit int
	level ifc.Confidentiality // of the path searched

	matches []Match
	size    int
	full    bool

	labelled, unreadable, partial omissions
}

// omissions counts what a search left out for one reason, and names the first few.
type omissions struct {
	count int
	names []string
}

// omit counts t in o. A name from an untrusted folder stays out of the note,
// since the reader has not admitted it.
func (s *search) omit(o *omissions, t target) {
	o.count++
	if len(o.names) < namedInNote && t.label.Integrity <= s.reader.Seen().Integrity {
		o.names = append(o.names, quote(t.shown))
	}
}

func (o *omissions) String() string {
	if unnamed := o.count - len(o.names); unnamed > 0 {
		return strings.Join(append(o.names, fmt.Sprintf("%d not named here", unnamed)), ", ")
	}
	return strings.Join(o.names, ", ")
}

func (s *search) run(ctx context.Context, t target) error {
	if t.info.IsDir() {
		if err := s.rise(t, t.label); err != nil {
			return err
		}
		dir, err := s.enter(t.path)
		if err != nil {
			return t.fault(err)
		}
		defer dir.Close()
		return t.fault(s.folder(ctx, dir, t))
	}
	f, err := s.open(t)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := s.rise(t, f.label); err != nil {
		return err
	}
	if f.binary {
		return t.fault(errBinary)
	}
	return t.fault(s.file(ctx, f, t))
}

// rise sets the search's level. In confidential data, even finding nothing
// tells something, so that is admitted at once.
func (s *search) rise(t target, label ifc.Label) error {
	if s.level = label.Confidentiality; s.level == ifc.Public {
		return nil
	}
	return s.admit(t, label)
}

func (s *search) folder(ctx context.Context, dir *os.Root, t target) error {
	entries, err := s.list(ctx, dir, t.place)
	if err != nil {
		return err
	}
	for _, info := range entries {
		if s.full || ctx.Err() != nil {
			break
		}
		child := s.child(t, info)
		if err := s.entry(ctx, dir, child); err != nil {
			s.omit(&s.unreadable, child)
		}
	}
	return ctx.Err()
}

// entry searches one entry of dir. A link is left alone: what it leads to is
// either searched under its own name or out of bounds.
func (s *search) entry(ctx context.Context, dir *os.Root, t target) error {
	switch {
	case t.info.Mode()&fs.ModeType&^fs.ModeDir != 0:
		return nil
	case t.label.Confidentiality > s.level:
		s.omit(&s.labelled, t)
		return nil
	case t.info.IsDir():
		sub, err := descend(dir, t.info.Name())
		if err != nil {
			return err
		}
		defer sub.Close()
		return s.folder(ctx, sub, t)
	}
	f, err := s.openFile(dir, t.place, t.info)
	if err != nil {
		return err
	}
	defer f.Close()
	if f.label.Confidentiality > s.level {
		s.omit(&s.labelled, t)
		return nil
	}
	if f.binary {
		return nil
	}
	return s.file(ctx, f, t)
}

func (s *search) file(ctx context.Context, f *file, t target) error {
	n, partial := 0, false
	err := f.eachLine(ctx, func(line []byte, whole bool) bool {
		n++
		partial = partial || !whole
		line = bytes.TrimRight(line, "\r\n")
		at := s.index(line)
		if at < 0 {
			return true
		}
		m := Match{Path: valid(t.shown), Line: n, Text: snippet(string(line), at)}
		s.size += len(m.Path) + len(m.Text)
		s.full = len(s.matches) == s.limit || s.size > maxGrepBytes
		if !s.full && s.reader.Admit(f.label) {
			s.matches = append(s.matches, m)
		}
		return !s.full
	})
	if partial {
		s.omit(&s.partial, t)
	}
	return err
}

// snippet returns line, or the part of it around the byte at.
func snippet(line string, at int) string {
	if len(line) <= snippetBytes {
		return valid(strings.TrimSpace(line))
	}
	before := clip.Tail(line[:at], snippetBytes/3)
	after := clip.Head(line[at:], snippetBytes-len(before))
	if at+len(after) < len(line) {
		after += "…"
	}
	if len(before) < at {
		before = "…" + before
	}
	return valid(before + after)
}

func (s *search) result(q GrepQuery) GrepResult {
	var notes []string
	if s.full {
		notes = append(notes, fmt.Sprintf("Stopped after %d matches: narrow the pattern or the path, or raise max_results.", len(s.matches)))
	}
	if len(s.matches) == 0 && !q.Regex && strings.ContainsAny(q.Pattern, `|\*^$`) {
		notes = append(notes, "The pattern was taken as literal text; set regex to true for a regular expression.")
	}
	if s.labelled.count > 0 {
		notes = append(notes, fmt.Sprintf("Passed over %d labelled files or folders (%s); naming one as the path searches it.", s.labelled.count, &s.labelled))
	}
	if s.partial.count > 0 {
		notes = append(notes, fmt.Sprintf("Only the first MiB of a line is searched, and some files have longer ones (%s).", &s.partial))
	}
	if s.unreadable.count > 0 {
		notes = append(notes, fmt.Sprintf("Some files or folders could not be read (%s).", &s.unreadable))
	}
	return GrepResult{Matches: s.matches, PassedOver: s.labelled.count, Truncated: s.full, Note: strings.Join(notes, " ")}
}
