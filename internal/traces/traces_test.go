package traces

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"navrad/ifc"
	"navrad/internal/config/teammate"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/internal/test/poll"
	"navrad/internal/traces/tracestest"
	"navrad/supervisor/money"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

func TestMain(m *testing.M) {
	patience = time.Minute
	goleak.VerifyTestMain(m)
}

func is(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}

func openStore(t *testing.T) *store.Store {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { is(t, db.Close(), nil) })
	return db
}

func start(t *testing.T, db *store.Store, to Destination) *Tracer {
	is(t, db.Wait(t.Context(), db.LastCommit()), nil)
	tracer, err := Start(t.Context(), Options{
		Destination: to, Store: db, Log: zap.NewNop(),
		Model: func(name string) (string, string) { return "vertex", name + "-1" },
	})
	if err != nil {
		t.Fatal(err)
	}
	return tracer
}

// hire stores a team of one with the given number, and returns its queued attempt.
func hire(db *store.Store, team store.Team, name, job string) *store.Attempt {
	team.Name, team.CreatedAt = name+"s", time.Now()
	a := &store.Attempt{
		AttemptID: store.AttemptID{Member: team.ID, Number: 1}, State: "queued", Job: job, QueuedAt: time.Now(),
	}
	spec := store.MemberSpec{Settings: teammate.Settings{Name: name}}
	db.Write(team, store.Member{ID: team.ID, Team: team.ID, MemberSpec: spec, Origin: team.Origin}, a)
	return a
}

func move(db *store.Store, a *store.Attempt, state string, beside ...store.Record) {
	a.State = state
	if state == "done" || state == "failed" {
		a.EndedAt = time.Now()
	}
	db.Write(append([]store.Record{a}, beside...)...)
}

func TestARunIsOneTraceThroughARestartAndHoldsNoContent(t *testing.T) {
	const secret = "hunter2"
	db, c := openStore(t), tracestest.Start(t)
	tracer := start(t, db, Destination{URL: c.HTTP + "/v1/traces"})
	a := hire(db, store.Team{ID: 1}, "dev", "run-1/"+secret)
	run := &store.Run{ID: 1, Team: 1, State: teamrun.State{
		Status: teamrun.Running, StartedAt: time.Now(), Objective: teamrun.Text{Body: secret},
	}}
	db.Write(run)
	run.Baseline = &taskboard.Verdict{Status: taskboard.CheckFailed, Command: secret, Output: secret}
	db.Write(run)
	tracer.ToolCall(a.AttemptID, "", time.Now(), "refused")

	labelled := store.Team{ID: 2, LeadMember: 1, LeadAttempt: 1, Origin: ifc.Label{Confidentiality: ifc.Secret}}
	helper := hire(db, labelled, secret, "")
	db.Write(store.Turn{AttemptID: helper.AttemptID, At: time.Now(), Model: "m", Error: secret})
	helper.Reason, helper.Error, helper.Cause, helper.Stderr = "model_error", secret, secret, secret
	move(db, helper, "failed")
	db.Write(helper) // as when its result is released
	move(db, a, "checking")
	tracer.Close()

	tracer = start(t, db, Destination{URL: c.GRPC, GRPC: true})
	a.Verdict = &taskboard.Verdict{Status: taskboard.CheckPassed, Tries: 1, Output: secret}
	move(db, a, "merging", store.Event{Kind: "check.passed", Object: "run-1", Detail: "attempt 1"})
	move(db, a, "done", store.Merge{Head: store.Head{Run: 1, Place: 1}, Files: []string{secret}})
	db.Write(store.Event{Kind: "check.timed_out", Object: "run-1"})
	run.State.Status, run.State.EndedAt, run.State.Error = teamrun.Failed, time.Now(), secret
	db.Write(*run)
	tracer.Close()

	is(t, c.Outline(), `invoke_workflow devs !
  check baseline
  invoke_agent dev
    execute_tool !
    invoke_agent !
      chat m-1 !
    check
    merge
  check !
`)
	is(t, len(c.Spans()), 9)
	if strings.Contains(c.Text(), secret) {
		t.Errorf("content is in %s", c.Text())
	}
}

