package model

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"navrad/internal/protocol/chat"
	"navrad/internal/text/clip"
)

// A reply is cut at a size that no honest server reaches within max_tokens.
const (
	maxReplyBytes = 1 << 20
	bytesPerToken = 16
	spareBytes    = 1 << 10
	bytesPerPart  = 32 // charged besides its text, or its name and arguments
	maxIDBytes    = 128

	maxOpaqueBytes = 2 << 20 // in one reply
)

// The values of chat.Reply.FinishReason.
const (
	finishStop   = "stop"
	finishCalls  = "tool_calls"
	finishLength = "length"
)

// errFull stops a provider whose reply has reached its limit.
var errFull = errors.New("the reply is full")

// An assembler turns whatever pieces a server sends into well-formed ones, and
// keeps their sum.
type assembler struct {
	// Set by the provider.
	usage chat.Usage
	cut   bool // the reply ended at a limit

	// ended is for the provider to call when the server says that the reply is
	// complete. What is left of the response can then be read without holding anyone up.
	ended func()

	// stall is for the provider to tell of progress that is no piece of the reply.
	stall *stallWatch

	// Set by the backend.
	origin           chat.Origin
	reasoningRefused bool

	emit       func(chat.Delta)
	room       int // bytes left
	opaqueRoom int
	parts      []*part
	open       *part // the text or reasoning that more of its kind would join
	calls      []*call
	usedIDs    map[string]bool // in the whole conversation
}

type part struct {
	kind   chat.Kind
	text   strings.Builder
	call   *call
	opaque string
}

type call struct {
	part        *part
	index       int
	id          string
	serverIndex *int
	serverID    string
	name        string
	arguments   []byte
}

func newAssembler(req chat.Request, emit func(chat.Delta)) *assembler {
	a := &assembler{emit: emit, opaqueRoom: maxOpaqueBytes, usedIDs: map[string]bool{}}
	a.room = min(min(req.MaxTokens, maxReplyBytes)*bytesPerToken+spareBytes, maxReplyBytes)
	for _, m := range req.Messages {
		for _, p := range m.Parts {
			if p.Kind == chat.CallPart {
				a.usedIDs[p.CallID] = true
			}
		}
	}
	return a
}

// add takes a piece of a stream, in which a call may be a fragment.
func (a *assembler) add(piece chat.Delta) error { return a.take(piece, a.continued) }

// addWhole takes a piece in which each call is complete.
func (a *assembler) addWhole(piece chat.Delta) error {
	return a.take(piece, func(chat.CallDelta) *call { return nil })
}

func (a *assembler) take(piece chat.Delta, continued func(chat.CallDelta) *call) error {
	next := chat.Delta{Reasoning: a.write(chat.ReasoningPart, piece.Reasoning), Text: a.write(chat.TextPart, piece.Text)}
	for _, fragment := range piece.Calls {
		if delta, ok := a.extend(continued(fragment), fragment); ok {
			next.Calls = append(next.Calls, delta)
		}
	}
	if next.Text != "" || next.Reasoning != "" || len(next.Calls) > 0 {
		a.emit(next)
	}
	if a.room < 0 {
		a.cut = true
		return errFull
	}
	return nil
}

// write adds as much of text as there is room for, and returns that.
func (a *assembler) write(kind chat.Kind, text string) string {
	text = a.fit(text)
	if text != "" {
		a.openPart(kind).text.WriteString(text)
	}
	return text
}

func (a *assembler) openPart(kind chat.Kind) *part {
	if a.open == nil || a.open.kind != kind {
		a.room -= bytesPerPart
		a.open = &part{kind: kind}
		a.parts = append(a.parts, a.open)
	}
	return a.open
}

// endPart ends the text or reasoning that is arriving, and gives it what only the provider understands.
func (a *assembler) endPart(kind chat.Kind, opaque string) {
	if opaque != "" && a.room >= 0 {
		a.setOpaque(a.openPart(kind), opaque)
	}
	a.open = nil
}

// sealReasoning is endPart for a protocol in which a reply has one reasoning, before all else.
func (a *assembler) sealReasoning(opaque string) {
	at := slices.IndexFunc(a.parts, func(p *part) bool { return p.kind == chat.ReasoningPart })
	if at < 0 {
		a.parts, at = slices.Insert(a.parts, 0, &part{kind: chat.ReasoningPart}), 0
	}
	a.setOpaque(a.parts[at], opaque)
}

