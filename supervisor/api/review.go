package api

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/internal/workspace/patch"
	"navrad/supervisor/ending"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Attention is what needs the operator in all teams, apart from approvals, which an Overview has.
type Attention struct {
	Questions []OpenQuestion `json:"questions"` // oldest first
	Notices   []Notice       `json:"notices"`   // newest first
	Unlisted  int            `json:"unlisted"`  // notices that are older than those
	Runs      []RunBrief     `json:"runs"`      // those under way, newest first
}

// OpenQuestion is a Question, with the attempt that waits for its answer.
type OpenQuestion struct {
	Question
	Asker Target `json:"asker"`
}

// The kinds of Notice.
const (
	NoticeFailed   = "failed"
	NoticeWithheld = "withheld"
)

// Notice is a run, or a teammate's latest result, that has failed or is withheld from its lead.
type Notice struct {
	Key      string    `json:"key"` // by which it is dismissed
	Kind     string    `json:"kind"`
	Target   Target    `json:"target"`
	TeamName string    `json:"team_name"`
	At       time.Time `json:"at"`
	Label    ifc.Label `json:"label"`
	Why      string    `json:"why,omitempty"` // it failed; never labelled text, each read of which is audited
	Run      *RunBrief `json:"run,omitempty"`
}

// RunBrief is a run in a list.
type RunBrief struct {
	RunID     string         `json:"run_id"`
	TeamID    string         `json:"team_id"`
	Status    teamrun.Status `json:"status"`
	Objective string         `json:"objective,omitempty"` // its first words
	Tasks     int            `json:"tasks"`
	Completed int            `json:"completed"`
	Failed    int            `json:"failed"`
}

// RunDetailRequest names a run. With the Cursor of its last RunDetail, the answer may have only what has changed.
type RunDetailRequest struct {
	Run   string `json:"run"`
	Since Cursor `json:"since,omitzero"`
}

// RunDetail is the operator's view of one run. It holds no output, each read of which is audited.
type RunDetail struct {
	RunID string `json:"run_id"`
	Progress
	CheckCommand string `json:"check_command,omitempty"`
	Gated        bool   `json:"gated,omitempty"`      // that check guards each merge
	Merges       bool   `json:"merges,omitempty"`     // it has a merge queue
	CarriedOn    string `json:"carried_on,omitempty"` // the latest run that retried or continued it

	// With Changes, there is no Objective, and Tasks is as in a RunWatch.
	Objective string    `json:"objective,omitempty"`
	Tasks     []TaskRow `json:"tasks"`
	Changes   bool      `json:"changes,omitempty"`
	Cursor    Cursor    `json:"cursor,omitzero"`
}

// TaskRow is a task in a RunDetail. Its text ends in an ellipsis if there is more.
type TaskRow struct {
	TaskStatus
	Candidates int       `json:"candidates"`
	Conflicts  []string  `json:"conflicts,omitempty"` // the files for which it is being done again
	EndedAt    time.Time `json:"ended_at,omitzero"`
}

// TaskRequest names one task of a run.
type TaskRequest struct {
	Run  string `json:"run"`
	Task string `json:"task"`
}

// TaskDetail is a task with all of its text, and every attempt at it.
type TaskDetail struct {
	TaskStatus
	Context  string          `json:"context,omitempty"`
	Released bool            `json:"released,omitempty"`
	Attempts []AttemptDetail `json:"attempts"` // oldest first
}

// AttemptDetail is one attempt at a task.
type AttemptDetail struct {
	Target     Target `json:"target"`
	State      string `json:"state"`
	Ending     string `json:"ending,omitempty"` // why it failed
	Model      string `json:"model,omitempty"`
	Agent      string `json:"agent,omitempty"`     // the outside one that did the work
	Candidate  int    `json:"candidate,omitempty"` // from 1, if there are several
	PassedOver bool   `json:"passed_over,omitempty"`
	HasPatch   bool   `json:"has_patch,omitempty"`
	TokensUsed int    `json:"tokens_used"`
	Spent

	Steps []Step             `json:"steps,omitempty"` // in order, for as long as the audit log keeps them
	Check *taskboard.Verdict `json:"check,omitempty"` // the latest
}

// NewAttemptDetail describes an attempt in a team, with those of the events that are its own.
func NewAttemptDetail(team string, a store.NamedAttempt, events []store.Event) AttemptDetail {
	view := AttemptDetail{
		Target: Target{Team: team, Teammate: a.Teammate, TeammateID: a.Member, Attempt: a.Number},
		State:  a.State, Model: cmp.Or(a.Model, a.CandidateModel), Agent: a.CandidateAgent, PassedOver: a.PassedOver,
		HasPatch: a.WorkspaceID != "", TokensUsed: a.Tokens, Spent: Spent(a.Spent), Check: a.Verdict,
	}
	if a.Reason != "" {
		view.Ending = ending.Failure(a.Reason, a.Error).Because(a.Cause).Err().Error()
	}
	if a.FirstCandidate > 0 {
		view.Candidate = a.Number - a.FirstCandidate + 1
	}
	ordinal := fmt.Sprintf("attempt %d", a.Number)
	for _, e := range events {
		which, reason, _ := strings.Cut(e.Detail, ": ")
		// The times tell apart the teammates that have had one name.
		during := !e.At.Before(a.QueuedAt) && (a.EndedAt.IsZero() || !e.At.After(a.EndedAt))
		if e.Object == a.Teammate && which == ordinal && during {
			view.Steps = append(view.Steps, Step{Kind: e.Kind, Reason: reason})
		}
	}
	return view
}

// Step is a check of an attempt's patch, or a merge of it.
type Step struct {
	Kind   string `json:"kind"`             // the event's, such as check.failed or merge.done
	Reason string `json:"reason,omitempty"` // for which a merge was rejected
}

// SteerRequest is a message to work that is under way: a run's, one of its tasks', a teammate's or one attempt's.
type SteerRequest struct {
	Target
	Task    string `json:"task,omitempty"`
	Message string `json:"message"`
}

// Change is a patch, for one who reads it.
type Change struct {
	Files   []FileChange `json:"files"`
	Label   ifc.Label    `json:"label"`
	Notes   []string     `json:"notes,omitempty"`
	Command string       `json:"command"` // that applies it
}

// FileChange is one file of a Change.
type FileChange struct {
	patch.File
	OldMode string `json:"old_mode,omitempty"` // in octal, if it was deleted or its mode changed
	NewMode string `json:"new_mode,omitempty"` // likewise, if it was added
	Hunks   string `json:"hunks"`              // as in the patch; none for a binary file
}
