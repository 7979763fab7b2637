package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/sandbox"
	"navrad/supervisor/conversation"
	"navrad/supervisor/ending"
	"navrad/supervisor/runs"
	"navrad/supervisor/steering"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// state is a step in an attempt's life. The names are stored.
type state string

const (
	queued   state = "queued"   // for its turn, a slot and a sandbox
	starting state = "starting" // its sandbox is being made
	running  state = "running"
	waiting  state = "waiting"  // alive, without a slot
	paused   state = "paused"   // alive, without a slot, held at the gateway
	stopping state = "stopping" // its token is dead; its sandbox may not be
	checking state = "checking" // its try is over, and its patch is being judged
	merging  state = "merging"  // its patch is in its run's merge queue
	finished state = "finished" // a candidate that waits for the others to end
	done     state = "done"
	failed   state = "failed"
)

// successors is the whole lifecycle. Every change of state goes through move, except at
// start-up, where resume takes an attempt back to the step that a restart has undone.
var successors = map[state][]state{
	queued:   {starting, finished, done, failed},
	starting: {running, stopping},
	running:  {waiting, paused, stopping},
	waiting:  {running, paused, stopping},
	paused:   {waiting, stopping},
	stopping: {checking, merging, finished, done, failed, queued}, // queued: see ending.Ending.Renew
	checking: {merging, finished, done, failed, queued},           // queued: for a retry
	merging:  {finished, done, failed, queued},
	finished: {done, failed},
}

// attempt is one teammate working on one message, or on one job of a run: its stored
// record, and what the lifecycle keeps beside that. See runTry for its stages.
type attempt struct {
	store.Attempt
	member  *member
	grant   token.Grant
	changed notifier

	// These are set if its work is a job, and not a message.
	job         *teamrun.Job
	run         *runs.Run // nil unless the job's run is the daemon's own
	standsInFor *member   // the team that it takes notes for, and whose models it uses

	candidates []*attempt // all those for its work, in order, if there are several

	try         *try               // its latest; nil until it has been admitted
	nextToken   *token.Claims      // see upcomingToken
	cancelStage context.CancelFunc // while it is checking or merging

	// These outlast a try.
	task         string
	conversation conversation.Conversation
	modelCalls   modelCalls
	findings     string  // what it published under its findings key
	subteams     []*team // that it made

	openQuestions int  // its calls of team_ask that wait
	askedInVain   bool // one of them went unanswered
}

func (a *attempt) state() state { return state(a.State) }

// overlaps reports whether a may run beside its teammate's earlier attempts: a job
// remembers none of them.
func (a *attempt) overlaps() bool { return a.Job != "" && a.member.traits().Concurrent }

// hasTurn reports whether a is behind none of its teammate's other attempts.
func (a *attempt) hasTurn() bool { return a.overlaps() || a.sameWork(a.member.attempts[0]) }

// inTry reports whether a has a try that has not been ended.
func (a *attempt) inTry() bool {
	return !slices.Contains([]state{queued, checking, merging, finished, done, failed}, a.state())
}

// sandbox returns the sandbox that a is in, or nil.
func (a *attempt) sandbox() sandbox.Sandbox {
	if !a.inTry() {
		return nil
	}
	return a.try.Sandbox()
}

func (a *attempt) ordinal() string { return fmt.Sprintf("attempt %d", a.Number) }

// retryHint ends the error of an attempt that was cut off with the daemon.
func (a *attempt) retryHint() string {
	if a.Job != "" {
		return "; its run will try again"
	}
	return "; send the message again"
}

func (m *member) newAttempt(label ifc.Label) *attempt {
	return &attempt{member: m, grant: m.Grant(), Attempt: store.Attempt{State: string(queued), Label: label}}
}

// assign queues a new attempt at a task. It is the only way in which one begins.
func (tx *txn) assign(a *attempt, task, sender string) {
	m := a.member
	m.Messages++
	a.AttemptID = store.AttemptID{Member: m.ID, Number: m.Messages}
	a.QueuedAt = tx.now
	tx.enqueue(a)
	tx.save(m.team, &m.Member, &a.Attempt)
	tx.write(m.team, store.Text{AttemptID: a.AttemptID, Kind: store.Task, Body: task})
	tx.emit(m.team, event("attempt.queued", sender, m.Name, a.ordinal()))
}

func (tx *txn) enqueue(a *attempt) {
	m := a.member
	if len(m.attempts) == 0 {
		m.countWorking(1)
	}
	m.attempts = append(m.attempts, a)
	tx.admission.Add(a)
	if a.hasTurn() {
		tx.admission.JoinLine(a)
	}
}

