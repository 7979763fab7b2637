// Package responses is OpenAI's Responses protocol, as the gateway serves it. It stores
// nothing, so each request holds its whole conversation.
package responses

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"navrad/internal/protocol/chat"
)

// request has the fields that have an effect. The others reach no model.
type request struct {
	Instructions string          `json:"instructions"`
	Input        items           `json:"input"`
	Tools        []tool          `json:"tools"`
	ToolChoice   json.RawMessage `json:"tool_choice"`
	Text         struct {
		Format struct {
			Type   string          `json:"type"`
			Name   string          `json:"name"`
			Schema json.RawMessage `json:"schema"`
			Strict bool            `json:"strict"`
		} `json:"format"`
	} `json:"text"`
	MaxTokens   int      `json:"max_output_tokens"`
	Temperature *float64 `json:"temperature"`
	TopP        *float64 `json:"top_p"`
	Stream      bool     `json:"stream"`

	// These are refused.
	Previous     string `json:"previous_response_id"`
	Conversation any    `json:"conversation"`
	Prompt       any    `json:"prompt"`
	Background   bool   `json:"background"`
}

// Read returns what the body of a request asks for, and the writer of its reply.
func Read(body []byte) (chat.Request, *Writer, error) {
	var wire request
	if err := chat.Unmarshal(body, &wire); err != nil {
		return chat.Request{}, nil, fmt.Errorf("the body is not a Responses request: %w", err)
	}
	tools := newToolbox()
	req, err := wire.chat(tools)
	return req, &Writer{id: rand.Text(), created: time.Now().Unix(), stream: wire.Stream, tools: tools.byName}, err
}

func errStored(what string) error {
	return fmt.Errorf("%s needs a server that stores responses, and navrad stores none: "+
		"leave it out, and send the whole conversation as input", what)
}

func (r request) chat(tools *toolbox) (req chat.Request, err error) {
	switch {
	case r.Previous != "":
		return req, errStored("previous_response_id")
	case r.Conversation != nil:
		return req, errStored("conversation")
	case r.Prompt != nil:
		return req, errStored("prompt")
	case r.Background:
		return req, errStored("background")
	}
	req = chat.Request{MaxTokens: r.MaxTokens, Temperature: r.Temperature, TopP: r.TopP}
	switch format := r.Text.Format; format.Type {
	case "json_schema":
		req.ResponseFormat = chat.SchemaFormat(cmp.Or(format.Name, "answer"), format.Schema, format.Strict)
	case "json_object":
		req.ResponseFormat = json.RawMessage(`{"type":"json_object"}`)
	}
	tools.add("", r.Tools)
	req.Messages, err = r.Input.messages(tools)
	if err != nil {
		return req, err
	}
	if len(req.Messages) == 0 {
		return req, errors.New("input is empty: send at least one message that has content")
	}
	if r.Instructions != "" {
		req.Messages = append([]chat.Message{chat.NewMessage(chat.System, r.Instructions)}, req.Messages...)
	}
	tools.choose(r.ToolChoice)
	err = req.SetTools(tools.offer)
	return req, err
}
