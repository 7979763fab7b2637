package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"navrad/internal/gateway/tools"
	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/chat"
	"navrad/supervisor"
)

// mcp serves the dispatcher's tools. With ?tools=core it lists only a few, though all can be called.
func (p Parts) mcp() http.Handler {
	all, core := p.mcpServer(tools.Instructions, false), p.mcpServer(tools.CoreInstructions, true)
	teammates := p.mcpServer(tools.TeammateInstructions, false)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("tools") {
		case "", "all":
			if callerOf(r.Context()).Claims.Team != "" {
				teammates.ServeHTTP(w, r)
				return
			}
			all.ServeHTTP(w, r)
		case "core":
			core.ServeHTTP(w, r)
		default:
			http.Error(w, "there is no such list of tools: give tools=core, or leave it out", http.StatusBadRequest)
		}
	})
}

// mcpServer keeps no sessions, so a restart loses no client.
func (p Parts) mcpServer(instructions string, core bool) http.Handler {
	// The dispatcher knows the tools, which differ by caller and come and go with the
	// upstream servers. So a list is made anew, and the library is told of a tool
	// only to route a call, which leaves refusals to the dispatcher's audit and advice.
	hooks := new(server.Hooks)
	s := server.NewMCPServer("navrad", p.Version,
		server.WithToolCapabilities(false), server.WithInstructions(instructions),
		server.WithExperimental(map[string]any{assignment.CapabilityCall: map[string]any{}}),
		server.WithHooks(hooks), server.WithRecovery())
	hooks.AddAfterListTools(func(ctx context.Context, _ any, _ *mcp.ListToolsRequest, list *mcp.ListToolsResult) {
		list.Tools = []mcp.Tool{}
		for _, d := range p.Dispatcher().Describe(callerOf(ctx).Claims, core) {
			tool := mcp.NewToolWithRawSchema(d.Name, d.Text, d.Schema)
			tool.Annotations = mcp.ToolAnnotation{
				ReadOnlyHint: &d.ReadOnly, DestructiveHint: &d.Destructive, OpenWorldHint: &d.OpenWorld,
			}
			list.Tools = append(list.Tools, tool)
		}
	})
	hooks.AddBeforeCallTool(func(ctx context.Context, _ any, req *mcp.CallToolRequest) {
		if name := req.Params.Name; s.GetTool(name) == nil && p.Dispatcher().CheckExists(callerOf(ctx), name) {
			s.AddTool(mcp.NewTool(name), p.callTool)
		}
	})
	// Containers know the daemon by another host name. The token and the Origin
	// check stand in for the library's guard against DNS rebinding.
	return server.NewStreamableHTTPServer(s,
		server.WithStateLess(true), server.WithDisableStreaming(true), server.WithDisableLocalhostProtection(true),
		server.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))
}

func (p Parts) callTool(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	ctx, cancel := untilCancelled(ctx)
	defer cancel()
	call := tools.Request{
		Tool: req.Params.Name, Arguments: req.GetRawArguments(), Folder: assignment.Folder(req.Header),
	}
	if meta := req.Params.Meta; meta != nil {
		call.ID, _ = meta.AdditionalFields[assignment.MetaCall].(string)
	}
	var images []mcp.Content
	call.Attach = func(image chat.Image) { images = append(images, mcp.NewImageContent(image.Base64, image.MediaType)) }
	result, err := p.Dispatcher().Call(ctx, callerOf(ctx), call)
	if err != nil {
		refusal := mcp.NewToolResultError(err.Error())
		if errors.Is(err, supervisor.ErrClosing) {
			refusal.Meta = mcp.NewMetaFromMap(map[string]any{assignment.MetaRetry: true})
		}
		return refusal, nil
	}
	answer := mcp.NewToolResultStructured(result, string(result))
	if len(images) > 0 { // a client that finds structured content may show its model nothing else
		answer.Content, answer.StructuredContent = append(answer.Content, images...), nil
	}
	return answer, nil
}
