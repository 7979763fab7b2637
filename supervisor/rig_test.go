package supervisor_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/config/persona"
	"navrad/internal/metrics"
	"navrad/internal/model"
	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/internal/test/fakedriver"
	"navrad/internal/workspace"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/budget"
	"navrad/supervisor/patchview"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

const configFormat = `
[server]
state_dir = "state"
warm_pool = 0
%s
[workspace]
roots = ["work"]
%s
[budget]
%s
[models.scripted]
provider = "script"
script = "script.yaml"
%s
`

const modelScript = `
scripts:
  - when: call a tool
    replies: [{tool_calls: [{name: team_bb_publish, arguments: {key: k, value: v}}]}]
  - replies: [{content: ok}]
`

// settings are lines for the sections of the config.
type settings struct {
	server, workspace, budget, models string
	network                           http.RoundTripper // to those models
}

// rig is a supervisor and its parts.
type rig struct {
	t          *testing.T
	dir        string
	config     *config.Config
	driver     *fakedriver.Driver
	registry   leads.Registry
	supervisor *supervisor.Supervisor // nil while it is stopped
	models     *model.Catalog
	network    http.RoundTripper
	lead       *client
	seen       map[*fakedriver.Sandbox]bool // by started
}

// withRig runs test in a synctest bubble.
func withRig(t *testing.T, s settings, test func(*testing.T, *rig)) {
	t.Helper()
	today := time.Now().Truncate(time.Second)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(today)) // a bubble's clock starts in 2000, and SQLite's does not
		r := &rig{t: t, dir: t.TempDir(), driver: fakedriver.New(), seen: map[*fakedriver.Sandbox]bool{}}
		r.network = s.network
		r.write("work/poem.txt", "one\ntwo\n")
		r.write("script.yaml", modelScript)
		r.write("config.toml", fmt.Sprintf(configFormat, s.server, s.workspace, s.budget, s.models))
		must(t, os.Mkdir(r.path("state"), 0o700))
		var err error
		r.config, err = config.Load(r.path("config.toml"), noEnv)
		must(t, err)
		r.start()
		defer r.stop()

		text, err := r.registry.Create(t.Context(), token.Claims{Subject: "lead"})
		must(t, err)
		r.lead = &client{rig: r, token: text}
		test(t, r)
	})
}

func noEnv(string) string { return "" }

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	r.t.Helper()
	must(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	must(r.t, os.WriteFile(r.path(name), []byte(text), 0o644))
}

// start makes a new supervisor, which has only the state folder and the sandboxes to go by.
func (r *rig) start() {
	t := r.t
	t.Helper()
	key, err := token.OpenKey(r.path("state/signing.key"))
	must(t, err)
	db, err := store.Open(t.Context(), r.path("state/state.db"))
	must(t, err)
	r.registry = leads.Registry{Key: key, Store: db, Dir: r.path("state")}
	r.models, err = model.Open(r.config.Models, model.Options{Getenv: noEnv, Transport: r.network})
	must(t, err)
	workspaces, err := workspace.NewSet(r.config.Workspace)
	must(t, err)
	trees, err := worktree.Open(worktree.Options{
		Dir:      r.path("state/workspaces"),
		MaxBytes: int64(r.config.Workspace.MaxSize),
		MaxFiles: r.config.Workspace.MaxFiles,
	})
	must(t, err)
	personas, _ := persona.Load("")

	r.supervisor, err = supervisor.New(t.Context(), supervisor.Options{
		Settings: supervisor.Settings{
			Config: r.config, Driver: r.driver, Models: r.models, Personas: personas, Workspaces: workspaces,
		},
		Store: db, Key: key, Trees: trees, Uploads: r.path("state/uploads"), Metrics: metrics.New(), Log: zap.NewNop(),
		Egress: echoProxy(),
	})
	must(t, err)
	synctest.Wait()
}

func (r *rig) stop() {
	r.t.Helper()
	if r.supervisor == nil {
		return
	}
	r.supervisor.Close()
	r.supervisor = nil
	r.models.Close()
	must(r.t, r.registry.Store.Close())
	must(r.t, store.Verify(r.t.Context(), r.path("state/state.db")))
}

func (r *rig) restart() {
	r.t.Helper()
	r.stop()
	r.start()
}

