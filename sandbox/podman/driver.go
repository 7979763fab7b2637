package podman

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"navrad/sandbox"
)

// Options configures a Driver.
type Options struct {
	// Instance marks the containers of this daemon's state, for Adopt and Reap.
	Instance string
	Image    string

	// AgentDir is a folder for this Instance's drivers alone, made if need be. It
	// holds a copy of the agent, out of Image, and the commands sent to containers,
	// so it must last as long as they do. Without one, a Spec can have no Image or
	// Workspace. Podman's user must be able to reach it, and to run programs there.
	AgentDir string

	// Network is none, slirp4netns or pasta. Auto and "" mean none.
	Network string

	// SocketDir, of mode 0755, holds the gateway's listening socket SocketName,
	// as selinux.Listen makes it. Containers see all that is in it.
	SocketDir, SocketName string

	// Port is the gateway's port on 127.0.0.1, or 0 if it has none there.
	Port int

	// Limits are those that the start-up probe asks for.
	Limits sandbox.Limits
}

// Driver is a sandbox.Driver that runs containers.
type Driver struct {
	engine   *Engine
	api      *client
	options  Options
	starting chan struct{} // a semaphore: a start can be cancelled while it waits here, but not in Podman

	// What the start-up probe settled on.
	network     network
	controllers []string   // of cgroups, that Podman can use
	podmanIDs   idMappings // of a rootless Podman's own namespace
	storage     string     // Podman's folder for images
	isolation   sandbox.Isolation
	monitor     Capacity
	image       ImageStatus
	agentCopied bool // AgentDir has a copy of the agent

	hostMounts atomic.Pointer[hostMounts]
	probing    sync.Mutex // held while hostMounts is found anew
	building   sync.Mutex // held while the image is restored
}

// Driver returns a driver once a probe container has shown what holds on this
// host. The gateway must be listening. An Engine can have several at once. Until
// it has had one, Driver may restart a service that Connect started, which breaks
// off other calls.
func (e *Engine) Driver(ctx context.Context, options Options) (*Driver, error) {
	if options.Instance == "" || options.Image == "" {
		return nil, errors.New("a Podman driver needs an instance and an image")
	}
	select {
	case e.opening <- struct{}{}:
		defer func() { <-e.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	image, err := e.ImageStatus(ctx, options.Image, "")
	if err != nil {
		return nil, err
	}
	if !image.Exists {
		return nil, missingImage(options.Image, buildAgentImage)
	}
	d := &Driver{
		engine: e, api: e.api, options: options, image: image, starting: make(chan struct{}, max(4, runtime.NumCPU())),
	}
	own := e.service
	if e.proven {
		own = nil // a failure now is the options' fault, and must not cost the others their runtime
	}
	if err := d.probeHost(ctx, own); err != nil {
		return nil, err
	}
	e.proven = true
	if options.AgentDir != "" && d.isolation.Exec { // otherwise the image holds some other agent
		if err := d.copyAgent(ctx); err != nil {
			return nil, fmt.Errorf("copy the agent out of image %s: %w", options.Image, err)
		}
		d.agentCopied = true
	}
	return d, nil
}

// Isolation returns what the start-up probe found.
func (d *Driver) Isolation() sandbox.Isolation {
	isolation := d.isolation
	isolation.Unenforced = slices.Clone(isolation.Unenforced)
	isolation.Notes = slices.Clone(isolation.Notes)
	if owner := isolation.WorkspaceOwner; owner != nil {
		isolation.WorkspaceOwner = new(*owner)
	}
	if hidden := d.hostMounts.Load().hidden; len(hidden) > 0 {
		isolation.Notes = append(isolation.Notes, "the host's mounts.conf or containers.conf adds "+
			strings.Join(hidden, ", ")+" to every container; that is hidden in sandboxes")
	}
	return isolation
}

func (d *Driver) controls(controller string) bool { return slices.Contains(d.controllers, controller) }

// Start runs the agent in a new container.
func (d *Driver) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	c, err := d.run(ctx, d.containerSpec(spec), spec)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// run is start for a caller's Spec, which it checks first.
func (d *Driver) run(ctx context.Context, config containerSpec, spec sandbox.Spec) (*container, error) {
	if err := d.check(spec); err != nil {
		return nil, fmt.Errorf("start container: %w", err)
	}
	if spec.Host {
		var err error
		config, err = d.useHost(config, spec.Mounts)
		if err != nil {
			return nil, fmt.Errorf("start container: %w", err)
		}
	}
	defer d.engine.protect(config.Name)()
	c, err := d.startHiding(ctx, config, spec)
	if err != nil {
		return nil, fmt.Errorf("start container: %w", err)
	}
	return c, nil
}

// startHiding is start with the host's mounts hidden, those that are new since the probe too.
func (d *Driver) startHiding(ctx context.Context, config containerSpec, spec sandbox.Spec) (*container, error) {
	const tries = 3 // another start's probe may not account for this one's mounts
	for try := 1; ; try++ {
		known := d.hostMounts.Load()
		c, err := d.start(ctx, known.hide(config), spec)
		unexpected, ok := errors.AsType[unexpectedMountsError](err)
		if !ok || try == tries {
			return c, err
		}
		if err := d.probeAgain(ctx, known, unexpected); err != nil {
			return nil, err
		}
	}
}
