// Package conversation keeps what the gateway has seen of one attempt's talk with its model: which thread
// each request belongs to, what the transcript still lacks, and the messages from which a new sandbox carries on.
//
// Only a Conversation's Reasoning has a lock of its own: the supervisor's guards the rest. The package is
// not for embedding.
package conversation

import (
	"encoding/json"
	"slices"

	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/supervisor/budget"
	"navrad/supervisor/reasoning"
)

// Conversation outlasts a try. Its zero value is one in which nothing has been said.
type Conversation struct {
	// Reasoning is what the model has thought, in all the threads.
	Reasoning reasoning.Memory

	main     mainThread
	sides    sideThreads
	inFlight []*Request

	// These are the main thread's.
	messages []chat.Message // of the latest request, and the tool calls in its reply
	progress progress
}

// Spender returns the main thread's.
func (c *Conversation) Spender() *budget.Spender { return &c.main.spender }

// Said returns the texts of the main thread's replies, each followed by a blank line.
func (c *Conversation) Said() string { return string(c.progress.said) }

// Progress is Said with the latest tool calls. It stands in for the answer of an attempt that was cut short.
func (c *Conversation) Progress() string { return c.progress.String() }

// TakeUnrecorded returns, once, what has been sent but is not in the transcript.
func (c *Conversation) TakeUnrecorded() []chat.Message {
	messages := c.main.unrecorded
	c.main.unrecorded = nil
	for _, side := range c.sides {
		messages = append(messages, side.unrecorded...)
		side.unrecorded = nil
	}
	for _, r := range c.inFlight {
		messages = append(messages, r.unrecorded...)
		r.unrecorded = nil
	}
	return messages
}

// Restore rebuilds, from a transcript, what an earlier daemon knew only in memory.
func (c *Conversation) Restore(turns []store.Turn) {
	var messages []chat.Message
	for i, turn := range turns {
		c.progress.add(turn.Reply)
		if turn.Error != "" {
			continue
		}
		c.Reasoning.Add(turn.Reply)
		messages = append(messages, turn.Sent...)
		if i < len(turns)-1 {
			messages = append(messages, turn.Reply.WithoutReasoning())
		} else {
			messages = append(messages, unanswered(turn.Reply)...)
		}
	}
	if c.messages == nil {
		c.messages = messages
	}
}

// CarryOn adds messages for the next sandbox to find after the task.
func (c *Conversation) CarryOn(task string, messages []chat.Message) {
	if len(c.messages) == 0 && len(messages) > 0 {
		c.messages = []chat.Message{chat.NewMessage(chat.User, task)}
	}
	c.messages = slices.Concat(c.messages, messages)
}

// After returns the messages that followed a task, for a new sandbox to carry on from.
func (c *Conversation) After(task string) []chat.Message {
	for i, message := range slices.Backward(c.messages) {
		if message.Role == chat.User && message.Text() == task {
			return c.messages[i+1:]
		}
	}
	return nil
}

// AddToLast adds a line to the last message that the next sandbox will find, if there is one.
func (c *Conversation) AddToLast(line string) {
	if n := len(c.messages); n > 0 {
		c.messages[n-1] = c.messages[n-1].WithText(c.messages[n-1].Text() + "\n" + line)
	}
}

// unanswered returns a reply's tool calls as a new sandbox should find them if
// the gateway never sees their results.
func unanswered(reply chat.Message) []chat.Message {
	calls := reply.Calls()
	if len(calls) == 0 {
		return nil
	}
	var results []chat.Message
	for i, call := range calls {
		if !json.Valid([]byte(call.Function.Arguments)) {
			calls[i].Function.Arguments = "{}" // servers refuse such a history
		}
		results = append(results, chat.NewResult(call.ID, "Your sandbox was renewed before this result reached you. "+
			"The call may have run: check before you repeat one that changes anything."))
	}
	return slices.Insert(results, 0, chat.NewMessage(chat.Assistant, reply.Answer(), calls...))
}
