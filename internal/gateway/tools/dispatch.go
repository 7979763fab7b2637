// Package tools holds the daemon's MCP tools. Each is a row of the table in table.go,
// from which Dispatcher.Call decodes, authorises and audits every call. A handler has one
// duty of its own: labelled data goes into its answer only if the Call's Reader admits it.
package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"navrad/internal/config/persona"
	"navrad/internal/config/recipe"
	"navrad/internal/gateway/upstream"
	"navrad/internal/metrics"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/internal/traces"
	"navrad/supervisor"
)

// The arguments that the Dispatcher reads itself.
const (
	teamID         = "team_id"
	idempotencyKey = "idempotency_key"
)

// Parts are what a Dispatcher needs. It audits to the Store.
type Parts struct {
	Supervisor *supervisor.Supervisor
	Store      *store.Store
	Metrics    *metrics.Set
	Personas   *persona.Core
	Recipes    *recipe.Library
	Upstream   *upstream.Set  // nil for none
	Traces     *traces.Tracer // likewise
}

// Dispatcher runs calls of the tools. It is safe for concurrent use.
type Dispatcher struct {
	supervisor     *supervisor.Supervisor
	store          *store.Store
	metrics        *metrics.Set
	traces         *traces.Tracer
	personas       *persona.Core
	recipes        *recipe.Library
	upstream       *upstream.Set
	assumedToExist func(tool string) bool // though it is in no row
	table          []tool                 // the built-in rows
	keys           *keyLocks
}

// New returns a Dispatcher of p's tools.
func New(p Parts) *Dispatcher {
	return (&Dispatcher{
		supervisor: p.Supervisor, store: p.Store, metrics: p.Metrics, upstream: cmp.Or(p.Upstream, new(upstream.Set)),
		assumedToExist: func(string) bool { return false }, keys: new(keyLocks), traces: p.Traces,
	}).With(p.Personas, p.Recipes)
}

// With returns a Dispatcher like d with other personas, flows and teams. Both can be in use at once.
func (d *Dispatcher) With(personas *persona.Core, recipes *recipe.Library) *Dispatcher {
	d = new(*d)
	d.personas, d.recipes = personas, recipes
	d.table = append(d.builtInTools(), d.askTools()...)
	for i := range d.table {
		t := &d.table[i]
		switch t.team {
		case required:
			t.params = slices.Insert(t.params, 0, param{
				name: teamID, Type: "string", Description: "From the call that made the team", required: true,
			})
		case optional:
			t.params = append(t.params, param{name: teamID, Type: "string", Description: "A teammate omits it"})
		}
		t.params = append(t.params, t.overflowParams()...)
		if t.effect == reads && !t.advancesCursor {
			t.repeat = idempotent
		}
		if t.effect == creates {
			t.params = append(t.params, param{
				name: idempotencyKey, Type: "string", Description: "Repeating a call with the same key acts once",
			})
		}
	}
	return d
}

// CheckExists reports whether there is such a tool, for anyone. If not, it audits the call.
func (d *Dispatcher) CheckExists(caller supervisor.Caller, name string) bool {
	_, ok := d.lookup(name)
	if !ok {
		d.audit(store.Event{
			At: time.Now(), Kind: refused, Team: caller.Claims.Team, Actor: caller.Claims.Subject,
			Object: clip.Head(name, 80), Detail: "there is no such tool",
		})
	}
	return ok
}

// The kinds of event that a call makes.
const (
	called  = "tool.called"
	refused = "tool.refused"
)

func (d *Dispatcher) audit(event store.Event) {
	if event.Kind == refused {
		d.metrics.Refusals.WithLabelValues("tool").Inc()
	}
	if d.store.Err() == nil { // or reads would pile up in memory while the disk is full
		d.store.Write(event)
	}
}

// all is the built-in rows, and those of the upstream servers as they now stand.
func (d *Dispatcher) all() []tool {
	all := slices.Clip(d.table)
	for _, u := range d.upstream.Tools() {
		all = append(all, d.upstreamTool(u))
	}
	return all
}

func (d *Dispatcher) names() (names []string) {
	for _, t := range d.all() {
		names = append(names, t.name)
	}
	return names
}