// dequeue takes a from its teammate, whose next attempt may then be admitted.
func (tx *txn) dequeue(a *attempt) {
	m := a.member
	at := slices.Index(m.attempts, a)
	m.attempts = slices.Delete(m.attempts, at, at+1)
	switch {
	case len(m.attempts) == 0:
		m.countWorking(-1)
	case at == 0 && !m.attempts[0].overlaps():
		for _, next := range m.attempts[0].work() {
			tx.admission.JoinLine(next)
		}
	}
}

func (tx *txn) move(a *attempt, to state) {
	if !slices.Contains(successors[a.state()], to) {
		panic(fmt.Sprintf("supervisor: an attempt cannot go from %s to %s", a.State, to))
	}
	a.State = string(to)
	if to == paused { // or others' work would wait for as long as it does
		tx.endTurn(a)
	}
	detail := a.ordinal()
	if a.Reason != "" {
		detail += ": " + a.Reason
	}
	tx.save(a.member.team, &a.Attempt)
	tx.emit(a.member.team, event("attempt."+a.State, "", a.member.Name, detail))
	a.changed.notify()
	a.work()[0].changed.notify() // a run follows only the first candidate
	a.member.changed.notify()
}

// stop kills a's token, and has it end with e once its sandbox has exited. The
// first final ending stands. One that leads to a check or a merge is not yet final.
func (tx *txn) stop(a *attempt, e ending.Ending) {
	switch a.state() {
	case finished, done, failed:
		return
	case checking, merging:
		a.cancelStage()
		e.Answer = a.Ending.Answer
		tx.end(a, e)
		return
	case queued:
		tx.shutDownSubteams(a, e)
		tx.end(a, e)
		return
	case stopping:
		first := a.try.ending
		overruled := (a.leadsToCheck(first) || a.leadsToMerge(first)) && !slices.Contains(ownEndings, e.Reason)
		if !first.Renew && !overruled {
			return
		}
		e.Answer = cmp.Or(e.Answer, first.Answer)
	default:
		delete(tx.byToken, a.Token.ID)
		a.try.kill()
		tx.move(a, stopping)
	}
	a.try.ending = e
	a.Ending = &e
	tx.save(a.member.team, &a.Attempt)
	tx.recordLastRequest(a, e)
	tx.shutDownSubteams(a, e)
}

// stopAll stops m's attempts, the current one last so that its result stands.
func (tx *txn) stopAll(m *member, e ending.Ending) {
	for _, a := range slices.Backward(slices.Clone(m.attempts)) {
		tx.stop(a, e)
	}
}

// shutDownSubteams shuts down the teams that a made, whose authority ends with it.
func (tx *txn) shutDownSubteams(a *attempt, e ending.Ending) {
	if e.Renew {
		return
	}
	if e.Reason != ending.Timeout {
		e = ending.Failure(ending.Shutdown, "the attempt that led this subteam ended")
	}
	for _, sub := range a.subteams {
		tx.shutDown(sub, e, "")
	}
	a.subteams = nil
}

// end ends an attempt that has no agent running, or queues it again if e says so.
func (tx *txn) end(a *attempt, e ending.Ending) {
	tx.admission.Remove(a)
	a.Ending = nil
	if e.Renew {
		tx.move(a, queued)
		tx.admission.Requeue(a)
		return
	}

	e = a.settleCheck(e)
	tx.endTurn(a)
	tx.recordLastRequest(a, e)
	tx.ledger.Finish(a.conversation.Spender())
	if a.candidates == nil {
		tx.recordResult(a, e)
		return
	}
	e.Answer = a.output(e) // a restart would forget what that is made of
	tx.finishCandidate(a, e)
}

// recordResult gives a its final state, and makes its result its teammate's.
func (tx *txn) recordResult(a *attempt, e ending.Ending) {
	m := a.member
	output := steering.NoteMissed(a.Steers, a.output(e))
	a.Steers = steering.Remembered(a.Steers)
	a.Ending = nil
	a.HasOutput = output != ""
	a.EndedAt = tx.now
	a.Reason, a.Error, a.Cause = e.Reason, e.Why, e.Cause
	a.Label = a.Label.Join(m.Label)
	tx.move(a, state(e.State))
	tx.opts.Metrics.Attempts.WithLabelValues(cmp.Or(e.Reason, string(done))).Inc()
	if a.HasOutput {
		tx.write(m.team, store.Text{AttemptID: a.AttemptID, Kind: store.Output, Body: output})
	}
	if use, ok := a.modelCalls.use(e.Reason); ok {
		tx.write(m.team, use)
	}
	if a.WorkspaceID != "" {
		tx.changes.Wake()
	}
	m.noteProof(a)
	m.last = a.Attempt
	m.LastEnded = a.Number
	m.givenTo = nil
	tx.save(m.team, &m.Member)
	tx.dequeue(a)
}
