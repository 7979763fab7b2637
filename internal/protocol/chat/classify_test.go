package chat_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"navrad/internal/protocol/chat"
)

func TestClassifyReadsEachServersFailures(t *testing.T) {
	for name, c := range map[string]struct {
		status       int
		body, code   string
		window, want int
	}{
		"llama.cpp overflow": {
			400, `{"error":{"code":400,"message":"too big","type":"exceed_context_size_error","n_ctx":4096}}`,
			chat.CodeOverflow, 4096, 400,
		},
		"Gemini": {
			400, `[{"error":{"message":"The input token count (1200000) exceeds the maximum number of tokens ` +
				`allowed (1048576)."}}]`,
			chat.CodeOverflow, 1048576, 400,
		},
		"xAI": {
			400, `{"code":"Client specified an invalid argument","error":"This model's maximum prompt length is 131072 but ` +
				`the request contains 537812 tokens."}`,
			chat.CodeOverflow, 131072, 400,
		},
		"Kimi": {
			400, `{"error":{"message":"Invalid request: Your request exceeded model token limit: 262144 (requested: 265424)"}}`,
			chat.CodeOverflow, 262144, 400,
		},
		"MiniMax": {
			400, `{"error":{"message":"invalid params, context window exceeds limit (2013)"}}`, chat.CodeOverflow, 0, 400,
		},
		"Z.ai": {400, `{"error":{"code":"1261","message":"Prompt exceeds max length"}}`, chat.CodeOverflow, 0, 400},
		"LM Studio": {
			400, `{"error":"Trying to keep the first 9000 tokens when context the overflows. However, ` +
				`the model is loaded with context length of only 4096 tokens"}`,
			chat.CodeOverflow, 4096, 400,
		},
		"OpenRouter's provider": {
			400, `{"error":{"message":"Provider returned error","metadata":{"raw":"{\"error\":{\"message\":\"prompt is too ` +
				`long: 9 tokens > 8 maximum\"}}"}}}`,
			chat.CodeOverflow, 8, 400,
		},
		"llama.cpp relayed": {
			500, `{"error":"request (9000 tokens) exceeds the available context size (8192 tokens)"}`,
			chat.CodeOverflow, 8192, 400,
		},
		"llama.cpp full cache": {
			500, `{"error":{"code":500,"message":"Context size has been exceeded."}}`, chat.CodeOverflow, 0, 400,
		},
		"vLLM bare object": {
			400, `{"object":"error","message":"This model's maximum context length is 2048 tokens.","code":400}`,
			chat.CodeOverflow, 2048, 400,
		},
		"vLLM engine": {
			400, `{"error":{"message":"The prompt (length 5000) is longer than the maximum model length of 4096."}}`,
			chat.CodeOverflow, 4096, 400,
		},
		"vLLM reply cap": {
			400, `{"error":{"message":"max_tokens=8192 cannot be greater than max_model_len=max_total_tokens=4096."}}`,
			chat.CodeOverflow, 4096, 400,
		},
		"vLLM input and cap": {
			400, `{"error":{"message":"However, the model's context length is only 8192 tokens"}}`, chat.CodeOverflow,
			8192, 400,
		},
		"vLLM no room left": {
			400, `{"error":{"message":"max_tokens must be at least 1, got -128."}}`, chat.CodeOverflow, 0, 400,
		},
		"OpenAI input limit": {
			400, `{"error":{"message":"Input tokens exceed the configured limit of 272000 tokens."}}`,
			chat.CodeOverflow, 272000, 400,
		},
		"OpenAI window": {
			400, `{"error":{"message":"Your input exceeds the context window of this model."}}`, chat.CodeOverflow,
			0, 400,
		},
		"Anthropic reply cap": {
			400, `{"error":{"message":"input length and max_tokens exceed context limit: 199759 + 8192 > 200000"}}`,
			chat.CodeOverflow, 200000, 400,
		},
		"an echoed prompt": {
			400, "bad field in " + strings.Repeat("text ", 400) + "prompt is too long", chat.CodeRejected, 0, 400,
		},
		"an output limit": {
			400, `{"error":{"message":"max_tokens: 9000 > 8192, which is the maximum allowed"}}`, chat.CodeRejected,
			0, 400,
		},
		"a spending cap": {
			429, `{"error":{"type":"rate_limit_error","message":"m",` +
				`"details":{"error_code":"enforced_spend_limit_reached"}}}`, chat.CodeRejected, 0, 400,
		},
		"details as a list": {
			429, `{"error":{"code":"insufficient_quota","message":"m","details":[{}]}}`, chat.CodeRejected, 0, 400,
		},
		"OpenAI by code": {
			400, `{"error":{"code":"context_length_exceeded","message":"no"}}`, chat.CodeOverflow, 0, 400,
		},
		"Anthropic overflow": {
			400, `{"error":{"message":"prompt is too long: 210000 tokens > 200000 maximum"}}`, chat.CodeOverflow,
			200000, 400,
		},
		"Ollama overflow": {
			500, `{"error":"the input length exceeds the context length"}`, chat.CodeOverflow, 0, 400,
		},
		"a proxy's size limit": {413, `<html>too large</html>`, chat.CodeOverflow, 0, 400},
		"gateway overflow": {
			400, `{"error":{"code":"context_length_exceeded","message":"m","context_size":512}}`, chat.CodeOverflow,
			512, 400,
		},
		"gateway refusal": {403, `{"error":{"code":"refused","message":"m"}}`, chat.CodeRefused, 0, 403},
		"loading":         {503, `{"error":{"code":503,"message":"Loading model"}}`, chat.CodeBusy, 0, 503},
		"rate limit":      {429, ``, chat.CodeBusy, 0, 429},
		"overloaded":      {529, ``, chat.CodeBusy, 0, 503},
		"no credit": {
			429, `{"error":{"code":"insufficient_quota","message":"m"}}`, chat.CodeRejected, 0, 400,
		},
		"a wrong key":  {401, `{"error":{"code":"invalid_api_key","message":"m"}}`, chat.CodeRejected, 0, 400},
		"a Go timeout": {500, `{"error":"context deadline exceeded"}`, chat.CodeUnreachable, 0, 502},
	} {
		e := chat.Classify(c.status, nil, []byte(c.body))
		if e.Code != c.code || e.ContextSize != c.window || e.Status != c.want || e.Message == "" {
			t.Errorf("%s: got %#v, want %s, window %d, status %d", name, *e, c.code, c.window, c.want)
		}
	}
}

func TestClassifyKeepsTheCauseButNotAWholePage(t *testing.T) {
	message := chat.Classify(502, nil, []byte("upstream is down"+strings.Repeat(".", 1<<20))).Message
	if !strings.Contains(message, "502: upstream is down") || len(message) > 2000 {
		t.Errorf("got %d bytes: %.100s", len(message), message)
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)
		for value, want := range map[string]time.Duration{
			"7": 7 * time.Second, date: time.Minute, "-1": 0, "soon": 0, "": 0,
		} {
			if got := chat.Classify(429, http.Header{"Retry-After": {value}}, nil).RetryAfter; got != want {
				t.Errorf("%q: got %v, want %v", value, got, want)
			}
		}
	})
}
