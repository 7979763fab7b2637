package supervisor

import (
	"context"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/changes"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
)

// workspaceID names a's private workspace. A teammate keeps one for all its messages.
// Each job has its own, and so has each candidate.
func (a *attempt) workspaceID() string {
	if a.Job == "" && a.candidates == nil {
		return a.member.identity()
	}
	return fmt.Sprintf("%s/%d", a.member.identity(), a.Number)
}

// prepareWorkspace gives a its private workspace, if it can change files or builds
// on others' changes, and readies its check there. On return that is recorded on disk.
func (s *Supervisor) prepareWorkspace(ctx context.Context, a *attempt) error {
	m := a.member
	head, err := s.startingHead(ctx, a)
	var inherits []changes.Ref
	if err == nil && head == nil {
		inherits, err = s.inheritedBy(ctx, a)
	}
	if err != nil {
		return err
	}
	req := changes.Request{
		ID:        a.workspaceID(),
		Name:      fmt.Sprintf("the changes of %q", m.Name),
		Member:    m.ID,
		Owner:     workspaceOwner{s, m},
		Source:    s.sourceOf(m.team),
		Head:      head,
		Inherits:  inherits,
		Pins:      runSnapshots{s, m.team, a.run},
		Clearance: m.Clearance,
		MaxLabel:  m.maxLabel(),
		ReadOnly:  !changes.Writes(a.grant),
		Ahead:     s.spareTaker(a),
	}
	if a.job != nil {
		req.NeedsNoFiles = req.ReadOnly && a.job.Member == "" // a planner or a synthesizer
		if a.job.Task.ID != "" {
			req.Name = fmt.Sprintf("the changes of task %q", a.job.Task.ID)
		}
	}
	if a.candidates != nil && a.Job == "" {
		req.CopyOf = m.identity()
	}
	if a.candidates != nil && a.run == nil {
		req.Pins = candidateSnapshots{s, a.candidates[0]}
	}
	w, err := s.prepareAfterRuns(ctx, a, req)
	if w == nil {
		return err
	}
	commit := s.apply(func(tx *txn) {
		a.try.workspace = w
		if err == nil {
			a.WorkspaceID = req.ID
			a.Sandbox = a.try.Placement().SandboxID // it may have taken a spare
			a.noteRun()
			if a.candidates == nil {
				m.WorkspaceID = req.ID
			}
			tx.save(m.team, &a.Attempt, &m.Member)
		}
	})
	if err == nil {
		err = s.opts.Store.Wait(ctx, commit)
	}
	if err != nil || !a.hasCheck() {
		return err
	}
	return s.prepareCheck(ctx, a)
}

// inheritedBy returns the patches that a builds on directly: its team's seed,
// those of its workspace_from, and those of its teammate's runs or of its task's dependencies.
func (s *Supervisor) inheritedBy(ctx context.Context, a *attempt) ([]changes.Ref, error) {
	m := a.member
	refs, err := s.seed(ctx, m.team)
	if err != nil {
		return nil, err
	}
	s.apply(func(*txn) {
		for _, source := range m.sources {
			refs = append(refs, changes.Ref(source.WorkspaceID))
		}
		if a.Job == "" {
			for _, ref := range m.RunPatches {
				refs = append(refs, changes.Ref(ref))
			}
		}
		if !m.traits().Sandboxed && a.Job == "" { // it has no copy of its own to carry on in
			refs = append(refs, changes.Ref(m.WorkspaceID))
		}
	})
	if !m.traits().Sandboxed {
		merged, ok, err := s.mergedSoFar(ctx, a)
		if err != nil {
			return nil, err
		}
		if ok {
			refs = append(refs, merged...)
		}
	}
	if a.job != nil {
		refs = append(refs, changes.OfTasks(a.job.Inputs)...)
	}
	return slices.DeleteFunc(refs, func(ref changes.Ref) bool { return ref == "" }), nil
}

// seed returns the patches that all of a team's work builds on. A subteam sees the code
// as its lead had it when the first of them started.
func (s *Supervisor) seed(ctx context.Context, t *team) ([]changes.Ref, error) {
	if t.Seed != "" {
		return []changes.Ref{changes.Ref(t.Seed)}, nil
	}
	if t.maker == nil || t.Workspace != t.parent().Workspace {
		return nil, nil
	}
	t.seeded.Do(func() {
		ctx := context.WithoutCancel(ctx)
		var from string
		s.apply(func(*txn) { from = t.maker.WorkspaceID })
		frozen, err := s.changes.Freeze(ctx, t.id, t.ID, from)
		if frozen == "" && err == nil { // its lead has no workspace
			t.seed, t.seedErr = s.inheritedBy(ctx, t.maker)
			return
		}
		t.seed = []changes.Ref{frozen}
		t.seedErr = err
	})
	return slices.Clone(t.seed), t.seedErr
}

// mergePatches makes one patch of a run's head or, if that is nil, of its completed tasks' patches.
// See changes.Manager.Merge.
func (s *Supervisor) mergePatches(
	t *team, runID string, head *changes.Head, tasks []taskboard.Entry,
) (changes.Merged, error) {
	if head == nil && len(changes.OfTasks(tasks)) == 0 && t.Seed == "" {
		return changes.Merged{}, nil
	}
	ctx := context.Background()
	seed, err := s.seed(ctx, t)
	if err != nil {
		return changes.Merged{}, err
	}
	if t.Seed != "" { // an earlier run's changes count among this one's
		tasks = append([]taskboard.Entry{completedWith(seed[0])}, tasks...)
		seed = nil
	}
	return s.changes.Merge(ctx, changes.MergeRequest{
		ID: runID, Source: s.sourceOf(t), Seed: seed, Head: head, Tasks: tasks,
	})
}

// workspaceOwner is a member as a changes.Owner.
type workspaceOwner struct {
	s      *Supervisor
	member *member
}

func (o workspaceOwner) Label() ifc.Label {
	o.s.mu.Lock()
	defer o.s.mu.Unlock()
	return o.member.Label
}

func (o workspaceOwner) Raise(label ifc.Label) {
	if label != (ifc.Label{}) {
		o.s.apply(func(tx *txn) { tx.taint(o.member, label) })
	}
}

func (o workspaceOwner) Wants(id string) bool {
	o.s.mu.Lock()
	defer o.s.mu.Unlock()
	m := o.member
	if m.Removed || m.team.closed() {
		return false
	}
	worksThere := func(a *attempt) bool { return a.WorkspaceID == id }
	return id == m.identity() || slices.ContainsFunc(m.attempts, worksThere)
}

// runSnapshots is a run, which may be nil, as changes.Snapshots. One that is not open keeps none.
type runSnapshots struct {
	s    *Supervisor
	team *team
	run  *runs.Run
}

func (r runSnapshots) Pinned(key string) (worktree.Snapshot, bool) {
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	if !r.run.Open() {
		return worktree.Snapshot{}, false
	}
	base, ok := r.run.Bases[key]
	return base, ok
}

func (r runSnapshots) Pin(key string, base worktree.Snapshot) worktree.Snapshot {
	r.s.apply(func(tx *txn) {
		if !r.run.Open() {
			return
		}
		if first, ok := r.run.Bases[key]; ok {
			base = first
			return
		}
		if r.run.Bases == nil {
			r.run.Bases = map[string]worktree.Snapshot{}
		}
		r.run.Bases[key] = base
		tx.save(r.team, &r.run.Run)
	})
	return base
}
