// Package taskboard declares the tasks of a plan and the states that they pass through.
// Package teamrun moves them from state to state, and shows them as Entry values.
package taskboard

import (
	"time"

	"navrad/ifc"
	"navrad/supervisor/money"
)

// MaxTasks is the most that one board holds.
const MaxTasks = 10_000

// Task is one step of a plan.
type Task struct {
	ID        string   `json:"id"`
	Member    string   `json:"member,omitempty"` // "" for whoever is least busy
	Text      string   `json:"task"`
	Context   string   `json:"context,omitempty"`
	DependsOn []string `json:"depends_on,omitempty"`

	// NeedsApproval keeps the task pending, once its dependencies are complete,
	// until it is approved.
	NeedsApproval bool `json:"approval_required,omitempty"`

	// Plans says that the task's output is itself a plan, whose tasks join the board.
	Plans bool `json:"generates_tasks,omitempty"`

	// Writes says that the task cannot be done without changing files.
	Writes bool `json:"writes,omitempty"`

	// With a Check, the task completes only if its agent returns a Verdict that passed.
	Check
}

// State is where a task stands.
type State string

// The states. The last three are final.
const (
	Pending    State = "PENDING"
	Ready      State = "READY"
	InProgress State = "IN_PROGRESS"
	Completed  State = "COMPLETED"
	Failed     State = "FAILED"
	Blocked    State = "BLOCKED"
)

// Ended reports whether s is final.
func (s State) Ended() bool { return s == Completed || s == Failed || s == Blocked }

// Cause is why a task is Blocked.
type Cause string

// The causes.
const (
	FailedDependency  Cause = "failed_dependency"
	UnknownDependency Cause = "unknown_dependency"
	Cycle             Cause = "cycle"
	RoundLimit        Cause = "round_limit"
	Stopped           Cause = "stopped" // with its run; resuming the run opens it again
)

// Entry is a task on a board.
type Entry struct {
	Task
	Origin ifc.Label `json:"origin"` // covers Task

	State    State  `json:"state"`
	Owner    string `json:"owner,omitempty"` // who holds it, or held it last
	Claims   int    `json:"claims"`          // how many there have been; only the latest can finish it
	Round    int    `json:"round"`           // the steps that led to its latest claim, re-dispatches included
	Approved bool   `json:"approved,omitempty"`

	// Redispatches counts its releases, reassignments and timeouts.
	Redispatches int `json:"redispatches,omitempty"`

	// Artifact is the holder's own reference to what it made besides its Output.
	Artifact     string `json:"artifact,omitempty"`
	FilesChanged int    `json:"files_changed,omitempty"` // by that, if it is a patch

	// Verdict is that of its Check, if it has one. Label covers it.
	Verdict *Verdict `json:"verdict,omitempty"`

	Output string    `json:"output,omitempty"`
	Cause  Cause     `json:"cause,omitempty"`
	Reason string    `json:"reason,omitempty"` // why it failed, is blocked, or was last given back
	Label  ifc.Label `json:"label"`            // covers Task, Output and Reason
	Tokens int       `json:"tokens,omitempty"` // over all its claims

	Cost money.Amount `json:"cost,omitempty"` // likewise

	StartedAt   time.Time `json:"started_at,omitzero"`
	HeartbeatAt time.Time `json:"heartbeat_at,omitzero"`
	EndedAt     time.Time `json:"ended_at,omitzero"`
}
