package patch

import (
	"context"
	"fmt"
)

// misfit is the reason for a Conflict.
type misfit string

func (m misfit) Error() string { return string(m) }

// apply returns what the change makes of b, leaving alone what is done already.
func (c change) apply(ctx context.Context, b Blob) (_ Blob, err error) {
	first, last := c.steps[0], c.last()
	if sameKind(last.to, b.Mode) && (last.to == Absent || b.is(last.toID)) {
		if first.from != last.to {
			b.Mode = last.to
		}
		return b, nil
	}
	for _, s := range c.steps {
		if b, err = s.apply(ctx, b); err != nil {
			break
		}
	}
	return b, err
}

// apply returns what the step makes of b.
func (s step) apply(ctx context.Context, b Blob) (Blob, error) {
	switch {
	case s.from == Absent && b.Mode != Absent:
		return b, misfit("it already exists")
	case s.from != Absent && b.Mode == Absent:
		return b, misfit("it does not exist")
	case !sameKind(s.from, b.Mode):
		return b, misfit("it is not the kind of file that the patch expects")
	case s.binary && s.from != Absent && !b.is(s.fromID):
		return b, misfit("it is binary, and has changed since the patch was made")
	}
	var err error
	switch {
	case s.binary:
		if b.Data, err = inflate(s.packed, s.size); err != nil {
			err = fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	case s.from == Absent || s.to == Absent || b.is(s.fromID):
		b.Data, err = applyHunks(ctx, b.Data, s.hunks, hunk.pending)
	default:
		b.Data, err = s.catchUp(ctx, b.Data)
	}
	if err != nil {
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

// catchUp applies the hunks that text lacks. Where that is in doubt it takes a
// guess, but only one that gives the very file that the patch was made to give.
func (s step) catchUp(ctx context.Context, text string) (string, error) {
	for _, guess := range []locator{hunk.likely, hunk.pending} {
		if result, err := applyHunks(ctx, text, s.hunks, guess); err == nil && (Blob{s.to, result}).is(s.toID) {
			return result, nil
		}
	}
	return applyHunks(ctx, text, s.hunks, hunk.certain)
}
