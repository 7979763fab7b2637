package model

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"navrad/internal/protocol/chat"
)

// claudeParams translates a request, but for the fields that not every model takes.
func claudeParams(req chat.Request) (anthropic.MessageNewParams, error) {
	p := anthropic.MessageNewParams{
		Model:         req.Model,
		MaxTokens:     int64(req.MaxTokens),
		StopSequences: stopSequences(req),
	}
	var turns []claudeTurn
	for _, m := range req.Messages {
		if m.Role == chat.System && len(turns) > 0 { // to move it to the start would void the cache of all before it
			m.Role = chat.User
		}
		switch m.Role {
		case chat.System:
			if strings.TrimSpace(m.Text()) != "" {
				p.System = append(p.System, anthropic.TextBlockParam{Text: m.Text()})
			}
		case chat.User, chat.Assistant, chat.ToolRole:
			turns = appendTurn(turns, claudeTurn{m.Role == chat.Assistant, claudeBlocks(m, len(req.Tools) > 0)})
		default:
			return p, invalid("a message's role must be system, user, assistant or tool")
		}
	}
	if len(turns) == 0 {
		return p, invalid("Claude needs a user message that has text")
	}
	if wantsJSON, schema := responseFormat(req); schema != nil {
		p.OutputConfig.Format.Schema = schema
	} else if wantsJSON {
		p.System = append(p.System, anthropic.TextBlockParam{Text: "Answer with one JSON object and nothing else."})
	}
	if err := addClaudeTools(&p, req); err != nil {
		return p, err
	}
	markForCache(&p, turns)
	for _, t := range turns {
		if t.assistant {
			p.Messages = append(p.Messages, anthropic.NewAssistantMessage(t.blocks...))
		} else {
			p.Messages = append(p.Messages, anthropic.NewUserMessage(t.blocks...))
		}
	}
	return p, nil
}

type claudeTurn struct {
	assistant bool
	blocks    []anthropic.ContentBlockParamUnion
}

// appendTurn joins t to the last turn if that is the same speaker's, since all
// the results of one turn's calls must come in the next.
func appendTurn(turns []claudeTurn, t claudeTurn) []claudeTurn {
	if last := len(turns) - 1; last >= 0 && turns[last].assistant == t.assistant {
		turns[last].blocks = append(turns[last].blocks, t.blocks...)
	} else if len(t.blocks) > 0 {
		turns = append(turns, t)
	}
	return turns
}

// claudeBlocks leaves out blank text, which the API refuses. Calls and results
// become text in a request with no tools, where their blocks have no meaning.
func claudeBlocks(m chat.Message, hasTools bool) (blocks []anthropic.ContentBlockParamUnion) {
	if m.Role == chat.ToolRole && hasTools {
		return append(blocks, claudeResult(m))
	}
	for _, p := range m.Parts {
		f := p.Function
		var seal claudeSeal
		switch {
		case p.Kind == chat.TextPart && strings.TrimSpace(p.Text) != "":
			blocks = append(blocks, anthropic.NewTextBlock(p.Text))
		case p.Kind == chat.ResultPart:
			blocks = append(blocks, anthropic.NewTextBlock("[tool result]\n"+p.Text))
		case p.Kind == chat.ImagePart:
			blocks = append(blocks, anthropic.NewImageBlockBase64(p.Image.MediaType, p.Image.Base64))
		case p.Kind == chat.CallPart && hasTools:
			blocks = append(blocks, anthropic.NewToolUseBlock(claudeID(p.CallID), argumentsObject(f), f.Name))
		case p.Kind == chat.CallPart:
			blocks = append(blocks, anthropic.NewTextBlock(fmt.Sprintf("[called %s with %s]", f.Name, f.Arguments)))
		case p.Kind != chat.ReasoningPart || json.Unmarshal([]byte(p.Opaque), &seal) != nil:
		case seal.Data != "":
			blocks = append(blocks, anthropic.NewRedactedThinkingBlock(seal.Data))
		default:
			blocks = append(blocks, anthropic.NewThinkingBlock(seal.Signature, p.Text))
		}
	}
	return blocks
}

func claudeResult(m chat.Message) anthropic.ContentBlockParamUnion {
	type content = anthropic.ToolResultBlockParamContentUnion
	result := &anthropic.ToolResultBlockParam{ToolUseID: claudeID(m.ResultID())}
	if strings.TrimSpace(m.Text()) != "" {
		result.Content = []content{{OfText: &anthropic.TextBlockParam{Text: m.Text()}}}
	}
	for _, image := range m.Images() {
		block := anthropic.NewImageBlockBase64(image.MediaType, image.Base64)
		result.Content = append(result.Content, content{OfImage: block.OfImage})
	}
	return anthropic.ContentBlockParamUnion{OfToolResult: result}
}

var validClaudeID = regexp.MustCompile(`^[\w-]+$`)

// claudeID replaces an id of another model's making that Claude would refuse.
func claudeID(id string) string {
	if validClaudeID.MatchString(id) {
		return id
	}
	return fmt.Sprintf("call_%.12x", sha256.Sum256([]byte(id)))
}

func addClaudeTools(p *anthropic.MessageNewParams, req chat.Request) error {
	for _, tool := range req.Tools {
		f := tool.Function
		// Raw values keep the order of properties, which guides a model.
		var schema map[string]json.RawMessage
		if len(f.Parameters) > 0 && json.Unmarshal(f.Parameters, &schema) != nil {
			return invalid("the parameters of a tool must be a JSON Schema object")
		}
		if schema == nil {
			schema = map[string]json.RawMessage{}
		}
		schema["type"] = json.RawMessage(`"object"`)
		t := &anthropic.ToolParam{Name: f.Name, InputSchema: param.Override[anthropic.ToolInputSchemaParam](schema)}
		if f.Description != "" {
			t.Description = anthropic.String(f.Description)
		}
		p.Tools = append(p.Tools, anthropic.ToolUnionParam{OfTool: t})
	}
	mode, tool := toolChoice(req)
	switch {
	case len(p.Tools) == 0:
	case tool != "":
		p.ToolChoice = anthropic.ToolChoiceParamOfTool(tool)
	case mode == chat.ChoiceRequired:
		p.ToolChoice.OfAny = &anthropic.ToolChoiceAnyParam{}
	case mode == chat.ChoiceNone:
		p.ToolChoice.OfNone = new(anthropic.NewToolChoiceNoneParam())
	}
	return nil
}

// markForCache uses the four breakpoints that a request may have: after the
// tools, which teammates share; after the system prompt; where the last
// request ended, to read the cache; and at the end, to write it.
func markForCache(p *anthropic.MessageNewParams, turns []claudeTurn) {
	mark := anthropic.NewCacheControlEphemeralParam()
	if n := len(p.Tools); n > 0 {
		p.Tools[n-1].OfTool.CacheControl = mark
	}
	if n := len(p.System); n > 0 {
		p.System[n-1].CacheControl = mark
	}
	for _, i := range []int{len(turns) - 3, len(turns) - 1} {
		if i < 0 {
			continue
		}
		blocks := turns[i].blocks
		if control := blocks[len(blocks)-1].GetCacheControl(); control != nil { // thinking has none
			*control = mark
		}
	}
}
