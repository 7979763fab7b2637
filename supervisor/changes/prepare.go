package changes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/internal/workspace/patch"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/ending"
	"navrad/token"
)

// WorkspaceTools are those that read or change a teammate's files.
var WorkspaceTools = []string{
	"file_tree", "file_grep", "file_read", "file_write", "file_edit", "file_delete", "git_commit", "exec_run",
}

// RunsCommands reports whether the holder of g can run commands in its sandbox.
func RunsCommands(g token.Grant) bool { return g.Allows("exec_run", "exec") }

// Writes reports whether the holder of g can change files, and so works in a private workspace.
func Writes(g token.Grant) bool {
	return RunsCommands(g) || g.Allows("file_write", "write") || g.Allows("file_edit", "edit") ||
		g.Allows("file_delete", "delete") || g.Allows("git_commit", "git.commit")
}

// Request asks for the private workspace of one attempt.
type Request struct {
	ID     string // of the workspace
	Name   string // of its changes, for people
	Member int
	Owner  Owner

	// CopyOf names a workspace whose changes, if it has any, a new one takes as its own.
	CopyOf string

	Source   Source
	Inherits []Ref     // the patches that it builds on directly
	Pins     Snapshots // those of its run, or nil

	// Head, if set, is what it starts from in place of Inherits. Those of its earlier changes
	// that do not fit there are dropped: see Misfits.
	Head *Head

	Clearance ifc.Confidentiality // of the files that are copied into it
	MaxLabel  ifc.Confidentiality // the most that its owner may be told

	// ReadOnly is for an owner that changes no file, and so needs a workspace only to see others' changes.
	ReadOnly bool
	// NeedsNoFiles is for one that never gets a workspace. What it inherits must still be whole.
	NeedsNoFiles bool

	// Ahead, if set, may give a tree for a new workspace of base. patched is whether that will have any changes.
	Ahead func(base worktree.Snapshot, patched bool) *worktree.Ahead
}

// Prepare returns the workspace for an attempt, or nil if it needs none. It waits for
// any other user of that workspace, and makes it again if it is gone or out of date.
// The workspace is queued for the store as dirty: nobody may change it before that
// is on disk.
//
// The caller must Capture whatever workspace is returned. With an error, which may be
// an ending.Error, that is the earlier one that could not be replaced.
func (m *Manager) Prepare(ctx context.Context, req Request) (*Workspace, error) {
	// What it inherits may have built on its own earlier changes, which must stay its own.
	isOwn := func(workspace string) bool { return workspace == req.ID || workspace == req.CopyOf }
	inherited, err := m.inheritWith(ctx, req.Inherits, &chainReader{skip: isOwn})
	if err != nil {
		return nil, err
	}
	if req.Head != nil {
		inherited.digest, inherited.label = req.Head.Snapshot, req.Head.Label
	} else if req.NeedsNoFiles || req.ReadOnly && len(inherited.patches) == 0 {
		return nil, nil
	}
	if level := inherited.label.Confidentiality; level > req.MaxLabel {
		why := fmt.Sprintf("its locality is remote, and the changes that it builds on are labelled %s", level)
		return nil, failure(ending.Crashed, why)
	}
	req.Owner.Raise(inherited.label) // before an error can quote it

	earlier, err := m.acquire(ctx, req.ID)
	if err != nil {
		return nil, err
	}
	w := earlier
	if earlier == nil || earlier.outdated(inherited.digest, req.Source.rules()) {
		w, err = m.create(ctx, req, inherited)
		if err != nil {
			return earlier, err
		}
	}
	req.Owner.Raise(w.basis.Base.Label)
	label := req.Owner.Label()

	m.mu.Lock()
	defer m.mu.Unlock()
	if w != earlier {
		if earlier != nil {
			m.retire(earlier)
			earlier.release()
		}
		w.take()
		m.onDisk[w.id] = w
	}
	w.record.Dirty = true
	w.record.Label = label
	w.record.SavedAt = time.Now()
	m.save(w.record)
	return w, nil
}

