package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/ifc/taint"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/steering"
	"navrad/supervisor/teamrun"
)

// maxInbox is the most messages in one answer.
const maxInbox = 1000

// recentMail is how many of its team's latest messages a run has for its prompts.
const recentMail = 2000

// Declined is a refusal by the task board or the mailbox, which their tools report
// as a result with ok false.
type Declined struct{ error }

func declined(format string, args ...any) error { return Declined{fmt.Errorf(format, args...)} }

// name is the caller's within the call's team.
func (c *Call) name() string {
	if m := c.caller.member(); m != nil && m.team == c.team {
		return m.Name
	}
	return leadName
}

// embeddedRun returns the run that the caller works in, if that is an embedding program's
// and not the daemon's own. Such a run has its own bus, and may have members that the team does not.
func (c *Call) embeddedRun() *teamrun.Team {
	if a := c.caller.attempt; a != nil && a.run == nil && a.job != nil && a.member.team == c.team {
		return a.job.Team
	}
	return nil
}

// Send posts a message from the caller, with its label. Access: MembersOnly.
func (c *Call) Send(ctx context.Context, m teamrun.Message) (api.Action, error) {
	m.From = c.name()
	action := api.Action{Action: "send_message", OK: true, MemberID: m.From, ToMemberID: m.To, TaskID: m.TaskID}
	if m.To == everyone {
		action.Action = "broadcast"
	}
	if err := checkMessage(m); err != nil {
		return action, err
	}
	if engine := c.embeddedRun(); engine != nil {
		c.s.apply(func(tx *txn) { m.Label = tx.writerLabel(c) })
		sent, err := engine.Send(ctx, m)
		action.Seq = sent.Seq
		if err != nil {
			return action, declinedBy(engine, c.Reader, err)
		}
		return change(ctx, c, func(*txn) (api.Action, error) { return action, nil }) // for the receipt
	}
	return change(ctx, c, func(tx *txn) (_ api.Action, err error) {
		m.Label = tx.writerLabel(c)
		if err := checkRecipient(c.team, m, c.Reader); err != nil {
			return action, Declined{err}
		}
		action.Seq, err = tx.post(c.team, m)
		return action, err
	})
}

func checkMessage(m teamrun.Message) error {
	if strings.TrimSpace(m.Content) == "" {
		return errors.New("content is empty: say what you want them to know")
	}
	return errors.Join(
		limits.Size("content", m.Content, limits.MaxText),
		limits.Size("type and taskId", m.Type+m.TaskID, 1<<10))
}

func checkRecipient(t *team, m teamrun.Message, r *taint.Reader) error {
	switch {
	case t.closed():
		return t.errClosed()
	case t.run.Open() && !t.run.Options.EnableMessageBus:
		return fmt.Errorf("%s was started with enable_message_bus off: messages can be sent when it has ended",
			t.run.Name)
	case m.To == everyone || m.To == leadName:
		return nil
	}
	to, err := t.member(m.To, r)
	if err != nil {
		return fmt.Errorf("%w; %q is valid too", err, leadName)
	}
	if m.Label.Confidentiality > to.maxLabel() {
		return errRemote(to.Name, m.Label)
	}
	return nil
}

func (tx *txn) post(t *team, m teamrun.Message) (seq int, err error) {
	mail, err := t.mail.Post(m, tx.now)
	if err != nil {
		return 0, Declined{err}
	}
	tx.save(t, &t.Team)
	tx.write(t, mail)
	tx.deliverMail(t, mail.Message)
	return mail.Seq, nil
}

// Inbox returns the caller's messages after a seq or, if after is nil, since it
// last asked. Reading removes nothing. Access: MembersOnly.
func (c *Call) Inbox(ctx context.Context, after *int) (api.Inbox, error) {
	t := c.team
	reader := c.caller.Identity()
	inbox := api.Inbox{Messages: []teamrun.Message{}}
	inbox.Action = api.Action{Action: "read_messages", OK: true, MemberID: c.name()}
	c.s.apply(func(*txn) { inbox.Next = t.mail.Cursor(reader) })
	if after != nil {
		inbox.Next = *after
	}
	from := inbox.Next
	found, err := c.readMail(ctx, from, maxInbox)
	if err != nil || len(found) == 0 {
		return inbox, err
	}
	found = fitting(c, found)
	inbox.Next = found[len(found)-1].Seq
	rest, err := c.readMail(ctx, inbox.Next, 1)
	if err != nil {
		return inbox, err
	}
	inbox.More = len(rest) > 0
	inbox.Messages = slices.DeleteFunc(slices.Clone(found), func(m teamrun.Message) bool {
		return !c.Reader.Admit(m.Label)
	})
	if hidden := len(found) - len(inbox.Messages); hidden > 0 {
		inbox.Withheld = fmt.Sprintf("%d of the messages are withheld, being labelled above %s",
			hidden, c.Reader.Clearance)
	}
	return change(ctx, c, func(tx *txn) (api.Inbox, error) {
		if t.mail.Advance(reader, from, inbox.Next) {
			tx.write(t, store.Cursor{Team: t.ID, Reader: reader, Mail: true, Seq: inbox.Next})
		}
		if a := c.caller.attempt; a != nil && a.member.team == t {
			fetched := steering.MarkFetched(a.Steers, from, inbox.Next)
			if fetched {
				tx.save(t, &a.Attempt)
			}
		}
		return inbox, nil
	})
}

// readMail returns up to limit of the caller's messages after a seq.
func (c *Call) readMail(ctx context.Context, after, limit int) ([]teamrun.Message, error) {
	t := c.team
	name := c.name()
	var from, last int
	c.s.apply(func(*txn) {
		from = t.mail.SearchFrom(name, after)
		last = t.mail.Last()
	})
	if err := c.s.awaitStored(ctx, t); err != nil {
		return nil, err
	}
	if engine := c.embeddedRun(); engine != nil {
		found, err := engine.Inbox(ctx, name, after)
		return found[:min(len(found), limit)], err
	}
	if from >= last {
		return nil, nil
	}
	found, err := c.s.opts.Store.Inbox(ctx, t.ID, name, from, limit)
	if err == nil && len(found) == 0 {
		c.s.apply(func(*txn) { t.mail.FoundNone(name, after, last) })
	}
	return found, err
}

// Append makes the team's mailbox its run's teamrun.Bus.
func (h runHost) Append(_ context.Context, m teamrun.Message) (seq int, err error) {
	h.s.apply(func(tx *txn) { seq, err = tx.post(h.team, m) })
	return seq, err
}

// Since gives only the heads of recent messages: a run reads them for the history
// in its prompts alone, and keeps what it reads.
func (h runHost) Since(ctx context.Context, after int) ([]teamrun.Message, error) {
	const characters = 4000
	var last int
	h.s.apply(func(*txn) { last = h.team.mail.Last() })
	if last <= after {
		return nil, nil
	}
	if err := h.s.awaitStored(ctx, h.team); err != nil {
		return nil, err
	}
	return h.s.opts.Store.MailHeads(ctx, h.team.ID, max(after, last-recentMail), characters)
}
