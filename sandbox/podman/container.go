package podman

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"navrad/internal/capture"
	"navrad/internal/runner"
	"navrad/sandbox"
)

const (
	codeKilled = 137
	// codeUnknown is recorded when conmon's own timeout fires, or conmon dies.
	codeUnknown = -1

	// settleTimeout is how long Podman may go on calling a container running
	// after its output has ended, or after it was killed.
	settleTimeout = 15 * time.Second
)

// container is a sandbox.Sandbox.
type container struct {
	api      *client
	name     string
	deadline time.Time

	// Each direction has its own connection. On a shared one, Podman drops the
	// end of the output when the container exits with stdin unread.
	in, out io.ReadWriteCloser
	output  capture.Output
	oom     *oomWatch
	endedBy atomic.Pointer[sandbox.Cause] // the first reason that the driver had to signal it

	commands    *runner.Client // nil unless it has a workspace
	outlivedOOM atomic.Bool    // a command ran out of memory, which Podman's OOMKilled never forgets

	abandon context.CancelFunc // ends the goroutines
	workers sync.WaitGroup

	done chan struct{} // closed once exit or lost is set
	exit sandbox.Exit
	lost error
}

// startContainer leaves nothing behind if it fails.
func (d *Driver) startContainer(ctx context.Context, config containerSpec, spec sandbox.Spec) (*container, error) {
	api := d.api
	c := &container{api: api, name: config.Name, done: make(chan struct{})}
	// Podman finishes a call whose caller has left, so a removal could overtake
	// it. Cancellation is therefore noticed only between calls.
	steady := context.WithoutCancel(ctx)
	for _, step := range []func() error{
		func() error { return d.create(steady, config) },
		func() error { return c.initialise(steady, spec.Lifetime) },
		func() error { return c.attach(steady, config.Stdin) },
		func() error { return api.act(steady, c.name, "start", nil) },
	} {
		err := ctx.Err()
		if err == nil {
			err = errors.Join(step(), ctx.Err())
		}
		if err != nil {
			c.disconnect()
			return nil, errors.Join(err, api.remove(steady, c.name))
		}
	}

	life, abandon := context.WithCancel(context.Background())
	c.abandon = abandon
	var stdout io.Writer = &c.output.Stdout
	switch {
	case spec.Workspace != "":
		c.commands = runner.NewClient(stdout)
		stdout = c.commands
		c.workers.Go(func() { c.commands.Feed(life, c.in, spec.Stdin) })
	case c.in != nil:
		c.workers.Go(func() {
			_, _ = c.in.Write(spec.Stdin) // an agent may exit without reading
			c.in.Close()
		})
	}
	c.workers.Go(func() { c.follow(life, stdout) })
	c.workers.Go(func() { c.expire(life) })
	return c, nil
}

func (d *Driver) create(ctx context.Context, config containerSpec) error {
	switch err := d.api.create(ctx, config); {
	case !isNotFound(err):
		return err
	case config.Image == d.options.Image:
		return missingImage(config.Image, buildAgentImage)
	}
	return missingImage(config.Image, "pull or build it as the user who runs Podman")
}

// initialise has the runtime set the container up, short of running the agent.
func (c *container) initialise(ctx context.Context, lifetime time.Duration) error {
	c.deadline = time.Now().Add(lifetime)
	if err := c.api.act(ctx, c.name, "init", nil); err != nil {
		return err
	}
	found, err := c.api.inspect(ctx, c.name)
	if err != nil {
		return err
	}
	c.oom = watchOOM(found.ID, found.State.PID)
	return nil
}

func (c *container) attach(ctx context.Context, stdin bool) (err error) {
	if c.out, err = c.api.attach(ctx, c.name, "stdout", "stderr"); err == nil && stdin {
		c.in, err = c.api.attach(ctx, c.name, "stdin")
	}
	return err
}

// disconnect may be called more than once, and concurrently.
func (c *container) disconnect() {
	for _, conn := range []io.Closer{c.in, c.out} {
		if conn != nil {
			conn.Close()
		}
	}
	c.oom.close()
}

