// Package sandboxtest is the conformance suite that every sandbox driver passes.
// A case about isolation runs whenever the driver claims what it tests.
package sandboxtest

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"navrad/internal/test/poll"
	"navrad/sandbox"
)

// patience bounds each wait.
const patience = poll.Patience

// Limits are those of every sandbox in the suite. Open the driver with them.
var Limits = sandbox.Limits{MemoryBytes: 128 << 20, CPUs: 1.5, PIDs: 128}

// Subject is a driver under test, whose sandboxes run Program and reach Gateway.
type Subject struct {
	Driver  sandbox.Driver
	Gateway *Gateway

	// Image has sh, coreutils, grep, git and make, and no agent. A driver that
	// reports Exec needs one.
	Image string

	// HasShell is for a runtime that needs a shell in the agent's own image.
	HasShell bool

	// Leftovers lists what the driver holds outside this process. It is nil for a
	// driver that holds nothing there.
	Leftovers func(testing.TB) []string

	// Running asks the runtime, not the driver, whether an attempt's first process
	// still runs. A driver that reports Durable needs it.
	Running func(t testing.TB, attempt string) bool

	// ForgetsOOM is for a runtime that may not record a kill for memory, which a
	// driver then knows of only if it was watching.
	ForgetsOOM bool

	// HidesOOM is for a runtime that gives only the exit code of an agent that was
	// killed for memory.
	HidesOOM bool

	// OOMKillsAll is for a runtime that kills a whole sandbox once any of its
	// processes is killed for memory, as Kubernetes does on cgroup v2.
	OOMKillsAll bool

	// CutsAtLifetime is for a runtime that ends a sandbox with its Lifetime, and with it
	// an exit that no daemon has collected.
	CutsAtLifetime bool

	// UnboundedScratch is for a runtime that cannot apply Spec.ScratchBytes.
	UnboundedScratch bool

	// Slow is for a host that is emulated. It gets longer lifetimes and timeouts,
	// and fewer repeats.
	Slow bool

	// Want, if set, picks the cases to run by their names.
	Want func(name string) bool
}

// Run runs the suite. Since it looks for leaked goroutines, no other test may
// run beside it.
func Run(t *testing.T, s Subject) {
	before := goleak.IgnoreCurrent()
	cases := slices.Concat(
		lifecycleCases, isolationCases, commandCases, containmentCases, adoptionCases, egressCases, remoteCases)
	for _, c := range cases {
		c.run(t, s)
	}
	var waiting sync.WaitGroup
	for _, c := range waitingCases {
		waiting.Go(func() { c.run(t, s) })
		if s.Slow {
			waiting.Wait()
		}
	}
	waiting.Wait()
	t.Run("nothing is left", func(t *testing.T) {
		s.wantNoLeftovers(t)
		goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("testing.(*T).Run"))
	})
}

// waitingCases each wait out a real timeout, so they run at the same time, except on a Slow host.
// None may reap, or look for leftovers.
var waitingCases = []testCase{
	{name: "an agent that ignores stop is gone once its grace has passed", test: stopIsFinal},
	{name: "lifetime ends an agent", test: lifetimeEnds},
	{"lifetime ends an agent, adopted or not", "durable", lifetimeOutlastsDaemon},
	{"commands outlive the daemon", "durable exec", commandsAreAdopted},
	{"no process outlives its command", "exec", treesAreKilled},
	{"a command that uses up process ids harms no other", "exec pids", forksHarmNobody},
	{"a command that is cut short keeps its changes", "remote exec", changesSurvive},
}

type testCase struct {
	name  string
	claim string // what the case depends on: exec, durable, remote, and words of Isolation.Unenforced
	test  func(*testing.T, Subject)
}

func (c testCase) run(t *testing.T, s Subject) {
	t.Run(c.name, func(t *testing.T) {
		if s.Want != nil && !s.Want(c.name) {
			t.Skip("it is not wanted here")
		}
		if c.claim != "" && !s.claims(c.claim) {
			t.Skipf("the driver does not claim %s", c.claim)
		}
		c.test(t, s)
	})
}

// BuildAgent builds Program as a static binary in dir, and returns its path.
func BuildAgent(t testing.TB, dir string) string {
	t.Helper()
	binary := filepath.Join(dir, "testagent")
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "navrad/sandbox/sandboxtest/testagent")
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("build the test agent: %v\n%s", err, out)
	}
	return binary
}

