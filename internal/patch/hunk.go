package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const contextLines = 3 // on each side of a change

// locator returns the part of text that is to give way to a hunk's new lines:
// its old ones, or the new ones themselves if it is applied already. expected is
// the offset at which the patch has it.
type locator func(h hunk, text string, expected int) (span, error)

// span is a range of bytes.
type span struct{ from, to int }

// applyHunks puts each hunk where locate says.
func applyHunks(ctx context.Context, text string, hunks []hunk, locate locator) (string, error) {
	var out strings.Builder
	line := 1 // in the patch's own count, the one that the rest of text begins with
	for i, h := range hunks {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if h.oldLine <= 1 && i > 0 {
			return "", h.misfit(changed)
		}
		at, err := locate(h, text, skipLines(text, h.oldLine-line))
		if err != nil {
			return "", err
		}
		out.WriteString(text[:at.from])
		out.WriteString(h.after)
		text, line = text[at.to:], h.oldLine+strings.Count(h.before, "\n")
	}
	return out.String() + text, nil
}

const (
	changed = "have changed since the patch was made"
	unclear = "may or may not have this change already, or a part of it"
)

func (h hunk) misfit(why string) error {
	return misfit(fmt.Sprintf("the lines around line %d %s", max(h.oldLine, 1), why))
}

// pending is the locator that takes no hunk as applied.
func (h hunk) pending(text string, expected int) (span, error) {
	if old, ok := h.find(text, h.before, expected); ok {
		return old, nil
	}
	return span{}, h.misfit(changed)
}

// likely is the locator that takes a hunk as applied unless its old lines are nearer than its new.
func (h hunk) likely(text string, expected int) (span, error) {
	old, fits := h.find(text, h.before, expected)
	if done, ok := h.find(text, h.after, expected); ok && (!fits || !nearer(text, expected, old.from, done.from)) {
		return done, nil
	}
	return h.pending(text, expected)
}

// certain is the locator that refuses to guess.
func (h hunk) certain(text string, expected int) (span, error) {
	old, fits := h.find(text, h.before, expected)
	done, there := h.find(text, h.after, expected)
	switch {
	case !fits && !there:
		return span{}, h.misfit(changed)
	case !fits && h.evident(text, expected, done):
		return done, nil
	case !fits, h.begun(text, old):
	case !there, (old.to <= done.from || done.to <= old.from) && nearer(text, expected, old.from, done.from):
		return old, nil
	}
	return span{}, h.misfit(unclear)
}

// evident reports whether the hunk's new lines, found at done, are its own work
// and no lookalike: they say something, and neither of its contexts is anywhere
// nearer to where it belongs.
func (h hunk) evident(text string, expected int, done span) bool {
	if !strings.ContainsFunc(h.after, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
		return false
	}
	lines := slices.Collect(strings.Lines(h.after))
	lead, trail := h.margins()
	for _, part := range []span{{0, lead}, {len(lines) - trail, len(lines)}} {
		if part.to-part.from < contextLines {
			continue // an end of the file is there
		}
		own, due := done.from+skipLines(h.after, part.from), expected+skipLines(text[expected:], part.from)
		if at := nearest(text, strings.Join(lines[part.from:part.to], ""), due); at >= 0 && at != own {
			return false
		}
	}
	return true
}

// begun reports whether the first or the last of the hunk's new lines is close to
// old already, with its context. Lines that were inserted can begin or end like
// that context, and then a hunk that has them and more still fits.
func (h hunk) begun(text string, old span) bool {
	lines := slices.Collect(strings.Lines(h.after))
	around := "\n" + text[max(0, old.from-len(h.after)):min(len(text), old.to+len(h.after))]
	has := func(lines []string) bool {
		wanted := "\n" + strings.Join(lines, "")
		return len(lines) > contextLines && strings.Contains(around, wanted) && !strings.Contains("\n"+h.before, wanted)
	}
	lead, trail := h.margins()
	return h.added > 0 && (lead < len(lines) && has(lines[:lead+1]) || trail < len(lines) && has(lines[len(lines)-trail-1:]))
}

// margins returns how many lines the hunk's two sides begin with alike, and end with.
func (h hunk) margins() (lead, trail int) {
	a, b := slices.Collect(strings.Lines(h.before)), slices.Collect(strings.Lines(h.after))
	most := min(len(a), len(b))
	for lead < most && a[lead] == b[lead] {
		lead++
	}
	for trail < most && a[len(a)-1-trail] == b[len(b)-1-trail] {
		trail++
	}
	return lead, trail
}

// find returns the place nearest to expected that has all of lines, which are one
// side of the hunk. As in git, a hunk that touches an end of the file must still do so.
func (h hunk) find(text, lines string, expected int) (span, bool) {
	at := -1
	if !h.atEnd && strings.HasSuffix(lines, "\n") {
		at = nearest(text, lines, expected)
	} else if head, ok := strings.CutSuffix(text, lines); ok && (head == "" || strings.HasSuffix(head, "\n")) {
		at = len(head)
	}
	return span{at, at + len(lines)}, at == 0 || at > 0 && h.oldLine > 1
}

// nearest returns the offset of the line nearest to that at expected from which
// text goes on with lines, or -1.
func nearest(text, lines string, expected int) int {
	if strings.HasPrefix(text[expected:], lines) {
		return expected
	}
	// With a line break put before both, a match is at the start of a line and keeps its offset.
	all, wanted := "\n"+text, "\n"+lines
	back := strings.LastIndex(all[:min(len(all), expected+len(wanted))], wanted)
	on := strings.Index(all[expected:], wanted)
	if on < 0 || back >= 0 && nearer(text, expected, back, expected+on) {
		return back
	}
	return expected + on
}

// nearer reports whether the offset a is fewer lines from expected than b is.
func nearer(text string, expected, a, b int) bool {
	away := func(at int) int { return strings.Count(text[min(at, expected):max(at, expected)], "\n") }
	return away(a) < away(b)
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
