package markup

import "cmp"

const (
	toolName = `([\w.-]+)`
	nameAttr = `\s*name\s*=\s*["']?([\w.-]+)["']?([^<>]*)>`

	// Harmony and its relatives address each message, before or after they name its channel.
	harmonyStart = `(?:<\|start\|>\s*assistant\s*)?`
	harmonyCall  = harmonyStart + `(?:<\|channel\|>\s*\w+\s+)?to=` + toolName +
		`(?:[\w ]|<\|channel\|>|<\|constrain\|>)*<\|message\|>`

	minimax = `\]<\]minimax\[>\[`
)

// endOfTurn is what a server may leave at the end of a reply.
var endOfTurn = either(
	tokens(`<|im_end|> <|eot_id|> <|eom_id|> <|end_of_text|> <|endoftext|> <|end|> <|return|> <|call|>
	<|eot|> <|eom|> <｜end▁of▁sentence｜> <|END_OF_TURN_TOKEN|> <|observation|> <|role_end|> <|message_sep|> <seed:eos>
	<end_of_turn> <turn|> <|tool_response> <|end_message|> <|content_model_end_sampling|> <|close|>response<|sep|>
	<|close|>message<|sep|> <|end_of_msg|> <|ifm|im_end|> <|plamo:tag|> <SPECIAL_12> [e~[
	<end_of_sentence>`), `<｜hy_eos[\w:-]*｜>`)

