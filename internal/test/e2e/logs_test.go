package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestLabelledTextStaysOutOfLogsMetricsAndContainerLabels(t *testing.T) {
	t.Parallel()
	const marker = "zebra42" // it is also a valid name
	model, turns := directed(t)
	r := start(t, setup{
		image: "navra-agent", rest: model.as("scripted"), files: map[string]string{"work/.env": "KEY=" + marker},
	})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "spy", "work", "tools", []string{
		"file_read", "team_create", "team_add", "team_message", "team_run", "team_shutdown", "team_bb_publish",
	})
	spy := receive(t, turns)
	do := func(tool string, arguments ...any) string {
		spy.reply <- calls(tool, arguments...)
		spy = receive(t, turns)
		return spy.results()[len(spy.results())-1]
	}
	has(t, do("file_read", "path", ".env"), marker)
	has(t, do("team_create", "name", marker, "description", marker), "team-2")
	do(marker)
	do("file_read", "path", marker)
	do("team_bb_publish", "key", marker, "value", marker)
	do("team_add", "team_id", "team-2", "name", marker+"-lost", "model", marker)
	do("team_add", "team_id", "team-2", "name", marker+"-tools", "tools", []string{marker})
	do("team_add", "team_id", "team-2", "name", marker, "description", marker)

	spy.reply <- calls("team_message", "team_id", "team-2", "to", marker, "message", marker)
	spy, child := receive(t, turns), receive(t, turns)
	if len(spy.results()) == 0 {
		spy, child = child, spy
	}
	is(t, child.task(), marker)
	containers := r.podman.Run(t, "ps", "--format={{.Names}} {{.Labels}}")
	has(t, containers, "navra.teammate:spy", "navra.teammate:member-")
	do("team_shutdown", "team_id", "team-2")
	spy.reply <- says(marker)
	is(t, lead.result(team, "spy").at("status"), "done")

	_, metrics := get(t, web, r.url()+"/metrics", "")
	log := fmt.Sprint(r.logs.All())
	has(t, log, "team.created", "teammate.added", "model.chosen", "team.shut_down", "spy", "member-")
	lacks(t, log+metrics+containers, marker)
	has(t, r.navrad("audit").stdout, marker)
}

func TestACallerCancelsOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, rest: agreeable(t).as("scripted")})
	a, b := r.lead(), r.lead()
	team := a.team()
	mate := r.hire(a, team, "w")
	wait := func() <-chan string {
		call := rpc("team_wait", "team_id", team, "timeout_secs", 45).(map[string]any)
		call["id"] = 7
		return inBackground(func() string { return post(t.Context(), a.url+"/mcp", a.token, call).text })
	}
	cancel := func(by *caller) {
		notice := map[string]any{
			"jsonrpc": "2.0", "method": "notifications/cancelled", "params": map[string]any{"requestId": 7},
		}
		is(t, post(t.Context(), by.url+"/mcp", by.token, notice).status, http.StatusAccepted)
	}

	own := wait()
	eventually(t, "its own cancellation ends the call", func() bool { cancel(a); return len(own) > 0 })
	has(t, <-own, "cancel")

	others := wait()
	for range 50 {
		cancel(b)
		cancel(mate.caller)
	}
	mate.answer("finished")
	answer := receive(t, others)
	is(t, strings.Contains(answer, "cancel"), false)
	has(t, answer, "done")
}
