package messages

import (
	"encoding/json"
	"fmt"
	"net/http"

	"navrad/internal/protocol/chat"
)

// signature is on each thinking block, since clients want one. The gateway keeps the provider's own.
const signature = "navrad"

// Writer makes one reply. Text and thinking are streamed as they come. Calls follow whole at the end, since
// a server may interleave their pieces, and a client runs each as soon as its block ends.
type Writer struct {
	id            string
	stream        bool
	showsThinking bool

	open   string // the type of the block that is being streamed, or ""
	closed int    // how many blocks have ended
}

// Streams reports whether the client asked for a stream.
func (w *Writer) Streams() bool { return w.stream }

// Whole returns a reply that is not streamed.
func (w *Writer) Whole(model string, reply chat.Reply) any {
	content := []chat.Object{}
	if thought := reply.Message.Reasoning(); thought != "" && w.showsThinking {
		content = append(content, chat.Object{"type": "thinking", "thinking": thought, "signature": signature})
	}
	if text := reply.Message.Text(); text != "" {
		content = append(content, chat.Object{"type": "text", "text": text})
	}
	for _, call := range usableCalls(reply) {
		content = append(content, toolUse(call, call.Function.Arguments))
	}
	return w.message(model, content, stopReason(reply), reply.Usage)
}

func (w *Writer) message(model string, content []chat.Object, stop any, u chat.Usage) chat.Object {
	return chat.Object{
		"id": w.id, "type": "message", "role": chat.Assistant, "model": model, "content": content,
		"stop_reason": stop, "stop_sequence": nil, "usage": usage(u),
	}
}

// Begin returns the event that opens a stream. The counts are not known yet, and come at its end.
func (w *Writer) Begin(model string) []chat.Event {
	empty := w.message(model, []chat.Object{}, nil, chat.Usage{})
	return []chat.Event{chat.NewEvent("message_start", chat.Object{"message": empty})}
}

// KeepAlive returns a ping.
func (w *Writer) KeepAlive(string) []chat.Event {
	return []chat.Event{chat.NewEvent("ping", chat.Object{})}
}

// Delta returns the events for a piece of the reply.
func (w *Writer) Delta(_ string, piece chat.Delta) (events []chat.Event) {
	if piece.Reasoning != "" && w.showsThinking {
		events = w.write(events, "thinking", piece.Reasoning)
	}
	if piece.Text != "" {
		events = w.write(events, "text", piece.Text)
	}
	return events
}

// write adds to a block of text or of thinking, whose field is named as its type is.
func (w *Writer) write(events []chat.Event, kind, text string) []chat.Event {
	if w.open != kind {
		block := chat.Object{"type": kind, kind: ""}
		if kind == "thinking" {
			block["signature"] = ""
		}
		events = w.startBlock(events, kind, block)
	}
	return append(events, w.blockDelta(chat.Object{"type": kind + "_delta", kind: text}))
}

func (w *Writer) startBlock(events []chat.Event, kind string, block chat.Object) []chat.Event {
	events = w.stopBlock(events)
	w.open = kind
	return append(events, chat.NewEvent("content_block_start", chat.Object{"index": w.closed, "content_block": block}))
}

func (w *Writer) blockDelta(delta chat.Object) chat.Event {
	return chat.NewEvent("content_block_delta", chat.Object{"index": w.closed, "delta": delta})
}

func (w *Writer) stopBlock(events []chat.Event) []chat.Event {
	switch w.open {
	case "":
		return events
	case "thinking":
		events = append(events, w.blockDelta(chat.Object{"type": "signature_delta", "signature": signature}))
	}
	events = append(events, chat.NewEvent("content_block_stop", chat.Object{"index": w.closed}))
	w.open = ""
	w.closed++
	return events
}

// End returns the calls, and the events that close the stream.
func (w *Writer) End(_ string, reply chat.Reply) (events []chat.Event) {
	for _, call := range usableCalls(reply) {
		events = w.startBlock(events, "tool_use", toolUse(call, "{}"))
		input := chat.Object{"type": "input_json_delta", "partial_json": call.Function.Arguments}
		events = append(events, w.blockDelta(input))
	}
	stop := chat.Object{"stop_reason": stopReason(reply), "stop_sequence": nil}
	return append(w.stopBlock(events),
		chat.NewEvent("message_delta", chat.Object{"delta": stop, "usage": usage(reply.Usage)}),
		chat.NewEvent("message_stop", chat.Object{}))
}

// FailsInStream is false: an error has its own HTTP status for as long as it can.
func (w *Writer) FailsInStream(*chat.Error) bool { return false }

// Fail returns the event that ends a stream in an error.
func (w *Writer) Fail(_ string, e *chat.Error) []chat.Event {
	return []chat.Event{{Name: "error", Data: ErrorBody(e)}}
}

// usableCalls returns a reply's calls, each with an object for its arguments, as the protocol demands.
// Arguments that are none are wrapped in one, so that the client's complaint reaches the model.
func usableCalls(reply chat.Reply) []chat.ToolCall {
	calls := reply.WholeCalls()
	for i, call := range calls {
		if !isObject(call.Function.Arguments) {
			wrapped, _ := json.Marshal(chat.Object{"invalid_json": call.Function.Arguments}) // it is a string
			calls[i].Function.Arguments = string(wrapped)
		}
	}
	return calls
}

func toolUse(call chat.ToolCall, input string) chat.Object {
	return chat.Object{"type": "tool_use", "id": call.ID, "name": call.Function.Name, "input": json.RawMessage(input)}
}

func stopReason(reply chat.Reply) string {
	switch {
	case reply.CutOff():
		return "max_tokens"
	case reply.Message.Has(chat.CallPart):
		return "tool_use"
	}
	return "end_turn"
}

// usage counts a prompt in three parts that add up to it.
func usage(u chat.Usage) chat.Object {
	return chat.Object{
		"input_tokens":                u.PromptTokens - u.CachedTokens - u.CacheWriteTokens,
		"cache_read_input_tokens":     u.CachedTokens,
		"cache_creation_input_tokens": u.CacheWriteTokens,
		"output_tokens":               u.CompletionTokens,
	}
}

var errorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusServiceUnavailable:    "overloaded_error",
}

// ErrorBody returns e as Anthropic would send it. Claude Code knows an overflow by
// Anthropic's words, and reads from them how much to drop.
func ErrorBody(e *chat.Error) any {
	kind, known := errorTypes[e.Status]
	if !known {
		kind = "api_error"
	}
	message := e.Message
	if e.Code == chat.CodeOverflow && e.ContextSize > 0 {
		sent := max(e.PromptSize, e.ContextSize+1) // the server's count may be above the estimate
		message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", sent, e.ContextSize)
	} else if e.Code == chat.CodeOverflow {
		message = "prompt is too long: " + message
	}
	return chat.Object{"type": "error", "error": chat.Object{"type": kind, "message": message}}
}
