package supervisor

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"navrad/ifc"
	"navrad/internal/protocol/limits"
	"navrad/sandbox"
	"navrad/supervisor/changes"
	"navrad/supervisor/ending"
	"navrad/supervisor/executor"
	"navrad/supervisor/sandboxes"
)

// runTry takes a try that has been admitted (see txn.start), or restored, through the
// other stages of its life. It runs in a goroutine of its own, and is the same for every
// executor. If the daemon stops first, the try is left as it is for the next to adopt.
func (s *Supervisor) runTry(a *attempt, t *try) {
	defer func() { t.checker.Close() }() // unless a check has taken it over
	defer t.egress.Close()

	// Prepare and start, or adopt.
	var err error
	if t.adopted {
		err = s.adoptTry(a, t)
	} else {
		err = s.prepareAndStart(a, t)
	}

	// Run.
	var outcome executor.Outcome
	switch {
	case err == nil:
		outcome = s.awaitOutcome(a, t)
	case t.adopted && errors.Is(err, context.Canceled):
		s.leaveTry(a, t)
		return
	default:
		outcome.Ending = failedToStart(err)
	}
	ends := s.decideEnding(a, t, outcome)
	if !ends {
		s.leaveTry(a, t)
		return
	}
	if !outcome.Exited {
		outcome = s.stopTry(a, t)
	}

	// Capture.
	var captured changes.Captured
	if t.workspace != nil { // only this goroutine sets it
		removed := t.workspace.ExpectRemoval()
		defer func() { removed(sandboxes.HasEnded(t.Sandbox())) }()
		captured = t.workspace.Capture()
	}

	// Check, merge and end.
	s.endTry(a, t, outcome, captured)
}

func (s *Supervisor) prepareAndStart(a *attempt, t *try) error {
	ctx, cancel := context.WithCancel(t.alive)
	defer cancel()
	// A start that is nearly done is worth finishing, since its agent may have called.
	cancelAfterGrace := func() { time.AfterFunc(seconds(s.live().Config.Server.ShutdownGraceSecs), cancel) }
	defer context.AfterFunc(s.lifetime, cancelAfterGrace)()

	work, err := s.prepareWork(ctx, a)
	if err != nil {
		return err
	}
	if err := t.Start(ctx, work); err != nil {
		return err
	}
	return s.finishSetup(ctx, a)
}

func failedToStart(err error) ending.Ending {
	if known, ok := errors.AsType[ending.Error](err); ok {
		return known.Ending
	}
	if errors.Is(err, sandbox.ErrGone) {
		return ending.Failure(ending.Lost, "the sandbox was taken away as it started").Because(err.Error())
	}
	return ending.Failure(ending.Crashed, "the sandbox did not start").Because(err.Error())
}

// awaitOutcome returns when the work is over, its token has died or the daemon is stopping.
func (s *Supervisor) awaitOutcome(a *attempt, t *try) executor.Outcome {
	var outside bool
	s.apply(func(tx *txn) {
		outside = a.agent() != ""
		tx.markRunning(a)
		a.changed.notify() // a command may be waiting for the sandbox
	})
	var sizeCheck sync.WaitGroup
	defer sizeCheck.Wait()
	ctx, cancel := s.untilClose(t.alive)
	defer cancel()
	if t.workspace != nil && changes.RunsCommands(a.grant) {
		sizeCheck.Go(func() {
			end, tooLarge := t.workspace.WatchSize(ctx, sandbox.UnlinkedIn(t.Sandbox()))
			if tooLarge {
				s.apply(func(tx *txn) { tx.stop(a, end) })
			}
		})
	}
	outcome := t.Wait(ctx)

	// navra-agent's workspace is measured after each command, but navrad sees none of an outside agent's.
	if outside && outcome.Exited && t.workspace != nil {
		if end, tooLarge := t.workspace.CheckSize(ctx); tooLarge {
			end.Answer = outcome.Ending.Answer
			s.apply(func(tx *txn) { tx.stop(a, end) })
		}
	}
	return outcome
}

