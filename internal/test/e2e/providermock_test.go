package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

type object = map[string]any

// A dialect is how one provider speaks, by its own docs. A mock of it is scripted: its model
// reads some files, one in each step, and then answers.
type dialect struct {
	config     string // of its section
	base, path string

	// check refuses what the provider refuses. It also refuses a request that lacks reasoning which the
	// provider would do without, since no test could otherwise tell.
	check func(req doc) error

	// reply returns the events of a step's reply, which reads file, or with none answers.
	reply func(req doc, step int, file string) []object
}

const providerAnswer = "It checks a password."

type providerMock struct {
	dialect
	url string

	mu       sync.Mutex
	bodies   []string
	refusals []string
}

var stepID = regexp.MustCompile(`step(\d{5})`)

// serveDialect starts a mock. It calls before, if that is set, ahead of each reply and each listing.
func serveDialect(t *testing.T, d dialect, files []string, before func(r *http.Request, step int)) *providerMock {
	m := &providerMock{dialect: d}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/show", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"capabilities":["completion","tools","thinking","vision"]}`)
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		if before != nil {
			before(r, listing)
		}
		http.NotFound(w, r)
	})
	mux.HandleFunc("POST "+d.path, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		req, step := parse(string(body)), 0
		if ids := stepID.FindAllSubmatch(body, -1); ids != nil {
			_, _ = fmt.Sscanf(string(ids[len(ids)-1][1]), "%d", &step)
			step++
		}
		err := d.check(req)
		m.mu.Lock()
		if m.bodies = append(m.bodies, string(body)); err != nil {
			m.refusals = append(m.refusals, err.Error())
		}
		m.mu.Unlock()
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, toJSON(object{"error": object{"type": "invalid_request_error", "message": err.Error()}}))
			return
		}
		if before != nil {
			before(r, step)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range d.reply(req, step, append(slices.Clip(files), "")[min(step, len(files))]) {
			switch {
			case d.path == "/api/chat":
				fmt.Fprintln(w, toJSON(event))
			case event["type"] != nil:
				fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], toJSON(event))
			default:
				fmt.Fprintf(w, "data: %s\n\n", toJSON(event))
			}
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *providerMock) as(name string, lines ...string) string {
	return fmt.Sprintf("\n[models.%s]\nbase_url = %q\napi_key_file = 'model.key'\n%s\n%s\n",
		name, m.url+m.base, m.config, strings.Join(lines, "\n"))
}

func (m *providerMock) seen() (bodies, refusals []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.bodies), slices.Clone(m.refusals)
}

func toJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func callID(step int) string      { return fmt.Sprintf("step%05d", step) }
func readArgs(file string) string { return toJSON(object{"path": file}) }

// thoughtFor is the reasoning that led to a call. Its white space must come back too.
func thoughtFor(id any) string { return fmt.Sprintf("\n Pondering <%s>. ", id.(string)[4:]) }

func onlyFields(d doc, fields string) error {
	table, _ := d.v.(object)
	for name := range table {
		if !slices.Contains(strings.Fields(fields), name) {
			return fmt.Errorf("Unknown parameter: '%s'", name) //nolint:staticcheck // as servers write it
		}
	}
	return nil
}

// chatDialect is chat completions. thinks returns the deltas that come before a call, and may add to that
// call. wants checks a past reply that made calls, and request all else.
func chatDialect(
	base string, thinks func(id string, call object) []object, wants func(m doc, id string) error, request func(doc) error,
) dialect {
	return dialect{
		config: "vision = true", base: base, path: base + "/chat/completions",
		check: func(req doc) (err error) {
			for _, m := range req.at("messages").items() {
				if _, isText := m.at("content").v.(string); m.at("role").v == "tool" && !isText {
					return errors.New("a message with the role 'tool' can hold only text")
				}
				if id, ok := m.at("tool_calls", 0, "id").v.(string); ok {
					err = errors.Join(err, wants(m, id))
				}
			}
			if request != nil && err == nil {
				err = request(req)
			}
			return err
		},
		reply: func(_ doc, step int, file string) (events []object) {
			call := object{"index": 0, "id": callID(step), "type": "function", "function": object{
				"name": "file_read", "arguments": readArgs(file),
			}}
			last := object{"tool_calls": []any{call}}
			if file == "" {
				last = object{"content": providerAnswer}
			}
			for _, delta := range append(thinks(callID(step), call), last) {
				events = append(events, object{"choices": []any{object{"delta": delta}}})
			}
			return append(events, object{
				"choices": []any{object{"delta": object{}, "finish_reason": "stop"}},
				"usage":   object{"prompt_tokens": 100, "completion_tokens": 10},
			})
		},
	}
}

