package supervisor

import (
	"cmp"
	"context"
	"time"

	"navrad/internal/store"
	"navrad/supervisor/api"
)

// timeline has a lane for each of t's latest n attempts. One that ended before since has no spans.
func (s *Supervisor) timeline(ctx context.Context, t *team, since time.Time, n int) ([]api.Lane, error) {
	attempts, err := s.opts.Store.LatestAttempts(ctx, t.ID, n)
	if err != nil {
		return nil, err
	}
	var inFlight map[store.AttemptID][]store.Timing
	now := time.Now()
	s.apply(func(*txn) { inFlight = callsInFlight(t, now) })
	lanes := []api.Lane{}
	for _, a := range attempts {
		lane := api.Lane{
			ID: a.AttemptID, Teammate: a.Teammate, Removed: a.Removed && a.Teammate != leadName,
			Job: a.Job, State: a.State, Reason: a.Reason, Calls: a.Calls,
		}
		if end := cmp.Or(a.EndedAt, now); !end.Before(since) {
			calls, err := s.opts.Store.Timings(ctx, a.AttemptID)
			if err != nil {
				return nil, err
			}
			lane.Spans = api.Spans(a.Attempt, append(calls, inFlight[a.AttemptID]...), end)
		}
		lanes = append(lanes, lane)
	}
	return lanes, nil
}

// callsInFlight returns the timings so far of the model calls that t's attempts have under way.
func callsInFlight(t *team, now time.Time) map[store.AttemptID][]store.Timing {
	timings := map[store.AttemptID][]store.Timing{}
	for _, m := range t.staff() {
		for _, a := range m.active() {
			for _, call := range a.modelCalls.inFlight {
				timings[a.AttemptID] = append(timings[a.AttemptID], call.timing(now))
			}
		}
	}
	return timings
}
