package model

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

const (
	vertexRoute = "POST /v1/projects/proj/locations/us-east5/publishers/anthropic/models/claude@1:streamRawPredict"

	// conversation holds what Claude would refuse as it is.
	conversation = `"messages":[
		{"role":"system","content":"Be brief."},
		{"role":"user","content":"Look."},
		{"role":"assistant","content":" ","reasoning_content":"private","tool_calls":[
			{"id":"one","function":{"name":"read","arguments":"{\"path\":\"a\"}"}},
			{"id":"functions.list:1","function":{"name":"list","arguments":"{oops"}}]},
		{"role":"tool","tool_call_id":"one","content":"text"},
		{"role":"tool","tool_call_id":"functions.list:1","content":""},
		{"role":"assistant","content":""},
		{"role":"user","content":"Go on."}]`
	twoTools = `"tools":[
		{"type":"function","function":{"name":"read","description":"Reads.","parameters":{"type":"object","properties":{"path":{"type":"string"}},"additionalProperties":false}}},
		{"type":"function","function":{"name":"list"}}]`
)

var (
	plainClaude = claudeMock{events: claudeOpening + claudeEnding("end_turn")}
	plainVertex = claudeMock{vertex: true, events: plainClaude.events}
)

func claudeModel(t *testing.T, handler http.HandlerFunc) *Model {
	t.Helper()
	url := serve(t,
		routes{"POST /v1/messages": handler, "GET /v1/models/claude": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"id":"claude","max_input_tokens":200000}`)
		}})
	return one(t, config.Model{Provider: config.Anthropic, BaseURL: url, ModelName: "claude", Locality: config.Remote})
}

func TestClaudeIsTranslatedBothWays(t *testing.T) {
	bodies := make(chan string, 1)
	m := claudeModel(t, recording(bodies, claudeMock{events: claudeOpening + events(
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"toolu_1","name":"read","input":{}}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"path\":"}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"\"b\"}"}}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"toolu_2","name":"list","input":{}}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":""}}`,
	) + claudeEnding("tool_use")}.serve))
	reply := mustComplete(t, m,
		request(t, `{"temperature":1.5,"stop":["END"],"tool_choice":"required",`+twoTools+","+conversation+"}"))

	equalJSON(t, <-bodies,
		strings.NewReplacer("MARK", `"cache_control":{"type":"ephemeral"}`,
			"SAFE", claudeID("functions.list:1")).Replace(`{
		"model":"claude","max_tokens":8192,"stream":true,"temperature":1,"stop_sequences":["END"],"tool_choice":{"type":"any"},
		"system":[{"type":"text","text":"Be brief.",MARK}],
		"tools":[
			{"name":"read","description":"Reads.","input_schema":{"type":"object","properties":{"path":{"type":"string"}},"additionalProperties":false}},
			{"name":"list","input_schema":{"type":"object"},MARK}],
		"messages":[
			{"role":"user","content":[{"type":"text","text":"Look.",MARK}]},
			{"role":"assistant","content":[
				{"type":"tool_use","id":"one","name":"read","input":{"path":"a"}},
				{"type":"tool_use","id":"SAFE","name":"list","input":{}}]},
			{"role":"user","content":[
				{"type":"tool_result","tool_use_id":"one","content":[{"type":"text","text":"text"}]},
				{"type":"tool_result","tool_use_id":"SAFE"},
				{"type":"text","text":"Go on.",MARK}]}]}`))
	equal(t, reply.Message.Reasoning()+", "+reply.Message.Text(), "hm, Looking.")
	equal(t, reply.Message.Calls(), []chat.ToolCall{
		{ID: "toolu_1", Function: chat.FunctionCall{Name: "read", Arguments: `{"path":"b"}`}},
		{ID: "toolu_2", Function: chat.FunctionCall{Name: "list", Arguments: "{}"}},
	})
	equal(t, reply, chat.Reply{
		Message:      reply.Message,
		FinishReason: "tool_calls",
		Usage: chat.Usage{
			PromptTokens: 125, CompletionTokens: 40, TotalTokens: 165,
			PromptDetails: chat.PromptDetails{CachedTokens: 100, CacheWriteTokens: 20},
		},
	})
	equal(t, m.ContextSize, 200000)
}

