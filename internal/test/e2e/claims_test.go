package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
)

func TestFiftyClaimsHaveOneWinnerWhoGetsTheWork(t *testing.T) {
	t.Parallel()
	const n = 50
	r, lead, _ := puppetRig(t, "[budget]\nmax_parallel = 50\nmax_agents = 51\n")
	var names []string
	var tasks []map[string]any
	for i := range n {
		names = append(names, fmt.Sprint("m", i))
		tasks = append(tasks, task(names[i], names[i]))
	}
	team := lead.crew(append(names, "idle")...)
	lead.startRun(team, append(tasks, task("other", "idle"), task("prize", "idle")), "max_concurrency", n)
	members := r.jobs(names...)

	claims := make([]doc, n)
	var wg sync.WaitGroup
	for i, name := range names {
		wg.Go(func() { claims[i] = members[name].call("team_claim_task", "taskId", "prize") })
	}
	wg.Wait()
	won := slices.DeleteFunc(slices.Clone(claims), func(d doc) bool { return d.at("ok").v != true })
	is(t, len(won), 1)
	for _, claim := range claims {
		is(t, claim.pick("action", "taskId", "taskState"), "claim_task prize IN_PROGRESS")
	}
	members["m0"].answer("done")
	is(t, r.job("prize").work.Team.Teammate, won[0].at("memberId")) // ahead of the unclaimed one
}

func TestOnlyItsOwnerMovesATask(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("a", "b")
	has(t, lead.call("team_list_tasks", "team_id", team).pick("ok", "reason"), "false", "team_run")
	lead.startRun(team, plan(task("x", "a"), task("y", "b"), task("z", "a", "x")))
	jobs := r.jobs("x", "y")
	a, b := jobs["x"], jobs["y"]
	is(t, b.call("team_list_tasks").at("tasks", 2).pick("taskId", "taskState", "memberId", "dependsOn"), "z PENDING a [x]")

	for tool, args := range map[string][]any{
		"team_release_task": nil, "team_heartbeat_task": nil, "team_claim_task": nil,
		"team_reassign_task": {"toMemberId", "b"},
	} {
		for _, outsider := range []*caller{b.caller, lead} {
			refused := outsider.call(tool, append(args, "team_id", team, "taskId", "x")...)
			is(t, []any{refused.at("ok"), refused.at("reason").v != nil}, "[false true]")
		}
	}
	has(t, b.call("team_claim_task", "taskId", "z").pick("ok", "taskState", "reason"), "false PENDING", "claim")
	has(t, a.call("team_reassign_task", "taskId", "x", "toMemberId", "c").at("reason"), "a, b")
	is(t, a.call("team_heartbeat_task", "task_id", "x").pick("ok", "memberId"), "true a")

	is(t, a.call("team_reassign_task", "taskId", "x", "toMemberId", "b").pick("ok", "taskState", "toMemberId"),
		"true IN_PROGRESS b")
	a.answer("too late")
	heir := r.job("x")
	is(t, heir.work.Team.Teammate, "b")
	is(t, heir.call("team_release_task", "taskId", "x", "reason", "not my field").at("ok"), true)
	receive(t, heir.stopped)
	again := r.job("x")
	is(t, again.work.Team.Teammate, "a")
	has(t, again.work.Task, "> not my field")
	again.answer("in time")
	has(t, r.job("z").work.Task, "> in time")
	has(t, r.navrad("audit", team).stdout, `tool.refused team-2 actor="team-2/b" object="team_release_task"`)
}

func TestAHungMemberLosesItsTaskAndItsSandbox(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		s.server, s.rest = "shutdown_grace_secs = 1", script(t, func(req request) reply {
			if req.job() == "hang" {
				<-req.ctx.Done()
			}
			return says(req.task())
		}).as("scripted")
		r := start(t, s)
		lead := r.lead()
		team := lead.crew("w")
		lead.startRun(team, plan(task("hang", "w")), "task_claim_timeout_millis", 300, "max_rounds", 2)
		run := lead.runResult(team)
		is(t, []any{run.at("status"), run.at("tasks", 0).pick("status", "cause")}, "[partial BLOCKED round_limit]")
		has(t, lead.result(team, "w").pick("attempt", "status", "error"), "2 failed", "timed out")
		if lead.call("team_shutdown", "team_id", team); r.podman != nil {
			is(t, r.podman.Leftovers(t), "[]")
		}
	})
}

