package workspace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxClues = 16

var newline = []byte{'\n'}

// matcher is a compiled pattern. Package regexp is slow beside a search for
// plain text, so it is given only the lines that have a clue and pass a sieve.
type matcher struct {
	index func(line []byte) int // of the first match, or -1
	clues [][]byte              // every match holds one of them; none if no such text is known
	blur  bool                  // the clues are blurred, and so must the text be
	prog  *syntax.Prog          // for a sieve; nil for literal text
}

func newMatcher(q GrepQuery) (*matcher, error) {
	switch {
	case q.Pattern == "" || len(q.Pattern) > maxPattern:
		return nil, fmt.Errorf("pattern must have 1 to %d bytes", maxPattern)
	case strings.Contains(q.Pattern, "\n"):
		return nil, errors.New("pattern has a line break, but lines are searched one at a time: search for one of its lines")
	case !q.Regex:
		literal := []byte(q.Pattern)
		return &matcher{index: func(line []byte) int { return bytes.Index(line, literal) }, clues: [][]byte{literal}}, nil
	}
	re, err := regexp.Compile(q.Pattern)
	if err != nil {
		return nil, fmt.Errorf("pattern is not RE2; correct it, or set regex to false for literal text: %w", err)
	}
	m := &matcher{index: func(line []byte) int {
		if at := re.FindIndex(line); at != nil {
			return at[0]
		}
		return -1
	}}
	parsed, err := syntax.Parse(q.Pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if m.prog, err = syntax.Compile(parsed.Simplify()); err != nil {
		return nil, err
	}
	clues := cluesOf(parsed)
	if slices.ContainsFunc(clues, func(c clue) bool { return c.text == " " }) {
		clues = nil // nearly every line has one
	}
	m.blur = slices.ContainsFunc(clues, func(c clue) bool { return c.anyCase })
	for _, c := range clues {
		text := []byte(c.text)
		if m.blur {
			text = blur(nil, text)
		}
		m.clues = append(m.clues, text)
	}
	return m, nil
}

type clue struct {
	text    string
	anyCase bool
}

// cluesOf returns texts of which every match of re holds at least one, or none.
func cluesOf(re *syntax.Regexp) (clues []clue) {
	switch re.Op {
	case syntax.OpLiteral:
		anyCase := re.Flags&syntax.FoldCase != 0
		// U+FFFD also matches invalid bytes, and blurring joins only the cases of ASCII.
		unsure := func(r rune) bool { return r == utf8.RuneError || anyCase && foldsBeyondASCII(r) }
		for text := range strings.FieldsFuncSeq(string(re.Rune), unsure) {
			clues = better(clues, []clue{{text, anyCase}})
		}
	case syntax.OpCapture, syntax.OpPlus:
		return cluesOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return cluesOf(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			clues = better(clues, cluesOf(sub))
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			more := cluesOf(sub)
			if clues = append(clues, more...); len(more) == 0 || len(clues) > maxClues {
				return nil
			}
		}
	}
	return clues
}

func foldsBeyondASCII(r rune) bool {
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		if max(r, other) >= utf8.RuneSelf {
			return true
		}
	}
	return false
}

// better returns the clues whose shortest is longer, and so likely rarer.
func better(a, b []clue) []clue {
	shortest := func(clues []clue) int {
		return len(slices.MinFunc(clues, func(x, y clue) int { return len(x.text) - len(y.text) }).text)
	}
	if len(a) == 0 || len(b) > 0 && shortest(b) > shortest(a) {
		return b
	}
	return a
}

// blur copies text to buf with the bit set that tells the cases of ASCII apart.
// Other bytes run together too, which only makes for a few more candidates.
func blur(buf, text []byte) []byte {
	buf = slices.Grow(buf[:0], len(text))[:len(text)]
	rest := buf
	for ; len(text) >= 8 && len(rest) >= 8; text, rest = text[8:], rest[8:] {
		binary.NativeEndian.PutUint64(rest, binary.NativeEndian.Uint64(text)|0x2020202020202020)
	}
	for i, c := range text {
		rest[i] = c | 0x20
	}
	return buf
}

// finder is a matcher with room to work in.
type finder struct {
	*matcher
	blurred []byte
	sieve   *sieve
}

func (m *matcher) finder() finder {
	if m.prog == nil {
		return finder{matcher: m}
	}
	return finder{matcher: m, sieve: newSieve(m.prog)}
}

// candidates yields the start and end of each line of text that may match.
func (f *finder) candidates(text []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		haystack := text
		if f.blur {
			f.blurred = blur(f.blurred, text)
			haystack = f.blurred
		}
		var next [maxClues]int // where each clue is next seen, or len(text)
		for from := 0; from < len(text); {
			at := from
			if len(f.clues) == 0 {
				at += f.sieve.index(text[from:])
			}
			for i, clue := range f.clues {
				if from == 0 || next[i] < from {
					next[i] = from + indexOrEnd(haystack[from:], clue)
				}
				if i == 0 || next[i] < at {
					at = next[i]
				}
			}
			if at == len(text) {
				return
			}
			start, end := from+bytes.LastIndexByte(text[from:at], '\n')+1, at+indexOrEnd(text[at:], newline)
			line := text[start:min(end+1, len(text))]
			if (f.sieve == nil || f.sieve.index(line) < len(line)) && !yield(start, end) {
				return
			}
			from = end + 1
		}
	}
}

func indexOrEnd(text, part []byte) int {
	if i := bytes.Index(text, part); i >= 0 {
		return i
	}
	return len(text)
}
