package model

import (
	"cmp"
	"encoding/json"
	"strings"

	"navrad/internal/protocol/chat"
)

// toolChoice returns the mode of req's tool_choice and the tool it names, if any.
func toolChoice(req chat.Request) (mode, tool string) {
	var named struct{ Function struct{ Name string } }
	if json.Unmarshal(req.ToolChoice, &named) == nil && named.Function.Name != "" {
		return chat.ChoiceRequired, named.Function.Name
	}
	_ = json.Unmarshal(req.ToolChoice, &mode) // absent means auto
	return cmp.Or(mode, chat.ChoiceAuto), ""
}

// stopSequences reads req's stop, which is a string or a list.
func stopSequences(req chat.Request) (stops []string) {
	var one string
	if json.Unmarshal(req.Stop, &one) == nil && one != "" {
		return []string{one}
	}
	_ = json.Unmarshal(req.Stop, &stops) // absent means none
	return stops
}

// responseFormat reports whether req asks for JSON, and with which schema.
func responseFormat(req chat.Request) (wantsJSON bool, schema map[string]any) {
	var format struct {
		Type       string
		JSONSchema struct{ Schema map[string]any } `json:"json_schema"`
	}
	_ = json.Unmarshal(req.ResponseFormat, &format) // absent means text
	return strings.HasPrefix(format.Type, "json_"), format.JSONSchema.Schema
}

// argumentsObject returns a past call's arguments for a protocol that takes
// only an object. A call that was malformed has already been told so.
func argumentsObject(call chat.FunctionCall) json.RawMessage {
	arguments := strings.TrimSpace(call.Arguments)
	if strings.HasPrefix(arguments, "{") && json.Valid([]byte(arguments)) {
		return json.RawMessage(arguments)
	}
	return json.RawMessage("{}")
}

// withEach returns req with each of its messages changed.
func withEach(req chat.Request, change func(chat.Message) chat.Message) chat.Request {
	changed := make([]chat.Message, len(req.Messages))
	for i, m := range req.Messages {
		changed[i] = change(m)
	}
	req.Messages = changed
	return req
}

func withoutImages(req chat.Request, note string) chat.Request {
	return withEach(req, func(m chat.Message) chat.Message { return m.WithoutImages(note) })
}