func TestClaudeTakesEachOptionOfARequest(t *testing.T) {
	for option, want := range map[string]string{
		`"tool_choice":"none",` + twoTools:                          `"tool_choice":{"type":"none"}`,
		`"tool_choice":{"function":{"name":"list"}},` + twoTools:    `"tool_choice":{"name":"list","type":"tool"}`,
		`"tool_choice":"required"`:                                  `[called read with`,
		`"response_format":{"type":"json_object"}`:                  `one JSON object`,
		`"response_format":{"json_schema":{"schema":{"type":"x"}}}`: `"output_config":{"format":{"schema":{"type":"x"},"type":"json_schema"}}`,
	} {
		bodies := make(chan string, 1)
		mustComplete(t, claudeModel(t, recording(bodies, plainClaude.serve)),
			request(t, "{"+option+","+conversation+"}"))
		contains(t, <-bodies, want)
	}
}

func TestARecentClaudeIsAskedAgainWithoutWhatItRefuses(t *testing.T) {
	bodies := make(chan string, 10)
	m := claudeModel(t, recording(bodies, claudeMock{recent: true, events: plainClaude.events}.serve))
	for _, want := range []int{3, 4} {
		mustComplete(t, m, request(t, `{"temperature":0,"tool_choice":"required",`+twoTools+","+conversation+"}"))
		equal(t, len(bodies), want)
	}
}

func TestATeammatesSettingsReachClaudeOnBothRoutes(t *testing.T) {
	bodies := make(chan string, 1)
	for _, m := range []*Model{
		claudeModel(t, recording(bodies, plainClaude.serve)),
		vertexModelWith(t, config.Model{APIKeyEnv: "KEY"}, recording(bodies, plainVertex.serve)),
	} {
		mustComplete(t, m,
			request(t, `{"temperature":0,"max_tokens":77,"tool_choice":"required",`+twoTools+","+conversation+"}"))
		var sent mockRequest
		equal(t, json.Unmarshal([]byte(<-bodies), &sent), nil)
		equal(t, sent.Temperature, new(0.0))
		equal(t, sent.MaxTokens, 77)
		equal(t, sent.Choice, &struct{ Type, Name string }{Type: "any"})
	}
}

func TestClaudeStopReasons(t *testing.T) {
	for reason, want := range map[string]string{
		"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "model_context_window_exceeded": "length",
	} {
		equal(t, mustComplete(t, claudeModel(t, claudeMock{events: claudeOpening + claudeEnding(reason)}.serve),
			hello).FinishReason, want)
	}
}

func TestClaudeFailuresAreClassifiedAndNotRetried(t *testing.T) {
	overloaded := claudeError("overloaded_error", "Overloaded")
	for name, c := range map[string]struct {
		handler    http.HandlerFunc
		code, kept string
	}{
		"overloaded":        {answer(529, overloaded), chat.CodeBusy, ""},
		"overloaded midway": {claudeMock{events: claudeOpening + events(overloaded)}.serve, chat.CodeBusy, "Looking."},
		"too long": {
			answer(400, claudeError("invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum")),
			chat.CodeOverflow, "",
		},
		"forbidden": {answer(403, claudeError("permission_error", testKey)), chat.CodeRejected, ""},
		"refusal": {
			claudeMock{events: claudeOpening + claudeEnding("refusal")}.serve, chat.CodeRejected, "Looking.",
		},
		"early end": {claudeMock{events: claudeOpening}.serve, chat.CodeUnreachable, "Looking."},
	} {
		t.Run(name, func(t *testing.T) {
			bodies := make(chan string, 10)
			reply, err := complete(t, claudeModel(t, recording(bodies, c.handler)), hello)
			failsWith(t, err, c.code)
			equal(t, reply.Message.Text(), c.kept)
			equal(t, len(bodies), 1)
		})
	}
}