func (d *Dispatcher) lookup(name string) (tool, bool) {
	if at := slices.IndexFunc(d.table, func(t tool) bool { return t.name == name }); at >= 0 {
		return d.table[at], true
	}
	if u, ok := d.upstream.Tool(name); ok {
		return d.upstreamTool(u), true
	}
	return tool{}, false
}

// Request is one call of a tool.
type Request struct {
	Tool       string
	Arguments  any
	ID, Folder string           // see supervisor.Call
	Attach     func(chat.Image) // likewise; what it was given counts only if the call succeeds
	Whole      bool             // the answer is for a program, and never comes in pages
}

// Call runs a tool for caller and returns one JSON object. Its errors are written
// for the caller to read.
func (d *Dispatcher) Call(ctx context.Context, caller supervisor.Caller, req Request) (json.RawMessage, error) {
	event := store.Event{
		At: time.Now(), Kind: called, Team: caller.Claims.Team, Actor: caller.Claims.Subject, Object: req.Tool,
	}
	result, err := d.call(ctx, caller, req, &event)
	if err != nil {
		event.Kind = refused
		event.Detail = clip.Head(err.Error(), 200)
	}
	if errors.As(err, new(*upstream.ToolError)) {
		event.Kind, event.Detail = called, "the server answered with an error" // which is a result
	}
	d.metrics.ToolCalls.WithLabelValues(req.Tool).Inc()
	d.audit(event)
	d.trace(caller, event, err)
	if declined, ok := errors.AsType[refusal](err); ok {
		return encode(declined.result)
	}
	return result, err
}

// trace leaves out a lead's calls, which are part of no attempt.
func (d *Dispatcher) trace(caller supervisor.Caller, event store.Event, err error) {
	attempt, ok := caller.Attempt()
	if !ok || d.traces == nil {
		return
	}
	failure := ""
	if event.Kind == refused {
		failure = "refused"
	} else if err != nil {
		failure = "tool_error"
	}
	t, _ := d.lookup(event.Object)
	d.traces.ToolCall(attempt, t.name, event.At, failure)
}

func (d *Dispatcher) call(
	ctx context.Context, caller supervisor.Caller, req Request, event *store.Event,
) (json.RawMessage, error) {
	t, ok := d.lookup(req.Tool)
	grant := caller.Claims.Grant
	if !ok || !grant.Allows(t.name, t.operation) {
		var names []string
		for _, allowed := range d.Describe(caller.Claims, false) {
			names = append(names, allowed.Name)
		}
		return nil, fmt.Errorf("you were not granted %s: your tools are %s", req.Tool, strings.Join(names, ", "))
	}
	args, err := asObject(req.Arguments)
	if err == nil && t.upstreamSchema == nil {
		args, err = t.params.decode(args)
	}
	echoed := echoesOf(args)
	var result json.RawMessage
	if err == nil {
		result, err = d.run(ctx, caller, req, t, args, event)
	}
	switch {
	case err != nil:
		return nil, echoed.inError(err)
	case t.upstreamSchema != nil:
		return result, nil
	case req.Whole, caller.Claims.Team != "" && args[cursorArg] == nil && args[maxBytesArg] == nil:
		// An agent cuts a result to its own model's window, and keeps its end. It would cut a page too.
		return echoed.inNotes(result), nil
	}
	return t.fit(echoed.inNotes(result), windowOf(args))
}

// run runs a call that is allowed, and whose arguments are decoded.
func (d *Dispatcher) run(
	ctx context.Context, caller supervisor.Caller, req Request, t tool, args map[string]any, event *store.Event,
) (json.RawMessage, error) {
	if t.advancesCursor && windowOf(args).cursor != "" && args["after"] == nil { // it would pass over the next ones
		return nil, errors.New("a cursor is within one message: give after too, as one below that message's seq")
	}
	var team string
	if t.upstreamSchema == nil {
		team, _ = args[teamID].(string)
	}
	call, err := d.supervisor.Begin(ctx, caller, team, t.access)
	if err != nil {
		return nil, err
	}
	if !req.Whole {
		call.MaxAnswer = windowOf(args).size
	}
	call.Attach = req.Attach
	if caller.Claims.Team != "" {
		call.ID = req.ID
	} else {
		call.Folder = req.Folder
	}
	result, err := d.runOnce(ctx, caller, call, t, args)
	event.Team = cmp.Or(call.TeamID(), event.Team)
	if endErr := call.End(ctx); endErr != nil {
		return nil, endErr
	}
	return result, err
}
