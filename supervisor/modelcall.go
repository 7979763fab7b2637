package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/supervisor/budget"
	"navrad/supervisor/conversation"
	"navrad/supervisor/ending"
	"navrad/supervisor/outage"
)

// minWindowLeft is the least room for a reply that makes a call worth sending.
const minWindowLeft = 64

// maxCallsInFlight is how many model calls one attempt may have at once. Further ones wait. Each
// that is sent beside another needs a slot too, which stands for one request at a model's server.
const maxCallsInFlight = 8

// modelCalls is what an attempt's calls have in common, apart from their conversation.
type modelCalls struct {
	model    *model.Model
	noModel  error          // why it has none, if it was adopted
	taskKind string         // for the model's statistics
	inFlight []*modelCall   // also those that wait for a slot or for tokens
	awaited  *outage.Server // that it waits for, or last did

	thenYield bool // its teammate began to wait for others while some were in flight
}

// busy reports whether a call is under way.
func (calls *modelCalls) busy() bool { return len(calls.inFlight) > 0 }

// modelCall is one request on its way through the gateway. It is admitted (modeladmit.go), and sent
// and settled (modelsend.go), and all that again if it is to wait for its server (modelwait.go).
type modelCall struct {
	caller      Caller
	attempt     *attempt
	asked       *conversation.Request // what the agent sent
	request     chat.Request          // with the model's reasoning, and the attempt's steers
	estimate    int                   // of its prompt, in tokens
	reservation *budget.Reservation
	turn        *outage.Call
	failures    int // after which it waited

	// These are first set by admit.
	askedAt  time.Time // when it joined its conversation
	keptBack bool      // by its server's outage
	sending  bool      // it counts against the slots
	newBytes int       // of the request, what the transcript lacks
	steers   int       // how many of the attempt's are in the request
	model    *model.Model
	alive    context.Context // ends when the caller's token dies
	probing  bool            // other calls wait to hear how it goes
	pending  chat.Usage      // what a crash would leave to be charged

	// These are set by send, outside the lock.
	sentAt   atomic.Pointer[time.Time] // when it got its turn at the model
	latency  time.Duration
	reply    chat.Reply
	err      error
	unread   error      // why a reply that came whole is no answer, though it calls no tool
	tested   chat.Usage // of the test request, if one went first
	streamed bool       // some of the reply has reached the agent
}

func newModelCall(caller Caller, req chat.Request) *modelCall {
	a, asked := caller.attempt, req.Messages
	req.Messages = a.conversation.Reasoning.Restore(asked)
	return &modelCall{
		caller: caller, attempt: a, asked: conversation.NewRequest(asked, req), request: req, estimate: req.Estimate(),
		reservation: budget.NewReservation(a.conversation.Spender(), req, a.changed.notify),
		turn:        outage.NewCall(a.changed.notify),
	}
}

// setMessages changes what the call is to send.
func (c *modelCall) setMessages(tx *txn, messages []chat.Message) {
	a := c.attempt
	c.request.Messages = a.conversation.Reasoning.Restore(messages)
	tx.ledger.LeaveLine(c.reservation)
	c.reservation = budget.NewReservation(a.conversation.SpenderOf(c.asked), c.request, a.changed.notify)
	c.estimate = c.request.Estimate()
}

// Completion is a reply and the model that gave it.
type Completion struct {
	Model string
	chat.Reply
}

// Complete passes a teammate's request to its model. This is the step between
// iterations, where signals, slots, locality and budgets are all enforced, so
// it may block for as long as the attempt lives. Unless ctx has ended, the
// error is emit's or a *chat.Error.
func (s *Supervisor) Complete(
	ctx context.Context, caller Caller, req chat.Request, emit func(model string, d chat.Delta) error,
) (Completion, error) {
	if caller.attempt == nil {
		const why = "a lead token has no model: only teammates call /v1, so send the work with team_message"
		return Completion{}, s.refuse(caller, refusal(why))
	}
	s.awaitConversation(ctx, caller)
	call := newModelCall(caller, req)
	for {
		if err := s.await(ctx, &call.attempt.changed, call.admit); err != nil {
			s.apply(call.release)
			if ctx.Err() != nil {
				return Completion{}, err
			}
			return Completion{}, s.refuse(caller, err)
		}
		call.send(ctx, s, emit)
		var again bool
		queued := s.pace(caller.quota, call.turnSize())
		commit := s.apply(func(tx *txn) { again = call.settle(tx) })
		queued()
		if again {
			continue
		}

		// The reply ends once its cost is on disk. With the disk failing, the budget still holds in memory.
		_ = s.opts.Store.Wait(ctx, commit)
		return Completion{Model: call.model.Name, Reply: call.reply}, call.err
	}
}

