package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"navrad/internal/model"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/textcall"
	"navrad/internal/store"
	"navrad/supervisor/money"
)

// These are the steps of a modelCall that has been admitted: it is sent, and then settled and recorded.

// send asks the model. It gives up when ctx, the caller's token or the daemon's lifetime ends.
func (c *modelCall) send(ctx context.Context, s *Supervisor, emit func(model string, d chat.Delta) error) {
	ctx, cancel := context.WithCancel(model.OnSlot(ctx, func() { c.sentAt.Store(new(time.Now())) }))
	defer cancel()
	defer context.AfterFunc(c.alive, cancel)()
	defer context.AfterFunc(s.lifetime, cancel)()
	heard := sync.OnceFunc(func() {
		if c.probing {
			s.apply(c.heard)
		}
	})
	req := c.reservation.Request()
	req.Temperature = cmp.Or(c.attempt.temperature(), c.request.Temperature)
	textCalls := &textcall.Reader{}
	if c.attempt.agent() != "" && !c.model.ParsesEveryCall() { // navra-agent reads markup itself, and can ask the model again
		textCalls = textcall.NewReader(req)
	}
	var relay func(chat.Delta) error
	if emit != nil || c.probing {
		relay = func(d chat.Delta) error {
			heard()
			if emit == nil {
				return nil
			}
			c.streamed = true
			return emit(c.model.Name, textCalls.Pass(d))
		}
	}

	began := time.Now()
	c.reply, c.err, c.unread, c.tested = chat.Reply{}, nil, nil, chat.Usage{}
	if c.turn.Suspect() { // only this goroutine changes that
		c.err = c.testServer(ctx)
		if c.err == nil {
			heard()
		}
	}
	if c.err == nil {
		c.reply, c.err = c.model.Complete(ctx, c.attempt.member.team.root.id, req, relay)
	}
	c.latency = time.Since(began) - c.reply.Queued
	c.reply.Usage = c.reservation.Usage(c.reply, c.err)
	switch {
	case c.err == nil:
		var last chat.Delta
		c.reply, last, c.unread = textCalls.Finish(c.reply)
		if emit != nil && (last.Text != "" || len(last.Calls) > 0) {
			c.err = emit(c.model.Name, last)
		}
	case s.lifetime.Err() != nil:
		c.err = errAway
	case c.alive.Err() != nil:
		c.err = refusal(ErrAttemptEnded.Error())
	}
}

// settle accounts for a call that was sent, however it went. It reports whether to send it again.
func (c *modelCall) settle(tx *txn) (again bool) {
	again, end := c.judgeServer(tx)
	cost := c.charge(tx)
	c.noteReasoning()
	// Of the failures that it waits out for free, only the first is worth a line.
	if !again || c.failures == 0 || c.reply.Usage.TotalTokens > 0 {
		c.recordTurn(tx, cost)
		c.askedAt = tx.now
	}
	switch {
	case again:
		c.failures++
		c.sentAt.Store(nil)
		c.endSending(tx)
		return true
	case end != nil:
		c.err = c.fail(tx, *end)
	case c.err == nil:
		c.recordReply(tx)
		c.stopIfExhausted(tx)
	}
	c.release(tx)
	return false
}

// turnSize is about how many bytes recordTurn will store.
func (c *modelCall) turnSize() int {
	size := store.Messages{c.reply.Message}.Size()
	if c.isIteration() {
		size += c.newBytes
	}
	return size
}

// isIteration is false for a call that the server failed. One that the agent hung up on does count.
func (c *modelCall) isIteration() bool { return !errors.As(c.err, new(*chat.Error)) }

// recordTurn adds the call to the transcript, and to the attempt's progress.
func (c *modelCall) recordTurn(tx *txn, cost money.Amount) {
	a := c.attempt
	turn := store.Turn{
		AttemptID: a.AttemptID, At: tx.now, Model: c.model.Name, Reply: c.reply.Message, Usage: c.reply.Usage,
		Cost: cost, LatencyMS: c.latency.Milliseconds(), QueuedMS: (tx.now.Sub(c.askedAt) - c.latency).Milliseconds(),
	}
	if c.err != nil {
		turn.Error = c.err.Error()
	}
	if c.isIteration() {
		a.Calls++
		tx.save(a.member.team, &a.Attempt)
		turn.Sent = c.asked.Record()
	}
	tx.write(a.member.team, turn)
	c.noteReply(tx, c.reply, cmp.Or(c.err, c.unread))
}

// noteReply stores what was wrong with the call, since the agent may end on it while no daemon runs.
func (c *modelCall) noteReply(tx *txn, reply chat.Reply, err error) {
	a := c.attempt
	if last := a.conversation.NoteReply(c.asked, reply, err, a.LastCall); last != a.LastCall {
		a.LastCall = last
		tx.save(a.member.team, &a.Attempt)
	}
}

// recordReply carries the conversation on from a call that succeeded.
func (c *modelCall) recordReply(tx *txn) {
	a := c.attempt
	a.conversation.Advance(c.asked, c.reply)
	if c.asked.InMainThread() {
		c.markSteersRead(tx)
		a.Feedback = nil // the transcript has it now
	}
	tx.ledger.Answered(c.reservation, c.usage())
	use := store.ModelUse{Model: c.model.Name, Kind: a.modelCalls.taskKind, Calls: 1, LatencyMS: c.latency.Milliseconds()}
	tx.write(a.member.team, use)
}

// release gives back all that the call holds.
func (c *modelCall) release(tx *txn) {
	c.endSending(tx)
	if !c.joined() {
		return
	}
	a := c.attempt
	c.leaveServer(tx)
	a.conversation.End(c.asked)
	a.modelCalls.inFlight = slices.DeleteFunc(a.modelCalls.inFlight, func(other *modelCall) bool { return other == c })
	a.changed.notify()
	if a.modelCalls.thenYield {
		tx.yield(c.caller)
	}
}

// endSending gives back the call's reservation, and any slot that it took besides its attempt's own.
func (c *modelCall) endSending(tx *txn) {
	tx.ledger.Release(c.reservation)
	if c.sending {
		c.sending = false
		tx.admission.EndCall(c.attempt)
		c.attempt.changed.notify()
	}
}
