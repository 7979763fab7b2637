package markup

import (
	"errors"
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40"} {
		if err := flag.Set(name, value); err != nil { // the command line still overrides it
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const (
	jsonRead   = `{"name":"file_read","arguments":{"path":"a"}}`
	taggedRead = "<tool_call>\n" + jsonRead + "\n</tool_call>"
	read       = `file_read {"path":"a"}`
)

func TestThoughtsAreNoPartOfTheAnswer(t *testing.T) {
	for _, text := range []string{
		"<think>Hm.</think>\nYes.",
		"Hm.</think>Yes.",
		"Hm.\n</think>\n\nYes.<|im_end|>",
		"Hm. </think> Yes.",
		"<think></think><think>Hm.</think> Yes.",
		"<seed:think>Hm.</seed:think>Yes.<seed:eos>",
		"Hm.</mm:think>Yes.",
		"<ifm|think_fast>Hm.</ifm|think_fast>Yes.",
		"Hm.</think:opensource>Yes.",
		"◁think▷Hm.◁/think▷Yes.",
		"<thought>Hm.</thought>Yes.",
		"<think>\nHm.\n</think>\n<answer>\nYes.\n</answer>",
		"Hm.\n</think>\n<response>\nYes.\n</response>",
		"[THINK]Hm.[/THINK]Yes.",
		"<|channel>thought\nHm.\n<channel|>Yes.<turn|>",
		"<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|>",
		"Hm.<|END_THINKING|><|START_TEXT|>Yes.<|END_TEXT|><|END_OF_TURN_TOKEN|>",
		"Hm.<|close|>think<|sep|><|open|>response<|sep|>Yes.<|close|>response<|sep|><|close|>message<|sep|>",
		"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>Soon.<|end|>" +
			"<|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
		"<|channel|> analysis<|message|> Hm.<|end|><|start|> assistant<|channel|> final<|message|> Yes.",
		"analysisHm.assistantfinalYes.",
		" to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Yes.<|eot|>",
		"<|content_thinking|>Hm.<|end_message|><|message_model|><|content_text|>Yes.<|end_message|>" +
			"<|content_model_end_sampling|>",
		"<|think|>Hm.<|end|><|begin|>assistant<|content|>Yes.<|end|>",
		"<|plamo:begin_think:plamo|>Hm.<|plamo:end_think:plamo|>Yes.",
		"<|inner_prefix|>Hm.<|inner_suffix|>Yes.",
		"Hm.<ctrl2>Yes.",
		"Here is my thought process: Hm. Here is my response: Yes.",
		"Hm.\n[BEGIN FINAL RESPONSE]\nYes.\n[END FINAL RESPONSE]",
	} {
		if reply, err := Read(text, tools); err != nil || reply.Thought != "Hm." || reply.Text != "Yes." {
			t.Errorf("%q gave %+v, %v", text, reply, err)
		}
	}
	wantRead(t, "<think>cut short", "")
	wantRead(t, "<think>The tag `</think>` ends it.</think>Yes.", "Yes.")
	wantRead(t, "<think>I could send\n"+taggedRead+"\n</think>No need.", "No need.")
	wantRead(t, "Perhaps this.\n"+taggedRead+"\nNo.</think>No need.", "No need.")
	wantRead(t, "<|channel|>final<|message|>A message ends at <|end|> there.", "A message ends at <|end|> there.")
}

func TestCallsAreFoundAmongThoughtsAndSpeech(t *testing.T) {
	for text, said := range map[string]string{
		"<|channel|>analysis<|message|>Look first.<|end|><|start|>assistant<|channel|>commentary " +
			`to=functions.file_read <|constrain|>json<|message|>{"path":"a"}<|call|>`: "",
		"<|channel|>commentary<|message|>Reading.<|end|><|start|>assistant to=functions.file_read" +
			`<|channel|>commentary json<|message|>{"path":"a"}<|call|><|start|>assistant<|channel|>final` +
			"<|message|>It is empty.": "Reading.",
		`analysisLook first.assistantcommentary to=functions.file_read json{"path":"a"}`: "",
		`<|open|>response<|sep|>Reading.<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool="file_read"` +
			`<|sep|><|open|>argument key="path"<|sep|>a<|close|>argument<|sep|><|close|>call<|sep|>`: "Reading.",
		"<think>Look first.\n" + taggedRead:               "",
		"Reading `a`" + taggedRead:                        "Reading `a`",
		"Reading it. <tool_call>" + jsonRead:              "Reading it.",
		"I will read the file " + taggedRead:              "I will read the file",
		"Let me see what a contains:\n" + taggedRead:      "Let me see what a contains:",
		"```go\nx := 1\n```\nThat is odd.\n" + taggedRead: "```go\nx := 1\n```\nThat is odd.",
		taggedRead + "\nI will wait for that.":            "",
		">>>all\nReading.>>>file_read\n{\"path\":\"a\"}":  "Reading.",
		jsonRead:                         "",
		"```json\n" + jsonRead + "\n```": "",
		`[file_read(path="a")]`:          "",
		`file_read{"path":"a"}`:          "",
		`{"function":` + jsonRead + `}`:  "",
	} {
		wantRead(t, text, said, read)
	}
}

func TestOrdinaryTextComesBackWhole(t *testing.T) {
	for _, text := range []string{
		"The parser accepts " + taggedRead + " as well.",
		"It holds:\n\n    <tool_call>" + jsonRead + "</tool_call>",
		"Models send: <tool_call>{...}</tool_call>, which is dropped.",
		"For example:\n" + taggedRead + "\n" + taggedRead,
		"Use `" + taggedRead + "`",
		"Send this:\n```json\n" + jsonRead + "\n```",
		"Send this: ```\n" + taggedRead + "\n```",
		"Hermes:\n" + taggedRead + "\nQwen:\n" + taggedRead,
		jsonRead + " is the request.",
		"<tool_call> is a tag that Qwen uses.",
		"<|im_start|> opens a turn, and <|im_end|> closes it.",
		"A turn ends with <|im_end|>",
		"<think> tags hold thoughts.",
		"Models write <think>a</think>\nfirst.",
		"The tag </think> ends it.",
		"It looks for </think>",
		"It calls split(\"</think>\") on the text.",
		"The end:\n```\na</think>b\n```",
		`{"end":"a</think>b"}`,
		"analysis of the logs found nothing.",
		"Here is my thought process: the test is wrong.",
		"<answer>\n42\n</answer>",
		"<html><body><p>file_read takes a path: any.</p></body></html>",
		"- file_read: path: checked\n[file_read](docs/tools.md) takes a path.",
		"It returns Promise<function> and List<ToolCall>.",
		"functools is imported twice.\n>>> print(1)\nAction: none",
		`{"name": "rm", "arguments": {}}`,
		`{"name": "file_read", "arguments": {}, "verdict": "unsafe"}`,
		`{"name": "file_read"}`,
		`print(end="")`,
		`It was given {"tools":["file_read"],"path":"a"}`,
		"[]",
		"Done.\n\n✅ Fixed file_reader() so that path=None is refused",
		"• Made file_read stricter\n• Checks the xpath: twice",
		"Changed:\n\n[file_read.go](file_read.go) now honours `offset=0`.",
		"I added:\n\n<file_reader user={user} />",
	} {
		wantRead(t, text, text)
	}
}

func TestOtherMarkupIsNeverAnAnswer(t *testing.T) {
	for want, texts := range map[error][]string{
		ErrUnreadable: {
			"<tool_call>",
			`<tool_call>{"name": file_read}</tool_call>`,
			"<tool_call>{\"name\": file_read}</tool_call>\nI will wait.",
			`<tool_call>{"name":"file_read","path":"a"}</tool_call>`,
			taggedRead + `<tool_call>{"na`,
			"I will read it.\n" + taggedRead + "\nIt is empty.",
			"<function=file_read><parameter=path>a<parameter=offset>3</parameter></function>",
			"<function=file_read><parameter=path>a</parameter></function>\nb\n</parameter>\n</function>",
			`<|python_tag|>file_read("a")`,
			"call:file_read{path:a}",
			"<think>I should look.\n" + `<tool_call>{"name": "file_read", "argu`,
			"The next step is to read the file:\n" + taggedRead,
			"Looking at the file now " + taggedRead,
			"```xml\n" + taggedRead + "\n```",
		},
		ErrUnknown: {
			`<|begin_action|>file_read|path=a<|finish_action|>`,
			"Reading.<|act|>file_read a",
			"Here is the file:\n<|foo_call|>file_read a<|foo_end|>",
			"<|reason|>Hm.<|reply|>Yes.",
			`<acme:tool_use name="file_read"><path>a</path></acme:tool_use>`,
			"I will read it.\n<file_read>\n<path>a</path>\n</file_read>",
			`<run what="file_read" path="a"/>`,
			"[TOOL_REQUEST]" + jsonRead + "[END_TOOL_REQUEST]",
			`⟦do file_read path="a"⟧`,
			`@@file_read {"path": "a"}@@`,
			"Reading.\n```tool_code\nprint(file_read(path='a'))\n```",
			"Action: file_read\nAction Input: {\"path\": \"a\"}",
		},
	} {
		for _, text := range texts {
			if reply, err := Read(text, tools); !errors.Is(err, want) {
				t.Errorf("%q gave %+v and %v, want %v", text, reply, err, want)
			}
		}
	}
}

func TestACallOfAToolNotOnOfferRunsNothing(t *testing.T) {
	for _, offered := range []Tools{tools, nil} {
		reply, err := Read(`<tool_call>{"name":"rm"}</tool_call>`+taggedRead, offered)
		if missing, ok := errors.AsType[*NoToolError](err); !ok || missing.Name != "rm" || len(reply.Calls) > 0 {
			t.Errorf("got %+v, %v", reply, err)
		}
	}
}

func TestANameLosesWhatAParserLeftOnIt(t *testing.T) {
	for written, want := range map[string]string{
		"file_read<|channel|>commentary": "file_read",
		" functions.file_read:0":         "file_read", //nolint:gocritic // as a server sends it
		"other.file_read":                "other.file_read",
		"rm<|channel|>":                  "rm<|channel|>",
	} {
		if got := tools.Name(written); got != want {
			t.Errorf("%q gave %q, want %q", written, got, want)
		}
	}
}

func TestABuriedCallIsFoundInProse(t *testing.T) {
	reply, found := Buried("Send {\"name\": \"rm\"}, or:\n```json\n"+jsonRead+"\n```\nDone.", tools)
	if !found || reply.Text != `Send {"name": "rm"}, or:` || reply.Calls[0].Arguments != `{"path":"a"}` {
		t.Errorf("got %+v", reply)
	}
}
