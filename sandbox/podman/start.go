package podman

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"navrad/internal/guest/runner"
	"navrad/sandbox"
)

// feedTimeout is how long a start waits for an agent to take a stdin that is too
// large for the buffers on the way. What it has not taken dies with the daemon.
const feedTimeout = time.Second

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
	if fed != nil {
		_ = awaitFed(ctx, fed) // the agent's exit will tell
	}
	return c, nil
}

// launch returns the container's output, and what feed returned if there was any
// stdin to send. It notices the end of ctx only between calls.
func (d *Driver) launch(
	ctx context.Context, c *container, config containerSpec, spec sandbox.Spec,
) (out io.ReadCloser, fed <-chan error, err error) {
	lingering, cancel := d.api.lingering(ctx)
	defer cancel()
	stdin := spec.Stdin
	if spec.Workspace != "" {
		stdin = hostInput(stdin)
		if err := errors.Join(makeDir(string(c.mailbox), 0o755), c.openMailbox()); err != nil {
			return nil, nil, err
		}
	}
	if config.standby {
		stdin, c.sources = nil, findSources(config)
	}
	for _, step := range []func() error{
		func() error { return d.makeWorkFolders(config) },
		func() error { return labelOverlays(spec.Overlays) },
		func() error { return d.api.onceUp(ctx, func() error { return d.create(lingering, config) }) },
		func() error { return d.explainClosedStorage(c.initialise(lingering)) },
		func() error { return c.checkMounts(config, spec) },
		func() (err error) {
			out, err = d.api.attach(lingering, c.name, "stdout", "stderr")
			return err
		},
		func() (err error) {
			if config.Stdin {
				err = c.openStdin(lingering)
			}
			if err == nil && len(stdin) > 0 {
				fed = c.feed(stdin)
			}
			return err
		},
		func() error { return d.api.act(lingering, c.name, "start", nil) },
	} {
		err = ctx.Err()
		if err == nil {
			err = errors.Join(step(), ctx.Err())
		}
		if err != nil {
			break
		}
	}
	return out, fed, err
}

// hostInput returns the stdin of a container that has a workspace, given its agent's.
func hostInput(stdin []byte) []byte { return runner.HostInput(stdin, mailboxMount+"/"+orderFile) }

// create makes a container, and first the agent's image if that has vanished.
func (d *Driver) create(ctx context.Context, config containerSpec) error {
	err := d.createFromImage(ctx, config)
	if err == nil {
		return nil
	}
	if config.hostLayer != nil && isNotFound(err) {
		if err := d.importHostImage(ctx, config); err != nil {
			return fmt.Errorf("make the image for the host's programs: %w", err)
		}
		return d.createFromImage(ctx, config)
	}
	// Podman 4.3 answers for a missing image as for any other failure.
	if _, absent := d.api.inspectImage(ctx, config.Image); !isNotFound(absent) {
		return err
	}
	if config.Image != d.options.Image {
		return missingImage(config.Image, "pull or build it as the user who runs Podman")
	}
	if err := d.restoreImage(ctx); err != nil {
		return err
	}
	return d.createFromImage(ctx, config)
}

func (d *Driver) createFromImage(ctx context.Context, config containerSpec) (err error) {
	config.Env, err = d.environment(ctx, config)
	if err != nil {
		return err
	}
	return d.api.create(ctx, config)
}

// initialise has the runtime set the container up, short of running the agent.
func (c *container) initialise(ctx context.Context) error {
	c.deadline = time.Now().Add(c.lifetime)
	if err := c.api.act(ctx, c.name, "init", nil); err != nil {
		return explainKeyQuota(err)
	}
	found, err := c.api.inspect(ctx, c.name)
	if err != nil {
		return err
	}
	c.imageID = found.Image
	c.monitor = monitorCapacity(found)
	c.recordProcess(found)
	return nil
}

// openStdin attaches on a connection of its own. On a shared one, Podman drops the
// end of the output when the container exits with stdin unread.
func (c *container) openStdin(ctx context.Context) error {
	in, err := c.api.attach(ctx, c.name, "stdin")
	if err == nil {
		c.stdin = in
	}
	return err
}

// feed begins to send stdin. Once that is over, it delivers an error if none was
// taken. An agent may exit without reading the rest.
func (c *container) feed(stdin []byte) <-chan error {
	fed := make(chan error, 1)
	c.workers.Go(func() {
		defer close(fed)
		defer c.stdin.Close()
		if n, err := c.stdin.Write(stdin); n == 0 {
			fed <- err
		}
	})
	return fed
}

// awaitFed waits for feed, though for no longer than feedTimeout.
func awaitFed(ctx context.Context, fed <-chan error) error {
	select {
	case err := <-fed:
		return err
	case <-time.After(feedTimeout):
	case <-ctx.Done():
	}
	return nil
}

// closeWith closes conn when ctx ends, or at the latest when done is called.
func closeWith(ctx context.Context, conn io.Closer) (done func()) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return func() {
		stop()
		conn.Close()
	}
}
