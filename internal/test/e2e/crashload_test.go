package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"navrad/internal/daemon"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/unixsock"
)

// stubborn is a lead that repeats each call until it is answered, and remembers what it was told.
type stubborn struct {
	installation
	client      *http.Client
	name, token string

	serial, writes int
	teams          []string
	spent, heard   map[string]int // by team; by team and tool, the last seq
	promises       []func()
}

func newStubborn(in installation, name, token string) *stubborn {
	// Unlike its port, the daemon's socket is the same after a restart.
	transport := unixsock.Transport(daemon.StateDir(filepath.Join(in.dir, "state")).GatewaySocket())
	return &stubborn{installation: in, client: &http.Client{Transport: transport}, name: name, token: token,
		spent: map[string]int{}, heard: map[string]int{}}
}

func (l *stubborn) fresh() string { l.serial++; return fmt.Sprintf("%s_%d_", l.name, l.serial) }

func (l *stubborn) send(tool string, kv ...any) (status int, result doc) {
	l.t.Helper()
	body, _ := json.Marshal(rpc(tool, kv...))
	eventually(l.t, tool+" is answered", func() bool {
		req, _ := http.NewRequestWithContext(l.t.Context(), http.MethodPost, "http://navrad/mcp", bytes.NewReader(body))
		req.Header, req.Close = http.Header{
			"Content-Type": {"application/json"}, "Authorization": {"Bearer " + l.token},
		}, true
		resp, err := l.client.Do(req)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		status, result = resp.StatusCode, parse(string(text)).at("result")
		return err == nil && status != http.StatusServiceUnavailable
	})
	return status, result
}

func (l *stubborn) call(tool string, kv ...any) doc {
	l.t.Helper()
	status, result := l.send(tool, kv...)
	answer := result.at("structuredContent")
	if answer.v == nil || answer.at("ok").v == false {
		l.t.Fatalf("%s %v: %d %v", tool, kv, status, result)
	}
	return answer
}

func (l *stubborn) write(tool string, kv ...any) doc {
	l.t.Helper()
	l.writes++
	return l.call(tool, append(kv, "idempotency_key", l.fresh())...)
}

// promised checks something now, and again after the last crash.
func (l *stubborn) promised(check func()) {
	check()
	l.promises = append(l.promises, check)
}

func (l *stubborn) recheck() {
	is(l.t, l.call("team_list").at("teams").each("team_id"), l.teams)
	for _, check := range l.promises {
		check()
	}
}

func (l *stubborn) team() string {
	team := l.write("team_create", "name", "crew").at("team_id").String()
	l.teams = append(l.teams, team)
	return team
}

func (l *stubborn) add(team, name string, settings ...any) {
	l.write("team_add", append(settings, "team_id", team, "name", name, "force_tool_iterations", 0)...)
}

func (l *stubborn) addCoder(team, name string) {
	l.add(team, name, "operations", coding, "image", "tools", "tools", []string{
		"file_read", "file_edit", "exec_run", "team_send_message",
	})
}

// look checks that spent tokens have not gone down, and that no cursor has gone back.
func (l *stubborn) look(team string) (status doc) {
	status = l.call("team_status", "team_id", team)
	spent := status.at("tokens_used").int()
	if spent < l.spent[team] {
		l.t.Fatalf("%s had spent %d tokens, and now %d", team, l.spent[team], spent)
	}
	l.spent[team] = spent
	for tool, list := range map[string]string{"team_bb_notifications": "notifications", "team_read_messages": "messages"} {
		for _, item := range l.call(tool, "team_id", team).at(list).items() {
			if item.at("seq").int() <= l.heard[team+tool] {
				l.t.Fatalf("%s of %s repeated %v", tool, team, item)
			}
			l.heard[team+tool] = item.at("seq").int()
		}
	}
	return status
}

// await waits for all of a team's work, which takes at least so many replies of the model.
func (l *stubborn) await(team string, replies int) {
	eventually(l.t, "the work of "+team+" ends", func() bool {
		l.look(team)
		return l.call("team_wait", "team_id", team, "timeout_secs", 0.3).at("timed_out").v == false
	})
	l.promised(func() {
		if spent := l.look(team).at("tokens_used").int(); spent < 110*replies {
			l.t.Fatalf("%s paid %d tokens for %d replies", team, spent, replies)
		}
	})
}