// acquire takes the workspace with an ID once it is free. It returns nil if there is none on disk.
func (m *Manager) acquire(ctx context.Context, id string) (*Workspace, error) {
	for {
		m.mu.Lock()
		w := m.onDisk[id]
		if w == nil || !w.inUse() {
			if w != nil {
				w.take()
			}
			m.mu.Unlock()
			return w, nil
		}
		released := w.released
		m.mu.Unlock()

		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// outdated reports whether w must be made again. One whose patch lacks some of its changes never is.
func (w *Workspace) outdated(inherited, rules string) bool {
	w.manager.mu.Lock()
	defer w.manager.mu.Unlock()
	return w.captured() && (w.oversized || w.record.Inherited != inherited || w.basis.Rules != rules)
}

// create makes a workspace of what it inherits, and of its own earlier changes.
func (m *Manager) create(ctx context.Context, req Request, inherited inheritance) (*Workspace, error) {
	ctx, endTurn := worktree.WithTurn(ctx)
	defer endTurn()
	bases := inherited.bases
	earlier, err := m.read(ctx, Ref(req.ID), asLastLeft)
	if errors.Is(err, store.ErrNotFound) && req.CopyOf != "" {
		earlier, err = m.read(ctx, Ref(req.CopyOf), asLastLeft)
	}
	if err == nil {
		bases = append(bases, earlier.patch.Basis)
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if len(earlier.patch.LeftOut) > 0 {
		const why = "its workspace is gone, and its patch lacks some of its changes: add a new teammate"
		return nil, failure(ending.Incomplete, why)
	}

	record := store.Workspace{
		ID:        req.ID,
		Name:      req.Name,
		Team:      req.Source.Team,
		Member:    req.Member,
		Basis:     inherited.basis(req.Source, req.Clearance),
		Inherited: inherited.digest,
		Patch:     earlier.record.Patch,
		Message:   earlier.patch.Message,
		Dropped:   earlier.record.Dropped,
	}
	var tree *worktree.Tree
	own := earlier.own
	createTree := func(base worktree.Snapshot, patches []worktree.Patch) (err error) {
		record.Tree, tree, err = m.createTree(ctx, req, base, patches, !own.Empty())
		return err
	}
	if req.Head != nil {
		record.Basis = req.Head.basis()
		defer m.Hold(req.Head)()
		var start worktree.Snapshot
		start, own, err = m.fitToHead(ctx, req.Head, earlier)
		if err == nil {
			err = createTree(start, nil)
		}
	} else {
		choice := baseChoice{source: req.Source, clearance: req.Clearance, earlier: bases, pins: req.Pins}
		record.Base, err = choice.try(ctx, m.trees, func(base worktree.Snapshot) error {
			return createTree(base, inherited.patches)
		})
	}
	if err == nil && !own.Empty() {
		err = tree.ApplyPatch(ctx, own)
		if err != nil {
			err = errors.Join(fmt.Errorf("its own earlier changes: %w", err), m.trees.Remove(record.Tree))
		}
	}
	switch {
	case errors.As(err, new(*patch.ConflictError)):
		const why = "the changes that it builds on do not fit together; team_diff has each"
		return nil, failureBecause(ending.Conflict, why, err)
	case err != nil:
		return nil, failureBecause(ending.Crashed, "its private workspace could not be made", err)
	}
	return m.newWorkspace(record, tree, req.Owner), nil
}

// createTree makes a tree, of one that was made ahead if it can. hasOwn is whether more changes will follow.
func (m *Manager) createTree(
	ctx context.Context, req Request, base worktree.Snapshot, patches []worktree.Patch, hasOwn bool,
) (id string, tree *worktree.Tree, err error) {
	var ahead *worktree.Ahead
	if req.Ahead != nil {
		ahead = req.Ahead(base, len(patches) > 0 || hasOwn)
	}
	if ahead != nil {
		if tree, err := ahead.Become(ctx, base, patches); err == nil { // or Create says what is wrong, if anything
			return ahead.ID, tree, nil
		}
	}
	id = token.NewID()
	tree, err = m.trees.Create(ctx, id, base, patches)
	return id, tree, err
}

// fitToHead returns the snapshot of h, and those of a workspace's earlier changes that fit there.
func (m *Manager) fitToHead(
	ctx context.Context, h *Head, earlier version,
) (_ worktree.Snapshot, own worktree.Patch, err error) {
	start, err := m.HeadContents(ctx, h)
	if err == nil && !earlier.own.Empty() {
		own = worktree.Patch{Bases: earlier.own.Bases, Size: earlier.own.Size}
		own.Text, _, err = m.splitByFit(ctx, start.Base, earlier)
	}
	return start.Base, own, err
}
