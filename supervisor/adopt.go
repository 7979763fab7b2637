package supervisor

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"navrad/internal/model"
	"navrad/internal/store"
)

// adoptable reports whether a restored attempt may have a sandbox that has done
// something. One that was still starting has not: its first call would have
// made it running, on disk before any effect of that call.
func (a *attempt) adoptable() bool {
	return a.inTry() && (a.state() != starting || !a.member.traits().Sandboxed)
}

// resume takes up a restored attempt where the last daemon left it. One that is not
// adoptable has no try, and is queued again unless that was over.
func (tx *txn) resume(a *attempt) {
	if a.state() != queued && !a.Rebase {
		a.member.team.turns.Take(a, a.Turn)
	}
	if a.state() != queued && !a.inTry() {
		tx.admission.Remove(a)
		switch a.state() {
		case checking:
			tx.spawnCheck(a, nil)
		case merging:
			tx.spawnMerge(a)
		default:
			tx.endTurn(a)
		}
		return
	}
	if a.try == nil {
		a.State = string(queued)
		return
	}
	a.try.workspace = tx.changes.Adopt(a.WorkspaceID)
	// Without an ending its agent had exited, and that exit is to be read again.
	if a.state() == stopping && a.Ending == nil {
		a.State = string(running)
	}
	tx.admission.Adopt(a, a.state() == running || a.state() == starting)
	tx.activate(a)
	if a.state() == stopping {
		a.try.ending = *a.Ending
		delete(tx.byToken, a.Token.ID)
		a.try.kill()
	}
	tx.emit(a.member.team, event("attempt.resumed", "", a.member.Name, a.ordinal()))
}

// adoptTry finds the work of a try that an earlier daemon started.
func (s *Supervisor) adoptTry(a *attempt, t *try) error {
	if a.member.traits().CallsModel {
		if err := s.loadConversation(s.lifetime, a); err != nil {
			s.opts.Log.Warn("could not read all of an attempt's past",
				zap.String("team", a.member.team.id), zap.String("teammate", a.member.logName()), zap.Error(err))
		}
	}
	// A deadline that has passed is no reason to give up: the agent may have finished in time.
	return t.Adopt(s.lifetime, func() (wanted bool) {
		s.apply(func(*txn) {
			wanted = a.state() != stopping || t.ending.Late() && !a.member.Removed && !a.member.team.closed()
		})
		return wanted
	})
}

// loadConversation gives a what the last daemon knew of it only in memory, from its transcript.
func (s *Supervisor) loadConversation(ctx context.Context, a *attempt) error {
	db := s.opts.Store
	task, taskErr := db.Text(a.AttemptID, store.Task)
	turns, turnsErr := db.Transcript(ctx, a.AttemptID, 0)
	findings, findingsErr := db.Text(a.AttemptID, store.Output)
	waitCtx, cancel := context.WithCancel(a.try.alive)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	s.expectModel(waitCtx, a, a.Model)
	s.apply(func(tx *txn) {
		a.conversation.Restore(turns)
		a.conversation.CarryOn(task, a.Feedback)
		a.findings = cmp.Or(a.findings, findings)
		a.task = task
		a.modelCalls.taskKind = model.Kind(task)

		// It keeps its model, unless that has left the config.
		choice, err := a.try.settings.Models.Choose(model.Need{Name: a.Model, Locality: a.member.locality()})
		if err == nil && choice.Named {
			a.modelCalls.model = choice.Model
		} else {
			a.modelCalls.noModel = tx.pinModel(a)
		}
		a.changed.notify()
	})
	return errors.Join(taskErr, turnsErr, findingsErr)
}
