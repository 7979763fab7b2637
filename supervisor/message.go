package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"navrad/internal/protocol/limits"
	"navrad/supervisor/api"
	"navrad/supervisor/checks"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/taskboard"
)

// maxBacklog is how many messages may wait for one teammate.
const maxBacklog = 10_000

// Message gives a task to one teammate, or with "*" to all of them or none. A
// busy teammate takes it next. Access: LeadsOnly.
func (c *Call) Message(ctx context.Context, to, text string, check taskboard.Check) (api.Delivery, error) {
	full, _ := c.withProject(check, c.team.Project, takesProjectCheck(c.team.Project, c.team.lead))
	err := errors.Join(limits.Size("message", text, limits.MaxText), checks.Validate(full))
	switch {
	case strings.TrimSpace(text) == "":
		err = errors.New("message is empty: say what the teammate should do")
	case err == nil && full.Command != "":
		err = c.mayCheck()
	}
	if err != nil {
		return api.Delivery{}, err
	}
	return change(ctx, c, func(tx *txn) (api.Delivery, error) { return tx.message(c, to, text, check) })
}

func (tx *txn) message(c *Call, to, text string, check taskboard.Check) (api.Delivery, error) {
	t := c.team
	label := tx.writerLabel(c)
	if err := t.accepting(tx.now); err != nil {
		return api.Delivery{}, err
	}
	recipients := t.members
	if to != everyone || len(recipients) == 0 {
		m, err := t.member(to, c.Reader)
		if err != nil {
			return api.Delivery{}, err
		}
		recipients = []*member{m}
	}
	shown := shownNames(recipients, c.Reader)
	for i, m := range recipients {
		if label.Confidentiality > m.maxLabel() {
			return api.Delivery{}, errRemote(shown[i], label)
		} else if len(m.attempts) >= maxBacklog {
			return api.Delivery{}, fmt.Errorf("%q has the limit of %d messages waiting: let it catch up",
				shown[i], maxBacklog)
		}
		if err := memberspec.CanBeChecked(m.MemberSpec); err != nil && asksForCheck(check) {
			return api.Delivery{}, fmt.Errorf("%q cannot be given a check: %w", shown[i], err)
		}
	}
	delivery := api.Delivery{Recipients: shown}
	for i, m := range recipients {
		byDefault := takesProjectCheck(t.Project, t.lead) && memberspec.CanBeChecked(m.MemberSpec) == nil
		own, note := c.withProject(check, t.Project, byDefault)
		if note != "" && delivery.Note == "" && c.Reader.Admit(t.Origin) {
			delivery.Note = note
		}
		tx.assignWork(func() *attempt { return m.newAttempt(label) }, own, lineup{}, text, c.caller.Claims.Subject)
		if m.Paused {
			delivery.Paused = append(delivery.Paused, shown[i])
		}
		if m.current().openQuestions > 0 {
			delivery.Note = "this is a new task, and does not answer the open question: to do that, set steer"
		}
	}
	return delivery, nil
}
