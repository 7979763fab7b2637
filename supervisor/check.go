package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/sandboxes"
	"navrad/supervisor/taskboard"
)

// An attempt that has a check passes through it twice. Before its first model call the check
// runs on what its workspace began with. After each try it runs on the patch, and the
// verdict either ends the attempt or queues it again with the failure.

func (a *attempt) hasCheck() bool { return a.Check.Command != "" }

// needsCommands reports whether a can be served only by a driver that runs commands.
func (a *attempt) needsCommands() bool {
	return a.member.traits().Sandboxed && (changes.RunsCommands(a.grant) || a.hasCheck())
}

// checkImage names the image in which m's checks run.
func (s *Supervisor) checkImage(m *member) string {
	return cmp.Or(m.Image, s.defaultImage(m.team.Project))
}

// newChecker returns what runs a check for t in a named image, on files that are labelled up to held.
func (s *Supervisor) newChecker(
	t *team, check taskboard.Check, image string, held ifc.Confidentiality,
) (*checks.Checker, error) {
	live := s.live()
	place, err := s.placeFor(live, t, image, held)
	if err := cmp.Or(sandboxes.MayRunCommands(held, live.Driver.Isolation()), err); err != nil {
		return nil, err
	}
	return s.checks.New(checks.Options{Check: check, Place: place, Baselines: &t.root.baselines}), nil
}

func (s *Supervisor) checkerFor(a *attempt) (*checks.Checker, error) {
	var held ifc.Confidentiality
	s.apply(func(*txn) { held = a.member.holds() })
	return s.newChecker(a.member.team, a.Check, s.checkImage(a.member), held)
}

// prepareCheck runs a's check on its new workspace unless that has been done, and adds the
// result to its task. It fails if the check cannot run, before any token is spent.
func (s *Supervisor) prepareCheck(ctx context.Context, a *attempt) (err error) {
	t := a.try
	t.checker, err = s.checkerFor(a)
	if err == nil && a.Baseline == nil {
		err = s.findBaseline(ctx, a)
	}
	if err != nil {
		return ending.Error{Ending: cannotCheck(err.Error())}
	}
	if a.Baseline.Status == taskboard.CheckError {
		return ending.Error{Ending: cannotCheck(a.Baseline.Note)}
	}
	t.checker.Warm(t.workspace.Origin(), t.workspace.Base(), a.Token.ExpiresAt)
	return nil
}

func cannotCheck(cause string) ending.Ending {
	return ending.Failure(ending.CheckFailed, checks.Summary(taskboard.Verdict{Status: taskboard.CheckError})).
		Because(cause)
}

func (s *Supervisor) findBaseline(ctx context.Context, a *attempt) error {
	ctx, cancel := s.untilClose(ctx)
	defer cancel()
	var since string
	s.apply(func(*txn) {
		if a.Job == "" {
			since = a.member.Accepted
		}
	})
	origin, err := a.try.workspace.Beginning(ctx, since)
	if err != nil {
		return err
	}
	if a.Whole {
		origin = origin.AsOne()
	}
	task, err := s.opts.Store.Text(a.AttemptID, store.Task)
	if err != nil {
		return err
	}
	baseline, err := a.try.checker.Baseline(ctx, origin, func() { s.releaseSlot(a) })
	if err != nil {
		return err
	}
	var files string
	if a.grant.Allows("file_read", "read") || changes.RunsCommands(a.grant) {
		files = checks.QuoteMentioned(ctx, a.try.workspace.Tree().Workspace(), task+"\n"+baseline.Output)
	}
	s.apply(func(tx *txn) {
		a.Baseline, a.Since = baseline, since
		task += "\n\n" + checks.Brief(a.Check, *baseline, files)
		tx.save(a.member.team, &a.Attempt)
		tx.write(a.member.team, store.Text{AttemptID: a.AttemptID, Kind: store.Task, Body: task})
	})
	if baseline.Status == taskboard.CheckError {
		return nil
	}
	return s.regainSlot(ctx, a)
}

// ownEndings are the reasons for which a try ends without anyone having stopped it.
// What it leaves may well pass.
var ownEndings = []string{
	"", ending.MaxIterations, ending.Loop, ending.ReplyCap, ending.Budget, ending.GaveUp,
	ending.ModelError, ending.Crashed,
}

// leadsToCheck reports whether a try of a that ends with e has its patch checked.
func (a *attempt) leadsToCheck(e ending.Ending) bool {
	return a.Baseline != nil && a.Baseline.Status != taskboard.CheckError &&
		!e.Renew && slices.Contains(ownEndings, e.Reason)
}

// beginCheck has the patch of a's try judged. The checker is the try's, or nil.
func (tx *txn) beginCheck(a *attempt, e ending.Ending, checker *checks.Checker) {
	tx.admission.Remove(a)
	e.Answer = a.output(e)
	a.Ending = &e
	tx.move(a, checking)
	tx.spawnCheck(a, checker)
}

