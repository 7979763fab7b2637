package supervisor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"navrad/internal/protocol/limits"
	"navrad/supervisor/ending"
)

const giveUpTool = "team_give_up"

// offerGivingUp adds giveUpTool to the grant of an attempt that has a check, or has been sent
// back, so that it has an honest way out whatever its teammate's tools.
func (a *attempt) offerGivingUp() {
	needsIt := a.hasCheck() || a.Failures > 0 || a.Rebase
	if needsIt && !a.grant.Allows(giveUpTool, "") && a.member.team.authority().Allows(giveUpTool, "") {
		a.grant.Tools = append(slices.Clip(a.grant.Tools), giveUpTool)
	}
}

// GiveUp ends the caller's attempt as failed, with its reason as its output. Access: Anyone.
func (c *Call) GiveUp(ctx context.Context, reason string) (map[string]bool, error) {
	if err := limits.Size("reason", reason, limits.MaxText); err != nil {
		return nil, err
	}
	if strings.TrimSpace(reason) == "" {
		return nil, errors.New("reason is empty: say what you tried, and what stands in the way")
	}
	// The stop ends the caller's request, which must not make this look refused.
	return change(context.WithoutCancel(ctx), c, func(tx *txn) (map[string]bool, error) {
		a := c.caller.attempt
		if a == nil {
			return nil, errors.New("only a teammate gives up: a lead ends work with agent_signal or team_shutdown")
		}
		e := ending.Failure(ending.GaveUp, "it says that it cannot do the task").Because(reason)
		e.Answer = reason
		tx.stop(a, e)
		return map[string]bool{"gave_up": true}, nil
	})
}
