package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/runs"
	"navrad/token"
)

// LaunchRequest asks for a team to be made, and run once.
type LaunchRequest struct {
	Blueprint            store.Blueprint
	Objective, Workspace string
	Upload               *store.Upload // in place of Workspace, for the operator alone
	Notes                []string      // for the run to report
	Models               []string      // the first is every member's, and candidates take them in turn
	Agents               []string      // likewise, for the members that run commands

	// For a run that carries on from another, whose checks it keeps: what that had merged, and
	// the label of what is taken from it.
	CarriesOn bool
	Merges    []store.Merge
	Label     ifc.Label
}

// Grant returns the most that a member of a team that the caller makes can be granted.
func (c *Call) Grant() token.Grant { return *cmp.Or(c.caller.passesOn, &c.caller.Claims.Grant) }

// launchPlan is a LaunchRequest that has passed the checks that need no lock.
type launchPlan struct {
	team    TeamRequest
	folder  teamFolder
	members []store.MemberSpec
	run     runs.Request
	merges  []store.Merge
	notes   []string
}

// Launch makes a team from a blueprint and starts its one run, all or nothing.
// The team is a teammate's subteam or a lead's root team, and is shut down when
// the run ends. Access: Anyone.
func (c *Call) Launch(ctx context.Context, launch LaunchRequest) (api.Flow, error) {
	c.upload = launch.Upload
	plan, err := c.planLaunch(ctx, launch)
	if err != nil {
		return api.Flow{}, err
	}
	return change(ctx, c, func(tx *txn) (api.Flow, error) { return tx.launch(c, plan) })
}

func (c *Call) planLaunch(ctx context.Context, launch LaunchRequest) (launchPlan, error) {
	live, lead := c.s.live(), c.caller.member()
	for _, name := range launch.Models {
		live.Models.Refresh(ctx)
		if err := live.Models.Check(name); err != nil {
			return launchPlan{}, err
		}
	}
	b, err := launch.withChoices()
	if err != nil {
		return launchPlan{}, err
	}
	p := launchPlan{
		team: launch.teamRequest(c.caller, live.Config.Budget), members: slices.Clone(b.Members), merges: launch.Merges,
		run: runs.Request{Objective: launch.Objective, Label: launch.Label, Procedure: b.Procedure},
	}
	p.folder, err = c.checkTeam(p.team)
	p.notes = slices.Concat(launch.Notes, p.folder.notes)
	if !launch.CarriesOn {
		var fromProject []string
		p.run.Procedure, fromProject = c.procedureWithProject(p.run.Procedure, p.members, p.folder.project, lead)
		p.notes = append(p.notes, fromProject...)
	}
	if err := errors.Join(err, p.run.Validate()); err != nil {
		return launchPlan{}, err
	}
	if err := c.checkProcedure(p.run.Procedure, p.members); err != nil {
		return launchPlan{}, err
	}
	for i := range p.members {
		spec := &p.members[i]
		err := c.s.checkMember(ctx, spec, c.Grant(), lead, p.folder.project)
		if err == nil && spec.Agent != "" {
			narrowForAgent(spec, p.run.Agents...)
			err = live.checkAgents(*spec, p.run.Agents...)
		}
		if err != nil {
			return launchPlan{}, fmt.Errorf("member %.80q: %w", spec.Name, err)
		}
		for _, note := range memberNotes(*spec) {
			p.notes = append(p.notes, spec.Name+": "+note)
		}
	}
	return p, nil
}

// withChoices returns the blueprint with the request's models and agents.
func (launch LaunchRequest) withChoices() (store.Blueprint, error) {
	b := launch.Blueprint
	if len(launch.Models) > 0 {
		b = memberspec.WithModel(b, launch.Models[0])
		if len(launch.Models) > 1 || b.Models != nil {
			b.Models = launch.Models
		}
	}
	if len(launch.Agents) == 0 {
		return b, nil
	}
	b, used := withAgent(b, launch.Agents[0])
	if !used {
		return b, errors.New("an agent does the work of members that run commands, and this team has none: " +
			"give one the operation exec, or leave the agent out")
	}
	if len(launch.Agents) > 1 || b.Agents != nil {
		b.Agents = launch.Agents
	}
	return b, nil
}

