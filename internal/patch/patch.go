// Package patch makes, reads and applies patches in git's format, without git.
package patch

import (
	"context"
	"errors"
)

// File is what a patch does to one path.
type File struct {
	Path    string `json:"path"`
	Status  string `json:"status"` // added, modified or deleted
	Added   int    `json:"added"`  // lines
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary,omitempty"`
}

// Conflict is why a patch does not fit one file.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// ConflictError names every file that a patch does not fit.
type ConflictError struct {
	Conflicts []Conflict
	Applied   bool // every file already is as the patch would leave it
}

func (e *ConflictError) Error() string { return "the patch does not apply" }

// Files lists what a patch changes.
func Files(patch string) ([]File, error) { return nil, errors.ErrUnsupported }

// Apply applies a patch to dir, or with check only sees whether it would.
func Apply(ctx context.Context, dir, patch string, check bool) ([]File, error) {
	return nil, errors.ErrUnsupported
}
