package tools

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/config"
	"navrad/internal/config/persona"
	"navrad/internal/config/recipe"
	"navrad/internal/store"
	"navrad/supervisor"
	"navrad/supervisor/runs"
	"navrad/token"
)

const handoffTool = "handoff"

// blueprint works out the grants of a team that a holder of authority would make.
func (d *Dispatcher) blueprint(team recipe.Team, authority token.Grant) (store.Blueprint, error) {
	b := store.Blueprint{
		Name: team.Name, Description: team.Description, Budget: team.Budget,
		Procedure: store.Procedure{
			Planner: team.Planner, Synthesizer: team.Synthesizer, Options: team.Options,
			Plan: slices.Clone(team.Plan), Flow: team.Flow, MaxHops: team.MaxHops,
			Solo: team.Solo, Backlog: team.Backlog, Check: team.Check,
		},
	}
	if err := runs.ValidateChecks(b.Procedure); err != nil {
		return b, err
	}
	for _, m := range team.Members {
		spec, err := d.memberSpec(m, authority)
		if err != nil {
			return b, fmt.Errorf("member %.80q: %w", m.Name, err)
		}
		if team.Solo || team.Backlog { // it has nobody to share a blackboard with
			spec.Tools = slices.DeleteFunc(spec.Tools, func(tool string) bool { return !slices.Contains(m.Tools, tool) })
		}
		b.Members = append(b.Members, spec)
	}
	for i, task := range b.Plan {
		if task.Plans && b.Flow {
			var names []string
			for _, p := range d.personas.List() {
				names = append(names, p.Name)
			}
			b.Plan[i].Context = strings.TrimSpace(task.Context + "\n\nA new task's member may be any of these " +
				"specialists: " + strings.Join(names, ", ") + ".")
		}
	}
	return b, nil
}

// dropUnknownTools takes from a flow's members the tools and operations that do not exist
// here, since the flow may have been written for another server, and says so.
func (d *Dispatcher) dropUnknownTools(team recipe.Team) (notes []string) {
	if !team.Flow {
		return nil
	}
	keep := func(member string, names, known []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			if slices.Contains(known, name) || d.assumedToExist(name) {
				return false
			}
			notes = append(notes,
				fmt.Sprintf("%s goes without %.80q: this server has no such tool or operation", member, name))
			return true
		})
	}
	for i := range team.Members {
		m := &team.Members[i]
		m.Operations = keep(m.Name, m.Operations, operations)
		m.Tools = keep(m.Name, m.Tools, d.names())
	}
	return notes
}

// memberSpec fills in one teammate's operations and tools.
func (d *Dispatcher) memberSpec(m recipe.Member, authority token.Grant) (store.MemberSpec, error) {
	spec := store.MemberSpec{Settings: m.Settings, DefaultTools: m.Tools == nil, Handoffs: m.Handoffs}
	spec.ForceToolIterations = new(m.ForcedToolCalls())
	if m.Team != "" {
		return d.subteamSpec(spec, m, authority)
	}
	if m.Persona != "" {
		if _, err := d.personas.Prompt(m.Persona); err != nil {
			return spec, err
		}
	}
	grant, err := d.grantFor(m.Settings, authority)
	if err != nil {
		return spec, err
	}
	if len(m.Handoffs) > 0 && !grant.Allows(handoffTool, "") {
		grant.Tools = append(grant.Tools, handoffTool)
	}
	spec.Operations, spec.Tools = grant.Operations, grant.Tools
	return spec, nil
}

// subteamSpec grants a member that is a team all that it will pass on.
func (d *Dispatcher) subteamSpec(
	spec store.MemberSpec, m recipe.Member, authority token.Grant,
) (store.MemberSpec, error) {
	if !m.ValidForSubteam() || m.Locality == config.Remote {
		return spec, errors.New("the members of a team have settings of their own: " +
			"with team, give only name, description, and locality local or auto")
	}
	team, err := d.recipes.Team(m.Team)
	if err != nil {
		return spec, err
	}
	b, err := d.blueprint(team, authority)
	if err != nil {
		return spec, fmt.Errorf("team %q: %w", team.Name, err)
	}
	all := token.Grant{Tools: supervisor.TaskTools()}
	if runs.HasChecks(b.Procedure) {
		all = token.Grant{Operations: []string{"exec"}, Tools: append(all.Tools, "exec_run", "team_give_up")}
	}
	all = all.Narrowed(authority)
	for _, inner := range b.Members {
		all.Operations = append(all.Operations, inner.Operations...)
		all.Tools = append(all.Tools, inner.Tools...)
	}
	slices.Sort(all.Operations)
	slices.Sort(all.Tools)
	spec.Blueprint = &b
	spec.Operations, spec.Tools = slices.Compact(all.Operations), slices.Compact(all.Tools)
	return spec, nil
}

// Check returns an error for each team and flow that names a persona, a tool or
// an operation that does not exist.
func Check(recipes *recipe.Library, personas *persona.Core, servers []config.Upstream) (errs []error) {
	d := New(Parts{Personas: personas, Recipes: recipes})
	// Only a running server can say what tools it has.
	d.assumedToExist = func(tool string) bool {
		return slices.ContainsFunc(servers, func(u config.Upstream) bool { return strings.HasPrefix(tool, u.Name+"_") })
	}
	everything := token.Grant{Operations: []string{token.Any}, Tools: []string{token.Any}}
	check := func(kind string, team recipe.Team) {
		for _, note := range d.dropUnknownTools(team) {
			errs = append(errs, fmt.Errorf("%s %q: %s", kind, team.Name, note))
		}
		if _, err := d.blueprint(team, everything); err != nil {
			errs = append(errs, fmt.Errorf("%s %q cannot run: %w", kind, team.Name, err))
		}
	}
	for _, team := range recipes.Teams() {
		check("team", team)
	}
	for _, flow := range recipes.Flows() {
		if team, err := flow.Sample(); err != nil {
			errs = append(errs, fmt.Errorf("flow %q cannot run: %w", flow.Name, err))
		} else {
			check("flow", team)
		}
	}
	return append(errs, d.checkPersonaTools()...)
}
