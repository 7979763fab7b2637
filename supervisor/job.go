package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/money"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// The tools that come with a task, for a teammate that has the default ones.
var (
	mailTools  = []string{"team_send_message", "team_broadcast", "team_read_messages"}
	boardTools = []string{
		"team_list_tasks", "team_claim_task", "team_heartbeat_task", "team_release_task", "team_reassign_task",
	}
)

// TaskTools returns the tools that may come with a task.
func TaskTools() []string { return slices.Concat(mailTools, boardTools) }

// worker is a member as a teamrun.Agent: each job is one attempt.
type worker struct {
	s      *Supervisor
	member *member
	run    *runs.Run // nil if the run is not the daemon's own

	standsInFor *member // for its attempts
}

// asMember describes w to a run's planner. It needs the lock.
func (w worker) asMember() teamrun.Member {
	m := w.member
	about := m.Description
	if about == "" && m.Blueprint != nil {
		about = m.Blueprint.Description
	} else if about == "" {
		about = w.s.live().Personas.Mandate(m.Persona)
	}
	return teamrun.Member{
		ID: m.Name, Description: about, Origin: m.Origin, PublicOnly: m.maxLabel() == ifc.Public, Agent: w,
	}
}

// Member returns a teammate for use in a run of the caller's own making. Access: LeadsOnly.
func (c *Call) Member(name string) (member teamrun.Member, err error) {
	_, err = c.s.transact(func(*txn) error {
		m, err := c.team.member(name, c.Reader)
		if err == nil {
			member = worker{s: c.s, member: m}.asMember()
		}
		return err
	})
	return member, err
}

// Work makes another attempt if the job's sandbox is lost, which says nothing about the job.
func (w worker) Work(ctx context.Context, job teamrun.Job) (teamrun.Result, error) {
	const maxAttempts = 3
	// The stand-in takes notes for a team, whose members would otherwise set to work, tools and all.
	if team := w.member; job.TakesNotes && !team.traits().CallsModel {
		w = role{runHost: runHost{w.s, team.team, w.run}}.worker(job.Prompt.Label)
		w.standsInFor = team
	}
	var tokens int
	var cost money.Amount
	for n := 1; ; n++ {
		id, err := w.attemptJob(ctx, job)
		if err != nil {
			return teamrun.Result{}, err
		}
		o, err := w.s.loadResult(context.WithoutCancel(ctx), id)
		if err != nil {
			return teamrun.Result{}, err
		}
		tokens += o.Tokens + o.OtherTokens
		cost += o.Cost + o.OtherCost
		job.Resumed = false
		if o.Reason == ending.Lost && n < maxAttempts {
			continue
		}
		result := teamrun.Result{
			Text: teamrun.Text{Body: o.output, Label: o.Label}, Tokens: tokens, Cost: cost, Next: o.Next,
			Artifact: string(changes.RefTo(o.WorkspaceID, o.PatchDigest)), Verdict: o.Verdict,
			FilesChanged: o.FilesChanged,
		}
		if o.Reason != "" { // an interrupted attempt is done, but its task is not
			err = ending.Failure(o.Reason, o.Error).Because(o.Cause).Err()
		}
		if o.Reason == ending.ReplyCap {
			err = cutOff{err}
		}
		return result, err
	}
}

// cutOff is a teamrun.ErrCutOff in an attempt's own words.
type cutOff struct{ error }

func (cutOff) Is(target error) bool { return target == teamrun.ErrCutOff }

// attemptJob returns an attempt at job that has ended, and is on disk.
func (w worker) attemptJob(ctx context.Context, job teamrun.Job) (store.AttemptID, error) {
	s, key := w.s, job.ID
	if w.run != nil {
		key = w.run.JobKey(key)
	}
	var a *attempt
	if w.run != nil && job.Resumed {
		s.apply(func(tx *txn) { a = w.rejoin(tx, key, &job) })
		if a == nil {
			id, err := w.finished(ctx, key)
			if !errors.Is(err, store.ErrNotFound) {
				return id, err
			}
		}
	}
	if a == nil {
		_, err := s.transact(func(tx *txn) (err error) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			a, err = w.assign(tx, key, &job)
			return err
		})
		if err != nil {
			return store.AttemptID{}, err
		}
	}
	defer context.AfterFunc(ctx, func() { w.takeBack(a, context.Cause(ctx)) })()
	if err := w.follow(a, job); err != nil {
		return store.AttemptID{}, err
	}
	return a.leading().AttemptID, s.awaitDisk(s.lifetime)
}

