// Package markup reads the calls and thoughts that a model writes in its family's own markup, which
// arrive as text when its server has the wrong parser or none. The families are the rows of two tables,
// formats and blocks. Every function takes time linear in its text.
package markup

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ParserAdvice tells an operator how to make a server read a model's markup itself.
const ParserAdvice = "set the server's parser for this model: --enable-auto-tool-choice, --tool-call-parser and " +
	"--reasoning-parser on vLLM, the last two on SGLang, --jinja and a chat template with tools on llama.cpp, " +
	"or a newer Ollama"

// Why a text is neither an answer nor calls.
var (
	ErrUnreadable = errors.New("a tool call that could not be read")
	ErrUnknown    = errors.New("markup that navrad does not know")
)

// AmbiguousError is markup that ends a text, and that may be meant or only shown.
// It is an ErrUnreadable or an ErrUnknown.
type AmbiguousError struct {
	Source string // as a Call's
	kind   error
}

func (e *AmbiguousError) Error() string { return "markup that may be a call or only a quotation" }
func (e *AmbiguousError) Unwrap() error { return e.kind }

func ambiguous(markup string, calls []Call) error {
	if len(calls) > 0 {
		return &AmbiguousError{calls[0].Source, ErrUnreadable}
	}
	return &AmbiguousError{strings.TrimSpace(markup), ErrUnknown}
}

// NoToolError is a call of a tool that is not on offer.
type NoToolError struct{ Name string }

func (e *NoToolError) Error() string { return fmt.Sprintf("a call of the unknown tool %.64q", e.Name) }

// Tools maps each tool on offer to the JSON types of its parameters, since most markup carries none.
type Tools map[string]map[string]string

// Call is a call of a tool.
type Call struct {
	Name      string
	Arguments string // JSON, with keys in the model's order
	Source    string // as it was written, without the tags around it
}

// QuotedFrom reports whether c stands word for word in a text that the model was shown,
// where it may be inside a JSON string, or have its lines numbered or indented.
func (c Call) QuotedFrom(shown []string) bool {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(c.Source) // it is a string
	escaped := strings.TrimSuffix(quoted.String()[1:], "\"\n")
	bare, multiline := margin().ReplaceAllString(c.Source, "\n"), strings.Contains(c.Source, "\n")
	return slices.ContainsFunc(shown, func(text string) bool {
		return strings.Contains(text, c.Source) || strings.Contains(text, escaped) ||
			multiline && strings.Contains(margin().ReplaceAllString(text, "\n"), bare)
	})
}

// margin is a line's end, and what a tool that shows a file may put before the next line.
var margin = anywhere(`\r?\n[ \t]*(?:\d+(?:[\t:|→-]|$)[ \t]*)*`)

// Reply is a model's text, taken apart.
type Reply struct {
	Thought string
	Text    string // the answer, or what was said beside the calls
	Calls   []Call // only of tools on offer
}

// Read takes a model's text apart. Text that only quotes markup comes back whole, with no calls.
// The error is ErrUnreadable, ErrUnknown or a *NoToolError.
func Read(text string, tools Tools) (Reply, error) {
	parts := split(text)
	reply, err := readCalls(parts.text, tools)
	if parts.unclosed && parts.text == "" {
		// Some families go from a thought to a call without closing the thought.
		switch inner, err := readCalls(parts.thought, tools); {
		case len(inner.Calls) > 0:
			return Reply{Thought: inner.Text, Calls: inner.Calls}, nil
		case errors.Is(err, ErrUnreadable):
			return Reply{Thought: parts.thought}, err
		}
	}
	reply.Thought = parts.thought
	return reply, err
}

// Answer returns text without its thoughts, and without the markup that frames an answer. Calls stay.
func Answer(text string) string { return split(text).text }

// Name returns the tool that a call's name stands for, without what a server's parser left on it.
// A name that stands for no tool on offer comes back as it is.
func (t Tools) Name(written string) string {
	written = strings.TrimSpace(written)
	if t.has(written) {
		return written
	}
	if m := decoratedName.match(written); m != nil && t.has(m[1]) {
		return m[1]
	}
	return written
}

func (t Tools) has(name string) bool {
	_, ok := t[name]
	return ok
}

// missing returns the error for the first of calls whose tool is not on offer, or nil.
func (t Tools) missing(calls []Call) error {
	for _, c := range calls {
		if !t.has(c.Name) {
			return &NoToolError{c.Name}
		}
	}
	return nil
}

var (
	decoratedName = prefix(`(?:(?:functions|tools?|default_api)\.)?([\w.-]+)(?::\d+)?\s*(?:<[|｜]|$)`)
	wholeFence    = prefix("(?s)```\\w*\\s*(.*?)\\s*```$")
	namedObject   = anywhere(`\{\s*"name"\s*:`)
	callLeadIn    = anywhere("(?:```\\w*|<tool_call>|\\s)+$")
)

