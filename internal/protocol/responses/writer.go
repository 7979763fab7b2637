package responses

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"navrad/internal/protocol/chat"
)

// Writer makes one reply. Text and reasoning are streamed as they come. Calls follow whole at the end, since
// a server may interleave their pieces, and a client runs each as soon as its item ends.
type Writer struct {
	id      string
	created int64
	stream  bool
	tools   map[string]toolRef

	output   []chat.Object // the items that have ended
	open     *prose        // the kind of the item that is being streamed, or nil
	text     strings.Builder
	events   []chat.Event // yet to be taken
	sequence int
}

// prose is a kind of item that holds one text, and the names that go with it.
type prose struct {
	idPrefix, itemType, list, index, partType, partEvent, textEvent string
}

var (
	said = &prose{
		idPrefix: "msg", itemType: "message", list: "content", index: "content_index",
		partType: "output_text", partEvent: "response.content_part", textEvent: "response.output_text",
	}
	thought = &prose{
		idPrefix: "rs", itemType: "reasoning", list: "summary", index: "summary_index", partType: "summary_text",
		partEvent: "response.reasoning_summary_part", textEvent: "response.reasoning_summary_text",
	}
)

// Streams reports whether the client asked for a stream.
func (w *Writer) Streams() bool { return w.stream }

// Whole returns a reply that is not streamed.
func (w *Writer) Whole(model string, reply chat.Reply) any {
	w.Delta(model, chat.Delta{Reasoning: reply.Message.Reasoning(), Text: reply.Message.Text()})
	return w.finish(model, reply)
}

// Begin returns the events that open a stream.
func (w *Writer) Begin(model string) []chat.Event {
	w.emit("response.created", chat.Object{"response": w.response(model, "in_progress")})
	return w.KeepAlive(model)
}

// KeepAlive returns a real event, since Codex does not count a comment as a sign of life.
func (w *Writer) KeepAlive(model string) []chat.Event {
	w.emit("response.in_progress", chat.Object{"response": w.response(model, "in_progress")})
	return w.take()
}

// Delta returns the events for a piece of the reply.
func (w *Writer) Delta(_ string, piece chat.Delta) []chat.Event {
	w.write(thought, piece.Reasoning)
	w.write(said, piece.Text)
	return w.take()
}

// End returns the calls, and the event that closes the stream.
func (w *Writer) End(model string, reply chat.Reply) []chat.Event {
	response := w.finish(model, reply)
	w.emit(fmt.Sprint("response.", response["status"]), chat.Object{"response": response})
	return w.take()
}

// FailsInStream is true of an overflow, which OpenAI reports in the stream. Only there does Codex know it.
func (w *Writer) FailsInStream(e *chat.Error) bool { return e.Code == chat.CodeOverflow }

// Fail returns the event that ends a stream in an error. Its code tells Codex whether to try again.
func (w *Writer) Fail(model string, e *chat.Error) []chat.Event {
	code := "server_error"
	if e.Code == chat.CodeOverflow {
		code = e.Code
	} else if e.Final() {
		code = "invalid_prompt"
	}
	response := w.response(model, "failed")
	response["error"] = chat.Object{"code": code, "message": e.Message}
	w.emit("response.failed", chat.Object{"response": response})
	return w.take()
}

func (w *Writer) emit(kind string, fields chat.Object) {
	fields["sequence_number"] = w.sequence
	w.sequence++
	w.events = append(w.events, chat.NewEvent(kind, fields))
}

func (w *Writer) take() (events []chat.Event) {
	events, w.events = w.events, nil
	return events
}

func (w *Writer) response(model, status string) chat.Object {
	return chat.Object{
		"id": "resp_" + w.id, "object": "response", "created_at": w.created, "model": model, "status": status,
		"output": []any{}, "error": nil, "incomplete_details": nil, "store": false,
		"tools": []any{}, "tool_choice": chat.ChoiceAuto, "parallel_tool_calls": true,
	}
}

