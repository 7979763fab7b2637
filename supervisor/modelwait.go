package supervisor

import (
	"context"
	"errors"
	"slices"
	"time"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/protocol/chat"
	"navrad/supervisor/ending"
	"navrad/supervisor/outage"
)

// A call that its model's server fails is not failed in turn. It gives up its slot and its tokens, and
// is sent again when package outage says so. None of this is stored: after a restart the agent repeats its call.

// waitingForModel is the detail of an attempt whose model's server is down, overloaded or rate-limited.
const waitingForModel = "waiting_for_model"

// testRequest tells a broken server from a request that breaks it.
var testRequest = chat.Request{MaxTokens: 16, Messages: []chat.Message{
	chat.NewMessage(chat.System, "This is a test of the connection."), chat.NewMessage(chat.User, "Say OK."),
}}

// awaitServer reports whether the call may be sent to its model's server now. If none
// of its attempt's may, that gives up its slot.
func (c *modelCall) awaitServer(tx *txn) bool {
	a := c.attempt
	if c.failures > 0 { // the operator may have moved the model
		choice, err := tx.live().Models.Choose(model.Need{Name: a.Model, Locality: a.member.locality()})
		if err == nil && choice.Named {
			a.modelCalls.model = choice.Model
		}
	}
	server := tx.servers.Of(a.modelCalls.model.Name)
	mayGo := c.turn.MayGo(server, tx.now)
	if !mayGo || c.turn.Probing() {
		a.modelCalls.awaited = server
	} else {
		tx.stopWaiting(c.attempt)
	}
	c.keptBack = !mayGo
	needsSlot := func(call *modelCall) bool { return !call.keptBack }
	if a.state() == running && !slices.ContainsFunc(a.modelCalls.inFlight, needsSlot) {
		tx.admission.ReleaseSlot(a)
		tx.move(a, waiting)
	}
	return mayGo
}

// stopWaiting notes that a no longer waits for a server. Queued work may have been held back behind it.
func (tx *txn) stopWaiting(a *attempt) {
	if a.modelCalls.awaited != nil {
		a.modelCalls.awaited = nil
		tx.admission.Recheck()
	}
}

// leaveServer takes the call out of its server's line.
func (c *modelCall) leaveServer(tx *txn) {
	a := c.attempt
	if a.state() == stopping && a.try.ending.Reason == ending.Timeout && a.modelCalls.awaited.Awaited() {
		a.try.ending.Why += ", while " + a.modelCalls.awaited.String()
	}
	c.turn.Leave()
	tx.stopWaiting(c.attempt)
}

// testServer returns the failure of a request that any working server answers.
func (c *modelCall) testServer(ctx context.Context) error {
	reply, err := c.model.Complete(ctx, c.attempt.member.team.root.id, testRequest, nil)
	c.tested = c.reservation.TestUsage(reply, err)
	if _, passing := passingFailure(err); passing {
		return err
	}
	return ctx.Err()
}

// heard lets the other calls go, without their waiting for the whole of the probe's reply.
func (c *modelCall) heard(tx *txn) {
	c.turn.Heard()
	tx.stopWaiting(c.attempt)
}

// passingFailure returns err if it is a failure of a model's server that waiting may mend.
func passingFailure(err error) (*chat.Error, bool) {
	failure, ok := errors.AsType[*chat.Error](err)
	return failure, ok && failure != errAway && outage.Passing(failure)
}

// judgeServer notes what a call that was sent has shown of its server. It reports whether the call is to be
// sent again, and returns an ending if the call failed in a way that its agent would retry in vain.
func (c *modelCall) judgeServer(tx *txn) (again bool, end *ending.Ending) {
	failure, passing := passingFailure(c.err)
	if !passing {
		if c.err == nil || errors.As(c.err, new(*chat.Error)) && c.alive.Err() == nil {
			c.turn.Answered()
		}
		return false, nil
	}
	giveUp := func(why string) (bool, *ending.Ending) {
		return false, new(ending.Failure(ending.ModelError, why).Because(failure.Message))
	}
	if !c.model.HasAnswered() && !tx.predatesDaemon(c.attempt) {
		return giveUp("the server of model " + c.model.Name + " has not answered since navrad started, " +
			"so it is not waited for")
	}
	wait, waits := c.turn.Failed(failure, tx.now)
	if !waits {
		return giveUp("the server of model " + c.model.Name + " answers other requests, but keeps failing on this one")
	}
	s, server := tx.Supervisor, tx.servers.Of(c.model.Name)
	c.attempt.modelCalls.awaited = server
	time.AfterFunc(wait, func() { s.apply(func(*txn) { server.Wake() }) })
	return !c.streamed, nil // a reply that has begun to reach the agent cannot begin again
}

// predatesDaemon reports whether an earlier daemon took on a's work. Its model's server may
// have answered that one: had the address been wrong, the work would have failed there.
func (s *Supervisor) predatesDaemon(a *attempt) bool {
	return a.QueuedAt.Before(s.startedAt) || a.run != nil && a.run.State.StartedAt.Before(s.startedAt)
}

// expectModel refreshes the models for a's try. After a restart, the one that it needs may be on a local
// server that has yet to answer. It then waits for that, without a slot, until ctx ends.
func (s *Supervisor) expectModel(ctx context.Context, a *attempt, name string) {
	ctx, cancel := s.untilClose(ctx)
	defer cancel()
	models, need := a.try.settings.Models, model.Need{Name: name}
	models.Refresh(ctx)
	var place *outage.Call
	s.apply(func(tx *txn) {
		need.Locality = a.member.locality()
		if choice, err := models.Choose(need); err == nil && a.member.team.checkPrice(choice.Model) != nil {
			need.Locality = config.Local // it needs no price once its server has shown that
		}
		if !tx.predatesDaemon(a) || !models.Awaits(need) {
			return
		}
		a.modelCalls.awaited = tx.servers.Of(outage.Unknown)
		place = a.modelCalls.awaited.Await()
		tx.admission.ReleaseSlot(a)
		if a.state() == running {
			tx.move(a, waiting)
		}
	})
	if place == nil {
		return
	}
	models.RefreshFor(ctx, need)
	s.apply(func(tx *txn) {
		place.Leave()
		tx.stopWaiting(a)
	})
	_ = s.await(ctx, &a.changed, func(tx *txn) (bool, error) { // what follows fails if ctx has ended
		ready := a.state() != starting || tx.admission.HoldsSlot(a)
		if !ready {
			tx.admission.RequestSlot(a)
		}
		return ready, nil
	})
}

// awaitsModel reports whether a, which is queued, would get a sandbox only to wait in it for its model's server.
func (tx *txn) awaitsModel(a *attempt) bool {
	a.modelCalls.awaited = nil
	if !a.member.traits().CallsModel || !tx.servers.AnyAwaited() {
		return false
	}
	task := a.task
	if a.job != nil {
		task = a.job.Prompt.Body
	}
	server := tx.servers.Of(outage.Unknown)
	if choice, err := chooseModel(tx.live().Models, a.member, a.modelNeed(task)); err == nil {
		server = tx.servers.Of(choice.Model.Name)
	}
	if server.Awaited() {
		a.modelCalls.awaited = server
	}
	return server.Awaited()
}

// waitingFor says what keeps a's work waiting, if its detail does not say enough.
func (a *attempt) waitingFor() string {
	if a.detail() == waitingForModel {
		return a.leading().modelCalls.awaited.String()
	}
	return ""
}
