package agent

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"navrad/internal/protocol/assignment"
)

// The first time that a process does a thing costs it several times as much as the next: its code has
// yet to be paged in, and its JSON codecs to be built. An agent that is waiting for its work pays that
// beforehand, with a made-up task whose requests never leave the process.

const rehearsedTask = `{"task": "Rehearse.", "team": {"id": "team"}, "briefing": {"files": "file"},
	"max_iterations": 1, "deadline": "2000-01-01T00:00:00Z"}`

// rehearsedResults are by MCP method.
var rehearsedResults = map[mcp.MCPMethod]string{
	mcp.MethodServerDiscover: `{"supportedVersions": ["` + mcp.LATEST_PROTOCOL_VERSION + `"],
		"capabilities": {"tools": {}, "experimental": {}}}`,
	mcp.MethodToolsList: `{"tools": [{"name": "tool", "description": "A tool.", "annotations": {"readOnlyHint": true},
		"inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}}]}`,
}

const rehearsedReply = `{"choices": [{"message": {"role": "assistant", "content": "Ready."}, "finish_reason": "stop"}]}`

// rehearse leaves nothing behind but a process that is quicker.
func rehearse(ctx context.Context) (assignment.Report, error) {
	a, err := assignment.Read(func(string) string { return "" }, strings.NewReader(rehearsedTask))
	if err != nil {
		return assignment.Report{}, err
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dial := func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		context.AfterFunc(ctx, func() { theirs.Close() })
		serving.Go(func() { answerRehearsal(theirs) })
		return ours, nil
	}
	server := &endpoint{url: "http://localhost", token: "none", transport: &http.Transport{DialContext: dial}}
	defer server.close()
	return converse(ctx, a, "", server, server)
}

// answerRehearsal plays both servers, until conn is closed.
func answerRehearsal(conn net.Conn) {
	defer conn.Close()
	for requests := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		var call struct {
			ID     json.RawMessage
			Method mcp.MCPMethod
		}
		body, _ := io.ReadAll(request.Body) // the next read fails too
		answer := rehearsedReply
		if json.Unmarshal(body, &call) == nil && call.Method != "" {
			answer = fmt.Sprintf(`{"jsonrpc": "2.0", "id": %s, "result": %s}`, call.ID, rehearsedResults[call.Method])
		}
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			len(answer), answer)
	}
}
