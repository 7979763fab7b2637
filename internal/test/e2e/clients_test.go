package e2e

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"time"
)

func TestArgumentsAreConvertedByTheirDeclaredTypes(t *testing.T) {
	t.Parallel()
	_, lead, _ := puppetRig(t, "")
	created := lead.call("team_create", "name", 7, "maxAgents", "5", "max_depth", 0, "timeout_secs", nil)
	is(t, created.at("budget").pick("max_agents", "max_depth", "timeout_secs"), "5 0 1800")
	team := created.at("team_id").String()
	added := lead.call("team_add", "teamId", team,
		"name", "w", "operations", `["read"]`, "temperature", "0", "locality", "LOCAL")
	is(t, added.pick("operations", "temperature", "locality", "force_tool_iterations"), "[read] 0 local 1")
	is(t, lead.call("file_grep", "pattern", "hunter[0-9]", "regex", "true").at("matches").each("line"), "[3]")
	for _, tools := range []any{`["file_read"`, 5, "", map[string]any{}, []any{1}} {
		has(t, lead.refused("team_add", "team_id", team, "name", "x", "tools", tools), "give a list of strings")
	}
}

func TestALeadIsListedOnlyWhatItCanCallAndTheCoreListIsShort(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	for _, tool := range []string{"file_write", "exec_run", "team_give_up", "team_claim_task", "handoff"} {
		lacks(t, lead.tools(), tool)
	}
	request := map[string]any{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
	core := post(t.Context(), r.url()+"/mcp?tools=core", lead.token, request).text
	is(t, parse(core).at("result", "tools").each("name"),
		"[images_list models_list personas_list team_delegate team_diff team_list team_shutdown team_wait]")
	t.Logf("the core list has %d bytes", len(core))
	is(t, len(core) < 6000, true)
	has(t, post(t.Context(), r.url()+"/mcp?tools=cor", lead.token, request).text, "give tools=core")
}

func TestALeadThatIsSetUpForTheCoreListGetsIt(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	request := map[string]any{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
	names := func(answer doc) any { return answer.at("result", "tools").each("name") }
	overHTTP := func(url string) any { return names(parse(post(t.Context(), url, lead.token, request).text)) }
	overStdio := func(flags ...string) any {
		p := r.stdio(flags...)
		must(t, json.NewEncoder(p.in).Encode(request))
		return names(p.next())
	}
	setUp := func(flags ...string) doc {
		printed := r.navrad(append([]string{"connect", "cursor", "--tools", "core"}, flags...)...).stdout
		return parse(printed).at("mcpServers", "navrad")
	}

	core := overHTTP(r.url() + "/mcp?tools=core")
	is(t, overHTTP(setUp("--http").at("url").String()), core)
	has(t, setUp().at("args"), "--tools core")
	is(t, overStdio("--tools", "core"), core)
	write(t, r.dir+"/token", lead.token)
	is(t, overStdio("--tools", "core", "--url", r.url(), "--token-file", r.dir+"/token"), core)
	is(t, overStdio(), overHTTP(r.url()+"/mcp"))
	has(t, r.navrad("stdio", "--tools", "cor").stderr, "give core or all")
}

func TestSchemasArePlain(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	list := post(t.Context(), r.url()+"/mcp", lead.token, map[string]any{
		"jsonrpc": "2.0", "id": 1, "method": "tools/list",
	})
	for _, word := range []string{"$ref", "anyOf", "oneOf", "allOf"} {
		lacks(t, list.text, word)
	}
	tools := parse(list.text).at("result", "tools").items()
	is(t, len(tools), 32)
	var check func(path string, schema doc)
	check = func(path string, schema doc) {
		switch schema.at("type").v {
		case "string", "integer", "number", "boolean":
		case "array":
			check(path+"[]", schema.at("items"))
		case "object":
			properties, _ := schema.at("properties").v.(map[string]any)
			for name, property := range properties {
				check(path+"."+name, doc{property})
			}
		default:
			t.Errorf("%s has type %v", path, schema.at("type"))
		}
	}
	for _, tool := range tools {
		check(tool.at("name").String(), tool.at("inputSchema"))
		if name := tool.at("name").String(); name == "file_read" || name == "team_shutdown" {
			is(t, tool.at("annotations").pick("readOnlyHint", "destructiveHint"),
				map[string]string{"file_read": "true false", "team_shutdown": "false true"}[name])
		}
	}
}

func TestAnIdempotencyKeyActsOnce(t *testing.T) {
	t.Parallel()
	r, lead, first := puppetRig(t, "")
	var wg sync.WaitGroup
	ids := make([]string, 20)
	for i := range ids {
		wg.Go(func() {
			created, _ := lead.try("team_create", "name", "once", "idempotency_key", "k")
			ids[i] = created.at("team_id").String()
		})
	}
	wg.Wait()
	team := ids[0]
	for _, id := range ids {
		is(t, id, team)
	}
	has(t, lead.refused("team_create", "name", "different", "idempotency_key", "k"), "other arguments")

	lead.add(team, "w")
	for range 2 {
		lead.call("team_message", "team_id", team, "to", "w", "message", "hi", "idempotency_key", "k")
	}
	is(t, lead.member(team, "w").pick("status", "backlog"), "working <nil>")

	r.restart()
	is(t, lead.call("team_create", "name", "once", "idempotency_key", "k").at("team_id"), team)
	is(t, lead.call("team_list").at("teams").each("team_id"), []string{first, team})
	is(t, r.lead().call("team_create", "name", "once", "idempotency_key", "k").at("team_id"), "team-3")
}

func TestADisconnectCancelsNoWork(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	p := r.hire(lead, team, "w")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	is(t, post(ctx, r.url()+"/mcp", lead.token, rpc("team_wait", "team_id", team)).status, 0)
	p.answer("finished anyway")
	is(t, lead.result(team, "w").at("output"), "finished anyway")
}

func TestARestartKeepsTeamsAndResumesQueuedWork(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "[budget]\nmax_parallel = 1\n")
	finished := r.hire(lead, team, "finished")
	finished.ask("hi")
	finished.call("team_bb_publish", "key", "seen", "value", "v")
	lead.call("team_bb_notifications", "team_id", team)
	finished.call("team_bb_publish", "key", "unseen", "value", "v")
	finished.answer("kept")
	lead.result(team, "finished")
	cut := r.hire(lead, team, "cut", "tools", leadTools)
	sub := cut.team()
	lead.assign(team, "queued", "later")

	r.restart()
	is(t, post(t.Context(), r.url()+"/mcp", lead.token, rpc("team_list"), "Mcp-Session-Id", "mcp-session-from-before").status, 200)
	fresh := connect(t, r.url(), lead.token)
	is(t, fresh.call("team_list").at("teams").each("team_id"), []string{team})
	is(t, fresh.result(team, "finished").at("output"), "kept")
	is(t, fresh.result(team, "cut").at("reason"), "shutdown")
	is(t, fresh.status(team).pick("tokens_used", "blackboard_keys"), "110 [seen unseen]")
	is(t, fresh.status(team).at("budget_remaining", "agents"), 7)
	is(t, fresh.status(sub).at("state"), "shut_down")
	is(t, fresh.call("team_bb_notifications", "team_id", team).at("notifications").each("key"), "[unseen]")
	is(t, cut.ask("hi").status, 401)
	is(t, r.started().work.Task, "later")
	is(t, fresh.team(), "team-3")
}