// Buried finds the first JSON that calls a tool on offer, whatever surrounds it, and returns it with
// the text before it. It is for a reply that cannot be an answer, and so is not merely showing a call.
func Buried(text string, tools Tools) (reply Reply, found bool) {
	const maxObjects = 16
	for _, at := range namedObject().FindAllStringIndex(text, maxObjects) {
		object, _ := readJSON(text[at[0]:])
		if c, ok := jsonCall(object, false); ok && tools.has(c.Name) {
			c.Source = string(object)
			return Reply{Text: callLeadIn().ReplaceAllString(text[:at[0]], ""), Calls: []Call{c}}, true
		}
	}
	return Reply{}, false
}

// maxRemarks bounds how often prose may come between the calls of one reply.
const maxRemarks = 32

// readCalls reads text that holds no thought.
func readCalls(text string, tools Tools) (Reply, error) {
	body := text
	if m := wholeFence.match(text); m != nil && !strings.Contains(m[1], "\n```") {
		body = m[1]
	}
	if calls := readUnmarked(body, tools); len(calls) > 0 {
		return Reply{Calls: calls}, nil
	}
	start := findMarkup(body, tools)
	if json.Valid([]byte(body)) {
		return Reply{Text: text}, nil
	}
	if start < 0 {
		if calls := findLastCalls(text, tools); len(calls) > 0 {
			return Reply{}, ambiguous("", calls)
		}
		return Reply{Text: text}, nil
	}

	lead := introduction(body[:start])
	f, calls, rest := readMarked(body[start:], tools)
	said := []string{strings.TrimSpace(body[:start])}
	interrupted := false
	for len(calls) > 0 && len(said) <= maxRemarks && !startsBlock(rest) {
		next := findMarkup(rest, tools)
		if next < 0 || introduction(rest[:next]).quotes {
			break
		}
		more, after := f.read(rest[next:], tools, true)
		if len(more) == 0 {
			break
		}
		said = append(said, strings.TrimSpace(rest[:next]))
		calls, rest, interrupted = append(calls, more...), after, true
	}
	if len(calls) > 0 && startsBlock(rest) {
		rest = "" // the model went on without waiting for the results
	}

	trailing := strings.TrimSpace(rest)
	var err error
	switch {
	case len(calls) > 0 && trailing == "" && (body != text || lead.quotes && !lead.exemplifies),
		len(calls) == 0 && lead.quotes && !isMention(body[start:], true):
		err = ambiguous(body[start:], calls)
	case lead.quotes && !lead.intends:
		return Reply{Text: text}, nil
	case len(calls) == 0 && isMention(body[start:], start > 0 && !lead.intends):
		return Reply{Text: text}, nil
	case len(calls) == 0 && !marker.starts(body[start:]):
		err = ErrUnknown
	case len(calls) == 0, lead.quotes, trailing != "" && !isProse(rest, tools):
		err = ErrUnreadable
	case trailing != "" && lead.intends:
		err = ErrUnreadable // it may be a call or a quotation, so the model is asked again
	case trailing != "" && (start > 0 || !strings.HasPrefix(rest, "\n")), interrupted && start > 0 && !lead.intends:
		return Reply{Text: text}, nil // prose goes on around it
	default:
		err = tools.missing(calls)
	}
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: strings.TrimSpace(strings.Join(said, "\n")), Calls: calls}, nil
}

// findLastCalls returns the calls that end text, though they begin in the middle of a sentence.
func findLastCalls(text string, tools Tools) []Call {
	const maxTries = 16
	for at, tries := 0, 0; at < len(text) && tries < maxTries; at++ {
		if text[at] != '<' && text[at] != '[' || !marker.starts(text[at:]) {
			continue
		}
		tries++
		line := text[strings.LastIndexByte(text[:at], '\n')+1:]
		if _, calls, rest := readMarked(text[at:], tools); strings.TrimSpace(rest) == "" && !isSetOff(line) {
			return calls
		}
	}
	return nil
}

// readUnmarked reads text that is nothing but calls of tools on offer. Any other JSON or code may be an answer.
func readUnmarked(text string, tools Tools) []Call {
	for _, f := range unmarked {
		calls, rest := f.read(text, tools, false)
		if len(calls) > 0 && strings.TrimSpace(rest) == "" && tools.missing(calls) == nil {
			return calls
		}
	}
	return nil
}

// readMarked reads the calls that start text, in the first format that fits.
func readMarked(text string, tools Tools) (f *format, calls []Call, rest string) {
	for _, f := range formats {
		if !f.marker.starts(text) {
			continue
		}
		if calls, rest := f.read(text, tools, true); len(calls) > 0 {
			return f, calls, rest
		}
	}
	return nil, nil, text
}