// follow collects the output, which ends at the exit, and then the exit itself.
// That is sooner than Podman's wait, which returns only after its clean-up.
func (c *container) follow(ctx context.Context, stdout io.Writer) {
	defer close(c.done)
	defer c.abandon()
	defer c.disconnect()

	err := demultiplex(c.out, stdout, &c.output.Stderr)
	// Both are read now: a Stop that comes later did not end the agent, and the
	// cgroup is about to be removed.
	endedBy, oom := c.endedBy.Load(), c.oom.happened()
	var found inspection
	if err == nil {
		found, err = c.awaitExit(ctx)
	}
	if err != nil {
		c.lost = fmt.Errorf("lost sight of container %s: %w", c.name, err)
		return
	}

	code, cause := found.State.ExitCode, sandbox.Exited
	oom = oom || found.State.OOMKilled && !c.outlivedOOM.Load()
	if c.commands != nil && endedBy != nil {
		oom = false // it may have been a command that was still running
	}
	switch {
	case code == codeKilled && oom:
		cause = sandbox.OutOfMemory
	case endedBy != nil:
		cause = *endedBy
	case code == codeUnknown && time.Now().After(c.deadline):
		cause = sandbox.Expired
	case code == codeUnknown:
		c.lost = fmt.Errorf("lost sight of container %s: its monitor, conmon, has died", c.name)
	case code == codeKilled:
		cause = sandbox.Killed
	}
	if code == codeUnknown {
		code = codeKilled
	}
	c.exit = c.output.Exit(code, cause)
}

// demultiplex splits an attached stream into its two halves. Each frame starts
// with the stream's number, three unused bytes and the length.
func demultiplex(r io.Reader, stdout, stderr io.Writer) error {
	var header [8]byte
	buffer := make([]byte, 16<<10)
	for {
		if _, err := io.ReadFull(r, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		w := stderr
		if header[0] == 1 {
			w = stdout
		}
		if _, err := io.CopyBuffer(w, io.LimitReader(r, int64(binary.BigEndian.Uint32(header[4:]))), buffer); err != nil {
			return err
		}
	}
}

// awaitExit bridges the moment between the end of the output and conmon's
// record of the exit code.
func (c *container) awaitExit(ctx context.Context) (inspection, error) {
	giveUp := time.Now().Add(settleTimeout)
	for delay := 2 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		found, err := c.api.inspect(ctx, c.name)
		if err != nil || found.exited() {
			return found, err
		}
		if time.Now().After(giveUp) || !sleep(ctx, delay) {
			return found, errors.New("the Podman service broke off its output")
		}
	}
}

func (c *container) expire(ctx context.Context) {
	if sleep(ctx, time.Until(c.deadline)) {
		_ = c.signal(ctx, "KILL", sandbox.Expired) // conmon's timeout follows
	}
}

func (c *container) signal(ctx context.Context, signal string, why sandbox.Cause) error {
	c.endedBy.CompareAndSwap(nil, &why)
	return c.api.act(ctx, c.name, "kill", url.Values{"signal": {signal}})
}

func (c *container) ID() string { return c.name }

func (c *container) Wait(ctx context.Context) (sandbox.Exit, error) {
	select {
	case <-c.done:
		return c.exit, c.lost
	case <-ctx.Done():
		return sandbox.Exit{}, ctx.Err()
	}
}

// Stop signals the first process only. The kernel kills the rest of a PID
// namespace before it lets that one be reaped.
func (c *container) Stop(ctx context.Context, grace time.Duration) error {
	var refused error // it matters only if the container then fails to end
	if grace > 0 && !c.over() {
		graceful, cancel := context.WithTimeout(ctx, grace)
		refused = c.askToStop(graceful)
		_, _ = c.Wait(graceful)
		cancel()
	}
	if !c.over() {
		refused = c.signal(ctx, "KILL", sandbox.Stopped)
		settling, cancel := context.WithTimeout(ctx, settleTimeout)
		defer cancel()
		if _, err := c.Wait(settling); !c.over() {
			return fmt.Errorf("stop container %s: %w", c.name, errors.Join(refused, err))
		}
	}
	if c.lost == nil {
		return nil
	}
	// With no output to follow, only Podman can tell when it has ended.
	err := c.api.act(ctx, c.name, "stop", url.Values{"timeout": {strconv.FormatInt(seconds(max(grace, 0)), 10)}})
	if err != nil && !isNotFound(err) {
		return fmt.Errorf("stop container %s: %w", c.name, errors.Join(refused, err))
	}
	return nil
}

func (c *container) over() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *container) Remove(ctx context.Context) error {
	_ = c.Stop(ctx, 0) // so that Wait gets the exit; removal kills too
	c.abandon()
	c.disconnect()
	c.workers.Wait()
	return c.api.remove(ctx, c.name)
}

func (c *container) Detach() {
	c.abandon()
	c.disconnect()
	c.workers.Wait()
}
