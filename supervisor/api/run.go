package api

import (
	"navrad/ifc"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Started names a run that has begun.
type Started struct {
	RunID  string         `json:"run_id"`
	Status teamrun.Status `json:"status"`
}

// Delegated names a run that has begun, in a team of its own.
type Delegated struct {
	TeamID string `json:"team_id"`
	Started
	Workspace string   `json:"workspace,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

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
	TeamID       string         `json:"team_id"`
	Workspace    string         `json:"workspace,omitempty"`
	Status       teamrun.Status `json:"status"`
	Detail       string         `json:"detail,omitempty"` // checking, while its own check is being run or made to pass
	Output       string         `json:"output"`
	Error        string         `json:"error,omitempty"`
	Label        ifc.Label      `json:"label"`
	Withheld     bool           `json:"withheld,omitempty"`      // Output says why
	Released     bool           `json:"released,omitempty"`      // by the operator, to leads of any clearance
	Notes        []string       `json:"notes,omitempty"`         // on repairs to the plan, and what is left out
	FilesChanged int            `json:"files_changed,omitempty"` // by the patch that team_diff gives
	Branch       string         `json:"branch,omitempty"`        // that the command line is to make of its patch
	Backlog      bool           `json:"backlog,omitempty"`       // its tasks came from a list
	Rounds       int            `json:"rounds"`
	TokensUsed   int            `json:"tokens_used"`
	Spent
	ElapsedSecs float64 `json:"elapsed_secs"`

	Check *taskboard.Verdict `json:"check,omitempty"`
}

// TaskStatus is a snapshot of a task.
type TaskStatus struct {
	ID           string          `json:"id"`
	Member       string          `json:"member"`
	Task         string          `json:"task"` // its first words
	DependsOn    []string        `json:"depends_on,omitempty"`
	Status       taskboard.State `json:"status"`
	Detail       string          `json:"detail,omitempty"` // as a working teammate's, or awaiting_approval
	WaitingFor   string          `json:"waiting_for,omitempty"`
	Output       string          `json:"output"`
	HasPatch     bool            `json:"has_patch,omitempty"` // it had a private workspace
	Merged       bool            `json:"merged"`              // its change is in the run's patch
	FilesChanged int             `json:"files_changed,omitempty"`
	Cause        taskboard.Cause `json:"cause,omitempty"`
	Reason       string          `json:"reason,omitempty"`
	Label        ifc.Label       `json:"label"`
	Withheld     bool            `json:"withheld,omitempty"`
	TokensUsed   int             `json:"tokens_used"`
	Cost         money.Amount    `json:"cost"`
	ElapsedSecs  float64         `json:"elapsed_secs"`

	Check *taskboard.Verdict `json:"check,omitempty"`
}

// Handoff says where a task went.
type Handoff struct {
	Target string `json:"target"`
	TaskID string `json:"task_id"`
}

// Action is what the result of every board and mail tool has.
type Action struct {
	Action     string `json:"action"`
	OK         bool   `json:"ok"`
	MemberID   string `json:"memberId"`
	TaskID     string `json:"taskId,omitempty"`
	TaskState  string `json:"taskState,omitempty"`
	ToMemberID string `json:"toMemberId,omitempty"`
	Seq        int    `json:"seq,omitempty"`
	Reason     string `json:"reason,omitempty"`
}

// BoardTask is a task as any member may see it, which is without its result.
type BoardTask struct {
	TaskID    string          `json:"taskId"`
	TaskState taskboard.State `json:"taskState"`
	MemberID  string          `json:"memberId,omitempty"` // who has it, or is meant to
	Task      string          `json:"task"`               // its first words
	DependsOn []string        `json:"dependsOn,omitempty"`
}

// Board is the tasks of a team's latest run.
type Board struct {
	Action
	Tasks    []BoardTask `json:"tasks"`
	Withheld string      `json:"withheld,omitempty"`
}

// Inbox is messages for the caller, oldest first.
type Inbox struct {
	Action
	Messages []teamrun.Message `json:"messages"`
	Next     int               `json:"next"`           // as after, it gives the messages that follow these
	More     bool              `json:"more,omitempty"` // there are some
	Withheld string            `json:"withheld,omitempty"`
}

// WithheldName stands for a name that a labelled caller chose.
const WithheldName = "(withheld)"
