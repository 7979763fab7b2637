package supervisor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/teamrun"
)

func attention(t *testing.T, triage *supervisor.Triage) api.Attention {
	t.Helper()
	pass(0)
	view, err := triage.Attention(t.Context())
	must(t, err)
	return view
}

// notices lists what needs the operator, newest first, such as "failed run-1, withheld dev".
func notices(t *testing.T, triage *supervisor.Triage) string {
	t.Helper()
	var all []string
	for _, n := range attention(t, triage).Notices {
		all = append(all, n.Kind+" "+n.Target.Run+n.Target.Teammate)
	}
	return strings.Join(all, ", ")
}

func (a *agent) giveUp() {
	a.rig.t.Helper()
	_, err := a.call("").GiveUp(a.rig.t.Context(), "it is too hard")
	must(a.rig.t, err)
	a.answer("")
	pass(settle)
}

// readSecret labels all that the agent writes from now on.
func (a *agent) readSecret() {
	call := a.call("")
	equal(a.rig.t, call.Reader.Admit(ifc.Label{Confidentiality: ifc.Secret}), true)
	must(a.rig.t, call.End(a.rig.t.Context()))
}

func TestATeammatesFailureNeedsTheOperatorUntilItIsDealtWith(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		triage := supervisor.NewTriage(r.supervisor)
		team := r.lead.createTeam(0)
		for _, name := range []string{"dismissed", "told", "left"} {
			r.lead.hire(team, name).giveUp()
		}
		r.lead.hire(team, "stopped")
		r.lead.signal(team, "stopped", supervisor.Terminate)
		equal(t, notices(t, triage), "failed left, failed told, failed dismissed")

		contains(t, triage.Dismiss(t.Context(), []string{"team-9 failed run-1"}), "no notice")
		must(t, triage.Dismiss(t.Context(), []string{attention(t, triage).Notices[2].Key}))
		r.lead.tell(team, "told", "try again")
		r.next("told").answer("done")
		equal(t, notices(t, triage), "failed left")

		r.restart()
		triage = supervisor.NewTriage(r.supervisor)
		equal(t, notices(t, triage), "failed left")
		r.lead.tell(team, "dismissed", "try again")
		r.next("dismissed").giveUp()
		equal(t, notices(t, triage), "failed dismissed, failed left")
		r.lead.shutDown(team)
		equal(t, notices(t, triage), "")
	})
}

func TestEachNewFailureOfARunComesBackUntilTheRunIsCarriedOn(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		triage := supervisor.NewTriage(r.supervisor)
		run := r.backlog("", named("a", "b", "c")...)
		jobs := r.jobs(3)
		for i, id := range []string{"a", "b"} {
			equal(t, notices(t, triage), "")
			jobs[id].giveUp()
			notice := attention(t, triage).Notices[0]
			equal(t, fmt.Sprint(notice.Run.Status, notice.Run.Failed), fmt.Sprint(teamrun.Running, i+1))
			must(t, triage.Dismiss(t.Context(), []string{notice.Key}))
		}
		writesItsName("c", jobs["c"])
		r.drive(run, nil)
		equal(t, notices(t, triage), "failed run-1")
		contains(t, attention(t, triage).Notices[0].Why, "a: gave_up", "too hard")

		must(t, triage.NoteCarriedOn(t.Context(), run, "run-2"))
		r.restart()
		triage = supervisor.NewTriage(r.supervisor)
		equal(t, notices(t, triage), "")
		detail, err := supervisor.NewReview(triage).Run(t.Context(), api.RunDetailRequest{Run: run})
		must(t, err)
		equal(t, detail.CarriedOn, "run-2")
		_, err = supervisor.NewReview(triage).RetryFolder(t.Context(), run)
		contains(t, err, "already been carried on, by run-2")
	})
}

func TestWhatALeadMayNotReadIsListedWithoutItsTextUntilItIsReleased(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		triage := supervisor.NewTriage(r.supervisor)
		team := r.lead.createTeam(0)
		spy := r.lead.hire(team, "spy")
		spy.readSecret()
		spy.answer("the password")
		pass(time.Second)

		other := r.lead.createTeam(0)
		r.lead.add(other, "dev", editing)
		run := r.lead.startRun(other, teamrun.DefaultOptions(), task("a", "dev"))
		dev := r.nextEditor("dev")
		dev.readSecret()
		dev.giveUp()
		r.drive(run, func(_ string, a *agent) { a.answer("the password") })
		equal(t, notices(t, triage), "failed run-1, withheld run-1, withheld spy")
		listed := attention(t, triage).Notices
		equal(t, listed[0].Why, "")

		for _, notice := range listed[1:] {
			_, err := r.supervisor.Admin().Release(t.Context(), notice.Target)
			must(t, err)
		}
		equal(t, notices(t, triage), "failed run-1")
		r.restart()
		equal(t, notices(t, supervisor.NewTriage(r.supervisor)), "failed run-1")
	})
}

