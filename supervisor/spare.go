package supervisor

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"navrad/ifc"
	"navrad/internal/workspace/worktree"
	"navrad/sandbox"
	"navrad/supervisor/changes"
	"navrad/supervisor/executor"
	"navrad/supervisor/internal/logfield"
	"navrad/supervisor/sandboxes"
	"navrad/supervisor/setup"
)

// A try that runs commands has the pool start a spare for the next one like it, on a copy of the user's own
// files as this try found them. The next try takes its own snapshot as always, and the copy is made to match.

// maxSpareWait is how long after the latest such try its spares are kept.
const maxSpareWait = 10 * time.Minute

// spareWorkspace is a sandboxes.Workspace.
type spareWorkspace struct {
	tree        *worktree.Ahead
	environment *setup.Environment // nil if the project has no set-up
	additions   setup.Additions
	log         *zap.Logger
}

func (w *spareWorkspace) Apply(spec *sandbox.Spec) {
	spec.Workspace = w.tree.Dir()
	w.additions.Apply(spec)
}

func (w *spareWorkspace) Discard() {
	if err := w.tree.Discard(); err != nil {
		w.log.Warn("could not remove a warm sandbox's files yet", logfield.Errno(err))
	}
}

// spareKey is the same for the tries that may have each other's spares: those of one lead
// on one folder, with the same clearance, image, set-up and agent.
func (s *Supervisor) spareKey(a *attempt) string {
	t, image := a.member.team, a.image(a.try.settings)
	place, _ := s.placeFor(a.try.settings, t, image, ifc.Public) // prepareImage says what is wrong
	return fmt.Sprintf("%q %q %d %q %q %q %q", place.Source.Lead, place.Source.ID(), a.member.Clearance,
		image, place.Image.Setup, place.Image.SetupInputs, a.agent())
}

// spareTaker returns a's changes.Request.Ahead. A tree that it gives comes with a's sandbox.
func (s *Supervisor) spareTaker(a *attempt) func(worktree.Snapshot, bool) *worktree.Ahead {
	taker, ok := a.try.Try.(executor.SpareTaker)
	if !ok || !changes.RunsCommands(a.grant) {
		return nil
	}
	return func(base worktree.Snapshot, patched bool) *worktree.Ahead {
		taken := taker.TakeSpare(s.spareKey(a), func(offered sandboxes.Workspace) bool {
			w := offered.(*spareWorkspace)
			unchanged := w.tree.Base.ID == base.ID && !patched
			return w.tree.CanBecome(base) && (unchanged || w.environment == nil)
		})
		if taken == nil {
			return nil
		}
		a.try.spare = taken.(*spareWorkspace)
		return a.try.spare.tree
	}
}

// spareTemplate returns how to make a spare for work like a's, or nil if none should be made. env is
// what the set-up leaves of the user's own files, or nil if there is no set-up.
func (s *Supervisor) spareTemplate(a *attempt, env *setup.Environment) *sandboxes.Template {
	alone := s.opts.Transient && (a.run == nil || a.run.Solo) // no more work will come
	if a.try.workspace == nil || alone {
		return nil
	}
	origin := a.try.workspace.Origin()
	keep := min(seconds(a.try.settings.Config.Workspace.KeepSecs), maxSpareWait)
	return &sandboxes.Template{
		Key: s.spareKey(a), Version: origin.ID, Until: time.Now().Add(keep),
		Copy: func(ctx context.Context, lost func()) (sandboxes.Workspace, error) {
			tree, err := s.opts.Trees.CreateAhead(ctx, origin, lost)
			if err != nil {
				return nil, err
			}
			w := &spareWorkspace{tree: tree, environment: env, log: s.opts.Log}
			w.additions, err = env.Install(ctx, tree.Tree)
			if err != nil {
				w.Discard()
				return nil, err
			}
			return w, nil
		},
	}
}