// thinkingIn is for a provider that streams its reasoning as a field, and answers with refusal if that does not
// come back.
func thinkingIn(base, field, refusal string, request func(doc) error) dialect {
	return chatDialect(base,
		func(id string, _ object) []object {
			return []object{{field: thoughtFor(id)[:5]}, {field: thoughtFor(id)[5:]}}
		},
		func(m doc, id string) error {
			if got := m.at(field).v; got != thoughtFor(id) && got != " " {
				return errors.New(refusal)
			}
			return onlyFields(m, "role content tool_calls "+field)
		}, request)
}

func refuseForcedCalls(words string) func(doc) error {
	return func(req doc) error {
		if req.at("tool_choice").v == "required" {
			return errors.New(words)
		}
		return nil
	}
}

var dialects = map[string]dialect{
	"OpenAI": responsesDialect, "Claude": claudeDialect(false), "Vertex": claudeDialect(true), "Ollama": ollamaDialect,
	"DeepSeek": thinkingIn("/v1",
		"reasoning_content", "The `reasoning_content` in the thinking mode must be passed back to the API.",
		refuseForcedCalls("deepseek-v4-pro does not support this tool_choice")),
	"Kimi": thinkingIn("/v1", "reasoning_content",
		"thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
		refuseForcedCalls("tool_choice 'required' is incompatible with thinking enabled")),
	"Z.ai": thinkingIn("/api/paas/v4", "reasoning_content", "it was not sent back", nil),
	"vLLM": thinkingIn("/v1", "reasoning", "it was not sent back", nil),
	"Gemini": chatDialect("/v1beta/openai",
		func(id string, call object) []object {
			call["extra_content"] = object{"google": object{"thought_signature": thoughtFor(id)}}
			return nil
		},
		func(m doc, id string) error {
			switch m.at("tool_calls", 0, "extra_content", "google", "thought_signature").v {
			case thoughtFor(id), "skip_thought_signature_validator":
				return nil
			case nil:
				return errors.New("Function call is missing a thought_signature in functionCall parts") //nolint:staticcheck // its words
			}
			return errors.New("corrupted thought signature")
		}, nil),
	"Mistral": chatDialect("/v1",
		func(id string, _ object) []object { return []object{{"content": mistralThought(id)}} },
		func(m doc, id string) error {
			if toJSON(m.at("content").v) != toJSON(mistralThought(id)) {
				return errors.New("it was not sent back")
			}
			return onlyFields(m, "role content tool_calls")
		},
		func(req doc) error {
			if strings.Contains(strings.Join(req.at("messages").each("role"), " "), "tool user") {
				return errors.New("unexpected role 'user' after role 'tool'")
			}
			return nil
		}),
	"OpenRouter": chatDialect("/api/v1",
		func(id string, _ object) []object {
			piece := func(text string, detail object) object {
				return object{"reasoning": text, "reasoning_details": []any{detail}}
			}
			a, b := thoughtFor(id)[:5], thoughtFor(id)[5:]
			return []object{
				piece(a, object{"type": "reasoning.text", "index": 0, "text": a}),
				piece(b, object{"type": "reasoning.text", "index": 0, "text": b}),
				piece("", object{"type": "reasoning.text", "index": 0, "signature": "signed"}),
				piece("", object{"type": "reasoning.encrypted", "index": 1, "data": "sealed"}),
			}
		},
		func(m doc, id string) error {
			if toJSON(m.at("reasoning_details").v) != toJSON([]object{
				{"type": "reasoning.text", "index": 0, "text": thoughtFor(id), "signature": "signed"},
				{"type": "reasoning.encrypted", "index": 1, "data": "sealed"},
			}) {
				return errors.New("it was not sent back")
			}
			return nil
		}, nil),
}

func mistralThought(id string) []object {
	return []object{{"type": "thinking", "thinking": []object{{"type": "text", "text": thoughtFor(id)}}}}
}

var ollamaDialect = dialect{
	config: "provider = 'ollama'", path: "/api/chat",
	check: func(req doc) error {
		for _, m := range req.at("messages").items() {
			if id := m.at("tool_calls", 0, "id").v; id != nil && m.at("thinking").v != thoughtFor(id) {
				return errors.New("it was not sent back")
			}
		}
		return nil
	},
	reply: func(_ doc, step int, file string) []object {
		said := object{"tool_calls": []any{
			object{"id": callID(step), "function": object{"name": "file_read", "arguments": object{"path": file}}},
		}}
		if file == "" {
			said = object{"content": providerAnswer}
		}
		return []object{
			{"message": object{"thinking": thoughtFor(callID(step))}}, {"message": said},
			{"done": true, "prompt_eval_count": 100, "eval_count": 10},
		}
	},
}

func reasoningItem(id any) object {
	return object{
		"type": "reasoning", "id": "rs_" + id.(string)[4:], "summary": []any{}, "encrypted_content": thoughtFor(id),
	}
}

