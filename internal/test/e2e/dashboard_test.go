package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"navrad/internal/protocol/unixsock"
)

var screenshots = flag.String("screenshots", "", "keep the dashboard's screenshots in this `folder`")

const markup = `<img src=x onerror=alert(1)>"'&amp;`

func TestTheDashboardNeedsALoginAndRefusesOtherSites(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	call := func(verb, session string, body any, headers ...string) response {
		return post(t.Context(), r.url()+"/ui/api/"+verb, session, body, headers...)
	}
	_, code, _ := strings.Cut(strings.TrimSpace(r.navrad("dashboard").stdout), "/ui/#login=")
	for _, wrong := range []string{"", lead.token, code} {
		is(t, call("overview", wrong, struct{}{}).status, 401)
		is(t, call("gpus", wrong, struct{}{}).status, 401)
	}
	is(t, call("login", "", lead.token).status, 401)
	is(t, call("login", "", code, "Sec-Fetch-Site", "cross-site").status, 403)
	session := parse(call("login", "", code).text).String()
	is(t, call("login", "", code).status, 401)

	is(t, parse(call("overview", session, struct{}{}).text).at("teams").each("team_id"), []string{team})
	is(t, call("stop", session, team, "Origin", "http://127.0.0.1:1").status, 403)
	is(t, call("stop", session, team, "Sec-Fetch-Site", "same-site").status, 403)
	is(t, lead.status(team).at("state"), "open")
	for _, verb := range []string{"token/create", "launch", "reload", "upload"} {
		is(t, call(verb, session, struct{}{}).status, 405)
	}
	is(t, post(t.Context(), r.url()+"/mcp", session, rpc("team_list")).status, 401)
	is(t, call("logout", session, nil).status, 200)
	is(t, call("overview", session, struct{}{}).status, 401)

	status, _ := get(t, web, r.url()+"/ui", "")
	is(t, status, 200)
	inside := &http.Client{Transport: unixsock.Transport(r.state().GatewaySocket())}
	defer inside.CloseIdleConnections()
	status, _ = get(t, inside, "http://navrad/ui/", "")
	is(t, status, 404)
}

// cast is a scripted model for the run on show. Its delays give the timeline a shape.
func cast(turns chan<- turn) func(request) reply {
	shell := func(line string) reply { return calls("exec_run", "command", []string{"sh", "-c", line}) }
	parts := map[string][]reply{
		"Map the package": {
			calls("file_tree"), calls("team_bb_publish", "key", "map/auth", "value", "One file, one function."), says("Mapped."),
		},
		"Audit the check": {
			calls("file_read", "path", "src/auth.go"), calls("file_read", "path", ".env"),
			calls("team_bb_publish", "key", "audit/password", "value", "It is in the source."),
			says("It compares in plain text."),
		},
		"Fix the check": {
			calls("file_edit", "path", "src/auth.go", "old_string", `password == "hunter2"`, "new_string", "verify(password)"),
			shell("sleep 1.5"), says("Fixed."),
		},
		"Run the tests":    {shell("sleep 1")},
		"Review the patch": {calls("file_read", "path", "src/auth.go")},
	}
	return func(req request) reply {
		text, step := req.Messages[1].Content, len(req.results())
		task := ""
		for name := range parts {
			if at := strings.Index(text, name); at >= 0 && (task == "" || at < strings.Index(text, task)) {
				task = name
			}
		}
		if step < len(parts[task]) {
			time.Sleep(time.Duration(400+300*(step%3)) * time.Millisecond)
			return parts[task][step].costing(9000+4000*step, 700)
		}
		return held(turns, req)
	}
}

// browser is a script of scripts/clients that drives Chromium, and takes turns with the test.
type browser struct {
	t    *testing.T
	node *exec.Cmd
	cues *bufio.Scanner
	goOn io.WriteCloser
}

func browse(t *testing.T, command func(string, ...string) *exec.Cmd, script, link string, args ...string) browser {
	node := command("node", append([]string{clients + script, link, *screenshots}, args...)...)
	node.Stderr = t.Output()
	goOn, err := node.StdinPipe()
	must(t, err)
	said, err := node.StdoutPipe()
	must(t, err)
	must(t, node.Start())
	return browser{t, node, bufio.NewScanner(said), goOn}
}

// at waits for the script's next cue, does the test's part, and lets the script go on.
func (b browser) at(cue string, do func()) {
	b.t.Helper()
	b.cues.Scan()
	if got := b.cues.Text(); got != cue {
		b.t.Fatalf("the script's cue is %q, want %q", got, cue)
	}
	do()
	fmt.Fprintln(b.goOn)
}

