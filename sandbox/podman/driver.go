package podman

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"navrad/sandbox"
)

// Options configures a Driver.
type Options struct {
	// Instance marks the containers of this daemon's state, for Reap.
	Instance string
	Image    string

	// AgentDir is a folder for the driver alone, which it makes if need be and
	// copies the agent into, out of Image. Without one, a Spec can name no other
	// image. Podman's user must be able to reach it, and to run programs there.
	AgentDir string

	// Network is auto, none, slirp4netns or pasta.
	Network string

	// SocketDir, of mode 0755, holds the gateway's listening socket SocketName,
	// of mode 0666. Containers see all that is in it.
	SocketDir, SocketName string

	// Port is the gateway's port on 127.0.0.1, or 0 if it has none there.
	Port int

	// Limits are those that the start-up probe asks for.
	Limits sandbox.Limits

	// RequireIsolation keeps auto from picking slirp4netns.
	RequireIsolation bool
}

// Driver is a sandbox.Driver that runs containers.
type Driver struct {
	api      *client
	options  Options
	starting chan struct{} // a semaphore: a start can be cancelled while it waits here, but not in Podman

	// What the start-up probe settled on.
	network     network
	controllers []string // of cgroups, that Podman can use
	isolation   sandbox.Isolation
}

// Driver returns a driver once a probe container has shown what holds on this
// host. The gateway must be listening. Driver may restart a service that Connect
// started, so no other use of the Engine may overlap it.
func (e *Engine) Driver(ctx context.Context, options Options) (*Driver, error) {
	if options.Instance == "" || options.Image == "" {
		return nil, errors.New("a Podman driver needs an instance and an image")
	}
	if err := e.checkImage(ctx, options.Image); err != nil {
		return nil, err
	}
	d := &Driver{api: e.api, options: options, starting: make(chan struct{}, max(4, runtime.NumCPU()))}
	if err := d.settle(ctx, e.service); err != nil {
		return nil, err
	}
	if options.AgentDir != "" {
		if err := d.supply(ctx); err != nil {
			return nil, fmt.Errorf("copy the agent out of image %s: %w", options.Image, err)
		}
	}
	return d, nil
}

// Isolation returns what the start-up probe found.
func (d *Driver) Isolation() sandbox.Isolation {
	isolation := d.isolation
	isolation.Unenforced, isolation.Notes = slices.Clone(isolation.Unenforced), slices.Clone(isolation.Notes)
	if owner := isolation.WorkspaceOwner; owner != nil {
		isolation.WorkspaceOwner = new(*owner)
	}
	return isolation
}

func (d *Driver) controls(controller string) bool { return slices.Contains(d.controllers, controller) }

// Start runs the agent in a new container.
func (d *Driver) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	c, err := d.start(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("start container: %w", err)
	}
	return c, nil
}

func (d *Driver) start(ctx context.Context, spec sandbox.Spec, command ...string) (*container, error) {
	if err := d.check(spec); err != nil {
		return nil, err
	}
	select {
	case d.starting <- struct{}{}:
		defer func() { <-d.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return d.startContainer(ctx, d.containerSpec(spec, command...), spec)
}

// Reap removes every container that carries this driver's instance label.
func (d *Driver) Reap(ctx context.Context, keep func(attempt string) bool) (int, error) {
	query := labelled(labelInstance + "=" + d.options.Instance)
	query.Set("all", "true")
	var found []struct {
		ID     string
		Labels map[string]string
	}
	if err := d.api.call(ctx, request{method: http.MethodGet, path: "/containers/json", query: query}, &found); err != nil {
		return 0, fmt.Errorf("list containers: %w", err)
	}
	var (
		group   errgroup.Group
		removed atomic.Int64
	)
	group.SetLimit(cap(d.starting))
	for _, c := range found {
		if keep(c.Labels["navra.attempt"]) {
			continue
		}
		group.Go(func() error {
			err := d.api.remove(ctx, c.ID)
			if err == nil {
				removed.Add(1)
			}
			return err
		})
	}
	err := group.Wait()
	return int(removed.Load()), err
}

// Adopt finds no container, since none outlives its connections.
func (d *Driver) Adopt(context.Context, string) (sandbox.Sandbox, error) { return nil, sandbox.ErrGone }
