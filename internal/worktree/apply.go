package worktree

import (
	"context"
	"errors"

	"navrad/internal/patch"
)

// Apply makes a patch's changes in the tree as its own, so that a tree that was
// removed can be made again from its Diff. What is there already is skipped,
// even if that is all of it.
func (t *Tree) Apply(ctx context.Context, text string) error {
	_, err := within(ctx, t, func(v visit) (none struct{}, err error) {
		files, err := patch.Apply(ctx, t.Dir(), text, false)
		if clash, ok := errors.AsType[*patch.ConflictError](err); ok && clash.Applied {
			files, err = patch.Files(text)
		}
		for _, file := range files {
			if err == nil {
				err = v.markWritten(file.Path)
			}
		}
		return none, err
	})
	return err
}
