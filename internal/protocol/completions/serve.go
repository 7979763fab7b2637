package completions

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"navrad/internal/protocol/chat"
)

// Read returns what the body of a request asks for, and the writer of its reply.
func Read(body []byte) (chat.Request, *Writer, error) {
	var wire Request
	if err := wire.UnmarshalJSON(body); err != nil {
		return chat.Request{}, nil, fmt.Errorf("the body is not a chat completion request: %w", err)
	}
	if len(wire.Messages) == 0 {
		return chat.Request{}, nil, errors.New("messages is empty: send at least one")
	}
	req := wire.Chat()
	for i, m := range req.Messages {
		if m.Role == "developer" {
			req.Messages[i].Role = chat.System
		}
	}
	w := &Writer{
		id: "chatcmpl-" + rand.Text(), created: time.Now().Unix(), stream: wire.Stream,
		usageApart: wire.StreamOptions != nil && wire.StreamOptions.IncludeUsage,
	}
	err := req.SetTools(wire.offer())
	return req, w, err
}

func (o Options) offer() (offer chat.Offer) {
	for _, tool := range o.Tools {
		if cmp.Or(tool.Type, "function") == "function" {
			offer.Functions = append(offer.Functions, tool.Function)
		} else {
			offer.Others = append(offer.Others, tool.Type)
		}
	}
	var named chat.Tool
	if chat.Unmarshal(o.ToolChoice, &offer.Mode) != nil && chat.Unmarshal(o.ToolChoice, &named) == nil {
		offer.Forced = named.Function.Name
		if offer.Forced == "" {
			offer.Mode = named.Type
		}
	}
	return offer
}

// Writer makes one reply.
type Writer struct {
	id         string
	created    int64
	stream     bool
	usageApart bool

	spoken bool // a chunk has given the role
}

const chunk = "chat.completion.chunk"

func (w *Writer) completion(object, model string, choices ...Choice) Completion {
	return Completion{
		ID: w.id, Object: object, Created: w.created, Model: model, Choices: append([]Choice{}, choices...),
	}
}

// Streams reports whether the client asked for a stream.
func (w *Writer) Streams() bool { return w.stream }

// Whole returns a reply that is not streamed.
func (w *Writer) Whole(model string, reply chat.Reply) any {
	whole := w.completion("chat.completion", model, Choice{
		Message: new(NewMessage(reply.Message)), FinishReason: &reply.FinishReason,
	})
	whole.Usage = &reply.Usage
	return whole
}

// Begin returns nothing, since the first chunk is like any other.
func (w *Writer) Begin(string) []chat.Event { return nil }

// KeepAlive returns a comment.
func (w *Writer) KeepAlive(string) []chat.Event { return []chat.Event{{}} }

// Delta returns the chunk for a piece of the reply.
func (w *Writer) Delta(model string, piece chat.Delta) []chat.Event {
	return []chat.Event{{Data: w.completion(chunk, model, Choice{Delta: w.withRole(NewDelta(piece))})}}
}

func (w *Writer) withRole(m Message) *Message {
	if !w.spoken {
		m.Role, w.spoken = chat.Assistant, true
	}
	return &m
}

// End returns the last chunks.
func (w *Writer) End(model string, reply chat.Reply) (events []chat.Event) {
	last := w.completion(chunk, model, Choice{Delta: w.withRole(Message{}), FinishReason: &reply.FinishReason})
	if w.usageApart {
		events = append(events, chat.Event{Data: last})
		last = w.completion(chunk, model)
	}
	last.Usage = &reply.Usage
	return append(events, chat.Event{Data: last}, chat.Event{Data: "[DONE]"})
}

// FailsInStream is false: an error has its own HTTP status for as long as it can.
func (w *Writer) FailsInStream(*chat.Error) bool { return false }

// Fail returns the event that ends a stream in an error.
func (w *Writer) Fail(_ string, e *chat.Error) []chat.Event {
	return []chat.Event{{Data: ErrorBody(e)}}
}

// ErrorBody returns e as OpenAI would send it. Some clients know an overflow only by OpenAI's words.
func ErrorBody(e *chat.Error) any {
	wire := struct {
		chat.Error
		Type string `json:"type"`
	}{*e, "server_error"}
	if e.Final() {
		wire.Type = "invalid_request_error"
	}
	if e.Code == chat.CodeOverflow {
		wire.Message = "this model's maximum context length is exceeded: " + e.Message
	}
	return chat.Object{"error": wire}
}
