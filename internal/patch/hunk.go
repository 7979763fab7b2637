package patch

import (
	"context"
	"fmt"
	"strings"
)

// misfit is the reason for a Conflict.
type misfit string

func (m misfit) Error() string { return string(m) }

// apply returns what the step makes of b.
func (s step) apply(ctx context.Context, b Blob) (Blob, error) {
	switch {
	case s.from == Absent && b.Mode != Absent:
		return b, misfit("it already exists")
	case s.from != Absent && b.Mode == Absent:
		return b, misfit("it does not exist")
	case !sameKind(s.from, b.Mode):
		return b, misfit("it is not the kind of file that the patch expects")
	case s.binary && s.from != Absent && b.id() != s.fromID:
		return b, misfit("it is binary, and has changed since the patch was made")
	}
	var err error
	if s.binary {
		if b.Data, err = inflate(s.packed, s.size); err != nil {
			return b, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	} else if b.Data, err = applyHunks(ctx, b.Data, s.hunks); err != nil {
		return b, err
	}
	if s.to == Absent && b.Data != "" {
		return b, misfit("it is to be deleted, but has changed since the patch was made")
	}
	if s.from != s.to {
		b.Mode = s.to
	}
	return b, nil
}

// done reports whether b looks as the step would leave it.
func (s step) done(ctx context.Context, b Blob) bool {
	switch {
	case !sameKind(s.to, b.Mode):
		return false
	case s.to == Absent || b.id() == s.toID:
		return true
	}
	reversed := make([]hunk, len(s.hunks))
	for i, h := range s.hunks {
		reversed[i] = hunk{before: h.after, after: h.before, oldLine: h.newLine, atEnd: h.atEnd}
	}
	_, err := applyHunks(ctx, b.Data, reversed)
	return len(reversed) > 0 && err == nil
}

// applyHunks puts each hunk at the nearest place where all its lines are, context
// included. As in git, one that touches an end of the file must still do so.
func applyHunks(ctx context.Context, text string, hunks []hunk) (string, error) {
	var out strings.Builder
	line := 1 // in the patch's own count, the one that the rest of text begins with
	for i, h := range hunks {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		at := h.find(text, skipLines(text, h.oldLine-line))
		if at < 0 || h.oldLine <= 1 && (i > 0 || at > 0) {
			return "", misfit(fmt.Sprintf("the lines around line %d have changed since the patch was made", max(h.oldLine, 1)))
		}
		out.WriteString(text[:at])
		out.WriteString(h.after)
		text, line = text[at+len(h.before):], h.oldLine+strings.Count(h.before, "\n")
	}
	return out.String() + text, nil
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

// find returns the offset of the line nearest to that at expected from which the
// hunk matches, or -1.
func (h hunk) find(text string, expected int) int {
	if h.atEnd || !strings.HasSuffix(h.before, "\n") {
		if head, ok := strings.CutSuffix(text, h.before); ok && (head == "" || strings.HasSuffix(head, "\n")) {
			return len(head)
		}
		return -1
	}
	if strings.HasPrefix(text[expected:], h.before) {
		return expected
	}
	// With a line break put before both, a match is at the start of a line and keeps its offset.
	lines, wanted := "\n"+text, "\n"+h.before
	back := strings.LastIndex(lines[:min(len(lines), expected+len(wanted))], wanted)
	on := strings.Index(lines[expected:], wanted)
	if on < 0 || back >= 0 && strings.Count(text[back:expected], "\n") < strings.Count(text[expected:expected+on], "\n") {
		return back
	}
	return expected + on
}
