package conversation

import (
	"strings"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/store"
)

func contents(messages []chat.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, m.Text())
	}
	return strings.Join(all, ",")
}

var sender = Sender{Task: "work", Try: "first"}

// request has instructions, a prompt, and tools with these names.
func request(system, prompt, tools string) *Request {
	req := chat.Request{Messages: []chat.Message{chat.NewMessage(chat.System, system), chat.NewMessage(chat.User, prompt)}}
	for name := range strings.FieldsSeq(tools) {
		req.Tools = append(req.Tools, chat.Tool{Function: chat.Function{Name: name}})
	}
	return NewRequest(req.Messages, req)
}

func saying(text string) *Request {
	messages := []chat.Message{chat.NewMessage(chat.User, text)}
	return NewRequest(messages, chat.Request{Messages: messages})
}

func TestARequestWithNoReplyReachesTheTranscriptOnce(t *testing.T) {
	var conv Conversation
	failed, repeated := saying("results"), saying("results")
	conv.Begin(failed, sender)
	conv.End(failed)
	conv.Begin(repeated, sender)
	if got := contents(conv.TakeUnrecorded()); got != "results" {
		t.Errorf("stopped in the repeated call, it lacks %q", got)
	}
	conv.End(repeated)
	if got := contents(conv.TakeUnrecorded()); got != "" {
		t.Errorf("%q would be recorded twice", got)
	}

	last := saying("more")
	conv.Begin(last, sender)
	conv.End(last)
	if got := contents(conv.TakeUnrecorded()); got != "more" {
		t.Errorf("stopped after a failed call, it lacks %q", got)
	}
}

func TestARestoredConversationAnswersTheToolCallsThatWereLeftOpen(t *testing.T) {
	toolCall := chat.ToolCall{ID: "1"}
	toolCall.Function.Arguments = `{"cut`
	reply := chat.NewMessage(chat.Assistant, "reading", toolCall)
	var conv Conversation
	conv.Restore([]store.Turn{
		{Error: "the server failed"},
		{Sent: []chat.Message{chat.NewMessage(chat.User, "task")}, Reply: reply},
	})
	got := conv.After("task")
	if len(got) != 2 || got[0].Calls()[0].Function.Arguments != "{}" || got[1].ResultID() != "1" {
		t.Errorf("a new sandbox would carry on from %+v", got)
	}
	if !strings.HasPrefix(conv.Progress(), "reading") {
		t.Errorf("its progress is %q", conv.Progress())
	}
}
