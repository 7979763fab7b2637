package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"navrad/ifc"
	"navrad/supervisor/ending"
	"navrad/supervisor/executor"
	"navrad/supervisor/sandboxes"
	"navrad/supervisor/setup"
)

// placeFor says where t's commands run in a named image, which may be "", on files that are labelled up to held.
func (s *Supervisor) placeFor(live *Settings, t *team, image string, held ifc.Confidentiality) (setup.Place, error) {
	place := setup.Place{
		Source: s.sourceOf(t), Driver: live.Driver, ImageName: image,
		ScratchBytes: int64(live.Config.Server.ContainerScratch), Team: t.id, Holds: held,
	}
	var err error
	if image != "" {
		place.Image, err = live.image(image)
	}
	place.Image.Setup = cmp.Or(t.Project.Setup, place.Image.Setup)
	if t.Project.SetupInputs != nil {
		place.Image.SetupInputs = t.Project.SetupInputs
	}
	return place, err
}

// prepareImage gives a try that runs commands its image, and what the project's set-up leaves.
func (s *Supervisor) prepareImage(ctx context.Context, a *attempt, work *executor.Work) error {
	t := a.try
	var held ifc.Confidentiality
	s.apply(func(*txn) { held = a.member.holds() })
	place, err := s.placeFor(t.settings, a.member.team, a.image(t.settings), held)
	// A project's set-up takes the place of its image's, but an agent's image may be what installs the agent.
	own := t.settings.Config.Images[t.settings.Config.Agents[a.agent()].Image].Setup
	if own != "" && own != place.Image.Setup {
		place.Image.Setup = fmt.Sprintf("(%s\n) && (%s\n)", own, place.Image.Setup)
	}
	work.Image = place.Image
	refused := sandboxes.MayRunCommands(held, place.Driver.Isolation()) != nil
	if err != nil || t.workspace == nil || refused {
		return err
	}
	if place.Image.Setup == "" {
		work.Next = s.spareTemplate(a, nil)
		return nil
	}

	ctx, cancel := s.untilClose(ctx)
	defer cancel()
	w := t.workspace
	files := setup.Files{Origin: w.Origin(), Start: w.Base()}
	// A spare that has a set-up is taken only for the files that it was made of.
	inSpare := t.spare != nil && t.spare.tree.Tree == w.Tree()
	if !inSpare {
		files.Change, err = w.Changes(ctx)
	}
	if err != nil {
		return err
	}
	env, err := s.setups.Prepare(ctx, place, files, func() { s.releaseSlot(a) })
	if brokenByWork(err) { // it may be here to mend that
		files = setup.Files{Origin: files.Origin, Start: files.Origin}
		env, err = s.setups.Prepare(ctx, place, files, func() { s.releaseSlot(a) })
	}
	switch {
	case err != nil:
	case inSpare && t.spare.environment.Serves(env, nil):
		work.Setup = t.spare.additions
	default:
		work.Setup, err = env.Install(ctx, w.Tree())
	}
	if err != nil {
		return setupFailed(err)
	}
	if files.Start.ID == files.Origin.ID && files.Change.Empty() {
		work.Next = s.spareTemplate(a, env)
	}
	work.Workspace.Notes = append(work.Workspace.Notes, "The project's dependencies are installed.")
	s.apply(func(*txn) { t.environment = env })
	return s.regainSlot(ctx, a)
}

// finishSetup runs the set-up in a try's own sandbox, if it must run there. Model calls wait for that.
func (s *Supervisor) finishSetup(ctx context.Context, a *attempt) error {
	t := a.try
	if !t.settingUp() { // only this goroutine changes that
		return nil
	}
	ctx, cancel := s.untilClose(ctx)
	defer cancel()
	if err := t.environment.Finish(ctx, t.workspace.Tree(), t.Sandbox()); err != nil && !brokenByWork(err) {
		return setupFailed(err)
	}
	s.apply(func(*txn) {
		t.environment = nil
		a.changed.notify()
	})
	return nil
}

func (t *try) settingUp() bool { return t.environment.RunsInSandbox() }

func brokenByWork(err error) bool {
	failure, ok := errors.AsType[*setup.Failure](err)
	return ok && failure.Changed
}

func setupFailed(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return ending.Error{Ending: ending.Failure(ending.SetupFailed, "the project's set-up failed").Because(err.Error())}
}
