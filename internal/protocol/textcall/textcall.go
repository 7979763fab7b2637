// Package textcall turns the tool calls that a model wrote as text into real ones, for a client that does not
// read markup itself. Such a client would take them for the model's answer, and stop with nothing done.
package textcall

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/markup"
)

// markupStarts are the characters of which every family's markup has one in its first few words.
const markupStarts = "<[{(`"

// UnreadError is a reply that seems to call a tool, but could not be made to. It is no answer.
type UnreadError struct{ cause error }

func (e *UnreadError) Error() string {
	if errors.As(e.cause, new(*markup.NoToolError)) {
		return "its reply held " + e.cause.Error()
	}
	return "its reply held " + e.cause.Error() + ": " + markup.ParserAdvice
}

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
// A reply whose markup is only quoted comes back as it is. So does one whose markup is unclear, with an
// *UnreadError.
func (r *Reader) Finish(reply chat.Reply) (whole chat.Reply, last chat.Delta, err error) {
	written, err := r.read(reply)
	if len(written.Calls) == 0 {
		return reply, chat.Delta{Text: r.held.String()}, err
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
	return reply, last, nil
}

// read returns no calls unless the model surely meant them, and wrote them whole.
func (r *Reader) read(reply chat.Reply) (markup.Reply, error) {
	text := reply.Message.Text()
	if len(r.request.Tools) == 0 || reply.Message.Has(chat.CallPart) || reply.CutOff() ||
		!strings.ContainsAny(text, markupStarts) {
		return markup.Reply{}, nil
	}
	written, err := markup.Read(text, parameterTypes(r.request.Tools))
	unclear, isUnclear := errors.AsType[*markup.AmbiguousError](err)
	switch {
	case isUnclear && r.isQuoted(markup.Call{Source: unclear.Source}), slices.ContainsFunc(written.Calls, r.isQuoted):
		return markup.Reply{}, nil
	case errors.Is(err, markup.ErrUnknown) && r.hasCalled(): // so its calls look otherwise
		return markup.Reply{}, nil
	case err != nil:
		return markup.Reply{}, &UnreadError{err}
	}
	return written, nil
}

// hasCalled reports whether the model has made a call that could be read.
func (r *Reader) hasCalled() bool {
	return slices.ContainsFunc(r.request.Messages, func(m chat.Message) bool { return m.Has(chat.CallPart) })
}

// isQuoted reports whether c is in something that the model was shown, or that it gave to a tool.
func (r *Reader) isQuoted(c markup.Call) bool {
	var shown []string
	for _, m := range r.request.Messages {
		if m.Role != chat.Assistant {
			shown = append(shown, m.Text())
		}
		for _, call := range m.Calls() {
			shown = append(shown, call.Function.Arguments)
		}
	}
	return c.QuotedFrom(shown)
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
