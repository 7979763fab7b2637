package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"navrad/ifc"
	"navrad/internal/protocol/limits"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
)

// snapshotRun copies a run of the call's team, or with a task's ID only that much of it.
// It returns once what it found is on disk.
func (c *Call) snapshotRun(ctx context.Context, r *runs.Run, task string) (runs.Snapshot, error) {
	return c.snapshotRunWithin(ctx, r, task, c.maxOutput())
}

// snapshotRunWithin is snapshotRun without the answer of a run that has ended, if that has over maxAnswer bytes.
func (c *Call) snapshotRunWithin(ctx context.Context, r *runs.Run, task string, maxAnswer int) (runs.Snapshot, error) {
	var snapshot runs.Snapshot
	c.s.apply(func(tx *txn) {
		snapshot = r.Snapshot(task, c.team.Team, tx.now)
		for id, a := range c.team.jobs {
			if _, awaitsApproval := snapshot.Live[id]; a.run == r && a.EndedAt.IsZero() && !awaitsApproval {
				snapshot.Live[id] = a.liveStatus()
			}
		}
	})
	if err := c.s.awaitStored(ctx, c.team); err != nil {
		return snapshot, err
	}
	return snapshot, snapshot.Load(ctx, c.s.opts.Store, maxAnswer)
}

// snapshotWithOutputs is snapshotRun for all of a run, with loadOutputs.
func (c *Call) snapshotWithOutputs(ctx context.Context, r *runs.Run) (runs.Snapshot, error) {
	snapshot, err := c.snapshotRun(ctx, r, "")
	if err != nil {
		return snapshot, err
	}
	err = c.loadOutputs(ctx, &snapshot)
	return snapshot, err
}

// loadOutputs adds to a snapshot the outputs that the caller can be shown at once.
func (c *Call) loadOutputs(ctx context.Context, snapshot *runs.Snapshot) error {
	return snapshot.LoadOutputs(ctx, c.s.opts.Store, c.maxOutput())
}

func (c *Call) maxOutput() int {
	if c.caller.operator {
		return math.MaxInt // it must be able to read all that it may release
	}
	return limits.MaxRequest
}

// liveStatus is what a task's entry does not say yet of the work of a. It needs the lock.
func (a *attempt) liveStatus() api.TaskStatus {
	status := api.TaskStatus{Detail: a.detail(), WaitingFor: a.waitingFor(), Check: a.leading().checkSoFar()}
	tokens, spent := a.spentSoFar()
	status.TokensUsed, status.Cost = tokens, spent.Cost
	return status
}

// showRun shows the caller a snapshot, with the outputs of the tasks that it wants.
func (c *Call) showRun(snapshot runs.Snapshot, wanted func(task string) bool) api.Run {
	view := snapshot.View(c.viewer(snapshot.Tasks), wanted)
	if snapshot.Admit(c.Reader, snapshot.State.Origin) {
		view.Workspace = c.folderOf(c.team)
	}
	if view.Withheld {
		view.Output = c.Withheld("This answer", view.Label, view.RunID).Error()
	}
	return view
}

func noOutputs(string) bool { return false }

func allOutputs(string) bool { return true }

// viewer is the caller, as one who is shown tasks.
func (c *Call) viewer(tasks []taskboard.Entry) runs.Viewer {
	v := runs.Viewer{Reader: c.Reader, Origins: map[string]ifc.Label{}, MaxOutput: c.maxOutput()}
	for _, task := range tasks {
		v.Origins[runs.MemberOf(task)] = ifc.Label{}
	}
	c.s.apply(func(*txn) {
		for name := range v.Origins {
			if m := c.team.byName[name]; m != nil {
				v.Origins[name] = m.Origin
			}
		}
	})
	return v
}

// FlowRequest asks after any run that the caller leads.
type FlowRequest struct {
	ID      string
	Node    string        // if set, the answer is this task's
	Outputs bool          // of the tasks, once the run has ended
	Brief   bool          // a long answer is left out
	Wait    time.Duration // for the run, or the node, to end
}

// Flow returns where a run stands. It makes that run's team the call's. Access: Anyone.
func (c *Call) Flow(ctx context.Context, req FlowRequest) (api.Flow, error) {
	id := strings.TrimSpace(req.ID)
	node := strings.ToLower(strings.TrimSpace(req.Node))
	r, t := c.s.lookUpRun(id)
	if r == nil || !c.caller.leads(t) {
		return api.Flow{}, fmt.Errorf(
			"you have no flow %.80q: give the flow_id or run_id that you were given when you started it", id)
	}
	c.team = t

	waitCtx, cancel := context.WithTimeout(ctx, req.Wait)
	defer cancel()
	err := c.s.await(waitCtx, &t.changed, func(tx *txn) (bool, error) {
		ended := !r.Open() || r.Task(node).State.Ended()
		if !ended {
			tx.yield(c.caller)
		}
		return ended, tx.checkStanding(c.caller)
	})
	if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
		return api.Flow{}, err
	}
	maxAnswer := c.maxOutput()
	if req.Brief || node != "" {
		maxAnswer = limits.MaxAnswer / 2
	}
	snapshot, err := c.snapshotRunWithin(ctx, r, node, maxAnswer)
	if err != nil {
		return api.Flow{}, err
	}
	all := node == "" && req.Outputs && snapshot.State.Status.Ended()
	if all {
		if err := c.loadOutputs(ctx, &snapshot); err != nil {
			return api.Flow{}, err
		}
	}
	view := c.showRun(snapshot, func(task string) bool { return all || task == node })
	flow := api.Flow{FlowID: view.RunID, Progress: view.Progress, Nodes: view.Tasks}
	if node == "" || len(view.Tasks) == 0 && !view.Status.Ended() {
		return flow, nil
	}

	at := slices.IndexFunc(view.Tasks, func(task api.TaskStatus) bool { return task.ID == node })
	if at < 0 {
		return api.Flow{}, fmt.Errorf("%s has no node %.80q: flow_status lists them", r.Name, req.Node)
	}
	task := view.Tasks[at]
	flow.Nodes = []api.TaskStatus{task}
	flow.Output, flow.Label, flow.Withheld = task.Output, task.Label, task.Withheld
	if task.Withheld {
		flow.Output = c.Withheld("This output", task.Label, r.Name).Error()
	}
	return flow, nil
}

// lookUpRun returns a run and its team, or nils.
func (s *Supervisor) lookUpRun(name string) (*runs.Run, *team) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.runs[name]; r != nil {
		return r, s.teams[r.TeamID]
	}
	return nil, nil
}
