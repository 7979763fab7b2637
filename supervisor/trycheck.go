package supervisor

import (
	"context"
	"errors"
	"fmt"

	"navrad/ifc"
	"navrad/internal/config/project"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/taskboard"
)

// TryRequest names a folder of the operator's.
type TryRequest struct {
	Workspace string        `json:"workspace,omitempty"`
	Upload    *store.Upload `json:"upload,omitempty"` // in place of Workspace
}

// TryCheck runs the check of a folder's navra.toml on its files as they are, just as a baseline
// is run. The team that it makes for this has no members, so no model is called.
func (o Admin) TryCheck(ctx context.Context, req TryRequest) (_ taskboard.Verdict, err error) {
	c, err := o.s.Begin(ctx, o.s.Operator(), "", Anyone)
	if err != nil {
		return taskboard.Verdict{}, err
	}
	c.upload = req.Upload
	info, err := c.CreateTeam(ctx, TeamRequest{
		Name: "init", Workspace: req.Workspace, TimeoutSecs: &o.s.live().Config.Budget.Ceiling.TimeoutSecs,
	})
	if err != nil {
		return taskboard.Verdict{}, err
	}
	var t *team
	o.s.apply(func(tx *txn) { t = tx.teams[info.TeamID] })
	defer func() {
		_, stopErr := o.callIn(t).Shutdown(context.WithoutCancel(ctx))
		err = errors.Join(err, stopErr)
	}()
	if t.Project.Check == "" {
		return taskboard.Verdict{}, fmt.Errorf("%s gives no check: add the command that runs the tests", project.File)
	}
	if err := errors.Join(c.mayCheck(), o.s.checkProjectImage(t.Project)); err != nil {
		return taskboard.Verdict{}, err
	}
	return o.s.baselineOfProject(ctx, t)
}

func (s *Supervisor) baselineOfProject(ctx context.Context, t *team) (taskboard.Verdict, error) {
	ctx, cancel := s.untilClose(ctx)
	defer cancel()
	head, err := s.changes.BaseHead(ctx, 0, s.sourceOf(t), ifc.Public, nil, changes.Change{})
	if err != nil {
		return taskboard.Verdict{}, err
	}
	defer s.changes.Hold(head)()
	files, err := s.changes.HeadContents(ctx, head)
	if err != nil {
		return taskboard.Verdict{}, err
	}
	s.awaitDriver(ctx)
	check := taskboard.Check{Command: t.Project.Check, Protect: t.Project.Protect}
	checker, err := s.newChecker(t, check, s.defaultImage(t.Project), files.Label.Confidentiality)
	if err != nil {
		return taskboard.Verdict{}, err
	}
	defer checker.Close()
	verdict, err := checker.Baseline(ctx, files, func() {})
	if err != nil {
		return taskboard.Verdict{}, err
	}
	return *verdict, nil
}