// close ends a script that is waiting for a cue, and reports one that failed.
func (b browser) close() {
	b.goOn.Close()
	if b.node.Wait() != nil {
		b.t.Error("the browser's script failed")
	}
}

func TestTheDashboardInABrowser(t *testing.T) {
	command := outside(t)
	tools := t.TempDir() // with a script in place of a GPU's nvidia-smi
	must(t, os.WriteFile(filepath.Join(tools, "nvidia-smi"),
		[]byte("#!/bin/sh\necho 'Scripted GPU, 87, 19456, 24564'\n"), 0o755))
	t.Setenv("PATH", tools+":"+os.Getenv("PATH"))
	turns := make(chan turn, 100)
	other, otherTurns := directed(t)
	r := start(t, setup{
		image: "navra-agent", tools: true, server: `default_image = "tools"`,
		files: map[string]string{"work/.env": "KEY=1\n"},
		rest: script(t, cast(turns)).as("scripted", "parallel = 1") + other.as("spare", "parallel = 4") +
			"[budget]\nmax_parallel = 8\n",
	})
	lead := r.lead()

	b := browse(t, command, "dashboard-tour.js", strings.TrimSpace(r.navrad("dashboard").stdout), markup)
	defer b.close()
	at := b.at
	task := func(id, member, text string, after ...string) any {
		return map[string]any{"id": id, "member": member, "task": text, "depends_on": after}
	}
	approval := map[string]any{"require_plan_approval": true}

	at("plan", func() {
		team := lead.call("team_create", "name", "harden-auth", "max_tokens", 400_000).at("team_id").String()
		lead.add(team, "architect", "model", "scripted", "persona", "software_architect")
		lead.add(team, "auditor", "model", "scripted", "persona", "security_auditor")
		lead.add(team, "coder", "model", "scripted", "operations", coding)
		lead.add(team, "tester", "model", "scripted", "operations", coding)
		lead.add(team, "reviewer", "model", "scripted", "persona", "code_quality")
		lead.call("team_run", "team_id", team, "objective", "Harden the password check", "options", approval, "plan", []any{
			task("map", "architect", "Map the package"), task("audit", "auditor", "Audit the check",
				"map"), task("fix", "coder", "Fix the check", "map"),
			task("test", "tester", "Run the tests",
				"fix", "audit"), task("verify", "reviewer", "Review the patch", "fix", "audit"),
			task("report", "architect", "Sum up", "test", "verify"),
		})
	})
	var first turn
	at("run", func() { first = receive(t, turns) })
	at("reply", func() {
		for ; !strings.Contains(first.raw, "exec_run"); first = receive(t, turns) {
			first.reply <- says("It reads well.")
		}
		first.reply <- calls("file_tree").saying("one more look")
	})

	var team string
	var slow turn
	at("markup", func() {
		team = lead.call("team_create", "name", markup).at("team_id").String()
		lead.assign(team, markup, "work", "model", "spare")
		receive(t, otherTurns).reply <- calls("file_read", "path", ".env")
		receive(t, otherTurns).reply <- calls("team_bb_publish", "key", markup, "value", "value "+markup)
		receive(t, otherTurns).reply <- says("output " + markup + "\U000E0041")
		is(t, lead.result(team, markup).at("withheld"), true)
		lead.assign(team, "slow", "work", "model", "spare", "tools", leadTools)
		receive(t, otherTurns).reply <- calls("team_create", "name", "below")
		slow = receive(t, otherTurns)
	})
	at("pause", func() {
		has(t, lead.result(team, markup).at("output"), "output "+markup)
		slow.reply <- calls("team_status", "team_id", team)
		lead.awaitDetail(team, "slow", "paused")
	})
	at("second plan", func() {
		is(t, lead.result(team, "slow").pick("reason", "error"), "terminated terminated by the operator")
		is(t, lead.status(team).at("state"), "shut_down")
		team = lead.team()
		lead.add(team, "w")
		lead.call("team_run", "team_id", team, "objective", markup, "options", approval, "plan", []any{
			task("free", "w", markup), task("egg", "w", "lay", "hen"), task("hen", "w", "hatch", "egg"),
		})
	})
	at("check", func() {
		lead.call("team_delegate", "task", "work", "model", "spare", "retries", 0, "check", "cat said 2>&-; false")
		next := receive(t, otherTurns)
		for !strings.Contains(next.raw, "cat said") { // the terminated teammate may have left one
			next = receive(t, otherTurns)
		}
		next.reply <- calls("file_write", "path", "said", "content", "printed "+markup)
		receive(t, otherTurns).reply <- says("It passes.")
	})
	at("end", func() {})
	has(t, lead.call("team_wait", "team_id", team).at("run").pick("status", "error"), "failed", "not that one")
	has(t, r.navrad("audit").stdout, "dashboard.link", "operator.read_transcript", "operator.read_patch",
		"operator.released", "approval.refused")
	r.navrad("stop", "--all")
}

