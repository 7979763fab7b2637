// Package reasoning keeps what a model thought in one conversation, and puts it back into the requests
// that follow. It is a part of the supervisor, and is not for embedding.
//
// An agent is not trusted with that: it could forge reasoning, and it does not know the forms that providers want.
package reasoning

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"navrad/internal/protocol/chat"
)

// maxBytes bounds a Memory, but for its latest reply.
const maxBytes = 8 << 20

type key [sha256.Size]byte

// Memory holds those of one model's replies that have reasoning. Its zero value is empty, and it is
// safe for concurrent use.
type Memory struct {
	mu sync.Mutex
	index
	model string // as their Origin has it
	bytes int
}

// keyOf knows a reply again once an agent has tidied it. The IDs of calls are unique in a conversation, but
// some servers number them alike in each of an agent's threads. So the start of the arguments counts too.
func keyOf(m chat.Message) key {
	calls := m.Calls()
	if len(calls) == 0 {
		return sha256.Sum256([]byte("text " + m.Answer()))
	}
	const telling = 200 // bytes, less the spaces that an agent may add or drop
	start := make([]byte, 0, telling)
	for i, arguments := 0, calls[0].Function.Arguments; i < len(arguments) && len(start) < telling; i++ {
		if arguments[i] > ' ' {
			start = append(start, arguments[i])
		}
	}
	return sha256.Sum256(fmt.Appendf(nil, "call %q %s", calls[0].ID, start))
}

// index finds replies by their keys.
type index struct {
	replies map[key]chat.Message
	byID    map[string]key // of the latest reply whose first call has the ID
}

// find returns the reply that an agent has sent back, even if it has mended the arguments.
func (x index) find(sent chat.Message) (k key, reply chat.Message, ok bool) {
	k = keyOf(sent)
	reply, ok = x.replies[k]
	if calls := sent.Calls(); !ok && len(calls) > 0 {
		k = x.byID[calls[0].ID]
		reply, ok = x.replies[k]
	}
	return k, reply, ok
}

func sizeOf(m chat.Message) (bytes int) {
	for _, p := range m.Parts {
		bytes += len(p.Text) + len(p.Opaque) + len(p.Function.Arguments)
	}
	return bytes
}

// Add keeps a reply, if it has reasoning. Another model's replies are forgotten.
func (m *Memory) Add(reply chat.Message) {
	if !reply.HasReasoning() || reply.Origin.Model == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.model != reply.Origin.Model || m.bytes+sizeOf(reply) > maxBytes {
		m.index = index{replies: map[key]chat.Message{}, byID: map[string]key{}}
		m.model, m.bytes = reply.Origin.Model, 0
	}
	k := keyOf(reply)
	if calls := reply.Calls(); len(calls) > 0 {
		m.byID[calls[0].ID] = k
	}
	// An ID comes again once its call has been compacted away. Words that come again must not change what came before.
	if earlier, ok := m.replies[k]; !ok || reply.Has(chat.CallPart) {
		m.replies[k] = reply
		m.bytes += sizeOf(reply) - sizeOf(earlier)
	}
}

// Shrink forgets all but the latest of the replies among an agent's messages. It frees much at
// once, since each change costs a server its cache. It reports whether it forgot anything.
func (m *Memory) Shrink(messages []chat.Message) bool { return m.forget(messages, 1) }

// Forget is Shrink for the latest too. Neither touches the replies of the agent's other threads.
func (m *Memory) Forget(messages []chat.Message) bool { return m.forget(messages, 0) }

func (m *Memory) forget(messages []chat.Message, keep int) (forgot bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := map[key]bool{}
	for _, sent := range slices.Backward(messages) {
		if sent.Role != chat.Assistant || len(m.replies) == len(kept) {
			continue
		}
		switch k, reply, ok := m.find(sent); {
		case !ok || kept[k]:
		case len(kept) < keep:
			kept[k] = true
		default:
			delete(m.replies, k)
			if calls := reply.Calls(); len(calls) > 0 && m.byID[calls[0].ID] == k {
				delete(m.byID, calls[0].ID)
			}
			m.bytes -= sizeOf(reply)
			forgot = true
		}
	}
	return forgot
}

// Restore returns an agent's messages with the reasoning of the replies that are among them.
func (m *Memory) Restore(messages []chat.Message) []chat.Message {
	m.mu.Lock()
	known := index{replies: maps.Clone(m.replies), byID: maps.Clone(m.byID)}
	m.mu.Unlock()
	if len(known.replies) == 0 {
		return messages
	}
	messages = slices.Clone(messages)
	for i, sent := range messages {
		if sent.Role != chat.Assistant {
			continue
		}
		if k, reply, ok := known.find(sent); ok {
			messages[i] = merge(reply, sent)
			delete(known.replies, k) // or an agent could have it repeated without limit
		}
	}
	return messages
}

// merge returns the reasoning and the signatures of reply, in their places among the words and
// the calls of sent, which an agent may have mended or shortened.
func merge(reply, sent chat.Message) chat.Message {
	merged := chat.Message{Role: chat.Assistant, Origin: reply.Origin}
	calls := sent.Calls()
	for _, p := range reply.Parts {
		if p.Kind == chat.CallPart {
			if len(calls) == 0 || calls[0].ID != p.CallID {
				continue
			}
			p.Function, calls = calls[0].Function, calls[1:]
		}
		merged.Parts = append(merged.Parts, p)
	}
	merged.Parts = append(merged.Parts, chat.NewMessage(chat.Assistant, "", calls...).Parts...)
	if strings.TrimSpace(reply.Text()) != strings.TrimSpace(sent.Text()) {
		return merged.WithText(sent.Text())
	}
	return merged
}
