package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
)

// agentRequest is a Messages request of about 130 kB, shaped as Claude Code's are: the line at its head
// differs each time, and its mark for the cache moves to the end as the conversation grows.
func agentRequest(nth, steps int) []byte {
	const prose = "Use this when the \"task\" calls for it — and only then.\n- Check <path> & `name` first.\n"
	text := func(text string) object { return object{"type": "text", "text": text} }
	var tools []object
	for i := range 24 {
		properties := object{}
		for j := range 6 {
			properties[fmt.Sprint("argument", j)] = object{"type": "string", "description": strings.Repeat(prose, 2)}
		}
		tools = append(tools, object{
			"name": fmt.Sprint("tool", i), "description": strings.Repeat(prose, 25),
			"input_schema": object{"type": "object", "properties": properties},
		})
	}
	last := text("Fix the parser.")
	messages := []object{{"role": "user", "content": []object{last}}}
	for i := range steps {
		id := fmt.Sprint("call", i)
		last = object{"type": "tool_result", "tool_use_id": id, "content": strings.Repeat("\treturn parse(line)\n", 40)}
		call := object{"type": "tool_use", "id": id, "name": "tool0", "input": object{"argument0": "parser.go"}}
		messages = append(messages,
			object{"role": "assistant", "content": []object{call}}, object{"role": "user", "content": []object{last}})
	}
	last["cache_control"] = object{"type": "ephemeral"}
	return encode(object{
		"model": "any", "max_tokens": 1000, "stream": true, "tools": tools, "messages": messages,
		"system": []object{text(fmt.Sprintf("x-anthropic-billing-header: cch=%05x;", nth)), text(strings.Repeat(prose, 170))},
	})
}

// firstByte posts body, and returns how long the first byte of the answer took, and all of it.
func firstByte(b *testing.B, web *http.Client, url, token string, body []byte) (time.Duration, []byte) {
	req, err := http.NewRequestWithContext(b.Context(), http.MethodPost, url, bytes.NewReader(body))
	must(b, err)
	req.Header.Set("Authorization", "Bearer "+token)
	began := time.Now()
	resp, err := web.Do(req)
	must(b, err)
	defer resp.Body.Close()
	stream := bufio.NewReader(resp.Body)
	_, err = stream.Peek(1)
	took := time.Since(began)
	must(b, err)
	text, err := io.ReadAll(stream)
	must(b, err)
	return took, text
}

// cachingMock stands in for a server with a prompt cache. It decodes nothing while it is timed.
type cachingMock struct {
	jobs *mock // answers the small request with which a puppet hands over its token

	mu     sync.Mutex
	bodies [][]byte
}

func (m *cachingMock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength < 10_000 {
		_ = m.jobs.complete(w, r) // the benchmark fails without the token
		return
	}
	body, _ := io.ReadAll(r.Body) // one that is cut short fails when it is decoded
	m.mu.Lock()
	m.bodies = append(m.bodies, body)
	m.mu.Unlock()
	time.Sleep(5 * time.Millisecond)
	writeReply(w, true, completions.Message{Role: chat.Assistant, Content: "Fixed."}, "stop")
}

func (m *cachingMock) take() (bodies [][]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	bodies, m.bodies = m.bodies, nil
	return bodies
}

// render lays out a request as a chat template would: its tools, and then its messages.
func render(b *testing.B, body []byte) []byte {
	var req completions.Request
	must(b, req.UnmarshalJSON(body))
	prompt := encode(req.Tools)
	for _, m := range req.Messages {
		prompt = append(prompt, encode(m)...)
	}
	return prompt
}

// BenchmarkMessagesFirstByte measures the time to the first byte of the reply to a large Messages
// request, through the gateway to a server of chat completions, and from that server itself. Then
// it measures how much of each prompt in a tool loop the server would find in its cache.
func BenchmarkMessagesFirstByte(b *testing.B) {
	const steps = 10
	m, mux := startMock(b), http.NewServeMux()
	model := &cachingMock{jobs: m}
	mux.Handle("POST /v1/chat/completions", model)
	server := httptest.NewServer(mux)
	b.Cleanup(server.Close)
	d := serve(b, setup{model: server.URL, agent: "puppet"})
	token, body := d.newTeam(b).puppet(m), agentRequest(0, steps)
	from := func(url string) sampler {
		web := webClient(b)
		return func() time.Duration {
			// The gateway holds a teammate to 1 MiB a second, and with its JSON values this request weighs 200 kB.
			time.Sleep(120 * time.Millisecond)
			took, text := firstByte(b, web, url, token, body)
			is(b, "the stream has the answer", bytes.Contains(text, []byte("Fixed.")), true)
			return took
		}
	}
	taken := compare(b, size(100, 10), []sampler{from(d.url + "/v1/messages"), from(server.URL + "/v1/chat/completions")}, d)
	reportRatio(b, "navrad", taken[0], "direct", taken[1])
	reportTime(b, "added", taken[0].median()-taken[1].median())
	b.ReportMetric(float64(len(body))/1000, "request-kB")

	model.take()
	web := webClient(b)
	for step := range steps {
		firstByte(b, web, d.url+"/v1/messages", token, agentRequest(step, step))
	}
	bodies := model.take()
	is(b, "model calls", len(bodies), steps)
	var cached, repeated int
	for i := 1; i < steps; i++ {
		previous, prompt := render(b, bodies[i-1]), render(b, bodies[i])
		same := 0
		for same < min(len(previous), len(prompt)) && previous[same] == prompt[same] {
			same++
		}
		cached, repeated = cached+same, repeated+len(previous)
	}
	is(b, "the bytes of the previous prompts that were found again", cached, repeated)
	b.ReportMetric(float64(cached)/float64(repeated), "cached/previous-prompt")
}
