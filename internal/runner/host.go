package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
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
	orders := json.NewDecoder(os.Stdin)
	var first order
	if err := orders.Decode(&first); err != nil {
		return 0, fmt.Errorf("read the agent's input: %w", err)
	}

	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	out := &outlet{encoder: json.NewEncoder(os.Stdout)}
	go func() { // only the process's exit releases the reader of its stdin
		serve(orders, out, score)
		stop(errors.New("terminated"))
	}()
	code := agent(ctx, os.Getenv, bytes.NewReader(first.Stdin), out, os.Stderr)
	return code, nil
}

// serve obeys orders until there are no more, and then kills the last command.
func serve(orders *json.Decoder, out *outlet, score oomScore) {
	halt := func() {}
	for {
		var o order
		err := orders.Decode(&o)
		halt()
		if err != nil {
			return
		}
		if o.Command == nil {
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			outcome := run(ctx, *o.Command, score)
			_ = out.send(news{Outcome: &outcome}) // there is nobody else to tell
		})
		halt = func() {
			cancel()
			running.Wait()
		}
	}
}

// outlet is the host's stdout. As a writer it is the agent's.
type outlet struct {
	mu      sync.Mutex // keeps lines whole
	encoder *json.Encoder
}

func (o *outlet) send(n news) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.encoder.Encode(n)
}

func (o *outlet) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, stdoutPiece) {
		if err := o.send(news{Stdout: piece}); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}
