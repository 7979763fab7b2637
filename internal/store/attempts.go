package store

import (
	"time"

	"navrad/ifc"
	"navrad/internal/protocol/chat"
	"navrad/internal/workspace/worktree"
	"navrad/sandbox"
	"navrad/supervisor/ending"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// AttemptID names a member's attempt at its nth message, from 1.
type AttemptID struct {
	Member int `json:"member"`
	Number int `json:"number"`
}

// Attempt is one teammate working on one message, or on one job of a run.
type Attempt struct {
	AttemptID
	State string `json:"state"`

	Job  string         `json:"job,omitempty"`
	Next []teamrun.Task `json:"next,omitempty"` // what it handed off

	// Label covers the task until the attempt ends, and then the result too.
	Label    ifc.Label `json:"label"`
	Released bool      `json:"released,omitempty"`

	// What the next daemon needs to carry it on.
	Token     token.Claims   `json:"token,omitzero"`    // its latest try's
	Sandbox   string         `json:"sandbox,omitempty"` // that try's; up to format 4, its token's ID instead
	Mode      string         `json:"mode,omitempty"`    // of its sandbox, or "none"; not stored up to format 4
	Limits    sandbox.Limits `json:"limits,omitzero"`
	Interrupt bool           `json:"interrupt,omitempty"` // acted on at its next model call
	Ending    *ending.Ending `json:"verdict,omitempty"`   // until it has ended
	LastCall  LastCall       `json:"last_call,omitzero"`

	Model       string `json:"model,omitempty"`
	ModelReason string `json:"model_reason,omitempty"`
	Calls       int    `json:"calls"` // to the model
	Tokens      int    `json:"tokens"`
	Spent

	// The most that its calls in flight to remote models can come to. A crash leaves them to be charged.
	PendingTokens   int          `json:"pending_tokens,omitempty"`
	PendingCost     money.Amount `json:"pending_cost,omitempty"`
	PendingUnpriced bool         `json:"pending_unpriced,omitempty"`

	WorkspaceID  string `json:"patch,omitempty"`         // its private one
	PatchDigest  string `json:"patch_digest,omitempty"`  // of the patch that it ended with
	FilesChanged int    `json:"files_changed,omitempty"` // in that, apart from what it inherited

	RunsLeftOut []string `json:"runs_left_out,omitempty"` // that its workspace could not build on

	Steers []Steer `json:"steers,omitempty"`

	Checking
	Candidacy
	Merging

	HasOutput bool   `json:"has_output,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Error     string `json:"error,omitempty"` // in navrad's own words, which any lead may read
	Cause     string `json:"cause,omitempty"` // in a model server's or a driver's, which Label covers
	Stderr    string `json:"stderr,omitempty"`

	QueuedAt  time.Time `json:"queued_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

func (r Attempt) statement() statement {
	return exec(`REPLACE INTO attempts VALUES (?, ?, ?, ?)`, r.Member, r.Number, !r.EndedAt.IsZero(), data(r))
}

// LastCall is what was wrong with the latest model call that an attempt made for its task, if anything was.
type LastCall struct {
	Fault string `json:"fault,omitempty"` // why it was of no use, in words that the attempt's Label covers

	// Unanswered means that the Fault is the model's or its server's, and left the agent with no last word.
	// That of a call on which the agent hung up is not.
	Unanswered bool `json:"unanswered,omitempty"`

	CutOff bool `json:"cut_off,omitempty"` // the latest reply ended at its cap
}

// Steer is a message that the gateway adds to an attempt's conversation.
type Steer struct {
	Text  string    `json:"text"`
	From  string    `json:"from"` // a teammate, or "lead"
	Label ifc.Label `json:"label"`

	Mail      int  `json:"mail,omitempty"` // its seq, if it came by mail
	Broadcast bool `json:"broadcast,omitempty"`
	Given     bool `json:"given,omitempty"` // to the agent itself, as an answer or at the start of a try

	// Once the model has read it: how many of the agent's messages came before it, and which was the last of them.
	At    int    `json:"at,omitempty"`
	After string `json:"after,omitempty"`
}

// Checking is the part of an Attempt that concerns its check. It is zero if there is none.
type Checking struct {
	Check    taskboard.Check    `json:"check,omitzero"`
	Baseline *taskboard.Verdict `json:"baseline,omitempty"`      // on what its workspace began with
	Verdict  *taskboard.Verdict `json:"check_verdict,omitempty"` // the latest

	Failures int `json:"failures,omitempty"` // that have gone back to its teammate, and used a retry

	Since string `json:"since,omitempty"` // its teammate's Accepted, as it began

	// Whole makes the changes that it inherited count as its own, for the check of a run.
	Whole bool `json:"check_whole,omitempty"`

	// Feedback is what a retry adds to the conversation, until the model has answered it.
	Feedback Messages `json:"feedback,omitempty"`
}

// Candidacy is the part of an Attempt that is one of several candidates for the same work.
// Their numbers are consecutive, and they all end in one commit.
type Candidacy struct {
	FirstCandidate int                `json:"first_candidate,omitempty"` // its number
	CandidateModel string             `json:"candidate_model,omitempty"` // in place of its teammate's
	CandidateAgent string             `json:"candidate_agent,omitempty"` // likewise
	Varied         bool               `json:"varied,omitempty"`          // an earlier candidate has the same of both
	SharedBase     *worktree.Snapshot `json:"shared_base,omitempty"`     // in the first: what all start from,
	SharedHead     *Head              `json:"shared_head,omitempty"`     // or in a run, this

	PassedOver  bool `json:"passed_over,omitempty"`  // another's result stands
	OtherTokens int  `json:"other_tokens,omitempty"` // in the one whose result stands: what the others spent

	OtherCost money.Amount `json:"other_cost,omitempty"` // likewise
}

// Merging is the part of an Attempt whose patch goes through its run's merge queue.
type Merging struct {
	Merges     bool  `json:"merges,omitempty"`
	MustChange bool  `json:"must_change,omitempty"` // an empty patch is no success
	Head       *Head `json:"head,omitempty"`        // that its workspace is made from

	Rebase  bool     `json:"rebase,omitempty"`  // its next try starts from the latest head
	Turn    []string `json:"turn,omitempty"`    // the files of its patches that have conflicted
	Dropped []string `json:"dropped,omitempty"` // those whose changes its last rebase left behind
}

// TextKind tells an attempt's two texts apart.
type TextKind string

// The kinds of Text.
const (
	Task   TextKind = "task"
	Output TextKind = "output"
)

// Text is an attempt's task or output. Until it ends, its output is its findings.
type Text struct {
	AttemptID
	Kind TextKind
	Body string
}

func (r Text) statement() statement {
	return exec(`REPLACE INTO texts VALUES (?, ?, ?, ?)`, r.Member, r.Number, string(r.Kind), r.Body)
}

// Turn is one model call, appended to an attempt's transcript. One with no Model
// is a request that got no reply before the attempt ended.
type Turn struct {
	AttemptID `json:"-"`
	At        time.Time    `json:"at"`
	Model     string       `json:"model"`
	Sent      Messages     `json:"sent,omitempty"` // what was new since the last reply
	Reply     chat.Message `json:"-"`              // see MarshalJSON
	Usage     chat.Usage   `json:"usage"`
	Cost      money.Amount `json:"cost,omitempty"`
	QueuedMS  int64        `json:"queued_ms,omitempty"` // before LatencyMS, which ends at At
	LatencyMS int64        `json:"latency_ms"`
	Error     string       `json:"error,omitempty"`
}

func (r Turn) statement() statement {
	return exec(`INSERT INTO turns (member, number, data) VALUES (?, ?, ?)`, r.Member, r.Number, data(r))
}
