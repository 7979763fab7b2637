package steering

import (
	"strings"
	"testing"

	"navrad/ifc"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/internal/workspace/treetest"
	"navrad/supervisor/teamrun"
)

func fromLead(message string) store.Steer { return store.Steer{Text: message, From: teamrun.Lead} }

// asked is a task, and then a tool call and its result for each ID.
func asked(ids ...string) []chat.Message {
	messages := []chat.Message{chat.NewMessage(chat.User, "task")}
	for _, id := range ids {
		messages = append(messages, chat.NewMessage(chat.Assistant, "", chat.ToolCall{ID: id}), chat.NewResult(id, id))
	}
	return messages
}

// outline has the last line of each message that is not the model's.
func outline(messages []chat.Message) string {
	var lines []string
	for _, m := range messages {
		if m.Role != chat.Assistant {
			lines = append(lines, m.Text()[strings.LastIndex(m.Text(), "\n")+1:])
		}
	}
	return strings.Join(lines, " ")
}

func TestASteerStaysWhereItsModelFirstReadIt(t *testing.T) {
	steers := []store.Steer{fromLead("left")}
	first := Insert(steers, 0, asked("1", "2"), "task")
	treetest.Equal(t, "the first prompt", outline(first.Messages), "task 1 2 left")
	treetest.Equal(t, "what is new in it", outline(first.New), "left")
	treetest.Equal(t, "marked", MarkRead(steers, asked("1", "2"), first.Messages), true)

	for want, later := range map[string][]chat.Message{
		"task 1 2 left 3": asked("1", "2", "3"),
		"task 2 left 3":   asked("2", "3"), // its agent has dropped a step before it
		"task left 3":     asked("3"),      // and the one that it followed
	} {
		prompt := Insert(steers, 0, later, "task")
		treetest.Equal(t, "a later prompt", outline(prompt.Messages), want)
		treetest.Equal(t, "what is new in it", outline(prompt.New), "")
	}
}

func TestMailThatWasFetchedIsNotShownAgainAndBringsNoLabel(t *testing.T) {
	secret := ifc.Label{Confidentiality: ifc.Secret}
	steer, _ := OfMail(nil, teamrun.Message{Seq: 2, From: "a", Content: "news", Label: secret})
	steers := []store.Steer{steer}
	treetest.Equal(t, "earlier mail", MarkFetched(steers, 0, 1), false)
	treetest.Equal(t, "its label", Insert(steers, 0, asked(), "task").Label, secret)
	treetest.Equal(t, "this mail", MarkFetched(steers, 1, 2), true)
	treetest.Equal(t, "the prompt", Insert(steers, 0, asked(), "task"), Prompt{Messages: asked()})
}

func TestAFloodOfMailEndsInOneNoticeAndLeavesTheLeadItsRoom(t *testing.T) {
	var steers []store.Steer
	for seq := range 100 {
		mail := teamrun.Message{Seq: seq + 1, From: "a", Content: strings.Repeat("x", maxSteer)}
		if steer, ok := OfMail(steers, mail); ok {
			steers = append(steers, steer)
		}
	}
	treetest.Equal(t, "the steers", len(steers), maxMailSteers/maxMailSteer+1)
	treetest.Equal(t, "the last", steers[len(steers)-1].Text, moreMail)
	full := strings.Repeat("x", maxSteers)
	treetest.Check(t, CheckRoom(steers, full, "b"))
	if CheckRoom(append(steers, fromLead("left")), full, "b") == nil {
		t.Error("the lead's own steers take no room")
	}
}

func TestASteerThatCameTooLateIsGivenToOneMoreTry(t *testing.T) {
	steers := []store.Steer{fromLead("left")}
	treetest.Equal(t, "before", NeedAnotherTry(steers, true), true)
	feedback, _ := TakeMissed(steers)
	treetest.Equal(t, "it is in the feedback", strings.Contains(feedback, "\nleft\n"), true)
	treetest.Equal(t, "after", NeedAnotherTry(steers, true), false)
	treetest.Equal(t, "the output", NoteMissed(steers, "done"), "done")
}
