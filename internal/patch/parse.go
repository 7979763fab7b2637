package patch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// MaxContent bounds a file that is patched, and all of a patch's binary content.
const MaxContent = 256 << 20

// change is what a patch does to one path. A file becomes a link in two steps.
type change struct {
	path  string
	steps []step
}

func (c change) last() step { return c.steps[len(c.steps)-1] }

// step is one "diff --git" section.
type step struct {
	from, to     Mode
	fromID, toID string
	hunks        []hunk

	binary bool
	packed []byte // the new content
	size   int64  // when inflated
}

// hunk replaces whole lines with others.
type hunk struct {
	before, after  string
	oldLine        int // where before begins, from 1; 0 in an empty file
	added, removed int
	atEnd          bool // no context follows, so the file ended there
}

var hunkHeader = regexp.MustCompile(`^@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@`)

type parser struct {
	rest    string
	line    int   // how many were taken
	content int64 // binary bytes so far
}

func parse(text string) ([]change, error) {
	var changes []change
	for p := (&parser{rest: text}); p.rest != ""; {
		path, s, err := p.section()
		if err != nil {
			return nil, fmt.Errorf("%w: line %d: %w", ErrInvalid, p.line, err)
		}
		if n := len(changes); n == 0 || changes[n-1].path != path {
			changes = append(changes, change{path: path})
		}
		last := &changes[len(changes)-1]
		last.steps = append(last.steps, s)
	}
	return changes, nil
}

// take consumes the next line if it has prefix, and returns the rest of it.
func (p *parser) take(prefix string) (string, bool) {
	if p.rest == "" || !strings.HasPrefix(p.rest, prefix) {
		return "", false
	}
	var line string
	line, p.rest, _ = strings.Cut(p.rest[len(prefix):], "\n")
	p.line++
	return line, true
}

func (p *parser) section() (path string, s step, err error) {
	line, _ := p.take("")
	names, ok := strings.CutPrefix(line, "diff --git ")
	if !ok {
		return "", s, fmt.Errorf("expected a diff --git header, not %s", show(line))
	}
	if path, err = pathIn(names); err != nil {
		return "", s, err
	}
	if err := p.header(&s); err != nil {
		return "", s, err
	}
	if _, s.binary = p.take(binaryMark); s.binary {
		return path, s, p.binary(&s)
	}
	if _, ok := p.take("--- "); !ok {
		if s.from == s.to || s.fromID != "" && !strings.HasPrefix(Blob{Mode: Regular}.id(), max(s.fromID, s.toID)) {
			return "", s, fmt.Errorf("the content of %s is missing", show(path))
		}
		return path, s, nil // only the mode changes, or the file is empty
	}
	_, _ = p.take("+++ ") // the first line gave the path, and these two can only repeat it
	for len(s.hunks) == 0 || strings.HasPrefix(p.rest, "@@") {
		h, err := p.hunk()
		if err != nil {
			return "", s, err
		}
		s.hunks = append(s.hunks, h)
	}
	return path, s, nil
}

// pathIn returns the path in "a/path b/path".
func pathIn(names string) (string, error) {
	half := len(names) / 2
	a, b := names[:half], strings.TrimPrefix(names[half:], " ")
	if strings.HasPrefix(a, `"`) {
		a, _ = strconv.Unquote(a) // empty, and so refused, if it cannot be
		b, _ = strconv.Unquote(b)
	}
	path, ok := strings.CutPrefix(a, "a/")
	if !ok || b != "b/"+path {
		return "", errors.New("the header must name one path, as a/PATH b/PATH; a rename or a copy needs git apply")
	}
	return path, nil
}

func (p *parser) header(s *step) error {
	var malformed error
	mode := func(text string, present bool) Mode {
		n, _ := strconv.ParseUint(text, 8, 32)
		if present && !Mode(n).IsFile() && Mode(n) != Link {
			malformed = fmt.Errorf("mode %s is not that of a file or a link", show(text))
		}
		return Mode(n)
	}
	oldMode, newMode := mode(p.take("old mode ")), mode(p.take("new mode "))
	deleted, created := mode(p.take("deleted file mode ")), mode(p.take("new file mode "))
	index, _ := p.take("index ")
	ids, text, present := strings.Cut(index, " ")
	kept := mode(text, present)
	s.fromID, s.toID, _ = strings.Cut(ids, "..")
	switch {
	case created != Absent:
		s.to = created
	case deleted != Absent:
		s.from = deleted
	default:
		s.from, s.to = cmp.Or(oldMode, kept, Regular), cmp.Or(newMode, kept, Regular)
		if !sameKind(s.from, s.to) {
			return errors.New("a change of mode cannot turn a file into a link, or a link into a file")
		}
	}
	return malformed
}

func (p *parser) hunk() (h hunk, err error) {
	line, _ := p.take("")
	fields := hunkHeader.FindStringSubmatch(line)
	if fields == nil {
		return h, fmt.Errorf("expected a hunk's header, not %s", show(line))
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(cmp.Or(fields[i], "1"))
		return n
	}
	h.oldLine = number(1)
	var before, after strings.Builder
	for oldLeft, newLeft := number(2), number(4); oldLeft > 0 || newLeft > 0; {
		if !strings.Contains(p.rest, "\n") {
			return h, errors.New("the patch ends inside a hunk")
		}
		line, _ := p.take("")
		op, text := cmp.Or(line, " ")[0], line[min(1, len(line)):]
		if _, unended := p.take(`\ `); !unended {
			text += "\n"
		}
		if op == ' ' || op == '-' {
			before.WriteString(text)
			oldLeft--
		}
		if op == ' ' || op == '+' {
			after.WriteString(text)
			newLeft--
		}
		switch h.atEnd = op != ' '; {
		case min(oldLeft, newLeft) < 0 || op != ' ' && op != '-' && op != '+':
			return h, errors.New("the hunk does not have the lines that its header counts")
		case op == '+':
			h.added++
		case op == '-':
			h.removed++
		}
	}
	h.before, h.after = before.String(), after.String()
	return h, nil
}

func (p *parser) binary(s *step) error {
	text, _ := p.take("literal ")
	size, err := strconv.ParseUint(text, 10, 40)
	if err != nil {
		return errors.New("expected a binary file's whole content; a delta needs git apply")
	}
	s.size = int64(size)
	if p.content += s.size; p.content > MaxContent {
		return fmt.Errorf("it has over %d MiB of binary content", MaxContent>>20)
	}
	for line, _ := p.take(""); line != ""; line, _ = p.take("") {
		if s.packed, err = decodeLine(s.packed, line); err != nil {
			return err
		}
	}
	// git adds a second block, which undoes the first.
	if strings.HasPrefix(p.rest, "literal ") || strings.HasPrefix(p.rest, "delta ") {
		for line, _ := p.take(""); line != ""; {
			line, _ = p.take("")
		}
	}
	return nil
}
