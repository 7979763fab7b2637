// Package model knows the models that teammates can use: what each is good
// for, where it runs, which suits a task, and how to ask it for a reply.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

// Model is what was known of a model at one moment. It never changes.
type Model struct {
	Name           string
	Remote         bool
	ContextSize    int // the served window; 0 if unknown
	MaxReplyTokens int
	Vendor         Vendor
	Agentic        config.Agentic
	Problem        string // why its server does not answer, or ""

	backend *backend
	card    *card // nil until its server has answered
}

// Vendor is the layer of a model's card that comes from its server.
type Vendor struct {
	Provider      string   `json:"provider"`
	Family        string   `json:"family,omitempty"`
	Parameters    string   `json:"parameters,omitempty"`
	Quantization  string   `json:"quantization,omitempty"`
	ContextWindow int      `json:"context_window,omitempty"` // as served
	Tasks         []string `json:"tasks,omitempty"`
	License       string   `json:"license,omitempty"`
}

// ParsesEveryCall reports whether m is served by its own maker, so that markup in its text is only text.
func (m *Model) ParsesEveryCall() bool {
	cfg := m.backend.cfg
	return cfg.AtOpenAI() || cfg.BaseURL == "" && (cfg.Provider == config.Anthropic || cfg.Provider == config.Vertex)
}

// Complete waits for one of the model's slots, which trees share fairly, and
// asks it for a reply. Unless emit is nil it gets each piece, in order, on
// another goroutine. After a failure the reply holds what had arrived. The
// error is ctx's, emit's, or a *chat.Error.
func (m *Model) Complete(
	ctx context.Context, tree string, req chat.Request, emit func(chat.Delta) error,
) (chat.Reply, error) {
	req.Model = m.backend.cfg.ModelName
	req.MaxTokens = cmp.Or(max(req.MaxTokens, 0), m.MaxReplyTokens, config.DefaultMaxReplyTokens)
	if emit == nil {
		return m.ask(ctx, tree, req, func(chat.Delta) {})
	}
	pieces := newReplyBuffer()
	reader, askCtx := errgroup.WithContext(ctx)
	reader.Go(func() error { return pieces.deliver(ctx, emit) })
	reply, err := m.ask(askCtx, tree, req, pieces.put)
	pieces.close()
	return reply, cmp.Or(reader.Wait(), err)
}

type onSlotKey struct{}

// OnSlot returns a context under which Complete calls tell once the request has left the queue.
func OnSlot(ctx context.Context, tell func()) context.Context {
	return context.WithValue(ctx, onSlotKey{}, tell)
}

// ask holds a slot for just as long as the server works on req.
func (m *Model) ask(ctx context.Context, tree string, req chat.Request, put func(chat.Delta)) (chat.Reply, error) {
	b := m.backend
	swapper := b.current.Load().swapper()
	slot, queued, err := b.queue.acquire(ctx, tree, swapper != nil)
	if err != nil {
		return chat.Reply{Queued: queued}, err
	}
	if tell, ok := ctx.Value(onSlotKey{}).(func()); ok {
		tell()
	}
	var polling sync.WaitGroup
	defer polling.Wait()
	release := sync.OnceFunc(slot.release)
	defer release()
	markAnswering := sync.OnceFunc(func() {
		if swapper != nil && b.queue.markAnswering() {
			polling.Go(func() { b.queue.pollLoaded(ctx, *swapper) })
		}
	})

	// The cause that ends a call early is kept apart from the provider's
	// error, which is then only its echo.
	callCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stall := newStallWatch(b.cfg, req, abort)
	defer stall.stop()
	if b.thinksUnseen.Load() {
		stall.awaitThought()
	}
	out := newAssembler(req, func(piece chat.Delta) {
		put(piece)
		stall.progress()
		markAnswering()
	})
	out.stall = stall
	out.ended = func() {
		markAnswering()
		release()
		stall.allow(lastBytes)
	}

	var brokeOff bool
	if err = m.confirmLocal(callCtx); err == nil {
		began := time.Now()
		err = b.complete(callCtx, req, m.ContextSize, out)
		brokeOff = abandoned(err, callCtx.Err() != nil, time.Since(began))
	}
	switch {
	case err == nil || errors.Is(err, errFull):
		out.finish()
		err = nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case callCtx.Err() != nil:
		err = context.Cause(callCtx)
	default:
		err = asFailure(err)
	}
	b.noteAnswer(err)
	reply := out.reply()
	if m.Remote && reply.Usage.ReasoningTokens > 0 && reply.Message.Reasoning() == "" {
		b.thinksUnseen.Store(true)
	}
	reply.Queued, reply.Abandoned = queued, brokeOff
	return reply, err
}

func asFailure(err error) *chat.Error {
	if failure, ok := errors.AsType[*chat.Error](err); ok {
		return failure
	}
	failure := unreachable("no reply from the model's server (%v): check that it is running at base_url", err)
	op, ok := errors.AsType[*net.OpError](err)
	failure.Unsent = ok && (op.Op == "dial" || op.Op == "proxyconnect")
	return failure
}

func unreachable(format string, args ...any) *chat.Error {
	return &chat.Error{Status: http.StatusBadGateway, Code: chat.CodeUnreachable, Message: fmt.Sprintf(format, args...)}
}

func rejected(format string, args ...any) *chat.Error {
	return &chat.Error{Status: http.StatusBadRequest, Code: chat.CodeRejected, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *chat.Error {
	return &chat.Error{Status: http.StatusBadRequest, Code: chat.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}

func endedEarly() *chat.Error {
	return unreachable("the model's server ended its reply before it was complete")
}
