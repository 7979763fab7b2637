package model

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"navrad/internal/config"
	"navrad/internal/protocol/chat"
)

const (
	saysOK       = `{"choices":[{"message":{"content":"ok"}}]}`
	thinksToCall = `{"choices":[{"message":{"reasoning_content":"secret plan","tool_calls":[{"id":"c1",` +
		`"function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"signed"}}}]}}]}`
)

// fussy serves chat completions, and refuses with words the bodies for which refuses is true.
func fussy(t *testing.T, cfg config.Model, reply, words string, refuses func(string) bool) (*Model, <-chan string) {
	bodies := make(chan string, 10)
	cfg.BaseURL = serve(t, routes{"POST /v1/": recording(bodies, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); refuses != nil && refuses(string(body)) {
			answer(400, fmt.Sprintf(`[{"error":{"message":%q}}]`, words))(w, r)
		} else {
			ok(reply)(w, r)
		}
	})})
	return one(t, cfg), bodies
}

func holds(part string) func(string) bool {
	return func(body string) bool { return strings.Contains(body, part) }
}

func after(reply chat.Reply, images ...chat.Image) chat.Request {
	return chat.Request{
		Messages: []chat.Message{hello.Messages[0], reply.Message, chat.NewResult("c1", "done", images...)},
	}
}

func TestReasoningGoesToNoOtherModel(t *testing.T) {
	maker, own := fussy(t, config.Model{}, thinksToCall, "", nil)
	next := after(mustComplete(t, maker, hello))
	<-own
	mustComplete(t, maker, next)
	contains(t, <-own, "secret plan", "signed")

	sameServer := one(t, config.Model{BaseURL: maker.backend.cfg.BaseURL, ModelName: "other"})
	mustComplete(t, sameServer, next)
	sameName, others := fussy(t, config.Model{}, saysOK, "", nil)
	mustComplete(t, sameName, next)
	if sent := <-own + <-others; strings.Contains(sent, "secret plan") || strings.Contains(sent, "signed") {
		t.Errorf("other models were sent %s", sent)
	}
}

func TestAModelThatDemandsReasoningTakesAnothersCalls(t *testing.T) {
	foreign := after(chat.Reply{Message: chat.NewMessage(chat.Assistant, "", chat.ToolCall{ID: "c1"})})
	for standIn, words := range map[string]string{
		`"reasoning_content":" "`:          "The `reasoning_content` in the thinking mode must be passed back to the API.",
		"skip_thought_signature_validator": "Function call is missing a thought_signature in functionCall parts.",
	} {
		m, bodies := fussy(t, config.Model{}, saysOK, words, func(body string) bool {
			return !strings.Contains(body, standIn)
		})
		mustComplete(t, m, foreign)
		mustComplete(t, m, foreign)
		equal(t, len(bodies), 3)
	}
}

func TestACallGoesOnWithoutWhatItsServerRefuses(t *testing.T) {
	picture := chat.Image{MediaType: "image/png", Base64: "cGljdHVyZQ=="}
	for part, c := range map[string]struct {
		words   string
		forgets bool
	}{
		"signed":       {"Corrupted thought signature.", true},
		"secret plan":  {"property 'reasoning_content' is unsupported", false},
		picture.Base64: {"Could not process image", false},
	} {
		m, bodies := fussy(t, config.Model{Vision: new(true)}, thinksToCall, c.words, holds(part))
		reply := mustComplete(t, m, after(mustComplete(t, m, hello), picture))
		equal(t, reply.ReasoningRefused, c.forgets)
		equal(t, len(bodies), 3)
	}
}

func TestAModelThatCannotSeeIsSentNoImage(t *testing.T) {
	m, bodies := fussy(t, config.Model{}, saysOK, "", nil)
	mustComplete(t, m, after(chat.Reply{}, chat.Image{MediaType: "image/png", Base64: "cGljdHVyZQ=="}))
	body := <-bodies
	contains(t, body, "cannot see")
	equal(t, strings.Contains(body, "cGljdHVyZQ"), false)
}

