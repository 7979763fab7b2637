package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/patchview"
	"navrad/supervisor/runs"
	"navrad/supervisor/steering"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/triage"
)

// Review shows the operator runs, tasks and changes, whatever their labels, and steers exactly
// the work that it has shown. It must be reachable only by the operator.
type Review struct {
	s       *Supervisor
	notices *triage.List
}

// NewReview returns the Review of a Triage's supervisor.
func NewReview(tr *Triage) Review { return Review{tr.s, tr.list} }

// Run describes a run. While that is open, to follow it costs no more for its having many tasks.
func (v Review) Run(ctx context.Context, req api.RunDetailRequest) (api.RunDetail, error) {
	c, r, err := v.s.Admin().findRun(req.Run)
	if err != nil {
		return api.RunDetail{}, err
	}
	watch, snapshot, err := c.watchRun(ctx, r, req.Since)
	if err != nil {
		return api.RunDetail{}, err
	}
	view := api.RunDetail{
		RunID: watch.RunID, Progress: watch.Progress, CheckCommand: snapshot.Check.Command,
		Gated: snapshot.Gated(), Merges: snapshot.Queued, Changes: watch.Changes, Cursor: watch.Cursor,
		Tasks: make([]api.TaskRow, len(watch.Tasks)),
	}
	view.Output, view.Check = "", checks.WithoutText(view.Check)
	if !view.Changes {
		view.Objective = snapshot.State.Objective.Body
	}
	settings := runs.New(snapshot.Run, nil)
	for i, task := range snapshot.Tasks {
		check, _ := settings.CheckOf(task.Task, true)
		row := api.TaskRow{TaskStatus: watch.Tasks[i], Candidates: checks.Candidates(check), EndedAt: task.EndedAt}
		row.Task, row.Reason = triage.Headline(task.Text), triage.Headline(row.Reason)
		row.Check = checks.WithoutText(row.Check)
		view.Tasks[i] = row
		if snapshot.Solo {
			view.CheckCommand, view.Check = check.Command, cmp.Or(view.Check, row.Check)
		}
	}
	v.s.apply(func(*txn) {
		for i, row := range view.Tasks {
			if a := c.team.jobs[row.ID]; a != nil && a.run == r && a.EndedAt.IsZero() {
				view.Tasks[i].Conflicts = slices.Clone(a.leading().Turn)
			}
		}
	})
	view.CarriedOn, err = v.notices.CarriedOn(ctx, r)
	return view, err
}

// Task describes one task of a run. It is audited.
func (v Review) Task(ctx context.Context, req api.TaskRequest) (api.TaskDetail, error) {
	c, r, err := v.s.Admin().findRun(req.Run)
	if err != nil {
		return api.TaskDetail{}, err
	}
	snapshot, err := c.snapshotRunWithin(ctx, r, req.Task, 0)
	if err != nil {
		return api.TaskDetail{}, err
	}
	at := slices.IndexFunc(snapshot.Tasks, func(task taskboard.Entry) bool { return task.ID == req.Task })
	if at < 0 {
		return api.TaskDetail{}, fmt.Errorf("%s has no task %.80q", r.Name, req.Task)
	}
	task := snapshot.Tasks[at]
	snapshot.Tasks = []taskboard.Entry{task}
	view := api.TaskDetail{
		TaskStatus: c.showRun(snapshot, allOutputs).Tasks[0],
		Context:    task.Context, Released: snapshot.Released, Attempts: []api.AttemptDetail{},
	}
	view.Task = task.Text

	attempts, err := v.s.opts.Store.TaskAttempts(ctx, snapshot.Run, task.ID)
	if err != nil {
		return api.TaskDetail{}, err
	}
	events, err := v.s.opts.Store.CheckAndMergeEvents(ctx, r.TeamID)
	if err != nil {
		return api.TaskDetail{}, err
	}
	for _, a := range attempts {
		view.Attempts = append(view.Attempts, api.NewAttemptDetail(r.TeamID, a, events))
	}
	return view, v.s.Admin().audit(ctx, c.team, "operator.read", api.Target{Run: r.Name})
}

