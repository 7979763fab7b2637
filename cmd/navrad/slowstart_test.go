package main

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"navrad/supervisor/api"
	"navrad/supervisor/taskboard"
)

// timesOfSlowStart returns the times at which some output says that the set-up is still running.
func timesOfSlowStart(output string) string {
	var times []string
	line := regexp.MustCompile(`(\S+)  still running the project's set-up`)
	for _, match := range line.FindAllStringSubmatch(output, -1) {
		times = append(times, match[1])
	}
	return strings.Join(times, " ")
}

func TestARunSaysThatASlowSetUpIsUnderWay(t *testing.T) {
	task := func(detail string, baseline taskboard.CheckStatus) []api.TaskStatus {
		check := &taskboard.Verdict{Baseline: baseline}
		return []api.TaskStatus{{ID: "task", Status: taskboard.InProgress, Detail: detail, Check: check}}
	}
	for name, c := range map[string]struct {
		run  api.Run
		want string
	}{
		"a task's check":     {api.Run{Tasks: task("starting", "")}, "5.0s 30.0s 60.0s"},
		"a run's check":      {api.Run{Progress: api.Progress{Detail: "checking"}}, "5.0s 30.0s 60.0s"},
		"a slow model":       {api.Run{Tasks: task("running", taskboard.CheckFailed)}, ""},
		"a run's last check": {api.Run{Progress: api.Progress{Detail: "checking", TokensUsed: 9}}, ""},
	} {
		var out strings.Builder
		d := newDisplay(printer{err: &out})
		for secs := range 70 {
			c.run.ElapsedSecs = float64(secs)
			d.show(api.RunWatch{Run: c.run})
		}
		if got := timesOfSlowStart(out.String()); got != c.want {
			t.Errorf("%s: said so at %q, want %q", name, got, c.want)
		}
	}
}

func TestInitSaysThatASlowSetUpIsUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		stop := printer{err: &out}.followSlowStart()
		time.Sleep(70 * time.Second)
		stop()
		time.Sleep(time.Minute)
		if got, want := timesOfSlowStart(out.String()), "5.0s 30.0s 60.0s"; got != want {
			t.Errorf("said so at %q, want %q", got, want)
		}
	})
}
