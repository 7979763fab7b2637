// Package relay is the first process of an outside agent's sandbox. It listens on the sandbox's loopback, and
// passes the program's requests to the gateway with the token, which no other process there ever sees.
package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
	"navrad/sandbox"
)

// Gateway is the way to the daemon.
type Gateway struct {
	URL       *url.URL          // with no path
	Transport http.RoundTripper // adds the token
}

// relay is one run of a program.
type relay struct {
	program  assignment.Program
	refusals refusals
	called   chan struct{} // closed by the first model call
	reports  chan assignment.Report
}

// Serve serves a program and its launcher on l, which it closes, until there is a report or ctx ends.
func Serve(ctx context.Context, l net.Listener, gateway Gateway, p assignment.Program) (assignment.Report, error) {
	r := &relay{program: p, called: make(chan struct{}), reports: make(chan assignment.Report, 1)}
	r.refusals.onTooMany = func(why string) { r.finish(assignment.Report{Reason: assignment.ModelRefused, Cause: why}) }
	quiet := log.New(io.Discard, "", 0) // the program is told of each failure
	proxy := &httputil.ReverseProxy{
		Rewrite: func(req *httputil.ProxyRequest) {
			req.SetURL(gateway.URL)
			for _, name := range []string{"Authorization", "X-Api-Key", "Origin", "Accept-Encoding"} {
				req.Out.Header.Del(name)
			}
		},
		Transport:     &transport{next: gateway.Transport, wholeStreams: p.WholeStreams, refusals: &r.refusals},
		FlushInterval: -1, ErrorLog: quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			status := http.StatusBadGateway
			if errors.As(err, new(*http.MaxBytesError)) {
				status, err = http.StatusRequestEntityTooLarge, errTooLarge
			}
			http.Error(w, err.Error(), status)
		},
	}
	forward := http.MaxBytesHandler(proxy, limits.MaxRequest)
	markCalled := sync.OnceFunc(func() { close(r.called) })

	mux := http.NewServeMux()
	mux.Handle("/mcp", forward)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, req *http.Request) {
		if isModelCall(req) {
			markCalled()
		}
		forward.ServeHTTP(w, req)
	})
	mux.HandleFunc("GET "+assignment.RelayProgram, r.sendProgram)
	mux.HandleFunc("GET "+assignment.RelayCalled, r.awaitCall)
	mux.HandleFunc("POST "+assignment.RelayReport, r.receiveReport)

	server := &http.Server{
		Handler: mux, ErrorLog: quiet, ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, // it has a tether's way to the gateway
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case report := <-r.reports:
		return report, nil
	case err := <-failed:
		return assignment.Report{}, fmt.Errorf("serve %s: %w", p.Name, err)
	case <-ctx.Done():
		return assignment.Report{}, context.Cause(ctx)
	}
}

var errTooLarge = errors.New("the request is over the limit of " + limits.Describe(limits.MaxRequest) + ": send less")

func (r *relay) sendProgram(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(r.program) // or else the launcher fails
}

func (r *relay) awaitCall(_ http.ResponseWriter, req *http.Request) {
	select {
	case <-r.called:
	case <-req.Context().Done():
	}
}

func (r *relay) receiveReport(w http.ResponseWriter, req *http.Request) {
	var report assignment.Report
	if err := json.NewDecoder(io.LimitReader(req.Body, sandbox.MaxStdout)).Decode(&report); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// Some programs exit 0 whatever has happened. One whose results are known has said more than that.
	if refusal := r.refusals.latest(); refusal != "" && report.Reason == "" && len(r.program.Results) == 0 {
		report.Reason, report.Cause = assignment.ModelRefused, refusal
	}
	w.Header().Set("Content-Length", "0")
	_ = http.NewResponseController(w).Flush() // before the server closes
	r.finish(report)
}

// finish takes the first report.
func (r *relay) finish(report assignment.Report) {
	select {
	case r.reports <- report:
	default:
	}
}
