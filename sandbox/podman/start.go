package podman

import (
	"context"
	"errors"
	"io"
	"time"

	"navrad/internal/runner"
	"navrad/sandbox"
)

// feedTime is how long a start waits for an agent to take a stdin that is too
// large for the buffers on the way. What it has not taken dies with the daemon.
const feedTime = time.Second

// start leaves nothing behind if it fails, unless Podman has stopped answering.
func (d *Driver) start(ctx context.Context, config containerSpec, spec sandbox.Spec) (*container, error) {
	select {
	case d.starting <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c := d.newContainer(config.Name, spec.Lifetime)
	out, fed, err := d.launch(ctx, c, config, spec)
	<-d.starting
	if err != nil {
		if out != nil {
			out.Close()
		}
		c.release(err)
		return nil, errors.Join(err, c.discard(context.WithoutCancel(ctx)))
	}
	c.watch(out)
	select {
	case <-fed:
	case <-time.After(feedTime):
	case <-ctx.Done():
	}
	return c, nil
}

// launch returns the container's output, and a channel that is closed once its
// stdin has been sent. It notices the end of ctx only between calls.
func (d *Driver) launch(ctx context.Context, c *container, config containerSpec, spec sandbox.Spec) (out io.ReadCloser, fed <-chan struct{}, err error) {
	steady, cancel := d.api.steady(ctx)
	defer cancel()
	stdin := spec.Stdin
	if spec.Workspace != "" {
		stdin = runner.Opening(stdin, mailboxMount+"/"+orderFile)
		if err := errors.Join(makeDir(string(c.mailbox), 0o755), c.openMailbox()); err != nil {
			return nil, nil, err
		}
	}
	for _, step := range []func() error{
		func() error { return d.api.onceUp(ctx, func() error { return d.create(steady, config) }) },
		func() error { return c.initialise(steady) },
		func() (err error) { out, err = d.api.attach(steady, c.name, "stdout", "stderr"); return err },
		func() (err error) { fed, err = c.feed(steady, stdin); return err },
		func() error { return d.api.act(steady, c.name, "start", nil) },
	} {
		if err = ctx.Err(); err == nil {
			err = errors.Join(step(), ctx.Err())
		}
		if err != nil {
			break
		}
	}
	return out, fed, err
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
func (c *container) initialise(ctx context.Context) error {
	c.deadline = time.Now().Add(c.lifetime)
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

// feed begins to send stdin, on a connection of its own. On a shared one, Podman
// drops the end of the output when the container exits with stdin unread.
func (c *container) feed(ctx context.Context, stdin []byte) (<-chan struct{}, error) {
	fed := make(chan struct{})
	if len(stdin) == 0 {
		close(fed)
		return fed, nil
	}
	in, err := c.api.attach(ctx, c.name, "stdin")
	if err != nil {
		return nil, err
	}
	c.workers.Go(func() {
		defer close(fed)
		defer closeWith(c.life, in)()
		_, _ = in.Write(stdin) // an agent may exit without reading
	})
	return fed, nil
}

// closeWith closes conn when ctx ends, or at the latest when done is called.
func closeWith(ctx context.Context, conn io.Closer) (done func()) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return func() {
		stop()
		conn.Close()
	}
}
