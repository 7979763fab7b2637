package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// UnmarshalJSON also reads max_completion_tokens, the newer name of max_tokens.
func (r *Request) UnmarshalJSON(data []byte) error {
	type plain Request
	var wire struct {
		plain
		MaxCompletionTokens int `json:"max_completion_tokens"`
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*r = Request(wire.plain)
	r.MaxTokens = cmp.Or(r.MaxTokens, wire.MaxCompletionTokens)
	return nil
}

// UnmarshalJSON reads content as a string, null or a list of text parts, and
// reasoning under either of its names.
func (m *Message) UnmarshalJSON(data []byte) error {
	type plain Message
	var wire struct {
		plain
		Content   content `json:"content"`
		Reasoning string  `json:"reasoning"`
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*m = Message(wire.plain)
	m.Content = string(wire.Content)
	m.Reasoning = cmp.Or(m.Reasoning, wire.Reasoning)
	return nil
}

type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct{ Type, Text string }
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	var text strings.Builder
	for _, part := range parts {
		if part.Type != "text" {
			return fmt.Errorf("content of type %q is not supported: send text", part.Type)
		}
		text.WriteString(part.Text)
	}
	*c = content(text.String())
	return nil
}

// UnmarshalJSON reads arguments as JSON text in a string, or as the JSON itself.
func (f *FunctionCall) UnmarshalJSON(data []byte) error {
	var wire struct {
		Name      string
		Arguments json.RawMessage
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*f = FunctionCall{Name: wire.Name}
	if json.Unmarshal(wire.Arguments, &f.Arguments) != nil {
		f.Arguments = string(wire.Arguments)
	}
	return nil
}
