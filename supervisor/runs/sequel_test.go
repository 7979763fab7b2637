package runs

import (
	"fmt"
	"strings"
	"testing"

	"navrad/internal/store"
	"navrad/internal/workspace/treetest"
	"navrad/supervisor/taskboard"
)

func TestARetryHasOnlyWhatDidNotCompleteAndIsToldTheRest(t *testing.T) {
	earlier := Earlier{Name: "run-1", Tasks: []taskboard.Entry{
		{Task: taskboard.Task{ID: "a"}, State: taskboard.Completed, Output: "found it"},
		{Task: taskboard.Task{ID: "b"}, State: taskboard.Failed},
		{Task: taskboard.Task{ID: "c", DependsOn: []string{"a", "b"}}, State: taskboard.Blocked},
	}}
	earlier.WorkspaceID, earlier.PatchDigest, earlier.Branch = "run-1", "abc", "night"
	next, err := earlier.Retry()
	treetest.Check(t, err)
	treetest.Equal(t, "the plan", next.Plan, []taskboard.Task{
		{ID: "b"}, {ID: "c", DependsOn: []string{"b"}, Context: "The result of the task a:\nfound it"},
	})
	treetest.Equal(t, "its start", *next.From, store.From{Patch: "run-1@abc"})
	treetest.Equal(t, "its branch", next.Branch, "")

	earlier.Tasks = earlier.Tasks[:1]
	if _, err := earlier.Retry(); !strings.Contains(fmt.Sprint(err), "navrad continue run-1") {
		t.Errorf("with nothing left to do, the error is %v", err)
	}
}
