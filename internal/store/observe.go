package store

import (
	"cmp"
	"context"
)

// Observe has see called with the records of each Write from now on, on the goroutine that writes and under
// any lock that it holds. So see must not block, write, or keep a record that it was given by pointer.
func (s *Store) Observe(see func(records []Record)) { s.observer.Store(&see) }

// UnderWay returns the attempts and the runs that have not ended.
func (s *Store) UnderWay(ctx context.Context) ([]Attempt, []Run, error) {
	attempts, attemptsErr := all[Attempt](ctx, s, `SELECT data FROM attempts WHERE NOT ended`)
	runs, runsErr := all[Run](ctx, s, `SELECT data FROM runs WHERE NOT ended`)
	return attempts, runs, cmp.Or(attemptsErr, runsErr)
}

// MemberWithTeam returns a teammate and its team.
func (s *Store) MemberWithTeam(ctx context.Context, id int) (Member, Team, error) {
	m, err := one[Member](ctx, s, `SELECT data FROM members WHERE id = ?`, id)
	if err != nil {
		return m, Team{}, err
	}
	t, err := one[Team](ctx, s, `SELECT data FROM teams WHERE id = ?`, m.Team)
	return m, t, err
}
