package model

import (
	"encoding/json"
	"slices"

	"navrad/internal/protocol/chat"
)

// leastOutputTokens is the lowest cap that the Responses API takes.
const leastOutputTokens = 16

type responsesRequest struct {
	Model           string          `json:"model"`
	Input           []any           `json:"input"`
	Tools           []responsesTool `json:"tools,omitempty"`
	ToolChoice      any             `json:"tool_choice,omitempty"`
	Temperature     *float64        `json:"temperature,omitempty"`
	TopP            *float64        `json:"top_p,omitempty"`
	MaxOutputTokens int             `json:"max_output_tokens"`
	Include         []string        `json:"include,omitempty"`
	Stream          bool            `json:"stream"`
	Store           bool            `json:"store"` // by default the server keeps each conversation

	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning,omitzero"`
	Text struct {
		Format map[string]any `json:"format"`
	} `json:"text,omitzero"`
}

type responsesTool struct {
	Type string `json:"type"`
	chat.Function
	Strict bool `json:"strict"` // by default the server makes every argument required
}

// responsesItem is a message, a call or a result. Its itemMarks are the Opaque of the part that it became.
type responsesItem struct {
	Type string `json:"type"`
	itemMarks
	Role      string `json:"role,omitempty"`
	Status    string `json:"status,omitempty"`
	Content   any    `json:"content,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    any    `json:"output,omitempty"`
}

// itemMarks go back with an item. The ID ties it to the reasoning before it.
type itemMarks struct {
	ID    string `json:"id,omitempty"`
	Phase string `json:"phase,omitempty"`
}

func newResponsesRequest(req chat.Request, effort string, quirks []string) responsesRequest {
	req = withoutFields(req, quirks)
	wire := responsesRequest{
		Model: req.Model, Temperature: req.Temperature, TopP: req.TopP,
		MaxOutputTokens: max(req.MaxTokens, leastOutputTokens), Stream: true,
	}
	wire.Reasoning.Effort = effort
	wire.Text.Format = responsesFormat(req)
	if !slices.Contains(quirks, noEncryption) {
		wire.Include = []string{"reasoning.encrypted_content"}
	}
	for _, tool := range req.Tools {
		if len(tool.Function.Parameters) == 0 {
			tool.Function.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		wire.Tools = append(wire.Tools, responsesTool{Type: "function", Function: tool.Function})
	}
	if mode, tool := toolChoice(req); tool != "" {
		wire.ToolChoice = map[string]string{"type": "function", "name": tool}
	} else if mode != chat.ChoiceAuto {
		wire.ToolChoice = mode
	}
	for _, m := range req.Messages {
		wire.Input = append(wire.Input, responsesItems(m)...)
	}
	return wire
}

// responsesFormat is req's response_format with its schema's fields lifted out, or nil.
func responsesFormat(req chat.Request) map[string]any {
	var format struct {
		Type   string
		Fields map[string]any `json:"json_schema"`
	}
	if json.Unmarshal(req.ResponseFormat, &format) != nil || format.Type == "" {
		return nil
	}
	if format.Fields == nil {
		format.Fields = map[string]any{}
	}
	format.Fields["type"] = format.Type
	return format.Fields
}

func responsesItems(m chat.Message) (items []any) {
	switch m.Role {
	case chat.ToolRole:
		return []any{responsesItem{Type: "function_call_output", CallID: m.ResultID(), Output: responsesContent(m)}}
	case chat.Assistant:
	default:
		return []any{responsesItem{Type: "message", Role: m.Role, Content: responsesContent(m)}}
	}
	followed := 0 // reasoning is refused unless what it led to comes after it
	for _, p := range m.Parts {
		var item responsesItem
		switch {
		case p.Kind == chat.ReasoningPart && p.Opaque != "":
			items = append(items, json.RawMessage(p.Opaque))
			continue
		case p.Kind == chat.CallPart:
			item = responsesItem{
				Type: "function_call", CallID: p.CallID, Name: p.Function.Name, Arguments: p.Function.Arguments,
			}
		case p.Kind == chat.TextPart && p.Opaque != "":
			said := map[string]any{"type": "output_text", "text": p.Text, "annotations": []any{}}
			item = responsesItem{Type: "message", Role: m.Role, Status: "completed", Content: []any{said}}
		case p.Kind == chat.TextPart:
			item = responsesItem{Type: "message", Role: m.Role, Content: p.Text}
		default:
			continue
		}
		_ = json.Unmarshal([]byte(p.Opaque), &item.itemMarks) // another model's has none
		items = append(items, item)
		followed = len(items)
	}
	return items[:followed]
}

func responsesContent(m chat.Message) any {
	if !m.Has(chat.ImagePart) {
		return m.Text()
	}
	parts := []map[string]string{{"type": "input_text", "text": m.Text()}}
	for _, image := range m.Images() {
		parts = append(parts, map[string]string{"type": "input_image", "image_url": image.URL(), "detail": "auto"})
	}
	return parts
}
