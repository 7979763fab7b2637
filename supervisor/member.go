package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/config/project"
	"navrad/internal/model"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/sandbox"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/ending"
	"navrad/supervisor/executor"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

const (
	auto     = memberspec.Auto  // as a model or a locality
	everyone = teamrun.Everyone // as a recipient
	leadName = teamrun.Lead     // as an author or a recipient

	maxInstructions = 64 << 10
)

// Authority returns the most that a member of the call's team can be granted.
func (c *Call) Authority() token.Grant { return c.team.authority() }

// Add adds a teammate. The notes are passed on to the lead. Access: LeadsOnly.
func (c *Call) Add(ctx context.Context, spec store.MemberSpec, notes []string) (api.MemberInfo, error) {
	t := c.team
	if err := c.s.checkMember(ctx, &spec, c.Authority(), t.lead, t.Project); err != nil {
		return api.MemberInfo{}, err
	}
	notes = append(notes, memberNotes(spec)...)
	return change(ctx, c, func(tx *txn) (api.MemberInfo, error) {
		for _, name := range spec.WorkspaceFrom {
			if _, err := t.author(name, 0, c.Reader); err != nil {
				return api.MemberInfo{}, fmt.Errorf("workspace_from: %w", err)
			}
		}
		err := tx.add(t, spec, tx.writerLabel(c), c.caller.Claims.Subject)
		return api.MemberInfo{Settings: spec.Settings, Notes: notes}, err
	})
}

// add adds a checked teammate if t can take it, in its run too.
func (tx *txn) add(t *team, spec store.MemberSpec, label ifc.Label, actor string) error {
	if err := t.accepting(tx.now); err != nil {
		return err
	}
	if old := t.byName[spec.Name]; old != nil && !old.Removed {
		return fmt.Errorf("%s already has a teammate %q: message it, or choose another name", t.id, spec.Name)
	}
	err := errors.Join(checkLocality(spec, label.Join(t.Origin)),
		t.checkRoomFor(1), t.run.CheckMembership())
	if err == nil && t.costLeft() != nil {
		err = memberspec.CheckPrices(tx.live().Models, []store.MemberSpec{spec})
	}
	if err != nil {
		return err
	}
	if t.lead != nil && t.root.created >= maxCreated {
		return errCreatedTooMany
	}
	m := tx.addMember(t, spec, label, actor)
	t.run.Join(worker{s: tx.Supervisor, member: m, run: t.run}.asMember())
	return nil
}

// checkLocality refuses a remote teammate whose own settings are labelled above Public.
func checkLocality(spec store.MemberSpec, label ifc.Label) error {
	if spec.Locality == config.Remote && label.Confidentiality > ifc.Public {
		return errRemote(spec.Name, label)
	}
	return nil
}

// checkRoomFor refuses n more teammates in or below t if that would pass a max_agents.
func (t *team) checkRoomFor(n int) error {
	for above := range t.lineage() {
		if above.agents+n > above.Budget.MaxAgents {
			return fmt.Errorf("%s and its subteams have %d teammates, and %d more would pass max_agents, %d: "+
				"use one that exists, or free a place with team_remove",
				above.id, above.agents, n, above.Budget.MaxAgents)
		}
	}
	return nil
}

func (tx *txn) addMember(t *team, spec store.MemberSpec, label ifc.Label, actor string) *member {
	tx.lastMember++
	label = label.Join(t.Origin) // a teammate is told its team's name and description
	m := t.join(store.Member{
		ID: tx.lastMember, Team: t.ID, MemberSpec: spec, Origin: label,
		Label: label.Join(ifc.Label{Confidentiality: spec.Clearance}),
	})
	tx.save(t, &m.Member)
	tx.emit(t, event("teammate.added", actor, m.Name,
		fmt.Sprintf("locality %s, operations %v, tools %v", m.Locality, m.Operations, m.Tools)))
	return m
}

