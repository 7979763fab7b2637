package supervisor

import (
	"context"

	"navrad/internal/store"
	"navrad/supervisor/taskboard"
)

// restore rebuilds the teams from the store and reconciles them with a world in
// which none of their sandboxes is running.
func (s *Supervisor) restore(ctx context.Context) error {
	saved, err := s.opts.Store.Load(ctx)
	if err != nil {
		return err
	}
	leads, err := s.opts.Store.Leads(ctx)
	if err != nil {
		return err
	}
	drafts, err := s.reopen(saved.Drafts)
	if err != nil {
		return err
	}
	boards := map[int][]taskboard.Entry{}
	for _, r := range saved.Runs {
		if !r.State.Status.Ended() {
			if boards[r.ID], err = s.opts.Store.RunTasks(ctx, r.ID); err != nil {
				return err
			}
		}
	}
	return s.opts.Store.Wait(ctx, s.apply(func(tx *txn) {
		teams, unended := tx.rebuild(saved, drafts)
		for _, a := range unended {
			if a.state() != queued || a.Job != "" {
				a.State = string(stopping) // whatever it was doing, its token is dead
				tx.end(a, failure(reasonLost, "navrad was stopped abruptly while it ran"+a.remedy()))
			}
		}
		for _, lead := range leads {
			if !lead.RevokedAt.IsZero() {
				tx.retire(lead.ID)
			}
		}
		for _, t := range teams {
			if t.lead != nil {
				tx.shutDown(t, failure(reasonShutdown, "the attempt that led this subteam ended"), "")
			} else if t.Transient {
				tx.shutDown(t, failure(reasonShutdown, "the command that it worked for has exited"), "")
			} else if !t.closed() {
				tx.watchDeadline(t)
			}
			if t.run.open() {
				if t.run.tasks = boards[t.run.ID]; !s.opts.Transient || t.closed() {
					tx.drive(t.run)
				}
			}
		}
		if s.opts.Transient {
			tx.fresh = nil
		}
	}))
}

func (tx *txn) rebuild(saved store.State, drafts []*draft) (teams []*team, unended []*attempt) {
	tx.lastTeam, tx.lastMember, tx.lastRun = saved.LastTeam, saved.LastMember, saved.LastRun
	for _, record := range saved.Accounts {
		tx.accountOf(record.Lead).Account = record
	}
	rosters := map[int][]store.Member{}
	for _, record := range saved.Members {
		rosters[record.Team] = append(rosters[record.Team], record)
	}

	// A subteam's ID is higher than its parent's, so its lead is already known.
	byID, members := map[int]*team{}, map[int]*member{}
	for _, record := range saved.Teams {
		t := tx.link(record, members[record.LeadMember])
		teams, byID[t.ID] = append(teams, t), t
		for _, record := range rosters[t.ID] {
			members[record.ID] = t.join(record)
		}
	}
	for _, record := range saved.Attempts {
		m := members[record.Member]
		if !record.EndedAt.IsZero() {
			m.last = record
			continue
		}
		a := &attempt{Attempt: record, member: m, grant: m.Grant}
		tx.enqueue(a)
		unended = append(unended, a)
	}
	for _, d := range drafts {
		d.member, tx.drafts[d.ID] = members[d.Member], d
	}
	for _, record := range saved.Entries {
		byID[record.Team].board.Restore(record.Entry)
	}
	for _, record := range saved.Cursors {
		if t := byID[record.Team]; record.Mail {
			t.mailRead[record.Reader] = record.Seq
		} else {
			t.board.Advance(record.Reader, record.Seq)
		}
	}
	for _, record := range saved.Runs {
		tx.linkRun(record, byID[record.Team])
	}
	return teams, unended
}
