package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Merge adds all of a patch or none of it, like Apply, but merges three ways each
// file that is not as the patch found it. origin returns the files that the patch
// was made from, and is called only then. A patch that has nothing left to do is
// no error.
func (o *Overlay) Merge(ctx context.Context, patch string, origin func() *Overlay) error {
	_, err := o.add(ctx, patch, func(c change, ours Blob) (Blob, error) {
		first := c.steps[0]
		if ours.is(first.fromID) {
			return c.apply(ctx, ours)
		}
		base, err := origin().leaf(c.path)
		if err != nil {
			return ours, err
		}
		theirs, err := c.apply(ctx, base)
		if err != nil {
			return c.apply(ctx, ours)
		}
		// Hunks go by their context alone, which in repeated text can mislead. So
		// they come first only if the patch was made from yet another version.
		if !base.is(first.fromID) {
			if after, err := c.apply(ctx, ours); err == nil {
				return after, nil
			}
		}
		return merge(ctx, base, ours, theirs)
	})
	return err
}

// pick returns the side that differs from base, unless both do and disagree.
func pick[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// merge returns base with the changes of both sides.
func merge(ctx context.Context, base, ours, theirs Blob) (Blob, error) {
	if b, ok := pick(base, ours, theirs); ok {
		return b, nil
	}
	switch {
	case base.Mode == Absent:
		return ours, misfit("both patches add it, and differently")
	case ours.Mode == Absent || theirs.Mode == Absent:
		return ours, misfit("one patch deletes it, and another changes it")
	case !base.Mode.IsFile() || !ours.Mode.IsFile() || !theirs.Mode.IsFile():
		return ours, misfit("both patches change it, and it is or was a link")
	}
	mode, _ := pick(base.Mode, ours.Mode, theirs.Mode) // a file has but two
	if data, ok := pick(base.Data, ours.Data, theirs.Data); ok {
		return Blob{mode, data}, nil
	}
	if !hasLines(base.Data) || !hasLines(ours.Data) || !hasLines(theirs.Data) {
		return ours, misfit("both patches change it, and it is binary")
	}
	data, err := mergeLines(ctx, base.Data, ours.Data, theirs.Data)
	return Blob{mode, data}, err
}

// mergeLines cuts the three texts at the lines that both sides kept, and picks
// a side for each stretch between. As in git, changes that touch conflict.
func mergeLines(ctx context.Context, base, ours, theirs string) (string, error) {
	lines := func(text string) []string { return slices.Collect(strings.Lines(text)) }
	b, o, t := lines(base), lines(ours), lines(theirs)
	inOurs, err := align(ctx, b, o)
	if err != nil {
		return "", err
	}
	inTheirs, err := align(ctx, b, t)
	if err != nil {
		return "", err
	}
	// An empty line that all have ends the last stretch.
	b, inOurs, inTheirs = append(b, ""), append(inOurs, len(o)), append(inTheirs, len(t))
	var out strings.Builder
	var bFrom, oFrom, tFrom int
	for i, line := range b {
		oTo, tTo := inOurs[i], inTheirs[i]
		if oTo < 0 || tTo < 0 {
			continue
		}
		stretch, ok := pick(strings.Join(b[bFrom:i], ""), strings.Join(o[oFrom:oTo], ""), strings.Join(t[tFrom:tTo], ""))
		if !ok {
			return "", misfit(fmt.Sprintf("both patches change the lines around line %d", bFrom+1))
		}
		out.WriteString(stretch)
		out.WriteString(line)
		bFrom, oFrom, tFrom = i+1, oTo+1, tTo+1
	}
	return out.String(), nil
}
