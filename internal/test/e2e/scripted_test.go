package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
)

// scriptedModel is an OpenAI-compatible server whose replies a test scripts.
type scriptedModel struct {
	url string

	mu       sync.Mutex
	requests []request
}

type request struct {
	completions.Request
	ctx    context.Context
	header http.Header
	raw    string
}

// reply is what a script answers. Its usage is 100 and 10 unless it says otherwise.
type reply struct {
	completions.Message
	finish  string
	usage   *chat.Usage
	noUsage bool
	status  int // if set, the call fails with Content
}

func says(text string) reply { return reply{Message: completions.Message{Content: text}} }

func calls(tool string, kv ...any) reply {
	args, _ := json.Marshal(pairs(kv))
	return reply{Message: completions.Message{
		ToolCalls: []completions.ToolCall{{Function: completions.FunctionCall{Name: tool, Arguments: string(args)}}},
	}}
}

func (r reply) saying(text string) reply { r.Content = text; return r }

func (r reply) costing(prompt, completion int) reply {
	r.usage = &chat.Usage{PromptTokens: prompt, CompletionTokens: completion}
	return r
}

// task is the latest user message.
func (r request) task() string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == chat.User {
			return m.Content
		}
	}
	return ""
}

// results are the tool results so far.
func (r request) results() (texts []string) {
	for _, m := range r.Messages {
		if m.Role == chat.ToolRole {
			texts = append(texts, m.Content)
		}
	}
	return texts
}

func script(t testing.TB, answer func(request) reply) *scriptedModel {
	m := new(scriptedModel)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		raw, err := io.ReadAll(r.Body)
		if err != nil {
			return // the daemon was killed, or gave up, part-way through sending it
		}
		req := request{ctx: r.Context(), header: r.Header, raw: string(raw)}
		if err := json.Unmarshal(raw, &req.Request); err != nil {
			t.Errorf("the model was sent %s: %v", raw, err)
		}
		m.mu.Lock()
		m.requests = append(m.requests, req)
		m.mu.Unlock()
		answer(req).send(w)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (r reply) send(w http.ResponseWriter) {
	if r.status != 0 {
		w.Header().Set("Retry-After", "1")
		http.Error(w, r.Content, r.status)
		return
	}
	if r.finish == "" {
		r.finish = "stop"
	}
	if r.usage == nil && !r.noUsage {
		r = r.costing(100, 10)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	event := func(c completions.Completion) {
		data, _ := json.Marshal(c)
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
	for word := range strings.SplitAfterSeq(r.Content, " ") {
		event(completions.Completion{Choices: []completions.Choice{{Delta: &completions.Message{Content: word}}}})
	}
	event(completions.Completion{Choices: []completions.Choice{
		{Delta: &completions.Message{ToolCalls: r.ToolCalls}, FinishReason: &r.finish},
	}, Usage: r.usage})
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// agreeable answers "ok" to everything.
func agreeable(t testing.TB) *scriptedModel {
	return script(t, func(request) reply { return says("ok") })
}

// turn is a model call that waits for the test to answer it.
type turn struct {
	request
	reply chan<- reply
}

// directed is a scripted model that the test answers call by call.
func directed(t testing.TB) (*scriptedModel, <-chan turn) {
	turns := make(chan turn, 100)
	return script(t, func(req request) reply { return held(turns, req) }), turns
}

// held passes a call to the test, and waits for its answer.
func held(turns chan<- turn, req request) reply {
	answer := make(chan reply, 1)
	turns <- turn{req, answer}
	select {
	case r := <-answer:
		return r
	case <-req.ctx.Done():
		return reply{status: http.StatusGone}
	}
}

// as returns m's section of a config. It is local unless a line says otherwise.
func (m *scriptedModel) as(name string, lines ...string) string {
	if !strings.Contains(strings.Join(lines, "\n"), "locality") {
		lines = append(lines, `locality = "local"`)
	}
	return fmt.Sprintf("\n[models.%s]\nbase_url = %q\n%s\n", name, m.url, strings.Join(lines, "\n"))
}

func (m *scriptedModel) seen() []request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *scriptedModel) heard() string {
	var all strings.Builder
	for _, r := range m.seen() {
		all.WriteString(r.raw + "\n")
	}
	return all.String()
}
