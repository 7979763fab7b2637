package supervisor

import (
	"errors"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

// fitReasoning drops reasoning while that leaves the reply too little of the window, and the
// latest reply's last. The agent compacts all the rest, but knows nothing of this.
func (c *modelCall) fitReasoning(tx *txn) {
	memory, window := &c.attempt.conversation.Reasoning, c.model.ContextSize
	kept := min(c.model.MaxReplyTokens, window/4, config.DefaultMaxReplyTokens) // as the agent keeps it
	lacks := func(room int) bool { return window > 0 && window-c.estimate < room }
	for lacks(kept) && memory.Shrink(c.asked.Messages) || lacks(kept/2) && memory.Forget(c.asked.Messages) {
		var plain []chat.Message
		for _, m := range c.request.Messages {
			plain = append(plain, m.WithoutReasoning())
		}
		c.setMessages(tx, plain)
	}
}

// noteReasoning keeps the reasoning of a call that was sent, and drops what its server could not take.
func (c *modelCall) noteReasoning() {
	memory := &c.attempt.conversation.Reasoning
	failure, _ := errors.AsType[*chat.Error](c.err)
	overflowed := failure != nil && failure.Code == chat.CodeOverflow
	if c.reply.ReasoningRefused || overflowed && !memory.Shrink(c.asked.Messages) {
		memory.Forget(c.asked.Messages)
	}
	if c.err == nil {
		memory.Add(c.reply.Message)
	}
}
