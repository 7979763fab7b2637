package completions

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"navrad/internal/protocol/chat"
)

// UnmarshalJSON also reads max_completion_tokens, the newer name of max_tokens.
// It checks data itself, and is several times faster when called directly.
func (r *Request) UnmarshalJSON(data []byte) (err error) {
	var wire struct {
		Options
		Messages            []wireMessage `json:"messages"`
		MaxCompletionTokens int           `json:"max_completion_tokens"`
	}
	if err := chat.Unmarshal(data, &wire); err != nil {
		return err
	}
	*r = Request{Options: wire.Options}
	r.MaxTokens = cmp.Or(r.MaxTokens, wire.MaxCompletionTokens)
	if wire.Messages != nil {
		r.Messages = make([]Message, len(wire.Messages))
	}
	for i, sent := range wire.Messages {
		r.Messages[i], err = sent.message()
		if err != nil {
			return err
		}
	}
	return nil
}

// UnmarshalJSON reads content as a string, null or a list of parts, and
// reasoning under any of its names.
func (m *Message) UnmarshalJSON(data []byte) (err error) {
	var wire wireMessage
	err = chat.Unmarshal(data, &wire)
	if err == nil {
		*m, err = wire.message()
	}
	return err
}

type plainMessage Message

type wireMessage struct {
	plainMessage
	Content   any              `json:"content"`
	Refusal   string           `json:"refusal"` // OpenAI's, in place of content
	Reasoning string           `json:"reasoning"`
	Details   []map[string]any `json:"reasoning_details"`
}

func (w wireMessage) message() (m Message, err error) {
	m = Message(w.plainMessage)
	m.ReasoningDetails = w.Details
	switch {
	case w.Reasoning != "": // a vLLM that sends both names reads only this one
		m.Reasoning, m.ReasoningField = w.Reasoning, InReasoning
	case m.Reasoning != "":
		m.ReasoningField = InReasoningContent
	}
	switch content := w.Content.(type) {
	case nil:
	case string:
		m.Content = content
	case []any:
		err = m.readParts(content)
	default:
		err = errors.New("content must be a string or a list of parts")
	}
	m.Refusal = w.Refusal
	return m, err
}

func (m *Message) readParts(parts []any) error {
	var said, thought strings.Builder
	for _, part := range parts {
		fields, _ := part.(map[string]any)
		switch kind, _ := fields["type"].(string); kind {
		case "text":
			text, ok := fields["text"].(string)
			if !ok && fields["text"] != nil {
				return errors.New("the text of a part must be a string")
			}
			said.WriteString(text)
		case "thinking":
			pieces, _ := fields["thinking"].([]any)
			for _, piece := range pieces {
				fields, _ := piece.(map[string]any)
				text, _ := fields["text"].(string)
				thought.WriteString(text)
			}
		case "image_url":
			address, _ := fields["image_url"].(map[string]any)
			url, _ := address["url"].(string)
			image, err := chat.ParseImage(url)
			if err != nil {
				return err
			}
			m.Images = append(m.Images, image)
		case "file":
			if file, _ := fields["file"].(map[string]any); file["file_data"] == nil {
				return chat.ErrNotInline
			}
			said.WriteString(chat.FileNote)
		case "input_audio":
			said.WriteString(chat.FileNote)
		default:
			return fmt.Errorf("content of type %.40q is not supported: send text or image_url", kind)
		}
	}
	m.Content = said.String()
	if thought.Len() > 0 {
		m.Reasoning, m.ReasoningField = thought.String(), InContent
	}
	return nil
}

// UnmarshalJSON reads arguments as JSON text in a string, or as the JSON itself.
func (f *FunctionCall) UnmarshalJSON(data []byte) error {
	var wire struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
	}
	if err := chat.Unmarshal(data, &wire); err != nil {
		return err
	}
	*f = FunctionCall{Name: wire.Name}
	if chat.Unmarshal(wire.Arguments, &f.Arguments) != nil {
		f.Arguments = string(wire.Arguments)
	}
	return nil
}
