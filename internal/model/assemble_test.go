package model

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
)

// fragment makes a piece of a streamed call. A negative index is left out.
func fragment(index int, id, name, arguments string) chat.CallDelta {
	c := chat.CallDelta{ToolCall: chat.ToolCall{ID: id, Function: chat.FunctionCall{Name: name, Arguments: arguments}}}
	if index >= 0 {
		c.Index = &index
	}
	return c
}

// assemble also checks the deltas, and that no id is "old" or repeats.
func assemble(t *testing.T, fragments []chat.CallDelta) []string {
	t.Helper()
	req := chat.Request{
		MaxTokens: 1000, Messages: []chat.Message{chat.NewMessage(chat.Assistant, "", chat.ToolCall{ID: "old"})},
	}
	sum := completions.Message{Role: chat.Assistant}
	a := newAssembler(req, func(d chat.Delta) { addDelta(&sum, d) })
	for _, f := range fragments {
		equal(t, a.add(chat.Delta{Calls: []chat.CallDelta{f}}), nil)
	}
	a.finish()
	equal(t, sum, completions.NewMessage(a.reply().Message))
	seen := map[string]bool{"": true, "old": true}
	for _, c := range sum.ToolCalls {
		if seen[c.ID] || c.Type != "function" {
			t.Errorf("malformed call %+v", c)
		}
		seen[c.ID] = true
	}
	return calls(sum.Chat())
}

func TestStreamedCallsStaySeparate(t *testing.T) {
	f := fragment
	two := []string{`a({"x":1})`, `a({"x":2})`}
	for name, c := range map[string]struct {
		fragments []chat.CallDelta
		want      []string
	}{
		"interleaved by index": {
			[]chat.CallDelta{f(0, "1", "a", `{"x"`), f(1, "2", "a", `{"x"`), f(0, "", "", ":1}"), f(1, "", "", ":2}")},
			two,
		},
		"interleaved by id": {
			[]chat.CallDelta{f(0, "1", "a", `{"x"`), f(0, "2", "a", `{"x"`), f(0, "1", "", ":1}"), f(0, "2", "", ":2}")},
			two,
		},
		"one id for all":         {[]chat.CallDelta{f(0, "old", "a", `{"x":1}`), f(0, "old", "a", `{"x":2}`)}, two},
		"a new id each fragment": {[]chat.CallDelta{f(0, "1", "a", `{"x"`), f(0, "2", "", ":1}")}, two[:1]},
		"name said again at end": {[]chat.CallDelta{f(0, "1", "a", `{"x":1}`), f(0, "1", "a", "")}, two[:1]},
		"name after id":          {[]chat.CallDelta{f(0, "1", "", ""), f(0, "", "a", `{"x":1}`)}, two[:1]},
		"no arguments": {
			[]chat.CallDelta{f(0, "", "a", ""), f(0, "", "a", ""), f(0, "", "b", "")},
			[]string{"a({})", "a({})", "b({})"},
		},
		"an empty fragment": {[]chat.CallDelta{f(0, "", "", "")}, nil},
	} {
		t.Run(name, func(t *testing.T) { equal(t, assemble(t, c.fragments), c.want) })
	}
}

func TestCallsSurviveAnyMixOfServerHabits(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		indexing, hasIDs, repeats := r.IntN(3), r.IntN(2) == 0, r.IntN(2) == 0
		var fragments []chat.CallDelta
		var want []string
		for i := range 1 + r.IntN(4) {
			name, id, index := fmt.Sprint("tool", r.IntN(2)), "", []int{-1, 0, i}[indexing]
			if hasIDs {
				id = fmt.Sprint("id", i)
			}
			arguments := fmt.Sprintf(`{"a":{"b":"}"},"n":%d}`, r.IntN(2))
			want = append(want, name+"("+arguments+")")
			for arguments != "" {
				n := 1 + r.IntN(len(arguments))
				fragments, arguments = append(fragments, fragment(index, id, name, arguments[:n])), arguments[n:]
				if !repeats {
					id, name = "", ""
				}
			}
		}
		if equal(t, assemble(t, fragments), want); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestUsageCannotCreditABudget(t *testing.T) {
	got := sanitizeUsage(chat.Usage{PromptTokens: -50, CompletionTokens: 3, TotalTokens: -47, Estimated: true})
	equal(t, got, chat.Usage{CompletionTokens: 3, TotalTokens: 3})
}