func TestExtraBodyIsLaidOverEveryProtocolsRequest(t *testing.T) {
	extra := map[string]any{
		"temperature": 0.25, "stream_options": map[string]any{"x": true}, "logit_bias": map[string]any{"13": -100},
		"a.b*": []any{"c"},
	}
	for _, cfg := range []config.Model{
		{}, {API: config.ResponsesAPI}, {Provider: config.Ollama}, {Provider: config.Anthropic},
	} {
		bodies := make(chan string, 1)
		refuse := recording(bodies, answer(400, "long-secret-header is bad"))
		cfg.BaseURL = serve(t, routes{"POST /v1/": refuse, "POST /api/chat": refuse, "POST /api/show": ok("{}")})
		cfg.ExtraBody, cfg.Headers = extra, map[string]string{"Api-Key": "long-secret-header"}
		req := hello
		req.Temperature = new(0.9)
		_, err := complete(t, one(t, cfg), req)
		failsWith(t, err, chat.CodeRejected, "[header] is bad")
		body := <-bodies
		contains(t, body, `"temperature":0.25`, `"x":true`, `"logit_bias":{"13":-100}`, `"a.b*":["c"]`, "hello")
		equal(t, strings.Contains(body, "include_usage"), cfg.Provider == "" && cfg.API == "")
	}
}

func TestARefusalIsNoAnswer(t *testing.T) {
	m, _ := fussy(t, config.Model{}, `{"choices":[{"message":{"content":null,"refusal":"I will not."}}]}`, "", nil)
	_, err := complete(t, m, hello)
	failsWith(t, err, chat.CodeRejected, "declined", "I will not.")
}

func TestHowAResponseEnds(t *testing.T) {
	const usage = `"usage":{"input_tokens":50,"output_tokens":9,"input_tokens_details":{"cached_tokens":40},` +
		`"output_tokens_details":{"reasoning_tokens":8}}`
	respond := func(list ...string) (chat.Reply, error) {
		m, _ := fussy(t, config.Model{API: config.ResponsesAPI}, events(list...), "", nil)
		return complete(t, m, hello)
	}
	reply, err := respond(
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},` + usage + `}}`)
	equal(t, fmt.Sprint(reply.FinishReason, reply.Usage, err), "length{50 9 59 false {40 0} {8}} <nil>")

	for event, want := range map[string]string{
		`{"type":"response.output_text.delta","delta":"half"}`:                                         chat.CodeUnreachable,
		`{"type":"response.failed","response":{"error":{"code":"server_error","message":"x"}}}`:        chat.CodeUnreachable,
		`{"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}}`:           chat.CodeOverflow,
		`{"type":"error","code":"rate_limit_exceeded","message":"slow down"}`:                          chat.CodeBusy,
		`{"type":"error","error":{"type":"insufficient_quota","code":"insufficient_quota"}}`:           chat.CodeRejected,
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`: chat.CodeRejected,
	} {
		_, err := respond(event)
		failsWith(t, err, want)
	}
	_, err = respond(`{"type":"response.refusal.delta","delta":"No."}`, `{"type":"response.completed"}`)
	failsWith(t, err, chat.CodeRejected, "declined", "No.")
}

func TestChatCompletionsThatRefuseToolsNameTheOtherAPI(t *testing.T) {
	const words = "Function tools with reasoning_effort are not supported in /v1/chat/completions. " +
		"Please use /v1/responses instead."
	m, _ := fussy(t, config.Model{}, saysOK, words, holds("hello"))
	_, err := complete(t, m, hello)
	failsWith(t, err, chat.CodeRejected, `set api = "responses"`)
}

// slowThinker announces a thought, and is then silent for so long.
type slowThinker time.Duration

func (s slowThinker) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		fmt.Fprint(w, events(`{"type":"response.output_item.added","item":{"type":"reasoning"}}`))
		select {
		case <-time.After(time.Duration(s)):
			fmt.Fprint(w, events(`{"type":"response.completed"}`))
		case <-r.Context().Done():
		}
		w.CloseWithError(context.Cause(r.Context()))
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func TestAModelMayThinkUnseenForAsLongAsItsCapAllows(t *testing.T) {
	for silence, stalls := range map[time.Duration]bool{11 * time.Minute: false, 12 * time.Minute: true} {
		synctest.Test(t, func(t *testing.T) {
			cfg := config.Model{
				Provider: config.OpenAI, API: config.ResponsesAPI, BaseURL: "http://mock", Locality: config.Remote,
			}
			c, err := Open(map[string]config.Model{"m": cfg}, Options{Transport: slowThinker(silence)})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			_, err = complete(t, c.Models()[0], hello)
			equal(t, strings.Contains(fmt.Sprint(err), "stalled"), stalls)
		})
	}
}
