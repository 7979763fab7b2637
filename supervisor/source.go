package supervisor

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"navrad/ifc"
	"navrad/internal/workspace"
	"navrad/supervisor/changes"
)

// Workspace returns the caller's private workspace if it has one, and otherwise the source.
func (c *Call) Workspace() (*workspace.Workspace, error) {
	if w := c.privateWorkspace(); w != nil {
		return w.Tree().Workspace(), nil
	}
	return c.source()
}

// PathInCopy returns what a path into the team's own folder means in the caller's
// private workspace. Any other path is returned as it is.
func (c *Call) PathInCopy(path string) string {
	if !strings.HasPrefix(path, "/") || c.privateWorkspace() == nil {
		return path
	}
	folder := c.s.sourceOf(c.team).ApplyDir()
	if rest, ok := strings.CutPrefix(path, folder); ok && (rest == "" || rest[0] == '/') {
		return "." + rest
	}
	return path
}

// LabelOfFiles returns the label of the host's files that an upstream server was asked to read.
func (c *Call) LabelOfFiles(paths []string) ifc.Label { return c.s.live().Workspaces.LabelOf(paths) }

// source returns the folder of the call's team, or else the default one.
func (c *Call) source() (*workspace.Workspace, error) {
	if c.team == nil {
		return c.openForLead("")
	}
	if !c.Reader.Admit(c.team.Origin) {
		return nil, c.Withheld("the workspace of "+c.team.id, c.team.Origin)
	}
	return c.s.sourceOf(c.team).Open()
}

// openForLead opens the folder that a lead names. "" and relative paths start where
// its client works, if it says, and otherwise at the first root.
func (c *Call) openForLead(dir string) (*workspace.Workspace, error) {
	set := c.s.live().Workspaces
	if c.Folder == "" || filepath.IsAbs(dir) {
		return set.OpenFor(dir, c.Reader.Clearance)
	}
	w, err := set.Open(c.Folder)
	if err != nil {
		return nil, fmt.Errorf("your client's own folder cannot be used (%w). "+
			"To work elsewhere, give team_create the absolute path of a folder in a root as workspace", err)
	}
	if dir == "" {
		return w, nil
	}
	return set.OpenFor(filepath.Join(w.Dir(), dir), c.Reader.Clearance)
}

// openUpload is openForLead for the operator's upload, which takes the place of any folder.
func (c *Call) openUpload(string) (*workspace.Workspace, error) {
	return changes.Uploads(c.s.opts.Uploads).Open(c.s.live().Workspaces, *c.upload)
}

// folderOf returns the folder that t works on, as the caller may be told of it.
// To a teammate every workspace is /workspace, so it is told nothing.
func (c *Call) folderOf(t *team) string {
	if c.caller.attempt != nil || !c.Reader.Admit(t.Origin) {
		return ""
	}
	return c.s.sourceOf(t).ApplyDir()
}

// sourceOf describes the folder that t works on.
func (s *Supervisor) sourceOf(t *team) changes.Source {
	live := s.live()
	return changes.Source{
		Team:    t.ID,
		Dir:     t.Workspace,
		Lead:    t.root.Lead.Subject,
		Upload:  t.root.Upload,
		RootDir: t.root.Workspace,
		Uploads: changes.Uploads(s.opts.Uploads),
		Roots:   live.Workspaces,
		Config:  &live.Config.Workspace,
	}
}

// Receive keeps the copy of a folder that the operator sends, for a team to be
// launched on, and returns its ID.
func (o Admin) Receive(ctx context.Context, packed io.Reader) (string, error) {
	return changes.Uploads(o.s.opts.Uploads).Receive(ctx, packed, o.s.live().Config.Workspace)
}