func TestAModelCallFollowsTheConventions(t *testing.T) {
	db, c := openStore(t), tracestest.Start(t)
	tracer := start(t, db, Destination{URL: c.HTTP + "/v1/traces"})
	a := hire(db, store.Team{ID: 1}, "dev", "")
	usage := chat.Usage{PromptTokens: 100, CompletionTokens: 20}
	usage.CachedTokens, usage.CacheWriteTokens, usage.ReasoningTokens = 60, 30, 5
	db.Write(store.Turn{
		AttemptID: a.AttemptID, At: time.Now(), Model: "m", Usage: usage, Cost: money.Unit / 4, LatencyMS: 1500,
	})
	tracer.Close()

	call := c.Spans()[0]
	is(t, time.Duration(call.End-call.Start), "1.5s")
	is(t, conventions, semconv.SchemaURL)
	for _, want := range []attribute.KeyValue{
		semconv.GenAIOperationNameChat, semconv.GenAIProviderNameGCPVertexAI, semconv.GenAIRequestModel("m-1"),
		semconv.GenAIUsageInputTokens(100), semconv.GenAIUsageOutputTokens(20),
		semconv.GenAIUsageCacheReadInputTokens(60), semconv.GenAIUsageCacheCreationInputTokens(30),
		semconv.GenAIUsageReasoningOutputTokens(5), semconv.ServiceName("navrad"), attribute.Float64("navra.cost", 0.25),
	} {
		is(t, []any{want.Key, call.Attributes[string(want.Key)]}, []any{want.Key, want.Value.AsInterface()})
	}
}

func TestASamplerKeepsOrDropsATraceWhole(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
	const traces = 64
	db, c := openStore(t), tracestest.Start(t)
	tracer := start(t, db, Destination{URL: c.HTTP + "/v1/traces"})
	var attempts []*store.Attempt
	for id := range traces {
		attempts = append(attempts, hire(db, store.Team{ID: id + 1}, "dev", ""))
	}
	for _, a := range attempts {
		tracer.ToolCall(a.AttemptID, "file_read", time.Now(), "")
		move(db, a, "done")
	}
	tracer.Close()
	kept := len(c.Spans()) / 2
	is(t, c.Outline(), strings.Repeat("invoke_agent dev\n  execute_tool file_read\n", kept))
	is(t, 0 < kept && kept < traces, true)
}

func TestNothingWaitsForACollectorThatNeverAnswers(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer silent.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "3600000")
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = time.Millisecond
	db := openStore(t)
	tracer := start(t, db, Destination{URL: silent.URL})
	a := hire(db, store.Team{ID: 1}, "dev", "")
	for range 4 * maxQueued {
		tracer.ToolCall(a.AttemptID, "file_read", time.Now(), "")
	}
	is(t, poll.Until(poll.Patience, tracer.collector.unresponsive.Load), true)
	tracer.Close()
}

func TestTracesAreOffUnlessAnEndpointIsNamed(t *testing.T) {
	const base = "OTEL_EXPORTER_OTLP_ENDPOINT=http://a:4318"
	for _, c := range [][3]string{ // the config's endpoint, the variables, and the result
		{"", "OTEL_EXPORTER_OTLP_HEADERS=a OTEL_EXPORTER_OTLP_PROTOCOL=other", "{ false} <nil>"},
		{"", base, "{http://a:4318/v1/traces false}"},
		{"", base + "/otlp/", "{http://a:4318/otlp/v1/traces false}"},
		{"", base + " OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://b/t", "{https://b/t false}"},
		{"", base + " OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "{http://a:4318 true}"},
		{"http://c/v1/traces", base + " OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://b", "{http://c/v1/traces false}"},
		{"http://c", "OTEL_SDK_DISABLED=TRUE", "{ false} <nil>"},
		{"", base + " OTEL_TRACES_EXPORTER=none", "{ false} <nil>"},
		{"", base + " OTEL_TRACES_EXPORTER=zipkin", "set it to otlp"},
		{"", base + " OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json", "http/protobuf or grpc"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=localhost:4317", "must be a URL"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=http://me:key@a", "with any key in"},
	} {
		env := map[string]string{}
		for variable := range strings.FieldsSeq(c[1]) {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		if got := fmt.Sprintln(Find(c[0], func(name string) string { return env[name] })); !strings.Contains(got, c[2]) {
			t.Errorf("%q gave %s", c, got)
		}
	}
}
