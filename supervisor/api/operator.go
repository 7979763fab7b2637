package api

import (
	"fmt"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/internal/store"
	"navrad/supervisor/money"
	"navrad/supervisor/teamrun"
)

// Target names something in a team for the operator: a teammate's result, a
// blackboard entry, or with neither the team itself. Or it names a run, alone.
type Target struct {
	Run      string `json:"run,omitempty"`
	Team     string `json:"team"`
	Teammate string `json:"teammate,omitempty"`
	Attempt  int    `json:"attempt,omitempty"` // 0: the latest to end
	Key      string `json:"key,omitempty"`
	Seq      int    `json:"seq,omitempty"` // 0: whatever is under Key

	TeammateID int `json:"teammate_id,omitempty"` // which of those who have had the name; see store.Namesakes
}

func (t Target) String() string {
	switch {
	case t.Run != "":
		return t.Run
	case t.Key != "":
		return fmt.Sprintf("key %q, seq %d", t.Key, t.Seq)
	case t.Teammate != "":
		return fmt.Sprintf("teammate %q, attempt %d (teammate id %d)", t.Teammate, t.Attempt, t.TeammateID)
	}
	return "status"
}

// Inspection holds the one thing that a Target named.
type Inspection struct {
	Status *Status `json:"status,omitempty"`
	Result *Result `json:"result,omitempty"`
	Entry  *Entry  `json:"entry,omitempty"`
	Run    *Run    `json:"run,omitempty"`

	Author Author `json:"author,omitzero"` // of Result
}

// Author says which teammate a Target's name was taken to mean.
type Author struct {
	ID        int   `json:"id"`
	Namesakes []int `json:"namesakes,omitempty"` // the IDs of the others who have had its name, oldest first
}

// SignalRequest is a signal from the operator.
type SignalRequest struct {
	Team     string `json:"team"`
	Teammate string `json:"teammate"`
	Signal   string `json:"signal"`

	TeammateID int `json:"teammate_id,omitempty"` // if set, it is refused once the name is another's
}

// Pending is a plan or a task that waits for the operator.
type Pending struct {
	RunID  string `json:"run_id"`
	TeamID string `json:"team_id"`
	teamrun.Approval
}

// Decision is the operator's answer to a Pending.
type Decision struct {
	Run    string `json:"run"`            // a run's ID, or its team's
	Task   string `json:"task,omitempty"` // may be "" if only one thing waits
	Plan   bool   `json:"plan,omitempty"` // it is for the plan, and no task
	Reject bool   `json:"reject,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// TranscriptRequest asks for the model calls of an attempt, by default the
// teammate's current or latest. If it is under way and has had no more than After,
// the answer waits up to Timeout for another.
type TranscriptRequest struct {
	Target
	After   int           `json:"after"`
	Timeout time.Duration `json:"timeout"`
}

// Transcript is some of an attempt's model calls.
type Transcript struct {
	Author  Author `json:"author"`
	Attempt int    `json:"attempt"`
	Ended   bool   `json:"ended"` // and so no more will follow
	Turns   []Turn `json:"turns"`
	Ending  string `json:"ending,omitempty"` // once it has ended: its status, and the reason if there is one
}

// Turn is one model call. One with no Model is a request that got no reply before the attempt ended.
type Turn struct {
	At        time.Time             `json:"at"`
	Model     string                `json:"model"`
	Sent      []completions.Message `json:"sent,omitempty"` // what was new since the last reply
	Reply     completions.Message   `json:"reply,omitzero"`
	Usage     chat.Usage            `json:"usage"`
	Cost      money.Amount          `json:"cost,omitempty"`
	QueuedMS  int64                 `json:"queued_ms,omitempty"` // before LatencyMS, which ends at At
	LatencyMS int64                 `json:"latency_ms"`
	Error     string                `json:"error,omitempty"`
}

// NewTurns shows stored ones. It leaves out what nobody can read:
// signatures, encrypted reasoning and the bytes of images.
func NewTurns(turns []store.Turn) (shown []Turn) {
	for _, t := range turns {
		shown = append(shown, Turn{
			At: t.At, Model: t.Model, Sent: completions.NewMessages(t.Sent), Reply: completions.NewMessage(t.Reply),
			Usage: t.Usage, Cost: t.Cost, QueuedMS: t.QueuedMS, LatencyMS: t.LatencyMS, Error: t.Error,
		})
	}
	return shown
}

// WatchRequest asks for a RunWatch once its revision has passed After, or the time is up.
type WatchRequest struct {
	Run     string        `json:"run"`
	After   int           `json:"after"`
	Timeout time.Duration `json:"timeout"`
	Since   Cursor        `json:"since,omitzero"` // from the last RunWatch
}

// Cursor is a point in the changes to a run's tasks.
type Cursor struct {
	Log     int64 `json:"log"`
	Changes int   `json:"changes"`
}

// RunWatch is the operator's view of a run, with no outputs but its answer.
type RunWatch struct {
	Run
	Revision  int        `json:"revision"`            // rises with each change to the run
	Pending   []Pending  `json:"pending,omitempty"`   // in its subteams' runs too
	Questions []Question `json:"questions,omitempty"` // likewise
	Mode      string     `json:"mode"`                // where its teammates run
	Models    []string   `json:"models"`              // those that they use now, or used last
	Warnings  []string   `json:"warnings,omitempty"`

	Synthesizes bool `json:"synthesizes,omitempty"` // a model writes its answer once its tasks have ended

	// With Changes, Tasks has only those that have changed since the request's cursor, or are under way.
	Changes bool   `json:"changes,omitempty"`
	Cursor  Cursor `json:"cursor,omitzero"`
}
