package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"navrad/internal/store"
	"navrad/internal/token"
	"navrad/internal/upload"
	"navrad/internal/workspace"
)

// Workspace returns the caller's private workspace if it has one, and otherwise the source.
func (c *Call) Workspace() (*workspace.Workspace, error) {
	if d := c.draft(); d != nil {
		return d.tree.Workspace(), nil
	}
	return c.source()
}

// source returns the folder of the call's team, or else the default one.
func (c *Call) source() (*workspace.Workspace, error) {
	if c.team == nil {
		return c.s.live().Workspaces.Open("")
	}
	if !c.Reader.Admit(c.team.Origin) {
		return nil, c.Withheld("the workspace of "+c.team.id, c.team.Origin)
	}
	return c.s.source(c.team)
}

func (s *Supervisor) source(t *team) (*workspace.Workspace, error) {
	if t.root.Upload == nil {
		return s.live().Workspaces.Open(t.Workspace)
	}
	top, err := s.openUpload(*t.root.Upload)
	if err != nil {
		return nil, err
	}
	return top.Sub(t.belowRoot())
}

// belowRoot is t's workspace, relative to its root team's.
func (t *team) belowRoot() string {
	rel, _ := filepath.Rel(t.root.Workspace, t.Workspace) // both are absolute
	return rel
}

// home is the folder that t's patches apply to.
func (t *team) home() string {
	if t.root.Upload == nil {
		return t.Workspace
	}
	return filepath.Join(t.root.Upload.Origin, t.belowRoot())
}

func (s *Supervisor) uploadDir(id string) string { return filepath.Join(s.opts.Uploads, id, "files") }

func (s *Supervisor) openUpload(u store.Upload) (*workspace.Workspace, error) {
	if u.ID != filepath.Base(u.ID) || !filepath.IsLocal(u.ID) || !filepath.IsAbs(u.Origin) {
		return nil, errors.New("an upload needs the id that it was given, and the absolute path that it came from")
	}
	return s.live().Workspaces.OpenCopy(s.uploadDir(u.ID), u.Origin)
}

// Receive keeps the copy of a folder that the operator sends, for a team to be
// launched on, and returns its ID.
func (s *Supervisor) Receive(ctx context.Context, packed io.Reader) (id string, err error) {
	id = token.NewID()
	dir, bounds := s.uploadDir(id), s.live().Config.Workspace
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	if err := upload.Unpack(ctx, packed, dir, upload.Bounds{MaxBytes: int64(bounds.MaxSize), MaxFiles: bounds.MaxFiles}); err != nil {
		return "", errors.Join(err, os.RemoveAll(filepath.Dir(dir)))
	}
	return id, nil
}
