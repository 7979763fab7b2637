package model

import (
	"cmp"
	"encoding/json"
	"slices"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
)

// unsignedCall is what Gemini takes in place of a signature, for a call that it did not make.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

type openAIRequest struct {
	completions.Body
	MaxCompletionTokens int    `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string `json:"reasoning_effort,omitempty"`
}

// newOpenAIRequest always asks for a stream, in which a stall shows and a runaway reply can be stopped.
func newOpenAIRequest(req chat.Request, effort string, quirks []string) openAIRequest {
	req = withoutFields(req, quirks)
	req.Messages = alternateRoles(moveImagesAfterResults(req.Messages))
	wire := openAIRequest{Body: completions.NewBody(req), ReasoningEffort: effort}
	wire.Stream = true
	if !slices.Contains(quirks, "stream_options") {
		wire.StreamOptions = &completions.StreamOptions{IncludeUsage: true}
	}
	if slices.Contains(quirks, "max_tokens") {
		wire.MaxTokens, wire.MaxCompletionTokens = 0, req.MaxTokens
	}
	for i, m := range req.Messages {
		if m.Role == chat.Assistant {
			addReasoning(&wire.Messages[i], m, quirks)
		}
	}
	return wire
}

// moveImagesAfterResults has a user show the images of tools' results, since few servers take one from a tool.
func moveImagesAfterResults(messages []chat.Message) []chat.Message {
	moved := make([]chat.Message, 0, len(messages))
	var images []chat.Part
	for i, m := range messages {
		if m.Role == chat.ToolRole && m.Has(chat.ImagePart) {
			images = append(images, m.Without(chat.ResultPart).Parts...)
			m = m.Without(chat.ImagePart)
		}
		moved = append(moved, m)
		if len(images) > 0 && (i == len(messages)-1 || messages[i+1].Role != chat.ToolRole) {
			shown := chat.Message{Role: chat.User, Parts: images}.WithText("[The images of those results, in order.]")
			moved, images = append(moved, shown), nil
		}
	}
	return moved
}

// reasoningForm is how a chat completion's reasoning came, which is how it must go back. It is the
// reasoning part's Opaque, unless it is the usual reasoning_content.
type reasoningForm struct {
	Field   string           `json:"field,omitempty"`
	Details []map[string]any `json:"details,omitempty"`
}

// add takes a piece of a reply.
func (f *reasoningForm) add(piece completions.Message) {
	if piece.ReasoningField != completions.InReasoningContent {
		f.Field = cmp.Or(f.Field, piece.ReasoningField)
	}
	for _, detail := range piece.ReasoningDetails {
		if n := len(f.Details); n == 0 || !continueDetail(f.Details[n-1], detail) {
			f.Details = append(f.Details, detail)
		}
	}
}

// continueDetail joins the fragments in which OpenRouter streams one block, whose signature comes last.
func continueDetail(block, fragment map[string]any) bool {
	text := func(detail map[string]any, key string) string {
		value, _ := detail[key].(string)
		return value
	}
	index := func(detail map[string]any) float64 {
		value, _ := detail["index"].(float64)
		return value
	}
	key := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[text(block, "type")]
	if key == "" || text(fragment, "type") != text(block, "type") || index(fragment) != index(block) ||
		text(block, "signature") != "" {
		return false
	}
	joined := text(block, key) + text(fragment, key)
	for name, value := range fragment {
		if value != nil && value != "" {
			block[name] = value
		}
	}
	block[key] = joined
	return true
}

func (f *reasoningForm) opaque() string {
	if f.Field == "" && len(f.Details) == 0 {
		return ""
	}
	text, _ := json.Marshal(f) // it came from JSON
	return string(text)
}

// addReasoning gives wire the reasoning and the signatures of m, or what stands in for those that are demanded.
func addReasoning(wire *completions.Outgoing, m chat.Message, quirks []string) {
	var form struct {
		Field   string
		Details json.RawMessage
	}
	calls := wire.ToolCalls
	for _, p := range m.Parts {
		switch {
		case p.Kind == chat.ReasoningPart && p.Opaque != "":
			_ = json.Unmarshal([]byte(p.Opaque), &form) // reasoningForm wrote it
		case p.Kind == chat.CallPart:
			calls[0].Extra, calls = json.RawMessage(p.Opaque), calls[1:]
		}
	}
	switch thought := m.Reasoning(); {
	case slices.Contains(quirks, "reasoning"):
	case form.Details != nil:
		wire.ReasoningDetails = form.Details
	case form.Field == completions.InReasoning:
		wire.Reasoning = thought
	case form.Field == completions.InContent:
		thinking := completions.ContentPart{Type: "thinking", Thinking: completions.TextParts(thought)}
		wire.Content = append([]completions.ContentPart{thinking}, completions.TextParts(m.Text())...)
	default:
		wire.ReasoningContent = thought
	}
	if slices.Contains(quirks, needsReasoning) {
		wire.ReasoningContent = cmp.Or(m.Reasoning(), " ")
	}
	if slices.Contains(quirks, needsSignature) && len(wire.ToolCalls) > 0 && len(wire.ToolCalls[0].Extra) == 0 {
		wire.ToolCalls[0].Extra = json.RawMessage(unsignedCall)
	}
}