// decideEnding stops a, unless something has already. It reports false if the try is
// not to end: the daemon is stopping, and the next will take it up.
func (s *Supervisor) decideEnding(a *attempt, t *try, outcome executor.Outcome) (ends bool) {
	expired := errors.Is(t.alive.Err(), context.DeadlineExceeded)
	s.apply(func(tx *txn) {
		ends = a.state() == stopping || outcome.Exited || !tx.closing
		if !ends {
			return
		}
		if outcome.WorkspaceID != "" { // stored with the ending, since nothing else would find it after a crash
			a.WorkspaceID, a.member.WorkspaceID = outcome.WorkspaceID, outcome.WorkspaceID
			a.PatchDigest = outcome.PatchDigest
			a.FilesChanged = outcome.FilesChanged
			tx.save(a.member.team, &a.Attempt, &a.member.Member)
		}
		switch {
		case a.state() == stopping:
		case expired && outcome.Ending.State != ending.Done:
			tx.stop(a, a.member.team.onExpiry(tx.now))
		default:
			tx.stop(a, a.refine(outcome.Ending))
			if outcome.Exited {
				a.Ending = nil // the sandbox holds it, answer and all, until the result is stored
			}
		}
	})
	return ends
}

// stopTry stops work that may still be going on, and returns what it left.
func (s *Supervisor) stopTry(a *attempt, t *try) executor.Outcome {
	outcome, err := t.Stop()
	if err != nil {
		var label ifc.Label // a remote sandbox's error can name a file of its workspace
		s.apply(func(*txn) { label = a.member.Label })
		s.opts.Log.Warn("could not stop a sandbox", zap.String("sandbox", t.Sandbox().ID()), errorField(err, label))
	}
	return outcome
}

// endTry hands over the result before it removes the sandbox, which can take longer than the work.
func (s *Supervisor) endTry(a *attempt, t *try, outcome executor.Outcome, captured changes.Captured) {
	s.awaitModelCalls(a)
	queued := s.pace(t.quota, min(len(outcome.Ending.Answer), limits.MaxText))
	commit := s.apply(func(tx *txn) {
		// It may have finished in time, with no daemon there to see it.
		if t.adopted && t.ending.Late() && outcome.Answered {
			t.ending = a.refine(outcome.Ending)
			tx.shutDownSubteams(a, t.ending)
		}
		if t.workspace != nil {
			t.ending = captured.Ending(t.ending)
			a.FilesChanged = captured.Files
			if a.WorkspaceID != "" { // or it never got to work there
				a.PatchDigest = captured.Digest
			}
			t.workspace = nil
		}
		if t.ending.State == ending.Failed {
			a.Stderr = outcome.Stderr
		}
		switch {
		case !a.hasCheck():
			tx.endOrMerge(a, t.ending)
		case a.leadsToCheck(t.ending) && captured.Whole():
			tx.beginCheck(a, t.ending, t.checker)
			t.checker = nil
		default:
			tx.end(a, t.ending)
		}
	})
	queued()
	if t.Sandbox() != nil {
		// Until the commit, the sandbox holds the only lasting copy of the result.
		err := s.opts.Store.Wait(context.Background(), commit)
		if err != nil {
			err = s.opts.Store.WaitThroughFaults(s.lifetime, commit) // the disk is failing, and may recover
		}
		if err != nil {
			t.Detach()
			return
		}
	}
	t.Remove()
}

// leaveTry leaves t to the next daemon.
func (s *Supervisor) leaveTry(a *attempt, t *try) {
	s.awaitModelCalls(a)
	t.Detach()
}

// awaitModelCalls returns once a has no model call in flight: one that was cut short
// still has tokens and text to record.
func (s *Supervisor) awaitModelCalls(a *attempt) {
	_ = s.await(context.Background(), &a.changed, func(*txn) (bool, error) { return !a.modelCalls.busy(), nil })
}