// Steer gives a message to work that is under way. Unlike Admin.Tell, it never
// starts work, and never reaches any other than the request names.
func (v Review) Steer(ctx context.Context, req api.SteerRequest) (api.Delivery, error) {
	if strings.TrimSpace(req.Message) == "" {
		return api.Delivery{}, errors.New("nothing was sent: the message is empty")
	}
	if err := steering.CheckSize(req.Message); err != nil {
		return api.Delivery{}, err
	}
	c, work, err := v.workOf(req)
	if err != nil {
		return api.Delivery{}, err
	}
	return change(ctx, c, func(tx *txn) (api.Delivery, error) {
		listeners := listenersIn(work())
		if len(listeners) == 0 {
			return api.Delivery{}, errors.New("nothing was sent: that work has not begun, or has given its last answer")
		}
		return tx.steerAll(c, listeners, store.Steer{Text: req.Message, From: leadName, Label: tx.writerLabel(c)})
	})
}

// workOf returns a function, which needs the lock, for the attempts that a request names.
func (v Review) workOf(req api.SteerRequest) (*Call, func() []*attempt, error) {
	if req.Run != "" {
		c, r, err := v.s.Admin().findRun(req.Run)
		return c, func() []*attempt {
			return slices.DeleteFunc(c.team.workUnderWay(), func(a *attempt) bool {
				return a.run != r || req.Task != "" && (a.job == nil || a.job.Task.ID != req.Task)
			})
		}, err
	}
	if req.Teammate == "" {
		return nil, nil, errors.New("nothing was sent: name a run or a teammate")
	}
	only := req.Attempt
	c, m, err := v.s.Admin().callOn(&req.Target, true)
	return c, func() []*attempt {
		return slices.DeleteFunc(slices.Clone(m.workUnderWay()), func(a *attempt) bool {
			return only != 0 && a.Number != only
		})
	}, err
}

// RetryFolder returns the folder in which a run can be retried, if the daemon can read that by itself.
// It refuses a run that has been carried on, so that a second click starts no second run.
func (v Review) RetryFolder(ctx context.Context, run string) (string, error) {
	c, r, err := v.s.Admin().findRun(run)
	if err != nil {
		return "", err
	}
	switch next, err := v.notices.CarriedOn(ctx, r); {
	case err != nil:
		return "", err
	case next != "":
		return "", fmt.Errorf("%s has already been carried on, by %s: retry that one", r.Name, next)
	case c.team.lead != nil:
		return "", fmt.Errorf("%s is a part of a teammate's work: retry the work that started it", r.Name)
	case c.team.Upload != nil:
		return "", fmt.Errorf("%s worked on a copy of a folder that the daemon cannot read, "+
			"so retry it with `navrad retry %[1]s`, which sends a new copy", r.Name)
	}
	return c.folderOf(c.team), nil
}

// Change returns a patch file by file. Of a task's or a teammate's it leaves out the work that
// was built on, as a code host does. It is audited, but the patch does not count as fetched.
func (v Review) Change(ctx context.Context, q store.PatchQuery) (api.Change, error) {
	export, err := v.s.Admin().Export(ctx, changes.ExportRequest{PatchQuery: q})
	if err != nil {
		return api.Change{}, err
	}
	view := api.Change{Label: export.Label, Notes: export.Notes, Command: "navrad apply " + changes.Operands(q)}
	if export.Unfinished != "" {
		view.Command += " --unfinished"
	}
	text, note := ownChanges(v.s.opts.Store, export)
	if note != "" {
		view.Notes = append(view.Notes, note)
	}
	view.Files, err = patchview.ByFile(text)
	return view, err
}

// ownChanges returns what the author of a patch changed, and what a reader must know of the rest.
func ownChanges(db *store.Store, export api.Export) (text, note string) {
	id, parts := export.Delivery.WorkspaceID, export.Delivery.Parts
	own, others := parts[id], len(parts)
	if own != "" {
		others--
	}
	if others == 0 || strings.HasPrefix(id, "run-") {
		return export.Diff.Diff, ""
	}
	text, err := db.PatchText(own)
	if err != nil { // work that is under way may not have been stored
		return export.Diff.Diff, "this includes the earlier changes that the work was built on"
	}
	return text, "this leaves out the earlier changes that the work was built on, which the command applies too"
}
