package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

var leadTools = []string{
	"team_create", "team_add", "team_message", "team_wait", "team_result", "team_status", "team_shutdown", "file_read",
}

// web keeps no connections, so that a daemon can be restarted under it.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// doc is decoded JSON.
type doc struct{ v any }

func parse(text string) (d doc) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&d.v) != nil {
		return doc{text}
	}
	return d
}

// at follows keys and indexes.
func (d doc) at(path ...any) doc {
	for _, step := range path {
		object, _ := d.v.(map[string]any)
		list, _ := d.v.([]any)
		if i, ok := step.(int); ok && i < len(list) {
			d.v = list[i]
		} else {
			d.v = object[fmt.Sprint(step)]
		}
	}
	return d
}

func (d doc) items() (items []doc) {
	list, _ := d.v.([]any)
	for _, v := range list {
		items = append(items, doc{v})
	}
	return items
}

// each returns one field of every item.
func (d doc) each(key string) (fields []string) {
	for _, item := range d.items() {
		fields = append(fields, item.at(key).String())
	}
	return fields
}

// pick returns some fields, with spaces between.
func (d doc) pick(keys ...string) string {
	var fields []string
	for _, key := range keys {
		fields = append(fields, d.at(key).String())
	}
	return strings.Join(fields, " ")
}

func (d doc) int() int {
	number, _ := d.v.(json.Number)
	n, _ := number.Int64()
	return int(n)
}

func (d doc) String() string { return fmt.Sprint(d.v) }

func pairs(kv []any) map[string]any {
	object := map[string]any{}
	for pair := range slices.Chunk(kv, 2) {
		object[pair[0].(string)] = pair[1]
	}
	return object
}

// caller is an MCP client with a token.
type caller struct {
	t          testing.TB
	url, token string
	mcp        *client.Client

	mu    sync.Mutex
	heard strings.Builder // every answer that it was given
}

func connect(t testing.TB, url, token string) *caller {
	t.Helper()
	c, err := dial(t, url, token)
	must(t, err)
	return c
}

func dial(t testing.TB, url, token string) (*caller, error) {
	c, err := client.NewStreamableHttpClient(url+"/mcp",
		transport.WithHTTPBasicClient(web), transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + token}))
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { c.Close() })
	_, err = c.Initialize(t.Context(), mcp.InitializeRequest{})
	return &caller{t: t, url: url, token: token, mcp: c}, err
}

func (c *caller) try(tool string, kv ...any) (doc, error) {
	result, err := c.mcp.CallTool(c.t.Context(), mcp.CallToolRequest{
		Params: mcp.CallToolParams{Name: tool, Arguments: pairs(kv)},
	})
	if err != nil {
		return doc{}, err
	}
	text := mcp.GetTextFromContent(result.Content[0])
	c.mu.Lock()
	c.heard.WriteString(text + "\n")
	c.mu.Unlock()
	if result.IsError {
		return doc{}, errors.New(text)
	}
	structured, _ := json.Marshal(result.StructuredContent)
	if parse(string(structured)).String() != parse(text).String() {
		c.t.Errorf("the halves of %s differ:\n%s\n%s", tool, structured, text)
	}
	return parse(text), nil
}

func (c *caller) call(tool string, kv ...any) doc {
	c.t.Helper()
	result, err := c.try(tool, kv...)
	if err != nil {
		c.t.Fatalf("%s: %v", tool, err)
	}
	return result
}

func (c *caller) refused(tool string, kv ...any) string {
	c.t.Helper()
	result, err := c.try(tool, kv...)
	if err == nil {
		c.t.Fatalf("%s %.200v was allowed: %.500v", tool, kv, result)
	}
	return err.Error()
}

func (c *caller) team(budget ...any) string {
	c.t.Helper()
	return c.call("team_create", append([]any{"name", "crew"}, budget...)...).at("team_id").String()
}

func (c *caller) add(team, name string, settings ...any) doc {
	c.t.Helper()
	return c.call("team_add", append([]any{"team_id", team, "name", name, "force_tool_iterations", 0}, settings...)...)
}

func (c *caller) tell(team, to, message string) doc {
	c.t.Helper()
	return c.call("team_message", "team_id", team, "to", to, "message", message)
}

func (c *caller) assign(team, name, message string, settings ...any) {
	c.t.Helper()
	c.add(team, name, settings...)
	c.tell(team, name, message)
}

func (c *caller) result(team, name string) doc {
	c.t.Helper()
	waited := c.call("team_wait", "team_id", team, "teammates", []string{name}, "timeout_secs", patience.Seconds())
	is(c.t, waited.at("timed_out"), false)
	return waited.at("members", 0)
}

func (c *caller) status(team string) doc {
	c.t.Helper()
	return c.call("team_status", "team_id", team)
}

func (c *caller) member(team, name string) doc {
	c.t.Helper()
	members := c.status(team).at("members")
	return members.at(slices.Index(members.each("name"), name))
}

func (c *caller) awaitDetail(team, name, detail string) {
	c.t.Helper()
	eventually(c.t, name+" is "+detail, func() bool { return c.member(team, name).at("detail").String() == detail })
}

func (c *caller) signal(team, name, signal string) doc {
	c.t.Helper()
	return c.call("agent_signal", "team_id", team, "agent_id", name, "signal", signal)
}

func (c *caller) tools() (names []string) {
	c.t.Helper()
	list, err := c.mcp.ListTools(c.t.Context(), mcp.ListToolsRequest{})
	must(c.t, err)
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names
}

type response struct {
	status int
	header http.Header
	text   string
}

func post(ctx context.Context, url, token string, body any, headers ...string) response {
	encoded, _ := json.Marshal(body)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(encoded))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := web.Do(req)
	if err != nil {
		return response{text: err.Error()}
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(text)}
}

// ask makes one model call.
func (c *caller) ask(prompt string, fields ...any) response {
	body := pairs(fields)
	body["messages"] = []any{map[string]string{"role": "user", "content": prompt}}
	return post(c.t.Context(), c.url+"/v1/chat/completions", c.token, body)
}

func (c *caller) askLater(prompt string) <-chan response {
	return inBackground(func() response { return c.ask(prompt) })
}

func rpc(tool string, kv ...any) any {
	return map[string]any{
		"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": map[string]any{"name": tool, "arguments": pairs(kv)},
	}
}