// formats are the ways in which models write calls. Where two start alike, the first that fits is taken.
var formats = compile([]format{
	{
		families: "Hermes, Qwen 2.5 and 3, Granite, SmolLM3, ERNIE, Hunyuan, xLAM, Ripple, Apriel, MiniMax M1, " +
			"LongCat, Nemotron Nano 2, Dots, K2 Horizon",
		open: `<(?:longcat_|dots_|ifm\|)?(?:tool_calls?|function_call)>|<TOOLCALL>|<\|tool_call\|>`,
		end:  `</(?:longcat_|dots_|ifm\|)?(?:tool_calls?|function_call)>|</TOOLCALL>|<\|/tool_call\|>|<sep>`,
		body: jsonCalls,
	},
	{families: "Llama 3 and 4", open: tokens(`<|python_tag|> <|python_start|>`), end: `<\|python_end\|>`, body: jsonCalls},
	{families: "Mistral before 2025", open: `\[TOOL_CALLS\]`, end: `</s>`, body: jsonCalls},
	{families: "Command R7B and A", open: `<\|START_ACTION\|>`, end: `<\|END_ACTION\|>`, body: jsonCalls},
	{
		families: "Command R+",
		mark:     "Action:\\s*```json\\s*\\[\\s*\\{\\s*\"tool_name\"", open: "Action:\\s*```json", end: "```",
		body: jsonCalls,
	},
	{families: "Phi-4-mini, FireFunction", mark: `functools\[\s*\{`, open: `functools`, body: jsonCalls},
	{families: "InternLM", open: `<\|action_start\|>\s*<\|plugin\|>`, end: `<\|action_end\|>`, body: jsonCalls},
	{families: "Apertus", open: `<\|tools_prefix\|>`, end: `<\|tools_suffix\|>`, body: jsonCalls},
	{families: "Ergo", open: `<ctrl3>`, end: `<ctrl4>`, body: jsonCalls},
	{
		families: "GigaChat",
		open:     `(?:<\|message_sep\|>\s*)?function call<\|role_sep\|>|<\|function_call\|>`, end: `</s>`,
		body: jsonCalls,
	},
	{
		families: "Inkling",
		open:     `(?:<\|message_model\|>)?[\w.-]*<\|content_invoke_tool_json\|>`,
		body:     jsonCalls,
	},

	{
		families: "Mistral, Devstral, Magistral",
		open:     `\[TOOL_CALLS\]`, end: `</s>`,
		head: toolName + `(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?`, body: jsonArguments,
	},
	{
		families: "Hermes, when it leaves out the outer object",
		open:     `<tool_call>`, end: `</tool_call>`,
		head: toolName, body: jsonArguments,
	},
	{families: "gpt-oss, LLM-jp", mark: harmonyCall, head: harmonyCall, body: jsonArguments},
	{
		families: "gpt-oss without its special tokens",
		mark:     `(?:commentary )?to=functions\.`,
		head:     `(?:commentary )?to=functions\.` + toolName + `(?: \w+)*`, body: jsonArguments,
	},
	{
		families: "DeepSeek V3, R1 and V3.1",
		open:     tokens(`<｜tool▁calls▁begin｜> <｜tool▁call▁begin｜>`),
		end:      tokens("<｜tool▁calls▁end｜> <｜tool▁call▁end｜> ```"),
		head:     `(?:function<｜tool▁sep｜>)?` + toolName + "(?:<｜tool▁sep｜>|\\s*```json)", body: jsonArguments,
	},
	{
		families: "Kimi K2",
		open:     tokens(`<|tool_calls_section_begin|> <|tool_call_begin|>`),
		end:      tokens(`<|tool_calls_section_end|> <|tool_call_end|>`),
		head:     toolName + `(?::\d+)?\s*<\|tool_call_argument_begin\|>`, body: jsonArguments,
	},
	{
		families: "Solar Open",
		open:     `(?:<\|begin\|>assistant)?<\|tool_calls\|>|<\|tool_call:begin\|>`,
		end:      tokens(`<|tool_call:end|> <|calls|>`),
		head:     `[\w-]*<\|tool_call:name\|>` + toolName + `<\|tool_call:args\|>`, body: jsonArguments,
	},
	{
		families: "PLaMo 3",
		open:     `<\|plamo:begin_tool_requests?:plamo\|>`, end: `<\|plamo:end_tool_\w+:plamo\|>`,
		head: `<\|plamo:begin_tool_name:plamo\|>` + toolName + `(?:\s*<\|plamo:[\w:]+\|>(?:json)?)+`,
		body: jsonArguments,
	},
	{
		families: "Functionary 3.1, Llama 3.1",
		mark:     `<function=|<tool_call>`, open: `<tool_call>`, end: `</function>|</tool_call>`,
		head: `<function=` + toolName + `>`, body: jsonArguments,
	},
	{families: "Functionary 3.2", mark: `>>>[\w.-]+\n\{`, head: `>>>` + toolName + `\n`, body: jsonArguments},

	{
		families: "Qwen3-Coder, Qwen 3.5 and later, Nemotron 3, Granite 4.2, Step 3.5 and 5, MiMo, LFM3, Seed-OSS, ZAYA",
		mark:     `<function=|<(?:seed:|zyphra_)?tool_call>`,
		open:     `<(?:seed:|zyphra_)?tool_call>`, end: `</(?:seed:|zyphra_)?tool_call>`,
		head: `<function=` + toolName + `>`,
		body: tagged(tags{
			key: `<parameter=([^<>\s]+)()>`, endValue: `</parameter>`, endCall: `</function>|</tool_call>`, padded: true,
		}),
	},
	keysAndValues("GLM 4.5 and later, Ling, Laguna, Spark, Hy3 and Hy4", ``, `(?::[\w-]+)?`),
	keysAndValues("K2 Horizon", `ifm\|`, ``),
	invocations("DeepSeek V3.2, V4 and V4.1", `｜DSML｜ ?`, `<｜DSML｜ ?\w*(?:calls|tool)>`, `</｜DSML｜ ?\w*(?:calls|tool)>`),
	invocations("MiniMax M2, Dots", ``,
		`<(?:minimax:tool_call|dots_function_call|function_calls)>`,
		`</(?:minimax:tool_call|dots_function_call|function_calls)>`),
	invocations("Step 3", `steptml:`,
		`<｜tool_calls?_begin｜>(?:\s*function\s*<｜tool_sep｜>)?`, `<｜tool_calls?_end｜>`),
	invocations("Muse", `atem:`,
		harmonyStart+`to=[\w.-]+<\|message\|>|<atem:function_calls>`, `</atem:function_calls>`),
	{
		families: "Harmony with XML arguments",
		mark:     harmonyCall, head: harmonyCall,
		body: tagged(tags{
			key: `<rfl:parameter` + nameAttr, endValue: `</rfl:parameter>`, endCall: `<\|(?:end|call)\|>|$`, padded: true,
		}),
	},
	{
		families: "MiniCPM 5",
		mark:     `<function\s*name=`, head: `<function` + nameAttr,
		body: tagged(tags{key: `<param` + nameAttr, endValue: `</param>`, endCall: `</function>`, cdata: true}),
	},
	{
		families: "Kimi K3",
		open:     `(?:<\|close\|>response<\|sep\|>\s*)?<\|open\|>tools<\|sep\|>`, end: `<\|close\|>tools<\|sep\|>`,
		head: `<\|open\|>call tool="` + toolName + `"[^<>]*<\|sep\|>`,
		body: tagged(tags{
			key:      `<\|open\|>argument key="([^"<>]+)"([^<>]*)<\|sep\|>`,
			endValue: `<\|close\|>argument<\|sep\|>`, endCall: `<\|close\|>call<\|sep\|>`,
		}),
	},
	{
		families: "MiniMax M3",
		open:     minimax + `<tool_call>`, end: minimax + `</tool_call>`,
		head: minimax + `<invoke` + nameAttr, body: elementArguments,
	},

	{
		families: "Gemma 4, FunctionGemma",
		mark:     tokens(`<|tool_call> <start_function_call>`) + `|call:[\w.-]+\{`,
		open:     tokens(`<|tool_call> <start_function_call>`),
		end:      tokens(`<tool_call|> <end_function_call> <start_function_response>`),
		head:     `call:` + toolName, body: literalArguments,
	},
	{
		families: "Llama 4, LFM2, OLMo 3",
		open:     tokens(`<|python_start|> <|python_tag|> <|tool_call_start|> <function_calls>`),
		end:      tokens(`<|python_end|> <|tool_call_end|> </function_calls>`),
		body:     pythonCalls,
	},
	{families: "LFM2, when asked for JSON", open: `<\|tool_call_start\|>`, end: `<\|tool_call_end\|>`, body: jsonCalls},
})

