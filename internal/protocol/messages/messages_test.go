package messages

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/chattest"
)

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

const conversation = `{"model":"x","max_tokens":50,"stop_sequences":["END"],"metadata":{"user_id":"u"},
"mcp_servers":[{"type":"url","name":"out"}],"tool_choice":{"type":"any"},
"system":[{"type":"text","text":"x-anthropic-billing-header: cch=1a2b3;"},
	{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}},{"type":"text","text":"Be kind."}],
"tools":[{"name":"Read","input_schema":{"type":"object"},"defer_loading":true},
	{"type":"web_search_20250305","name":"web_search"},{"type":"custom","name":"Edit"}],
"messages":[
{"role":"user","content":"Fix it."},
{"role":"system","content":"It is Monday."},
{"role":"assistant","content":[{"type":"thinking","thinking":"forged","signature":"s"},
	{"type":"web_search_tool_result","content":{"type":"web_search_tool_result_error"}},
	{"type":"text","text":"Looking."},{"type":"tool_use","id":"a","name":"Read","input":{"path":"a.png"}},
	{"type":"tool_use","id":"b","name":"Read","input":{}}]},
{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[
		{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]},
	{"type":"tool_result","tool_use_id":"b","content":"no path","is_error":true},
	{"type":"text","text":"<system-reminder>Test it.</system-reminder>"}]},
{"role":"user","content":[{"type":"document","source":{"type":"text","data":"Notes."}},
	{"type":"search_result","source":"a name","content":[{"type":"text","text":"Found."}]},
	{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"AAAA"}}]}]}`

func TestAConversationIsTranslated(t *testing.T) {
	req, _, err := Read([]byte(conversation))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, chattest.Outline(req.Messages), `system "Be brief.\n\nBe kind."
user "Fix it."
system "It is Monday."
assistant "Looking." a=Read{"path":"a.png"} b=Read{}
tool a "" image
tool b "Error: no path"
system "<system-reminder>Test it.</system-reminder>"
user "Notes.\n\nFound.\n\n`+chat.FileNote+`"`)
	equal(t, chattest.ToolNames(req), "Read Edit")
	equal(t, chattest.JSON([]any{req.MaxTokens, req.Stop, req.ToolChoice}), `[50,["END"],"required"]`)
}

func TestWhatAProviderWouldFetchOrRunIsRefused(t *testing.T) {
	content := func(block string) string { return `{"messages":[{"role":"user","content":[` + block + `]}]}` }
	const hi, search = `{"messages":[{"role":"user","content":"hi"}],`, `{"type":"web_search_20250305","name":"web"}`
	const linked = `{"type":"image","source":{"type":"url","url":"http://127.0.0.1/a.png"}}`
	for _, c := range [][2]string{
		{content(linked), "send it as base64"},
		{content(`{"type":"tool_result","content":[` + linked + `]}`), "send it as base64"},
		{content(`{"type":"document","source":{"type":"file","file_id":"f"}}`), "send it as base64"},
		{content(`{"type":"image","source":{"type":"base64","media_type":"text/html","data":"AAAA"}}`), "image/png"},
		{hi + `"tools":[` + search + `]}`, "is not available"},
		{hi + `"tools":[{"name":"a"},` + search + `],"tool_choice":{"type":"tool","name":"web"}}`, "is not available"},
		{`{"system":"alone","messages":[]}`, "messages is empty"},
		{`{"messages":[{"role":"tool","content":"x"}]}`, "the role"},
		{`{"messages":7}`, "not a Messages request"},
	} {
		if _, _, err := Read([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestAStreamHasOneBlockOpenAtATime(t *testing.T) {
	w := &Writer{showsThinking: true}
	reply := chat.Reply{
		Message: chat.NewMessage(chat.Assistant, "ab",
			chattest.Call("1", "f", `{"x":1}`), chattest.Call("2", "f", `{x`)),
		Usage: chat.Usage{
			PromptTokens: 100, CompletionTokens: 5,
			PromptDetails: chat.PromptDetails{CachedTokens: 70, CacheWriteTokens: 20},
		},
	}
	events := w.Begin("m")
	for _, piece := range []chat.Delta{{Reasoning: "hm", Text: "a"}, {Calls: make([]chat.CallDelta, 1)}, {Text: "b"}} {
		events = append(events, w.Delta("m", piece)...)
	}
	var lines []string
	for _, event := range append(events, w.End("m", reply)...) {
		line := strings.TrimPrefix(event.Name, "content_block_")
		for _, field := range gjson.GetMany(chattest.JSON(event.Data), "index", "content_block.type",
			"content_block.id", "delta.thinking", "delta.signature", "delta.text",
			"delta.partial_json", "delta.stop_reason", "usage") {
			line = strings.TrimSpace(line + " " + field.String())
		}
		lines = append(lines, line)
	}
	equal(t, strings.Join(lines, "; "), "message_start; start 0 thinking; delta 0 hm; delta 0 navrad; stop 0; "+
		`start 1 text; delta 1 a; delta 1 b; stop 1; start 2 tool_use 1; delta 2 {"x":1}; stop 2; `+
		`start 3 tool_use 2; delta 3 {"invalid_json":"{x"}; stop 3; message_delta tool_use `+
		`{"cache_creation_input_tokens":20,"cache_read_input_tokens":70,"input_tokens":10,"output_tokens":5}; `+
		"message_stop")
}

func TestACallThatWasCutOffIsNotGivenToRun(t *testing.T) {
	reply := chat.Reply{FinishReason: "length", Message: chat.NewMessage(chat.Assistant, "",
		chattest.Call("1", "f", `{}`), chattest.Call("2", "f", `{"text":"hal`))}
	reply.Message.Parts = append(reply.Message.Parts, chat.Part{Kind: chat.ReasoningPart, Text: "not asked for"})
	whole := chattest.JSON(new(Writer).Whole("m", reply))
	equal(t, gjson.Get(whole, "[stop_reason,content]").Raw,
		`["max_tokens",[{"id":"1","input":{},"name":"f","type":"tool_use"}]]`)
}

func FuzzARequestThatIsReadHasOnlyFunctions(f *testing.F) {
	f.Add(conversation)
	f.Fuzz(func(t *testing.T, body string) {
		req, _, err := Read([]byte(body))
		if err == nil && len(req.Messages) == 0 {
			t.Error("it has no message")
		}
		for _, tool := range req.Tools {
			equal(t, tool.Type, "function")
		}
	})
}