// spawnCheck judges the patch of an attempt that is checking. If the daemon stops first,
// the next begins again.
func (tx *txn) spawnCheck(a *attempt, checker *checks.Checker) {
	s := tx.Supervisor
	ctx, cancel := context.WithCancel(s.lifetime)
	a.cancelStage = cancel
	release := tx.changes.HoldBase(a.WorkspaceID)
	patch := changes.RefTo(a.WorkspaceID, a.PatchDigest)
	tx.spawn(a.member.team, func() {
		defer cancel()
		defer release()
		var err error
		if checker == nil {
			s.awaitDriver(ctx)
			checker, err = s.checkerFor(a)
		}
		defer checker.Close()
		var verdict taskboard.Verdict
		if err == nil {
			verdict, err = s.judge(ctx, a, checker, patch)
		}
		if err != nil {
			verdict = checks.NotRun(a.Check, a.Baseline, err)
		}
		s.apply(func(tx *txn) {
			if ctx.Err() == nil && !tx.closing {
				verdict.Patch = a.PatchDigest
				tx.takeVerdict(a, verdict)
			}
		})
	})
}

func (s *Supervisor) judge(
	ctx context.Context, a *attempt, checker *checks.Checker, patch changes.Ref,
) (taskboard.Verdict, error) {
	if err := s.awaitDisk(ctx); err != nil {
		return taskboard.Verdict{}, err
	}
	work, err := s.changes.Contents(ctx, patch, a.Since)
	if err != nil {
		return taskboard.Verdict{}, fmt.Errorf("the patch could not be read: %w", err)
	}
	if a.Whole {
		work = work.AsOne()
	}
	return checker.Judge(ctx, work, *a.Baseline), nil
}

// awaitDriver returns once the configured driver is in use, or ctx has ended.
func (s *Supervisor) awaitDriver(ctx context.Context) {
	_ = s.await(ctx, &s.reloaded, func(tx *txn) (bool, error) { return !tx.live().Reconnecting, nil })
}

// takeVerdict ends an attempt that is checking, or gives it another try.
func (tx *txn) takeVerdict(a *attempt, verdict taskboard.Verdict) {
	if a.Check.IfChanged && a.Verdict == nil && checks.OfEmptyPatch(verdict) {
		tx.endUnchecked(a)
		return
	}
	verdict.Tries = a.tries() + 1
	a.Verdict = &verdict
	tx.emit(a.member.team, event("check."+string(verdict.Status), "", a.member.Name, a.ordinal()))

	e := *a.Ending
	answer := e.Answer
	switch {
	case verdict.Passed() && e.Reason != "" && e.Reason != ending.GaveUp && !a.Baseline.Passed():
		verdict.Note = fmt.Sprintf("the teammate ended early (%s), but its patch passes", e.Reason)
		e = ending.Success("")
	case verdict.Passed():
	case verdict.Status != taskboard.CheckError && tx.canGoBack(a) && a.hasRetry():
		a.Failures++
		tx.retry(a, checks.Feedback(verdict))
		return
	case e.Reason == "":
		e = ending.Failure(ending.CheckFailed, checks.Summary(verdict)).Because(verdict.Note)
	}
	e.Answer = answer
	tx.endOrMerge(a, e)
}

// endUnchecked ends an attempt that changed nothing, and did not have to, as if it had no check.
func (tx *txn) endUnchecked(a *attempt) {
	if e := *a.Ending; !tx.carryOnIfSteered(a, e) {
		a.Check, a.Baseline = taskboard.Check{}, nil
		tx.endOrMerge(a, e)
	}
}

func (a *attempt) tries() int {
	if a.Verdict == nil {
		return 0
	}
	return a.Verdict.Tries
}

// settleCheck gives an attempt that is ending with e its final verdict. It returns e,
// unless that is a success which no check has confirmed.
func (a *attempt) settleCheck(e ending.Ending) ending.Ending {
	a.Feedback = nil
	if !a.hasCheck() {
		return e
	}
	switch {
	case a.Baseline != nil && a.Baseline.Status == taskboard.CheckError:
		a.Verdict = a.Baseline
	case a.Verdict == nil && e.Reason == ending.CheckFailed:
		a.Verdict = new(checks.NotRun(a.Check, a.Baseline, errors.New(e.Cause)))
	case a.Verdict == nil || a.Verdict.Patch != a.PatchDigest:
		a.Verdict = checks.Unjudged(a.Check, a.Baseline, a.Verdict)
	}
	if e.Reason != "" || a.Verdict.Passed() {
		return e
	}
	unchecked := ending.Failure(ending.CheckFailed, "its patch was not checked")
	unchecked.Answer = e.Answer
	return unchecked
}

// noteProof keeps track of which of a teammate's patches its next check starts from, given
// an attempt at a message that has ended. Changes that have failed a check stay in question
// until one passes, so that no later message can make a weakened test the rule.
func (m *member) noteProof(a *attempt) {
	if a.Job != "" || a.PatchDigest == "" || a.PassedOver {
		return
	}
	if a.hasCheck() && a.Baseline != nil && a.Baseline.Status != taskboard.CheckError {
		m.Unproven = !a.Verdict.Passed()
	}
	if !m.Unproven {
		m.Accepted = a.PatchDigest
	}
}

// checkSoFar returns where a's check stands, without any text, or nil if it has none.
func (a *attempt) checkSoFar() *taskboard.Verdict {
	if !a.hasCheck() {
		return nil
	}
	return checks.SoFar(a.Baseline, a.Verdict)
}