// pass lets d go by, and returns once the supervisor has done all that it then can.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// started returns the agents that have started since it was last called, by teammate.
func (r *rig) started() map[string]*agent {
	r.t.Helper()
	agents := map[string]*agent{}
	for _, a := range r.startedInOrder() {
		agents[a.work.Team.Teammate] = a
	}
	return agents
}

// startedInOrder is started for a teammate that may have several. It leaves out the sandboxes of checks.
func (r *rig) startedInOrder() (agents []*agent) {
	r.t.Helper()
	synctest.Wait()
	for _, box := range r.driver.Sandboxes() {
		getenv := func(name string) string { return box.Spec.Env[name] }
		if r.seen[box] || assignment.IsIdle(getenv) {
			continue
		}
		r.seen[box] = true
		work, err := assignment.Read(getenv, bytes.NewReader(box.Stdin()))
		must(r.t, err)
		agents = append(agents, &agent{client: client{rig: r, token: work.Token}, work: work, box: box})
	}
	return agents
}

// next returns the one agent that has started since, which must be that of the teammate name.
func (r *rig) next(name string) *agent {
	r.t.Helper()
	agents := r.started()
	if len(agents) != 1 || agents[name] == nil {
		r.t.Fatalf("these have started: %v; want %s alone", agents, name)
	}
	return agents[name]
}

// nextEditor is next for a teammate with a private workspace, whose copy waits for the file system's clock to tick.
func (r *rig) nextEditor(name string) *agent {
	r.t.Helper()
	pass(5 * time.Second)
	return r.next(name)
}

// agent is a teammate at work.
type agent struct {
	client
	work assignment.Assignment
	box  *fakedriver.Sandbox
}

func (a *agent) String() string { return a.work.Task }

func (a *agent) answer(text string) {
	a.box.Print(text)
	synctest.Wait()
}

// ask sends the model a task, and whatever has followed it.
func (a *agent) ask(task string, since ...chat.Message) error {
	caller, err := a.identify()
	if err != nil {
		return err
	}
	request := chat.Request{
		Messages: append([]chat.Message{chat.NewMessage(chat.User, task)}, since...),
		Tools:    []chat.Tool{{Type: "function", Function: chat.Function{Name: "team_bb_publish"}}},
	}
	_, err = a.rig.supervisor.Complete(a.rig.t.Context(), caller, request, nil)
	return err
}

// askLater delivers the outcome of ask. It returns once the request has an answer or is held.
func (a *agent) askLater(task string, since ...chat.Message) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- a.ask(task, since...) }()
	synctest.Wait()
	return outcome
}

func (a *agent) writeFile(path, content string) {
	a.rig.t.Helper()
	tree, err := a.call("").Tree()
	must(a.rig.t, err)
	_, err = tree.Write(path, content)
	must(a.rig.t, err)
}

// client holds a token: a lead's, or an agent's.
type client struct {
	rig   *rig
	token string
}

func (c *client) identify() (supervisor.Caller, error) {
	claims, err := c.rig.registry.Verify(c.token)
	if err != nil {
		return supervisor.Caller{}, err
	}
	return c.rig.supervisor.Identify(claims)
}

func (c *client) begin(team string) (*supervisor.Call, error) {
	caller, err := c.identify()
	if err != nil {
		return nil, err
	}
	return c.rig.supervisor.Begin(c.rig.t.Context(), caller, team, supervisor.Anyone)
}

// call begins a tool call. These tests have no labelled data, so it needs no End.
func (c *client) call(team string) *supervisor.Call {
	c.rig.t.Helper()
	call, err := c.begin(team)
	must(c.rig.t, err)
	return call
}

// createTeam makes a team that lives for timeout, or with 0 for as long as it gets by default.
func (c *client) createTeam(timeout time.Duration) string {
	c.rig.t.Helper()
	request := supervisor.TeamRequest{Name: "team"}
	if timeout > 0 {
		request.TimeoutSecs = new(int(timeout.Seconds()))
	}
	team, err := c.call("").CreateTeam(c.rig.t.Context(), request)
	must(c.rig.t, err)
	return team.TeamID
}

func (c *client) extend(team string, by time.Duration) (api.TeamInfo, error) {
	return c.call(team).Extend(c.rig.t.Context(), budget.Extension{TimeoutSecs: int(by.Seconds())})
}

