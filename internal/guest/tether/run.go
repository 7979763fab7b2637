package tether

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"navrad/internal/guest/capture"
	"navrad/internal/guest/runner"
	"navrad/internal/protocol/assignment"
	"navrad/internal/text/clip"
	"navrad/sandbox"
)

const (
	// exitRetention is how long after its Lifetime a finished agent's exit waits for a daemon.
	exitRetention = time.Hour

	// retryGrace is how long after its Lifetime a tether tries a daemon that is down.
	retryGrace = time.Second

	// ExitGrace is how long after its Lifetime a tether has to send an unfinished
	// agent's workspace and exit.
	ExitGrace = 30 * time.Second

	codePanicked   = 2
	codeTerminated = 143
)

// tether is one sandbox's life. Its goroutines end with the process.
type tether struct {
	daemon   *daemonClient
	deadline time.Time
	commands *commands // nil without a workspace
	output   capture.Output

	stopped, killed context.Context // each ends when the daemon has ordered that
	adopted         chan struct{}   // has a value if the daemon is one that was not sent the exit
}

func run(line string, agent runner.Agent) (int, error) {
	bootstrap, err := parseBootstrap(line)
	if err != nil {
		return 0, err
	}
	// The runtime is taking the sandbox away, and its reason is better than the
	// agent's would be. A sandbox that runs commands comes to ignore this.
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM)
	go func() {
		<-terminated
		os.Exit(codeTerminated)
	}()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("take charge of orphans: %w", err)
	}

	t := &tether{adopted: make(chan struct{}, 1)}
	t.daemon, err = newDaemonClient(bootstrap)
	if err != nil {
		return 0, err
	}
	setup, stdin, err := t.fetchSetup(bootstrap.Deadline)
	if err != nil {
		return 0, fmt.Errorf("call navrad at %s: %w", bootstrap.URL, err)
	}
	t.deadline = time.Now().Add(setup.Lifetime)
	if err := setEnv(bootstrap.Token, setup.Env); err != nil {
		return 0, err
	}
	if setup.Probe {
		agent = probeAgent(setup.Canaries)
	}
	if len(bootstrap.Workspace) > 0 {
		t.commands, err = newCommands(t.daemon, setup)
		if err != nil {
			return 0, err
		}
	}
	t.follow(State{Workspace: bootstrap.Workspace})
	exit, finished := t.runAgent(agent, stdin)
	t.sendExit(exit, finished)
	return CodeKilled, nil
}

func (t *tether) fetchSetup(deadline time.Time) (setup Setup, stdin []byte, err error) {
	// The deadline is by the daemon's clock, which may be behind this one.
	ctx, cancel := context.WithTimeout(context.Background(), max(time.Until(deadline), PollTimeout))
	defer cancel()
	err = t.daemon.retry(ctx, CallSetup, func() error {
		err := t.daemon.call(ctx, http.MethodGet, CallSetup, nil, func(body io.Reader) error {
			decoder := json.NewDecoder(body)
			err := decoder.Decode(&setup)
			if err == nil {
				stdin, err = io.ReadAll(io.MultiReader(decoder.Buffered(), body))
			}
			return err
		})
		if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
			return permanentError{fmt.Errorf("%w; check server.callback_ca", err)}
		}
		return err
	})
	return setup, stdin, err
}

