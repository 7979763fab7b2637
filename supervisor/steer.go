package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/store"
	"navrad/internal/text/shell"
	"navrad/supervisor/api"
	"navrad/supervisor/ending"
	"navrad/supervisor/steering"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// A steer is a message to an attempt that is under way. It is stored with the attempt, and goes
// into each of its model calls. This file finds the attempts, and package steering has the rules.

// Steer gives a message to the work that a teammate, a task of the run, or with "*" the whole team has
// under way. Outside a run, a teammate that has none takes it as a task. Access: LeadsOnly.
func (c *Call) Steer(ctx context.Context, to, text string) (api.Delivery, error) {
	if strings.TrimSpace(text) == "" {
		return api.Delivery{}, errors.New("message is empty: say what the teammate should know")
	}
	if err := steering.CheckSize(text); err != nil {
		return api.Delivery{}, err
	}
	return change(ctx, c, func(tx *txn) (api.Delivery, error) {
		t := c.team
		if err := t.accepting(tx.now); err != nil {
			return api.Delivery{}, err
		}
		work, err := c.workNamed(tx, to)
		if err != nil {
			return api.Delivery{}, err
		}
		listeners := listenersIn(work)
		switch {
		case len(listeners) > 0:
			return tx.steerAll(c, listeners, store.Steer{Text: text, From: leadName, Label: tx.writerLabel(c)})
		case to == "" || to == everyone:
			return api.Delivery{}, fmt.Errorf("nothing was sent: nobody in %s is at work just now", t.id)
		case t.run.Open():
			return api.Delivery{}, fmt.Errorf("nothing was sent: %.80q is not at work just now; "+
				"it has not begun, or has given its last answer", to)
		}
		delivery, err := tx.message(c, to, text, taskboard.Check{})
		delivery.Note = "it was not at work, so this is its next task"
		return delivery, err
	})
}

// Tell is Steer for the operator.
func (o Admin) Tell(ctx context.Context, req api.TellRequest) (api.Delivery, error) {
	var t *team
	_, err := o.s.transact(func(tx *txn) error {
		t = tx.teams[req.Of]
		switch r := tx.runs[req.Of]; {
		case r != nil && !r.Open():
			return fmt.Errorf("nothing was sent: %s has ended. Carry it on with navrad continue %[1]s MESSAGE", r.Name)
		case r != nil:
			t = tx.teams[r.TeamID]
		case t == nil:
			return errNoTeamOrRun(req.Of)
		}
		return nil
	})
	if err != nil {
		return api.Delivery{}, err
	}
	c := o.callIn(t)
	if name := strings.TrimSpace(req.Message); req.To == "" && c.isRecipient(name) {
		return api.Delivery{}, fmt.Errorf("nothing was sent: %q names whom to tell, so the message seems to be missing. "+
			"Use navrad tell %s MESSAGE. If that word is the message, put a teammate, a task or '*' before it",
			name, shell.Join(req.Of, name))
	}
	return c.Steer(ctx, req.To, req.Message)
}

// isRecipient reports whether Steer would take name for a recipient.
func (c *Call) isRecipient(name string) bool {
	var err error
	c.s.apply(func(tx *txn) { _, err = c.workNamed(tx, name) })
	return name != "" && err == nil
}

// workNamed returns the attempts that a recipient stands for. No name means the one that has a question, or else all.
func (c *Call) workNamed(tx *txn, to string) ([]*attempt, error) {
	t := c.team
	asked := tx.questionsBelow(t)
	switch {
	case to == "" && len(asked) == 1:
		return []*attempt{asked[0].attempt}, nil
	case to == "" && len(asked) > 1:
		return nil, fmt.Errorf("nothing was sent: %d questions are open, "+
			"so name a teammate or a task, or give '*' for all", len(asked))
	case to == "" || to == everyone:
		return t.workUnderWay(), nil
	}
	m, err := t.member(to, c.Reader)
	switch {
	case err == nil:
		return m.workUnderWay(), nil
	case to == leadName && t.standIn != nil:
		return t.standIn.workUnderWay(), nil
	case !t.run.Open():
		return nil, err
	}
	tasks := t.run.Tasks()
	at := slices.IndexFunc(tasks, func(task taskboard.Entry) bool { return task.ID == to })
	switch {
	case at < 0 || !c.Reader.Admit(tasks[at].Origin):
		return nil, fmt.Errorf("%w; nor has %s such a task", err, t.run.Name)
	case t.jobs[to] == nil:
		return nil, nil
	}
	return t.jobs[to].work(), nil
}

func (t *team) workUnderWay() (work []*attempt) {
	for _, m := range t.staff() {
		work = append(work, m.workUnderWay()...)
	}
	return work
}