// awaitConversation waits while the caller's attempt is being adopted. Until then its model's
// reasoning is only on disk, and a request would go without it. Any failure is left for admit to meet.
func (s *Supervisor) awaitConversation(ctx context.Context, caller Caller) {
	a := caller.attempt
	_ = s.await(ctx, &a.changed, func(tx *txn) (bool, error) {
		return a.modelCalls.model != nil || a.modelCalls.noModel != nil, tx.checkStanding(caller)
	})
}

// PinnedModel is the model that a caller's requests go to.
type PinnedModel struct {
	Name        string // "" if it has none, as a lead has not
	ContextSize int    // 0 if unknown
}

// ModelOf returns the model that caller's next request would go to, unless a label moves it.
func (s *Supervisor) ModelOf(caller Caller) (pinned PinnedModel) {
	s.apply(func(*txn) {
		if a := caller.attempt; a != nil && a.modelCalls.model != nil {
			pinned = PinnedModel{Name: a.modelCalls.model.Name, ContextSize: a.modelCalls.model.ContextSize}
		}
	})
	return pinned
}

// refuse counts and audits a call that never reached a model.
func (s *Supervisor) refuse(c Caller, why error) error {
	s.opts.Metrics.Refusals.WithLabelValues("model").Inc()
	if s.opts.Store.Err() == nil {
		s.opts.Store.Write(store.Event{
			At: time.Now(), Kind: "model.refused", Team: c.Claims.Team, Actor: c.Claims.Subject, Detail: why.Error(),
		})
	}
	return why
}

var errAway = &chat.Error{Status: http.StatusServiceUnavailable, Code: chat.CodeBusy, Message: ErrClosing.Error()}

func refusal(message string) *chat.Error {
	return &chat.Error{Status: http.StatusForbidden, Code: chat.CodeRefused, Message: message}
}

// maxReply is the longest reply that the settings and the model's window allow.
func (c *modelCall) maxReply() (int, error) {
	m := c.model
	most := cmp.Or(m.MaxReplyTokens, config.DefaultMaxReplyTokens)
	for _, asked := range []int{c.attempt.member.MaxTokens, c.request.MaxTokens} {
		if asked > 0 {
			most = min(most, asked)
		}
	}
	if m.ContextSize == 0 {
		return most, nil
	}
	left := m.ContextSize - c.estimate
	if left < minWindowLeft {
		fix := "shorten it"
		if c.attempt.agent() != "" && c.attempt.Calls == 0 {
			fix = "that is only the agent's first, so give it a model with a larger context_size"
		}
		return 0, &chat.Error{
			Status: http.StatusBadRequest, Code: chat.CodeOverflow, ContextSize: m.ContextSize,
			Message: fmt.Sprintf("the prompt, of about %d tokens, does not fit the %d that %s serves: %s",
				c.estimate, m.ContextSize, m.Name, fix),
		}
	}
	return min(most, left), nil
}

// fail stops the attempt, and returns what to tell its agent.
func (c *modelCall) fail(tx *txn, e ending.Ending) error {
	tx.stop(c.attempt, e)
	return refusal(cmp.Or(e.Why, e.Reason))
}

// timing is how the call has spent its time so far.
func (c *modelCall) timing(now time.Time) store.Timing {
	sentAt := *cmp.Or(c.sentAt.Load(), &now)
	return store.Timing{
		At: now, QueuedMS: sentAt.Sub(c.askedAt).Milliseconds(), LatencyMS: now.Sub(sentAt).Milliseconds(),
	}
}
