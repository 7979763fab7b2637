package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"navrad/internal/config"
)

func acts(dir string) []string {
	text, _ := os.ReadFile(dir + "/acts")
	return strings.Fields(string(text))
}

func awaitAct(t *testing.T, dir, act string) {
	t.Helper()
	eventually(t, "the act "+act, func() bool { return slices.Contains(acts(dir), act) })
}

func awaitGone(t *testing.T, pids string) {
	t.Helper()
	equal(t, "processes", len(strings.Fields(pids)), 2)
	for pid := range strings.FieldsSeq(pids) {
		eventually(t, "the end of process "+pid, func() bool {
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestACommandGetsOnlyItsOwnEnvironmentAndNoCapabilities(t *testing.T) {
	t.Setenv("MODEL_KEY", "not-for-servers")
	r := start(t, mockCommand(t.TempDir(), "m", "MODE", "production"))
	equal(t, "environment", slices.Sorted(strings.SplitSeq(r.call("m_act", `{"do": "environ"}`), "\n")), []string{
		"API_TOKEN=[redacted]", "GORACE=atexit_sleep_ms=0", "HOME=/home/ada", "MODE=production",
		"PATH=" + daemonEnv["PATH"], "ROLE=server",
	})
	equal(t, "capabilities", r.call("m_capabilities", `{}`), "{}")
}

func TestAServerThatFailsIsRestartedWithoutItsHelpersAndTheCallIsNotReplayed(t *testing.T) {
	t.Parallel()
	for act, want := range map[string]string{
		"die": "exit status 3", "close": "closed its output", "hang": "within 2 s", "long": "over 16 MiB",
	} {
		t.Run(act, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			u := mockCommand(dir, "m")
			if act == "hang" {
				u.TimeoutSecs = 2
			}
			r := start(t, u, mockCommand(t.TempDir(), "other"))
			before, pids := r.names(), ""
			if act != "close" { // a helper would keep the output open
				pids = r.call("m_act", `{"do": "fork"}`)
			}
			_, err := r.try("m_act", `{"do": "`+act+`"}`)
			has(t, err, want, "may have had its effect")
			if _, quoted := errors.AsType[*ToolError](err); quoted {
				t.Errorf("%v is a ToolError", err)
			}
			equal(t, "tools", r.names(), before)
			r.call("other_echo", `{}`)
			if pids != "" {
				awaitGone(t, pids)
			}
			r.awaitAnswer("m_echo")
			equal(t, "times sent", strings.Count(fmt.Sprint(acts(dir)), act), 1)
			equal(t, "down", r.Down(), map[string]string{})
			if act == "die" {
				has(t, r.logged(), "last words [redacted]")
			}
		})
	}
}

func TestNoiseOnEitherOutputIsPassedOver(t *testing.T) {
	t.Parallel()
	r := start(t, mockCommand(t.TempDir(), "m"))
	equal(t, "answer", r.call("m_act", `{"do": "noise"}`), "done")
	var callers sync.WaitGroup
	for n := range 50 {
		callers.Go(func() {
			got, err := r.try("m_echo", fmt.Sprintf(`{"n": %d}`, n))
			equal(t, fmt.Sprint("answer, ", err), got, fmt.Sprintf(`{"content":"{\"n\":%d}"}`, n))
		})
	}
	callers.Wait()
	lacks(t, r.logged(), "is down")
}

func TestCallersAreFreedFromAServerThatDoesNotRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := start(t, mockCommand(dir, "m"))
	pids := r.call("m_act", `{"do": "fork"}`)
	hung := make(chan error)
	go func() {
		_, err := r.try("m_act", `{"do": "hang"}`)
		hung <- err
	}()
	awaitAct(t, dir, "hang")

	ctx, cancel := context.WithTimeout(t.Context(), relistPause)
	defer cancel()
	if _, err := r.Call(ctx, "m_echo", object{"s": strings.Repeat("more than a pipe holds", 1<<16)}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a call past its caller's deadline = %v", err)
	}
	r.Close()
	has(t, <-hung, "navrad is stopping")
	awaitGone(t, pids)
	_, err := r.try("m_echo", `{}`)
	has(t, err, "navrad is stopping", "not sent")
}

func TestNoProcessOutlivesAKilledDaemon(t *testing.T) {
	t.Parallel()
	self, _ := os.Executable()
	daemon := exec.CommandContext(t.Context(), self)
	daemon.Dir, daemon.Env = t.TempDir(), []string{"ROLE=daemon"}
	stdout, _ := daemon.StdoutPipe()
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	var forked answer
	if err := json.NewDecoder(stdout).Decode(&forked); err != nil {
		t.Fatal(err)
	}
	awaitAct(t, daemon.Dir, "hang")
	_ = daemon.Process.Kill()
	has(t, daemon.Wait(), "killed")
	awaitGone(t, forked.Content)
}

func TestAServerThatCannotStartIsTriedUntilItCan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	u := mockCommand(dir, "m", "PATH", dir)
	self := u.Command[0]
	u.Command = []string{"not-yet"}
	has(t, Check([]config.Upstream{u}, getenv), "upstream m: its command not-yet is not on PATH")
	r := start(t, u)
	has(t, r.Down()["m"], "not on PATH")
	if err := os.Symlink(self, dir+"/not-yet"); err != nil {
		t.Fatal(err)
	}
	r.awaitTool("m_echo")
	equal(t, "check", Check([]config.Upstream{u}, getenv), nil)
}

func TestRestartsBackOff(t *testing.T) {
	t.Parallel()
	r := start(t, config.Upstream{
		Name: "m", Command: []string{"sh", "-c", "echo no such repository >&2; exit 2"}, TimeoutSecs: 30,
	})
	eventually(t, "the fourth failure", func() bool { return strings.Contains(r.logged(), "retry_in:400ms") })
	has(t, r.logged(), "retry_in:50ms", "retry_in:100ms", "retry_in:200ms", "no such repository")
	equal(t, "down", r.Down(), map[string]string{"m": "its command ended (exit status 2)"})
}

func TestStartDoesNotWaitForAMuteServer(t *testing.T) {
	t.Parallel()
	set, err := Start(t.Context(), []config.Upstream{mockCommand(t.TempDir(), "m", "MUTE", "1")}, Options{Getenv: getenv})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	equal(t, "down", set.Down(), map[string]string{"m": "it is still starting"})
}

func TestToolsFollowListChangedAndRestarts(t *testing.T) {
	t.Parallel()
	r := start(t, mockCommand(t.TempDir(), "m"))
	before := r.names()
	r.call("m_act", `{"do": "grow"}`)
	r.awaitTool("m_grown")
	_, _ = r.try("m_act", `{"do": "die"}`)
	eventually(t, "the first list again", func() bool { return slices.Equal(r.names(), before) })
	_, err := r.try("m_grown", `{}`)
	has(t, err, "no upstream server has a tool")
}
