package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/config/recipe"
	"navrad/internal/config/teammate"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/token"
)

var (
	defaultOperations = []string{"read", "search", "list"}
	operations        = []string{"read", "search", "list", "write", "edit", "delete", "git.commit", "exec"}

	agentOperations = []string{"read", "search", "list", "write", "edit", "delete", "exec"}
)

type addArgs struct {
	teammate.Settings
	Team string `json:"team" doc:"A configured team, the NAME of a tool ask_NAME, that does this teammate's work"`
}

func (d *Dispatcher) addTeammate(ctx context.Context, c *supervisor.Call, args addArgs) (api.MemberInfo, error) {
	spec, err := d.memberSpec(recipe.Member{Settings: args.Settings, Team: args.Team}, c.Authority())
	if err != nil {
		return api.MemberInfo{}, err
	}
	return c.Add(ctx, spec, d.uselessGrantNotes(spec.Grant(), args))
}

// grantFor is grant for a teammate. An outside agent changes files and runs commands, and so is granted those.
func (d *Dispatcher) grantFor(asked teammate.Settings, authority token.Grant) (token.Grant, error) {
	if asked.Agent == "" || asked.Agent == config.BuiltInAgent {
		return d.grantWithPersona(asked, authority)
	}
	if asked.ForceToolIterations != nil {
		return token.Grant{}, errors.New("force_tool_iterations has no effect on an outside agent: leave out one of them")
	}
	if asked.Operations == nil {
		asked.Operations = agentOperations
	}
	if asked.Tools != nil {
		asked.Tools = append(slices.Clip(asked.Tools), "exec_run")
	}
	return d.grant(asked.Operations, asked.Tools, authority)
}

// grant turns what a lead asked for into a Grant. What it left to the defaults
// is cut to its authority; what it named is not, so that asking too much fails.
func (d *Dispatcher) grant(ops, tools []string, authority token.Grant) (token.Grant, error) {
	if err := checkNames("operation", ops, operations); err != nil {
		return token.Grant{}, err
	}
	if err := checkNames("tool", slices.DeleteFunc(slices.Clone(tools), d.assumedToExist), d.names()); err != nil {
		return token.Grant{}, errors.Join(err, d.upstreamOutages())
	}
	if ops == nil {
		ops = token.Grant{Operations: defaultOperations}.Narrowed(authority).Operations
	}

	grant := token.Grant{Operations: []string{}}
	for _, op := range operations {
		if slices.Contains(ops, op) {
			grant.Operations = append(grant.Operations, op)
		}
	}
	for _, t := range d.all() {
		usable := authority.Allows(t.name, "") && (t.operation == "" || slices.Contains(ops, t.operation))
		if t.given == always || slices.Contains(tools, t.name) || tools == nil && t.given == byDefault && usable {
			grant.Tools = append(grant.Tools, t.name)
		}
	}
	return grant, nil
}

func checkNames(kind string, names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return errUnknown(kind, name, known)
		}
	}
	return nil
}

// uselessGrantNotes points out what a lead asked for that cannot do anything.
func (d *Dispatcher) uselessGrantNotes(grant token.Grant, asked addArgs) (notes []string) {
	used := map[string]bool{}
	for _, name := range grant.Tools {
		t, _ := d.lookup(name)
		used[t.operation] = true
		if !grant.Allows(t.name, t.operation) {
			notes = append(notes, fmt.Sprintf("%s cannot be called without the operation %s", t.name, t.operation))
		}
	}
	unused := slices.DeleteFunc(slices.Clone(grant.Operations), func(op string) bool { return used[op] })
	if asked.Operations != nil && asked.Agent == "" && len(unused) > 0 {
		notes = append(notes, "none of its tools uses "+strings.Join(unused, ", "))
	}
	if asked.Clearance > ifc.Public && asked.WorkspaceFrom == nil && !changes.Writes(grant) {
		notes = append(notes, "clearance only raises its label, since it changes no files: "+
			"without a private workspace it can read any that its locality allows")
	}
	return notes
}
