// Package gateway is the daemon's HTTP face, the same for leads and sandboxes:
// /mcp, /v1/chat/completions and /healthz. Nothing but /healthz is served
// without a live token.
package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"navrad/internal/chat"
	"navrad/internal/leads"
	"navrad/internal/limits"
	"navrad/internal/tools"
	"navrad/supervisor"
	"navrad/token"
)

// ioTimeout bounds the reading of a request and each write to a stream, so that
// a peer that stalls holds nothing for long.
const ioTimeout = 30 * time.Second

// Parts is what a Gateway serves.
type Parts struct {
	Leads      leads.Registry
	Supervisor *supervisor.Supervisor
	Door       *tools.Door
	Version    string
	Log        *zap.Logger
}

// Gateway answers 503 until it is opened, so that it can listen while the
// start-up probe looks for it from inside a sandbox. The zero Gateway is ready to use.
type Gateway struct {
	routes atomic.Pointer[http.ServeMux]
}

// Open starts serving p.
func (g *Gateway) Open(p Parts) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	busy := new(inFlight)
	mux.Handle("/mcp", p.guard(busy, p.mcp()))
	mux.Handle("POST /v1/chat/completions", p.guard(busy, http.HandlerFunc(p.complete)))
	g.routes.Store(mux)
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if routes := g.routes.Load(); routes != nil {
		routes.ServeHTTP(w, r)
		return
	}
	writeError(w, &chat.Error{Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Code: chat.CodeBusy, Message: "navrad is starting"})
}

type callerKey struct{}

// callerOf returns who sent a request that has passed guard.
func callerOf(ctx context.Context) supervisor.Caller {
	caller, _ := ctx.Value(callerKey{}).(supervisor.Caller) // the zero Caller is granted nothing
	return caller
}

// guard lets through only requests with a live token and a body of legal size.
func (p Parts) guard(busy *inFlight, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, refusal := p.authenticate(r)
		if refusal == nil && caller.Claims.Team != "" {
			refusal = busy.enter(caller.Claims.ID)
			defer busy.leave(caller.Claims.ID)
		}
		if refusal == nil {
			refusal = readBody(w, r)
		}
		if refusal != nil {
			p.Log.Info("request refused", zap.String("path", r.URL.Path), zap.String("why", refusal.Message))
			if refusal.Status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", `Bearer realm="navrad"`)
			}
			writeError(w, refusal)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
	})
}

func (p Parts) authenticate(r *http.Request) (caller supervisor.Caller, refusal *chat.Error) {
	refuse := func(status int, why string) (supervisor.Caller, *chat.Error) {
		return supervisor.Caller{}, &chat.Error{Status: status, Code: chat.CodeRefused, Message: why}
	}
	if origin := r.Header.Get("Origin"); origin != "" && !isLoopback(origin) {
		return refuse(http.StatusForbidden, "web pages may call navrad only from localhost")
	}
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refuse(http.StatusUnauthorized, "no token: send the header Authorization: Bearer TOKEN, with a token from navrad token create")
	}
	claims, err := p.Leads.Verify(r.Context(), strings.TrimSpace(text))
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
	return caller, &chat.Error{Status: http.StatusServiceUnavailable, Code: chat.CodeBusy, Message: "the token could not be checked: " + err.Error()}
}

func isLoopback(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || addr.IsLoopback()
}

// readBody replaces r's body with all of it, in memory. Labels depend on this:
// nothing can be added to a request once its sender's label has been looked at.
func readBody(w http.ResponseWriter, r *http.Request) *chat.Error {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(ioTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limits.MaxRequest))
	if errors.As(err, new(*http.MaxBytesError)) {
		message := "the request is over the limit of " + limits.Describe(limits.MaxRequest) + ": send less"
		return &chat.Error{Status: http.StatusRequestEntityTooLarge, Code: chat.CodeInvalid, Message: message}
	} else if err != nil {
		return invalid("read the request: " + err.Error())
	}
	_ = control.SetReadDeadline(time.Time{}) // or it would end a long wait
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

func invalid(message string) *chat.Error {
	return &chat.Error{Status: http.StatusBadRequest, Code: chat.CodeInvalid, Message: message}
}

func writeError(w http.ResponseWriter, e *chat.Error) {
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((e.RetryAfter+time.Second-1)/time.Second)))
	}
	writeJSON(w, e.Status, errorBody{e})
}

type errorBody struct {
	Error *chat.Error `json:"error"`
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the peer has gone
}
