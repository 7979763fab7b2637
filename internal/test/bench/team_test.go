package bench

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// team is a caller's view of one team.
type team struct {
	caller
	daemon  *daemon
	id      string
	members int
}

// member is a teammate as team_status or team_wait gives it.
type member struct {
	Name, Status, Detail, Mode, Output, Error string
	SandboxID                                 string `json:"sandbox_id"`
}

type status struct {
	Members []member
	Entries int `json:"blackboard_entries"`
}

// newTeam makes a team, with a client of its own for the lead.
func (d *daemon) newTeam(b *testing.B) *team {
	b.Helper()
	t, _ := connect(b, d.url, d.token).create(d, nil)
	return t
}

func (c caller) create(d *daemon, budget object) (*team, answer) {
	c.b.Helper()
	var made struct {
		ID string `json:"team_id"`
	}
	args := object{"name": "crew"}
	maps.Copy(args, budget)
	got := c.call("team_create", args, &made)
	return &team{caller: c, daemon: d, id: made.ID}, got
}

func (t *team) call(tool string, args object, into ...any) answer {
	t.b.Helper()
	all := object{"team_id": t.id}
	if tool == "team_wait" || tool == "team_status" {
		all["max_bytes"] = 16 << 20 // a crowd in one page
	}
	maps.Copy(all, args)
	return t.caller.call(tool, all, into...)
}

// add adds a teammate with some tools, or else the default ones, and returns its name.
func (t *team) add(tools ...string) string {
	t.b.Helper()
	return t.addWith("tools", tools)
}

// addWith is add with a list for one of team_add's arguments, unless that is nil.
func (t *team) addWith(argument string, list []string) string {
	t.b.Helper()
	t.members++
	name := "w" + strconv.Itoa(t.members)
	args := object{"name": name, "model": "model", "force_tool_iterations": 0}
	if list != nil {
		args[argument] = list
	}
	t.call("team_add", args)
	return name
}

// assignment is a job and the teammate that does it.
type assignment struct {
	name string
	*job
}

// hire adds a teammate for each of n jobs, with some operations or else the default ones, and starts none.
func (t *team) hire(m *mock, n int, s script, operations ...string) []assignment {
	t.b.Helper()
	hired := make([]assignment, n)
	for i := range hired {
		hired[i] = assignment{t.addWith("operations", operations), m.newJob(s)}
	}
	return hired
}

// start returns the time just before it sent the first message.
func (t *team) start(work ...assignment) time.Time {
	t.b.Helper()
	began := time.Now()
	for _, a := range work {
		t.call("team_message", object{"to": a.name, "message": a.text})
	}
	return began
}

// finish returns when team_wait did, and checks that each gave its job's answer.
func (t *team) finish(work ...assignment) time.Time {
	t.b.Helper()
	jobs := map[string]*job{}
	for _, a := range work {
		jobs[a.name] = a.job
	}
	var waited struct{ Members []member }
	got := t.call("team_wait", object{"teammates": slices.Collect(maps.Keys(jobs)), "timeout_secs": patience.Seconds()}, &waited)
	is(t.b, "results", len(waited.Members), len(work))
	for _, m := range waited.Members {
		j := jobs[m.Name]
		is(t.b, "the result", m, member{Name: m.Name, Status: "done", Output: j.answer})
		is(t.b, "model calls", len(j.calls()), j.tools+1)
	}
	return got.at
}

// status checks that every member is in the mode that the daemon was set up for.
func (t *team) status() (s status, took time.Duration) {
	t.b.Helper()
	took = t.call("team_status", nil, &s).took
	for _, m := range s.Members {
		is(t.b, "the mode", m.Mode, t.daemon.mode())
	}
	return s, took
}

// shutDown checks the members' mode first.
func (t *team) shutDown() {
	t.b.Helper()
	t.status()
	t.call("team_shutdown", nil)
}

// puppet starts a teammate on a daemon whose agent is the puppet, and returns its token.
func (t *team) puppet(m *mock, tools ...string) string {
	t.b.Helper()
	a := assignment{t.add(tools...), m.newJob(script{})}
	t.start(a)
	eventually(t.b, "the puppet calls", func() bool { return len(a.calls()) > 0 })
	return strings.TrimPrefix(a.calls()[0].prompt, a.text)
}

// as returns the team as a teammate's token sees it.
func (t *team) as(token string) *team {
	t.b.Helper()
	return &team{caller: connect(t.b, t.daemon.url, token), daemon: t.daemon, id: t.id}
}

// running checks that the team is n teammates at work, and returns how long team_status took.
func (t *team) running(n int) time.Duration {
	t.b.Helper()
	s, took := t.status()
	is(t.b, "members", len(s.Members), n)
	for _, m := range s.Members {
		is(t.b, m.Name, m.Status+" "+m.Detail, "working running")
	}
	return took
}

// hold starts jobs whose answers are held, and returns when the mock has them all.
func (t *team) hold(work ...assignment) {
	t.b.Helper()
	t.start(work...)
	for _, a := range work {
		eventually(t.b, a.name+" asks for its answer", a.holding.Load)
	}
}

// release lets held jobs finish, and waits for that.
func (t *team) release(work ...assignment) {
	t.b.Helper()
	for _, a := range work {
		a.release()
	}
	t.finish(work...)
}
