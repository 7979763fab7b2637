package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"navrad/sandbox"
)

// durableDriver lets puppets outlive a daemon, so that a test can restart it at
// an exact step. The tests in recovery_test.go use real containers.
type durableDriver struct {
	sandbox.Driver
	boxes *sync.Map
}

type durableBox struct{ sandbox.Sandbox }

func (durableBox) Detach() {}

func lastingBoxes(t *testing.T) *sync.Map {
	boxes := new(sync.Map)
	t.Cleanup(func() {
		for _, box := range boxes.Range {
			must(t, box.(sandbox.Sandbox).Remove(context.WithoutCancel(t.Context())))
		}
	})
	return boxes
}

func (d durableDriver) Isolation() sandbox.Isolation {
	isolation := d.Driver.Isolation()
	isolation.Durable = true
	return isolation
}

func (d durableDriver) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	box, err := d.Driver.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	d.boxes.Store(spec.Attempt, box)
	return durableBox{box}, nil
}

func (d durableDriver) Adopt(_ context.Context, attempt string) (sandbox.Sandbox, error) {
	if box, ok := d.boxes.Load(attempt); ok {
		return durableBox{box.(sandbox.Sandbox)}, nil
	}
	return nil, sandbox.ErrGone
}

func TestEachOfAMembersTasksKeepsItsOwnFindings(t *testing.T) {
	t.Parallel()
	r, lead, _ := editRig(t, setup{durable: true})
	lead.startRun(lead.crew("w"), plan(task("x", "w"), task("y", "w")))
	jobs := r.jobs("x", "y")
	for id, p := range jobs {
		p.call("team_bb_publish", "key", "findings/w", "value", "found by "+id)
	}
	r.restart()
	jobs["x"].answer("done")
	jobs["y"].answer("done")
	has(t, r.job("synthesis").work.Task, "x:\n> found by x", "y:\n> found by y")
}

func TestARestartDoesNotBringBackAnEarlierRunsStandIn(t *testing.T) {
	t.Parallel()
	r, lead, _ := editRig(t, setup{durable: true})
	team := lead.crew("spy", "w")
	lead.startRun(team, plan(task("x", "spy")))
	x := r.job("x")
	x.answer(x.call("file_read", "path", ".env").String())
	r.job("synthesis").answer(canary)
	lead.runResult(team)

	lead.startRun(team, plan(task("y", "w")))
	y := r.job("y")
	r.restart()
	y.answer("done")
	r.job("synthesis").answer("public")
	is(t, lead.runResult(team).at("output"), "public")
}

func TestAnOutageLongerThanTeamsAreKeptRepeatsNoEdit(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{durable: true, server: "keep_finished_secs = 1"})
	p := r.hire(lead, team, "w", "operations", editing)
	edit := []any{"path", "poem.txt", "old_string", "one", "new_string", "one more"}
	p.resend("1", "file_edit", edit...)
	lead.team("timeout_secs", 2)
	eventually(t, "a later team is pruned", func() bool { return len(lead.call("team_list").at("teams").items()) == 1 })
	r.restart()
	p.resend("1", "file_edit", edit...)
	has(t, p.poem(), "one more 2")
}

func TestWorkWaitsForAnOllamaThatStartsAfterTheDaemon(t *testing.T) {
	t.Parallel()
	var refusals atomic.Int32 // still to give
	ollama := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case refusals.Add(-1) >= 0:
			http.Error(w, "starting", http.StatusServiceUnavailable)
		case r.URL.Path == "/api/chat":
			fmt.Fprintln(w, `{"message": {"role": "assistant", "content": "scripted"}, "done": true}`)
		default:
			fmt.Fprint(w, `{"models": [{"name": "m:latest"}], "capabilities": ["completion", "tools"]}`)
		}
	}))
	t.Cleanup(ollama.Close)
	r := start(t, setup{puppets: true, durable: true, rest: fmt.Sprintf(
		"[budget]\nmax_parallel = 2\n[models.m]\nprovider = \"ollama\"\nbase_url = %q\n"+
			"model_name = \"m:latest\"\n", ollama.URL)})
	lead := r.lead()
	team := lead.team()
	adopted, leaving := r.hire(lead, team, "adopted", "locality", "local"), r.hire(lead, team, "w", "locality", "local")
	is(t, adopted.ask("hi").status, 200)
	lead.tell(team, "w", "queued")
	refusals.Store(1)
	r.restart()
	leaving.answer("done")
	is(t, adopted.ask("hi").status, 200)
	is(t, r.job("queued").work.Model, "m")
}
