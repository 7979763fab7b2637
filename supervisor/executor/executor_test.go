package executor

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/metrics"
	"navrad/internal/protocol/limits"
	"navrad/internal/store"
	"navrad/internal/test/fakedriver"
	"navrad/sandbox"
	"navrad/supervisor/ending"
	"navrad/supervisor/sandboxes"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

func setupFor(t *testing.T, d *fakedriver.Driver, commands bool) Setup {
	key, err := token.OpenKey(filepath.Join(t.TempDir(), "key"))
	if err != nil {
		t.Fatal(err)
	}
	set := metrics.New()
	return Setup{
		Token:    token.Claims{ID: "token", Subject: "w", IssuedAt: time.Now(), ExpiresAt: time.Now().Add(time.Hour)},
		Commands: commands, Config: &config.Config{}, Key: key, Metrics: set,
		Pool: sandboxes.New(t.Context(), sandboxes.Config{Driver: d}, zap.NewNop(), set.Warm),
	}
}

func start(t *testing.T, e Executor, setup Setup, work Work) Try {
	t.Helper()
	try := e.NewTry(setup)
	if err := try.Start(t.Context(), work); err != nil {
		t.Fatal(err)
	}
	return try
}

func TestAnExitIsReadByItsCauseItsCodeAndItsReport(t *testing.T) {
	exited := func(code int, stdout string) sandbox.Exit {
		return sandbox.Exit{Cause: sandbox.Exited, Code: code, Stdout: []byte(stdout)}
	}
	for _, c := range []struct {
		exit           sandbox.Exit
		reason, answer string
	}{
		{exited(0, "noise\n"+`{"output":"yes"}`), "", "yes"},
		{exited(0, "plain text\n"), "", "plain text"},
		{exited(3, `{"output":"half","reason":"loop"}`), ending.Loop, "half"},
		{exited(3, `{"output":"half","reason":"a secret"}`), ending.Crashed, "half"},
		{exited(1, `{"output":"yes"}`), ending.Crashed, ""},
		{sandbox.Exit{Cause: sandbox.OutOfMemory, Stdout: []byte("yes")}, ending.OutOfMemory, ""},
		{sandbox.Exit{Cause: sandbox.Expired}, ending.Timeout, ""},
		{sandbox.Exit{Cause: sandbox.Killed}, ending.Killed, ""},
	} {
		e := ReadExit(c.exit)
		if e.Reason != c.reason || e.Answer != c.answer || (e.State == ending.Done) != (c.reason == "") {
			t.Errorf("%s %d %q gave %+v", c.exit.Cause, c.exit.Code, c.exit.Stdout, e)
		}
	}
	if e := ReadExit(exited(0, strings.Repeat("a", limits.MaxText+1))); e.Reason != ending.ReplyCap {
		t.Errorf("an answer that had to be cut is %s, for the reason %q", e.State, e.Reason)
	}
}

func TestOnlyCommandsGetAWritableWorkspaceAndTheyCannotSeeTheToken(t *testing.T) {
	for _, commands := range []bool{false, true} {
		d := fakedriver.New()
		try := start(t, agent{}, setupFor(t, d, commands), Work{Workspace: &Workspace{Dir: "/tree"}})
		spec := d.Sandboxes()[0].Spec
		writable, readOnly, inEnv := spec.Workspace == "/tree", len(spec.Mounts) == 1, spec.Env["NAVRA_TOKEN"] != ""
		if writable != commands || readOnly == commands || inEnv == commands {
			t.Errorf("with commands %v: writable %v, read-only %v, token in the environment %v",
				commands, writable, readOnly, inEnv)
		}
		try.Remove()
	}
}

func TestAReportEndsTheWaitOnlyWithoutCommands(t *testing.T) {
	for commands, want := range map[bool]string{false: "early", true: "at the exit"} {
		synctest.Test(t, func(t *testing.T) {
			d := fakedriver.New()
			try := start(t, agent{}, setupFor(t, d, commands), Work{})
			box := d.Sandboxes()[0]
			time.AfterFunc(time.Second, func() { try.(Reporter).Report("early") })
			time.AfterFunc(time.Minute, func() { box.Print("at the exit") })
			if got := try.Wait(t.Context()); got.Ending != ending.Success(want) || !got.Exited {
				t.Errorf("with commands %v: %+v", commands, got)
			}
			try.Remove()
		})
	}
}

func TestAnAdoptedAgentMustHaveLeftAWholeReport(t *testing.T) {
	reasons := map[string]string{`{"output":"yes"}`: "", `{"output":"ye`: ending.Lost, "": ending.Lost}
	for stdout, reason := range reasons {
		d := fakedriver.New()
		before := start(t, agent{}, setupFor(t, d, false), Work{})
		before.Detach()
		d.Sandboxes()[0].Print(stdout)

		try := agent{}.RestoreTry(setupFor(t, d, false), before.Placement().SandboxID)
		if err := try.Adopt(t.Context(), func() bool { return true }); err != nil {
			t.Fatal(err)
		}
		if got := try.Wait(t.Context()).Ending; got.Reason != reason {
			t.Errorf("%q gave %+v", stdout, got)
		}
		try.Remove()
	}
}

// fixedLead stands in for the supervisor.
type fixedLead struct {
	result RunResult
	err    error
}

func (fixedLead) Launch(context.Context, store.Blueprint) (string, error) { return "run-1", nil }
func (l fixedLead) Await(context.Context, string) (RunResult, error)      { return l.result, l.err }

func TestASubteamsTryEndsAsItsRunDidAndKeepsItsWork(t *testing.T) {
	team := For(&store.Blueprint{})
	reasons := map[teamrun.Status]string{
		teamrun.Completed: "", teamrun.Partial: ending.Partial, teamrun.Failed: ending.Crashed,
	}
	for status, reason := range reasons {
		lead := fixedLead{result: RunResult{Status: status, Output: "so far", WorkspaceID: "run-1"}}
		got := start(t, team, Setup{Lead: lead}, Work{}).Wait(t.Context())
		if got.Ending.Reason != reason || got.Ending.Answer != "so far" || got.WorkspaceID != "run-1" {
			t.Errorf("a run that is %s gave %+v", status, got)
		}
	}
	got := start(t, team, Setup{Lead: fixedLead{err: errors.New("no run")}}, Work{}).Wait(t.Context())
	if got.Ending.State != ending.Failed || got.Ending.Cause != "no run" {
		t.Errorf("a run that could not be read gave %+v", got)
	}
}
