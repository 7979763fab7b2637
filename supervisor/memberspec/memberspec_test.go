package memberspec

import (
	"testing"

	"navrad/internal/config/teammate"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/internal/workspace/treetest"
	"navrad/supervisor/taskboard"
)

func member(name string, operations ...string) store.MemberSpec {
	settings := teammate.Settings{Name: name, Locality: Auto, Operations: operations, Tools: []string{"file_write"}}
	return store.MemberSpec{Settings: settings}
}

func team(members ...store.MemberSpec) store.MemberSpec {
	return store.MemberSpec{Blueprint: &store.Blueprint{Members: members}}
}

func TestCheckedTasksGoOnlyToThoseWhoCanChangeFiles(t *testing.T) {
	members := []store.MemberSpec{member("reader"), member("writer", "write")}
	checked := taskboard.Task{Check: taskboard.Check{Command: "true"}}
	plan := AssignChecked([]taskboard.Task{checked, {}}, members)
	treetest.Equal(t, "their members", []string{plan[0].Member, plan[1].Member}, []string{"writer", ""})
	treetest.Check(t, CheckPlan(plan, members))

	checked.Member = "reader"
	if CheckPlan([]taskboard.Task{checked}, members) == nil || CheckPlan(nil, members[:1]) == nil {
		t.Error("a check was accepted that nobody could pass")
	}
}

func TestABlueprintsInnerTeamsCountAndTakeItsModel(t *testing.T) {
	b := *team(member("a"), team(member("b"), team(member("c")))).Blueprint
	agents, depth := Size(&b)
	treetest.Equal(t, "its size", []int{agents, depth}, []int{5, 2})

	needs := func(b store.Blueprint) []model.Need { return AppendNeeds(nil, store.MemberSpec{Blueprint: &b}) }
	treetest.Equal(t, "its needs", needs(WithModel(b, "m")), []model.Need{{Name: "m"}, {Name: "m"}, {Name: "m"}})
	treetest.Equal(t, "those of the original", needs(b), []model.Need{{}, {}, {}})
}
