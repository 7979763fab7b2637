package tools

import (
	"fmt"
	"slices"
	"strings"

	"navrad/internal/config/recipe"
	"navrad/internal/config/teammate"
	"navrad/token"
)

// grantWithPersona is grant, with a persona's tools as the default ones. A persona adds no operation: its
// file may come from a repository, and may take the name of a persona that flows rely on only to read.
func (d *Dispatcher) grantWithPersona(asked teammate.Settings, authority token.Grant) (token.Grant, error) {
	if asked.Persona == "" || asked.Tools != nil {
		return d.grant(asked.Operations, asked.Tools, authority)
	}
	p := d.personas.Find(asked.Persona)
	var tools []string
	if p.Tools != nil {
		tools = []string{}
		for _, name := range append(slices.Clip(p.Tools), "team_give_up") {
			t, exists := d.lookup(name)
			for server, why := range d.upstream.Down() {
				if !exists && strings.HasPrefix(name, server+"_") {
					return token.Grant{}, fmt.Errorf("the persona has the tool %s, whose server is down: %s", name, why)
				}
			}
			wanted := asked.Operations == nil || t.operation == "" || slices.Contains(asked.Operations, t.operation)
			if exists && wanted && authority.Allows(name, t.operation) {
				tools = append(tools, name)
			}
		}
	}
	grant, err := d.grant(asked.Operations, tools, authority)
	grant.Tools = slices.DeleteFunc(grant.Tools, p.DeniedTools.Has)
	return grant, err
}

// beyondPersonas has a note for each member that is given tools which its persona is not meant to have.
func (d *Dispatcher) beyondPersonas(team recipe.Team) (notes []string) {
	for _, m := range team.Members {
		p := d.personas.Find(m.Persona)
		beyond := slices.DeleteFunc(slices.Clone(m.Tools), func(name string) bool {
			t, _ := d.lookup(name)
			listed := p.Tools == nil || slices.Contains(p.Tools, name)
			return t.operation == "" || listed && !p.DeniedTools.Has(name)
		})
		if len(beyond) > 0 {
			notes = append(notes, fmt.Sprintf("%s has tools that its persona, %s, does not allow itself: %s",
				m.Name, p.Name, strings.Join(beyond, ", ")))
		}
	}
	return notes
}

// checkPersonaTools returns an error for each tool that a persona lists, and that does not exist.
func (d *Dispatcher) checkPersonaTools() (errs []error) {
	for _, p := range d.personas.List() {
		for _, name := range p.Tools {
			if _, exists := d.lookup(name); !exists && !d.assumedToExist(name) {
				errs = append(errs,
					fmt.Errorf("persona %q goes without %.80q: this server has no such tool", p.Name, name))
			}
		}
	}
	return errs
}
