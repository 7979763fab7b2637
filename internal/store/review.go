package store

import (
	"context"
	"fmt"
)

// TaskAttempts returns every attempt at one of a run's tasks, oldest first. One that
// has no CandidateAgent is given its teammate's agent as that.
func (s *Store) TaskAttempts(ctx context.Context, run Run, task string) ([]NamedAttempt, error) {
	job := fmt.Sprintf("run-%d/task:%s:", run.ID, task) // and then the number of the claim
	return all[NamedAttempt](ctx, s, `SELECT json_set(a.data, '$.teammate', m.data ->> 'name',
			'$.candidate_agent', coalesce(a.data ->> 'candidate_agent', m.data ->> 'agent'))
		FROM members m JOIN attempts a ON a.member = m.id
		WHERE m.team = ?1 AND rtrim(a.data ->> 'job', '0123456789') = ?2
		ORDER BY CAST(substr(a.data ->> 'job', length(?2) + 1) AS INTEGER), a.number`, run.Team, job)
}

// These search an event's text, which is several times faster than parsing it. No other
// field can pass for its kind, since a quotation mark within a string is escaped.

// CheckAndMergeEvents returns what a team's log says of checks and merges, oldest first.
func (s *Store) CheckAndMergeEvents(ctx context.Context, team string) ([]Event, error) {
	return all[Event](ctx, s, `SELECT data FROM events
		WHERE team = ? AND (instr(data, '"kind":"check.') OR instr(data, '"kind":"merge.')) ORDER BY seq`, team)
}

// EventsOfKind returns those of the teams that are kept, oldest first. It reads all of their events.
func (s *Store) EventsOfKind(ctx context.Context, kind string) ([]Event, error) {
	return all[Event](ctx, s, `SELECT data FROM events
		WHERE team IN (SELECT 'team-' || id FROM teams) AND instr(data, ?) ORDER BY seq`, `"kind":`+data(kind))
}
