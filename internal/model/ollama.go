package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
)

// ollama speaks Ollama's own /api/chat. Its /v1 can neither set the window nor
// stop it from silently dropping the start of a long conversation.
type ollama struct {
	server server
	cfg    config.Model
}

type ollamaRequest struct {
	Model    string          `json:"model"`
	Messages []ollamaMessage `json:"messages"`
	Tools    []chat.Tool     `json:"tools,omitempty"`
	Format   any             `json:"format,omitempty"`
	Think    any             `json:"think,omitempty"`
	Options  ollamaOptions   `json:"options"`
	Stream   bool            `json:"stream"`

	// Both default to true, and must be sent as false.
	Truncate bool `json:"truncate"`
	Shift    bool `json:"shift"`
}

type ollamaOptions struct {
	NumCtx      int      `json:"num_ctx,omitempty"`
	NumPredict  int      `json:"num_predict"`
	Temperature *float64 `json:"temperature,omitempty"`
	TopP        *float64 `json:"top_p,omitempty"`
	Seed        *int64   `json:"seed,omitempty"`
	Stop        []string `json:"stop,omitempty"`
}

type ollamaMessage struct {
	Role       string       `json:"role"`
	Content    string       `json:"content"`
	Thinking   string       `json:"thinking,omitempty"`
	Images     []string     `json:"images,omitempty"`
	ToolCalls  []ollamaCall `json:"tool_calls,omitempty"`
	ToolName   string       `json:"tool_name,omitempty"`
	ToolCallID string       `json:"tool_call_id,omitempty"`
}

type ollamaCall struct {
	ID       string `json:"id,omitempty"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

func (o *ollama) describe(ctx context.Context) (card, error) {
	shown, err := o.server.ollamaShow(ctx, o.cfg.ModelName)
	if err != nil {
		return card{}, err
	}
	if cloudName(o.cfg.ModelName) { // the cloud itself answered, and names no remote
		shown.RemoteModel = o.cfg.ModelName
	}
	loaded, _ := o.server.ollamaList(ctx, ollamaLoaded) // the window has a default
	running := loaded.find(o.cfg.ModelName)
	return shown.card(o.server, running, shown.windowToAsk(o.cfg.ContextSize, running.ContextLength)), nil
}

func (o *ollama) complete(ctx context.Context, req chat.Request, window int, out *assembler) error {
	wire := newOllamaRequest(req, window)
	if effort := o.cfg.ReasoningEffort; effort == "none" {
		wire.Think = false
	} else if effort != "" {
		wire.Think = effort
	}
	body, err := o.server.prompt(ctx, "/api/chat", wire)
	if err != nil {
		return err
	}
	defer body.Close()

	lines := newLineScanner(body)
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		done, err := o.readChunk(lines.Bytes(), out)
		if err != nil {
			return err
		}
		if done {
			drain(body, out)
			return nil
		}
	}
	return cmp.Or(lines.Err(), error(endedEarly()))
}

func (o *ollama) readChunk(data []byte, out *assembler) (done bool, err error) {
	var chunk struct {
		Error   any
		Message struct {
			Content   string
			Thinking  string
			ToolCalls []completions.ToolCall `json:"tool_calls"`
		}
		Done       bool
		DoneReason string `json:"done_reason"`
		Prompt     int    `json:"prompt_eval_count"`
		Cached     int    `json:"prompt_eval_cached_count"`
		Completion int    `json:"eval_count"`
	}
	if json.Unmarshal(data, &chunk) != nil {
		return false, malformed()
	}
	if chunk.Error != nil {
		return false, o.server.embedded(data)
	}
	if chunk.Done {
		out.usage = chat.Usage{PromptTokens: chunk.Prompt, CompletionTokens: chunk.Completion}
		out.usage.CachedTokens = chunk.Cached
		out.cut = chunk.DoneReason == finishLength
	}
	m := completions.Message{Content: chunk.Message.Content, Reasoning: chunk.Message.Thinking}
	m.ToolCalls = chunk.Message.ToolCalls
	return chunk.Done, out.addWhole(m.Delta())
}

func newOllamaRequest(req chat.Request, window int) ollamaRequest {
	wire := ollamaRequest{Model: req.Model, Stream: true, Options: ollamaOptions{
		NumCtx:      window,
		NumPredict:  req.MaxTokens,
		Temperature: req.Temperature,
		TopP:        req.TopP,
		Seed:        req.Seed,
		Stop:        stopSequences(req),
	}}
	// Ollama has no tool_choice, but cannot call a tool that it is not shown.
	mode, only := toolChoice(req)
	for _, tool := range req.Tools {
		if mode != chat.ChoiceNone && (only == "" || only == tool.Function.Name) {
			wire.Tools = append(wire.Tools, tool)
		}
	}
	if wantsJSON, schema := responseFormat(req); schema != nil {
		wire.Format = schema
	} else if wantsJSON {
		wire.Format = "json"
	}

	toolOf := map[string]string{}
	for _, m := range alternateRoles(req.Messages) {
		next := ollamaMessage{Role: m.Role, Content: m.Text(), Thinking: m.Reasoning()}
		if m.Role == chat.ToolRole {
			next.ToolCallID, next.ToolName = m.ResultID(), toolOf[m.ResultID()]
		}
		for _, image := range m.Images() {
			next.Images = append(next.Images, image.Base64)
		}
		for _, call := range m.Calls() {
			toolOf[call.ID] = call.Function.Name
			c := ollamaCall{ID: call.ID}
			c.Function.Name = call.Function.Name
			c.Function.Arguments = argumentsObject(call.Function)
			next.ToolCalls = append(next.ToolCalls, c)
		}
		wire.Messages = append(wire.Messages, next)
	}
	return wire
}
