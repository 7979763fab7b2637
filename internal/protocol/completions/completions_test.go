package completions

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"navrad/internal/protocol/chat"
)

func TestMessagesAreReadInAnyFormAndWrittenInOne(t *testing.T) {
	const withCall = `{"content":"","tool_calls":[{"function":{"name":"a","arguments":"{\"x\":1}"}}]}`
	const withNote = `{"content":"` + chat.FileNote + `"}`
	for sent, want := range map[string]string{
		`{"role":"assistant","content":null}`:                                 `{"role":"assistant","content":""}`,
		`{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`: `{"content":"ab"}`,
		`{"reasoning":"hm"}`:                                             `{"content":"","reasoning_content":"hm"}`,
		`{"reasoning":"hm","reasoning_content":"hm"}`:                    `{"content":"","reasoning_content":"hm"}`,
		`{"tool_calls":[{"function":{"name":"a","arguments":{"x":1}}}]}`: withCall,
		withCall:                             withCall,
		`{"Content":"a","Content":"\ud800"}`: "{\"content\":\"\ufffd\"}",
		`{"tool_calls":[{"function":{"arguments":null}},{"function":{}}]}`: `{"content":"",` +
			`"tool_calls":[{"function":{"arguments":""}},{"function":{"arguments":""}}]}`,
		`{"content":[{"type":"file","file":{"file_data":"data:application/pdf;base64,AAAA"}}]}`: withNote,
		`{"content":[{"type":"input_audio","input_audio":{"data":"AAAA","format":"wav"}}]}`:     withNote,
	} {
		var m Message
		if err := json.Unmarshal([]byte(sent), &m); err != nil {
			t.Errorf("%s: %v", sent, err)
		}
		if got, _ := json.Marshal(m); string(got) != want {
			t.Errorf("%s:\ngot  %s\nwant %s", sent, got, want)
		}
	}
}

func TestContentThatIsMalformedOrNotInlineIsRefused(t *testing.T) {
	for _, content := range []string{`[{"type":"image_url"}]`,
		`[{"type":"image_url","image_url":{"url":"http://127.0.0.1/a.png"}}]`,
		`[{"type":"image_url","image_url":{"url":"data:text/html;base64,AAAA"}}]`,
		`[{"type":"image_url","image_url":{"url":"data:image/png;base64,?"}}]`,
		`[{"type":"file","file":{"file_id":"file-1"}}]`,
		`[1]`, `7`, `[{"type":"text","text":7}]`} {
		if json.Unmarshal([]byte(`{"content":`+content+`}`), new(Message)) == nil {
			t.Errorf("%s was accepted", content)
		}
	}
}

func TestARequestKeepsItsCapAndLosesWhatWouldMultiplyItsCost(t *testing.T) {
	var req Request
	if err := json.Unmarshal([]byte(`{"max_completion_tokens":50,"temperature":0,"n":100,"best_of":9}`),
		&req); err != nil {
		t.Fatal(err)
	}
	if got, _ := json.Marshal(req); string(got) != `{"model":"","temperature":0,"max_tokens":50,"messages":null}` {
		t.Errorf("got %s", got)
	}
}

func TestEveryPartOfAPromptIsEstimated(t *testing.T) {
	for _, shape := range []string{
		`{"messages":[{"content":"TEXT"}]}`,
		`{"messages":[{"tool_calls":[{"function":{"name":"TEXT"}}]}]}`,
		`{"messages":[{"tool_calls":[{"function":{"arguments":"TEXT"}}]}]}`,
		`{"tools":[{"function":{"name":"TEXT"}}]}`,
		`{"tools":[{"function":{"description":"TEXT"}}]}`,
		`{"tools":[{"function":{"parameters":{"title":"TEXT"}}}]}`,
		`{"response_format":{"type":"TEXT"}}`,
	} {
		var req Request
		if err := json.Unmarshal([]byte(strings.Replace(shape, "TEXT", strings.Repeat("a", 3000), 1)),
			&req); err != nil {
			t.Fatal(err)
		}
		if n := req.Chat().Estimate(); n <= 1000 || n > 1050 {
			t.Errorf("%s: got %d, want a little over 1000", shape, n)
		}
	}
}

func FuzzARequestIsWrittenAsItWasRead(f *testing.F) {
	f.Add(`{"model":"m","max_completion_tokens":5,"messages":[{"role":"user","content":[{"type":"text",` +
		`"text":"hi"}]}]}`)
	f.Add(`{"messages":[{"content":null,"reasoning":"r","tool_calls":[{"function":{"name":"a",` +
		`"arguments":{"x":1}}}]}],"tool_choice":"auto"}`)
	f.Add(`{"tools":[{"type":"function","function":{"name":"a","parameters":{}}}],"stop":["x"],"stream":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Request
		if !utf8.ValidString(text) || json.Unmarshal([]byte(text), &first) != nil {
			return
		}
		once, err := json.Marshal(first)
		if err == nil {
			err = json.Unmarshal(once, &second)
		}
		if twice, _ := json.Marshal(second); err != nil || string(once) != string(twice) {
			t.Errorf("%s became %s: %v", once, twice, err)
		}
	})
}
