package reasoning

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"navrad/internal/protocol/chat"
)

func reply(model, id string) chat.Message {
	return chat.Message{Role: chat.Assistant, Origin: chat.Origin{Model: model}, Parts: []chat.Part{
		{Kind: chat.ReasoningPart, Text: "why " + id, Opaque: "seal"},
		{Kind: chat.TextPart, Text: "\nLooking. "},
		{Kind: chat.CallPart, CallID: id, Function: chat.FunctionCall{Name: "f", Arguments: "{}"}, Opaque: "signed"},
	}}
}

// tidied is a reply as an agent sends it back.
func tidied(m chat.Message) chat.Message {
	return chat.NewMessage(chat.Assistant, m.Answer(), m.Calls()...)
}

func thoughts(m *Memory, replies ...chat.Message) string {
	var sent []chat.Message
	for _, r := range replies {
		sent = append(sent, tidied(r))
	}
	var found []string
	for _, r := range m.Restore(sent) {
		found = append(found, r.Reasoning())
	}
	return strings.Join(found, ",")
}

func TestAReplyGoesBackAsItCame(t *testing.T) {
	called := reply("m", "a")
	answered := called.Without(chat.CallPart)
	var m Memory
	m.Add(called)
	m.Add(answered)
	task := chat.NewMessage(chat.User, "Looking.")
	got := m.Restore([]chat.Message{task, tidied(called), tidied(answered)})
	if want := []chat.Message{task, called, answered}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestWhatAnAgentChangedStaysChanged(t *testing.T) {
	var m Memory
	m.Add(reply("m", "a"))
	mended := chat.ToolCall{ID: "a", Function: chat.FunctionCall{Name: "unknown", Arguments: `{"x":1}`}}
	got := m.Restore([]chat.Message{chat.NewMessage(chat.Assistant, "Short", mended, chat.ToolCall{ID: "b"})})[0]
	if fmt.Sprint(got.Reasoning(), got.Text(), got.Calls(), got.Parts[2].Opaque) !=
		`why aShort[{a {unknown {"x":1}}} {b { }}]signed` {
		t.Errorf("got %+v", got)
	}
}

func TestAnIDThatIsUsedAgainHasItsNewReasoning(t *testing.T) {
	again := reply("m", "a")
	again.Parts[0].Text = "anew"
	var m Memory
	m.Add(reply("m", "a"))
	m.Add(again)
	if got := thoughts(&m, again); got != "anew" {
		t.Errorf("got %q", got)
	}
}

func TestThreadsWhoseCallsAreNumberedAlikeEachKeepTheirOwn(t *testing.T) {
	first, second := reply("m", "a"), reply("m", "a")
	second.Parts[0].Text, second.Parts[2].Function.Arguments = "aside", `{"x": 1}`
	var m Memory
	m.Add(first)
	m.Add(second)
	if got := thoughts(&m, first) + ";" + thoughts(&m, second); got != "why a;aside" {
		t.Errorf("got %q", got)
	}
}

func TestAMemoryIsBounded(t *testing.T) {
	a, b, c := reply("m", "a"), reply("m", "b"), reply("m", "c")
	large := reply("m", "large")
	large.Parts[0].Opaque = strings.Repeat("x", maxBytes)
	for want, do := range map[string]func(m *Memory){
		"why a,why b,,": func(*Memory) {},
		",why b,,":      func(m *Memory) { m.Shrink([]chat.Message{a, b, c}) },
		",,,":           func(m *Memory) { m.Forget([]chat.Message{a, b}) },
		"why a,,,":      func(m *Memory) { m.Forget([]chat.Message{b}) },
		"why a,,why c,": func(m *Memory) { m.Forget([]chat.Message{b}); m.Add(c) },
		",,why c,":      func(m *Memory) { m.Add(large); m.Add(c) },
		",,why c,,":     func(m *Memory) { m.Add(reply("other", "c")) },
	} {
		var m Memory
		m.Add(a)
		m.Add(b)
		do(&m)
		sent := []chat.Message{a, b, c, a, a}[:strings.Count(want, ",")+1]
		if got := thoughts(&m, sent...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
