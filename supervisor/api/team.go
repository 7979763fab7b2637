package api

import (
	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/config/teammate"
	"navrad/sandbox"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// TeamInfo describes a team as it was granted.
type TeamInfo struct {
	TeamID    string           `json:"team_id"`
	Name      string           `json:"name"`
	Workspace string           `json:"workspace,omitempty"`
	Depth     int              `json:"depth"`
	Budget    config.Allowance `json:"budget"`
	Notes     []string         `json:"notes,omitempty"`
}

// Remaining is what a team may still use, given all the teams above it.
type Remaining struct {
	Depth  int `json:"depth"`
	Agents int `json:"agents"`
	Tokens int `json:"tokens"`
	Secs   int `json:"secs"`

	Cost *money.Amount `json:"cost,omitempty"` // if there is a max_cost
}

// Spent is the money that some work has cost.
type Spent struct {
	Cost           money.Amount `json:"cost"`
	CostIncomplete bool         `json:"cost_incomplete,omitempty"` // it leaves out a remote model that has no price
}

// Status is a snapshot of a team.
type Status struct {
	TeamSummary
	Workspace         string           `json:"workspace,omitempty"`
	Members           []MemberStatus   `json:"members"`
	Subteams          []TeamSummary    `json:"subteams,omitempty"` // those open, at any depth
	BlackboardKeys    []string         `json:"blackboard_keys"`
	BlackboardEntries int              `json:"blackboard_entries"`
	Budget            config.Allowance `json:"budget"`
	BudgetRemaining   Remaining        `json:"budget_remaining"`
	Withheld          string           `json:"withheld,omitempty"`
	Notes             []string         `json:"notes,omitempty"` // on what is not enforced
}

// TeamSummary is a team in a list.
type TeamSummary struct {
	TeamID      string `json:"team_id"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	State       string `json:"state"` // open, timed_out or shut_down
	Depth       int    `json:"depth"`
	ElapsedSecs int    `json:"elapsed_secs"`
	Teammates   int    `json:"teammates"`
	Working     int    `json:"working"`
	TokensUsed  int    `json:"tokens_used"`
	Spent

	// Its latest run, if it has had one.
	RunID     string         `json:"run_id,omitempty"`
	RunStatus teamrun.Status `json:"run_status,omitempty"`
}

// MemberStatus is a snapshot of a teammate.
type MemberStatus struct {
	Name        string `json:"name"`
	Status      string `json:"status"`
	Detail      string `json:"detail,omitempty"`
	WaitingFor  string `json:"waiting_for,omitempty"` // with the detail waiting_for_model, why
	Reason      string `json:"reason,omitempty"`
	Backlog     int    `json:"backlog,omitempty"` // messages that wait their turn
	Team        string `json:"team,omitempty"`    // the configured team that does its work
	Agent       string `json:"agent,omitempty"`   // the outside one that does its work
	Persona     string `json:"persona"`
	Model       string `json:"model"`
	ModelReason string `json:"model_reason,omitempty"`
	Locality    string `json:"locality"`
	token.Grant
	Image           string    `json:"image,omitempty"`
	Label           ifc.Label `json:"label"`
	HasOutput       bool      `json:"has_output"`
	Iterations      int       `json:"iterations"`
	TokensUsed      int       `json:"tokens_used"`
	TokensEstimated bool      `json:"tokens_estimated,omitempty"`
	Spent
	Mode      string   `json:"mode"`
	SandboxID string   `json:"sandbox_id,omitempty"`
	Limits    Enforced `json:"limits"`
}

// Enforced is what holds in a teammate's sandbox, as probed.
type Enforced struct {
	sandbox.Limits
	Network    string   `json:"network"`
	Rootless   bool     `json:"rootless"`
	Unenforced []string `json:"unenforced,omitempty"`
}

// MemberInfo describes a teammate as it was granted.
type MemberInfo struct {
	teammate.Settings
	Notes []string `json:"notes,omitempty"`
}

// Removal says that a teammate has left.
type Removal struct {
	Name         string `json:"name"`
	Removed      bool   `json:"removed"`
	TasksAborted int    `json:"tasks_aborted"`
}

// Delivery lists who was given a message.
type Delivery struct {
	Recipients []string `json:"recipients"`
	Paused     []string `json:"paused,omitempty"` // those of them who start only when they are resumed

	Steered  []string `json:"steered,omitempty"`  // those of them who read it in the work that they have
	Answered []string `json:"answered,omitempty"` // those of them whose question it answers
	Note     string   `json:"note,omitempty"`
}

// Signalled is a teammate's state just after a signal.
type Signalled struct {
	AgentID string `json:"agent_id"`
	Signal  string `json:"signal"`
	Status  string `json:"status"`
	Detail  string `json:"detail,omitempty"`
	Pending bool   `json:"pending"` // it takes effect when the current iteration ends
}

// Shutdown is the account of a shutdown. Its lists hold teammates' names, those
// of subteams as TEAM/NAME, and are empty if the team was already shut down.
type Shutdown struct {
	TeamID            string   `json:"team_id"`
	MembersRemoved    []string `json:"members_removed"`
	TasksAborted      []string `json:"tasks_aborted"`
	ContainersStopped []string `json:"containers_stopped"`
	TokensUsed        int      `json:"tokens_used"`
	Spent
	BlackboardEntries int `json:"blackboard_entries"`
	DurationSecs      int `json:"duration_secs"`
}

// Result is what came of a teammate's attempt.
type Result struct {
	Name         string    `json:"name"`
	Status       string    `json:"status"`
	Detail       string    `json:"detail,omitempty"`
	WaitingFor   string    `json:"waiting_for,omitempty"` // with the detail waiting_for_model, why
	Attempt      int       `json:"attempt,omitempty"`     // which of its messages, from 1
	Output       string    `json:"output"`
	Reason       string    `json:"reason,omitempty"`
	Error        string    `json:"error,omitempty"`
	Stderr       string    `json:"stderr,omitempty"`
	FilesChanged int       `json:"files_changed,omitempty"` // team_diff has them
	Label        ifc.Label `json:"label"`
	Withheld     bool      `json:"withheld,omitempty"` // Output says why
	Released     bool      `json:"released,omitempty"`
	Note         string    `json:"note,omitempty"`
	TokensUsed   int       `json:"tokens_used"`
	Spent

	Check *taskboard.Verdict `json:"check,omitempty"`
}

// Waited is where teammates stood when a wait ended.
type Waited struct {
	TimedOut bool     `json:"timed_out"`
	Members  []Result `json:"members"`
	Run      *Run     `json:"run,omitempty"`
	Unread   bool     `json:"unread_messages,omitempty"` // team_read_messages has news

	Questions []Question `json:"questions,omitempty"`
	Note      string     `json:"note,omitempty"`

	// If the wait ended early, a large team or run is not listed whole. A very large run is always counted.
	UnlistedMembers int                     `json:"unlisted_members,omitempty"`
	TaskCounts      map[taskboard.State]int `json:"task_counts,omitempty"`
}

// Question is what a teammate waits to be told by its lead.
type Question struct {
	Teammate string `json:"teammate"`
	Question string `json:"question"`
	TeamID   string `json:"team_id"`
	Task     string `json:"task,omitempty"` // the id of the one that it works on, in a run
}

// Answer is what came of a Question.
type Answer struct {
	Answered bool   `json:"answered"`
	Answer   string `json:"answer,omitempty"`
	Note     string `json:"note,omitempty"`
}

// TellRequest is a message from the operator to teammates at work.
type TellRequest struct {
	Of      string `json:"of"`           // a run's ID, or a team's
	To      string `json:"to,omitempty"` // a teammate, a task's id, or * for all; by default whoever asks, or else all
	Message string `json:"message"`
}