// coded checks that each effect of some coding tasks is there once.
func (l *stubborn) coded(team string, patch doc, ids ...string) {
	for _, id := range ids {
		if text := patch.at("diff").String(); strings.Count(text, "+edit "+id) != 1 ||
			strings.Count(text, "+command "+id) != 1 {
			l.t.Fatalf("%s was not done once:\n%s", id, text)
		}
	}
	is(l.t, l.call("team_read_messages", "team_id", team, "after", 0).at("messages").each("content"), ids)
	is(l.t, l.call("team_bb_notifications", "team_id", team, "after", 0).at("notifications").each("key"), ids)
}

// messages queues two tasks for a coder, and has a teammate and the lead read labelled files.
func (l *stubborn) messages() {
	team, ids := l.team(), []string{"code_" + l.fresh(), "code_" + l.fresh()}
	l.addCoder(team, "coder")
	l.add(team, "spy")
	for _, id := range ids {
		l.write("team_message", "team_id", team, "to", "coder", "message", id)
	}
	l.write("team_message", "team_id", team, "to", "spy", "message", "spy")
	l.call("file_read", "team_id", team, "path", "inbox/mail.txt")
	l.await(team, 2*5+2)
	l.write("team_bb_publish", "team_id", team, "key", "late", "value", "v")
	l.promised(func() {
		is(l.t, l.call("team_bb_read", "team_id", team, "key", "late").at("label", "integrity"), "Untrusted")
		spy := l.call("team_result", "team_id", team, "teammate", "spy")
		is(l.t, []any{spy.pick("status", "attempt", "withheld"), level(spy)}, "[done 1 true Secret]")
		is(l.t, l.call("team_result", "team_id", team, "teammate", "coder").at("attempt"), len(ids))
		for i, id := range ids {
			is(l.t, l.call("team_result", "team_id", team, "teammate", "coder", "attempt", i+1).pick("status", "output",
				"error", "stderr"), "done did "+id+" <nil> <nil>")
		}
		l.coded(team, l.call("team_diff", "team_id", team, "teammate", "coder"), ids...)
	})
}

// run has a plan in which one task builds on another's changes, and on an escalation.
func (l *stubborn) run() {
	team, first, last := l.team(), "code_"+l.fresh(), "code_"+l.fresh()
	l.addCoder(team, "coder")
	l.add(team, "boss")
	id := l.write("team_run", "team_id", team, "objective", "win", "options", pairs([]any{
		"task_claim_timeout_millis", time.Hour.Milliseconds(),
	}),
		"plan", plan(task(first, "coder"), task("escalate", "boss"), task(last, "coder", first, "escalate"))).at("run_id")
	l.await(team, 2*5+2+1+1)
	l.promised(func() {
		run := l.call("team_wait", "team_id", team).at("run")
		if run.pick("run_id", "status", "output") != id.String()+" completed did synthesis" {
			l.t.Fatalf("%s ended as %v", id, run)
		}
		is(l.t, run.at("tasks").each("output"), []string{"did " + first, "did escalate", "did " + last})
		is(l.t, l.call("team_result", "team_id", team, "teammate", "coder").at("attempt"), 2)
		is(l.t, l.call("team_result", "team_id", team, "teammate", "boss").at("attempt"), 1)
		l.coded(team, l.call("team_diff", "team_id", team), first, last)
	})
}

// chatter writes all the time, so that kills land in the middle of writes.
func (l *stubborn) chatter() {
	team := l.team()
	var sent []string
	for seq := 1; seq <= 20; seq++ {
		text := l.fresh()
		sent = append(sent, text)
		is(l.t, l.write("team_bb_publish", "team_id", team, "key", text, "value", text).at("seq"), seq)
		is(l.t, l.write("team_send_message", "team_id", team, "toMemberId", "lead", "content", text).at("seq"), seq)
		l.look(team)
		time.Sleep(20 * time.Millisecond) // the containers need the processors too
	}
	l.promised(func() {
		is(l.t, l.look(team).at("blackboard_entries"), len(sent))
		is(l.t, l.call("team_read_messages", "team_id", team, "after", 0).at("messages").each("content"), sent)
		for _, text := range sent {
			is(l.t, l.call("team_bb_read", "team_id", team, "key", text).at("value"), text)
		}
	})
}

// operate repeats one of the operator's commands until it succeeds.
func (l *stubborn) operate(args ...string) string {
	var got outcome
	eventually(l.t, fmt.Sprint(args, " succeeds"), func() bool { got = l.installation.run(args...); return got.code == 0 })
	return strings.TrimSpace(got.stdout)
}