// workUnderWay returns those of m's attempts that have begun or, if none has, those that are next.
func (m *member) workUnderWay() []*attempt {
	begun := slices.DeleteFunc(m.active(), func(a *attempt) bool { return a.StartedAt.IsZero() })
	if len(begun) == 0 && m.current() != nil {
		return m.current().work()
	}
	return slices.DeleteFunc(m.active(), func(a *attempt) bool { return !slices.ContainsFunc(begun, a.sameWork) })
}

// listenersIn returns the attempts at some work that may yet call a model. Those of a team are in its subteam.
func listenersIn(work []*attempt) (listeners []*attempt) {
	for _, a := range work {
		switch {
		case !a.member.traits().CallsModel:
			for _, sub := range a.subteams {
				listeners = append(listeners, listenersIn(sub.workUnderWay())...)
			}
		case a.listens():
			listeners = append(listeners, a)
		}
	}
	return listeners
}

// listens reports whether a can still be told something.
func (a *attempt) listens() bool {
	takesNotes := a.job != nil && a.job.TakesNotes
	return !takesNotes && (a.inTry() || a.state() == queued || a.state() == checking)
}

// steerAll gives a steer to all of the attempts, or to none.
func (tx *txn) steerAll(c *Call, attempts []*attempt, steer store.Steer) (delivery api.Delivery, err error) {
	nameOf := func(a *attempt) string { return shownNames([]*member{a.member}, c.Reader)[0] }
	for _, a := range attempts {
		if steer.Label.Confidentiality > a.member.maxLabel() {
			return delivery, errRemote(nameOf(a), steer.Label)
		}
		if err := steering.CheckRoom(a.Steers, steer.Text, nameOf(a)); err != nil {
			return delivery, err
		}
	}
	for _, a := range attempts {
		add := func(names *[]string, applies bool) {
			if applies && !slices.Contains(*names, nameOf(a)) {
				*names = append(*names, nameOf(a))
			}
		}
		add(&delivery.Recipients, true)
		add(&delivery.Paused, a.member.Paused)
		add(&delivery.Answered, a.openQuestions > 0)
		tx.steer(a, steer)
		tx.emit(a.member.team, event("attempt.steered", c.caller.Claims.Subject, a.member.Name, a.ordinal()))
	}
	delivery.Steered = delivery.Recipients
	return delivery, nil
}

func (tx *txn) steer(a *attempt, steer store.Steer) {
	a.Steers = append(a.Steers, steer)
	tx.save(a.member.team, &a.Attempt)
	a.changed.notify()
}

// deliverMail shows a message to those of its recipients that are at work, and may read it.
func (tx *txn) deliverMail(t *team, mail teamrun.Message) {
	recipients := t.members
	if m := t.byName[mail.To]; m != nil && mail.To != leadName {
		recipients = []*member{m}
	}
	for _, m := range recipients {
		if m.current() == nil || !mail.For(m.Name) || !m.traits().CallsModel ||
			mail.Label.Confidentiality > m.readClearance(tx.live().Models) {
			continue
		}
		for _, a := range listenersIn(m.workUnderWay()) {
			if steer, ok := steering.OfMail(a.Steers, mail); ok {
				tx.steer(a, steer)
			}
		}
	}
}

// addSteers brings the request up to date with the attempt's steers, whose labels its teammate takes on.
func (c *modelCall) addSteers(tx *txn) {
	a := c.attempt
	if !c.asked.InMainThread() || c.steers == len(a.Steers) {
		return
	}
	prompt := steering.Insert(a.Steers, c.steers, c.asked.Messages, a.task)
	c.steers = len(a.Steers)
	tx.taint(a.member, prompt.Label)
	c.asked.AddUnrecorded(prompt.New)
	c.setMessages(tx, prompt.Messages)
}

// markSteersRead fixes the places of the steers that the model has just answered for the first time.
func (c *modelCall) markSteersRead(tx *txn) {
	a := c.attempt
	sent := a.Steers[:min(c.steers, len(a.Steers))]
	changed := steering.MarkRead(sent, c.asked.Messages, c.reservation.Request().Messages)
	if changed {
		tx.save(a.member.team, &a.Attempt)
	}
}

// carryOnIfSteered gives a another try, if a message came too late for the answer with which it would end.
func (tx *txn) carryOnIfSteered(a *attempt, e ending.Ending) bool {
	if e.State != ending.Done || e.Reason != "" || !steering.NeedAnotherTry(a.Steers, a.Calls > 0) {
		return false
	}
	e.Answer = a.output(e)
	a.Ending = &e
	if !tx.canGoBack(a) {
		return false
	}
	feedback, label := steering.TakeMissed(a.Steers)
	a.Label = a.Label.Join(label)
	tx.sendBack(a, feedback)
	return true
}
