package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"navrad/internal/config"
	"navrad/internal/config/recipe"
	"navrad/internal/store"
	"navrad/supervisor"
	"navrad/supervisor/api"
)

// askPrefix starts the name of the tool by which a configured team is called.
const askPrefix = "ask_"

func (d *Dispatcher) listFlows(context.Context, *supervisor.Call, none) (map[string][]*recipe.Flow, error) {
	return map[string][]*recipe.Flow{"flows": append([]*recipe.Flow{}, d.recipes.Flows()...)}, nil
}

type flowArgs struct {
	Name       string         `json:"flow_name" doc:"A name from flow_list"`
	Definition string         `json:"flow_definition" doc:"A flow as YAML, in place of flow_name"`
	Prompt     string         `json:"prompt" doc:"What the flow is to work on"`
	Parameters map[string]any `json:"parameters" doc:"Values for the flow's parameters"`
	Workspace  string         `json:"workspace" doc:"As for team_create"`
}

func (d *Dispatcher) startFlow(ctx context.Context, c *supervisor.Call, args flowArgs) (api.Flow, error) {
	var flow *recipe.Flow
	var err error
	switch {
	case (args.Name == "") == (args.Definition == ""):
		err = errors.New("give either flow_name, from flow_list, or flow_definition")
	case args.Name != "":
		flow, err = d.recipes.Flow(args.Name)
	default:
		flow, err = recipe.ParseFlow([]byte(args.Definition))
	}
	if err != nil {
		return api.Flow{}, err
	}
	team, err := flow.Team(args.Prompt, args.Parameters)
	if err != nil {
		return api.Flow{}, err
	}
	objective := cmp.Or(strings.TrimSpace(args.Prompt), team.Description, team.Name)
	return d.startTeam(ctx, c, LaunchSpec{
		Team: team, Objective: objective, Workspace: args.Workspace, Notes: flow.Warnings,
	})
}

type flowStatusArgs struct {
	FlowID string `json:"flow_id" required:"true" doc:"From the call that started it"`
}

func flowStatus(ctx context.Context, c *supervisor.Call, args flowStatusArgs) (api.Flow, error) {
	return c.Flow(ctx, supervisor.FlowRequest{ID: args.FlowID, Brief: true})
}

type flowResultArgs struct {
	FlowID      string   `json:"flow_id" required:"true" doc:"From the call that started it"`
	NodeID      string   `json:"node_id" doc:"One task, in place of the whole"`
	TimeoutSecs *float64 `json:"timeout_secs" min:"0" max:"3600" doc:"How long to wait; 30 by default"`
}

func flowResult(ctx context.Context, c *supervisor.Call, args flowResultArgs) (api.Flow, error) {
	return c.Flow(ctx, supervisor.FlowRequest{
		ID: args.FlowID, Node: args.NodeID, Outputs: true, Wait: waitFor(args.TimeoutSecs),
	})
}

func waitFor(secs *float64) time.Duration {
	if secs == nil {
		return defaultWait
	}
	return time.Duration(*secs * float64(time.Second))
}

type escalateArgs struct {
	Mandate string        `json:"mandate" required:"true" doc:"What the subteam should achieve"`
	Context string        `json:"context" doc:"What it needs to know"`
	Tasks   []recipe.Task `json:"tasks" doc:"Its plan; without it a model plans"`
}

func (d *Dispatcher) escalate(ctx context.Context, c *supervisor.Call, args escalateArgs) (api.Flow, error) {
	team, err := recipe.Escalation(args.Tasks)
	if err != nil {
		return api.Flow{}, err
	} else if strings.TrimSpace(args.Mandate) == "" {
		return api.Flow{}, errors.New("mandate is empty: say what the subteam should achieve")
	}
	launch := LaunchSpec{Team: team, Objective: strings.TrimSpace(args.Mandate + "\n\n" + args.Context)}
	// Nearly every teammate may escalate, and that is no leave to send its work to a cloud.
	local, only := c.EscalationModels()
	launch.Local = local
	if only != "" {
		launch.Models = []string{only}
	}
	return d.launchAndWait(ctx, c, launch, defaultWait)
}

type askArgs struct {
	Objective   string   `json:"objective" required:"true" doc:"What the team should achieve, with all the context that it needs"`
	Workspace   string   `json:"workspace" doc:"As for team_create"`
	TimeoutSecs *float64 `json:"timeout_secs" min:"0" max:"3600" doc:"How long to wait; 30 by default"`
}

