// Package admin carries the operator's verbs over a unix socket. Whoever can
// open the socket is the operator: it takes no token, and no sandbox sees it.
package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"syscall"

	"navrad/internal/store"
	"navrad/internal/tools"
	"navrad/internal/unixsock"
	"navrad/supervisor"
)

// ErrDown means that no daemon is listening.
var ErrDown = errors.New("navrad is not running with this config: start it with navrad serve")

// Verb is an operator's request of type In, answered with an Out.
type Verb[In, Out any] string

// The verbs.
const (
	Inspect    Verb[supervisor.Target, supervisor.Inspection] = "/inspect"
	Transcript Verb[supervisor.Target, []store.Turn]          = "/transcript"
	Release    Verb[supervisor.Target, supervisor.Target]     = "/release"
	Retire     Verb[string, struct{}]                         = "/retire" // a revoked lead token's ID

	Transient Verb[struct{}, bool]                               = "/transient" // whether the daemon lives for one job
	Launch    Verb[tools.Order, supervisor.Flow]                 = "/launch"
	Watch     Verb[supervisor.WatchRequest, supervisor.Sighting] = "/watch"
	Pending   Verb[struct{}, []supervisor.Pending]               = "/pending"
	Decide    Verb[supervisor.Decision, supervisor.Pending]      = "/decide"
	Stop      Verb[string, supervisor.Closure]                   = "/stop" // a team's ID
	Diff      Verb[store.PatchQuery, supervisor.Diff]            = "/diff"
	Models    Verb[struct{}, []supervisor.ModelCard]             = "/models"
)

// Handler serves the verbs.
func Handler(sup *supervisor.Supervisor, door *tools.Door, transient bool) http.Handler {
	mux := http.NewServeMux()
	Inspect.serve(mux, sup.Inspect)
	Transcript.serve(mux, sup.Transcript)
	Release.serve(mux, sup.Release)
	Retire.serve(mux, func(ctx context.Context, lead string) (struct{}, error) { return struct{}{}, sup.Retire(ctx, lead) })
	Transient.serve(mux, func(context.Context, struct{}) (bool, error) { return transient, nil })
	Launch.serve(mux, door.Launch)
	Watch.serve(mux, sup.Watch)
	Pending.serve(mux, func(context.Context, struct{}) ([]supervisor.Pending, error) { return sup.Pending(), nil })
	Decide.serve(mux, sup.Decide)
	Stop.serve(mux, sup.Stop)
	Diff.serve(mux, sup.Diff)
	Models.serve(mux, func(ctx context.Context, _ struct{}) ([]supervisor.ModelCard, error) { return sup.Models(ctx) })
	return mux
}

func (v Verb[In, Out]) serve(mux *http.ServeMux, do func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+string(v), func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = do(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // the peer has gone
	})
}

// Call asks the daemon that listens on socket.
func (v Verb[In, Out]) Call(ctx context.Context, socket string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://navrad"+string(v), bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	req.Close = true
	resp, err := unixsock.Transport(socket).RoundTrip(req)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return out, ErrDown
	case err != nil:
		return out, fmt.Errorf("reach the daemon, which only its own user may: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(resp.Body)
		return out, errors.New(strings.TrimSpace(string(why)))
	}
	err = json.NewDecoder(resp.Body).Decode(&out)
	return out, err
}
