package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"navrad/internal/protocol/limits"
	"navrad/supervisor/api"
	"navrad/supervisor/ending"
	"navrad/supervisor/teamrun"
)

// Handoff ends the caller's task in a handoff flow, and gives the next to target. Access: Anyone.
func (c *Call) Handoff(ctx context.Context, target, task string) (api.Handoff, error) {
	if err := limits.Size("task", task, limits.MaxText); err != nil {
		return api.Handoff{}, err
	}
	return change(ctx, c, func(tx *txn) (api.Handoff, error) {
		a := c.caller.attempt
		if a == nil || !a.run.Open() || len(a.member.Handoffs) == 0 {
			return api.Handoff{}, errors.New("only a node of a handoff flow can hand off, and only along its edges")
		}
		r := a.run
		switch {
		case !slices.Contains(a.member.Handoffs, target):
			return api.Handoff{}, fmt.Errorf("you cannot hand off to %.80q: choose one of %q, or answer yourself",
				target, a.member.Handoffs)
		case r.Hops >= r.MaxHops:
			e := ending.Failure(ending.Budget, fmt.Sprintf("the flow has made its max_hops, %d", r.MaxHops))
			tx.stop(a, e)
			return api.Handoff{}, e.Err()
		}
		r.Hops++
		next := teamrun.Task{ID: target, Member: target, Text: task}
		if c.team.byName[target].Messages > 0 {
			next.ID = fmt.Sprintf("%s_%d", target, r.Hops+1)
		}
		a.Next = []teamrun.Task{next}
		tx.save(c.team, &r.Run)
		tx.stop(a, ending.Success(fmt.Sprintf("%s[Handed off to %s.]", a.conversation.Said(), target)))
		return api.Handoff{Target: target, TaskID: next.ID}, nil
	})
}
