package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/chat"
)

// fillerReply stands for the model before a user message that would otherwise follow
// a result or another user message, which some chat templates refuse.
const fillerReply = "One moment."

// conversation is what the model is shown. Between compactions it only grows at
// its end, so a server can reuse its cache of the prefix.
type conversation struct {
	system, task chat.Message
	history      []assignment.Exchange
	turns        []turn
	droppedCalls []string // the calls of the latest turns to be dropped

	fixed  int // tokens in the system prompt, tools and task
	window int // the served window; 0 if unknown
	room   int // tokens for history and turns, with a reply's set aside

	replyCap int // the max_tokens to ask for; 0 until an overflow
}

// turn is a message of the model's, and the results or the message that answer
// it. A turn is kept or dropped whole.
type turn []chat.Message

func newConversation(system string, a assignment.Assignment, tools []chat.Tool) *conversation {
	c := &conversation{
		system:  chat.NewMessage(chat.System, system),
		task:    chat.NewMessage(chat.User, a.Task),
		history: slices.Clone(a.History),
	}
	measure := func() {
		c.fixed = chat.Request{Messages: []chat.Message{c.system, c.task}, Tools: tools}.Estimate()
		c.setWindow(max(a.ContextSize, 0))
	}
	measure()
	c.system = c.system.WithText(system + renderBriefing(a.Briefing, min(c.room/4, maxResult)))
	measure()
	for _, m := range a.Resume {
		c.resume(m.Chat())
	}
	return c
}

// resume adds a message that was exchanged under an earlier token.
func (c *conversation) resume(m chat.Message) {
	if m.Role == chat.Assistant {
		calls := m.Calls()
		for i, call := range calls {
			calls[i].Function.Arguments, _ = canonicalArguments(call.Function.Arguments)
		}
		m = chat.NewMessage(chat.Assistant, m.Answer(), calls...)
	}
	if m.Role == chat.Assistant || len(c.turns) == 0 {
		c.turns = append(c.turns, nil)
	}
	last := &c.turns[len(c.turns)-1]
	*last = append(*last, m)
}

// addExchange adds what the model said, if anything, and the loop's answer to it.
func (c *conversation) addExchange(said, answer string) {
	c.turns = append(c.turns, turn{
		chat.NewMessage(chat.Assistant, cmp.Or(said, fillerReply)),
		chat.NewMessage(chat.User, answer),
	})
}

// record adds calls and their results, giving each pair an id of its own.
func (c *conversation) record(said string, calls []call, results []result) {
	t := make(turn, 1)
	var made []chat.ToolCall
	ids := map[string]bool{} // not those of dropped turns: by an id that it gave, the gateway finds a call's reasoning
	for _, m := range slices.Concat(c.turns...) {
		ids[m.ResultID()] = m.Role == chat.ToolRole
	}
	for i, call := range calls {
		for n := len(c.turns); call.ID == "" || ids[call.ID]; n++ {
			call.ID = fmt.Sprintf("call%05d", n) // Mistral's templates demand nine letters and digits
		}
		ids[call.ID] = true
		made = append(made, call.ToolCall)
		t = append(t, chat.NewResult(call.ID, results[i].text, results[i].images...))
	}
	t[0] = chat.NewMessage(chat.Assistant, said, made...)
	c.turns = append(c.turns, t)
}

// results returns what the model can still see that may hold a file's text: its briefing, and the tools'
// arguments and results.
func (c *conversation) results() []string {
	texts := []string{c.system.Text()}
	for _, m := range slices.Concat(c.turns...) {
		if m.Role == chat.ToolRole {
			texts = append(texts, m.Text())
		}
		for _, call := range m.Calls() {
			texts = append(texts, call.Function.Arguments)
		}
	}
	return texts
}

func (c *conversation) messages() []chat.Message {
	all := []chat.Message{c.system}
	for _, e := range c.history {
		all = append(all, exchange(e)...)
	}
	all = append(all, c.task)
	first := len(all)
	all = append(all, slices.Concat(c.turns...)...)
	if note := c.droppedNote(); note != "" {
		all[first] = all[first].WithText(strings.TrimSpace(note + all[first].Text()))
	}
	return all
}

func exchange(e assignment.Exchange) turn {
	return turn{
		chat.NewMessage(chat.User, e.Task),
		chat.NewMessage(chat.Assistant, cmp.Or(e.Answer, "(no answer)")),
	}
}

func (c *conversation) droppedNote() string {
	if len(c.droppedCalls) == 0 || len(c.turns) == 0 {
		return ""
	}
	return "[Earlier steps were removed to save room. The latest were: " + strings.Join(c.droppedCalls, "; ") + "]\n"
}

func (t turn) size() int { return chat.Request{Messages: t}.Estimate() }

// size is the tokens in everything but the fixed part.
func (c *conversation) size() int {
	return turn(c.messages()).size() - c.system.Estimate() - c.task.Estimate()
}
