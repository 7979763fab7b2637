// Package textcall turns the tool calls that a model wrote as text into real ones, for a client that does not
// read markup itself. Such a client would take them for the model's answer, and stop with nothing done.
package textcall

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/markup"
)

// markupStarts are the characters of which every family's markup has one in its first few words.
const markupStarts = "<[{(`"

// Reader reads the reply to one request. Its zero value changes nothing.
type Reader struct {
	request chat.Request // with no tools if the model may call none

	sent, held strings.Builder // of the reply's text, in that order
	holding    bool            // held has a character that may start markup
	parsed     bool            // the server has sent a real call
}

// NewReader returns the Reader for the reply to req.
func NewReader(req chat.Request) *Reader {
	if string(req.ToolChoice) == `"`+chat.ChoiceNone+`"` {
		req.Tools = nil
	}
	return &Reader{request: req}
}

// Pass returns as much of a streamed piece as the client may have now. Text is held back from the first word that
// may start markup, or the client would keep the call twice in its history, and the model would learn to write it so.
func (r *Reader) Pass(piece chat.Delta) chat.Delta {
	if len(r.request.Tools) == 0 || r.parsed {
		return piece
	}
	r.held.WriteString(piece.Text)
	plain := 0 // how much of held can go
	switch {
	case len(piece.Calls) > 0:
		r.parsed, plain = true, r.held.Len()
	case !r.holding:
		words := piece.Text
		if at := strings.IndexAny(words, markupStarts); at >= 0 {
			r.holding, words = true, words[:at]
		}
		if at := strings.LastIndexAny(words, " \n"); at >= 0 {
			plain = r.held.Len() - len(piece.Text) + at + 1
		}
	}
	held := r.held.String()
	piece.Text = held[:plain]
	if plain > 0 {
		r.sent.WriteString(piece.Text)
		r.held.Reset()
		r.held.WriteString(held[plain:])
	}
	return piece
}

// Finish returns the reply with its calls made real, and the last piece for a client that was streamed the others.
// A reply whose markup is unclear, or only quoted, comes back as it is.
func (r *Reader) Finish(reply chat.Reply) (whole chat.Reply, last chat.Delta) {
	written := r.read(reply)
	if len(written.Calls) == 0 {
		return reply, chat.Delta{Text: r.held.String()}
	}
	if rest, ok := strings.CutPrefix(written.Text, strings.TrimLeft(r.sent.String(), " \n")); ok {
		last.Text = rest
	}
	var calls []chat.ToolCall
	for i, c := range written.Calls {
		id := rand.Text()[:9] // as Mistral's templates demand
		calls = append(calls, chat.ToolCall{ID: id, Function: chat.FunctionCall{Name: c.Name, Arguments: c.Arguments}})
		last.Calls = append(last.Calls, chat.CallDelta{Index: &i, ToolCall: calls[i]})
	}
	said := chat.NewMessage(chat.Assistant, r.sent.String()+last.Text, calls...)
	reply.Message.Parts = slices.Concat(reply.Message.Without(chat.TextPart).Parts, said.Parts)
	reply.FinishReason = "tool_calls"
	return reply, last
}

// read returns no calls unless the model surely meant them, and wrote them whole.
func (r *Reader) read(reply chat.Reply) markup.Reply {
	text := reply.Message.Text()
	if len(r.request.Tools) == 0 || reply.Message.Has(chat.CallPart) || reply.CutOff() ||
		!strings.ContainsAny(text, markupStarts) {
		return markup.Reply{}
	}
	written, err := markup.Read(text, parameterTypes(r.request.Tools))
	if err != nil || len(written.Calls) == 0 {
		return markup.Reply{}
	}
	var shown []string
	for _, m := range r.request.Messages {
		if m.Role != chat.Assistant {
			shown = append(shown, m.Text())
		}
	}
	if slices.ContainsFunc(written.Calls, func(c markup.Call) bool { return c.QuotedFrom(shown) }) {
		return markup.Reply{}
	}
	return written
}

func parameterTypes(tools []chat.Tool) markup.Tools {
	all := markup.Tools{}
	for _, tool := range tools {
		var schema struct {
			Properties map[string]struct{ Type string }
		}
		_ = json.Unmarshal(tool.Function.Parameters, &schema) // a parameter with no single type is left with none
		types := map[string]string{}
		for name, property := range schema.Properties {
			types[name] = property.Type
		}
		all[tool.Function.Name] = types
	}
	return all
}
