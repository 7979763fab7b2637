package supervisor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"navrad/ifc"
	"navrad/ifc/taint"
	"navrad/sandbox"
	"navrad/supervisor/api"
)

// maxStatusKeys keeps a status short, and its cost the same, however full the blackboard.
const maxStatusKeys = 1000

// The statuses of a teammate that has no result to show.
const (
	idle    = "idle"
	working = "working"
)

// pausing is the detail of a paused teammate that is still finishing an iteration.
const pausing = "pausing"

// Status returns a snapshot of the team. Access: MembersOnly.
func (c *Call) Status(ctx context.Context) api.Status {
	t := c.team
	isolation := c.s.live().Driver.Isolation()
	status := api.Status{Members: []api.MemberStatus{}, Notes: isolation.Notes}
	c.s.apply(func(tx *txn) {
		status.TeamSummary = t.summary(tx.now, c.Reader)
		status.Workspace = c.folderOf(t)
		status.Budget = t.budget()
		status.BudgetRemaining = t.remaining(tx.now)
		status.BlackboardEntries = t.board.Len()
		var hidden int
		status.BlackboardKeys, hidden = t.board.Keys(c.Reader, maxStatusKeys)
		status.Members = slices.Grow(status.Members, len(t.members))
		for _, m := range t.members {
			if c.Reader.Admit(m.Origin) {
				status.Members = append(status.Members, memberStatus(m, isolation))
			} else {
				hidden++
			}
		}
		if hidden > 0 {
			status.Withheld = c.withheldCount(hidden, "keys and teammates")
		}
		for _, sub := range t.openTree() {
			if sub != t && c.caller.leads(sub) {
				status.Subteams = append(status.Subteams, sub.summary(tx.now, c.Reader))
			}
		}
		if (status.Working > 0 || t.run.Open()) && c.caller.leads(t) {
			tx.yield(c.caller) // polling is waiting too
		}
	})
	_ = c.s.awaitStored(ctx, t) // with a failing disk, an answer is still better than none
	return status
}

// List returns the teams that the caller made, oldest first. Access: Anyone.
func (c *Call) List() []api.TeamSummary {
	summaries := []api.TeamSummary{}
	// The caller wrote these names itself. Through its own Reader they would
	// carry its label in one tree into all the others.
	own := &taint.Reader{Clearance: ifc.Secret}
	c.s.apply(func(tx *txn) {
		var teams []*team
		if a := c.caller.attempt; a != nil {
			teams = a.subteams
		} else {
			teams = tx.accountOf(c.caller.Claims.ID).teams
		}
		for _, t := range teams {
			summaries = append(summaries, t.summary(tx.now, own))
		}
	})
	return summaries
}

func (t *team) summary(now time.Time, r *taint.Reader) api.TeamSummary {
	summary := api.TeamSummary{
		TeamID: t.id, Name: api.WithheldName, State: "open", Depth: t.depth,
		ElapsedSecs: t.elapsed(now), Teammates: len(t.members), Working: t.working, TokensUsed: t.TokensUsed,
		Spent: api.Spent(t.Spent),
	}
	if r.Admit(t.Origin) {
		summary.Name, summary.Description = t.Name, t.Description
	}
	if t.run != nil {
		summary.RunID, summary.RunStatus = t.run.Name, t.run.State.Status
	}
	if t.closed() {
		summary.State = "shut_down"
	} else if !now.Before(t.deadline()) {
		summary.State = "timed_out"
	}
	return summary
}

// memberStatus holds no text but what m.Origin covers.
func memberStatus(m *member, isolation sandbox.Isolation) api.MemberStatus {
	status := api.MemberStatus{
		Name: m.Name, Status: m.status(), Detail: m.detail(), Persona: m.Persona, Model: m.Model, Locality: m.Locality,
		Grant: m.Grant(), Image: m.Image, Label: m.Label, TokensUsed: m.TokensUsed, Spent: api.Spent(m.Spent),
		TokensEstimated: m.TokensEstimated, Mode: isolation.Mode,
		Limits: api.Enforced{
			Limits: isolation.Limits, Network: isolation.Network, Rootless: isolation.Rootless,
			Unenforced: isolation.Unenforced,
		},
	}
	if m.Blueprint != nil {
		status.Team = m.Blueprint.Name
	}
	latest := m.last
	if a := m.current(); a != nil {
		a = a.leading()
		if a.state() != queued {
			status.Limits.Limits = a.Limits // as they were when it started
		}
		latest = a.Attempt
		status.Backlog = m.backlog()
		status.WaitingFor = a.waitingFor()
		if box := a.sandbox(); box != nil {
			status.SandboxID = box.ID()
		}
	}
	status.Reason = latest.Reason
	status.HasOutput = latest.HasOutput
	status.Iterations = latest.Calls
	status.Agent = cmp.Or(latest.CandidateAgent, m.Agent)
	if latest.Model != "" {
		status.Model, status.ModelReason = latest.Model, latest.ModelReason
	}
	return status
}

func (m *member) status() string {
	switch {
	case m.current() != nil:
		return working
	case m.LastEnded == 0:
		return idle
	}
	return m.last.State
}

// detail refines m's status. A paused teammate says so even when it has no work.
func (m *member) detail() string {
	switch a := m.current(); {
	case m.Paused && slices.ContainsFunc(m.attempts, (*attempt).pausing):
		return pausing
	case a != nil:
		return a.detail()
	case m.Paused && !m.Removed && !m.team.closed():
		return string(paused)
	}
	return ""
}

func (a *attempt) detail() string {
	a = a.leading()
	switch {
	case a.state() == checking || a.state() == merging:
		return a.State
	case a.pausing():
		return pausing
	case a.member.Paused:
		return string(paused)
	case a.state() == stopping:
		return string(running) // its sandbox still is
	case a.modelCalls.awaited.Awaited():
		return waitingForModel
	case a.openQuestions > 0:
		return waitingForAnswer
	}
	return a.State
}

// pausing reports whether a's teammate has been paused, and a is not held yet.
func (a *attempt) pausing() bool {
	return a.member.Paused && a.inTry() && a.state() != paused
}
