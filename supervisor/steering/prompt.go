package steering

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"navrad/ifc"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
)

// An agent knows nothing of steers, so the gateway adds them to every request of the main thread: a new one at
// the end, and one that the model has read where it was then, which keeps a server's cache of the prompt.

// Prompt is an agent's messages with its attempt's steers among them.
type Prompt struct {
	Messages []chat.Message
	New      []chat.Message // of those, the ones for steers that no transcript has yet
	Label    ifc.Label      // of the steers
}

// Insert puts steers among the messages that an agent sent for a task. The first
// known of them were in an earlier Prompt for the same request, so none of those is New.
func Insert(steers []store.Steer, known int, asked []chat.Message, task string) Prompt {
	var p Prompt
	added := map[int][]chat.Message{} // by how many of the agent's messages come first
	for n, steer := range steers {
		said := text(n, steer)
		// A new try's agent may have been handed it with the rest of the conversation.
		has := func(m chat.Message) bool { return m.Role == chat.User && strings.Contains(m.Text(), said) }
		if isFetched(steer) || slices.ContainsFunc(asked, has) {
			continue
		}
		p.Label = p.Label.Join(steer.Label)
		at := placeOf(steer, asked, task)
		added[at] = append(added[at], interjection(said)...)
		if n >= known && !isRead(steer) {
			p.New = append(p.New, interjection(said)...)
		}
	}
	for i, message := range asked {
		p.Messages = append(p.Messages, message)
		p.Messages = append(p.Messages, added[i+1]...)
	}
	return p
}

// MarkRead fixes the places of the steers that a model has just answered for the first time, given
// the agent's messages and those that the model got. It reports whether there were any.
func MarkRead(steers []store.Steer, asked, sent []chat.Message) (changed bool) {
	for n, steer := range steers {
		said := text(n, steer)
		has := func(m chat.Message) bool { return strings.Contains(m.Text(), said) }
		if !isRead(steer) && slices.ContainsFunc(sent, has) {
			steers[n].At, steers[n].After = len(asked), fingerprint(asked[len(asked)-1])
			changed = true
		}
	}
	return changed
}

func interjection(said string) []chat.Message {
	return []chat.Message{chat.NewMessage(chat.Assistant, chat.Interjection), chat.NewMessage(chat.User, said)}
}

// placeOf returns how many of an agent's messages go before a steer. If the agent has dropped
// the one that the steer followed, it follows the task.
func placeOf(steer store.Steer, messages []chat.Message, task string) int {
	if !isRead(steer) {
		return len(messages)
	}
	at := min(steer.At, len(messages)) // a conversation grows only at its end
	for at > 0 && fingerprint(messages[at-1]) != steer.After {
		at--
	}
	for i, m := range slices.Backward(messages) {
		if at == 0 && m.Role == chat.User && strings.Contains(m.Text(), task) {
			at = i + 1
		}
	}
	if at == 0 {
		at = 1 + max(slices.IndexFunc(messages, func(m chat.Message) bool { return m.Role == chat.User }), 0)
	}
	for at < len(messages) && messages[at].Role == chat.ToolRole { // nothing may come between a call's results
		at++
	}
	return at
}

// fingerprint knows a message again, also a result that its agent has since shortened.
func fingerprint(m chat.Message) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Role+cmp.Or(m.ResultID(), m.Text()))))
}