// teamRequest returns the team that the request's blueprint asks for, if caller makes it.
func (launch LaunchRequest) teamRequest(caller Caller, defaults config.Budget) TeamRequest {
	b := launch.Blueprint
	want := TeamRequest{
		Name: b.Name, Description: b.Description, Workspace: launch.Workspace,
		MaxDepth: b.Budget.MaxDepth, MaxAgents: b.Budget.MaxAgents, MaxTokens: b.Budget.MaxTokens,
		TimeoutSecs: b.Budget.TimeoutSecs, MaxIterations: b.Budget.MaxIterations, MaxCost: b.Budget.MaxCost,
	}
	// A root team that sets no bound gets what its blueprint needs, up to the ceiling.
	isRoot := caller.member() == nil
	agents, depth := memberspec.Size(&b)
	if isRoot && want.MaxAgents == nil && agents > defaults.MaxAgents {
		want.MaxAgents = &agents
	}
	if isRoot && want.MaxDepth == nil && depth > defaults.MaxDepth {
		want.MaxDepth = &depth
	}
	// The operator is there to end a run that takes too long, and a lead may not be.
	if caller.operator && want.TimeoutSecs == nil {
		want.TimeoutSecs = &defaults.Ceiling.TimeoutSecs
	}
	return want
}

func (tx *txn) launch(c *Call, p launchPlan) (api.Flow, error) {
	lead := c.caller.member()
	record, err := tx.planTeam(c, p.team, p.folder)
	record.Origin = record.Origin.Join(p.run.Label)
	if p.run.From != nil {
		record.Seed = p.run.From.Patch
	}
	if err == nil {
		err = tx.checkRoom(record, p.members, lead)
	}
	if err == nil && (record.Budget.MaxCost > 0 || lead != nil && lead.team.costLeft() != nil) {
		err = memberspec.CheckPrices(tx.live().Models, p.members, p.run.Models...)
	}
	if err != nil {
		return api.Flow{}, err
	}
	t := tx.createTeam(c, record)
	for _, spec := range p.members {
		tx.addMember(t, spec, record.Origin, c.caller.Claims.Subject)
	}
	r := tx.beginRun(c, t, p.run, p.notes...)
	r.Disposable = true
	for i, merge := range p.merges {
		merge.Head = store.Head{Run: r.Number, Place: i + 1}
		merge.Earlier = true
		tx.write(t, merge)
	}
	progress := api.Progress{
		TeamID: t.id, Workspace: c.folderOf(t), Status: r.State.Status, Label: record.Origin, Notes: p.notes,
	}
	return api.Flow{FlowID: r.Name, Progress: progress, Nodes: []api.TaskStatus{}}, nil
}

// checkRoom checks that a team yet to be made could take all of specs.
func (tx *txn) checkRoom(record store.Team, specs []store.MemberSpec, lead *member) error {
	if len(specs) > record.Budget.MaxAgents {
		return fmt.Errorf("the team has %d members, over its max_agents, %d: raise that, or use fewer",
			len(specs), record.Budget.MaxAgents)
	}
	for _, spec := range specs {
		if err := checkLocality(spec, record.Origin); err != nil {
			return err
		}
	}
	if lead == nil {
		return nil
	}
	// Of teammates that hold every sandbox, the last must not wait for another.
	if lead.traits().Sandboxed && tx.admission.Sandboxes() >= tx.live().Config.Server.MaxSandboxes {
		return errors.New("the server has no sandbox free for a subteam: do the work yourself")
	}
	return lead.team.checkRoomFor(len(specs))
}