var responsesDialect = dialect{
	config: "api = 'responses'\nvision = true", base: "/v1", path: "/v1/responses",
	check: func(req doc) error {
		err := onlyFields(req, "model input tools tool_choice max_output_tokens include stream store reasoning text")
		if req.at("store").v != false || req.at("include", 0).v != "reasoning.encrypted_content" ||
			req.at("max_output_tokens").int() < 16 {
			return errors.New("it must store nothing, and be asked for its reasoning")
		}
		for _, tool := range req.at("tools").items() {
			if tool.at("name").v == nil || tool.at("strict").v != false {
				return errors.New("a tool must be flat, and is strict unless it says otherwise")
			}
		}
		input := req.at("input").items()
		for i, item := range input {
			switch item.at("type").v {
			case "function_call":
				if toJSON(input[i-2].v) != toJSON(reasoningItem(item.at("call_id").v)) || item.at("id").v == nil ||
					input[i-1].pick("id", "phase") != "msg_1 commentary" {
					return errors.New("a call was provided without what came before it")
				}
			case "function_call_output":
				if input[i-1].at("call_id").v != item.at("call_id").v {
					return errors.New("no tool call was found for this output")
				}
			}
		}
		return err
	},
	reply: func(_ doc, step int, file string) []object {
		item := func(when string, item object) object {
			return object{"type": "response.output_item." + when, "item": item}
		}
		text, phase := "Looking.", "commentary"
		if file == "" {
			text, phase = providerAnswer, "final_answer"
		}
		events := []object{
			{"type": "response.created"},
			item("added", object{"type": "reasoning", "encrypted_content": "unfinished"}),
			item("done", reasoningItem(callID(step))),
			item("added", object{"type": "message"}), {"type": "response.output_text.delta", "delta": text},
			item("done", object{"type": "message", "id": "msg_1", "phase": phase, "content": []any{object{"text": text}}}),
		}
		if file != "" {
			call := object{
				"type": "function_call", "id": "fc_1", "call_id": callID(step), "name": "file_read", "arguments": readArgs(file),
			}
			events = append(events, object{
				"type": "response.function_call_arguments.delta", "delta": readArgs(file),
			}, item("done", call))
		}
		return append(events, object{"type": "response.completed", "response": object{
			"usage": object{"input_tokens": 100, "output_tokens": 10, "output_tokens_details": object{"reasoning_tokens": 7}},
		}})
	},
}

var cacheMark = regexp.MustCompile(`"cache_control":\{"type":"ephemeral"\},?`)

// claudeSignature binds a thought to all that came before it in a request, which has so many turns.
func claudeSignature(req doc, turns int, thought any) string {
	prefix := toJSON([]any{req.at("system").v, req.at("tools").v, req.at("messages").v.([]any)[:turns], thought})
	return fmt.Sprintf("%.8x", sha256.Sum256(cacheMark.ReplaceAll([]byte(prefix), nil)))
}

func claudeDialect(vertex bool) dialect {
	d := dialect{config: "provider = 'anthropic'", path: "/v1/messages"}
	if vertex {
		d.config = "provider = 'vertex'\nproject = 'p'\nregion = 'global'\nmodel_name = 'c'"
		d.path = "/v1/projects/p/locations/global/publishers/anthropic/models/c:streamRawPredict"
	}
	d.check = func(req doc) error {
		if req.at("thinking", "type").v == "adaptive" && req.at("tool_choice", "type").v == "any" {
			return errors.New("thinking may not be enabled when tool_choice forces tool use")
		}
		for i, m := range req.at("messages").items() {
			first := m.at("content", 0)
			if first.at("type").v == "thinking" &&
				(first.at("signature").v != claudeSignature(req, i, first.at("thinking").v) ||
					m.at("content", 1, "data").v != "sealed") {
				return errors.New("invalid `signature` in `thinking` block: it is bound to a different conversation")
			}
		}
		return nil
	}
	d.reply = func(req doc, step int, file string) []object {
		thought := thoughtFor(callID(step))
		blocks := [][]object{
			{
				{"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": thought},
				{"type": "signature_delta", "signature": claudeSignature(req, len(req.at("messages").items()), thought)},
			},
			{{"type": "redacted_thinking", "data": "sealed"}},
			{{"type": "tool_use", "id": callID(step), "name": "file_read"},
				{"type": "input_json_delta", "partial_json": readArgs(file)}},
		}
		if file == "" {
			blocks[2] = []object{{"type": "text", "text": ""}, {"type": "text_delta", "text": providerAnswer}}
		}
		events := []object{{"type": "message_start", "message": object{"usage": object{"input_tokens": 100}}}}
		for i, block := range blocks {
			events = append(events, object{"type": "content_block_start", "index": i, "content_block": block[0]})
			for _, delta := range block[1:] {
				events = append(events, object{"type": "content_block_delta", "index": i, "delta": delta})
			}
			events = append(events, object{"type": "content_block_stop", "index": i})
		}
		return append(events, object{"type": "message_delta", "usage": object{"output_tokens": 10}},
			object{"type": "message_stop"})
	}
	return d
}

// listing is the step of a request that asks a mock about its models.
const listing = -1
