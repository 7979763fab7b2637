package gateway

import (
	"context"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"navrad/internal/tools"
)

// mcp serves the door's tools. It keeps no sessions, so a restart loses no client.
func (p Parts) mcp() http.Handler {
	// A hook filters the list, where a tool filter would also answer calls, and
	// so keep their refusals from the door's audit and advice.
	hooks := new(server.Hooks)
	hooks.AddAfterListTools(func(ctx context.Context, _ any, _ *mcp.ListToolsRequest, list *mcp.ListToolsResult) {
		allowed := p.Door.Allowed(callerOf(ctx).Claims.Grant)
		list.Tools = slices.DeleteFunc(slices.Clone(list.Tools), func(t mcp.Tool) bool { return !slices.Contains(allowed, t.Name) })
	})
	s := server.NewMCPServer("navrad", p.Version,
		server.WithToolCapabilities(false), server.WithInstructions(tools.Instructions),
		server.WithHooks(hooks), server.WithRecovery())
	for _, d := range p.Door.Describe() {
		tool := mcp.NewToolWithRawSchema(d.Name, d.Text, d.Schema)
		tool.Annotations = mcp.ToolAnnotation{ReadOnlyHint: &d.ReadOnly, DestructiveHint: &d.Destructive, OpenWorldHint: new(false)}
		s.AddTool(tool, p.callTool)
	}
	// Containers know the daemon by another host name. The token and the Origin
	// check stand in for the library's guard against DNS rebinding.
	return server.NewStreamableHTTPServer(s,
		server.WithStateLess(true), server.WithDisableStreaming(true), server.WithDisableLocalhostProtection(true))
}

func (p Parts) callTool(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	result, err := p.Door.Call(ctx, callerOf(ctx), req.Params.Name, req.Params.Arguments)
	if err != nil {
		return mcp.NewToolResultError(err.Error()), nil
	}
	return mcp.NewToolResultStructured(result, string(result)), nil
}
