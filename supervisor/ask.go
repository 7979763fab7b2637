package supervisor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"navrad/internal/protocol/limits"
	"navrad/supervisor/api"
	"navrad/supervisor/steering"
)

const (
	// waitingForAnswer is the detail of an attempt that has asked its lead a question.
	waitingForAnswer = "waiting_for_answer"

	maxQuestion   = 4 << 10
	maxAnswerWait = 10 * time.Minute
)

// question is one call of Ask that waits. It is not stored: after a restart the agent repeats its call.
type question struct {
	attempt *attempt
	text    string
}

// Ask waits, without a slot, for the caller's lead to say something that its model has not read. It waits
// for at most half of the team's time, and not at all once it has waited in vain. Access: Anyone.
func (c *Call) Ask(ctx context.Context, text string) (answer api.Answer, err error) {
	a := c.caller.attempt
	switch {
	case a == nil:
		return answer, errors.New("only a teammate has a lead to ask")
	case strings.TrimSpace(text) == "":
		return answer, errors.New("question is empty: say what you need to know")
	}
	if err := limits.Size("question", text, maxQuestion); err != nil {
		return answer, err
	}
	q := &question{attempt: a, text: text}
	var patience time.Duration
	c.s.apply(func(tx *txn) {
		if !a.askedInVain {
			patience = min(maxAnswerWait, a.member.team.deadline().Sub(tx.now)/2)
		}
	})
	defer c.s.apply(func(tx *txn) { tx.closeQuestion(q) })

	waitCtx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = c.s.await(waitCtx, &a.changed, func(tx *txn) (bool, error) {
		if err := tx.checkStanding(c.caller); err != nil {
			return false, err
		}
		answer = c.takeAnswer(tx)
		if !answer.Answered && patience > 0 {
			tx.openQuestion(q)
			tx.yield(c.caller)
		}
		return answer.Answered, nil
	})
	if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return answer, err
	}
	c.s.apply(func(*txn) { a.askedInVain = true })
	return api.Answer{Note: "Nobody has answered. Do not ask again: use your own judgement, " +
		"and say in your answer what you assumed."}, nil
}

// takeAnswer returns what the caller's lead has said since the caller's last model call.
func (c *Call) takeAnswer(tx *txn) api.Answer {
	a := c.caller.attempt
	var said []string
	for _, steer := range steering.TakeAnswers(a.Steers) {
		tx.save(a.member.team, &a.Attempt)
		if c.Reader.Admit(steer.Label) {
			said = append(said, steer.Text)
		} else {
			said = append(said, c.Withheld("The answer", steer.Label).Error())
		}
	}
	return api.Answer{Answered: said != nil, Answer: strings.Join(said, "\n\n")}
}

func (tx *txn) openQuestion(q *question) {
	if slices.Contains(tx.questions, q) {
		return
	}
	a, m := q.attempt, q.attempt.member
	tx.questions = append(tx.questions, q)
	a.openQuestions++
	tx.emit(m.team, event("attempt.asked", m.subject(), m.Name, a.ordinal()))
	for _, other := range m.team.members { // a wait for any one of them is woken too
		other.changed.notify()
	}
}

func (tx *txn) closeQuestion(q *question) {
	if at := slices.Index(tx.questions, q); at >= 0 {
		tx.questions = slices.Delete(tx.questions, at, at+1)
		q.attempt.openQuestions--
	}
}

// questionsBelow returns the questions for t's lead that have no answer yet. They include those
// in a subteam whose own lead could not hear of them.
func (tx *txn) questionsBelow(t *team) (open []*question) {
	for _, q := range tx.questions {
		a := q.attempt
		heardIn := a.member.team
		for heardIn != t && heardIn.maker != nil && !heardIn.maker.hearsQuestions() {
			heardIn = heardIn.parent()
		}
		if heardIn == t && !steering.HasAnswer(a.Steers) && a.state() != stopping {
			open = append(open, q)
		}
	}
	return open
}

func (a *attempt) hearsQuestions() bool {
	return a.member.traits().CallsModel && a.grant.Allows("team_wait", "")
}

// questionsTo shows the caller the questions for t's lead, as far as it may read them.
func (c *Call) questionsTo(tx *txn, t *team) (shown []api.Question) {
	for _, q := range tx.questionsBelow(t) {
		a, m := q.attempt, q.attempt.member
		question := api.Question{Teammate: shownNames([]*member{m}, c.Reader)[0], TeamID: m.team.id}
		if !c.Reader.Admit(m.Label) {
			question.Question = "This question is withheld: it is labelled " + m.Label.Confidentiality.String() +
				". The operator can read it with navrad logs, and answer it with navrad tell"
		} else {
			question.Question = q.text
			if a.job != nil {
				question.Task = a.job.Task.ID
			}
		}
		shown = append(shown, question)
	}
	return shown
}
