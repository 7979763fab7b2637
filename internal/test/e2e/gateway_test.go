package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"
)

func TestTheGatewayHoldsTheKeyAndPinsTheModel(t *testing.T) {
	t.Parallel()
	pinned, other := script(t, func(request) reply { return says("one two three") }), agreeable(t)
	r := start(t, setup{
		puppets: true, rest: pinned.as("pinned", `model_name = "real-name"`, `api_key_env = "TEST_KEY"`) + other.as("other"),
	})
	lead := r.lead()
	team := lead.team()
	p := r.hire(lead, team, "w", "model", "pinned", "temperature", 0, "max_tokens", 77)

	whole := parse(p.ask("hi", "model", "other", "temperature", 1.5, "max_tokens", 9999, "n", 8).text)
	is(t, whole.at("choices", 0, "message", "content"), "one two three")
	is(t, whole.pick("model", "object"), "pinned chat.completion")
	sent := pinned.seen()[0]
	is(t, parse(sent.raw).pick("model", "temperature", "max_tokens", "n"), "real-name 0 77 <nil>")
	is(t, sent.header.Get("Authorization"), "Bearer sk-test-key")
	lacks(t, sent.header, p.token)
	lacks(t, p.work, "sk-test-key")
	is(t, len(other.seen()), 0)

	stream := p.ask("hi", "stream", true, "stream_options", map[string]bool{"include_usage": true})
	is(t, stream.header.Get("Content-Type"), "text/event-stream")
	events := strings.Split(strings.TrimSpace(strings.ReplaceAll(stream.text, "data: ", "")), "\n\n")
	var pieces []string
	for _, event := range events[:3] {
		pieces = append(pieces, parse(event).at("choices", 0, "delta", "content").String())
	}
	is(t, strings.Join(pieces, "|"), "one |two |three")
	is(t, parse(events[3]).at("choices", 0, "finish_reason"), "stop")
	is(t, parse(events[4]).at("usage", "total_tokens"), 110)
	is(t, events[5], "[DONE]")
	is(t, lead.member(team, "w").pick("tokens_used", "iterations"), "220 2")

	is(t, lead.ask("hi").status, http.StatusForbidden)
	is(t, post(t.Context(), r.url()+"/v1/chat/completions", p.token, "nonsense").status, http.StatusBadRequest)
}

func TestAServersRejectionIsPassedOnAndCostsNothing(t *testing.T) {
	t.Parallel()
	model := script(t, func(request) reply { return reply{status: 404, Message: says("no such model").Message} })
	r := start(t, setup{puppets: true, rest: model.as("scripted", "context_size = 1000")})
	lead := r.lead()
	team := lead.team()
	p := r.hire(lead, team, "w")
	rejected := p.ask("hi", "stream", true)
	is(t, []any{rejected.status, parse(rejected.text).at("error", "code")}, "[400 model_rejected]")
	if room := model.seen()[0].MaxTokens; room < 900 || room >= 1000 {
		t.Errorf("the reply cap is %d in a window of 1000", room)
	}

	is(t, parse(p.ask(strings.Repeat("x", 4000)).text).at("error").pick("code", "context_size"),
		"context_length_exceeded 1000")
	is(t, len(model.seen()), 1)
	is(t, lead.member(team, "w").pick("status", "tokens_used", "iterations"), "working 0 0")
}

func TestHangingUpOnTheModelIsStillCharged(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	r := start(t, setup{puppets: true, rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team()
	p := r.hire(lead, team, "w")
	ctx, hangUp := context.WithCancel(t.Context())
	body := map[string]any{"messages": []any{map[string]string{"role": "user", "content": strings.Repeat("x", 3000)}}}
	gone := inBackground(func() response { return post(ctx, r.url()+"/v1/chat/completions", p.token, body) })
	call := receive(t, turns)
	hangUp()
	receive(t, gone)
	receive(t, call.ctx.Done())
	eventually(t, "it is charged", func() bool { return lead.member(team, "w").at("tokens_used").int() >= 1000 })
	is(t, lead.member(team, "w").pick("iterations", "tokens_estimated"), "1 true")
}

func TestAutoSaysWhyAndLearnsFromAttempts(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		if req.task() == "Review the mess" {
			return reply{status: 400, Message: says("no").Message}
		}
		return says("ok")
	})
	r := start(t, setup{rest: model.as("basic") + "[models.basic.agentic]\nreasoning = \"basic\"\n" +
		model.as("deep") + "[models.deep.agentic]\nreasoning = \"extended\"\n"})
	lead := r.lead()
	team := lead.team()
	added := lead.add(team, "w", "model", "gpt-17")
	is(t, added.at("model"), "auto")
	has(t, added.at("notes"), `"gpt-17" is unknown`)
	is(t, lead.call("models_list").at("models").each("runtime"), "[map[] map[]]")

	for _, task := range []string{"Review and analyze the design", "Review the mess"} {
		lead.tell(team, "w", task)
		lead.result(team, "w")
	}
	member := lead.member(team, "w")
	is(t, member.at("model"), "deep")
	has(t, member.at("model_reason"), `"gpt-17" is unknown`, "reasoning")

	r.restart()
	card := lead.call("models_list").at("models", 1)
	is(t, card.at("agentic", "reasoning"), "extended")
	is(t, card.at("runtime").pick("total_calls", "attempts", "success_rate"), "1 2 0.5")
	is(t, card.at("runtime", "by_task", "review", "attempts"), 2)
}

func TestTheOperatorsPersonasJoinTheBuiltInOnes(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	r := start(t, setup{rest: model.as("scripted"), files: map[string]string{
		"core/personas/pirate.yaml": "persona_name: pirate\ncore_mandate: Find the buried treasure.\n",
		"core/personas/broken.yaml": "persona_name: [",
	}})
	has(t, r.logs.FilterMessageSnippet("problem in a persona").All()[0].ContextMap(), "broken.yaml")
	lead := r.lead()
	has(t, lead.call("personas_list").at("personas").each("name"), "pirate", "security_auditor")
	team := lead.team()
	lead.assign(team, "w", "dig", "persona", "pirate")
	lead.result(team, "w")
	has(t, model.heard(), "Find the buried treasure.")
}

func TestATeammateCanHoldOnlySoManyRequests(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	p := r.hire(lead, team, "w")
	lead.signal(team, "w", "pause")
	statuses := make(chan int, 20)
	for range 20 {
		go func() { statuses <- p.ask("hi").status }()
	}
	for range 4 {
		is(t, receive(t, statuses), http.StatusTooManyRequests)
	}
	lead.signal(team, "w", "resume")
	for range 16 {
		is(t, receive(t, statuses), http.StatusOK)
	}
	is(t, p.ask("hi").status, http.StatusOK)
}

func TestAModelMayBeNamedWithoutItsLatestTag(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, agreeable(t).as(`"zeta:latest"`))
	is(t, r.hire(lead, team, "w", "model", "zeta").work.Model, "zeta:latest")
	is(t, lead.member(team, "w").at("model_reason"), "asked for by name")
}
