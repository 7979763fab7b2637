package responses

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"navrad/internal/protocol/chat"
)

// item is the union of the kinds of input that are read.
type item struct {
	Type      string         `json:"type"`
	Role      string         `json:"role"`
	Content   parts          `json:"content"`
	CallID    string         `json:"call_id"`
	Name      string         `json:"name"`
	Namespace string         `json:"namespace"`
	Arguments jsontext.Value `json:"arguments"` // JSON text in a string, but for a search an object
	Input     any            `json:"input"`     // of a custom tool
	Output    parts          `json:"output"`
	Execution string         `json:"execution"`
	Tools     []tool         `json:"tools"`
}

// items is a request's input, which may be sent as a string.
type items []item

func (list *items) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '"' {
		*list = items{{Role: chat.User}}
		return json.UnmarshalDecode(dec, &(*list)[0].Content)
	}
	return json.UnmarshalDecode(dec, (*[]item)(list))
}

// messages translates the input, and adds to tools those that it brings. It skips the kinds
// that it does not know, and reasoning, which nothing shows to be a model's own.
func (list items) messages(tools *toolbox) (messages []chat.Message, err error) {
	for _, it := range list {
		var content chat.Content
		switch it.Type {
		case "", "message":
			messages, err = it.appendMessage(messages)
		case "agent_message": // from another of the client's agents
			content, err = it.Content.gather()
			messages = content.AppendTo(messages, chat.User)
		case "function_call", "custom_tool_call", "tool_search_call":
			if it.Execution != "server" {
				messages = appendReply(messages, chat.NewMessage(chat.Assistant, "", it.call(tools)))
			}
		case "function_call_output", "custom_tool_call_output":
			content, err = it.Output.gather()
			if it.CallID == "" {
				messages = content.AppendTo(messages, chat.User)
			} else {
				messages = append(messages, chat.NewResult(it.CallID, content.Text(), content.Images...))
			}
		case "tool_search_output":
			found := describeFound(tools.add("", it.Tools))
			if it.Execution != "server" {
				messages = append(messages, chat.NewResult(it.CallID, found))
			}
		case "additional_tools":
			tools.add("", it.Tools)
		case "item_reference":
			err = errStored("an item_reference")
		}
		if err != nil {
			return nil, err
		}
	}
	return messages, nil
}

func (it item) appendMessage(messages []chat.Message) ([]chat.Message, error) {
	content, err := it.Content.gather()
	switch it.Role {
	case chat.User, chat.System:
		return content.AppendTo(messages, it.Role), err
	case "developer":
		return content.AppendTo(messages, chat.System), err
	case chat.Assistant:
		return appendReply(messages, chat.NewMessage(chat.Assistant, content.Text())), err
	}
	return nil, fmt.Errorf("a message has the role %.40q: send user, assistant, system or developer", it.Role)
}

// appendReply joins the items of one reply into one message again.
func appendReply(messages []chat.Message, more chat.Message) []chat.Message {
	if last := len(messages) - 1; last >= 0 && messages[last].Role == chat.Assistant {
		messages[last].Parts = append(messages[last].Parts, more.Parts...)
	} else if len(more.Parts) > 0 {
		messages = append(messages, more)
	}
	return messages
}

func (it item) call(tools *toolbox) chat.ToolCall {
	called := toolRef{kind: functionTool, namespace: it.Namespace, name: it.Name}
	var arguments string
	if chat.Unmarshal(it.Arguments, &arguments) != nil {
		arguments = string(it.Arguments)
	}
	switch it.Type {
	case "custom_tool_call":
		called.kind, arguments = customTool, wrapInput(it.Input)
	case "tool_search_call":
		called = toolRef{kind: searchTool, name: searchTool}
	}
	f := chat.FunctionCall{Name: tools.nameOf(called), Arguments: cmp.Or(arguments, "{}")}
	return chat.ToolCall{ID: it.CallID, Function: f}
}

type part struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL string `json:"image_url"`
	FileData string `json:"file_data"`
}

// parts is content, which may be sent as a string.
type parts []part

// UnmarshalJSONFrom skips an object, which only the kinds of item that are not read have.
func (list *parts) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch dec.PeekKind() {
	case '"':
		*list = parts{{}}
		return json.UnmarshalDecode(dec, &(*list)[0].Text)
	case '{':
		return dec.SkipValue()
	}
	return json.UnmarshalDecode(dec, (*[]part)(list))
}

func (list parts) gather() (c chat.Content, err error) {
	for _, p := range list {
		switch p.Type {
		case "input_image":
			image, err := chat.ParseImage(p.ImageURL)
			if err != nil {
				return c, err
			}
			c.Images = append(c.Images, image)
		case "input_file":
			if p.FileData == "" {
				return c, chat.ErrNotInline
			}
			c.AddText(chat.FileNote)
		default:
			c.AddText(p.Text + p.Refusal)
		}
	}
	return c, nil
}
