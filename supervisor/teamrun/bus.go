package teamrun

import (
	"context"
	"time"

	"navrad/ifc"
)

// The addresses that are not members.
const (
	Lead     = "lead"
	Everyone = "*"
)

// Message is mail within a team. Its JSON is a stored format.
type Message struct {
	Seq     int       `json:"seq"` // from 1, given by the Bus
	From    string    `json:"fromMemberId"`
	To      string    `json:"toMemberId"` // a member, Lead or Everyone
	Type    string    `json:"type,omitempty"`
	TaskID  string    `json:"taskId,omitempty"`
	Content string    `json:"content"`
	Label   ifc.Label `json:"label"` // covers the whole message
	SentAt  time.Time `json:"sentAt"`
}

// For reports whether m is delivered to reader.
func (m Message) For(reader string) bool {
	return m.To == reader || m.To == Everyone && m.From != reader
}

// Bus is the log of one team's messages. It must be safe for concurrent use.
type Bus interface {
	// Append stores m after all the others, and returns the Seq that it gave it.
	Append(ctx context.Context, m Message) (seq int, err error)

	// Since returns messages after a Seq, in order. It may return only the first
	// few, but none only if there are none.
	Since(ctx context.Context, after int) ([]Message, error)
}
