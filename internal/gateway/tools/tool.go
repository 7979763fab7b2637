package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"navrad/supervisor"
)

// tool is one row of the table.
type tool struct {
	name, description string

	operation      string            // needed in the caller's grant beside the name, if set
	access         supervisor.Access // the standing that the caller needs in the team
	team           presence          // of team_id
	given          availability      // to a teammate
	listed         audience
	effect         effect
	repeat         repeat
	advancesCursor bool // it reads, and moves a cursor
	long           overflow
	rest           string // how to get what a page lacks, if not by repeating the call
	handler

	upstreamSchema json.RawMessage // an upstream tool's schema, in place of params
}

type presence int

const (
	absent presence = iota
	optional
	required
)

// availability is when a teammate is given a tool.
type availability int

const (
	onRequest availability = iota
	withRole               // so a holder of every tool is not told of it
	byDefault
	always
)

// audience is who is told of a tool, among those whose grant has it.
type audience int

const (
	toAll       audience = iota
	inCore               // and in the short list too
	toTeammates          // since a lead's call could only be refused
)

// effect is what a call does to the world. Every call taints its caller with
// what it was shown, and whatever it writes is stamped with the caller's label.
type effect int

const (
	reads   effect = iota
	creates        // so it takes an idempotency_key
	mutates        // it can end work or overwrite it
)

// repeat is how a call that an agent sends again, never having had its answer, acts once.
type repeat int

const (
	recorded   repeat = iota // its answer is stored with its effect
	idempotent               // it does no more the second time, or its driver sees to that
	journaled                // its effect is outside the store
)

type handler struct {
	params params
	run    func(context.Context, *supervisor.Call, []byte) (any, error)
}

// handle makes a handler whose arguments are the fields of A.
func handle[A, R any](run func(context.Context, *supervisor.Call, A) (R, error)) handler {
	return handler{
		params: paramsOf(reflect.TypeFor[A]()),
		run: func(ctx context.Context, call *supervisor.Call, encoded []byte) (any, error) {
			var args A
			if err := json.Unmarshal(encoded, &args); err != nil {
				return nil, err
			}
			return run(ctx, call, args)
		},
	}
}

func (t tool) invoke(ctx context.Context, call *supervisor.Call, args []byte) (json.RawMessage, error) {
	result, err := t.run(ctx, call, args)
	if err != nil {
		return nil, err
	}
	return encode(result)
}

func encode(result any) (json.RawMessage, error) {
	// A model reads this, and code is full of < and &.
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return nil, errors.Join(errors.New("the call was made, but its result cannot be shown"), err)
	}
	return bytes.TrimSpace(text.Bytes()), nil
}
