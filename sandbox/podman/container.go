package podman

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"navrad/internal/guest/probe"
	"navrad/internal/guest/runner"
	"navrad/sandbox"
)

// killTimeout is how long Podman gets to kill a container and say so.
const killTimeout = 15 * time.Second

var errEnded = errors.New("the sandbox has ended")

// container is a sandbox.Sandbox.
type container struct {
	api      *client
	name     string
	imageID  string
	stdin    io.WriteCloser // closed once it has been fed; nil if it has none
	lifetime time.Duration
	deadline time.Time

	adoptedDead bool // it had ended before this process took it up

	id      string
	pid     int
	mounts  []probe.Mount // as it started, if they could be seen from here
	sources sources       // of its mounts, if it is a standby
	monitor Capacity      // as its conmon shows it
	oom     *oomWatch
	endedBy atomic.Pointer[sandbox.Cause] // the first reason that the driver had to stop it

	mailbox  mailbox
	commands *runner.Client // nil unless it has a workspace

	life     context.Context // of the goroutines
	cancel   context.CancelCauseFunc
	workers  sync.WaitGroup
	detached atomic.Bool

	done chan struct{} // closed once exit or lost is set
	exit sandbox.Exit
	lost error
}

func (d *Driver) newContainer(name string, lifetime time.Duration) *container {
	c := &container{api: d.api, name: name, lifetime: lifetime, mailbox: d.mailbox(name), done: make(chan struct{})}
	c.life, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// recordProcess notes where the kernel keeps the container's accounts.
func (c *container) recordProcess(found inspection) {
	c.id = found.ID
	c.pid = found.State.PID
	c.oom = watchOOM(found.ID, found.State.PID)
}

// Usage is known only of a running container that has a cgroup of its own.
func (c *container) Usage() (memoryBytes int64, cpu time.Duration, ok bool) {
	return probe.Usage(c.pid, c.id)
}

// watch follows the container to its end. out is its output from the very start,
// or nil if it was adopted.
func (c *container) watch(out io.ReadCloser) {
	c.workers.Go(func() {
		defer close(c.done)
		c.exit, c.lost = c.follow(out)
		if c.lost != nil {
			c.lost = fmt.Errorf("lost sight of container %s: %w", c.name, c.lost)
		}
		c.end(errEnded)
	})
	c.workers.Go(func() {
		if sleep(c.life, time.Until(c.deadline)) {
			_ = c.signal(c.life, "KILL") // conmon's timeout follows
		}
	})
}

// end tells the goroutines and any Exec to return.
func (c *container) end(why error) {
	if c.commands != nil {
		c.commands.Close(why)
	}
	c.cancel(why)
	if c.stdin != nil {
		c.stdin.Close()
	}
	c.oom.close()
}

// release lets go of all that this process holds of the container.
func (c *container) release(why error) {
	c.end(why)
	c.workers.Wait()
}

// discard removes all that is outside this process.
func (c *container) discard(ctx context.Context) error {
	if err := c.api.remove(ctx, c.name); err != nil {
		return err
	}
	return c.mailbox.remove()
}

func (c *container) signal(ctx context.Context, signal string) error {
	return c.api.act(ctx, c.name, "kill", url.Values{"signal": {signal}})
}

func (c *container) ID() string { return c.name }

func (c *container) Wait(ctx context.Context) (sandbox.Exit, error) {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	switch {
	case c.detached.Load():
		return sandbox.Exit{}, sandbox.ErrDetached
	case c.hasEnded():
		return c.exit, c.lost
	}
	return sandbox.Exit{}, ctx.Err()
}

// Stop signals the first process only. The kernel kills the rest of a PID
// namespace before it lets that one be reaped.
func (c *container) Stop(ctx context.Context, grace time.Duration) error {
	c.endedBy.CompareAndSwap(nil, new(sandbox.Stopped))
	if grace > 0 {
		_ = c.requestEnd(ctx, grace, c.askToStop) // a kill follows
	}
	err := c.requestEnd(ctx, killTimeout, func(ctx context.Context) error { return c.signal(ctx, "KILL") })
	if c.detached.Load() {
		return sandbox.ErrDetached
	}
	if err == nil && c.lost != nil {
		// With nothing to follow, only Podman can tell when it has ended.
		err = c.api.act(ctx, c.name, "stop", url.Values{"timeout": {strconv.FormatInt(seconds(max(grace, 0)), 10)}})
	}
	if err != nil && !isNotFound(err) {
		return fmt.Errorf("stop container %s: %w", c.name, err)
	}
	return nil
}

// requestEnd asks until the request is taken, since Podman may be restarting, and then
// waits for the container's end. It fails only if that has not come in time.
func (c *container) requestEnd(ctx context.Context, timeout time.Duration, ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	var refused error
	for c.life.Err() == nil {
		refused = ask(ctx)
		if refused == nil || !sleep(ctx, retryDelay) {
			break
		}
	}
	<-ctx.Done()
	if c.life.Err() == nil {
		return errors.Join(refused, ctx.Err())
	}
	<-c.done
	return nil
}

func (c *container) hasEnded() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *container) Remove(ctx context.Context) error {
	// This is so that Wait gets the exit; removal kills too.
	if err := c.Stop(ctx, 0); errors.Is(err, sandbox.ErrDetached) {
		return err
	}
	c.release(errEnded)
	return c.discard(ctx)
}

func (c *container) Detach() {
	c.detached.Store(true)
	c.release(sandbox.ErrDetached)
}
