package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"navrad/ifc"
	"navrad/supervisor/api"
	"navrad/supervisor/ending"
	"navrad/supervisor/runs"
	"navrad/supervisor/triage"
)

// Triage finds what needs the operator, and keeps track of what has been dealt with.
// It is safe for concurrent use, and must be reachable only by the operator.
type Triage struct {
	s    *Supervisor
	list *triage.List
}

// NewTriage returns the Triage of s, of which there should be only one.
func NewTriage(s *Supervisor) *Triage { return &Triage{s, triage.NewList(s.opts.Store)} }

// Attention lists what needs the operator. It holds no result, each read of which is audited.
func (tr *Triage) Attention(ctx context.Context) (api.Attention, error) {
	var teams triage.Teams
	tr.s.apply(func(tx *txn) {
		teams.Questions = openQuestions(tx)
		for _, t := range tx.teams {
			teams.Notices = append(teams.Notices, teammateNotices(t)...)
			teams.Runs = append(teams.Runs, runsOfNote(t, tx.runs)...)
		}
	})
	return tr.list.Attention(ctx, teams)
}

// openQuestions returns those for the leads of root teams. A subteam's lead answers its own, if it can.
func openQuestions(tx *txn) []api.OpenQuestion {
	open := []api.OpenQuestion{}
	for _, q := range tx.questions {
		a, m := q.attempt, q.attempt.member
		if !slices.Contains(tx.questionsBelow(m.team.root), q) {
			continue
		}
		question := api.OpenQuestion{
			Question: api.Question{Teammate: m.Name, Question: q.text, TeamID: m.team.id},
			Asker:    api.Target{Team: m.team.id, Teammate: m.Name, TeammateID: m.ID, Attempt: a.Number},
		}
		if a.job != nil {
			question.Task = a.job.Task.ID
		}
		open = append(open, question)
	}
	return open
}

// leadClearance is what t's lead may read. The operator cannot release anything to a subteam's.
func leadClearance(t *team) ifc.Confidentiality {
	if t.lead != nil {
		return ifc.Secret
	}
	return t.Lead.Clearance
}

// askedFor are the reasons of the endings that somebody ordered.
var askedFor = []string{ending.Terminated, ending.Interrupted, ending.Shutdown}

// teammateNotices is about the latest results of t's teammates, apart from those that a run took. A failure is
// dealt with once its teammate has new work or is removed, or its team is shut down. It needs the lock.
func teammateNotices(t *team) (notices []api.Notice) {
	for _, m := range t.byName {
		last := &m.last
		if m.LastEnded == 0 || last.Job != "" {
			continue
		}
		add := func(kind, why string) {
			notices = append(notices, api.Notice{
				Key: fmt.Sprintf("%s %s %s attempt %d", t.id, kind, m.identity(), last.Number), Kind: kind,
				Target:   api.Target{Team: t.id, Teammate: m.Name, TeammateID: m.ID, Attempt: last.Number},
				TeamName: t.Name, At: last.EndedAt, Label: last.Label, Why: why,
			})
		}
		if m.status() == string(failed) && !slices.Contains(askedFor, last.Reason) && !m.Removed && !t.closed() {
			why := ending.Failure(last.Reason, last.Error)
			if last.Label.Confidentiality == ifc.Public {
				why = why.Because(last.Cause)
			}
			add(api.NoticeFailed, triage.Headline(why.Err().Error()))
		}
		if last.HasOutput && !last.Released && last.Label.Confidentiality > leadClearance(t) {
			add(api.NoticeWithheld, "")
		}
	}
	return notices
}

// runsOfNote returns t's runs that are open or may have a notice. A failure is dealt with once
// the team has a later run, and a subteam's also once its whole tree is shut down. It needs the lock.
func runsOfNote(t *team, all map[string]*runs.Run) (found []triage.Run) {
	for _, id := range t.runs {
		reports := all[id] == t.run && (t.lead == nil || !t.root.closed())
		r, ok := triage.CopyRun(all[id], triage.Team{Name: t.Name, Clearance: leadClearance(t), ReportsFailure: reports})
		if ok {
			found = append(found, r)
		}
	}
	return found
}

// Dismiss takes notices off the list, by their keys. It is audited.
func (tr *Triage) Dismiss(ctx context.Context, keys []string) error { return tr.dismiss(ctx, keys, "") }

// NoteCarriedOn dismisses the failure of a run that another, next, retries or continues.
func (tr *Triage) NoteCarriedOn(ctx context.Context, run, next string) error {
	_, r, err := tr.s.Admin().findRun(run)
	if err != nil {
		return err
	}
	return tr.dismiss(ctx, []string{triage.FailureKey(r.TeamID, r.Name)}, next)
}

func (tr *Triage) dismiss(ctx context.Context, keys []string, carriedOn string) error {
	commit, err := tr.s.transact(func(tx *txn) error {
		teams := make([]*team, len(keys))
		for i, key := range keys {
			id, _, _ := strings.Cut(key, " ")
			teams[i] = tx.teams[id]
			if teams[i] == nil || len(key) > triage.MaxHeadline {
				return fmt.Errorf("nothing was dismissed: there is no notice %.80q", key)
			}
		}
		for i, key := range keys {
			tx.emit(teams[i], event(triage.DismissedEvent, operator, key, carriedOn))
		}
		return nil
	})
	if err == nil {
		err = tr.s.opts.Store.Wait(ctx, commit)
	}
	if err != nil {
		return err
	}
	tr.list.NoteDismissed(keys, carriedOn)
	return nil
}