// takeBack stops the work of a. The cause is not passed on: it may quote another task, under another label.
func (w worker) takeBack(a *attempt, cause error) {
	end := takenBack
	if errors.Is(cause, teamrun.ErrClaimTimedOut) {
		end.Why = "its claim on the task timed out"
	}
	w.s.apply(func(tx *txn) {
		for _, candidate := range a.work() {
			if !tx.closing {
				tx.stop(candidate, end)
			}
		}
	})
}

// rejoin gives job to the attempt that was at it when the daemon restarted, if that has not ended.
func (w worker) rejoin(tx *txn, key string, job *teamrun.Job) *attempt {
	at := slices.IndexFunc(w.member.attempts, func(a *attempt) bool { return a.Job == key })
	if at < 0 {
		return nil
	}
	a := w.member.attempts[at]
	for _, candidate := range a.work() {
		candidate.standsInFor = w.standsInFor
		candidate.job = job
		if candidate.Token.ID == "" {
			candidate.grant = w.member.grantFor(job)
		}
		candidate.changed.notify()
	}
	tx.admission.Recheck()
	if w.run.Engine() != nil {
		w.member.team.jobs[job.Task.ID] = a
	}
	return a
}

// finished finds an attempt that ended before its run could note it, unless it was cut off.
func (w worker) finished(ctx context.Context, key string) (store.AttemptID, error) {
	if err := w.s.awaitDisk(ctx); err != nil {
		return store.AttemptID{}, err
	}
	past, err := w.s.opts.Store.JobAttempt(ctx, w.member.ID, key)
	if err == nil && slices.Contains([]string{ending.Lost, ending.Shutdown, ending.Terminated}, past.Reason) {
		err = store.ErrNotFound
	}
	return past.AttemptID, err
}

func (w worker) assign(tx *txn, key string, job *teamrun.Job) (*attempt, error) {
	m := w.member
	switch err := m.team.accepting(tx.now); {
	case tx.closing:
		return nil, ErrClosing
	case err != nil:
		return nil, err
	case m.Removed:
		return nil, errors.New("the teammate has been removed")
	case job.Task.Writes && !changes.Writes(m.Grant()):
		return nil, errors.New("the task asks to change files, and its teammate may not: " +
			"give the operations write and edit to that teammate, or in a flow to the task that generated this one")
	case job.Prompt.Label.Confidentiality > m.maxLabel():
		return nil, fmt.Errorf("the teammate has locality remote, and its task is labelled %s: "+
			"use one with locality local or auto", job.Prompt.Label.Confidentiality)
	}
	if job.Task.Command != "" {
		// A run of an embedder's own making has passed through no other door.
		if err := errors.Join(checks.Validate(job.Task.Check), memberspec.CanBeChecked(m.MemberSpec)); err != nil {
			return nil, fmt.Errorf("the teammate cannot be given the task's check: %w", err)
		}
	}
	prompt := job.Prompt
	check := job.Task.Check
	var turns lineup
	var baseline *taskboard.Verdict
	if w.run != nil && !job.TakesNotes {
		check, baseline = w.run.CheckOf(job.Task, memberspec.CanBeChecked(m.MemberSpec) == nil)
		prompt = withRunBrief(w.run, m, job, check, baseline)
		turns = lineup{w.run.Models, w.run.Agents}
	}
	newAttempt := func() *attempt { return w.newAttempt(key, job, prompt.Label, baseline) }
	// Or a long plan would start a sandbox for each task, only to refuse its first call.
	if err := tx.canAfford(newAttempt(), turns.models, prompt.Body); err != nil {
		return nil, ending.Failure(ending.Budget, err.Error()).Err()
	}
	// A restart with other models may have changed the parts that notes are taken on.
	stale := slices.IndexFunc(m.attempts, func(old *attempt) bool {
		return old.job == nil && old.Job != teamrun.MainJob(old.Job) && teamrun.MainJob(old.Job) == teamrun.MainJob(key)
	})
	if stale >= 0 {
		tx.stop(m.attempts[stale], takenBack)
	}
	sender := operator
	if w.run.Engine() != nil {
		sender = w.run.Name
	}
	a := tx.assignWork(newAttempt, check, turns, prompt.Body, sender)
	if w.run.Engine() != nil {
		m.team.jobs[job.Task.ID] = a
	}
	return a, nil
}

