package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"navrad/internal/config"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/internal/workspace"
	"navrad/supervisor/api"
	"navrad/supervisor/budget"
	"navrad/supervisor/money"
)

// TeamRequest asks for a team. A nil bound takes the default.
type TeamRequest struct {
	Name, Description, Workspace string

	MaxDepth, MaxAgents, MaxTokens, TimeoutSecs, MaxIterations *int

	MaxCost money.Amount // likewise at 0
}

func (req TeamRequest) asked() budget.Asked {
	return budget.Asked{
		MaxDepth: req.MaxDepth, MaxAgents: req.MaxAgents, MaxTokens: req.MaxTokens,
		TimeoutSecs: req.TimeoutSecs, MaxIterations: req.MaxIterations, MaxCost: req.MaxCost,
	}
}

// CreateTeam makes a root team for a lead, or a subteam for a teammate. Access: Anyone.
func (c *Call) CreateTeam(ctx context.Context, req TeamRequest) (api.TeamInfo, error) {
	folder, err := c.checkTeam(req)
	if err != nil {
		return api.TeamInfo{}, err
	}
	return change(ctx, c, func(tx *txn) (api.TeamInfo, error) {
		record, err := tx.planTeam(c, req, folder)
		if err != nil {
			return api.TeamInfo{}, err
		}
		info := c.info(tx.createTeam(c, record))
		info.Notes = folder.notes
		return info, nil
	})
}

// planTeam returns the team that c's caller would get, and changes nothing.
func (tx *txn) planTeam(c *Call, req TeamRequest, folder teamFolder) (record store.Team, err error) {
	record = store.Team{
		ID: tx.lastTeam + 1, Name: req.Name, Description: req.Description, Workspace: folder.dir,
		Project: folder.project, Origin: tx.writerLabel(c).Join(folder.label),
		CreatedAt: tx.now, Transient: tx.opts.Transient, Upload: c.upload,
	}
	cfg := tx.live().Config
	a := c.caller.attempt
	if a == nil {
		record.Lead = c.caller.Claims
		record.Budget, err = budget.ForRoot(req.asked(), cfg.Budget)
		return record, err
	}
	parent := a.member.team
	left := parent.remaining(tx.now)
	record.LeadMember, record.LeadAttempt = a.member.ID, a.Number
	record.Budget = budget.ForSubteam(req.asked(), parent.Budget, left.Tokens, left.Secs, left.Cost)
	return record, parent.checkRoomForSubteam(cfg.Server.MaxSandboxes)
}

// createTeam makes the team that planTeam has just returned.
func (tx *txn) createTeam(c *Call, record store.Team) *team {
	tx.lastTeam++
	t := tx.linkTeam(record, c.caller.member())
	t.maker = c.caller.attempt
	if t.maker != nil {
		t.maker.subteams = append(t.maker.subteams, t)
	}
	tx.setTimer(t)
	tx.save(t, &t.Team)
	tx.emit(t, event("team.created", c.caller.Claims.Subject, t.Name, fmt.Sprintf("%+v", t.budget())))
	return t
}

// checkTeam makes the checks that need no lock, and returns the team's workspace.
func (c *Call) checkTeam(req TeamRequest) (teamFolder, error) {
	err := errors.Join(limits.Name("name", req.Name), limits.Size("description", req.Description, limits.MaxDescription))
	if err != nil {
		return teamFolder{}, err
	}
	return c.openFolder(req.Workspace)
}

// openFolder finds the folder that the caller names for a new team.
func (c *Call) openFolder(name string) (teamFolder, error) {
	open := c.openForLead
	if c.upload != nil {
		open = c.openUpload
	} else if c.team != nil {
		parent, err := c.source()
		if err != nil {
			return teamFolder{}, err
		}
		open = func(dir string) (*workspace.Workspace, error) { return parent.SubFor(dir, c.Reader.Clearance) }
	}
	w, err := open(name)
	if err != nil {
		return teamFolder{}, err
	}
	return c.readFolder(w)
}

