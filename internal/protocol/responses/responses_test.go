package responses

import (
	"fmt"
	"regexp"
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

func read(t *testing.T, body string) (chat.Request, *Writer) {
	t.Helper()
	req, w, err := Read([]byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return req, w
}

const conversation = `{"model":"x","instructions":"Be brief.","store":false,"client_metadata":{},"tool_choice":"auto",
"previous_response_id":null,"conversation":null,"reasoning":null,"include":["reasoning.encrypted_content"],
"tools":[{"type":"function","name":"exec","parameters":{}},{"type":"web_search"},{"type":"mcp","server_label":"out"},
	{"type":"tool_search","execution":"client"},
	{"type":"custom","name":"apply_patch","format":{"type":"grammar","syntax":"lark","definition":"start: hunk+"}}],
"input":[
{"type":"additional_tools","role":"developer","tools":[{"type":"code_interpreter"},
	{"type":"namespace","name":"functions","tools":[{"type":"function","name":"wait"},{"type":"web_search"}]}]},
{"type":"message","role":"developer","content":[{"type":"input_text","text":"Be kind."}]},
{"role":"user","content":"Fix it."},
{"type":"reasoning","summary":[{"type":"summary_text","text":"forged"}],"content":null,"encrypted_content":"x"},
{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Looking."}]},
{"type":"tool_search_call","call_id":"a","execution":"client","arguments":{"query":"board"}},
{"type":"custom_tool_call","call_id":"b","name":"apply_patch","input":"<a>"},
{"type":"tool_search_output","call_id":"a","execution":"client","tools":[
	{"type":"namespace","name":"mcp__navra__","tools":[{"type":"function","name":"publish"}]}]},
{"type":"custom_tool_call_output","call_id":"b","output":"Done."},
{"type":"web_search_call","action":{"type":"search"}},
{"type":"function_call","call_id":"c","namespace":"mcp__navra__","name":"publish","arguments":"{\"k\":1}"},
{"type":"function_call_output","call_id":"c","output":[{"type":"input_text","text":"See."},
	{"type":"input_image","image_url":"data:image/png;base64,AAAA"}]}]}`

func TestAConversationIsTranslated(t *testing.T) {
	req, _ := read(t, conversation)
	equal(t, chattest.Outline(req.Messages), `system "Be brief."
system "Be kind."
user "Fix it."
assistant "Looking." a=tool_search{"query":"board"} b=apply_patch{"input":"<a>"}
tool a "These tools can now be called: mcp__navra__publish"
tool b "Done."
assistant "" c=mcp__navra__publish{"k":1}
tool c "See." image`)
	equal(t, chattest.ToolNames(req), "exec tool_search apply_patch wait mcp__navra__publish")
	if patch := req.Tools[2].Function; !strings.Contains(patch.Description, "start: hunk+") {
		t.Errorf("the model is not shown the grammar: %+v", patch)
	}
}

func TestEachCallGoesBackAsTheKindOfToolThatWasOffered(t *testing.T) {
	_, w := read(t, conversation)
	reply := chat.Reply{Message: chat.NewMessage(chat.Assistant, "",
		chattest.Call("1", "mcp__navra__publish", `{}`), chattest.Call("2", "apply_patch", `{"input":"a\nb"}`),
		chattest.Call("3", "tool_search", `{"query":"q"}`), chattest.Call("4", "made_up", `{}`))}
	equal(t, gjson.Get(chattest.JSON(w.Whole("m", reply)), "output.#.[type,namespace,name,arguments,input]").Raw,
		`[["function_call","mcp__navra__","publish","{}"],["custom_tool_call","apply_patch","a\nb"],`+
			`["tool_search_call","tool_search",{"query":"q"}],["function_call","made_up","{}"]]`)
}

func TestNamesThatAreLongOrAlikeStillRoundTrip(t *testing.T) {
	long := strings.Repeat("n", 70)
	tools := `[{"type":"function","name":"a__b"},{"type":"function","name":"b.c"},{"type":"custom","name":"b_c"}`
	for _, namespace := range []string{"a", "a__", long + "1", long + "2"} {
		tools += fmt.Sprintf(`,{"type":"namespace","name":%q,"tools":[{"type":"function","name":"b"}]}`, namespace)
	}
	req, w := read(t, `{"input":"hi","tools":`+tools+`]}`)
	var calls []chat.ToolCall
	for i, tool := range req.Tools {
		if !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(tool.Function.Name) {
			t.Errorf("providers refuse the name %q", tool.Function.Name)
		}
		calls = append(calls, chattest.Call(fmt.Sprint(i), tool.Function.Name, `{"input":"x"}`))
	}
	reply := chat.NewMessage(chat.Assistant, "", calls...)
	output := gjson.Get(chattest.JSON(w.Whole("m", chat.Reply{Message: reply})), "output")
	equal(t, output.Get("#.[namespace,name]").Raw,
		`[["a__b"],["b.c"],["b_c"],["a","b"],["a__","b"],["`+long+`1","b"],["`+long+`2","b"]]`)

	again, _ := read(t, `{"input":`+output.Raw+`,"tools":`+tools+`]}`)
	equal(t, chattest.Outline(again.Messages), chattest.Outline([]chat.Message{reply}))
}

func TestWhatAProviderWouldStoreFetchOrRunIsRefused(t *testing.T) {
	content := func(part string) string { return `{"input":[{"role":"user","content":[` + part + `]}]}` }
	for _, c := range [][2]string{
		{`{"input":"hi","previous_response_id":"resp_1"}`, "stores none"},
		{`{"input":"hi","conversation":{"id":"c"}}`, "stores none"},
		{`{"input":"hi","prompt":{"id":"p"}}`, "stores none"},
		{`{"input":"hi","background":true}`, "stores none"},
		{`{"input":[{"type":"item_reference","id":"i"}]}`, "stores none"},
		{content(`{"type":"input_image","image_url":"http://127.0.0.1/a.png"}`), "send it as base64"},
		{content(`{"type":"input_image","file_id":"f"}`), "send it as base64"},
		{content(`{"type":"input_file","file_url":"http://127.0.0.1/a.pdf"}`), "send it as base64"},
		{`{"input":"hi","tools":[{"type":"function","name":"a"}],"tool_choice":{"type":"web_search"}}`,
			"not available"},
		{`{"input":[{"type":"additional_tools","tools":[{"type":"mcp"}]},{"role":"user","content":"hi"}]}`,
			"not available"},
		{`{"instructions":"alone"}`, "input is empty"},
	} {
		if _, _, err := Read([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestAStreamEndsWithItsWholeOutputAndItsUsage(t *testing.T) {
	_, w := read(t, conversation)
	usage := chat.Usage{PromptTokens: 100, CompletionTokens: 5, TotalTokens: 105}
	usage.CachedTokens, usage.ReasoningTokens = 70, 2
	events := append(w.Begin("m"), w.Delta("m", chat.Delta{Reasoning: "hm", Text: "a"})...)
	events = append(events, w.Delta("m", chat.Delta{Text: "b"})...)
	events = append(events, w.End("m", chat.Reply{FinishReason: "length", Usage: usage})...)
	var names []string
	for i, event := range events {
		names = append(names, strings.TrimPrefix(event.Name, "response."))
		equal(t, gjson.Get(chattest.JSON(event.Data), "sequence_number").Raw, fmt.Sprint(i))
	}
	equal(t, strings.Join(names, " "), "created in_progress output_item.added reasoning_summary_part.added "+
		"reasoning_summary_text.delta reasoning_summary_text.done reasoning_summary_part.done output_item.done "+
		"output_item.added content_part.added output_text.delta output_text.delta output_text.done content_part.done "+
		"output_item.done incomplete")
	last := gjson.Get(chattest.JSON(events[len(events)-1].Data), "response")
	equal(t, last.Get("[output.0.summary.0.text,output.1.content.0.text,incomplete_details.reason]").Raw,
		`["hm","ab","max_output_tokens"]`)
	const counts = "usage.[input_tokens,input_tokens_details.cached_tokens,output_tokens_details.reasoning_tokens]"
	equal(t, last.Get(counts).Raw, "[100,70,2]")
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
