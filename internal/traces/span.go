package traces

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"navrad/internal/config"
	"navrad/internal/store"
	"navrad/supervisor/ending"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// span is something that has ended, before it has its place in a trace.
type span struct {
	of        *subject
	isSubject bool // otherwise it is a child of that

	name       string
	kind       trace.SpanKind
	start, end time.Time
	attributes []attribute.KeyValue
	failure    string // its error.type
	model      string // navrad's name for the one that was called
}

// operation returns a span of one of the conventions' operations.
func operation(name string, of *subject, start, end time.Time) span {
	s := span{of: of, name: name, kind: trace.SpanKindInternal, start: start, end: end}
	return s.with(attribute.String("gen_ai.operation.name", name))
}

func (s span) with(attributes ...attribute.KeyValue) span {
	s.attributes = append(s.attributes, attributes...)
	return s
}

// about adds a model's, a tool's or an agent's name to that of the operation.
func (s span) about(name string, attributes ...attribute.KeyValue) span {
	s.name = strings.TrimSpace(s.name + " " + name)
	return s.with(attributes...)
}

// withTotals has names of its own, since a viewer that adds up gen_ai.usage would count each token again.
func (s span) withTotals(tokens int, cost money.Amount) span {
	return s.with(attribute.Int("navra.total.tokens", tokens), attribute.Float64("navra.total.cost", cost.Units()))
}

func (s span) withVerdict(v *taskboard.Verdict) span {
	if v == nil || v.Status == "" {
		return s
	}
	return s.with(attribute.String("navra.check.status", string(v.Status)))
}

func runSpan(of *subject, r *store.Run) span {
	s := operation("invoke_workflow", of, r.State.StartedAt, r.State.EndedAt)
	s.isSubject = true
	if r.State.Status != teamrun.Completed {
		s.failure = string(r.State.Status)
	}
	return s.with(attribute.String("navra.status", string(r.State.Status))).
		withTotals(r.TokensAfter-r.TokensBefore, r.SpentAfter.Cost-r.CostBefore).withVerdict(r.Verdict)
}

func attemptSpan(of *subject, a *store.Attempt) span {
	s := operation("invoke_agent", of, a.QueuedAt, a.EndedAt)
	s.isSubject = true
	if a.State == ending.Failed && !a.PassedOver {
		s.failure = a.Reason
	}
	if a.Reason != "" {
		s = s.with(attribute.String("navra.reason", a.Reason))
	}
	if !a.StartedAt.IsZero() {
		s = s.with(attribute.Int64("navra.queued_ms", a.StartedAt.Sub(a.QueuedAt).Milliseconds()))
	}
	return s.with(
		attribute.String("gen_ai.provider.name", "navrad"),
		attribute.String("navra.status", a.State), attribute.Int("navra.attempt.number", a.Number),
	).withTotals(a.Tokens, a.Cost).withVerdict(a.Verdict)
}

func modelSpan(of *subject, turn *store.Turn) span {
	s := operation("chat", of, turn.At.Add(-time.Duration(turn.LatencyMS)*time.Millisecond), turn.At)
	s.kind, s.model = trace.SpanKindClient, turn.Model
	if turn.Error != "" {
		s.failure = "_OTHER" // the conventions' word for an error that has no class
	}
	u := turn.Usage
	return s.with(
		attribute.Int("gen_ai.usage.input_tokens", u.PromptTokens),
		attribute.Int("gen_ai.usage.output_tokens", u.CompletionTokens),
		attribute.Int("gen_ai.usage.cache_read.input_tokens", u.CachedTokens),
		attribute.Int("gen_ai.usage.cache_creation.input_tokens", u.CacheWriteTokens),
		attribute.Int("gen_ai.usage.reasoning.output_tokens", u.ReasoningTokens),
		attribute.Bool("navra.tokens_estimated", u.Estimated),
		attribute.Float64("navra.cost", turn.Cost.Units()),
		attribute.Int64("navra.queued_ms", turn.QueuedMS),
	)
}

func (s span) withModel(provider, id string) span {
	if provider == config.Vertex {
		provider = "gcp.vertex_ai"
	}
	return s.about(id, attribute.String("gen_ai.provider.name", provider), attribute.String("gen_ai.request.model", id))
}

func toolSpan(of *subject, tool string, start time.Time, failure string) span {
	s := operation("execute_tool", of, start, time.Now())
	s.failure = failure
	if tool == "" {
		return s
	}
	return s.about(tool, attribute.String("gen_ai.tool.name", tool))
}

// checkSpan is of a check on a patch. It has no verdict if it was stopped, or there was nothing to check.
func checkSpan(of *subject, start time.Time, v *taskboard.Verdict) span {
	s := span{of: of, name: "check", start: start, end: time.Now()}
	if v != nil && !v.Passed() {
		s.failure = string(v.Status)
	}
	return s.withVerdict(v)
}

// baselineSpan is of a check before the work, which is often meant to fail.
func baselineSpan(of *subject, start time.Time, v *taskboard.Verdict) span {
	s := span{of: of, name: "check baseline", start: start, end: time.Now()}
	if v.Status == taskboard.CheckError {
		s.failure = string(v.Status)
	}
	return s.withVerdict(v)
}

// mergeSpan is of a patch's time in its run's merge queue. The merge is nil if it was not merged.
func mergeSpan(of *subject, start time.Time, merge *store.Merge) span {
	s := span{of: of, name: "merge", start: start, end: time.Now()}.with(attribute.Bool("navra.merged", merge != nil))
	if merge == nil {
		return s
	}
	return s.withVerdict(merge.Gate)
}
