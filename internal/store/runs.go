package store

import (
	"context"
	"math"

	"navrad/ifc"
	"navrad/internal/config/recipe"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Procedure is how a run is to go. Its fields mean what recipe.Team's do.
type Procedure struct {
	Planner     string          `json:"planner,omitempty"`
	Synthesizer string          `json:"synthesizer,omitempty"`
	Options     teamrun.Options `json:"options"`
	Plan        []teamrun.Task  `json:"plan,omitempty"`
	Flow        bool            `json:"flow,omitempty"`
	MaxHops     int             `json:"max_hops,omitempty"`
	Solo        bool            `json:"solo,omitempty"`
	Backlog     bool            `json:"backlog,omitempty"`
	Branch      string          `json:"branch,omitempty"`
	From        *From           `json:"from,omitempty"`
	Check       taskboard.Check `json:"check,omitzero"`
	Models      []string        `json:"models,omitempty"` // that candidates take in turn
	Agents      []string        `json:"agents,omitempty"` // likewise
}

// From is the work of an earlier run, which another starts from.
type From struct {
	Patch    string `json:"patch"`              // a changes.Ref
	Unproven bool   `json:"unproven,omitempty"` // its check did not pass, so its changes are judged with the new ones
}

// Synthesizes reports whether a model writes the run's answer.
func (p Procedure) Synthesizes() bool { return !p.Flow && !p.Solo && !p.Backlog }

// Blueprint is a team to be made for one run, with every grant worked out.
type Blueprint struct {
	Name        string        `json:"name"`
	Description string        `json:"description,omitempty"`
	Budget      recipe.Budget `json:"budget"`
	Members     []MemberSpec  `json:"members"`
	Procedure
}

// Run is one objective, taken from plan to answer.
type Run struct {
	ID   int `json:"id"`
	Team int `json:"team"`

	Procedure               // without its Plan, once that is on the board
	State     teamrun.State `json:"state"` // without its tasks and messages, which have tables

	Disposable bool `json:"disposable,omitempty"` // its team is shut down when it ends
	Queued     bool `json:"queued,omitempty"`     // each task is merged as it ends, and not all when the run does
	Released   bool `json:"released,omitempty"`
	Hops       int  `json:"hops,omitempty"`

	// Bases are the snapshots that its tasks start from, by clearance and rules.
	Bases map[string]worktree.Snapshot `json:"bases,omitempty"`

	WorkspaceID  string `json:"patch,omitempty"`        // of the merge of its completed tasks' changes
	PatchDigest  string `json:"patch_digest,omitempty"` // of the patch that it ended with
	FilesChanged int    `json:"files_changed,omitempty"`

	// What came of its Check on its base, and on its patch. State.Label covers both, once it has ended.
	Baseline      *taskboard.Verdict `json:"baseline,omitempty"`
	BaselineLabel ifc.Label          `json:"baseline_label,omitzero"`
	Verdict       *taskboard.Verdict `json:"verdict,omitempty"`

	// What its team had spent when it began, and when it ended.
	TokensBefore int          `json:"tokens_before"`
	TokensAfter  int          `json:"tokens_after,omitempty"`
	CostBefore   money.Amount `json:"cost_before,omitempty"`
	SpentAfter   Spent        `json:"spent_after,omitzero"`
}

func (r Run) statement() statement {
	ended, answer := r.State.Status.Ended(), ""
	if ended {
		answer, r.State.Output = r.State.Output, ""
	}
	return exec(`REPLACE INTO runs VALUES (?, ?, ?, ?, ?)`, r.ID, r.Team, ended, data(r), answer)
}

// Gated reports whether the run's check guards each merge. It does if it passes on the
// files that the run began with, unless it may pass there only by an earlier run's changes to the tests.
func (r Run) Gated() bool { return r.Baseline.Passed() && (r.From == nil || !r.From.Unproven) }

// RunTask is a task at its place on a run's board.
type RunTask struct {
	Run, Place int
	Entry      taskboard.Entry
}

func (r RunTask) statement() statement {
	output := r.Entry.Output
	r.Entry.Output = ""
	return exec(`REPLACE INTO run_tasks VALUES (?, ?, ?, ?)`, r.Run, r.Place, data(r.Entry), output)
}

// Run returns one run.
func (s *Store) Run(ctx context.Context, id int) (Run, error) {
	run, _, err := s.RunWithin(ctx, id, math.MaxInt)
	return run, err
}

// RunWithin is Run, but does not read an answer of over maxAnswer bytes. It then returns that answer's length.
func (s *Store) RunWithin(ctx context.Context, id, maxAnswer int) (run Run, leftOut int, err error) {
	var size int
	run, err = one[Run](ctx, s, `SELECT data FROM runs WHERE id = ?`, id)
	if err == nil {
		err = s.reads.row(`SELECT octet_length(answer) FROM runs WHERE id = ?`, []any{id}, &size)
	}
	switch {
	case err != nil, size == 0:
	case size > maxAnswer:
		leftOut = size
	default:
		err = s.reads.row(`SELECT answer FROM runs WHERE id = ?`, []any{id}, &run.State.Output)
	}
	return run, leftOut, required("a run", err)
}

// RunTasks returns a run's board.
func (s *Store) RunTasks(ctx context.Context, run int) ([]taskboard.Entry, error) {
	return all[taskboard.Entry](ctx, s,
		`SELECT json_set(data, '$.output', output) FROM run_tasks WHERE run = ? ORDER BY place`, run)
}

// RunBoard is RunTasks without their outputs, which it does not read.
func (s *Store) RunBoard(ctx context.Context, run int) ([]taskboard.Entry, error) {
	return all[taskboard.Entry](ctx, s, `SELECT data FROM run_tasks WHERE run = ? ORDER BY place`, run)
}

// RunOutputs returns the outputs of a run's first tasks, until they come to over limit bytes.
func (s *Store) RunOutputs(ctx context.Context, run, limit int) ([]string, error) {
	rows, err := s.reads.rows(ctx, `SELECT output FROM run_tasks WHERE run = ? ORDER BY place`, run)
	if err != nil {
		return nil, s.reads.readError(err)
	}
	defer rows.Close()
	var outputs []string
	for limit >= 0 && rows.Next() {
		var output string
		if err := rows.Scan(&output); err != nil {
			return nil, s.reads.readError(err)
		}
		outputs = append(outputs, output)
		limit -= len(output)
	}
	return outputs, s.reads.readError(rows.Err())
}

// RunTask returns the task at a place on a run's board.
func (s *Store) RunTask(ctx context.Context, run, place int) (taskboard.Entry, error) {
	task, err := one[taskboard.Entry](ctx, s,
		`SELECT json_set(data, '$.output', output) FROM run_tasks WHERE run = ? AND place = ?`, run, place)
	return task, required("a run's task", err)
}

// JobAttempt returns a member's latest attempt at a job, apart from candidates that were passed over.
func (s *Store) JobAttempt(ctx context.Context, member int, job string) (Attempt, error) {
	return one[Attempt](ctx, s, `SELECT data FROM attempts
		WHERE member = ? AND data ->> 'job' = ? AND data ->> 'passed_over' IS NULL
		ORDER BY number DESC LIMIT 1`, member, job)
}