// finish ends the output with the reply's calls, and returns the whole response.
func (w *Writer) finish(model string, reply chat.Reply) chat.Object {
	w.endProse()
	for _, call := range reply.WholeCalls() {
		w.writeCall(call)
	}
	response := w.response(model, "completed")
	if reply.CutOff() {
		response["status"], response["incomplete_details"] = "incomplete", chat.Object{"reason": "max_output_tokens"}
	}
	u := reply.Usage
	response["output"] = append([]chat.Object{}, w.output...)
	response["usage"] = chat.Object{
		"input_tokens": u.PromptTokens, "output_tokens": u.CompletionTokens, "total_tokens": u.TotalTokens,
		"input_tokens_details":  chat.Object{"cached_tokens": u.CachedTokens, "cache_write_tokens": u.CacheWriteTokens},
		"output_tokens_details": u.CompletionDetails,
	}
	return response
}

// itemID returns that of the next item to end.
func (w *Writer) itemID(prefix string) string {
	return fmt.Sprintf("%s_%s%d", prefix, w.id, len(w.output))
}

func (w *Writer) addItem(item chat.Object) {
	w.emit("response.output_item.added", chat.Object{"output_index": len(w.output), "item": item})
}

func (w *Writer) endItem(item chat.Object) {
	w.emit("response.output_item.done", chat.Object{"output_index": len(w.output), "item": item})
	w.output = append(w.output, item)
}

func (w *Writer) write(kind *prose, text string) {
	if text == "" {
		return
	}
	if w.open != kind {
		w.endProse()
		w.open = kind
		w.addItem(w.proseItem("in_progress"))
		w.emitProse(kind.partEvent+".added", "part", w.prosePart())
	}
	w.text.WriteString(text)
	w.emitProse(kind.textEvent+".delta", "delta", text)
}

func (w *Writer) endProse() {
	if w.open == nil {
		return
	}
	w.emitProse(w.open.textEvent+".done", "text", w.text.String())
	w.emitProse(w.open.partEvent+".done", "part", w.prosePart())
	w.endItem(w.proseItem("completed", w.prosePart()))
	w.open = nil
	w.text.Reset()
}

func (w *Writer) emitProse(event, field string, value any) {
	fields := chat.Object{
		"item_id": w.itemID(w.open.idPrefix), "output_index": len(w.output), w.open.index: 0, field: value,
	}
	if w.open == said && field != "part" {
		fields["logprobs"] = []any{}
	}
	w.emit(event, fields)
}

func (w *Writer) proseItem(status string, parts ...any) chat.Object {
	item := chat.Object{
		"id": w.itemID(w.open.idPrefix), "type": w.open.itemType, "status": status,
		w.open.list: append([]any{}, parts...),
	}
	if w.open == said {
		item["role"] = chat.Assistant
	}
	return item
}

func (w *Writer) prosePart() chat.Object {
	part := chat.Object{"type": w.open.partType, "text": w.text.String()}
	if w.open == said {
		part["annotations"] = []any{}
	}
	return part
}

// writeCall writes a call as the kind of tool that the client offered, under the name that it gave.
func (w *Writer) writeCall(call chat.ToolCall) {
	ref := cmp.Or(w.tools[call.Function.Name], toolRef{name: call.Function.Name})
	item := chat.Object{"call_id": call.ID, "name": ref.name, "status": "completed"}
	if ref.namespace != "" {
		item["namespace"] = ref.namespace
	}
	switch arguments := call.Function.Arguments; ref.kind {
	case searchTool:
		if !json.Valid([]byte(arguments)) {
			arguments = "{}"
		}
		item["id"], item["type"], item["execution"] = w.itemID("tsc"), "tool_search_call", "client"
		item["arguments"] = json.RawMessage(arguments)
		w.addItem(item)
	case customTool:
		item["id"], item["type"] = w.itemID("ctc"), "custom_tool_call"
		w.fillCall(item, "response.custom_tool_call_input", "input", unwrapInput(arguments))
	default:
		item["id"], item["type"] = w.itemID("fc"), "function_call"
		w.fillCall(item, "response.function_call_arguments", "arguments", arguments)
	}
	w.endItem(item)
}

// fillCall adds item with a field empty, and then gives it that field's text.
func (w *Writer) fillCall(item chat.Object, event, field, text string) {
	empty := maps.Clone(item)
	empty["status"], empty[field] = "in_progress", ""
	w.addItem(empty)
	at := len(w.output)
	w.emit(event+".delta", chat.Object{"item_id": item["id"], "output_index": at, "delta": text})
	w.emit(event+".done", chat.Object{"item_id": item["id"], "output_index": at, "name": item["name"], field: text})
	item[field] = text
}