// revocation revokes another lead's token while its teammate works.
func (l *stubborn) revocation() {
	name := l.fresh()
	doomed := newStubborn(l.installation, name, l.operate("token", "create", name))
	team := doomed.team()
	doomed.add(team, "w")
	doomed.write("team_message", "team_id", team, "to", "w", "message", "hang")
	eventually(l.t, "its teammate runs", func() bool { return doomed.look(team).at("members", 0, "detail").String() == "running" })
	eventually(l.t, "it is revoked", func() bool {
		got := l.installation.run("token", "revoke", name)
		return got.code == 0 || strings.Contains(l.installation.run("token", "inspect", doomed.token).stderr, "revoked")
	})
	l.promised(func() {
		doomed.t = l.t
		status, _ := doomed.send("team_list")
		is(l.t, status, http.StatusUnauthorized)
		eventually(l.t, "its teammate is stopped", func() bool {
			return strings.Contains(l.operate("audit", team), "attempt 1: shutdown")
		})
	})
}

// thinking is how long a reply takes, so that a kill can land in it.
const thinking = 20 * time.Millisecond

var (
	teamInPrompt = regexp.MustCompile(`team_id: (team-\d+)`)
	runInResult  = regexp.MustCompile(`run-\d+`)
)

func (r request) team() string { return teamInPrompt.FindStringSubmatch(r.Messages[0].Content)[1] }

// witness scripts the teammates of stubborn leads. It marks each reply, and so
// sees if a task is carried on from two different replies: that is, by two agents.
type witness struct {
	t     testing.TB
	asked chan struct{} // at each call, if anyone is listening

	mu       sync.Mutex
	replies  int
	followed map[string]string // by task and step, the reply that came before
	inDoubt  map[string]bool   // tasks
}

func newWitness(t testing.TB) *witness {
	return &witness{t: t, asked: make(chan struct{}), followed: map[string]string{}, inDoubt: map[string]bool{}}
}

// await returns after some more calls, or after a while if they do not come.
func (w *witness) await(calls int) {
	timeout := time.After(5 * time.Second)
	for range calls {
		select {
		case <-w.asked:
		case <-timeout:
			return
		}
	}
}

func (w *witness) doubts() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.inDoubt)
}

func (w *witness) answer(req request) reply {
	job, results := jobOf(req.task()), req.results()
	if job == "hang" {
		<-req.ctx.Done()
	}
	select {
	case w.asked <- struct{}{}:
	default:
	}
	time.Sleep(thinking)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range slices.Backward(req.Messages) {
		if m.Role == chat.Assistant && len(results) > 0 {
			step := fmt.Sprint(req.team(), " ", job, " step ", len(results))
			if earlier, ok := w.followed[step]; ok && earlier != m.Content {
				w.t.Errorf("%s followed both %s and %s", step, earlier, m.Content)
			}
			w.followed[step] = m.Content
			break
		}
	}
	next, more := w.next(job, results)
	if !more {
		return says("did " + job)
	}
	w.replies++
	return next.saying(fmt.Sprint("reply ", w.replies))
}

func (w *witness) next(job string, results []string) (_ reply, more bool) {
	switch {
	case job == "spy":
		return calls("file_read", "path", ".env"), len(results) == 0
	case job == "deep":
		return calls("file_tree"), len(results) == 0
	case job == "escalate" && len(results) == 0:
		return calls("flow_escalate", "mandate", "help", "tasks", []any{map[string]any{"id": "deep", "mandate": "dig"}}), true
	case job == "escalate":
		return calls("flow_result", "flow_id", runInResult.FindString(results[0])),
			!strings.Contains(results[len(results)-1], "did deep")
	case !strings.HasPrefix(job, "code_"):
		return reply{}, false
	}
	// Told that its edit may have been made, it looks, as it is asked to.
	for len(results) > 0 && strings.Contains(results[0], "may or may not have taken effect") {
		if w.inDoubt[job] = true; len(results) == 1 {
			return calls("file_read", "path", "edits.txt"), true
		} else if results = results[1:]; !strings.Contains(results[0], job) {
			results = results[1:]
		}
	}
	steps := []reply{
		calls("file_edit", "path", "edits.txt", "old_string", "END", "new_string", "edit "+job+"\nEND"),
		calls("exec_run", "command", []string{"sh", "-c", "echo command $0 >> commands.txt; sleep 0.3; echo ran $0", job}),
		calls("team_send_message", "toMemberId", "lead", "content", job),
		calls("team_bb_publish", "key", job, "value", job),
	}
	if len(results) == 2 && !strings.Contains(results[1], "ran "+job) {
		w.t.Errorf("the command of %s gave %s", job, results[1])
	}
	if len(results) >= len(steps) {
		return reply{}, false
	}
	return steps[len(results)], true
}
