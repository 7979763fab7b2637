// Package leads issues, lists and revokes lead tokens. It works on the state
// folder alone, so it serves the command line whether or not the daemon is up.
package leads

import (
	"context"
	"errors"
	"fmt"
	"time"

	"navrad/internal/limits"
	"navrad/internal/store"
	"navrad/token"
)

// ErrRevoked means that a token, or the lead token that it descends from, was revoked.
var ErrRevoked = errors.New("the token has been revoked")

// Operator is the ID and name of the lead of the operator's own teams. No token
// is ever issued for it, so there is none to revoke.
const Operator = "operator"

// Registry is the lead tokens of one state folder.
type Registry struct {
	Key   *token.Key
	Store *store.Store
}

// Create issues a lead token with the subject, clearance, quota and expiry of want.
func (r Registry) Create(ctx context.Context, want token.Claims) (string, error) {
	if err := limits.Name("the token's name", want.Subject); err != nil {
		return "", err
	}
	root := r.Key.Root()
	want.ID, want.Grant, want.IssuedAt = token.NewID(), root.Grant, time.Now().UTC().Truncate(time.Second)
	claims, err := root.Delegate(want)
	if err != nil {
		return "", err
	}
	commit := r.Store.Write(store.Lead{Claims: claims}, event("token.created", claims))
	if err := r.Store.Wait(ctx, commit); err != nil {
		return "", err
	}
	return r.Key.Sign(claims)
}

// Revoke ends the lead token with the given ID or text, or all with the given
// name, and returns them. Revoking twice is harmless.
func (r Registry) Revoke(ctx context.Context, which string) ([]store.Lead, error) {
	if claims, _ := r.Key.Verify(which); claims.ID != "" {
		which = claims.ID
	}
	all, err := r.Store.Leads(ctx)
	if err != nil {
		return nil, err
	}
	var revoked []store.Lead
	var records []store.Record
	for _, lead := range all {
		if lead.ID != which && lead.Subject != which {
			continue
		}
		if lead.RevokedAt.IsZero() {
			lead.RevokedAt = time.Now().UTC().Truncate(time.Second)
			records = append(records, store.Revocation{Lead: lead.ID, At: lead.RevokedAt}, event("token.revoked", lead.Claims))
		}
		revoked = append(revoked, lead)
	}
	if revoked == nil {
		return nil, errors.New("no lead token has that name or id: see navrad token list")
	}
	return revoked, r.Store.Wait(ctx, r.Store.Write(records...))
}

// Verify returns the claims of a genuine token whose lead is in good standing.
// With token.ErrExpired or ErrRevoked it returns them too, for display only.
func (r Registry) Verify(ctx context.Context, text string) (token.Claims, error) {
	claims, err := r.Key.Verify(text)
	if err != nil {
		return claims, err
	}
	if claims.Team != "" && claims.Lead() == Operator {
		return claims, nil
	}
	lead, err := r.Store.Lead(ctx, claims.Lead())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return token.Claims{}, token.ErrInvalid
	case err != nil:
		return token.Claims{}, err
	case !lead.RevokedAt.IsZero():
		return claims, ErrRevoked
	}
	return claims, nil
}

func event(kind string, c token.Claims) store.Event {
	return store.Event{
		At: time.Now(), Kind: kind, Actor: Operator, Object: c.Subject,
		Detail: fmt.Sprintf("id %s, clearance %s", c.ID, c.Clearance),
	}
}