// unmarked are the formats of families that mark no call, and of those whose marks the server has dropped.
var unmarked = compile([]format{
	{families: "Llama 3, xLAM", body: jsonCalls},
	{families: "Llama 3.2 and 4", body: pythonCalls},
	{families: "Mistral, Functionary 3.2", head: `(?:>>>)?` + toolName, body: jsonArguments},
})

// keysAndValues is the format <tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>,
// with something before and after each tag's name.
func keysAndValues(families, before, after string) format {
	open := func(name string) string { return `<` + before + name + after + `>` }
	end := func(name string) string { return `</` + before + name + after + `>` }
	return format{
		families: families,
		open:     open(`tool_calls?`), end: end(`tool_calls`) + `|</assistant>`,
		head: toolName + `\s*(?:` + open(`tool_sep`) + `)?`,
		body: tagged(tags{
			key: open(`arg_key`) + `\s*([^<>\s]+)\s*` + end(`arg_key`) + `\s*` +
				`(?:` + open(`arg_type`) + `([^<>]*)` + end(`arg_type`) + `\s*)?` + open(`arg_value`),
			endValue: end(`arg_value`), endCall: end(`tool_call`),
		}),
	}
}

// invocations is the format <invoke name="NAME"><parameter name="KEY">VALUE</parameter></invoke>, in a namespace.
func invocations(families, space, open, end string) format {
	head := `<` + space + `invoke` + nameAttr
	return format{
		families: families,
		mark:     either(open, head), open: open, end: end, head: head,
		body: tagged(tags{
			key: `<` + space + `parameter` + nameAttr, endValue: `</` + space + `parameter>`,
			endCall: `</` + space + `invoke>`,
		}),
	}
}

// marker matches the start of a call in any of formats.
var marker = func() pattern {
	var marks []string
	for _, f := range formats {
		marks = append(marks, cmp.Or(f.mark, f.open))
	}
	return prefix(either(marks...))
}()
