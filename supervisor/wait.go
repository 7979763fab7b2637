package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"navrad/ifc/taint"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
)

// A wait that ends early is called again and again, so its answer is short.
const (
	briefMembers = 20
	briefTasks   = 20
	briefOutput  = 4 << 10 // of all the members
	briefReason  = 200
)

// countedTasks is the most that any answer lists without their counts. More may not fit its first page.
const countedTasks = 100

// WaitRequest says whom to wait for.
type WaitRequest struct {
	Teammates []string // none means the whole team
	Any       bool     // one result is enough
	Timeout   time.Duration
}

// Wait returns as soon as the teammates, or with none named the run too, have finished,
// or a teammate has a question. Access: LeadsOnly.
func (c *Call) Wait(ctx context.Context, req WaitRequest) (api.Waited, error) {
	w := &waiter{c: c, req: req, timesIdle: -1}
	changed := w.notifier()
	waitCtx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()
	err := c.s.await(waitCtx, changed, w.check)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		w.timedOut = true
		err = c.s.await(ctx, changed, w.check)
	}
	if err != nil {
		return api.Waited{}, err
	}
	// A disk that a teammate filled soon has room again, so its fault is an error only once the time is up.
	commit := c.s.lastCommit(c.team)
	_ = c.s.opts.Store.WaitThroughFaults(waitCtx, commit)
	if err := c.s.opts.Store.Wait(ctx, commit); err != nil {
		return api.Waited{}, err
	}
	return w.answer(ctx)
}

// waiter is one call of Wait.
type waiter struct {
	c         *Call
	req       WaitRequest
	timedOut  bool
	timesIdle int // its team's, when the members were last looked through

	// Where things stood when the wait ended.
	early     bool // there is still work to wait for
	moving    bool // though the wait is over, some of those listed are still at work
	results   []pendingResult
	unlisted  int // members
	questions []api.Question
	run       *runs.Run
	unread    bool
}

// notifier is the teammate's if there is only one, so that the others' work wakes nobody.
func (w *waiter) notifier() *notifier {
	t := w.c.team
	changed := &t.changed
	if !w.req.whole() && len(w.req.Teammates) == 1 {
		w.c.s.apply(func(*txn) {
			if m := t.byName[strings.TrimSpace(w.req.Teammates[0])]; m != nil {
				changed = m.changed
			}
		})
	}
	return changed
}

// check reports whether the wait is over, and if so notes where things stand.
func (w *waiter) check(tx *txn) (bool, error) {
	c, t := w.c, w.c.team
	members, err := w.req.members(t, c.Reader)
	if err := errors.Join(tx.checkStanding(c.caller), err); err != nil {
		return false, err
	}
	w.questions = c.questionsTo(tx, t)
	w.early = !w.satisfied(members)
	w.timedOut = w.timedOut && w.early && w.questions == nil
	if w.early && w.questions == nil {
		tx.yield(c.caller)
		if !w.timedOut {
			return false, nil
		}
	}
	if w.early && len(members) > briefMembers {
		w.unlisted = len(members) - briefMembers
		members = slices.SortedStableFunc(slices.Values(members), func(a, b *member) int {
			return cmp.Compare(w.interest(b), w.interest(a))
		})[:briefMembers]
	}
	w.moving = slices.ContainsFunc(members, func(m *member) bool { return m.current() != nil })
	w.run = t.run
	w.unread = t.mail.Unread(c.caller.Identity())
	for i, name := range shownNames(members, c.Reader) {
		w.results = append(w.results, members[i].resultFor(c.caller, name, 0))
	}
	return true, nil
}

// interest ranks m for a short answer: a new result comes first, and then work under way.
func (w *waiter) interest(m *member) int {
	switch {
	case m.current() == nil && m.LastEnded > 0 && !m.knownTo(w.c.caller):
		return 2
	case m.current() != nil:
		return 1
	}
	return 0
}

// satisfied looks through the members only if one may have finished since it last did.
func (w *waiter) satisfied(members []*member) bool {
	t := w.c.team
	if w.req.whole() && (t.run.Open() || t.working > 0 && (!w.req.Any || w.timesIdle == t.timesIdle)) {
		return false
	}
	w.timesIdle = t.timesIdle
	return w.req.satisfied(w.c.caller, members)
}

