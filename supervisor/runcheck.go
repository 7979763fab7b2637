package supervisor

import (
	"context"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// runCheck is the check of a run's combined work. It runs on the base before the run is
// planned, and on the combined patch once the tasks have ended.
type runCheck struct {
	runHost
	check  taskboard.Check
	member *member // the first who can change files: the check runs in its image, and a failure goes to it
}

// check returns nil if the run has none. It needs the lock.
func (h runHost) check() *runCheck {
	if h.run.Check.Command == "" {
		return nil
	}
	c := &runCheck{runHost: h, check: h.run.Check}
	for _, m := range slices.Backward(h.team.members) {
		if memberspec.CanBeChecked(m.MemberSpec) == nil || c.member == nil && changes.Writes(m.Grant()) {
			c.member = m
		}
	}
	return c
}

func (c *runCheck) image() string {
	if c.member == nil {
		return c.s.defaultImage(c.team.Project)
	}
	return c.s.checkImage(c.member)
}

// onBase runs the check on the run's base, unless that was done before a restart. It stops
// the run if the check cannot be run.
func (c *runCheck) onBase(ctx context.Context, q *runQueue) {
	var baseline *taskboard.Verdict
	var label ifc.Label
	c.s.apply(func(*txn) { baseline, label = c.run.Baseline, c.run.BaselineLabel })
	if baseline == nil {
		defer c.showChecking()()
		base, err := c.start(ctx, q)
		if err == nil {
			baseline, _, err = c.judge(ctx, c.check, base, nil)
		}
		if err != nil {
			baseline = new(checks.NotRun(c.check, nil, err))
			baseline.Baseline = baseline.Status
		}
		label = base.Label
	}
	if ctx.Err() != nil {
		return
	}
	c.s.apply(func(tx *txn) {
		c.run.Baseline, c.run.BaselineLabel = baseline, label
		tx.save(c.team, &c.run.Run)
		if baseline.Status == taskboard.CheckError {
			c.run.Stop(cannotCheck(baseline.Note).Err())
		}
	})
}

func (h runHost) showChecking() (done func()) {
	h.s.apply(func(*txn) { h.run.Checking = true })
	return func() { h.s.apply(func(*txn) { h.run.Checking = false }) }
}

// start returns the files that the run's first tasks are given.
func (c *runCheck) start(ctx context.Context, q *runQueue) (changes.Contents, error) {
	head, err := q.head(ctx)
	if err != nil {
		return changes.Contents{}, err
	}
	return c.s.changes.HeadContents(ctx, head)
}

// judge returns what the check gives on work's base, and on work. A baseline that is given is not run again.
func (c *runCheck) judge(
	ctx context.Context, check taskboard.Check, work changes.Contents, baseline *taskboard.Verdict,
) (_ *taskboard.Verdict, verdict taskboard.Verdict, err error) {
	c.s.awaitDriver(ctx)
	checker, err := c.s.newChecker(c.team, check, c.image(), work.Label.Confidentiality)
	if err != nil {
		return nil, verdict, err
	}
	defer checker.Close()
	if baseline == nil {
		baseline, err = checker.Baseline(ctx, work, func() {})
	}
	if err != nil {
		return nil, verdict, err
	}
	return baseline, checker.Judge(ctx, work, *baseline), ctx.Err()
}

// onPatch judges the patch of a run that is ending, and gives a failure back to a teammate
// if it may. It returns the head that the run has then.
func (c *runCheck) onPatch(ctx context.Context, e *runEnd, q *runQueue, head *changes.Head) *changes.Head {
	var baseline *taskboard.Verdict
	var gatedBacklog bool
	c.s.apply(func(*txn) {
		if c.member != nil && c.member.Removed {
			c.member = c.runHost.check().member
		}
		baseline, e.verdict = c.run.Baseline, c.run.Verdict
		gatedBacklog = c.run.Backlog && c.run.Gated()
		e.state.Label = e.state.Label.Join(c.run.BaselineLabel)
	})
	switch {
	case baseline != nil && baseline.Status == taskboard.CheckError:
		e.verdict = baseline
		return head
	case e.state.Status == teamrun.Failed:
		e.verdict = checks.Unjudged(c.check, baseline, e.verdict)
		return head
	case c.check.IfChanged && e.verdict == nil && e.merged.Files == 0 && (head == nil || head.Parent == nil):
		e.state.Notes = append(e.state.Notes, checks.NothingToCheck)
		return head
	}

	defer c.showChecking()()
	if e.verdict == nil { // otherwise this is a restart, and a teammate may be at work on that one
		e.verdict = c.verdictOn(ctx, e, q, 1)
	}
	hasFailedEveryTask := gatedBacklog && e.merged.Files == 0
	if c.canFix(ctx, e.verdict) && !hasFailedEveryTask {
		head = c.fix(ctx, e, q, head)
	}
	c.settle(ctx, e)
	return head
}

// settle fails a run whose verdict is no pass.
func (c *runCheck) settle(ctx context.Context, e *runEnd) {
	switch {
	case e.verdict.Passed():
	case ctx.Err() != nil:
		failRun(&e.state, context.Cause(ctx).Error())
		if e.verdict.Status == taskboard.CheckError {
			e.verdict = checks.Unjudged(c.check, nil, e.verdict)
		}
	case e.verdict.Status == "":
		failRun(&e.state, e.verdict.Note)
	default:
		failure := ending.Failure(ending.CheckFailed, checks.Summary(*e.verdict)).Because(e.verdict.Note)
		failRun(&e.state, failure.Err().Error())
	}
}

// verdictOn judges the run's patch as it stands.
func (c *runCheck) verdictOn(ctx context.Context, e *runEnd, q *runQueue, tries int) *taskboard.Verdict {
	check := c.check
	var baseline *taskboard.Verdict
	c.s.apply(func(*txn) {
		baseline = c.run.Baseline
		if q.run.Gated() {
			check.Protect = []string{} // each merge has been judged under its task's own rule
		}
	})
	var work changes.Contents
	var verdict taskboard.Verdict
	var err error
	if e.merged.Digest != "" {
		work, err = c.s.changes.Contents(ctx, changes.RefTo(c.run.Name, e.merged.Digest), "")
		e.state.Label = e.state.Label.Join(work.Label)
	}
	if err == nil {
		_, verdict, err = c.judge(ctx, check, work.AsOne(), baseline)
	}
	if err != nil {
		verdict = checks.NotRun(c.check, baseline, err)
	}
	verdict.Tries = tries
	verdict.Patch = e.merged.Digest
	c.noteVerdict(verdict.Status)
	return &verdict
}

// noteVerdict records that the run's combined work was checked.
func (h runHost) noteVerdict(status taskboard.CheckStatus) {
	h.update(func(*txn) runs.Update {
		return runs.Update{Events: []store.Event{event("check."+string(status), "", h.run.Name, "")}}
	})
}

func (c *runCheck) canFix(ctx context.Context, verdict *taskboard.Verdict) bool {
	return ctx.Err() == nil && !verdict.Passed() && verdict.Status != taskboard.CheckError &&
		checks.Retries(c.check) > 0 && c.member != nil && memberspec.CanBeChecked(c.member.MemberSpec) == nil
}

// fix has a teammate start from the run's patch, and work until the check passes or the
// retries are spent. It returns the head that the run has then.
func (c *runCheck) fix(ctx context.Context, e *runEnd, q *runQueue, head *changes.Head) *changes.Head {
	failure := *e.verdict
	c.update(func(*txn) runs.Update {
		c.run.Verdict = &failure
		return runs.Update{Records: []store.Record{c.run.Run}}
	})
	state := &e.state
	job := teamrun.Job{
		ID: runs.FixJob, Resumed: true, Member: c.member.Name, Hold: func(bool) {},
		Task:   teamrun.Task{ID: runs.FixJob, Text: "Make " + c.check.Command + " pass", Check: c.check},
		Prompt: teamrun.Text{Body: checks.FixTask(state.Objective.Body, c.check, failure), Label: state.Label},
	}
	job.Task.Retries = new(checks.Retries(c.check) - 1)
	if e.merged.Digest != "" {
		job.Inputs = []taskboard.Entry{completedWith(changes.RefTo(c.run.Name, e.merged.Digest))}
	}
	c.s.apply(func(*txn) { q.closed = false })
	result, err := worker{s: c.s, member: c.member, run: c.run}.Work(ctx, job)
	c.s.apply(func(*txn) { q.closed = true })
	state.Label = state.Label.Join(result.Label)
	tries := 1 + checks.SoFar(nil, result.Verdict).Tries
	fixed := head
	if err == nil {
		fixed, err = q.head(ctx)
	}
	if err != nil {
		state.Output += fmt.Sprintf("\n\nThe check did not pass, and %s could not make it: %v", job.Member, err)
		e.verdict = new(failure)
		if result.FilesChanged > 0 && result.Verdict != nil { // the last patch is kept, though it was not merged
			e.merge(nil, append(job.Inputs, completedWith(changes.Ref(result.Artifact))))
			e.verdict = new(*result.Verdict)
			e.verdict.Patch = e.merged.Digest
		}
		e.verdict.Tries = tries
		return head
	}
	state.Output += fmt.Sprintf("\n\nThe check did not pass at first, so %s worked on that:\n%s", job.Member, result.Body)
	e.merge(fixed, state.Tasks)
	e.verdict = c.verdictOn(ctx, e, q, tries)
	return fixed
}

// withRunBrief returns the prompt of one of r's jobs for m, whose own check and baseline are
// given. It tells of the run's check if the job plans, or changes files and has no other.
func withRunBrief(
	r *runs.Run, m *member, job *teamrun.Job, check taskboard.Check, baseline *taskboard.Verdict,
) teamrun.Text {
	prompt := job.Prompt
	switch {
	case r.Baseline == nil || job.Task.Command != "" || r.BaselineLabel.Confidentiality > m.maxLabel():
		return prompt
	case baseline != nil:
		prompt.Body += "\n\n" + checks.Brief(check, *baseline, "")
	case job.Member == "" && r.State.Status == teamrun.Planning:
		prompt.Body = checks.RunBrief(r.Check, *r.Baseline) + "\n\n" + prompt.Body // its format comes last
	case job.Member != "" && changes.Writes(m.Grant()):
		prompt.Body += "\n\n" + checks.RunBrief(r.Check, *r.Baseline)
	default:
		return prompt
	}
	prompt.Label = prompt.Label.Join(r.BaselineLabel)
	return prompt
}
