package supervisor

import (
	"context"
	"errors"
	"slices"

	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/ending"
)

// recordLastRequest adds to a's transcript a request that will now get no reply,
// since that holds the answers to its last tool calls.
func (tx *txn) recordLastRequest(a *attempt, e ending.Ending) {
	if e.Renew {
		return
	}
	if sent := a.conversation.TakeUnrecorded(); len(sent) > 0 {
		tx.write(a.member.team, store.Turn{AttemptID: a.AttemptID, At: tx.now, Sent: sent, Error: e.Err().Error()})
	}
}

// describeEnding says how an attempt ended.
func describeEnding(ctx context.Context, db *store.Store, id store.AttemptID) (string, error) {
	past, err := db.Attempt(ctx, id)
	if err != nil || past.Reason == "" {
		return past.State, err
	}
	return past.State + ": " + ending.Failure(past.Reason, past.Error).Because(past.Cause).Err().Error(), nil
}

// Transcript shows the operator what a teammate and its model said. It is audited.
func (o Admin) Transcript(ctx context.Context, req api.TranscriptRequest) (api.Transcript, error) {
	c, m, err := o.callOn(&req.Target, true)
	if err != nil {
		return api.Transcript{}, err
	}
	if m == nil {
		return api.Transcript{}, errors.New("name a teammate")
	}
	waitCtx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()
	page := api.Transcript{Attempt: req.Attempt}
	for {
		var changed <-chan struct{}
		o.s.apply(func(*txn) {
			page.Author = m.asAuthor()
			at := slices.IndexFunc(m.attempts, func(a *attempt) bool { return a.Number == req.Attempt })
			page.Ended = at < 0
			if !page.Ended {
				changed = m.attempts[at].changed.next()
			}
		})
		if err := o.s.awaitStored(ctx, c.team); err != nil {
			return api.Transcript{}, err
		}
		id := store.AttemptID{Member: m.ID, Number: req.Attempt}
		turns, err := o.s.opts.Store.Transcript(ctx, id, req.After)
		page.Turns = api.NewTurns(turns)
		if err == nil && page.Ended {
			page.Ending, err = describeEnding(ctx, o.s.opts.Store, id)
		}
		if err != nil {
			return api.Transcript{}, err
		}
		if len(page.Turns) > 0 || page.Ended {
			return page, o.audit(ctx, c.team, "operator.read_transcript", req.Target)
		}
		select {
		case <-changed:
		case <-waitCtx.Done():
			return page, ctx.Err()
		}
	}
}