func (w *waiter) answer(ctx context.Context) (api.Waited, error) {
	waited := api.Waited{TimedOut: w.timedOut, Members: []api.Result{}, Unread: w.unread}
	waited.Questions, waited.UnlistedMembers = w.questions, w.unlisted
	if w.questions != nil {
		waited.Note = "answer with team_message, with steer true, and then wait again"
	}
	room := limits.MaxRequest
	if w.early {
		room = briefOutput
	} else if w.moving && w.c.MaxAnswer > 0 {
		// A repeated call would give another answer, so this one must need no pages, even once it is escaped.
		room = w.c.MaxAnswer / 3
	}
	for _, pending := range w.results {
		r, err := w.c.readResult(ctx, pending)
		if err != nil {
			return api.Waited{}, err
		}
		if w.early {
			r.Stderr, r.Error, r.Check = "", clip.Marked(r.Error, briefReason), withoutOutput(r.Check)
		}
		switch {
		case w.early && pending.known:
			r.Output = ""
			r.Note = "its output was given before; team_result repeats it"
		case len(r.Output) > room:
			r.Output = ""
			r.Note = "its output did not fit this answer; team_result has it"
		}
		room -= len(r.Output)
		waited.Members = append(waited.Members, r)
	}
	if w.run == nil {
		return waited, nil
	}
	snapshot, err := w.c.snapshotRun(ctx, w.run, "")
	if err == nil && !w.early && w.req.whole() {
		err = w.c.loadOutputs(ctx, &snapshot)
	}
	if err != nil {
		return api.Waited{}, err
	}
	if w.early {
		waited.Run, waited.TaskCounts = w.c.showRunBriefly(snapshot)
	} else {
		waited.Run = new(w.c.showRun(snapshot, func(string) bool { return w.req.whole() }))
		if len(snapshot.Tasks) > countedTasks {
			waited.TaskCounts = countTasks(snapshot.Tasks)
		}
	}
	return waited, nil
}

// showRunBriefly shows a run without outputs.
// Of a long one it counts the tasks, and lists only some that are under way.
func (c *Call) showRunBriefly(snapshot runs.Snapshot) (_ *api.Run, counts map[taskboard.State]int) {
	if len(snapshot.Tasks) > briefTasks {
		counts = countTasks(snapshot.Tasks)
		var underWay []taskboard.Entry
		for _, task := range snapshot.Tasks {
			if detail := snapshot.Live[task.ID].Detail; detail != "" && detail != string(queued) {
				underWay = append(underWay, task)
			}
		}
		snapshot.Tasks = underWay[:min(len(underWay), briefTasks/2)]
	}
	run := c.showRun(snapshot, noOutputs)
	run.Output, run.Check = clip.Marked(run.Output, briefOutput), withoutOutput(run.Check)
	for i := range run.Tasks {
		task := &run.Tasks[i]
		task.Reason, task.Check = clip.Marked(task.Reason, briefReason), withoutOutput(task.Check)
		if len(task.DependsOn) > briefTasks {
			task.DependsOn = nil
		}
	}
	return &run, counts
}

func countTasks(tasks []taskboard.Entry) map[taskboard.State]int {
	counts := map[taskboard.State]int{}
	for _, task := range tasks {
		counts[task.State]++
	}
	return counts
}

func withoutOutput(verdict *taskboard.Verdict) *taskboard.Verdict {
	if verdict != nil {
		verdict = new(*verdict)
		verdict.Output = ""
	}
	return verdict
}

func (req WaitRequest) whole() bool {
	return len(req.Teammates) == 0 || slices.Contains(req.Teammates, everyone)
}

func (req WaitRequest) members(t *team, r *taint.Reader) ([]*member, error) {
	if req.whole() {
		return t.members, nil
	}
	members := make([]*member, 0, len(req.Teammates))
	listed := map[*member]bool{}
	for _, name := range req.Teammates {
		m, err := t.author(strings.TrimSpace(name), 0, r)
		if err != nil {
			return nil, err
		}
		if !listed[m] {
			members = append(members, m)
			listed[m] = true
		}
	}
	return members, nil
}

// satisfied reports whether there is nothing more to wait for. Across a whole
// team only a new result counts for Any, or a loop of waits would spin.
func (req WaitRequest) satisfied(lead Caller, members []*member) bool {
	busy := false
	for _, m := range members {
		if m.current() != nil {
			busy = true
		} else if req.Any && m.LastEnded > 0 && (!m.knownTo(lead) || slices.Contains(req.Teammates, m.Name)) {
			return true
		}
	}
	return !busy
}
