package supervisor

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/ending"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// ErrHasWork is why a transient daemon will not take a state folder.
var ErrHasWork = errors.New("the state folder has work under way, which only navrad serve carries on")

// restore rebuilds the teams from the store, removes the sandboxes that none of
// them wants, and sets their work going again.
func (s *Supervisor) restore(ctx context.Context) error {
	db := s.opts.Store
	saved, err := db.Load(ctx)
	if err != nil {
		return err
	}
	leads, err := db.Leads(ctx)
	if err != nil {
		return err
	}
	tasks := map[int][]taskboard.Entry{}
	for _, r := range saved.Runs {
		if r.State.Status.Ended() {
			continue
		}
		tasks[r.ID], err = db.RunTasks(ctx, r.ID)
		if err != nil {
			return err
		}
	}

	// Nothing else can see s yet.
	tx := &txn{Supervisor: s}
	teams, unended, owners := tx.rebuild(saved, tasks)
	if err := s.changes.Restore(ctx, owners); err != nil {
		return err
	}
	if s.opts.Transient && !s.opts.Drain && slices.ContainsFunc(teams, (*team).hasLastingWork) {
		return ErrHasWork
	}
	for _, a := range unended {
		if a.adoptable() {
			a.try = s.newTry(a, true) // whose lease keeps its sandbox from being reaped
		}
	}
	// Before anything starts, so that no attempt has two sandboxes. One that stays
	// for now can do nothing, since its token is dead.
	err = s.pool.Reap(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		s.opts.Log.Warn("could not remove every leftover sandbox yet", zap.Error(err))
	}

	s.apply(func(tx *txn) {
		for _, a := range unended {
			tx.chargePending(a)
			tx.resume(a)
		}
		for _, lead := range leads {
			if !lead.RevokedAt.IsZero() {
				tx.revokeLead(lead.ID)
			}
		}
		for _, t := range teams {
			tx.reconcile(t)
		}
	})
	return nil
}

func (t *team) hasLastingWork() bool {
	working := func(m *member) bool { return m.current() != nil }
	return !t.Transient && (t.run.Open() || slices.ContainsFunc(t.staff(), working))
}

// reconcile ends whatever of t has lost its reason to go on, and drives the rest.
func (tx *txn) reconcile(t *team) {
	switch {
	case t.closed():
	case tx.opts.Drain:
		t.drained = true
		tx.shutDown(t, drained, operator)
	case t.Transient:
		tx.shutDown(t, ending.Failure(ending.Shutdown, "the command that it worked for has exited"), "")
	case t.lead != nil && t.maker == nil:
		tx.shutDown(t, ending.Failure(ending.Shutdown, "the attempt that led this subteam ended"), "")
	default:
		tx.watchDeadline(t)
	}

	// A task may have been taken back just before its attempt could be stopped.
	wanted := t.run.JobKeys()
	if t.run.Open() {
		tx.driveRun(t)
	}
	for _, m := range t.staff() {
		for _, a := range slices.Clone(m.attempts) {
			if a.Job != "" && !wanted[teamrun.MainJob(a.Job)] {
				tx.stop(a, takenBack)
			}
		}
	}
}

// restoreAttempt returns the attempt for the record of one that has not ended.
func (m *member) restoreAttempt(record store.Attempt) *attempt {
	a := m.newAttempt(record.Label)
	a.Attempt = record
	if a.Token.ID != "" {
		a.grant = a.Token.Grant
	}
	if a.Sandbox == "" && m.traits().Sandboxed {
		a.Sandbox = a.Token.ID // up to format 4, a sandbox was labelled with its token's ID
	}
	if a.Job != "" {
		a.run = m.team.run
	}
	return a
}

// rebuild puts the stored records in memory, and starts nothing.
func (tx *txn) rebuild(
	saved store.State, tasks map[int][]taskboard.Entry,
) (teams []*team, unended []*attempt, owners map[int]changes.Owner) {
	tx.lastTeam, tx.lastMember, tx.lastRun = saved.LastTeam, saved.LastMember, saved.LastRun
	for _, record := range saved.Accounts {
		tx.accountOf(record.Lead).Account = record
	}
	membersOf := map[int][]store.Member{}
	for _, record := range saved.Members {
		membersOf[record.Team] = append(membersOf[record.Team], record)
	}

	// A subteam's ID is higher than its parent's, so its lead is already known.
	byID := map[int]*team{}
	members := map[int]*member{}
	for _, record := range saved.Teams {
		t := tx.linkTeam(record, members[record.LeadMember])
		teams = append(teams, t)
		byID[t.ID] = t
		for _, record := range membersOf[t.ID] {
			members[record.ID] = t.join(record)
		}
	}
	for _, record := range saved.Runs {
		tx.linkRun(runs.New(record, tasks[record.ID]), byID[record.Team])
	}
	attempts := map[store.AttemptID]*attempt{}
	for _, record := range saved.Attempts {
		m := members[record.Member]
		if !record.EndedAt.IsZero() {
			m.last = record
			continue
		}
		a := m.restoreAttempt(record)
		tx.enqueue(a)
		unended = append(unended, a)
		attempts[a.AttemptID] = a
	}
	linkCandidates(unended)
	for _, t := range teams {
		t.maker = attempts[store.AttemptID{Member: t.LeadMember, Number: t.LeadAttempt}]
		if t.maker != nil {
			t.maker.subteams = append(t.maker.subteams, t)
		}
	}
	owners = map[int]changes.Owner{}
	for id, m := range members {
		owners[id] = workspaceOwner{tx.Supervisor, m}
	}
	for _, record := range saved.Entries {
		byID[record.Team].board.Restore(record.Entry)
	}
	for _, record := range saved.Cursors {
		t := byID[record.Team]
		if record.Mail {
			t.mail.Advance(record.Reader, 0, record.Seq)
		} else {
			t.board.Advance(record.Reader, record.Seq)
		}
	}
	return teams, unended, owners
}
