package tools

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"navrad/internal/config/recipe"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
)

type delegateArgs struct {
	Task      string `json:"task" required:"true" doc:"What to do, with all the context that it needs"`
	Workspace string `json:"workspace" doc:"The project's folder; the answer names the default"`
	Write     *bool  `json:"write" doc:"It changes a private copy, and runs commands. A check implies this"`
	taskboard.Check
	Model     string `json:"model" doc:"From models_list; auto by default. Candidates take several in turn: a,b"`
	Agent     string `json:"agent" doc:"A coding agent from images_list; it implies write. Candidates take several: a,b"`
	Image     string `json:"image" doc:"Where commands and the check run, from images_list"`
	Persona   string `json:"persona" doc:"From personas_list"`
	Deadline  *int   `json:"timeout_secs" min:"1" doc:"Seconds until all work stops"`
	MaxTokens *int   `json:"max_tokens" min:"1" doc:"Model tokens in all"`

	MaxCost money.Amount `json:"max_cost" min:"0" doc:"Money in all"`
}

// check returns the one that was given or, unless the teammate is not to write, the project's.
func (args delegateArgs) check(c *supervisor.Call) (check taskboard.Check, err error) {
	check = args.Check
	switch {
	case check.Command == taskboard.NoCheck:
		check.Command = ""
	case check.Command == "" && (args.Write == nil || *args.Write):
		mayBeQuestion := args.Write == nil && !strings.Contains(args.Agent, ",") && reflect.ValueOf(check).IsZero()
		check.Command, err = c.ProjectCheck(args.Workspace)
		check.IfChanged = check.IfChanged || mayBeQuestion && check.Command != ""
	}
	return check, err
}

func (d *Dispatcher) delegate(ctx context.Context, c *supervisor.Call, args delegateArgs) (api.Delegated, error) {
	check, err := args.check(c)
	if err != nil {
		return api.Delegated{}, err
	}
	agents := splitNames(args.Agent)
	writes := check.Command != "" || agents != nil || args.Write != nil && *args.Write
	switch {
	case strings.TrimSpace(args.Task) == "":
		return api.Delegated{}, errors.New("task is empty: say what the teammate should do")
	case agents != nil && args.Write != nil && !*args.Write:
		return api.Delegated{}, errors.New("an outside agent can always change its copy of the files: leave out write")
	case writes && args.Write != nil && !*args.Write:
		return api.Delegated{}, errors.New("a check judges changes, and write is false: leave out one of them")
	}
	team := recipe.Default()
	if writes {
		commands := check.Command != "" || agents != nil || c.HasCommands() && changes.RunsCommands(c.Grant())
		team = recipe.Developers(commands, "")
	}
	team = team.Alone(args.Task, check)
	team.Budget = recipe.Budget{TimeoutSecs: args.Deadline, MaxTokens: args.MaxTokens, MaxCost: args.MaxCost}
	team.Members[0].Image = args.Image
	if args.Persona != "" {
		team.Members[0].Persona = args.Persona
	}

	flow, err := d.startTeam(ctx, c, LaunchSpec{
		Team: team, Objective: args.Task, Workspace: args.Workspace, Models: splitNames(args.Model), Agents: agents,
	})
	return api.Delegated{
		TeamID: flow.TeamID, Started: api.Started{RunID: flow.FlowID, Status: flow.Status},
		Workspace: flow.Workspace, Notes: flow.Notes,
	}, err
}

func splitNames(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

type giveUpArgs struct {
	Reason string `json:"reason" required:"true" doc:"What stands in the way"`
}

func giveUp(ctx context.Context, c *supervisor.Call, args giveUpArgs) (map[string]bool, error) {
	return c.GiveUp(ctx, args.Reason)
}