func (a *assembler) setOpaque(p *part, opaque string) {
	if opaque != "" && len(opaque) <= a.opaqueRoom {
		a.opaqueRoom -= len(opaque)
		p.opaque = opaque
	}
}

// fit returns as much of text as there is room for.
func (a *assembler) fit(text string) string {
	kept := clip.Head(text, a.room)
	a.room -= len(text)
	return kept
}

// continued finds the call that a fragment belongs to, or nil if it starts
// one. Neither index nor id can be relied on: some servers give every call
// index 0, some give no ids, and some repeat id and name in every fragment.
func (a *assembler) continued(fragment chat.CallDelta) *call {
	var c *call
	for _, earlier := range a.calls {
		sameIndex := fragment.Index == nil || earlier.serverIndex == nil || *fragment.Index == *earlier.serverIndex
		if sameIndex &&
			(c == nil || fragment.ID == "" || earlier.serverID == fragment.ID || c.serverID != fragment.ID) {
			c = earlier
		}
	}
	f := fragment.Function
	if c == nil || f.Name == "" || c.name == "" {
		return c
	}
	var continues bool
	switch {
	case fragment.ID != "":
		continues = fragment.ID == c.serverID && f.Name == c.name && (f.Arguments == "" || !c.complete())
	case f.Name == c.name:
		continues = !c.complete() && (f.Arguments != "" || len(c.arguments) > 0)
	}
	if continues {
		return c
	}
	return nil
}

func (c *call) complete() bool {
	return bytes.HasSuffix(bytes.TrimSpace(c.arguments), []byte("}")) && json.Valid(c.arguments)
}

// extend adds a fragment to c, or to a new call if c is nil, and returns what
// is new about that call, if anything.
func (a *assembler) extend(c *call, fragment chat.CallDelta) (delta chat.CallDelta, ok bool) {
	if c == nil {
		if fragment.ID == "" && fragment.Function == (chat.FunctionCall{}) {
			return delta, false
		}
		a.room -= bytesPerPart
		if a.room < 0 {
			return delta, false
		}
		c = &call{index: len(a.calls), id: a.uniqueID(fragment.ID), serverIndex: fragment.Index}
		if len(fragment.ID) <= maxIDBytes {
			c.serverID = fragment.ID
		}
		c.part = &part{kind: chat.CallPart, call: c}
		a.calls, a.parts, a.open = append(a.calls, c), append(a.parts, c.part), nil
		delta.ID = c.id
	}
	a.setOpaque(c.part, fragment.Opaque)
	if c.name == "" {
		c.name = a.fit(fragment.Function.Name)
		delta.Function.Name = c.name
	}
	delta.Function.Arguments = a.fit(fragment.Function.Arguments)
	c.arguments = append(c.arguments, delta.Function.Arguments...)
	ok = delta != chat.CallDelta{}
	delta.Index = new(c.index)
	return delta, ok
}

func (a *assembler) uniqueID(id string) string {
	for id == "" || len(id) > maxIDBytes || a.usedIDs[id] {
		id = rand.Text()[:9] // Mistral's templates take nine letters and digits, and nothing else
	}
	a.usedIDs[id] = true
	return id
}

// finish gives an empty object to each call that ended with no arguments.
func (a *assembler) finish() {
	var last chat.Delta
	for _, c := range a.calls {
		if len(c.arguments) == 0 && !a.cut {
			c.arguments = []byte("{}")
			piece := chat.CallDelta{Index: new(c.index)}
			piece.Function.Arguments = "{}"
			last.Calls = append(last.Calls, piece)
		}
	}
	if len(last.Calls) > 0 {
		a.emit(last)
	}
}

func (a *assembler) reply() chat.Reply {
	r := chat.Reply{
		Message:          chat.Message{Role: chat.Assistant},
		FinishReason:     finishStop,
		Usage:            sanitizeUsage(a.usage),
		ReasoningRefused: a.reasoningRefused,
	}
	unseen := r.Usage.ReasoningTokens
	for _, p := range a.parts {
		next := chat.Part{Kind: p.kind, Text: p.text.String(), Opaque: p.opaque}
		if p.opaque != "" {
			next.Tokens, unseen = unseen, 0
		}
		if c := p.call; c != nil {
			next.CallID, next.Function = c.id, chat.FunctionCall{Name: c.name, Arguments: string(c.arguments)}
			r.FinishReason = finishCalls
		}
		r.Message.Parts = append(r.Message.Parts, next)
	}
	if r.Message.HasReasoning() {
		r.Message.Origin = a.origin
	}
	if a.cut {
		r.FinishReason = finishLength
	}
	return r
}
