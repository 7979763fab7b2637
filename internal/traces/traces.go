// Package traces sends OpenTelemetry traces of runs, attempts, model calls, tool calls and checks.
// It learns of them from the records that the daemon stores, and no work ever waits for it.
//
// A collector has no clearance. So a span holds numbers, navrad's own words, the names of models and
// tools, and the names of teams and teammates that are Public: never a prompt, a path or an error's text.
package traces

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"navrad/internal/store"
)

const (
	// conventions is the version of the GenAI semantic conventions that spans follow.
	conventions = "https://opentelemetry.io/schemas/1.41.0"

	// maxQueued is how many spans may wait for their place in a trace. More are dropped.
	maxQueued = 4096
)

// Options are a Tracer's parts.
type Options struct {
	Destination Destination
	Store       *store.Store
	Version     string
	Log         *zap.Logger

	// Model returns the provider of a model that navrad offers, and the name that the provider knows it by.
	Model func(name string) (provider, id string)
}

// Tracer is safe for concurrent use. A nil one takes ToolCall, and does nothing.
type Tracer struct {
	opts      Options
	collector *collector
	provider  *sdk.TracerProvider
	tracer    trace.Tracer
	watcher   *watcher

	queue   chan span
	dropped atomic.Int64
	closing chan struct{}
	giveUp  context.CancelFunc // ends every request and query
	working sync.WaitGroup
}

// Start traces all that is stored from now on. Nothing may be written to the store until it returns.
// It does not wait for the collector.
func Start(ctx context.Context, opts Options) (*Tracer, error) {
	t := &Tracer{opts: opts, queue: make(chan span, maxQueued), closing: make(chan struct{})}
	attempts, runs, err := opts.Store.UnderWay(ctx)
	if err != nil {
		return nil, err
	}
	t.watcher = newWatcher(t.enqueue, attempts, runs)
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "navrad"), attribute.String("service.version", opts.Version),
	), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}

	life, giveUp := context.WithCancel(context.Background())
	t.giveUp = giveUp
	t.collector = &collector{Client: opts.Destination.client(), life: life, log: opts.Log}
	exporter, err := otlptrace.New(ctx, t.collector)
	if err != nil {
		giveUp()
		return nil, err
	}
	t.provider = sdk.NewTracerProvider(
		sdk.WithResource(service), sdk.WithIDGenerator(givenIDs{}), sdk.WithBatcher(exporter))
	t.tracer = t.provider.Tracer("navrad", trace.WithSchemaURL(conventions))
	t.working.Go(t.collector.greet)
	t.working.Go(func() { t.work(life) })
	opts.Store.Observe(t.watcher.see)
	return t, nil
}

// ToolCall records a call that a teammate began at start, and that has just ended. The tool must be one that
// exists, or "": any other name is a model's words. A failure is a word of navrad's own, or "".
func (t *Tracer) ToolCall(by store.AttemptID, tool string, start time.Time, failure string) {
	if t != nil {
		t.enqueue(toolSpan(t.watcher.subjectOf(by), tool, start, failure))
	}
}

// Close sends what is left, for at most patience, and not at all if the collector is known not to answer.
func (t *Tracer) Close() {
	if t.collector.unresponsive.Load() {
		t.giveUp()
	}
	defer time.AfterFunc(patience, t.giveUp).Stop()
	close(t.closing)
	t.working.Wait()
}

func (t *Tracer) enqueue(s span) {
	select {
	case t.queue <- s:
	default:
		t.dropped.Add(1)
	}
}

func (t *Tracer) work(life context.Context) {
	for {
		select {
		case s := <-t.queue:
			t.record(life, s)
		case <-t.closing:
			for range len(t.queue) {
				t.record(life, <-t.queue)
			}
			_ = t.provider.Shutdown(context.Background()) // life bounds it, and the collector logs what fails
			t.giveUp()
			if n := t.dropped.Load(); n > 0 {
				t.opts.Log.Warn("some spans were left out of the traces", zap.Int64("spans", n))
			}
			return
		}
	}
}

// record gives s its place in a trace, and hands it to the library.
func (t *Tracer) record(ctx context.Context, s span) {
	at, err := t.placeOf(ctx, s.of)
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			t.dropped.Add(1)
		}
		return
	}
	ids, parent := randomIDsIn(at.self), at.self
	if s.isSubject {
		ids, parent = at.self, at.parent
		s = s.about(at.name, at.attributes...)
	}
	if s.model != "" {
		s = s.withModel(t.opts.Model(s.model))
	}
	_, recorded := t.tracer.Start(withIDs(trace.ContextWithSpanContext(ctx, parent), ids), s.name,
		trace.WithTimestamp(s.start), trace.WithSpanKind(s.kind), trace.WithAttributes(s.attributes...))
	if s.failure != "" {
		recorded.SetAttributes(attribute.String("error.type", s.failure))
		recorded.SetStatus(codes.Error, "")
	}
	recorded.End(trace.WithTimestamp(s.end))
}
