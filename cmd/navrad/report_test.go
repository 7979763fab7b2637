package main

import (
	"fmt"
	"strings"
	"testing"

	"navrad/internal/config"
	"navrad/supervisor/api"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// backlogOf returns a run that has ended, with so many tasks that were all merged.
func backlogOf(n int) api.Run {
	run := api.Run{RunID: "run-1", Progress: api.Progress{Status: teamrun.Completed, Backlog: true, FilesChanged: n}}
	for i := range n {
		run.Tasks = append(run.Tasks, api.TaskStatus{
			ID: fmt.Sprint("t", i), Task: "Title\nnotes", Status: taskboard.Completed, Merged: true, FilesChanged: 1,
		})
	}
	return run
}

func TestAReportHasARowForEachTaskAndPutsFailuresFirst(t *testing.T) {
	run := backlogOf(1000)
	run.Tasks[3].Merged, run.Tasks[3].FilesChanged = false, 0
	run.Tasks[1] = api.TaskStatus{ID: "t1", Status: taskboard.Blocked, Cause: taskboard.FailedDependency}
	run.Tasks[700] = api.TaskStatus{
		ID: "t700", Task: "Lie", Status: taskboard.Failed, Reason: strings.Repeat("check_failed\n", 1000),
		FilesChanged: 2, TokensUsed: 330, ElapsedSecs: 61,
		Check: &taskboard.Verdict{Status: taskboard.CheckFailed, Tries: 3},
	}
	lines := strings.Split(invocation{}.backlogReport(run), "\n")
	for i, want := range map[int]string{
		1:    "t700 failed failed 3 2 330 1m1s Lie check_failed",
		2:    "t1 blocked - - 0 0 0.0s failed_dependency",
		3:    "t0 merged - - 1 0 0.0s Title",
		5:    "t3 completed - - 0 0 0.0s Title it changed nothing",
		1002: "run-1: 997 of 1000 tasks merged and 1 completed with no change, with",
		1003: "Not merged: t700, t1.",
		1004: "Run the rest again with `navrad retry run-1`.",
	} {
		if !strings.HasPrefix(oneLine(lines[i]), want) || len(lines[i]) > 300 {
			t.Errorf("line %d is %q, want %q", i, lines[i], want)
		}
	}
	if shortfall(run) == nil || failedChecks(run) == nil {
		t.Error("the run passes for a success")
	}
}

func TestATaskThatCompletesWithNoChangeIsNotMissed(t *testing.T) {
	run := backlogOf(2)
	run.Tasks[1].Merged, run.Tasks[1].FilesChanged = false, 0
	report := invocation{}.backlogReport(run)
	wantIn(t, report, "it changed nothing", "1 of 2 tasks merged and 1 completed with no change")
	if strings.Contains(report, "retry") || strings.Contains(report, "Not merged") {
		t.Errorf("it speaks of work that is left:\n%s", report)
	}
	if err := shortfall(run); err != nil {
		t.Error(err)
	}
}

func TestARunThatChangedNothingOffersNoPatch(t *testing.T) {
	run := backlogOf(30)
	run.FilesChanged = 0
	for i := range run.Tasks {
		run.Tasks[i] = api.TaskStatus{ID: run.Tasks[i].ID, Status: taskboard.Failed}
	}
	var said strings.Builder
	if err := (invocation{printer: printer{out: &said, err: &said}}).showRun(run); err != nil {
		t.Fatal(err)
	}
	wantIn(t, said.String(), "0 of 30 tasks merged", "t9 and 20 more.", "No file was changed.")
	if strings.Contains(said.String(), "patch") {
		t.Errorf("it speaks of a patch:\n%s", &said)
	}
}

func TestAVerdictsNoteIsGivenOnceBesideItsOutput(t *testing.T) {
	verdict := &taskboard.Verdict{Status: taskboard.TestsChanged, Output: "1 failed", Note: "the output is the old tests'"}
	run := api.Run{RunID: "run-1", Progress: api.Progress{
		Status: teamrun.Failed, Check: verdict, Error: "check_failed: " + verdict.Note,
	}}
	var said strings.Builder
	if err := (invocation{printer: printer{out: &said, err: &said}}).showRun(run); err != nil {
		t.Fatal(err)
	}
	all := said.String() + failedChecks(run).Error()
	wantIn(t, all, "did not pass (tests_changed)", "| 1 failed")
	if strings.Count(all, verdict.Note) != 1 {
		t.Errorf("the note is not there once:\n%s", all)
	}
}

func TestALongBoardShowsWhatMovesAndCountsTheRest(t *testing.T) {
	whole := api.RunWatch{Run: backlogOf(1000)}
	for i := range whole.Tasks {
		whole.Tasks[i].Status = taskboard.Ready
	}
	var b board
	b.update(whole)
	change := func(tasks ...api.TaskStatus) string {
		seen := api.RunWatch{Changes: true, Run: api.Run{Tasks: tasks}}
		b.update(seen)
		var ids []string
		for _, task := range b.pick(seen, 20) {
			ids = append(ids, task.ID)
		}
		return fmt.Sprint(ids, " ", b.tally())
	}
	in := func(id string, state taskboard.State) api.TaskStatus { return api.TaskStatus{ID: id, Status: state} }
	change(in("t1", taskboard.InProgress), in("t2", taskboard.InProgress), in("t3", taskboard.Failed))
	wantIn(t, change(in("t1", taskboard.Completed), in("t2", taskboard.InProgress), in("new", taskboard.Pending)),
		"[t2 t3] 1001 tasks: 1 completed, 1 failed, 0 blocked, 1 under way, 998 to come")
	b.update(whole)
	wantIn(t, change(), "[] 1000 tasks: 0 completed, 0 failed, 0 blocked, 0 under way, 1000 to come")
}

func TestOnlyWorkThatHasPassedGetsABranch(t *testing.T) {
	for want, change := range map[string]func(*api.Run){
		"If that is missing": func(run *api.Run) { run.Status = teamrun.Failed }, // as at its deadline
		"no branch night":    func(run *api.Run) { run.FilesChanged = 0 },
		"no task merged":     func(run *api.Run) { run.Status, run.Tasks[0].Merged = teamrun.Failed, false },
		"did not pass. To commit the work all the same: `navrad apply run-1 --unfinished --branch night`": func(run *api.Run) {
			run.Check = &taskboard.Verdict{Status: taskboard.CheckFailed}
		},
	} {
		run := backlogOf(1)
		run.Branch = "night"
		change(&run)
		var said strings.Builder
		invocation{printer: printer{err: &said}}.noteBranch(run)
		wantIn(t, said.String(), want)
	}
}

func TestProgressTellsOfEachFailedTryOnce(t *testing.T) {
	var said strings.Builder
	d := newDisplay(printer{err: &said})
	show := func(state taskboard.State, detail string, check taskboard.Verdict) {
		task := api.TaskStatus{ID: "fix", Status: state, Detail: detail, Check: &check}
		d.show(api.RunWatch{Run: api.Run{Progress: api.Progress{Status: teamrun.Running}, Tasks: []api.TaskStatus{task}}})
	}
	show(taskboard.InProgress, "", taskboard.Verdict{Status: taskboard.CheckTimedOut, Tries: 1})
	show(taskboard.InProgress, "checking", taskboard.Verdict{Status: taskboard.CheckTimedOut, Tries: 1})
	show(taskboard.InProgress, "merging", taskboard.Verdict{Status: taskboard.CheckPassed, Tries: 2})
	show(taskboard.Completed, "", taskboard.Verdict{Status: taskboard.CheckPassed, Tries: 2})
	text := said.String()
	wantIn(t, text, "fix: try 1 did not pass the check (timed_out).", "checking, try 2")
	if strings.Count(text, "did not pass") > 1 || strings.Contains(text, "try 3") || strings.Contains(text, "synthes") {
		t.Errorf("it says too much:\n%s", text)
	}
}

func TestACheckThatHadNoImageSaysWhichCommandAddsOne(t *testing.T) {
	run := api.Run{RunID: "run-1", Progress: api.Progress{Check: &taskboard.Verdict{Status: taskboard.CheckError}}}
	for _, images := range []map[string]config.Image{nil, {"tools": {Host: true}}} {
		var said strings.Builder
		invocation{cfg: &config.Config{Images: images}, printer: printer{err: &said}}.noteVerdicts(run)
		if strings.Contains(said.String(), "`navrad init`") != (len(images) == 0) {
			t.Errorf("with %d images it says:\n%s", len(images), &said)
		}
	}
}

func TestAPatchThatGetsABranchIsNotOfferedForApplyingToo(t *testing.T) {
	for _, branch := range []string{"", "night"} {
		var said strings.Builder
		run := api.Run{RunID: "run-1", Progress: api.Progress{Status: teamrun.Completed, FilesChanged: 1, Branch: branch}}
		invocation{printer: printer{err: &said}}.offerPatch(run)
		wantIn(t, said.String(), "`navrad diff run-1`")
		if strings.Contains(said.String(), "navrad apply") != (branch == "") {
			t.Errorf("with the branch %q it says:\n%s", branch, &said)
		}
	}
}
