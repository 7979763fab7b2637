package conversation

import (
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/store"
)

func replying(text string) chat.Reply {
	return chat.Reply{Message: chat.NewMessage(chat.Assistant, text)}
}

func TestOnlyALaterCallThatCanDoTheTaskMakesUpForAFailedOne(t *testing.T) {
	for name, c := range map[string]struct {
		mainTools, sideTools string
		beganFirst, madeUp   bool
	}{
		"other words":               {madeUp: true},
		"other words, with tools":   {mainTools: "edit", sideTools: "patch", madeUp: true},
		"a title":                   {mainTools: "edit"},
		"a call that was under way": {beganFirst: true},
	} {
		var conv Conversation
		from := sender
		task, side := request("code", "work", c.mainTools), request("other", "Please: work", c.sideTools)
		conv.Begin(task, from)
		if c.beganFirst {
			conv.Begin(side, from)
		}
		from.LastCall = conv.NoteReply(task, chat.Reply{}, &chat.Error{}, from.LastCall)
		if !c.beganFirst {
			conv.Begin(side, from)
		}
		last := conv.NoteReply(side, replying("fine"), nil, from.LastCall)
		if side.InMainThread() || last.Unanswered == c.madeUp {
			t.Errorf("%s: in the main thread: %v; the last call is %+v", name, side.InMainThread(), last)
		}
	}
}

func TestSilenceIsAnAnswerOnlyAfterSomeWork(t *testing.T) {
	var conv Conversation
	task := request("code", "work", "edit")
	conv.Begin(task, sender)
	edits := chat.Reply{Message: chat.NewMessage(chat.Assistant, "", chat.ToolCall{ID: "1"})}
	for i, c := range []struct {
		reply      chat.Reply
		unanswered bool
	}{{replying(""), true}, {replying("<think>Hm."), true}, {edits, false}, {replying(""), false}} {
		if last := conv.NoteReply(task, c.reply, nil, store.LastCall{}); last.Unanswered != c.unanswered {
			t.Errorf("after reply %d the last call is %+v", i, last)
		}
	}
}
