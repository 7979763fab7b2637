package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/completions"
	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/executor"
	"navrad/supervisor/steering"
)

const (
	// How much of its past a teammate is reminded of.
	maxExchanges    = 20
	maxExchangeText = 64 << 10
	maxHistory      = 512 << 10
)

// prepareWork gives a's try what its executor's traits call for: a private workspace,
// a model, and its assignment. On return the try is on disk, so it may be started.
func (s *Supervisor) prepareWork(ctx context.Context, a *attempt) (work executor.Work, err error) {
	m := a.member
	traits := m.traits()
	var finishBriefing func() assignment.Briefing
	if traits.CallsModel {
		var abandon func()
		finishBriefing, abandon = s.beginBriefing(ctx, a)
		defer abandon()
	}
	// With the disk full it waits, where it would otherwise fail.
	if err := s.opts.Store.WaitThroughFaults(ctx, s.opts.Store.LastCommit()); err != nil {
		return work, err
	}
	if a.Calls > 0 && a.task == "" { // it was between two tries at a restart
		if err := s.loadConversation(ctx, a); err != nil {
			return work, err
		}
	}
	if traits.Sandboxed {
		if err := s.prepareWorkspace(ctx, a); err != nil {
			return work, err
		}
	}
	if w := a.try.workspace; w != nil {
		work.Workspace = &executor.Workspace{
			Dir: w.Tree().Dir(), Writable: changes.Writes(a.grant), Inherits: w.Inherits(),
			LeftOut: w.Base().LeftOut > 0,
			Notes:   append(slices.Clip(w.Base().Notes), runsLeftOutNote(a.RunsLeftOut), w.DroppedNote()),
		}
	}
	if traits.Sandboxed && changes.RunsCommands(a.grant) {
		err = s.prepareImage(ctx, a, &work)
	}
	if err == nil && traits.CallsModel {
		work.Assignment, err = s.writeAssignment(ctx, a)
		work.Briefing = finishBriefing()
	}
	if a.agent() != "" {
		s.apply(func(*txn) { a.briefAgent(&work) })
	}
	work.LogName = m.logName()
	work.Instructions = m.Instructions
	return work, err
}

// writeAssignment chooses a's model, and gathers what that is to be told.
func (s *Supervisor) writeAssignment(ctx context.Context, a *attempt) (work assignment.Assignment, err error) {
	m, t := a.member, a.member.team
	if err := s.awaitStored(ctx, t); err != nil {
		return work, err
	}
	work.Task, err = s.opts.Store.Text(a.AttemptID, store.Task)
	if err == nil && a.Job == "" {
		work.History, err = s.history(ctx, a)
	}
	if err != nil {
		return work, err
	}
	s.expectModel(ctx, a, cmp.Or(m.UnknownModel, m.Model))
	kind := model.Kind(work.Task)
	_, err = s.transact(func(tx *txn) error {
		a.task = work.Task
		a.modelCalls.taskKind = kind
		if err := tx.pinModel(a); err != nil {
			return err
		}
		work.Model, work.ContextSize = a.modelCalls.model.Name, a.modelCalls.model.ContextSize
		work.Resume = completions.NewMessages(a.conversation.After(a.task))
		work.MaxIterations = max(t.Budget.MaxIterations-a.Calls, 0)
		if a.job == nil || a.job.Member != "" { // a planner or a synthesizer is given all that it needs
			work.ForceToolIterations = m.ForcedToolCalls()
		}
		// A check takes no empty patch, and is tried again only after it has failed. A teammate
		// whose try is only renewed may have made its change already.
		unchanged := a.Calls == 0 || len(a.Feedback) > 0
		mayOnlyAnswer := a.Check.IfChanged && a.Verdict == nil
		work.MustChange = a.hasCheck() && !mayOnlyAnswer && unchanged &&
			work.ForceToolIterations > 0 && changes.Writes(a.grant)
		return nil
	})
	work.Team = assignment.Team{ID: t.id, Name: t.Name, Description: t.Description, Teammate: m.Name}
	work.Persona = m.Persona
	if err == nil && m.Persona != "" {
		work.PersonaPrompt, err = a.try.settings.Personas.Prompt(m.Persona)
	}
	return work, err
}

// Images lists the images that teammates may be given.
func (s *Supervisor) Images() api.Images { return api.ListImages(s.live().Config) }

func (s *Settings) image(name string) (config.Image, error) {
	images := s.Config.Images
	if image, ok := images[name]; ok {
		return image, nil
	}
	if len(images) == 0 {
		return config.Image{}, fmt.Errorf(
			"the image %.80q is not allowed: the operator has listed none under [images] in config.toml", name)
	}
	var choices []string
	for _, name := range slices.Sorted(maps.Keys(images)) {
		choices = append(choices, strings.TrimSuffix(name+": "+images[name].Description, ": "))
	}
	return config.Image{}, fmt.Errorf("the image %.80q is not allowed: choose one of %q", name, choices)
}

// history returns a teammate's tasks and answers from before an attempt, oldest first.
// It leaves out the work whose changes are not in the attempt's files.
func (s *Supervisor) history(ctx context.Context, a *attempt) ([]assignment.Exchange, error) {
	before := a.work()[0].AttemptID
	var history []assignment.Exchange
	size := 0
	for id := before; id.Number > max(before.Number-maxExchanges, 1) && size < maxHistory; {
		id.Number--
		past, err := s.loadResult(ctx, id)
		if err != nil {
			return nil, err
		}
		if past.StartedAt.IsZero() {
			continue // never seen, so its label was never taken on
		}
		if past.PassedOver || past.Job != "" && past.FilesChanged > 0 && !a.try.workspace.BuildsOn(past.WorkspaceID) {
			continue
		}
		task, err := s.opts.Store.Text(id, store.Task)
		if err != nil {
			return nil, err
		}
		steers := steering.Recall(past.Steers)
		answer := past.output
		if past.Reason != "" {
			answer = strings.TrimSpace(fmt.Sprintf("%s\n\n[This attempt ended early: %s.]", answer, past.Reason))
		}
		task, answer = clip.Marked(task+steers, maxExchangeText), clip.Marked(answer, maxExchangeText)
		history = append(history, assignment.Exchange{Task: task, Answer: answer, Attempt: id.Number, Steers: steers})
		size += len(task) + len(answer)
	}
	slices.Reverse(history)
	return history, nil
}
