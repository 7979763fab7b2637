package model

import (
	"strings"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/chattest"
)

var unrulyRoles = []chat.Message{
	chat.NewMessage(chat.System, "a"), chat.NewMessage(chat.System, "b"),
	chat.NewMessage(chat.User, "c"), chat.NewMessage(chat.System, "d"), chat.NewMessage(chat.User, "e"),
	chat.NewMessage(chat.Assistant, "f"), chat.NewMessage(chat.Assistant, "g", chattest.Call("1", "read", "{}")),
	chat.NewResult("1", "h"), chat.NewMessage(chat.System, "i"), chat.NewMessage(chat.User, "j"),
}

func TestRolesAlternateAsStrictTemplatesDemand(t *testing.T) {
	const want = `system "a\n\nb"
user "c\n\nd\n\ne"
assistant "f\n\ng" 1=read{}
tool 1 "h\n\ni"
assistant "` + chat.Interjection + `"
user "j"`
	before := chattest.Outline(unrulyRoles)
	if got := chattest.Outline(alternateRoles(unrulyRoles)); got != want {
		t.Errorf("got\n%s", got)
	}
	if chattest.Outline(unrulyRoles) != before {
		t.Error("the agent's own messages were changed")
	}
	req := chat.Request{Messages: unrulyRoles}
	if len(newOpenAIRequest(req, "", nil).Messages) != 6 || len(newOllamaRequest(req, 0).Messages) != 6 {
		t.Error("a provider is sent them as they came")
	}
}

func TestALaterSystemMessageStaysInItsPlaceForClaude(t *testing.T) {
	params, err := claudeParams(chat.Request{Messages: unrulyRoles})
	if err != nil {
		t.Fatal(err)
	}
	if len(params.System) != 2 || !strings.Contains(chattest.JSON(params.Messages[2]), `"text":"i"`) {
		t.Errorf("got %s", chattest.JSON(params))
	}
}
