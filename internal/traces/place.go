package traces

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"navrad/ifc"
	"navrad/internal/store"
)

// subject is a run or an attempt: the two kinds of span that have others within them.
type subject struct {
	run     int // 0 for an attempt
	attempt store.AttemptID
	place   *place // once it is known; only Tracer.work uses it
}

// place is where a subject's span stands in its trace, and who it is about. It is worked out
// from stored records alone, so the next daemon carries on the same trace.
type place struct {
	self, parent trace.SpanContext // the root of a trace has no parent
	name         string            // "" unless it is Public
	attributes   []attribute.KeyValue
}

func (t *Tracer) placeOf(ctx context.Context, s *subject) (*place, error) {
	if s.place != nil {
		return s.place, nil
	}
	db := t.opts.Store
	_ = db.Wait(ctx, db.LastCommit()) // with the disk failing, the records may be there all the same
	var err error
	if s.run != 0 {
		s.place, err = t.placeOfRun(ctx, s.run)
	} else {
		s.place, err = t.placeOfAttempt(ctx, s.attempt)
	}
	return s.place, err
}

func (t *Tracer) placeOfRun(ctx context.Context, id int) (*place, error) {
	run, _, err := t.opts.Store.RunWithin(ctx, id, 0)
	if err != nil {
		return nil, err
	}
	team, err := t.opts.Store.TeamOfRun(ctx, run)
	if err != nil {
		return nil, err
	}
	parent, err := t.leadOf(ctx, team)
	if err != nil {
		return nil, err
	}
	p := t.placeUnder(parent, team, fmt.Sprint("run ", id))
	p.attributes = append(p.attributes, attribute.String("navra.run.id", fmt.Sprint("run-", id)))
	if team.Origin.Confidentiality == ifc.Public {
		p.name = team.Name
		p.attributes = append(p.attributes, attribute.String("gen_ai.workflow.name", p.name))
	}
	return p, nil
}

func (t *Tracer) placeOfAttempt(ctx context.Context, id store.AttemptID) (*place, error) {
	attempt, err := t.opts.Store.Attempt(ctx, id)
	if err != nil {
		return nil, err
	}
	member, team, err := t.opts.Store.MemberWithTeam(ctx, id.Member)
	if err != nil {
		return nil, err
	}
	var parent *place
	if run := runOf(attempt.Job); run != 0 {
		parent, err = t.placeOfRun(ctx, run)
	} else {
		parent, err = t.leadOf(ctx, team)
	}
	if err != nil {
		return nil, err
	}
	p := t.placeUnder(parent, team, fmt.Sprint("attempt ", id.Member, id.Number))
	p.attributes = append(p.attributes, attribute.String("gen_ai.agent.id", fmt.Sprint("member-", id.Member)))
	if member.Origin.Confidentiality == ifc.Public {
		p.name = member.Name
		p.attributes = append(p.attributes, attribute.String("gen_ai.agent.name", p.name))
	}
	return p, nil
}

// runOf returns the run that a stored job is of, or 0.
func runOf(job string) (run int) {
	if _, err := fmt.Sscanf(job, "run-%d/", &run); err != nil {
		return 0
	}
	return run
}

// leadOf returns the place of the attempt that made a subteam, and nil for a root team.
func (t *Tracer) leadOf(ctx context.Context, team store.Team) (*place, error) {
	if team.LeadAttempt == 0 {
		return nil, nil
	}
	return t.placeOfAttempt(ctx, store.AttemptID{Member: team.LeadMember, Number: team.LeadAttempt})
}

// placeUnder returns the place of what has a key within a team. With no parent it begins a trace.
func (t *Tracer) placeUnder(parent *place, team store.Team, key string) *place {
	// A restored backup uses numbers again, and another daemon has its own.
	sum := sha256.Sum256(fmt.Appendln(nil, t.opts.Store.Instance(), team.CreatedAt.UTC().Format(time.RFC3339Nano), key))
	self := trace.SpanID(sum[16:24])
	p := &place{attributes: []attribute.KeyValue{attribute.String("navra.team.id", fmt.Sprint("team-", team.ID))}}
	if parent != nil {
		p.parent, p.self = parent.self, parent.self.WithSpanID(self)
		return p
	}
	// A root ends last, but its children need the sampler's word on it now. A span that never ends is never sent.
	ids := trace.SpanContext{}.WithTraceID(trace.TraceID(sum[:16])).WithSpanID(self)
	_, unsent := t.tracer.Start(withIDs(context.Background(), ids), "")
	p.self = unsent.SpanContext()
	return p
}

func randomIDsIn(parent trace.SpanContext) trace.SpanContext {
	var id trace.SpanID
	rand.Read(id[:])
	return parent.WithSpanID(id)
}

// givenIDs gives a span the IDs that withIDs put into its context.
type givenIDs struct{}

func withIDs(ctx context.Context, ids trace.SpanContext) context.Context {
	return context.WithValue(ctx, givenIDs{}, ids)
}

func (g givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids, _ := ctx.Value(g).(trace.SpanContext)
	return ids.TraceID(), ids.SpanID()
}

func (g givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}
