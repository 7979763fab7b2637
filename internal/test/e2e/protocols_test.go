package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
)

// protocols has, by its route, each protocol's request for a prompt.
var protocols = map[string]func(prompt string) object{
	"/v1/chat/completions": asMessages,
	"/v1/messages":         asMessages,
	"/v1/responses":        func(prompt string) object { return object{"input": prompt} },
}

func asMessages(prompt string) object {
	return object{"messages": []object{{"role": "user", "content": prompt}}}
}

func (c *caller) askAt(route, prompt string, fields ...any) response {
	body := protocols[strings.TrimSuffix(route, "/count_tokens")](prompt)
	maps.Copy(body, pairs(fields))
	return post(c.t.Context(), c.url+route, c.token, body)
}

func TestACanaryReachesNoRemoteModelByAnyProtocol(t *testing.T) {
	t.Parallel()
	r := startLabelled(t)
	lead := r.lead()
	team := lead.team()
	for route := range protocols {
		spy := r.hire(lead, team, strings.ReplaceAll(route, "/", ""), "model", "cloud")
		is(t, parse(spy.askAt(route, "before").text).at("model"), "cloud")
		has(t, spy.call("file_read", "path", ".env"), canary)

		is(t, parse(spy.askAt("/v1/messages/count_tokens", canary).text).at("input_tokens").int() > 0, true)
		whole := spy.askAt(route, canary, "model", "cloud")
		is(t, parse(whole.text).at("model"), "home")
		has(t, whole.text, canary)
		has(t, spy.askAt(route, canary, "model", "cloud", "stream", true).text, canary, `"home"`)
	}
	is(t, []int{len(r.remote.seen()), len(r.local.seen())}, "[3 6]")
	lacks(t, r.remote.heard(), canary)
}

func TestEachProtocolIsRefusedInItsOwnShape(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	r := start(t, setup{puppets: true, rest: model.as("scripted", "context_size = 1000")})
	lead := r.lead()
	p := r.hire(lead, lead.team(), "w")
	long := strings.Repeat("x", 4000)

	overflow := p.askAt("/v1/messages", long, "stream", true)
	is(t, []any{overflow.status, overflow.header.Get("X-Should-Retry")}, "[400 false]")
	is(t, parse(overflow.text).at("error").pick("type", "message"),
		"invalid_request_error prompt is too long: 1340 tokens > 1000 maximum")
	is(t, parse(p.askAt("/v1/responses", long).text).at("error", "code"), "context_length_exceeded")
	has(t, p.askAt("/v1/responses", long, "stream", true).text, "event: response.failed", "context_length_exceeded")
	has(t, p.askAt("/v1/chat/completions", long).text, "this model's maximum context length is")

	for route := range protocols {
		search := p.askAt(route, "hi", "tools", []object{{"type": "web_search", "name": "web_search"}})
		is(t, search.status, http.StatusBadRequest)
		has(t, parse(search.text).at("error", "message"), `"web_search" is not available`)
		is(t, lead.askAt(route, "hi").status, http.StatusForbidden)
	}
	is(t, len(model.seen()), 0)

	withKey := func(key string) response {
		return post(t.Context(), r.url()+"/v1/messages", "", asMessages("hi"), "X-Api-Key", key)
	}
	is(t, parse(withKey("wrong").text).at("error", "type"), "authentication_error")
	is(t, parse(withKey(p.token).text).at("content", 0, "text"), "ok")
}

// One Python process plays every teammate, since to import the SDKs takes seconds.
func TestInteropTheMakersSDKsCompleteAToolLoopOnEachProvider(t *testing.T) {
	t.Parallel()
	command := outside(t)
	type pair struct {
		provider, protocol string
		mock               *providerMock
	}
	var all []pair
	config := "[budget]\nmax_parallel = 12\nmax_agents = 12\n"
	for _, provider := range []string{"DeepSeek", "OpenAI", "Ollama", "Claude"} {
		for _, protocol := range []string{"chat", "messages", "responses"} {
			mock := serveDialect(t, dialects[provider], []string{"a.go", "b.go"}, nil)
			config += mock.as(provider+protocol, "reasoning_effort = 'high'")
			all = append(all, pair{provider, protocol, mock})
		}
	}
	r := start(t, setup{puppets: true, files: map[string]string{"model.key": "made-up"}, rest: config})
	lead := r.lead()
	team := lead.team()
	var work strings.Builder
	for _, p := range all {
		name := p.provider + p.protocol
		fmt.Fprintln(&work, r.url(), r.hire(lead, team, name, "model", name).token, p.protocol)
	}
	cmd := command("python", clients+"agent.py")
	cmd.Stdin = strings.NewReader(work.String())
	got := run(t, cmd)
	if got.code != 0 {
		t.Fatal(got.stdout, got.stderr)
	}

	lines := strings.Split(got.stdout, "\n")
	for i, p := range all {
		t.Run(p.protocol+"/"+p.provider, func(t *testing.T) {
			name, seen := p.provider+p.protocol, parse(lines[i])
			is(t, seen.pick("models", "paths", "tokens"), "["+name+"] [a.go b.go] 330")
			for _, reply := range []string{"streamed", "answer", "unstreamed"} {
				is(t, seen.at(reply), providerAnswer)
			}
			is(t, lead.member(team, name).pick("iterations", "tokens_used"), "4 440")
			bodies, refusals := p.mock.seen()
			is(t, refusals, "[]")
			has(t, bodies[2], "Be brief.", "the text of a.go", "the text of b.go")
			is(t, strings.Count(bodies[2], "Pondering"), 2) // each step's reasoning came back
		})
	}
}
