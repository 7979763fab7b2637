package admin

import (
	"context"
	"net/http"

	"navrad/internal/leads"
	"navrad/internal/store"
	"navrad/token"
)

// EventPage is the most events in one answer to Events.
const EventPage = 1000

// StateVerb is a Verb that needs only the state folder. With the daemon down,
// whoever can open the folder may Do it there.
type StateVerb[In, Out any] struct {
	Verb[In, Out]
	Do func(leads.Registry, context.Context, In) (Out, error)
}

// Verdict is what a genuine token says, and why it no longer works, if so.
type Verdict struct {
	Claims  token.Claims
	Problem string
}

// EventQuery asks for the events of one team, or of all, that follow a seq.
type EventQuery struct {
	Team  string
	After int64
}

// The verbs on tokens, keys and the audit log.
var (
	CreateToken  = stateVerb("/token/create", leads.Registry.Create)
	RevokeToken  = stateVerb("/token/revoke", leads.Registry.Revoke)
	ReissueToken = stateVerb("/token/reissue", leads.Registry.Reissue)
	ListTokens   = stateVerb("/token/list", func(r leads.Registry, ctx context.Context, _ struct{}) ([]store.Lead, error) {
		return r.Store.Leads(ctx)
	})
	InspectToken = stateVerb("/token/inspect", func(r leads.Registry, _ context.Context, text string) (Verdict, error) {
		claims, err := r.Verify(text)
		if err != nil && claims.ID != "" {
			return Verdict{claims, err.Error()}, nil
		}
		return Verdict{Claims: claims}, err
	})

	RotateKey  = stateVerb("/key/rotate", leads.Registry.RotateKey)
	RetireKeys = stateVerb("/key/retire", func(r leads.Registry, ctx context.Context, _ struct{}) (leads.KeyChange, error) {
		return r.RetireKeys(ctx)
	})
	ListKeys = stateVerb("/key/list", func(r leads.Registry, _ context.Context, _ struct{}) ([]token.KeyVersion, error) {
		return r.Key.Versions(), nil
	})

	Events = stateVerb("/events", func(r leads.Registry, ctx context.Context, q EventQuery) ([]store.Event, error) {
		return r.Store.Events(ctx, q.Team, q.After, EventPage)
	})
)

func stateVerb[In, Out any](path string, do func(leads.Registry, context.Context, In) (Out, error)) StateVerb[In, Out] {
	return StateVerb[In, Out]{Verb[In, Out](path), do}
}

func serveTokens(mux *http.ServeMux, registry leads.Registry) {
	CreateToken.serveOn(mux, registry)
	RevokeToken.serveOn(mux, registry)
	ReissueToken.serveOn(mux, registry)
	ListTokens.serveOn(mux, registry)
	InspectToken.serveOn(mux, registry)
	RotateKey.serveOn(mux, registry)
	RetireKeys.serveOn(mux, registry)
	ListKeys.serveOn(mux, registry)
	Events.serveOn(mux, registry)
}

func (v StateVerb[In, Out]) serveOn(mux *http.ServeMux, registry leads.Registry) {
	v.serve(mux, func(ctx context.Context, in In) (Out, error) { return v.Do(registry, ctx, in) })
}
