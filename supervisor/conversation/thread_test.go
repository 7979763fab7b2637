package conversation

import (
	"errors"
	"testing"

	"navrad/internal/store"
)

func TestARequestsThreadIsToldFromItsShape(t *testing.T) {
	var conv Conversation
	for _, step := range []struct {
		what, system, prompt, tools string
		main                        bool
	}{
		{"the task", "code", "work", "edit", true},
		{"a title", "title", "work", "", false},
		{"a subagent", "explore", "part of the work", "read", false},
		{"more tools", "code", "work", "edit run", true},
		{"a request for a summary", "code", "sum up", "", true},
		{"the compacted task", "code", "a summary", "edit run", true},
	} {
		r := request(step.system, step.prompt, step.tools)
		conv.Begin(r, sender)
		conv.End(r)
		if r.InMainThread() != step.main || (conv.SpenderOf(r) == conv.Spender()) != step.main {
			t.Errorf("%s: in the main thread is %v", step.what, r.InMainThread())
		}
	}
}

func TestACallThatCameBeforeTheTasksTurnsOutToBeASideOne(t *testing.T) {
	var conv Conversation
	title, task := request("title", "work", ""), request("code", "work", "edit")
	conv.Begin(title, sender)
	if starts := conv.Begin(task, Sender{Task: "work", Try: "first", Calls: 1}); !starts || title.InMainThread() {
		t.Fatalf("the task starts a thread: %v; the title is in the main one: %v", starts, title.InMainThread())
	}
	last := conv.NoteReply(task, replying("fixed"), nil, store.LastCall{})
	last = conv.NoteReply(title, replying("A tit"), errors.New("it failed"), last)
	if conv.Progress() != "fixed" || last.Fault != "" {
		t.Errorf("its progress is %q, and its fault %q", conv.Progress(), last.Fault)
	}
}

func TestSideThreadsAreBoundedInNumberAndInBytes(t *testing.T) {
	var sides sideThreads
	for i := range 2 * maxSideThreads {
		sides.use(shape{opening: uint64(i)}, 1)
	}
	if len(sides) != maxSideThreads || sides[0].opening != maxSideThreads {
		t.Errorf("it keeps %d threads, from number %d", len(sides), sides[0].opening)
	}
	sides.use(shape{system: 1}, maxSideBytes)
	if len(sides) != 1 {
		t.Errorf("it keeps %d threads beside one that fills the room", len(sides)-1)
	}
}
