package model

import (
	"slices"

	"navrad/internal/protocol/chat"
)

// alternateRoles puts messages in the only order that many chat templates take: one system message, and then
// turns that alternate. Each change depends only on what came before it, so a server's cache still holds.
func alternateRoles(messages []chat.Message) []chat.Message {
	turns := make([]chat.Message, 0, len(messages))
	for _, m := range messages {
		m.Parts = slices.Clip(m.Parts) // so that joining to it makes a copy
		if len(turns) == 0 {
			turns = append(turns, m)
			continue
		}
		last := &turns[len(turns)-1]
		if m.Role == chat.System && last.Role != chat.System && (last.Role != chat.ToolRole || m.Has(chat.ImagePart)) {
			m.Role = chat.User
		}
		switch {
		case m.Role == chat.System, m.Role == chat.User && last.Role == chat.User,
			m.Role == chat.Assistant && last.Role == chat.Assistant && !endsInCall(*last):
			last.Parts = append(last.Parts, chat.Part{Kind: chat.TextPart, Text: "\n\n"})
			last.Parts = append(last.Parts, m.Parts...)
		case m.Role == chat.User && last.Role == chat.ToolRole:
			turns = append(turns, chat.NewMessage(chat.Assistant, chat.Interjection), m)
		default:
			turns = append(turns, m)
		}
	}
	return turns
}

func endsInCall(m chat.Message) bool {
	return len(m.Parts) > 0 && m.Parts[len(m.Parts)-1].Kind == chat.CallPart
}