func TestClaudeTakesNothingFromTheEnvironment(t *testing.T) {
	t.Setenv("ANTHROPIC_BASE_URL",
		serve(t, routes{"/": func(http.ResponseWriter, *http.Request) { t.Error("ANTHROPIC_BASE_URL was used") }}))
	t.Setenv("ANTHROPIC_AUTH_TOKEN", "ambient")
	t.Setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Extra: ambient")
	mustComplete(t, claudeModel(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, strings.Contains(fmt.Sprint(r.Header), "ambient"), false)
		plainClaude.serve(w, r)
	}), hello)
}

func vertexModel(t *testing.T, cfg config.Model) *Model {
	t.Helper()
	return vertexModelWith(t, cfg, plainVertex.serve)
}

func vertexModelWith(t *testing.T, cfg config.Model, handler http.HandlerFunc) *Model {
	t.Helper()
	cfg.Provider, cfg.Locality = config.Vertex, config.Remote
	cfg.Project, cfg.Region, cfg.ModelName = "proj", "us-east5", "claude@1"
	cfg.BaseURL = serve(t, routes{vertexRoute: handler})
	return one(t, cfg)
}

// serviceAccount writes a key file whose token_uri is a mock. That checks the
// signed assertion, and then lets grant answer.
func serviceAccount(t *testing.T, grant http.HandlerFunc) string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	url := serve(t, routes{"POST /token": func(w http.ResponseWriter, r *http.Request) {
		claims := jwt.MapClaims{}
		_, err := jwt.ParseWithClaims(r.FormValue("assertion"), claims, func(*jwt.Token) (any, error) {
			return &key.PublicKey, nil
		})
		equal(t, err, nil)
		equal(t, claims["scope"], "https://www.googleapis.com/auth/cloud-platform")
		grant(w, r)
	}})
	private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return writeFile(t,
		fmt.Sprintf(
			`{"type":"service_account","client_email":"test@example.invalid","private_key":%q,"token_uri":"%s/token"}`,
			private, url))
}

func TestVertexSignsInOnceAndOnlyWhenCalled(t *testing.T) {
	var grants atomic.Int32
	m := vertexModel(t, config.Model{CredentialsFile: serviceAccount(t, func(w http.ResponseWriter, _ *http.Request) {
		grants.Add(1)
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, testKey)
	})})
	equal(t, grants.Load(), 0)
	for range 2 {
		equal(t, mustComplete(t, m, request(t, `{"temperature":0.2,`+twoTools+","+conversation+"}")).Message.Text(),
			"Looking.")
	}
	equal(t, grants.Load(), 1)
}

func TestVertexTellsBadCredentialsFromAnOutage(t *testing.T) {
	for status, code := range map[int]string{400: chat.CodeRejected, 503: chat.CodeUnreachable} {
		_, err := complete(t,
			vertexModel(t, config.Model{CredentialsFile: serviceAccount(t, answer(status, "{}"))}), hello)
		failsWith(t, err, code, "Google")
	}
}

func TestVertexTakesAnAccessTokenAndRereadsItsFile(t *testing.T) {
	mustComplete(t, vertexModel(t, config.Model{APIKeyEnv: "KEY"}), hello)

	path := writeFile(t, "expired")
	m := vertexModel(t, config.Model{APIKeyFile: path})
	_, err := complete(t, m, hello)
	failsWith(t, err, chat.CodeRejected, "401")
	equal(t, os.WriteFile(path, []byte(testKey+"\n"), 0o600), nil)
	mustComplete(t, m, hello)
}

func TestVertexHostFollowsTheRegion(t *testing.T) {
	equal(t, vertexURL("global"), "https://aiplatform.googleapis.com")
	equal(t, vertexURL("eu"), "https://aiplatform.eu.rep.googleapis.com")
	equal(t, vertexURL("us-east5"), "https://us-east5-aiplatform.googleapis.com")
}
