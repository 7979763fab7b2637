package supervisor

import (
	"context"
	"fmt"

	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/runs"
	"navrad/supervisor/teamrun"
)

// Run starts a run, and returns at once. Access: LeadsOnly.
func (c *Call) Run(ctx context.Context, req runs.Request) (api.Started, error) {
	var members []store.MemberSpec
	var notes []string
	c.s.apply(func(*txn) { members = c.team.memberSpecs() })
	req.Procedure, notes = c.procedureWithProject(req.Procedure, members, c.team.Project, c.team.lead)
	if err := req.Validate(); err != nil {
		return api.Started{}, err
	}
	return change(ctx, c, func(tx *txn) (api.Started, error) {
		t := c.team
		if err := t.accepting(tx.now); err != nil {
			return api.Started{}, err
		}
		switch {
		case t.run.Open():
			return api.Started{}, fmt.Errorf("%s is busy with %s: wait for it with team_wait, or make another team",
				t.id, t.run.Name)
		case t.lead != nil && t.root.created >= maxCreated:
			return api.Started{}, errCreatedTooMany
		}
		for _, name := range []string{req.Planner, req.Synthesizer} {
			if name == "" && len(t.members) > 0 {
				continue
			}
			if _, err := t.member(name, c.Reader); err != nil {
				return api.Started{}, err
			}
		}
		if err := c.checkProcedure(req.Procedure, t.memberSpecs()); err != nil {
			return api.Started{}, err
		}
		r := tx.beginRun(c, t, req, notes...)
		return api.Started{RunID: r.Name, Status: r.State.Status}, nil
	})
}

// beginRun records a run of t, which has members and no open run, and sets it going.
func (tx *txn) beginRun(c *Call, t *team, req runs.Request, notes ...string) *runs.Run {
	for role, name := range map[string]*string{"planner": &req.Planner, "synthesizer": &req.Synthesizer} {
		if m := t.byName[role]; *name == "" && m != nil && !m.Removed && !req.Flow {
			*name = role
		}
	}
	if old := t.standIn; old != nil { // it has the last run's label
		old.Removed = true
		t.standIn = nil
		tx.save(t, &old.Member)
	}
	req.Plan = memberspec.AssignChecked(req.Plan, t.memberSpecs())
	tx.lastRun++
	r := runs.New(store.Run{
		ID: tx.lastRun, Team: t.ID, Procedure: req.Procedure, Queued: !req.Solo,
		TokensBefore: t.TokensUsed, CostBefore: t.Cost,
	}, nil)
	label := tx.writerLabel(c).Join(req.Label)
	r.State = teamrun.State{
		TeamID: r.Name, Objective: teamrun.Text{Body: req.Objective, Label: label}, Status: teamrun.Planning,
		Notes: notes, Origin: label, Label: label, StartedAt: tx.now,
	}
	tx.linkRun(r, t)
	tx.save(t, &r.Run)
	tx.emit(t, event("run.planning", c.caller.Claims.Subject, r.Name, ""))
	tx.driveRun(t)
	return r
}

func (tx *txn) linkRun(r *runs.Run, t *team) {
	tx.runs[r.Name] = r
	t.run = r
	t.runs = append(t.runs, r.Name)
	if t.lead != nil {
		t.root.created++
	}
}

// driveRun carries t's run on from its stored state, in a goroutine of its own.
func (tx *txn) driveRun(t *team) {
	host := runHost{tx.Supervisor, t, t.run}
	check := host.check()
	queue := host.newQueue(check)
	t.queue = queue
	ctx, drive := t.run.Start(host.config())
	if err := t.accepting(tx.now); err != nil {
		t.run.Stop(err)
	}
	tx.spawn(t, func() {
		if check != nil {
			check.onBase(ctx, queue)
		}
		host.end(ctx, drive(), queue)
	})
}