// Spec returns a sandbox in which Program does action. A driver's own tests may
// rely on these; any other is the suite's, and may change:
//
//   - "nothing" exits at once.
//   - "hold" waits until the Gateway releases it or it is told to stop.
//   - "idle" waits until it is told to stop, and needs no Gateway.
//   - "environment" prints its variables, one to a line.
//   - "flood" prints 24 MiB on stdout, and as much on stderr.
//   - "dial" connects to the TCP address in arg, and fails if it cannot.
func (s Subject) Spec(action, arg string) sandbox.Spec {
	attempt := "attempt-" + strings.ToLower(rand.Text()[:8])
	return sandbox.Spec{
		Attempt: attempt, Team: "team-1", Teammate: "tester",
		Env:      map[string]string{envAction: action, envArg: arg, envGateway: s.Driver.Isolation().Gateway, envAttempt: attempt},
		Limits:   Limits,
		Lifetime: 2 * patience,
	}
}

// Start starts a sandbox that is removed when the test ends.
func (s Subject) Start(t testing.TB, spec sandbox.Spec) sandbox.Sandbox {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel() // which must not end the sandbox
	box, err := s.Driver.Start(ctx, spec)
	must(t, err)
	removeAtEnd(t, box)
	return box
}

func removeAtEnd(t testing.TB, box sandbox.Sandbox) {
	t.Cleanup(func() {
		if err := box.Remove(context.WithoutCancel(t.Context())); err != nil && !errors.Is(err, sandbox.ErrDetached) {
			t.Error(err)
		}
	})
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll.Until(patience, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Wait returns how a sandbox ended.
func Wait(t testing.TB, box sandbox.Sandbox) sandbox.Exit {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	exit, err := box.Wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1) // shows the call in which the driver is stuck
	}
	must(t, err)
	return exit
}

// Do runs one of the actions of [Subject.Spec] to its end.
func (s Subject) Do(t testing.TB, action, arg string) sandbox.Exit {
	t.Helper()
	return Wait(t, s.Start(t, s.Spec(action, arg)))
}

func (s Subject) claims(what string) bool {
	is := s.Driver.Isolation()
	return !slices.ContainsFunc(strings.Fields(what), func(word string) bool {
		return word == "exec" && !is.Exec || word == "durable" && !is.Durable || word == "remote" && !is.Remote ||
			slices.Contains(is.Unenforced, word)
	})
}

// slowness is how much longer things may take on a Slow host.
const slowness = 8

func (s Subject) stretch(d time.Duration) time.Duration {
	if s.Slow {
		return d * slowness
	}
	return d
}

// shortLifetime is one that a test can wait out, and that still covers a start on a busy host.
func (s Subject) shortLifetime(t testing.TB) time.Duration {
	t.Helper()
	began := time.Now()
	s.Do(t, "nothing", "")
	return min(max(s.stretch(5*time.Second), 4*time.Since(began)), 45*time.Second)
}

// shortTimeout is one that a test can wait out, and that still lets a command begin on a busy host.
func (s Subject) shortTimeout() time.Duration {
	if s.Slow {
		return 24 * time.Second
	}
	return 5 * time.Second
}

func (s Subject) fewer(n int64) int64 {
	if s.Slow {
		return n / slowness
	}
	return n
}

// hogCause is how an agent that takes too much memory should be seen to end.
func (s Subject) hogCause() sandbox.Cause {
	if s.HidesOOM {
		return sandbox.Killed
	}
	return sandbox.OutOfMemory
}

func (s Subject) wantNoLeftovers(t *testing.T) {
	t.Helper()
	if s.Leftovers == nil {
		return
	}
	if left := s.Leftovers(t); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func wantExit(t *testing.T, exit sandbox.Exit, code int, cause sandbox.Cause, stdout string) {
	t.Helper()
	if exit.Code != code || exit.Cause != cause || string(exit.Stdout) != stdout {
		t.Errorf("got code %d, %s, %d bytes of stdout %.200q, stderr %q\nwant code %d, %s, %d bytes of stdout %.200q",
			exit.Code, exit.Cause, len(exit.Stdout), exit.Stdout, exit.Stderr, code, cause, len(stdout), stdout)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
