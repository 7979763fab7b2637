package messages

import (
	"cmp"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"navrad/internal/protocol/chat"
)

// block is the union of the kinds of content that are read.
type block struct {
	Type     string         `json:"type"`
	Text     string         `json:"text"`
	Source   source         `json:"source"` // of an image or a document
	ID       string         `json:"id"`
	Name     string         `json:"name"`
	Input    jsontext.Value `json:"input"`
	CallID   string         `json:"tool_use_id"`
	Content  blocks         `json:"content"`
	IsError  bool           `json:"is_error"`
	ToolName string         `json:"tool_name"`
}

// blocks is content, which may be sent as a string.
type blocks []block

// UnmarshalJSONFrom takes a lone block too, as the results of some tools have.
func (b *blocks) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch dec.PeekKind() {
	case '"':
		*b = blocks{{Type: "text"}}
		return json.UnmarshalDecode(dec, &(*b)[0].Text)
	case '{':
		*b = blocks{{}}
		return json.UnmarshalDecode(dec, &(*b)[0])
	}
	return json.UnmarshalDecode(dec, (*[]block)(b))
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
	Content   blocks `json:"content"`
}

// UnmarshalJSONFrom skips the source of a search result, which is only a name.
func (s *source) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '{' {
		return dec.SkipValue()
	}
	type plain source
	return json.UnmarshalDecode(dec, (*plain)(s))
}

// appendReply adds what a model said. It leaves out thinking, which nothing shows to be the model's own.
func (b blocks) appendReply(messages []chat.Message) []chat.Message {
	var said strings.Builder
	var calls []chat.ToolCall
	for _, block := range b {
		switch block.Type {
		case "text":
			said.WriteString(block.Text)
		case "tool_use":
			f := chat.FunctionCall{Name: block.Name, Arguments: cmp.Or(string(block.Input), "{}")}
			calls = append(calls, chat.ToolCall{ID: block.ID, Function: f})
		}
	}
	if said.Len() == 0 && len(calls) == 0 {
		return messages
	}
	return append(messages, chat.NewMessage(chat.Assistant, said.String(), calls...))
}

// appendTo adds a message for each result in b, and then one for the rest.
func (b blocks) appendTo(messages []chat.Message, role string) ([]chat.Message, error) {
	before := len(messages)
	for _, block := range b {
		if block.Type != "tool_result" {
			continue
		}
		var result chat.Content
		if err := block.Content.gather(&result); err != nil {
			return nil, err
		}
		text := result.Text()
		if block.IsError { // the other protocols have no flag for it
			text = "Error: " + strings.TrimPrefix(text, "Error: ")
		}
		messages = append(messages, chat.NewResult(block.CallID, text, result.Images...))
	}
	var rest chat.Content
	err := b.gather(&rest)
	if len(messages) > before && onlyReminds(rest) {
		role = chat.System
	}
	return rest.AppendTo(messages, role), err
}

// onlyReminds reports whether c is Claude Code's own note beside some results, and not a turn of the user's.
func onlyReminds(c chat.Content) bool {
	for _, text := range c.Texts {
		if !strings.HasPrefix(text, "<system-reminder>") {
			return false
		}
	}
	return len(c.Images) == 0
}

// gather adds b's text and images to c. It skips the kinds that it does not know.
func (b blocks) gather(c *chat.Content) (err error) {
	for _, block := range b {
		switch block.Type {
		case "text":
			c.AddText(block.Text)
		case "tool_reference":
			c.AddText("The tool " + block.ToolName + " is available.")
		case "search_result":
			err = block.Content.gather(c)
		case "image":
			err = block.Source.gatherImage(c)
		case "document":
			err = block.Source.gatherDocument(c)
		case "":
			err = errors.New("a block of content has no type: give one, such as text")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s source) gatherImage(c *chat.Content) error {
	if s.Type != "base64" {
		return chat.ErrNotInline
	}
	image, err := chat.NewImage(s.MediaType, s.Data)
	c.Images = append(c.Images, image)
	return err
}

func (s source) gatherDocument(c *chat.Content) error {
	switch s.Type {
	case "text":
		c.AddText(s.Data)
	case "content":
		return s.Content.gather(c)
	case "base64":
		c.AddText(chat.FileNote)
	default:
		return chat.ErrNotInline
	}
	return nil
}
