package api

import (
	"cmp"
	"time"

	"navrad/internal/store"
)

// The kinds of Span.
const (
	spanQueue = "queue" // for a slot, a sandbox, the model's queue, tokens, or a resume
	spanStart = "start" // until the agent's first request
	spanModel = "model"
	spanTool  = "tool" // all else that the agent does
)

// Spans divides an attempt's time, up to end, by what it was doing.
func Spans(a store.Attempt, calls []store.Timing, end time.Time) (all []Span) {
	reached := a.QueuedAt.UnixMilli()
	until := func(kind string, to int64) {
		to = min(to, end.UnixMilli())
		if to > reached {
			all = append(all, Span{Kind: kind, From: reached, To: to})
			reached = to
		}
	}
	until(spanQueue, cmp.Or(a.StartedAt, end).UnixMilli())
	between := spanStart
	for _, call := range calls {
		replied := call.At.UnixMilli()
		until(between, replied-call.LatencyMS-call.QueuedMS)
		until(spanQueue, replied-call.LatencyMS)
		until(spanModel, replied)
		between = spanTool
	}
	until(between, end.UnixMilli())
	return all
}
