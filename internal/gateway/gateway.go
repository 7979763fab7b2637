// Package gateway is the daemon's HTTP face, the same for leads and sandboxes:
// /mcp, /v1, /healthz and /metrics. Nothing is served without a live token but
// /healthz, /metrics on loopback, and /ui and the tethers, which have keys of their own.
package gateway

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"navrad/internal/gateway/tools"
	"navrad/internal/metrics"
	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/internal/protocol/limits"
	"navrad/internal/protocol/messages"
	"navrad/internal/protocol/responses"
	"navrad/internal/store/leads"
	"navrad/sandbox"
	"navrad/supervisor"
)

// ioTimeout bounds the reading of a request and each write of an answer, so that
// a peer that stalls holds nothing for long.
const ioTimeout = 30 * time.Second

// Parts is what a Gateway serves.
type Parts struct {
	Leads      leads.Registry
	Supervisor *supervisor.Supervisor
	Dispatcher func() *tools.Dispatcher // as it now stands
	Dashboard  http.Handler             // for /ui, with a login of its own
	Metrics    *metrics.Set
	Version    string
	Log        *zap.Logger
}

// Gateway answers 503 until it is opened, so that it can listen while the
// start-up probe looks for it from inside a sandbox. The zero Gateway is ready to use.
type Gateway struct {
	routes  atomic.Pointer[http.ServeMux]
	tethers atomic.Pointer[http.Handler]
}

// Tether has a remote driver serve its sandboxes, whether or not g is open.
func (g *Gateway) Tether(driver http.Handler) { g.tethers.Store(&driver) }

// Open starts serving p.
func (g *Gateway) Open(p Parts) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", p.health)
	auth := &authenticator{Parts: p, quotas: newQuotas(), audited: rate.NewLimiter(auditedPerSec, 10*auditedPerSec)}
	mux.Handle("/mcp", auth.wrap(limits.MaxValues, auth.batches(new(openCalls).wrap(p.mcp()))))
	for route, serve := range map[string]http.HandlerFunc{
		"POST /v1/chat/completions":        serveModel(p, completions.Read),
		"POST /v1/messages":                serveModel(p, messages.Read),
		"POST /v1/responses":               serveModel(p, responses.Read),
		"POST /v1/messages/count_tokens":   countTokens,
		"GET /v1/models":                   p.listModels,
		"POST /v1" + assignment.ReportPath: p.report,
	} {
		mux.Handle(route, auth.wrap(limits.MaxChatValues, serve))
	}
	mux.Handle("GET /metrics", auth.metrics())
	mux.Handle("/ui/", p.Dashboard)
	g.routes.Store(mux)
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if driver := g.tethers.Load(); driver != nil && strings.HasPrefix(r.URL.Path, sandbox.TetherPath) {
		(*driver).ServeHTTP(w, r)
		return
	}
	if routes := g.routes.Load(); routes != nil {
		serveWithDeadlines(routes, w, r)
		return
	}
	writeError(w, r, &chat.Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Code: chat.CodeBusy,
		Message: "navrad is starting",
	})
}

func invalid(message string) *chat.Error {
	return &chat.Error{Status: http.StatusBadRequest, Code: chat.CodeInvalid, Message: message}
}

func writeError(w http.ResponseWriter, r *http.Request, e *chat.Error) {
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((e.RetryAfter+time.Second-1)/time.Second)))
	}
	if e.Final() {
		w.Header().Set("X-Should-Retry", "false") // which Anthropic's SDKs and OpenAI's heed
	}
	writeJSON(w, e.Status, errorBody(r, e))
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the peer has gone
}
