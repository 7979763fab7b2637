package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/chat"
)

// catalog maps each granted tool to the JSON types of its parameters.
type catalog map[string]map[string]string

func (c catalog) has(tool string) bool {
	_, ok := c[tool]
	return ok
}

func (c catalog) String() string {
	if len(c) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(maps.Keys(c)), ", ")
}

// toolbox is the tools that an MCP server grants to the token.
type toolbox struct {
	server    *endpoint
	transport *mcpTransport
	client    *client.Client
	specs     []chat.Tool
	catalog   catalog

	repeatable bool // the server runs a call once, however often it is sent
}

func openToolbox(ctx context.Context, server *endpoint) (*toolbox, error) {
	link := &mcpTransport{server: server}
	httpClient := server.client()
	httpClient.Transport = link
	streamable, err := transport.NewStreamableHTTP(server.url,
		transport.WithHTTPBasicClient(httpClient),
		transport.WithHTTPLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	exact := &exactSchemas{streamable, map[string]any{}}
	t := &toolbox{server: server, transport: link, client: client.NewClient(exact), catalog: catalog{}}
	var tools []mcp.Tool
	err = retry(ctx, func() (err error) {
		tools, err = t.list(ctx)
		return link.classify(err, true)
	})
	if err != nil {
		t.close()
		return nil, t.failure(err)
	}

	slices.SortFunc(tools, func(a, b mcp.Tool) int { return strings.Compare(a.Name, b.Name) })
	for _, tool := range tools {
		if properties, ok := exact.properties[tool.Name].(map[string]any); ok {
			tool.InputSchema.Properties = properties
		}
		t.specs = append(t.specs, chat.Tool{Type: "function", Function: chat.Function{
			Name:        tool.Name,
			Description: tool.Description,
			Parameters:  parameters(tool.InputSchema),
		}})
		t.catalog[tool.Name] = map[string]string{}
		for name, property := range tool.InputSchema.Properties {
			schema, _ := property.(map[string]any)
			t.catalog[tool.Name][name], _ = schema["type"].(string)
		}
	}
	return t, nil
}

// exactSchemas keeps the properties of each tool that is listed, whose large numbers the MCP client rounds.
type exactSchemas struct {
	*transport.StreamableHTTP
	properties map[string]any // by tool
}

func (e *exactSchemas) SendRequest(
	ctx context.Context, request transport.JSONRPCRequest,
) (*transport.JSONRPCResponse, error) {
	response, err := e.StreamableHTTP.SendRequest(ctx, request)
	if err != nil || request.Method != string(mcp.MethodToolsList) || !hasLongNumber(response.Result) {
		return response, err
	}
	var page struct {
		Tools []struct {
			Name        string
			InputSchema struct{ Properties json.RawMessage }
		}
	}
	_ = json.Unmarshal(response.Result, &page) // the client is its judge
	for _, tool := range page.Tools {
		e.properties[tool.Name], _ = decode(string(tool.InputSchema.Properties)) // it may have none
	}
	return response, nil
}

// hasLongNumber reports whether some JSON may hold a number with more digits than a float64 keeps.
func hasLongNumber(text []byte) bool {
	const kept = 15
	digits := 0
	for _, c := range text {
		if c != '.' && (c < '0' || c > '9') {
			digits = 0
		} else if digits++; digits > kept {
			return true
		}
	}
	return false
}

// parameters writes a schema with its required properties first, in their own order. A model
// writes arguments in the order that it is shown, and some servers make it. In the alphabet's
// order it would have to write an edit's new text before the text that it replaces.
func parameters(schema mcp.ToolInputSchema) json.RawMessage {
	unlisted := maps.Clone(schema.Properties)
	var properties []string
	for _, name := range slices.Concat(schema.Required, slices.Sorted(maps.Keys(unlisted))) {
		if property, ok := unlisted[name]; ok {
			properties = append(properties, encode(name)+":"+encode(property))
			delete(unlisted, name)
		}
	}
	schema.Properties, schema.PropertyOrder = nil, nil
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(encode(schema)), &fields) // it has just been written
	fields["properties"] = json.RawMessage("{" + strings.Join(properties, ",") + "}")
	return json.RawMessage(encode(fields))
}

func (t *toolbox) list(ctx context.Context) ([]mcp.Tool, error) {
	if err := t.client.Start(ctx); err != nil {
		return nil, err
	}
	var hello mcp.InitializeRequest
	hello.Params.ClientInfo = mcp.Implementation{Name: "navra-agent", Version: "1"}
	server, err := t.client.Initialize(ctx, hello)
	if err != nil || server.Capabilities.Tools == nil {
		return nil, err
	}
	_, t.repeatable = server.Capabilities.Experimental[assignment.CapabilityCall]
	listed, err := t.client.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return nil, err
	}
	return listed.Tools, nil
}

func (t *toolbox) close() { t.client.Close() }

// result is what came of a tool call.
type result struct {
	text   string
	failed bool
	images []chat.Image
}

// call runs a tool. A failure that the model might work around is a result; an
// error means that no tool will work again.
func (t *toolbox) call(ctx context.Context, f chat.FunctionCall) (result, error) {
	var request mcp.CallToolRequest
	request.Params.Name = f.Name
	request.Params.Arguments = json.RawMessage(f.Arguments)
	request.Params.Meta = &mcp.Meta{AdditionalFields: map[string]any{assignment.MetaCall: rand.Text()}}
	var answer *mcp.CallToolResult
	err := retry(ctx, func() (err error) {
		answer, err = t.client.CallTool(ctx, request)
		if err == nil && answer.Meta != nil && answer.Meta.AdditionalFields[assignment.MetaRetry] == true {
			err = errDropped
		}
		return t.transport.classify(err, t.repeatable)
	})
	if err == nil {
		return readResult(answer), nil
	}
	_, down := errors.AsType[*chat.Error](err)
	if down || ctx.Err() != nil || errors.Is(err, transport.ErrAuthorizationRequired) {
		return result{}, t.failure(err)
	}
	return result{text: err.Error(), failed: true}, nil
}

func (t *toolbox) failure(err error) error {
	if errors.Is(err, transport.ErrAuthorizationRequired) {
		return fmt.Errorf("the MCP server at %s refused NAVRA_TOKEN: it is missing, wrong, expired or revoked",
			t.server.name)
	}
	return fmt.Errorf("the MCP server at %s failed: %w", t.server.name, err)
}

func readResult(answer *mcp.CallToolResult) result {
	r := result{failed: answer.IsError}
	var blocks []string
	for _, content := range answer.Content {
		text, isText := mcp.AsTextContent(content)
		image, isImage := mcp.AsImageContent(content)
		switch {
		case isText:
			blocks = append(blocks, text.Text)
		case isImage && slices.Contains(chat.ImageTypes, image.MIMEType):
			r.images = append(r.images, chat.Image{MediaType: image.MIMEType, Base64: image.Data})
		default:
			blocks = append(blocks, "[content that is neither text nor an image was left out]")
		}
	}
	r.text = strings.Join(blocks, "\n")
	if len(blocks) == 0 && answer.StructuredContent != nil {
		r.text = encode(answer.RawStructuredContent) // with every digit of its numbers
	}
	return r
}
