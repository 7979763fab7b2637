package supervisor_test

import (
	"fmt"
	"strings"
	"testing"

	"navrad/internal/store"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// endedFlow returns the team and the ID of a flow of n tasks, each of which gave output.
func (r *rig) endedFlow(n int, output string) (team, run string) {
	team = r.lead.createTeam(0)
	r.lead.add(team, "w", token.Grant{})
	procedure := store.Procedure{Options: teamrun.DefaultOptions(), Backlog: true}
	for i := range n {
		procedure.Plan = append(procedure.Plan, task(fmt.Sprint("t", i), "w"))
	}
	started, err := r.lead.call(team).Run(r.t.Context(), runs.Request{Objective: "win", Procedure: procedure})
	must(r.t, err)
	for agents := r.startedInOrder(); len(agents) > 0; agents = r.startedInOrder() {
		for _, a := range agents {
			a.answer(output)
		}
	}
	return team, started.RunID
}

func TestALargeRunThatHasEndedGivesTheOutputsThatFitAndSaysWhereTheRestIs(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		output := strings.Repeat("x", 50_000)
		team, run := r.endedFlow(101, output)
		flow := func(req supervisor.FlowRequest) (_ api.Flow, outputs int) {
			req.ID = run
			flow, err := r.lead.call("").Flow(t.Context(), req)
			must(t, err)
			for _, node := range flow.Nodes {
				outputs += len(node.Output) / len(output)
			}
			return flow, outputs
		}

		status, outputs := flow(supervisor.FlowRequest{Brief: true})
		equal(t, fmt.Sprintln(status.Status, len(status.Nodes), outputs, len(status.Output)), "completed 101 0 0\n")
		contains(t, status.Notes, "is left out: flow_result gives each task's part")
		result, outputs := flow(supervisor.FlowRequest{Outputs: true})
		equal(t, outputs, (4<<20)/len(output))
		contains(t, result.Notes, "flow_result gives one by its node_id")
		last, _ := flow(supervisor.FlowRequest{Outputs: true, Node: "t100"})
		equal(t, last.Output == output, true)

		waited, err := r.lead.call(team).Wait(t.Context(), supervisor.WaitRequest{})
		must(t, err)
		equal(t, waited.TaskCounts[taskboard.Completed], 101)
		equal(t, waited.Run.Tasks[0].Output == output, true)
		seen, err := r.supervisor.Admin().Inspect(t.Context(), api.Target{Run: run})
		must(t, err)
		equal(t, seen.Run.Tasks[100].Output == output, true)
		equal(t, strings.Count(seen.Run.Output, output), 101)
		stored, err := runs.InspectStored(t.Context(), r.registry.Store, run)
		must(t, err)
		equal(t, stored.Output == seen.Run.Output && stored.Tasks[100].Output == output, true)

		_, run = r.endedFlow(1, output)
		status, _ = flow(supervisor.FlowRequest{Brief: true})
		equal(t, status.Output, "")
		contains(t, status.Notes, "the output has 50000 bytes, and is left out: flow_result gives it")
		result, _ = flow(supervisor.FlowRequest{Outputs: true})
		equal(t, result.Output == output, true)
	})
}
