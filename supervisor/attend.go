package supervisor

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"navrad/sandbox"
	"navrad/token"
)

const (
	// driverTimeout bounds a driver call that must outlive its attempt.
	driverTimeout = time.Minute

	// slack puts an agent's and a sandbox's own deadlines after the daemon's, so
	// that they act only if the daemon cannot.
	slack = time.Second
)

// attend sees one sandbox through. alive ends when a's token dies. The result is
// handed over once its patch is stored, but before the sandbox is removed, which
// can take longer than the work.
func (s *Supervisor) attend(alive context.Context, a *attempt, claims token.Claims) {
	var exit sandbox.Exit
	var v verdict
	box, err := s.launch(alive, a, claims)
	var watcher sync.WaitGroup
	d := a.draft // only this goroutine sets it
	if err == nil && runsCommands(a.grant) {
		watcher.Go(func() { s.watchSize(alive, a, d) })
	}
	if errors.As(err, new(modelError)) {
		v = failure(reasonModelError, err.Error())
	} else if why, ok := errors.AsType[unprepared](err); ok {
		v = why.verdict
	} else if err != nil {
		v = failure(reasonCrashed, "the sandbox did not start").because(err.Error())
	} else if exit, err = box.Wait(alive); err != nil {
		v = failure(reasonLost, "navrad lost sight of the sandbox").because(err.Error())
	} else {
		v = judge(exit)
	}
	overdue := errors.Is(alive.Err(), context.DeadlineExceeded)
	s.apply(func(tx *txn) {
		switch {
		case a.state() == stopping:
		case overdue && v.state != done:
			tx.stop(a, tx.lapse(a))
		default:
			tx.stop(a, a.refine(v))
		}
	})
	if box != nil && err != nil {
		exit = s.halt(box)
	}
	watcher.Wait()
	var changed int
	if d != nil {
		changed = s.capture(d)
	}

	// A model call that was cut short still has tokens and text to record.
	_ = s.await(context.Background(), &a.changed, func(tx *txn) (bool, error) {
		if a.calling {
			return false, nil
		}
		if a.verdict.state == failed {
			a.Stderr = string(exit.Stderr)
		}
		a.draft, a.FilesChanged = nil, changed
		tx.end(a, a.verdict)
		return true, nil
	})

	if box != nil {
		ctx, cancel := context.WithTimeout(context.Background(), driverTimeout)
		defer cancel()
		if err := box.Remove(ctx); err != nil {
			s.opts.Log.Error("could not remove a sandbox; the next start will", zap.String("sandbox", box.ID()), zap.Error(err))
		}
	}
	s.apply(func(tx *txn) { tx.sandboxes-- })
}

func (s *Supervisor) launch(alive context.Context, a *attempt, claims token.Claims) (sandbox.Sandbox, error) {
	if err := s.prepare(alive, a); err != nil {
		return nil, err
	}
	spec, err := s.brief(alive, a, claims)
	if err != nil {
		return nil, err
	}
	box, err := s.opts.Driver.Start(alive, spec)
	if err != nil {
		return nil, err
	}
	s.apply(func(tx *txn) {
		a.box = box
		a.changed.flash()
		tx.arrive(a)
	})
	return box, nil
}

// halt stops a sandbox that may still be running, and returns what it wrote.
func (s *Supervisor) halt(box sandbox.Sandbox) sandbox.Exit {
	ctx, cancel := context.WithTimeout(context.Background(), s.grace()+driverTimeout)
	defer cancel()
	var exit sandbox.Exit
	err := box.Stop(ctx, s.grace())
	if err == nil {
		exit, err = box.Wait(ctx)
	}
	if err != nil {
		s.opts.Log.Warn("could not stop a sandbox", zap.String("sandbox", box.ID()), zap.Error(err))
	}
	return exit
}

// lapse is the verdict on an attempt whose token has expired.
func (tx *txn) lapse(a *attempt) verdict {
	if t := a.member.team; !tx.now.Before(t.deadline()) {
		return t.timedOut()
	}
	return verdict{renew: true}
}
