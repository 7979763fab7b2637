package supervisor

import (
	"cmp"
	"slices"
	"strings"

	"navrad/internal/workspace/worktree"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/taskboard"
)

// Work with a check can be given to several candidates: attempts of one teammate that run
// side by side, each in a workspace of its own. One that is over waits, finished, for the
// others. Then they all end in one commit, so no restart finds the choice half made.

// variedTemperature is the least that a candidate gets if an earlier one has the same model and agent.
const variedTemperature = 0.8

var outdone = ending.Failure(ending.Terminated, "another candidate passed first")

// lineup is the models and the agents that candidates take in turn. With none, they have their teammate's.
type lineup struct{ models, agents []string }

// assignWork queues the attempts at a task, one for each candidate, and returns the first.
func (tx *txn) assignWork(
	newAttempt func() *attempt, check taskboard.Check, turns lineup, task, sender string,
) *attempt {
	all := make([]*attempt, checks.Candidates(check))
	for i := range all {
		a := newAttempt()
		all[i] = a
		a.Check = check
		if len(all) > 1 {
			a.candidates = all
			a.FirstCandidate = a.member.Messages + 1 - i
			a.Varied = i >= max(len(turns.models), len(turns.agents), 1)
		}
		if len(all) > 1 && len(turns.models) > 0 {
			a.CandidateModel = turns.models[i%len(turns.models)]
		}
		if len(all) > 1 && len(turns.agents) > 0 && a.member.Agent != "" {
			a.CandidateAgent = turns.agents[i%len(turns.agents)]
		}
		tx.assign(a, strings.TrimSuffix(task+"\n\n"+checks.Approach(i), "\n\n"), sender)
	}
	return all[0]
}

// linkCandidates joins restored attempts, which are in order, to their rivals.
func linkCandidates(attempts []*attempt) {
	for i, a := range attempts {
		if a.FirstCandidate != a.Number {
			continue
		}
		end := i + 1
		for end < len(attempts) && attempts[end].sameWork(a) {
			end++
		}
		for _, each := range attempts[i:end] {
			each.candidates = attempts[i:end]
		}
	}
}

// sameWork reports whether a and other are the same attempt, or candidates for the same work.
func (a *attempt) sameWork(other *attempt) bool {
	return a == other || a.FirstCandidate > 0 && a.FirstCandidate == other.FirstCandidate && a.member == other.member
}

// work returns all the attempts at a's work, a among them.
func (a *attempt) work() []*attempt {
	if a.candidates == nil {
		return []*attempt{a}
	}
	return a.candidates
}

// leading returns the attempt that best shows where a's work stands: once that has ended,
// the one whose result stands.
func (a *attempt) leading() *attempt {
	all := a.work()
	at := slices.IndexFunc(all, func(c *attempt) bool { return c.state() != finished && !c.PassedOver })
	return all[max(at, 0)]
}

func (a *attempt) temperature() *float64 {
	if a.Varied {
		return new(max(variedTemperature, *cmp.Or(a.member.Temperature, new(0.0))))
	}
	return a.member.Temperature
}

// finishCandidate has a wait with its ending. It stops the others if a has passed, and ends
// them all if a was the last.
func (tx *txn) finishCandidate(a *attempt, e ending.Ending) {
	a.Ending = &e
	tx.move(a, finished)
	if e.Reason == "" {
		for _, other := range a.candidates {
			tx.stop(other, outdone)
		}
	}
	if slices.ContainsFunc(a.candidates, func(c *attempt) bool { return c.state() != finished }) {
		return
	}

	best := slices.MaxFunc(a.candidates, func(x, y *attempt) int { return x.merit() - y.merit() })
	for _, other := range a.candidates {
		if other != best {
			other.PassedOver = true
			best.OtherTokens += other.Tokens
			best.OtherCost += other.Cost
			tx.recordResult(other, *other.Ending)
		}
	}
	tx.keepWorkspace(best)
	tx.recordResult(best, *best.Ending)
}

// merit ranks a finished candidate by how much use its result is.
func (a *attempt) merit() int {
	switch {
	case a.Ending.Reason == "":
		return 4
	case a.FilesChanged > 0 && a.Verdict.Status == taskboard.CheckFailed:
		return 3
	case a.FilesChanged > 0:
		return 2
	case a.Verdict.Status != "":
		return 1
	}
	return 0
}

// keepWorkspace makes a candidate's workspace its teammate's, so that the next message carries on there.
func (tx *txn) keepWorkspace(a *attempt) {
	m := a.member
	if a.WorkspaceID == "" {
		return
	}
	if a.Job == "" && tx.changes.Captured(a.WorkspaceID) && tx.changes.Captured(m.identity()) {
		tx.write(m.team, tx.changes.Promote(a.WorkspaceID, m.identity()))
		a.WorkspaceID = m.identity()
	}
	m.WorkspaceID = a.WorkspaceID
}

// candidateSnapshots gives all the candidates for a message one snapshot. It is a changes.Snapshots.
type candidateSnapshots struct {
	s     *Supervisor
	first *attempt
}

func (c candidateSnapshots) Pinned(string) (worktree.Snapshot, bool) {
	c.s.mu.Lock()
	defer c.s.mu.Unlock()
	return *cmp.Or(c.first.SharedBase, new(worktree.Snapshot)), c.first.SharedBase != nil
}

func (c candidateSnapshots) Pin(_ string, offer worktree.Snapshot) (base worktree.Snapshot) {
	c.s.apply(func(tx *txn) {
		c.first.SharedBase = cmp.Or(c.first.SharedBase, &offer)
		base = *c.first.SharedBase
		tx.save(c.first.member.team, &c.first.Attempt)
	})
	return base
}
