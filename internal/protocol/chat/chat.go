// Package chat is what the agent, the gateway and the model providers share of a talk with
// a model: its messages, requests, costs and errors. A Message belongs to no protocol. Each
// protocol translates it, and the store has a form of its own for it.
package chat

import (
	"encoding/json"
	"time"
)

// Interjection stands for the model before a user message that the gateway adds. Some chat
// templates refuse one that follows a result or another user message.
const Interjection = "I have a new message."

// Request asks for one reply. It has no field that could multiply a call's
// cost, such as n: what is not named here does not pass the gateway.
type Request struct {
	Model          string
	Messages       []Message
	Tools          []Tool
	ToolChoice     json.RawMessage
	Temperature    *float64
	TopP           *float64
	Seed           *int64
	Stop           json.RawMessage
	ResponseFormat json.RawMessage
	MaxTokens      int
}

// Tool is a function that the model may call.
type Tool struct {
	Type     string   `json:"type"` // "function"
	Function Function `json:"function"`
}

// Function describes a Tool.
type Function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
}

// Reply is a model's whole answer.
type Reply struct {
	Message      Message
	FinishReason string // stop, tool_calls or length
	Usage        Usage  // zero if the server gave none

	Queued time.Duration // how long the request waited for a slot

	// Abandoned says that the call broke off while the model may have been at work, even if nothing had arrived.
	Abandoned bool

	// ReasoningRefused says that the server would not take back the reasoning in the
	// request, and answered only without it.
	ReasoningRefused bool
}

// CutOff reports whether r ended at a limit.
func (r Reply) CutOff() bool { return r.FinishReason == "length" }

// WholeCalls returns r's calls, less a last one whose arguments were cut off.
func (r Reply) WholeCalls() []ToolCall {
	calls := r.Message.Calls()
	if last := len(calls) - 1; last >= 0 && r.CutOff() && !json.Valid([]byte(calls[last].Function.Arguments)) {
		return calls[:last]
	}
	return calls
}

// Delta is a piece of a streamed Reply.
type Delta struct {
	Text, Reasoning string
	Calls           []CallDelta
}

// CallDelta is a piece of a call. The first has its ID.
type CallDelta struct {
	Index *int // among the reply's calls
	ToolCall
	Opaque string // as a Part's
}

// Usage is what a call cost. Whatever a server calls its counts, the details are parts of
// PromptTokens and CompletionTokens, and never come on top of them.
type Usage struct {
	PromptTokens     int  `json:"prompt_tokens"`
	CompletionTokens int  `json:"completion_tokens"`
	TotalTokens      int  `json:"total_tokens"`
	Estimated        bool `json:"estimated,omitempty"` // the server did not say

	PromptDetails     `json:"prompt_tokens_details,omitzero"`
	CompletionDetails `json:"completion_tokens_details,omitzero"`
}

// PromptDetails are parts of a prompt. No token is in both.
type PromptDetails struct {
	CachedTokens     int `json:"cached_tokens"`                // read from the server's cache
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"` // written to it, where that is billed
}

// CompletionDetails are parts of a reply.
type CompletionDetails struct {
	ReasoningTokens int `json:"reasoning_tokens"` // seen or not
}