func TestTheDashboardInABrowserActsOnWhatItShows(t *testing.T) {
	t.Parallel()
	command := outside(t)
	model, turns := directed(t)
	in := install(t, "containerized = false", setup{
		files: map[string]string{"work/.env": "KEY=1\n"}, rest: model.as("scripted"),
	})
	daemon := in.serve()
	lead := connect(t, daemon.url, in.ok("token", "create", "me"))
	b := browse(t, command, "dashboard-truth.js", in.ok("dashboard"))
	defer b.close()
	answer := func(replies ...reply) {
		for _, r := range replies {
			receive(t, turns).reply <- r
		}
	}

	team := lead.team("max_tokens", 1_000_000)
	lead.add(team, "w")
	b.at("two plans", func() {
		lead.awaitStatus(lead.startRun(team, plan(task("x", "w"), task("y", "w", "x")), "require_plan_approval", true),
			"awaiting_approval")
		lead.awaitStatus(lead.startRun(lead.crew("w"), plan(task("z", "w")), "require_plan_approval", true),
			"awaiting_approval")
	})
	var last turn
	b.at("one approved", func() {
		last = receive(t, turns)
		is(t, lead.call("flow_status", "flow_id", "run-2").at("status"), "awaiting_approval")
	})
	b.at("pausing", func() { last.reply <- says("x is done") })
	b.at("task open", func() {
		answer(calls("file_read", "path", ".env"), says("the output of y"), says("the first answer"))
		is(t, lead.runResult(team).at("withheld"), true)
	})
	b.at("released", func() {
		is(t, lead.call("flow_result", "flow_id", "run-1").pick("output", "released"), "the first answer true")
		has(t, in.run("result", "run-1").stderr, "released")

		lead.add(team, "dev", "operations", editing)
		lead.startRun(team, plan(task("big", "dev"), task("small", "dev")), "max_concurrency", 1)
		answer(
			calls("file_write", "path", "a.txt", "content", strings.Repeat("x\n", 21_000)+"the last line of a\n"),
			calls("file_write", "path", "z.txt", "content", "the line of z\n"), says("wrote two"),
			calls("file_write", "path", "small.txt", "content", "the line of small\n"), says("wrote one"),
			says("the second answer"),
		)
		is(t, lead.runResult(team).at("status"), "completed")

		lead.call("team_remove", "team_id", team, "teammate", "w")
		lead.assign(team, "w", "work")
		answer(calls("file_read", "path", "src/auth.go").costing(1_000_000, 10))
		is(t, lead.result(team, "w").at("reason"), "budget")

		has(t, in.run("logs", team, "lead").stderr, "--teammate-id")
		has(t, in.run("logs", team, "lead", "--attempt=1").stderr, "--teammate-id 3 or 5")
		has(t, in.ok("logs", team, "lead", "--attempt=1", "--teammate-id=3"), "the first answer")
	})
	b.at("remove dev", func() { lead.call("team_remove", "team_id", team, "teammate", "dev") })
	b.at("a thousand tasks", func() {
		chain := plan(task("t0", "w"))
		for i := 1; i < 1000; i++ {
			chain = append(chain, task(fmt.Sprint("t", i), "w", fmt.Sprint("t", i-1)))
		}
		lead.startRun(lead.crew("w"), chain, "max_rounds", 1000)
		answer(slices.Repeat([]reply{says("ok")}, 25)...)
	})
	defer daemon.cmd.Process.Signal(syscall.SIGCONT) //nolint:errcheck // so that a failed test can end it
	b.at("stop the daemon", func() { must(t, daemon.cmd.Process.Signal(syscall.SIGSTOP)) })
	b.at("continue the daemon", func() { must(t, daemon.cmd.Process.Signal(syscall.SIGCONT)) })
	b.at("end", func() {})
}
