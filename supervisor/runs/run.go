// Package runs holds the state of the daemon's runs: each one's engine, its tasks as
// last stored, what waits for approval, and its team's mailbox. Nothing here has a
// lock, so all is used under the supervisor's unless it says otherwise. The package
// is not for embedding.
package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"navrad/ifc"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Request asks a team to take on an objective.
type Request struct {
	Objective string
	Label     ifc.Label // of what it holds, beyond its caller's
	store.Procedure
}

// Validate returns an error that names what is empty, too large or wrong in req.
func (req Request) Validate() error {
	if strings.TrimSpace(req.Objective) == "" {
		return errors.New("objective is empty: say what the team should achieve")
	}
	if len(req.Plan) > taskboard.MaxTasks {
		return fmt.Errorf("the plan has %d tasks, over the limit of %d: split it into several runs",
			len(req.Plan), taskboard.MaxTasks)
	}
	for i, task := range req.Plan {
		what := fmt.Sprintf("task %d of the plan", i+1)
		if strings.TrimSpace(task.Text) == "" {
			return fmt.Errorf("%s is empty: say what is to be done", what)
		}
		if err := limits.Size(what, task.Text+task.Context, limits.MaxText); err != nil {
			return err
		}
	}
	return errors.Join(limits.Size("objective", req.Objective, limits.MaxText),
		req.Options.Check(), ValidateChecks(req.Procedure))
}

// Run is one run of a team. Once it has ended, it keeps only its IDs and its status,
// and the rest is read from the store. A nil Run is that of a team that has had none.
type Run struct {
	store.Run

	// These never change, and can be read without the lock.
	Name   string // such as run-3
	TeamID string // such as team-1
	Number int

	// Checking is whether checks are being run on its base or its combined work, or made to pass.
	Checking bool

	tasks     []taskboard.Entry // as last stored
	places    map[string]int    // in tasks, by ID; it outlasts them
	revision  int
	approvals []*Approval
	changes   changeLog

	// These are set from Start until it ends.
	engine *teamrun.Team
	cancel context.CancelCauseFunc
}

// New returns a run as it was stored.
func New(record store.Run, tasks []taskboard.Entry) *Run {
	r := &Run{
		Run: record, Number: record.ID,
		Name: "run-" + strconv.Itoa(record.ID), TeamID: "team-" + strconv.Itoa(record.Team),
	}
	for _, task := range tasks {
		r.addTask(task)
	}
	return r
}

// Open reports whether r has yet to end.
func (r *Run) Open() bool { return r != nil && !r.State.Status.Ended() }

// Engine returns what drives r, or nil if nothing does.
func (r *Run) Engine() *teamrun.Team {
	if r == nil {
		return nil
	}
	return r.engine
}

// Revision rises with each change to r.
func (r *Run) Revision() int { return r.revision }

// Tasks returns those of an open run. The caller must not change them.
func (r *Run) Tasks() []taskboard.Entry { return r.tasks }

// Task returns one of the tasks of an open run, or the zero Entry.
func (r *Run) Task(id string) taskboard.Entry {
	if place, ok := r.places[id]; ok && r.Open() {
		return r.tasks[place]
	}
	return taskboard.Entry{}
}

// JobKey names one of r's jobs among those of all runs.
func (r *Run) JobKey(job string) string { return r.Name + "/" + job }

// JobKeys returns the keys of the jobs that were under way when r was stored.
func (r *Run) JobKeys() map[string]bool {
	keys := map[string]bool{}
	if r.Open() {
		for _, job := range r.saved().Jobs() {
			keys[r.JobKey(job)] = true
		}
		if r.Verdict != nil {
			keys[r.JobKey(FixJob)] = true
		}
	}
	return keys
}

func (r *Run) saved() teamrun.State {
	state := r.State
	state.Tasks = slices.Clone(r.tasks)
	return state
}

// Start gives r an engine, made from its procedure and cfg. It returns a function, to be
// called without the lock, that carries r on from where it was stored to its last state.
// That is a failed one if the engine cannot be made or restored. ctx ends when r is
// stopped, or has ended.
func (r *Run) Start(cfg teamrun.Config) (ctx context.Context, drive func() teamrun.State) {
	ctx, r.cancel = context.WithCancelCause(context.Background())
	cfg.ID = r.Name
	if len(r.Plan) > 0 {
		cfg.Planner = teamrun.Fixed(r.Plan...)
	}
	if !r.Synthesizes() {
		cfg.Synthesizer = teamrun.Digest
	}
	saved := r.saved()
	engine, err := teamrun.New(cfg)
	if err != nil {
		return ctx, func() teamrun.State { return abandoned(saved, err) }
	}
	r.engine = engine
	return ctx, func() teamrun.State {
		if err := engine.Restore(context.WithoutCancel(ctx), saved); err != nil {
			return abandoned(saved, err)
		}
		last, err := engine.Resume(ctx)
		if !last.Status.Ended() {
			return abandoned(saved, err)
		}
		return last
	}
}

// Stop has r end as failed, if it is under way.
func (r *Run) Stop(why error) {
	if r.Engine() != nil {
		r.cancel(why)
	}
}

// CheckMembership returns why members cannot come and go during r, if they cannot.
func (r *Run) CheckMembership() error {
	if r.Open() && !r.Options.AllowDynamicMemberRegistration {
		return fmt.Errorf("%s was started with allow_dynamic_member_registration off: wait for it to end", r.Name)
	}
	return nil
}

// Takers returns those of members that take r's tasks. Its planner and its synthesizer
// do so only if a plan names them, or if nobody else can.
func (r *Run) Takers(members []teamrun.Member) []teamrun.Member {
	named := map[string]bool{}
	for _, task := range r.Plan {
		named[task.Member] = true
	}
	for _, task := range r.tasks {
		named[task.Member] = true
	}
	takers := slices.DeleteFunc(slices.Clone(members), func(m teamrun.Member) bool {
		return r.hasRole(m.ID) && !named[m.ID]
	})
	if len(takers) == 0 {
		return members
	}
	return takers
}

func (r *Run) hasRole(member string) bool { return member == r.Planner || member == r.Synthesizer }

// Join lets a new teammate take r's tasks, if r is under way.
func (r *Run) Join(m teamrun.Member) {
	if r.Engine() != nil && !r.hasRole(m.ID) {
		_ = r.engine.Add(m) // it refuses only what the team already has
	}
}

// Leave takes r's tasks from a teammate, if r is under way.
func (r *Run) Leave(member string) {
	if r.Engine() != nil {
		_ = r.engine.Remove(member) // it refuses only one who takes no tasks
	}
}
