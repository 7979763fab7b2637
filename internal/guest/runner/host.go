package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"navrad/sandbox"
)

// Agent is an agent's main function.
type Agent func(ctx context.Context, getenv func(string) string, stdin io.Reader, stdout, stderr io.Writer) int

// Host runs agent, and beside it the commands that a Client sends. It takes over
// the process, which must exit with the code that it returns.
func Host(agent Agent) int {
	code, err := host(agent)
	if err != nil {
		fmt.Fprintln(os.Stderr, "navra-agent:", err)
		return 1
	}
	return code
}

func host(agent Agent) (int, error) {
	// Anywhere else, killing what a command left would kill all that the user runs.
	if os.Getpid() != 1 {
		return 0, errors.New(Verb + " works only as the first process of a sandbox")
	}
	score := openOOMScore() // which shield puts out of reach
	if err := shield(); err != nil {
		return 0, err
	}

	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	out := &eventWriter{encoder: json.NewEncoder(os.Stdout)}
	stdin, feed := io.Pipe()                     // so that the agent of a warm sandbox can get ready while it waits
	go func() { stop(obey(feed, out, score)) }() // it ends with the process
	code := agent(ctx, os.Getenv, stdin, out, os.Stderr)
	return code, out.send(event{Code: &code})
}

// obey waits for the host's input, passes on the agent's part, and runs commands. It returns why the agent is to stop.
func obey(agent *io.PipeWriter, out *eventWriter, score oomScore) error {
	var first hostInput
	if err := json.NewDecoder(os.Stdin).Decode(&first); err != nil {
		err = fmt.Errorf("read the agent's input: %w", err)
		agent.CloseWithError(err)
		return err
	}
	go func() {
		defer agent.Close()
		_, _ = agent.Write(first.Stdin) // it need not be read
	}()
	r := &Runner{score: score, DialProxy: func(ctx context.Context) (io.ReadWriteCloser, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(filepath.Dir(first.Orders), EgressSocket))
	}}
	serve(watch(first.Orders), out, r.Run)
	return errors.New("terminated")
}

// Serve runs the commands in a Client's orders until there are no more, and then
// kills the last. Each Write to events is one whole line for a Listener.
func Serve(orders iter.Seq[[]byte], events io.Writer, run func(context.Context, sandbox.Command) sandbox.Outcome) {
	serve(func(yield func(order) bool) {
		for text := range orders {
			if o := (order{}); json.Unmarshal(text, &o) == nil && !yield(o) {
				return
			}
		}
	}, &eventWriter{encoder: json.NewEncoder(events)}, run)
}

// serve obeys orders until one says to stop, and then kills the last command.
func serve(orders iter.Seq[order], out *eventWriter, run func(context.Context, sandbox.Command) sandbox.Outcome) {
	var (
		last   order
		answer atomic.Pointer[event] // to the last command, once it has ended
		halt   = func() {}
	)
	defer func() { halt() }()
	for o := range orders {
		switch {
		case o.Stop:
			return
		case o.Number != last.Number && o.Command != nil:
			halt()
			answer.Store(nil)
			ctx, cancel := context.WithCancel(context.Background())
			var running sync.WaitGroup
			running.Go(func() {
				n := event{Number: o.Number, Outcome: new(run(ctx, *o.Command))}
				answer.Store(&n)
				_ = out.send(n) // there is nobody else to tell
			})
			halt = func() {
				cancel()
				running.Wait()
			}
		case o.Asked != last.Asked && answer.Load() != nil:
			_ = out.send(*answer.Load())
		}
		if o.Cancel {
			halt()
		}
		last = o
	}
}

// eventWriter is the host's stdout. As a writer it is the agent's.
type eventWriter struct {
	mu      sync.Mutex // keeps lines whole
	encoder *json.Encoder
}

func (o *eventWriter) send(n event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.encoder.Encode(n)
}

func (o *eventWriter) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, stdoutPiece) {
		if err := o.send(event{Stdout: piece}); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}
