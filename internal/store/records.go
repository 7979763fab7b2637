package store

import (
	"encoding/json"
	"fmt"
	"time"

	"navrad/ifc"
)

// Record is a row to store. It replaces any row with the same key, unless its
// type says otherwise. The JSON names of these types are the format on disk.
type Record interface {
	statement() statement
}

func exec(query string, args ...any) statement { return statement{query, args} }

func data(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("store: %T does not marshal: %v", v, err))
	}
	return string(text)
}

// Receipt is the answer to a call that may be repeated.
type Receipt struct {
	Caller string          `json:"-"`
	Key    string          `json:"-"`
	Digest string          `json:"digest"`           // of the tool and its arguments
	Result json.RawMessage `json:"result,omitempty"` // none while a call with an effect outside the store runs
	Label  ifc.Label       `json:"label,omitzero"`   // of Result
}

func (r Receipt) statement() statement {
	return exec(`REPLACE INTO receipts VALUES (?, ?, ?, unixepoch())`, r.Caller, r.Key, data(r))
}

// ModelUse is added to the running totals of a model at one kind of task.
type ModelUse struct {
	Model, Kind         string
	Calls, LatencyMS    int64
	Attempts, Successes int64
}

func (r ModelUse) statement() statement {
	return exec(`INSERT INTO model_use VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
		calls = calls + excluded.calls, latency_ms = latency_ms + excluded.latency_ms,
		attempts = attempts + excluded.attempts, successes = successes + excluded.successes`,
		r.Model, r.Kind, r.Calls, r.LatencyMS, r.Attempts, r.Successes)
}

// Event is appended to the log. It never holds a token, a key, a task or a result.
type Event struct {
	Seq    int64     `json:"seq,omitempty"` // given by the store
	At     time.Time `json:"at"`
	Kind   string    `json:"kind"`
	Team   string    `json:"team,omitempty"`
	Actor  string    `json:"actor,omitempty"`
	Object string    `json:"object,omitempty"` // the teammate, tool or token concerned
	Detail string    `json:"detail,omitempty"`
}

func (r Event) statement() statement {
	return exec(`INSERT INTO events (team, data) VALUES (?, ?)`, r.Team, data(r))
}
