// Package worktree gives teammates private copies of a workspace.
package worktree

import (
	"context"
	"errors"

	"navrad/ifc"
	"navrad/internal/workspace"
)

var ErrTooLarge = errors.New("the workspace is too large")

type Options struct {
	Dir      string
	MaxBytes int64
	MaxFiles int
	Owner    *Owner
}
type Owner struct{ UID, GID int }
type Pool struct{}
type Snapshot struct {
	ID      string    `json:"id"`
	Label   ifc.Label `json:"label"`
	LeftOut int       `json:"left_out,omitempty"`
	Notes   []string  `json:"notes,omitempty"`
}
type Patch struct{ Name, Text string }
type Conflict struct {
	Name   string   `json:"name"`
	Files  []string `json:"files,omitempty"`
	Reason string   `json:"reason"`
}
type Tree struct{}
type Diff struct {
	Own   string   `json:"own"`
	Total string   `json:"total"`
	Notes []string `json:"notes,omitempty"`
}
type WriteResult struct{}
type EditResult struct{}
type DeleteResult struct{}
type CommitResult struct{}

var errTodo = errors.ErrUnsupported

func Open(Options) (*Pool, error) { return &Pool{}, nil }
func (p *Pool) Snapshot(ctx context.Context, src *workspace.Workspace, clearance ifc.Confidentiality) (Snapshot, error) {
	return Snapshot{}, errTodo
}
func (p *Pool) Create(ctx context.Context, id string, base Snapshot, patches []Patch) (*Tree, error) {
	return nil, errTodo
}
func (p *Pool) Tree(id string) (*Tree, error) { return nil, errTodo }
func (p *Pool) Combine(ctx context.Context, base Snapshot, patches []Patch) (combined string, skipped []Conflict, err error) {
	return "", nil, errTodo
}
func (p *Pool) Remove(id string) error                                               { return errTodo }
func (p *Pool) Collect(ctx context.Context, keepTrees, keepSnapshots []string) error { return errTodo }
func (t *Tree) Dir() string                                                          { return "" }
func (t *Tree) Workspace() *workspace.Workspace                                      { return nil }
func (t *Tree) Write(path, content string) (WriteResult, error)                      { return WriteResult{}, errTodo }
func (t *Tree) Edit(path, old, replacement string) (EditResult, error)               { return EditResult{}, errTodo }
func (t *Tree) Delete(path string) (DeleteResult, error)                             { return DeleteResult{}, errTodo }
func (t *Tree) Commit(ctx context.Context, message, author string) (CommitResult, error) {
	return CommitResult{}, errTodo
}
func (t *Tree) Diff(ctx context.Context) (Diff, error) { return Diff{}, errTodo }
func (t *Tree) CheckSize(ctx context.Context) error    { return errTodo }