func setEnv(token string, env map[string]string) error {
	errs := []error{os.Unsetenv(EnvBootstrap)}
	if token != "" {
		errs = append(errs, os.Setenv(EnvToken, token))
	}
	for name, value := range env {
		if err := os.Setenv(name, value); err != nil {
			errs = append(errs, fmt.Errorf("set the variable %q: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// follow acts on each State from now on. Its calls are also the sign of life.
func (t *tether) follow(seen State) {
	var stop, kill context.CancelFunc
	t.stopped, stop = context.WithCancel(context.Background())
	t.killed, kill = context.WithCancel(context.Background())
	apply := func(body io.Reader) error {
		var next State
		if err := json.NewDecoder(body).Decode(&next); err != nil {
			return err
		}
		if next.Holder != seen.Holder {
			replace(t.adopted, struct{}{})
		}
		seen = next
		switch {
		case next.Kill:
			kill()
		case next.Stop:
			stop()
		case t.commands != nil:
			replace(t.commands.orders, []byte(next.Order))
		}
		return nil
	}
	go func() {
		for t.killed.Err() == nil {
			text, _ := json.Marshal(seen) // cannot fail
			poll := func() error { return t.daemon.shortCall(t.killed, http.MethodPost, CallState, text, apply) }
			if err := t.daemon.retry(t.killed, CallState, poll); err != nil {
				kill() // no daemon will ever give another order
			}
		}
	}()
}

// replace puts value in a channel of one, in place of any other. It is for the
// channel's only sender.
func replace[T any](c chan T, value T) {
	select {
	case <-c:
	default:
	}
	c <- value
}

// runAgent runs the agent until it has finished, or is to be taken for dead. Only
// the end of the process really kills it.
func (t *tether) runAgent(agent runner.Agent, stdin []byte) (exit sandbox.Exit, finished bool) {
	ctx, cancel := context.WithCancelCause(context.WithValue(context.Background(), transportKey{}, t.daemon.transport))
	defer cancel(errors.New("killed"))
	context.AfterFunc(t.stopped, func() {
		t.commands.stop()
		cancel(errors.New("terminated"))
	})
	exited := make(chan int, 1)
	go func() {
		// The runtime's copy is all that is left if the process dies.
		stderr := io.MultiWriter(&t.output.Stderr, os.Stderr)
		defer func() {
			if r := recover(); r != nil {
				fmt.Fprint(stderr, clip.Head(fmt.Sprintf("panic: %v\n\n%s", r, debug.Stack()), sandbox.MaxStderr))
				exited <- codePanicked
			}
		}()
		exited <- agent(ctx, os.Getenv, bytes.NewReader(stdin), &t.output.Stdout, stderr)
	}()
	select {
	case code := <-exited:
		if t.stopped.Err() != nil {
			return t.output.Exit(code, sandbox.Stopped), true
		}
		t.commands.stop() // a relay exits just before its launcher does
		if assignment.Reported(code) && t.commands != nil && t.commands.unsaved.Load() {
			code = codeUnsaved
			fmt.Fprintln(&t.output.Stderr, "the last command's changes were not all kept, "+
				"so the patch is incomplete: see workspace.max_size and max_files")
		}
		return t.output.Exit(code, sandbox.Exited), true
	case <-t.killed.Done():
		return t.output.Exit(CodeKilled, sandbox.Stopped), false
	case <-time.After(time.Until(t.deadline)):
		return t.output.Exit(CodeKilled, sandbox.Expired), false
	}
}

// sendExit kills all else, and sends the exit. That of an agent that finished is
// kept for each daemon that comes, since the last may have died before storing it.
func (t *tether) sendExit(exit sandbox.Exit, finished bool) {
	limit := t.deadline.Add(exitRetention)
	if !finished {
		limit = t.deadline.Add(ExitGrace)
		time.AfterFunc(time.Until(t.deadline)+retryGrace, t.daemon.stopRetrying)
	}
	ctx, cancel := context.WithDeadline(context.Background(), limit)
	defer cancel()
	go func() {
		defer cancel()
		t.commands.kill()
		runner.KillAll()
		text, _ := json.Marshal(exit) // cannot fail
		for {
			select {
			case <-t.adopted: // this is for that daemon
			default:
			}
			err := t.daemon.post(ctx, CallExit, text)
			if err != nil || !finished || !t.awaitAdoption() {
				return
			}
		}
	}()
	<-ctx.Done()
}

// awaitAdoption returns false if the order to end comes, and not from a new daemon.
func (t *tether) awaitAdoption() bool {
	select {
	case <-t.adopted:
		return true
	case <-t.killed.Done():
		return len(t.adopted) > 0
	}
}