// checkMember fills in the defaults of a spec for lead's team, and makes the checks that need no lock.
func (s *Supervisor) checkMember(
	ctx context.Context, want *store.MemberSpec, authority token.Grant, lead *member, p project.Project,
) error {
	err := errors.Join(
		limits.Name("name", want.Name), want.Grant().Within(authority),
		limits.Size("description", want.Description, limits.MaxDescription),
		limits.Size("instructions", want.Instructions, maxInstructions),
	)
	if err != nil {
		return err
	}
	if want.Name == everyone || strings.EqualFold(want.Name, leadName) || want.Name == api.WithheldName {
		return fmt.Errorf("the name %q is reserved: choose another", want.Name)
	}
	if want.Persona != "" {
		if _, err := s.live().Personas.Prompt(want.Persona); err != nil {
			return err
		}
	}
	want.Model, want.Locality = cmp.Or(want.Model, auto), cmp.Or(want.Locality, auto)
	if lead != nil && lead.Locality == config.Local {
		// Otherwise a local teammate could reach a remote model through a child.
		if want.Locality == config.Remote {
			return errors.New("this team's lead has locality local, so its teammates cannot be remote: omit locality")
		}
		want.Locality = config.Local
	}
	if lead != nil && executor.For(want.Blueprint).Traits().CallsModel {
		inheritModel(s.live().Models, want, lead)
	}

	if err := s.checkWorkspace(want, p); err != nil {
		return err
	}
	narrowForAgent(want, want.Agent)
	if err := s.live().checkAgents(*want, want.Agent); err != nil {
		return err
	}

	s.live().Models.Refresh(ctx)
	choice, err := s.live().Models.Choose(model.Need{
		Name: want.Model, Locality: (&member{Member: store.Member{MemberSpec: *want}}).locality(),
	})
	if err == nil && want.Model != auto && !choice.Named {
		want.UnknownModel = clip.Head(want.Model, 2*limits.MaxName)
		want.Model = auto
	}
	return err
}

func (s *Supervisor) checkWorkspace(want *store.MemberSpec, p project.Project) error {
	commands := changes.RunsCommands(want.Grant()) && executor.For(want.Blueprint).Traits().Sandboxed
	is := s.live().Driver.Isolation()
	switch {
	case changes.RunsCommands(want.Grant()) && !is.Exec:
		return errNoCommands(is)
	case want.Clearance > ifc.Public && want.Locality == config.Remote:
		return fmt.Errorf("a teammate with locality remote cannot hold files labelled %s: "+
			"omit clearance, or use locality local or auto", want.Clearance)
	case want.Image != "" && memberspec.CanBeChecked(*want) != nil:
		return errors.New(
			"an image is where commands and checks run: grant the operation exec and the tool exec_run, or omit image")
	case want.Image != "":
		_, err := s.live().image(want.Image)
		return err
	case commands:
		want.Image = cmp.Or(s.defaultImage(p), s.live().Config.Agents[want.Agent].Image)
		return s.checkProjectImage(p)
	}
	return nil
}

// memberNotes are what a lead should know of a checked spec.
func memberNotes(spec store.MemberSpec) (notes []string) {
	if spec.UnknownModel != "" {
		notes = append(notes, fallbackNote(spec.UnknownModel)+"; models_list shows the real ones")
	}
	if changes.RunsCommands(spec.Grant()) && executor.For(spec.Blueprint).Traits().Sandboxed && spec.Image == "" {
		notes = append(notes, "its sandbox has no shell or toolchain, so exec_run can run only static programs "+
			"in the workspace: the operator lists images under [images] in config.toml")
	}
	return notes
}

// errNoCommands refuses work that could only end with every command refused.
func errNoCommands(is sandbox.Isolation) error {
	why := cmp.Or(strings.Join(is.Notes, "; "), "its mode is "+is.Mode)
	return fmt.Errorf("the operation exec needs a sandbox that runs commands, and this server has none (%s). "+
		"navrad doctor says how to get one; or do the work without exec", why)
}

// Remove ends a teammate's work and frees its place. Its results stay readable
// until its name is used again. Access: LeadsOnly.
func (c *Call) Remove(ctx context.Context, name string) (api.Removal, error) {
	return change(ctx, c, func(tx *txn) (api.Removal, error) {
		t := c.team
		if t.closed() {
			return api.Removal{}, t.errClosed()
		}
		m, err := t.member(name, c.Reader)
		if err != nil {
			return api.Removal{}, err
		}
		if err := t.run.CheckMembership(); err != nil {
			return api.Removal{}, err
		}
		t.run.Leave(m.Name)
		removal := api.Removal{Name: name, Removed: true, TasksAborted: len(m.attempts)}
		tx.stopAll(m, ending.Failure(ending.Terminated, "removed from the team"))
		if m.current() != nil { // it is still stopping
			m.countWorking(-1)
		}
		m.Removed = true
		t.members = slices.DeleteFunc(t.members, func(other *member) bool { return other == m })
		t.countAgents(-1)
		tx.save(t, &m.Member)
		tx.emit(t, event("teammate.removed", c.caller.Claims.Subject, m.Name, ""))
		return removal, nil
	})
}
