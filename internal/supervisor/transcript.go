package supervisor

import (
	"context"
	"errors"
	"slices"
	"time"

	"navrad/internal/store"
)

// TranscriptRequest asks for the model calls of an attempt, by default the
// teammate's current or latest. If it is under way and has had no more than After,
// the answer waits up to Timeout for another.
type TranscriptRequest struct {
	Target
	After   int           `json:"after"`
	Timeout time.Duration `json:"timeout"`
}

// Transcript is some of an attempt's model calls.
type Transcript struct {
	Attempt int          `json:"attempt"`
	Ended   bool         `json:"ended"` // and so no more will follow
	Turns   []store.Turn `json:"turns"`
}

// Transcript shows the operator what a teammate and its model said. It is audited.
func (s *Supervisor) Transcript(ctx context.Context, req TranscriptRequest) (Transcript, error) {
	c, m, err := s.operate(&req.Target, true)
	if err != nil {
		return Transcript{}, err
	} else if m == nil {
		return Transcript{}, errors.New("name a teammate")
	}
	waitCtx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()
	page := Transcript{Attempt: req.Attempt}
	for {
		var changed <-chan struct{}
		s.apply(func(*txn) {
			at := slices.IndexFunc(m.attempts, func(a *attempt) bool { return a.Number == req.Attempt })
			if page.Ended = at < 0; !page.Ended {
				changed = m.attempts[at].changed.next()
			}
		})
		if err := s.settled(ctx, c.team); err != nil {
			return Transcript{}, err
		}
		if page.Turns, err = s.opts.Store.Transcript(ctx, store.AttemptID{Member: m.ID, Number: req.Attempt}, req.After); err != nil {
			return Transcript{}, err
		} else if len(page.Turns) > 0 {
			return page, s.audit(ctx, c.team, "operator.read_transcript", req.Target)
		} else if page.Ended {
			return page, nil
		}
		select {
		case <-changed:
		case <-waitCtx.Done():
			return page, ctx.Err()
		}
	}
}
