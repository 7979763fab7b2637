package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"navrad/sandbox"
)

// killTime is how long a host gets to kill a command and say so.
const killTime = 30 * time.Second

// ErrStuck means that a command may still be running. The driver must then kill
// the sandbox.
var ErrStuck = errors.New("the sandbox did not kill the command in time")

var errEnded = errors.New("the sandbox has ended")

// Client is a driver's end of a Host. The driver calls Feed with the host's
// stdin, and writes the host's stdout to the Client.
type Client struct {
	stdout   io.Writer
	line     []byte // the start of the next news
	turn     chan struct{}
	orders   chan order
	outcomes chan sandbox.Outcome
	ended    chan struct{} // closed when Feed returns
}

// NewClient returns a client that passes on the agent's own output to stdout.
func NewClient(stdout io.Writer) *Client {
	return &Client{
		stdout:   stdout,
		turn:     make(chan struct{}, 1),
		orders:   make(chan order),
		outcomes: make(chan sandbox.Outcome, 1),
		ended:    make(chan struct{}),
	}
}

// Feed sends the agent's stdin, and then commands, until a write fails or ctx
// ends, as it must when the sandbox does. Closing w asks the agent to stop.
func (c *Client) Feed(ctx context.Context, w io.Writer, stdin []byte) {
	defer close(c.ended)
	encoder := json.NewEncoder(w)
	for next := (order{Stdin: stdin}); encoder.Encode(next) == nil; {
		select {
		case next = <-c.orders:
		case <-ctx.Done():
			return
		}
	}
}

// Write takes the host's stdout, from one goroutine. It fails on anything that a
// Host would not have written.
func (c *Client) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if c.line = append(c.line, piece...); len(c.line) > maxNews {
			return 0, fmt.Errorf("the sandbox wrote a line of over %d bytes", maxNews)
		}
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		if err := c.receive(c.line); err != nil {
			return 0, fmt.Errorf("read the sandbox's output: %w", err)
		}
		c.line = c.line[:0]
	}
	return len(p), nil
}

func (c *Client) receive(line []byte) error {
	var n news
	if err := json.Unmarshal(line, &n); err != nil {
		return err
	}
	if n.Outcome == nil {
		_, err := c.stdout.Write(n.Stdout)
		return err
	}
	select {
	case c.outcomes <- *n.Outcome:
		return nil
	default:
		return errors.New("it answered a command that was not sent")
	}
}

// Exec is sandbox.Sandbox's.
func (c *Client) Exec(ctx context.Context, command sandbox.Command) (sandbox.Outcome, error) {
	if err := errors.Join(check(command), ctx.Err()); err != nil {
		return sandbox.Outcome{}, err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return sandbox.Outcome{}, ctx.Err()
	}
	select {
	case c.orders <- order{Command: &command}:
	case <-c.ended:
		return sandbox.Outcome{}, errEnded
	case <-ctx.Done():
		return sandbox.Outcome{}, ctx.Err()
	}
	return c.await(ctx, command.Timeout)
}

// await takes the outcome even of a cancelled command, lest the next one get it.
func (c *Client) await(ctx context.Context, timeout time.Duration) (sandbox.Outcome, error) {
	var (
		expired, stuck <-chan time.Time
		cancel         chan<- order // nil unless a Cancel is to be sent
		done           = ctx.Done()
	)
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for {
		select {
		case outcome := <-c.outcomes:
			return outcome, ctx.Err()
		case <-c.ended:
			return sandbox.Outcome{}, errors.Join(errEnded, ctx.Err())
		case <-expired:
			stuck = time.After(killTime)
		case <-done:
			done, cancel, stuck = nil, c.orders, time.After(killTime)
		case cancel <- order{Cancel: true}:
			cancel = nil
		case <-stuck:
			return sandbox.Outcome{}, errors.Join(ErrStuck, ctx.Err())
		}
	}
}

func check(command sandbox.Command) error {
	if len(command.Argv) == 0 || command.Argv[0] == "" {
		return errors.New("the command is empty: give the program, and then its arguments")
	}
	for name := range command.Env {
		if name == "" || strings.Contains(name, "=") {
			return fmt.Errorf("%q cannot name an environment variable", name)
		}
	}
	return nil
}
