// Package chattest shows requests and streams briefly, for the tests of the protocols.
package chattest

import (
	"encoding/json"
	"strconv"
	"strings"

	"navrad/internal/protocol/chat"
)

// Outline has a line for each message: its role, its text, and its calls, result and images.
func Outline(messages []chat.Message) string {
	var lines []string
	for _, m := range messages {
		words := []string{strings.TrimSpace(m.Role + " " + m.ResultID()), strconv.Quote(m.Text() + m.Reasoning())}
		for _, call := range m.Calls() {
			words = append(words, call.ID+"="+call.Function.Name+call.Function.Arguments)
		}
		lines = append(lines, strings.Join(words, " ")+strings.Repeat(" image", len(m.Images())))
	}
	return strings.Join(lines, "\n")
}

// ToolNames returns those of req's tools.
func ToolNames(req chat.Request) string {
	var names []string
	for _, tool := range req.Tools {
		names = append(names, tool.Function.Name)
	}
	return strings.Join(names, " ")
}

// JSON returns v as a client would get it.
func JSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Call returns a call of a tool.
func Call(id, name, arguments string) chat.ToolCall {
	return chat.ToolCall{ID: id, Function: chat.FunctionCall{Name: name, Arguments: arguments}}
}
