package supervisor

import (
	"navrad/ifc"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Run is a snapshot of a run, as far as its reader may see it.
type Run struct {
	RunID string `json:"run_id"`
	Progress
	Tasks []TaskStatus `json:"tasks"`
}

// Flow is a Run in the words of the flow tools.
type Flow struct {
	FlowID string `json:"flow_id"`
	Progress
	Nodes []TaskStatus `json:"nodes"`
}

// Progress is what a Run and a Flow share.
type Progress struct {
	TeamID      string         `json:"team_id"`
	Status      teamrun.Status `json:"status"`
	Output      string         `json:"output"`
	Error       string         `json:"error,omitempty"`
	Label       ifc.Label      `json:"label"`
	Withheld    bool           `json:"withheld,omitempty"` // Output says why
	Notes       []string       `json:"notes,omitempty"`    // on repairs to the plan, and on what this answer leaves out
	Rounds      int            `json:"rounds"`
	TokensUsed  int            `json:"tokens_used"`
	ElapsedSecs float64        `json:"elapsed_secs"`
}

// TaskStatus is a snapshot of a task.
type TaskStatus struct {
	ID          string          `json:"id"`
	Member      string          `json:"member"`
	Task        string          `json:"task"` // its first words
	DependsOn   []string        `json:"depends_on,omitempty"`
	Status      taskboard.State `json:"status"`
	Detail      string          `json:"detail,omitempty"` // as a working teammate's, or awaiting_approval
	Output      string          `json:"output"`
	Cause       taskboard.Cause `json:"cause,omitempty"`
	Reason      string          `json:"reason,omitempty"`
	Label       ifc.Label       `json:"label"`
	Withheld    bool            `json:"withheld,omitempty"`
	TokensUsed  int             `json:"tokens_used"`
	ElapsedSecs float64         `json:"elapsed_secs"`
}

// Sighting is the operator's view of a run under way.
type Sighting struct {
	Run
	Revision int       `json:"revision"`          // rises with each change to the board
	Activity string    `json:"activity"`          // planning or synthesizing, while an agent does that
	Pending  []Pending `json:"pending,omitempty"` // what waits for approval
	Mode     string    `json:"mode"`              // where its teammates run
	Models   []string  `json:"models"`            // those that they have used
	Warnings []string  `json:"warnings,omitempty"`
}

// WatchRequest asks for a Sighting once its revision has passed After, or the time is up.
type WatchRequest struct {
	Run       string `json:"run"`
	After     int    `json:"after"`
	TimeoutMS int    `json:"timeout_ms"`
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
	Reject bool   `json:"reject,omitempty"`
	Reason string `json:"reason,omitempty"`
}