func (w worker) newAttempt(key string, job *teamrun.Job, label ifc.Label, baseline *taskboard.Verdict) *attempt {
	a := w.member.newAttempt(label)
	a.Job = key
	a.job = job
	a.run = w.run
	a.grant = w.member.grantFor(job)
	a.standsInFor = w.standsInFor
	a.Baseline = baseline
	a.Whole = job.ID == runs.FixJob || w.run != nil && w.run.Solo && w.run.From != nil && w.run.From.Unproven
	a.Merges = a.queue() != nil && job.Member != "" && changes.Writes(a.grant)
	a.MustChange = a.Merges && w.run.Backlog && !a.Whole
	return a
}

// grantFor is m's grant, with the board and mail tools as far as job's run has them on.
func (m *member) grantFor(job *teamrun.Job) token.Grant {
	var on []string
	if job.Team != nil {
		on = boardTools
		if job.Team.Options().EnableMessageBus {
			on = TaskTools()
		}
	}
	grant := token.Grant{Operations: m.Operations, Tools: slices.Clone(m.Tools)}
	if !m.traits().CallsModel {
		return grant // it calls nothing, and its own run decides what to pass on
	} else if job.TakesNotes {
		return token.Grant{Operations: []string{}, Tools: []string{}}
	}
	for _, tool := range TaskTools() {
		grant.Tools = slices.DeleteFunc(grant.Tools, func(held string) bool { return held == tool })
		if slices.Contains(on, tool) && (m.DefaultTools || m.Grant().Allows(tool, "")) &&
			m.team.authority().Allows(tool, "") {
			grant.Tools = append(grant.Tools, tool)
		}
	}
	return grant
}

// follow returns when a has ended, or the daemon is stopping. Meanwhile it stops
// the claim's clock whenever a cannot send a heartbeat through no fault of its own, and
// lets another task start while a waits for a check or a turn.
func (w worker) follow(a *attempt, job teamrun.Job) error {
	var held, idle, ended bool
	changed := func(tx *txn) (bool, error) {
		if tx.closing {
			return false, ErrClosing
		}
		wasHeld, wasIdle := held, idle
		idle = !slices.ContainsFunc(a.work(), tx.needsModel)
		held = !a.member.traits().CallsModel ||
			!slices.ContainsFunc(a.work(), func(c *attempt) bool { return c.state() == running })
		ended = !a.EndedAt.IsZero()
		if jobs := w.member.team.jobs; ended && jobs[job.Task.ID] == a {
			delete(jobs, job.Task.ID)
		}
		return ended || held != wasHeld || idle != wasIdle, nil
	}
	for !ended {
		if err := w.s.await(context.Background(), &a.changed, changed); err != nil {
			return err
		}
		job.Hold(held)
		if job.Yield != nil && !ended {
			job.Yield(idle)
		}
	}
	return nil
}

// needsModel reports whether a is calling its model, or is about to. A merge with nothing to
// check is over so soon that the next task had better start from it.
func (tx *txn) needsModel(a *attempt) bool {
	switch a.state() {
	case checking, finished:
		return false
	case merging:
		q := a.queue()
		return !a.hasCheck() && (q == nil || !q.run.Gated()) && a.member.team.turns.Idle()
	case queued:
		return !a.awaitsTurn()
	case starting:
		return tx.admission.HoldsSlot(a) || a.Baseline != nil
	}
	return true
}