func TestTheOperatorsAnswerReachesOnlyTheAttemptThatAskedAndStartsNoWork(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		triage := supervisor.NewTriage(r.supervisor)
		review := supervisor.NewReview(triage)
		r.backlog("", named("a", "b")...)
		jobs := r.jobs(2) // of one teammate
		first := jobs["a"].question("which?")
		jobs["b"].question("when?")
		asked := attention(t, triage).Questions
		equal(t, asked[0].Question.Question+asked[0].Task, "which?a")

		answer := api.SteerRequest{Target: asked[0].Asker, Message: "that one"}
		_, err := review.Steer(t.Context(), answer)
		must(t, err)
		equal(t, (<-first).Answer, "that one")
		equal(t, len(attention(t, triage).Questions), 1)

		writesItsName("a", jobs["a"])
		pass(settle)
		toTask := api.SteerRequest{Target: api.Target{Run: "run-1"}, Task: "a", Message: "more"}
		for _, late := range []api.SteerRequest{answer, toTask} {
			_, err = review.Steer(t.Context(), late)
			contains(t, err, "nothing was sent")
		}
		equal(t, len(attention(t, triage).Questions), 1)
		equal(t, len(r.started()), 0)
	})
}

func TestATaskShowsItsWholeTextItsTriesAndOnlyItsOwnChange(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		r.playRules()
		tasks := chain("a", "b")
		tasks[1].Text = strings.Repeat("long ", 100)
		run := r.backlog("", tasks...)
		r.drive(run, func(id string, a *agent) {
			if id == "b" && a.feedback() == "" {
				id = "wrong"
			}
			writesItsName(id, a)
		})
		r.restart()

		review := supervisor.NewReview(supervisor.NewTriage(r.supervisor))
		detail, err := review.Run(t.Context(), api.RunDetailRequest{Run: run})
		must(t, err)
		row := detail.Tasks[1]
		equal(t, fmt.Sprint(strings.HasSuffix(row.Task, "…"), row.Check.Tries), "true 2")
		equal(t, row.Output+detail.Output+row.Check.Output, "")
		b, err := review.Task(t.Context(), api.TaskRequest{Run: run, Task: "b"})
		must(t, err)
		equal(t, b.Task+b.Output, tasks[1].Text+"answer of b")
		equal(t, fmt.Sprint(b.Attempts[0].Steps), "[{check.failed } {check.passed } {merge.done }]")
		_, err = review.Task(t.Context(), api.TaskRequest{Run: run, Task: "z"})
		contains(t, err, `no task "z"`)

		for task, want := range map[string]string{"": "a b wrong", "a": "a", "b": "b wrong"} {
			change, err := review.Change(t.Context(), store.PatchQuery{Of: run, Task: task})
			must(t, err)
			var paths []string
			for _, f := range change.Files {
				paths = append(paths, f.Path)
			}
			equal(t, strings.Join(paths, " "), want)
			equal(t, strings.Contains(fmt.Sprint(change.Notes), "applies too"), task == "b")
		}
	})
}

func TestARunShowsWhatIsInItsMergeQueueAndWhatHasConflicted(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		review := supervisor.NewReview(supervisor.NewTriage(r.supervisor))
		run := r.backlog("", named("a", "b", "c")...)
		jobs := r.jobs(3)
		before, err := review.Run(t.Context(), api.RunDetailRequest{Run: run})
		must(t, err)
		for _, id := range []string{"a", "b"} {
			jobs[id].hand("the poem of " + id)
			pass(settle)
		}
		jobs["c"].hand("the poem of c") // and waits while b has the turn at that file
		pass(settle)

		after, err := review.Run(t.Context(), api.RunDetailRequest{Run: run, Since: before.Cursor})
		must(t, err)
		a, b, c := after.Tasks[0], after.Tasks[1], after.Tasks[2]
		equal(t, fmt.Sprint(a.Merged, b.Conflicts, c.Detail), "true [poem.txt]merging")
		equal(t, before.Objective+"|"+after.Objective, "win|")
	})
}
