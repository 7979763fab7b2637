package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The Messages API's rules are checked in internal/model. This is the whole way
// there from a sandbox, against a scripted stand-in.
func TestASandboxedTeammateUsesClaude(t *testing.T) {
	t.Parallel()
	requests := make(chan doc, 10)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sk-test-key" {
			http.Error(w, "wrong key", http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		requests <- parse(string(body))
		block, delta, stop := `{"type":"tool_use","id":"toolu_1","name":"file_read","input":{}}`,
			`{"type":"input_json_delta","partial_json":"{\"path\":\"src/auth.go\"}"}`, "tool_use"
		if strings.Contains(string(body), "tool_result") {
			block, delta, stop = `{"type":"text","text":""}`, `{"type":"text_delta","text":"reviewed"}`, "end_turn"
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":90}}}`,
			`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
			`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
			`{"type":"content_block_stop","index":0}`,
			`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":5}}`,
			`{"type":"message_stop"}`,
		} {
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", parse(event).at("type"), event)
		}
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	lead := start(t, setup{image: "navra-agent",
		rest: fmt.Sprintf("[models.claude]\nprovider = \"anthropic\"\nbase_url = %q\napi_key_env = \"TEST_KEY\"\n",
			server.URL)}).lead()
	team := lead.team()
	lead.assign(team, "w", "Review src/auth.go", "locality", "remote", "temperature", 0.5, "max_tokens", 300,
		"force_tool_iterations", 1)
	is(t, lead.result(team, "w").pick("status", "output", "error"), "done reviewed <nil>")
	is(t, lead.member(team, "w").pick("mode", "model", "tokens_used"),
		"podman claude 48") // twice 10, a tenth of 90, and 5

	first, second := receive(t, requests), receive(t, requests)
	is(t, first.pick("temperature", "max_tokens", "tool_choice"), "0.5 300 map[type:any]")
	has(t, first.at("system"), "cache_control")
	is(t, second.at("messages", 1, "content", 0).pick("type", "id", "input"), "tool_use toolu_1 map[path:src/auth.go]")
	has(t, second.at("messages", 2), "tool_result", "toolu_1", "hunter2")
}