// askTools returns a tool for each configured team.
func (d *Dispatcher) askTools() (tools []tool) {
	for _, team := range d.recipes.Teams() {
		tools = append(tools, tool{
			access: supervisor.Anyone,
			name:   askPrefix + team.Name, effect: creates, long: cut, rest: restOfFlow,
			description: strings.TrimSpace(team.Description + "\nGives the team " + team.Name + " an objective, " +
				"and returns its answer. If it is still at work, call flow_result."),
			handler: handle(func(ctx context.Context, c *supervisor.Call, args askArgs) (api.Flow, error) {
				return d.launchAndWait(ctx, c, LaunchSpec{
					Team: team, Objective: args.Objective, Workspace: args.Workspace,
				}, waitFor(args.TimeoutSecs))
			}),
		})
	}
	return tools
}

// launchAndWait launches a team, and waits a while for its answer.
func (d *Dispatcher) launchAndWait(
	ctx context.Context, c *supervisor.Call, launch LaunchSpec, wait time.Duration,
) (api.Flow, error) {
	flow, err := d.startTeam(ctx, c, launch)
	if err != nil {
		return flow, err
	}
	flow, err = c.Flow(ctx, supervisor.FlowRequest{ID: flow.FlowID, Wait: wait})
	if err == nil && !flow.Status.Ended() {
		flow.Notes = append(flow.Notes, "it is still at work: flow_result waits for its answer")
	}
	return flow, err
}

// LaunchSpec asks for a team to be made, and run once.
type LaunchSpec struct {
	Team      recipe.Team   `json:"team"`
	Objective string        `json:"objective"`
	Workspace string        `json:"workspace,omitempty"`
	Upload    *store.Upload `json:"upload,omitempty"` // in place of Workspace
	Local     bool          `json:"local,omitempty"`  // every member's locality is local
	Models    []string      `json:"models,omitempty"` // the first is every member's, and candidates take them in turn
	Agents    []string      `json:"agents,omitempty"` // likewise, for the members that run commands
	Branch    string        `json:"branch,omitempty"` // kept with the run, for the command line
	Notes     []string      `json:"-"`                // for the run to report

	// From names a run to carry on: with Objective as a further message, or with none by running
	// again what did not complete. Of Team only the Budget is then used. It is for the operator alone.
	From string `json:"from,omitempty"`
}

// Launch starts a team for the operator, and returns at once.
func (d *Dispatcher) Launch(ctx context.Context, launch LaunchSpec) (api.Flow, error) {
	c, err := d.supervisor.Begin(ctx, d.supervisor.Operator(), "", supervisor.Anyone)
	if err != nil {
		return api.Flow{}, err
	}
	if launch.From == "" {
		return d.startTeam(ctx, c, launch)
	}
	req, err := d.supervisor.Admin().CarryOn(ctx, launch.From, launch.Objective, launch.Team.Budget)
	if err != nil {
		return api.Flow{}, err
	}
	req.Workspace, req.Upload, req.Models = launch.Workspace, launch.Upload, launch.Models
	req.Agents = launch.Agents
	req.Blueprint.Branch = launch.Branch
	return c.Launch(ctx, req)
}

func (d *Dispatcher) startTeam(ctx context.Context, c *supervisor.Call, launch LaunchSpec) (api.Flow, error) {
	launch.Team.Members = slices.Clone(launch.Team.Members)
	if launch.Local {
		for i := range launch.Team.Members {
			launch.Team.Members[i].Locality = config.Local
		}
	}
	launch.Notes = slices.Concat(launch.Notes, d.dropUnknownTools(launch.Team), d.beyondPersonas(launch.Team))
	blueprint, err := d.blueprint(launch.Team, c.Grant())
	if err != nil {
		return api.Flow{}, err
	}
	blueprint.Branch = launch.Branch
	return c.Launch(ctx, supervisor.LaunchRequest{
		Blueprint: blueprint, Objective: launch.Objective, Workspace: launch.Workspace, Upload: launch.Upload,
		Models: launch.Models, Agents: launch.Agents, Notes: launch.Notes,
	})
}

type handoffArgs struct {
	Target string `json:"target" required:"true" doc:"The node that should carry on"`
	Task   string `json:"task" required:"true" doc:"What it should do, with all that it needs to know"`
}

func handoff(ctx context.Context, c *supervisor.Call, args handoffArgs) (api.Handoff, error) {
	return c.Handoff(ctx, strings.TrimSpace(args.Target), args.Task)
}
