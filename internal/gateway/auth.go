package gateway

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/connlimit"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/supervisor"
	"navrad/token"
)

type callerKey struct{}

// callerOf returns who sent a request that has passed the authenticator.
func callerOf(ctx context.Context) supervisor.Caller {
	caller, _ := ctx.Value(callerKey{}).(supervisor.Caller) // the zero Caller is granted nothing
	return caller
}

// auditedPerSec bounds the refused requests that are logged and audited, since
// making one takes no token. All are counted.
const auditedPerSec = 10

// authenticator lets through only requests with a live token and a body of legal size,
// and a teammate's only at its pace and within its quota.
type authenticator struct {
	Parts
	quotas  *quotas
	audited *rate.Limiter
}

// wrap guards next, whose requests may hold so many JSON values.
func (a *authenticator) wrap(maxValues int, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, refusal := a.authenticate(r)
		r = r.WithContext(context.WithValue(r.Context(), callerKey{}, caller))
		switch {
		case refusal != nil:
		case caller.Claims.Team != "":
			connlimit.Claim(r, caller.Claims.ID)
			refusal = a.serveTeammate(w, r, maxValues, next)
		default:
			connlimit.Exempt(r)
			_, refusal = readBody(w, r, maxValues)
			if refusal == nil {
				next.ServeHTTP(w, r)
			}
		}
		if refusal != nil && r.Context().Err() == nil {
			a.refuse(w, r, caller, refusal)
		}
	})
}

// serveTeammate returns why it has not passed the request to next, unless its peer has gone.
func (a *authenticator) serveTeammate(
	w http.ResponseWriter, r *http.Request, maxValues int, next http.Handler,
) *chat.Error {
	ctx, caller := r.Context(), callerOf(r.Context())
	quota, leave, refusal := a.quotas.enter(caller.Claims.ID)
	if refusal != nil {
		return refusal
	}
	defer leave()
	declared := r.ContentLength
	if declared < 0 {
		declared = smallBytes
	}
	if caller.Pace(ctx) != nil || caller.PaceBytes(ctx, declared) != nil {
		return nil
	}
	weight, release, refusal := quota.read(w, r, maxValues)
	defer release()
	caller.ChargeBytes(weight - declared) // to wait here would be to hold its room for nothing
	if refusal != nil {
		return refusal
	}
	endTurn, err := quota.takeTurn(ctx, weight)
	if err != nil {
		return nil
	}
	defer endTurn()
	limited := &quotaWriter{ResponseWriter: w, quota: quota}
	next.ServeHTTP(limited, r.WithContext(context.WithValue(ctx, turnKey{}, endTurn)))
	if limited.dropped {
		panic(http.ErrAbortHandler)
	}
	return nil
}

type turnKey struct{}

// endTurn is for a handler that has decoded its request, and will now wait.
func endTurn(ctx context.Context) {
	if end, ok := ctx.Value(turnKey{}).(func()); ok {
		end()
	}
}

func (a *authenticator) refuse(w http.ResponseWriter, r *http.Request, caller supervisor.Caller, why *chat.Error) {
	a.Metrics.Refusals.WithLabelValues("request").Inc()
	if a.audited.Allow() && a.Leads.Store.Err() == nil {
		a.Log.Info("request refused", zap.String("path", r.URL.Path), zap.String("why", why.Message))
		a.Leads.Store.Write(store.Event{
			At: time.Now(), Kind: "request.refused", Team: caller.Claims.Team,
			Actor: caller.Claims.Subject, Object: r.URL.Path, Detail: why.Message,
		})
	}
	if why.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="navrad"`)
	}
	writeError(w, r, why)
}

// metrics serves any peer on loopback, and otherwise a lead. A sandbox's socket is neither.
func (a *authenticator) metrics() http.Handler {
	serve := a.Metrics.Handler()
	forLeads := a.wrap(limits.MaxValues, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if caller := callerOf(r.Context()); caller.Claims.Team != "" {
			a.refuse(w, r, caller, &chat.Error{
				Status: http.StatusForbidden, Code: chat.CodeRefused, Message: "metrics need a lead's token",
			})
			return
		}
		serve.ServeHTTP(w, r)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && peer.Addr().IsLoopback() {
			serve.ServeHTTP(w, r)
			return
		}
		forLeads.ServeHTTP(w, r)
	})
}

func (p Parts) authenticate(r *http.Request) (caller supervisor.Caller, refusal *chat.Error) {
	refuse := func(status int, why string) (supervisor.Caller, *chat.Error) {
		return supervisor.Caller{}, &chat.Error{Status: status, Code: chat.CodeRefused, Message: why}
	}
	if origin := r.Header.Get("Origin"); origin != "" && !config.IsLoopback(origin) {
		return refuse(http.StatusForbidden, "web pages may call navrad only from localhost")
	}
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		text = r.Header.Get("X-Api-Key") // as Anthropic's clients send it
	}
	if text == "" {
		return refuse(http.StatusUnauthorized,
			"no token: send the header Authorization: Bearer TOKEN, with a token from navrad token create")
	}
	claims, err := p.Leads.Verify(strings.TrimSpace(text))
	if err == nil {
		caller, err = p.Supervisor.Identify(claims)
	}
	switch {
	case err == nil:
		return caller, nil
	case errors.Is(err, token.ErrInvalid), errors.Is(err, token.ErrExpired), errors.Is(err, leads.ErrRevoked):
		return refuse(http.StatusUnauthorized, err.Error()+"; the operator makes lead tokens with navrad token create")
	case errors.Is(err, supervisor.ErrAttemptEnded):
		return refuse(http.StatusUnauthorized, err.Error())
	}
	return caller, &chat.Error{
		Status: http.StatusServiceUnavailable, Code: chat.CodeBusy,
		Message: "the token could not be checked: " + err.Error(),
	}
}
