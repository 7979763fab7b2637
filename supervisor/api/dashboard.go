package api

import (
	"time"

	"navrad/blackboard"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/supervisor/teamrun"
)

// OverviewRequest asks for an Overview once its revision is other than After, or the time is up.
type OverviewRequest struct {
	All     bool          `json:"all"`
	After   int           `json:"after"`
	Timeout time.Duration `json:"timeout"`
}

// Overview is the operator's view of the whole server.
type Overview struct {
	Revision int      `json:"revision"` // rises with each event
	Mode     string   `json:"mode"`
	Notes    []string `json:"notes,omitempty"`

	Queued       int `json:"queued"`
	Slots        int `json:"slots"`
	MaxParallel  int `json:"max_parallel"`
	Sandboxes    int `json:"sandboxes"`
	MaxSandboxes int `json:"max_sandboxes"`

	Teams   []TeamNode    `json:"teams"` // newest tree first, each team before its subteams
	Pending []Pending     `json:"pending"`
	Models  []model.Queue `json:"models"`
}

// TeamNode is a team in its tree.
type TeamNode struct {
	TeamSummary
	Lead string `json:"lead"` // a lead token's name, or a teammate's
}

// TeamDetailRequest names a team. Of the attempts that ended before Since, the
// caller has the spans already.
type TeamDetailRequest struct {
	Team  string    `json:"team"`
	Since time.Time `json:"since,omitzero"`
	Lanes int       `json:"lanes,omitempty"` // how many of the latest attempts its timeline is to have
}

// TeamDetail is the operator's view of one team. It holds no result, value or
// transcript, each read of which is audited.
type TeamDetail struct {
	Status
	At       time.Time          `json:"at"`
	Usage    map[string]Usage   `json:"usage"`    // by teammate, where its sandboxes can be measured
	IDs      map[string]int     `json:"ids"`      // by teammate; see Target.TeammateID
	Entries  []blackboard.Entry `json:"entries"`  // newest first
	Timeline []Lane             `json:"timeline"` // oldest first
	Attempts int                `json:"attempts"` // that it has had in all
	Runs     []PastRun          `json:"runs"`     // oldest first
	Removed  []Target           `json:"removed"`  // the teammates that have left after some work
}

// PastRun is one of a team's runs, its latest too.
type PastRun struct {
	RunID  string         `json:"run_id"`
	Status teamrun.Status `json:"status"`
}

// Usage is what a teammate's sandboxes use.
type Usage struct {
	MemoryBytes int64   `json:"memory_bytes"` // now, in the fullest
	CPUSecs     float64 `json:"cpu_secs"`     // in all, since they started
}

// Lane is one attempt, and where its time went.
type Lane struct {
	ID       store.AttemptID `json:"id"`
	Teammate string          `json:"teammate"`
	Removed  bool            `json:"removed,omitempty"` // its teammate has left the team
	Job      string          `json:"job,omitempty"`
	State    string          `json:"state"`
	Reason   string          `json:"reason,omitempty"`
	Calls    int             `json:"calls"`
	Spans    []Span          `json:"spans,omitempty"` // in order, with no gaps
}

// Span is a stretch of an attempt, in Unix milliseconds.
type Span struct {
	Kind string `json:"kind"`
	From int64  `json:"from"`
	To   int64  `json:"to"`
}
