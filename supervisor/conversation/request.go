package conversation

import (
	"slices"

	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/supervisor/budget"
)

// Request is one model call's part in a conversation, from Begin to End.
type Request struct {
	// Messages are as the agent sent them. They never change.
	Messages []chat.Message

	shape shape
	bytes int

	side       *sideThread    // nil if it belongs to the main thread
	unrecorded []chat.Message // of Messages, what the transcript lacks
	afterFault bool           // it began when the main thread had been left unanswered
}

// NewRequest returns the Request in which an agent sent some messages. prompt is what the model will get for them.
func NewRequest(messages []chat.Message, prompt chat.Request) *Request {
	r := &Request{Messages: messages, shape: shapeOf(prompt), bytes: store.Messages(prompt.Messages).Size()}
	for _, tool := range prompt.Tools {
		r.bytes += len(tool.Function.Name) + len(tool.Function.Description) + len(tool.Function.Parameters)
	}
	return r
}

// InMainThread reports whether r belongs to the thread that does the task. The
// Begin of a later request can show that it does not after all.
func (r *Request) InMainThread() bool { return r.side == nil }

// UnrecordedSize is the size of what Record would return.
func (r *Request) UnrecordedSize() int { return store.Messages(r.unrecorded).Size() }

// AddUnrecorded notes messages that go to the model with r, and did not come from its agent.
func (r *Request) AddUnrecorded(messages []chat.Message) {
	r.unrecorded = append(slices.Clip(r.unrecorded), messages...)
}

// Record returns the messages of r that the transcript lacks, for the caller to add to it.
func (r *Request) Record() []chat.Message {
	messages := r.unrecorded
	r.unrecorded = nil
	if r.side != nil {
		r.side.recorded = true
	}
	return messages
}

// newMessages returns those that follow the model's last reply, or all if r starts its thread.
func (r *Request) newMessages(startsThread bool) []chat.Message {
	messages := slices.Clip(r.Messages)
	if startsThread {
		return messages
	}
	for i, m := range slices.Backward(messages) {
		if m.Role == chat.Assistant {
			return messages[i+1:]
		}
	}
	return messages
}

// Sender is the attempt that a request comes from, as it stands.
type Sender struct {
	Task  string
	Try   string // any name that differs from one try to the next, and is not ""
	Calls int    // that the transcript has

	LastCall store.LastCall
}

// Begin finds r's thread. It reports whether the transcript lacks the start of that.
func (c *Conversation) Begin(r *Request, from Sender) (startsThread bool) {
	startsThread = c.findThread(r, from)
	c.inFlight = append(c.inFlight, r)
	r.afterFault = from.LastCall.Unanswered
	if r.InMainThread() {
		c.messages = r.Messages
	}
	c.threadOf(r).unrecorded = nil // r repeats them
	r.unrecorded = r.newMessages(startsThread)
	return startsThread
}

// End follows Begin, however r went.
func (c *Conversation) End(r *Request) {
	c.inFlight = slices.DeleteFunc(c.inFlight, func(other *Request) bool { return other == r })
	t := c.threadOf(r)
	t.unrecorded = append(t.unrecorded, r.unrecorded...)
}

// Refuse keeps, for TakeUnrecorded, a request that will never begin.
func (c *Conversation) Refuse(r *Request, from Sender) {
	c.main.unrecorded = r.newMessages(from.Calls == 0)
}

// SpenderOf returns that of r's thread.
func (c *Conversation) SpenderOf(r *Request) *budget.Spender { return &c.threadOf(r).spender }

// Advance carries the conversation on from a request that succeeded.
func (c *Conversation) Advance(r *Request, reply chat.Reply) {
	if r.InMainThread() {
		c.messages = append(slices.Clip(r.Messages), unanswered(reply.Message)...)
	}
}