var editing = token.Grant{Operations: []string{"write"}, Tools: []string{"file_write"}}

func teammateSpec(name string, grant token.Grant) store.MemberSpec {
	var spec store.MemberSpec
	spec.Name = name
	spec.Operations = grant.Operations
	spec.Tools = grant.Tools
	return spec
}

func (c *client) add(team, name string, grant token.Grant) {
	c.rig.t.Helper()
	_, err := c.call(team).Add(c.rig.t.Context(), teammateSpec(name, grant), nil)
	must(c.rig.t, err)
}

func (c *client) tell(team, name, task string) {
	c.rig.t.Helper()
	_, err := c.call(team).Message(c.rig.t.Context(), name, task, taskboard.Check{})
	must(c.rig.t, err)
}

// assign adds a teammate with no tools, and gives it a task.
func (c *client) assign(team, name string) {
	c.rig.t.Helper()
	c.add(team, name, token.Grant{})
	c.tell(team, name, "work")
}

// hire is assign for a teammate that starts at once.
func (c *client) hire(team, name string) *agent {
	c.rig.t.Helper()
	c.assign(team, name)
	return c.rig.next(name)
}

func (c *client) signal(team, name, signal string) {
	c.rig.t.Helper()
	_, err := c.call(team).Signal(c.rig.t.Context(), name, signal)
	must(c.rig.t, err)
	synctest.Wait()
}

func (c *client) shutDown(team string) {
	c.rig.t.Helper()
	_, err := c.call(team).Shutdown(c.rig.t.Context())
	must(c.rig.t, err)
	synctest.Wait()
}

func (c *client) status(team string) api.Status {
	c.rig.t.Helper()
	return c.call(team).Status(c.rig.t.Context())
}

func (c *client) result(team, name string) api.Result {
	c.rig.t.Helper()
	result, err := c.call(team).Result(c.rig.t.Context(), name, 0)
	must(c.rig.t, err)
	return result
}

// standing is a teammate's status and its detail or reason, such as "working queued" or "failed timeout".
func (c *client) standing(team, name string) string {
	c.rig.t.Helper()
	result := c.result(team, name)
	return strings.TrimSpace(result.Status + " " + result.Detail + result.Reason)
}

func (c *client) diff(team string, of store.PatchQuery) string {
	c.rig.t.Helper()
	diff, err := c.call(team).Diff(c.rig.t.Context(), of, patchview.Filter{})
	must(c.rig.t, err)
	return diff.Diff
}

func task(id, member string, after ...string) teamrun.Task {
	return teamrun.Task{ID: id, Member: member, Text: "do " + id, DependsOn: after}
}

func (c *client) startRun(team string, options teamrun.Options, plan ...teamrun.Task) string {
	c.rig.t.Helper()
	request := runs.Request{Objective: "win", Procedure: store.Procedure{Options: options, Plan: plan}}
	run, err := c.call(team).Run(c.rig.t.Context(), request)
	must(c.rig.t, err)
	return run.RunID
}

func (c *client) run(id string) api.Flow {
	c.rig.t.Helper()
	synctest.Wait()
	run, err := c.call("").Flow(c.rig.t.Context(), supervisor.FlowRequest{ID: id, Outputs: true})
	must(c.rig.t, err)
	return run
}

// escalate gives a task to a subteam of one, named helper, and waits for it in the background.
func (a *agent) escalate(text string) {
	t := a.rig.t
	t.Helper()
	subteam := store.Blueprint{
		Name:      "help",
		Members:   []store.MemberSpec{teammateSpec("helper", token.Grant{})},
		Procedure: store.Procedure{Options: teamrun.DefaultOptions(), Plan: []teamrun.Task{task("help", "helper")}},
	}
	call := a.call("")
	flow, err := call.Launch(t.Context(), supervisor.LaunchRequest{Blueprint: subteam, Objective: text})
	must(t, err)
	go func() {
		_, _ = call.Flow(t.Context(), supervisor.FlowRequest{ID: flow.FlowID, Wait: time.Hour}) // no test lets it end
	}()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Fatalf("%q is not in %v", part, got)
		}
	}
}

// resumed is the conversation that the agent was handed to carry on from.
func (a *agent) resumed() []chat.Message {
	return completions.Request{Messages: a.work.Resume}.Chat().Messages
}
