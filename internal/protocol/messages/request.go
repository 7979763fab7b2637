// Package messages is Anthropic's Messages protocol, as the gateway serves it.
package messages

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"navrad/internal/protocol/chat"
)

// request has the fields that have an effect. The others, such as mcp_servers, reach no model.
type request struct {
	System   blocks `json:"system"`
	Messages []struct {
		Role    string `json:"role"`
		Content blocks `json:"content"`
	} `json:"messages"`
	Tools []struct {
		Type        string          `json:"type"`
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Schema      json.RawMessage `json:"input_schema"`
	} `json:"tools"`
	ToolChoice struct {
		Type string `json:"type"`
		Name string `json:"name"`
	} `json:"tool_choice"`
	Thinking struct {
		Type string `json:"type"`
	} `json:"thinking"`
	OutputConfig struct {
		Format struct {
			Schema json.RawMessage `json:"schema"`
		} `json:"format"`
	} `json:"output_config"`
	MaxTokens   int      `json:"max_tokens"`
	Temperature *float64 `json:"temperature"`
	TopP        *float64 `json:"top_p"`
	Stop        []string `json:"stop_sequences"`
	Stream      bool     `json:"stream"`
}

// Read returns what the body of a request asks for, and the writer of its reply.
func Read(body []byte) (chat.Request, *Writer, error) {
	var wire request
	if err := chat.Unmarshal(body, &wire); err != nil {
		return chat.Request{}, nil, fmt.Errorf("the body is not a Messages request: %w", err)
	}
	req, err := wire.chat()
	thinks := wire.Thinking.Type != "" && wire.Thinking.Type != "disabled"
	return req, &Writer{id: "msg_" + rand.Text(), stream: wire.Stream, showsThinking: thinks}, err
}

func (r request) chat() (req chat.Request, err error) {
	req = chat.Request{MaxTokens: r.MaxTokens, Temperature: r.Temperature, TopP: r.TopP}
	if len(r.Stop) > 0 {
		req.Stop, _ = json.Marshal(r.Stop) // they are strings
	}
	if schema := r.OutputConfig.Format.Schema; isObject(string(schema)) {
		req.ResponseFormat = chat.SchemaFormat("answer", schema, false)
	}
	for i := range r.System {
		r.System[i].Text = withoutBillingHeader(r.System[i].Text)
	}
	req.Messages, err = r.System.appendTo(nil, chat.System)
	if err != nil {
		return req, err
	}
	instructions := len(req.Messages)
	for _, m := range r.Messages {
		switch m.Role {
		case chat.Assistant:
			req.Messages = m.Content.appendReply(req.Messages)
		case chat.User, chat.System:
			req.Messages, err = m.Content.appendTo(req.Messages, m.Role)
		default:
			err = fmt.Errorf("a message has the role %.40q: send user, assistant or system", m.Role)
		}
		if err != nil {
			return req, err
		}
	}
	if len(req.Messages) == instructions {
		return req, errors.New("messages is empty: send at least one that has content")
	}
	err = req.SetTools(r.offer())
	return req, err
}

// withoutBillingHeader drops the line with which Claude Code starts its system prompt.
// It differs from request to request, so no server could reuse anything after it.
func withoutBillingHeader(text string) string {
	if strings.HasPrefix(text, "x-anthropic-billing-header:") {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (r request) offer() (offer chat.Offer) {
	for _, tool := range r.Tools {
		if tool.Type == "" || tool.Type == "custom" {
			f := chat.Function{Name: tool.Name, Description: tool.Description, Parameters: tool.Schema}
			offer.Functions = append(offer.Functions, f)
		} else {
			offer.Others = append(offer.Others, tool.Type)
		}
	}
	switch r.ToolChoice.Type {
	case "any":
		offer.Mode = chat.ChoiceRequired
	case "none":
		offer.Mode = chat.ChoiceNone
	case "tool":
		offer.Forced = r.ToolChoice.Name
	}
	return offer
}

func isObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && json.Valid([]byte(text))
}