// checkRoomForSubteam returns why t can have no more subteams, if it cannot.
func (t *team) checkRoomForSubteam(maxSandboxes int) error {
	switch {
	case t.Budget.MaxDepth == 0:
		return fmt.Errorf("a subteam at depth %d would pass max_depth: do the work yourself", t.depth+1)
	case t.levelsBelow(maxSandboxes) == 0:
		return errors.New("a subteam this deep could never run, given the server's max_sandboxes: do the work yourself")
	case t.root.created >= maxCreated:
		return errCreatedTooMany
	case t.root.openTeams >= t.root.Budget.MaxAgents:
		return fmt.Errorf("the tree has as many open subteams as max_agents, %d: use or shut down one of yours",
			t.root.Budget.MaxAgents)
	}
	return nil
}

// Extend adds time, tokens or money to a root team, up to the ceiling. The time
// of a team that has run out counts from now. Access: LeadsOnly.
func (c *Call) Extend(ctx context.Context, add budget.Extension) (api.TeamInfo, error) {
	return change(ctx, c, func(tx *txn) (api.TeamInfo, error) {
		t := c.team
		if t.lead != nil {
			return api.TeamInfo{}, fmt.Errorf("only a root team can be extended, by its lead: %s is part of %s",
				t.id, t.root.id)
		}
		if t.closed() {
			return api.TeamInfo{}, t.errClosed()
		}
		extended, err := budget.Extend(t.Budget, tx.live().Config.Budget.Ceiling, tx.now.Sub(t.CreatedAt), add)
		if err != nil {
			return api.TeamInfo{}, err
		}
		t.Budget = extended
		if add.TimeoutSecs > 0 {
			tx.setTimer(t)
		}
		tx.ledger.Wake()
		tx.save(t, &t.Team)
		tx.emit(t, event("team.extended", c.caller.Claims.Subject, t.Name, fmt.Sprintf("%+v", t.Budget)))
		return c.info(t), nil
	})
}

func (c *Call) info(t *team) api.TeamInfo {
	return api.TeamInfo{TeamID: t.id, Name: t.Name, Workspace: c.folderOf(t), Depth: t.depth, Budget: t.budget()}
}

// budget is t's Budget, with the time, tokens and money that really apply.
func (t *team) budget() config.Allowance {
	applies := t.Budget
	if applies.MaxTokens == 0 {
		applies.MaxTokens = t.TokensUsed + t.tokensLeft()
	}
	if left := t.costLeft(); applies.MaxCost == 0 && left != nil {
		applies.MaxCost = t.Cost + *left
	}
	applies.TimeoutSecs = int(t.deadline().Sub(t.CreatedAt) / time.Second)
	return applies
}

func (t *team) remaining(now time.Time) api.Remaining {
	left := api.Remaining{Depth: t.Budget.MaxDepth, Agents: t.Budget.MaxAgents, Tokens: t.tokensLeft(), Cost: t.costLeft()}
	for above := range t.lineage() {
		left.Agents = min(left.Agents, above.Budget.MaxAgents-above.agents)
	}
	if !t.closed() {
		left.Secs = max(int(t.deadline().Sub(now)/time.Second), 0)
	}
	return left
}

func (t *team) tokensLeft() int {
	left := math.MaxInt
	for above := range t.lineage() {
		if above.Budget.MaxTokens > 0 {
			left = min(left, above.Budget.MaxTokens-above.TokensUsed)
		}
	}
	return max(left, 0)
}

// costLeft is nil if no max_cost binds t.
func (t *team) costLeft() (left *money.Amount) {
	for above := range t.lineage() {
		own := max(above.Budget.MaxCost-above.Cost, 0)
		if above.Budget.MaxCost > 0 && (left == nil || own < *left) {
			left = new(own)
		}
	}
	return left
}

// accepting returns why t takes no more work, if it does not.
func (t *team) accepting(now time.Time) error {
	switch {
	case t.closed():
		return t.errClosed()
	case now.Before(t.deadline()):
		return nil
	case t.lead == nil:
		return fmt.Errorf("%s has timed out: give it more time with team_extend, or make a new team", t.id)
	}
	return fmt.Errorf("%s has timed out: make a new team", t.id)
}

func (t *team) errClosed() error {
	return fmt.Errorf("%s is shut down: its results can still be read, but new work needs a new team", t.id)
}