func TestTheBoardAndMailToolsComeWithATask(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	team := lead.crew("plain")
	lead.add(team, "narrow", "tools", []string{"team_broadcast"})
	const base = "team_bb_notifications team_bb_publish team_bb_read"
	for _, c := range []struct {
		options       []any
		plain, narrow string
	}{
		{nil, "team_broadcast team_claim_task team_give_up team_heartbeat_task team_list_tasks team_read_messages " +
			"team_reassign_task team_release_task team_send_message]", " team_broadcast]"},
		{[]any{"enable_message_bus", false}, base + " team_claim_task team_give_up team_heartbeat_task team_list_tasks " +
			"team_reassign_task team_release_task]", "]"},
		{[]any{"enable_member_team_tools", false}, base + " team_give_up]", "]"},
	} {
		lead.startRun(team, plan(task("x", "plain"), task("y", "narrow")), c.options...)
		jobs := r.jobs("x", "y")
		has(t, jobs["x"].tools(), c.plain)
		is(t, jobs["y"].tools(), "["+base+c.narrow)
		is(t, lead.call("team_broadcast", "team_id", team, "content", "hi").at("ok"),
			!slices.Contains(c.options, any("enable_message_bus")))
		jobs["x"].answer("done")
		jobs["y"].answer("done")
		r.job("synthesis").answer("done")
		lead.runResult(team)
	}
}

func TestMailIsDeliveredInOrderAndCanBeReadAgain(t *testing.T) {
	t.Parallel()
	const senders = 10
	each := 500
	if testing.Short() {
		each = 110 // still more than one page
	}
	r, lead, _ := puppetRig(t, "[budget]\nmax_parallel = 11\nmax_agents = 11\n")
	team := lead.team()
	mail := []string{"team_send_message", "team_broadcast", "team_read_messages"}
	reader := r.hire(lead, team, "reader", "tools", mail)
	has(t, reader.call("team_send_message", "toMemberId", "raeder", "content", "x").pick("ok", "reason"),
		"false", "reader", `"lead"`)

	var wg sync.WaitGroup
	for i := range senders {
		sender := r.hire(lead, team, fmt.Sprint("s", i), "tools", mail)
		wg.Go(func() {
			for n := range each {
				sender.call("team_send_message", "toMemberId", "reader", "content", fmt.Sprint(n))
			}
		})
	}
	wg.Wait()
	next, total := map[string]int{}, 0
	var pages []doc
	for more := true; more; {
		page := reader.call("team_read_messages")
		for _, m := range page.at("messages").items() {
			from := m.at("fromMemberId").String()
			is(t, []any{m.at("seq"), m.at("content")}, []any{total + 1, next[from]})
			next[from]++
			total++
		}
		pages, more = append(pages, page), page.at("more").v == true
	}
	is(t, total, senders*each)
	is(t, reader.call("team_read_messages", "after", pages[0].at("next").int()), pages[1])

	is(t, lead.call("team_wait", "team_id", team, "timeout_secs", 0).at("unread_messages"), nil)
	reader.call("team_broadcast", "content", "all read", "type", "news")
	is(t, reader.call("team_read_messages").at("messages"), "[]")
	is(t, lead.call("team_wait", "team_id", team, "timeout_secs", 0).at("unread_messages"), true)
	is(t, lead.call("team_read_messages", "team_id", team).at("messages", 0).pick("fromMemberId", "type", "content"),
		"reader news all read")
	r.restart()
	is(t, lead.call("team_read_messages", "team_id", team).at("messages"), "[]")
	is(t, lead.call("team_broadcast", "team_id", team, "content", "again").at("seq"), total+2)
}
