package model

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

// openAI speaks the chat-completions protocol, to any server that has it.
type openAI struct {
	server   server
	cfg      config.Model
	quirks   quirks
	llamaCpp atomic.Bool
}

// path returns that of an endpoint, below the server's address.
func (o *openAI) path(endpoint string) string {
	if o.cfg.OwnVersion {
		return endpoint
	}
	return "/v1" + endpoint
}

// listedModel is an entry of /v1/models, with what servers add to it.
type listedModel struct {
	ID            string
	OwnedBy       string `json:"owned_by"`
	Root          string // vLLM: the weights behind an alias
	MaxModelLen   int    `json:"max_model_len"`  // vLLM
	ContextLength int    `json:"context_length"` // hosted routers
	Meta          struct {
		Parameters float64 `json:"n_params"` // llama.cpp
	}
	Architecture any // OpenRouter
	Capabilities any // Mistral
}

// sees reports whether m is listed as taking images. Servers give these fields other shapes too.
func (m listedModel) sees() bool {
	architecture, _ := m.Architecture.(map[string]any)
	inputs, _ := architecture["input_modalities"].([]any)
	capabilities, _ := m.Capabilities.(map[string]any)
	return slices.Contains(inputs, "image") || capabilities["vision"] == true
}

// engineOwners are what llama.cpp, vLLM and SGLang give as the owner of a model that they run.
var engineOwners = []string{"llamacpp", "vllm", "sglang"}

// tagged reports whether m is named as Ollama names every model.
func (m listedModel) tagged() bool { return strings.Contains(m.ID, ":") }

func (o *openAI) describe(ctx context.Context) (card, error) {
	var list struct{ Data []listedModel }
	if err := o.server.ask(ctx, o.path("/models"), nil, &list); err != nil && !unsupported(err) {
		return card{}, err
	}
	var entry listedModel
	if i := slices.IndexFunc(list.Data, func(m listedModel) bool { return m.ID == o.cfg.ModelName }); i >= 0 {
		entry = list.Data[i]
	} else if len(list.Data) > 0 && list.Data[0].OwnedBy == "vllm" {
		return card{}, rejected("the server has no model %q: set model_name to one that it serves, such as %q",
			o.cfg.ModelName, list.Data[0].ID)
	} else if len(list.Data) == 1 && slices.Contains(engineOwners, list.Data[0].OwnedBy) {
		entry = list.Data[0] // it answers to any name
	}

	c := card{
		Vendor: Vendor{
			Parameters:    cmp.Or(formatSize(entry.Meta.Parameters), sizeInName(entry.Root)),
			ContextWindow: cmp.Or(entry.MaxModelLen, entry.ContextLength),
		},
		engine:         slices.Contains(engineOwners, entry.OwnedBy),
		cachesSilently: entry.OwnedBy == "vllm" || entry.OwnedBy == "sglang",
	}
	if embeddingName.MatchString(baseName(entry.ID) + " " + baseName(entry.Root)) {
		c.Tasks = []string{taskEmbedding}
	}
	c.Tasks = withVision(c.Tasks, entry.sees() || o.cfg.AtOpenAI() || o.cfg.AtGemini())
	o.llamaCpp.Store(entry.OwnedBy == "llamacpp")
	switch {
	case o.llamaCpp.Load():
		return o.describeLlamaCpp(ctx, c)
	case !c.engine && o.cfg.Locality != config.Remote:
		return o.describeOllama(ctx, c, slices.ContainsFunc(list.Data, listedModel.tagged))
	}
	return c, nil
}

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// describeLlamaCpp adds the window of one slot, which is all that a request gets.
func (o *openAI) describeLlamaCpp(ctx context.Context, c card) (card, error) {
	var props struct {
		Path string `json:"model_path"`
		Slot struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
		Modalities struct{ Vision bool }
	}
	// The query is for a router, which would otherwise load the model to answer.
	err := o.server.ask(ctx, "/props?autoload=false&model="+url.QueryEscape(o.cfg.ModelName), nil, &props)
	if err != nil && !unsupported(err) {
		return card{}, err
	}
	c.ContextWindow = props.Slot.Window
	c.Tasks = withVision(c.Tasks, props.Modalities.Vision)
	c.Quantization = quantizationInName(baseName(props.Path))
	return c, nil
}

// describeOllama replaces c if the server turns out to be Ollama, whose /v1
// says nothing of its cloud or its window. Where that is likely, a passing
// failure must not count as proof that it is some other server.
func (o *openAI) describeOllama(ctx context.Context, c card, likely bool) (card, error) {
	held, err := o.server.ollamaList(ctx, ollamaHeld)
	if err != nil && (!answered(err) || likely && !unsupported(err)) {
		return card{}, err
	}
	entry := held.find(o.cfg.ModelName)
	if entry.Name == "" {
		return c, nil
	}
	shown, err := o.server.ollamaShow(ctx, entry.Name)
	if unsupported(err) { // a proxy may imitate the list alone
		c.cloud = entry.RemoteHost != ""
		return c, nil
	} else if err != nil {
		return card{}, err
	}
	shown.RemoteHost = cmp.Or(shown.RemoteHost, entry.RemoteHost)
	loaded, _ := o.server.ollamaList(ctx, ollamaLoaded) // the window has a default
	// This protocol cannot ask for a window, so until the model is loaded only
	// the smallest of Ollama's defaults is safe.
	running := loaded.find(entry.Name)
	window := leastKnown(running.ContextLength, shown.numCtx())
	return shown.card(o.server, running, cmp.Or(window, o.cfg.ContextSize, ollamaLeastWindow)), nil
}

func (o *openAI) complete(ctx context.Context, req chat.Request, _ int, out *assembler) error {
	if mode, tool := toolChoice(req); mode == chat.ChoiceRequired && tool == "" && o.llamaCpp.Load() {
		req.ToolChoice = nil // a model that had begun with text could not stop until its cap
	}
	possible := append(optionalFields(req), "max_tokens", "stream_options", needsReasoning, needsSignature)
	if slices.ContainsFunc(req.Messages, chat.Message.HasReasoning) {
		possible = append(possible, "reasoning")
	}
	var body io.ReadCloser
	err := o.quirks.try(possible, func(quirks []string) (err error) {
		body, err = o.server.prompt(ctx, o.path("/chat/completions"), newOpenAIRequest(req, o.cfg.ReasoningEffort, quirks))
		return err
	})
	if err != nil {
		return err
	}
	defer body.Close()
	reader := &openAIReader{server: o.server, out: out}
	if err := reader.read(body); err != nil {
		return err
	}
	if opaque := reader.form.opaque(); opaque != "" {
		out.sealReasoning(opaque)
	}
	if reader.filtered {
		return filtered()
	}
	return reader.refusal.err()
}
