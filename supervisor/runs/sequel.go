package runs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// maxRecalled is how much a run that carries on is told of each text of the earlier one, in bytes.
const maxRecalled = 16 << 10

// Earlier is a run that has ended, read back for another to carry on from. It needs no lock.
type Earlier struct {
	store.Run
	Name    string
	Tasks   []taskboard.Entry // with their outputs
	Merges  []store.Merge
	Members []store.MemberSpec
}

// Sequel is a run that carries on from an Earlier.
type Sequel struct {
	store.Procedure
	Objective string
	Members   []store.MemberSpec
	Merges    []store.Merge // that make up its From
}

// Retry returns the run of those of e's tasks that did not complete.
func (e Earlier) Retry() (Sequel, error) {
	next := Sequel{Procedure: e.Procedure, Objective: e.State.Objective.Body, Members: e.Members}
	next.Branch = ""
	next.From, next.Merges = e.start(!e.Solo)
	if next.From != nil && e.Gated() { // it starts from the merges, which have each passed
		next.From.Unproven = false
	}
	if len(e.Tasks) == 0 {
		return next, nil // it ended before it had a plan
	}
	next.Plan = unfinished(e.Tasks)
	switch {
	case len(next.Plan) > 0:
		return next, nil
	case e.State.Status == teamrun.Completed:
		return Sequel{}, fmt.Errorf("every task of %s completed, so there is nothing to retry: "+
			"give it more to do with `navrad continue %[1]s MESSAGE`", e.Name)
	}
	return Sequel{}, fmt.Errorf("every task of %s completed, and what failed came after them: "+
		"say what is left to do with `navrad continue %[1]s MESSAGE`", e.Name)
}

// unfinished returns the tasks that did not complete. Each is told the results of its dependencies that did.
func unfinished(tasks []taskboard.Entry) (plan []taskboard.Task) {
	byID := map[string]taskboard.Entry{}
	for _, task := range tasks {
		byID[task.ID] = task
	}
	for _, entry := range tasks {
		if entry.State == taskboard.Completed {
			continue
		}
		task := entry.Task
		task.DependsOn = nil
		for _, id := range entry.DependsOn {
			if done := byID[id]; done.State == taskboard.Completed {
				task.Context += recall("The result of the task "+id, done.Output)
			} else {
				task.DependsOn = append(task.DependsOn, id)
			}
		}
		task.Context = strings.TrimSpace(task.Context)
		plan = append(plan, task)
	}
	return plan
}

// Continue returns the run in which one of e's teammates takes a message, under e's check.
func (e Earlier) Continue(message string) (Sequel, error) {
	at := slices.IndexFunc(e.Members, func(spec store.MemberSpec) bool { return memberspec.CanBeChecked(spec) == nil })
	if at < 0 {
		at = slices.IndexFunc(e.Members, func(spec store.MemberSpec) bool { return spec.Blueprint == nil })
	}
	if at < 0 {
		return Sequel{}, errors.New("none of its teammates is left who could take a message: start a new run")
	}
	member := e.Members[at]
	member.WorkspaceFrom, member.Handoffs = nil, nil

	task := teamrun.Task{ID: "task", Member: member.Name, Text: message, Check: e.Check}
	task.Context = "You are carrying on earlier work, whose changes are in your workspace."
	if e.Solo && len(e.Tasks) == 1 {
		task.Check = e.Tasks[0].Check
		_, before, _ := strings.Cut(e.Tasks[0].Context, "\n")
		task.Context += strings.TrimSuffix("\n"+clip.Tail(before, 2*maxRecalled), "\n")
	}
	task.Context += recall("You were asked", e.State.Objective.Body) + recall("You answered", e.State.Output)
	if e.Verdict != nil && e.Verdict.Status != "" && !e.Verdict.Passed() {
		task.Context += "\n\n" + checks.Feedback(*e.Verdict)
	}

	options := teamrun.DefaultOptions()
	options.EnableMessageBus, options.EnableMemberTeamTools = false, false
	next := Sequel{Objective: message, Members: []store.MemberSpec{member}, Procedure: store.Procedure{
		Solo: true, Options: options, Plan: []teamrun.Task{task}, Models: e.Models, Agents: e.Agents,
	}}
	next.From, next.Merges = e.start(true)
	return next, nil
}

func recall(heading, text string) string {
	return "\n\n" + heading + ":\n" + clip.Marked(text, maxRecalled)
}

// start returns what the next run starts from, and the merges that make that up.
// Unless it is to keep the work of a solo run, it starts where that did.
func (e Earlier) start(keepSolo bool) (*store.From, []store.Merge) {
	if !keepSolo || e.WorkspaceID == "" {
		return e.From, slices.DeleteFunc(slices.Clone(e.Merges), func(merge store.Merge) bool { return !merge.Earlier })
	}
	from := &store.From{
		Patch:    string(changes.RefTo(e.WorkspaceID, e.PatchDigest)),
		Unproven: e.Verdict != nil && !e.Verdict.Passed(),
	}
	if e.Solo && len(e.Merges) == 0 && len(e.Tasks) == 1 {
		return from, MergesOf(e.Tasks[0])
	}
	return from, e.Merges
}
