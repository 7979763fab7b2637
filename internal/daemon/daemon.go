// Package daemon assembles navrad from its parts, and takes it apart again.
package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"navrad/internal/config"
	"navrad/internal/daemon/certs"
	"navrad/internal/egress"
	"navrad/internal/gateway"
	"navrad/internal/gateway/admin"
	"navrad/internal/gateway/dashboard"
	"navrad/internal/gateway/tools"
	"navrad/internal/gateway/upstream"
	"navrad/internal/metrics"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/internal/traces"
	"navrad/internal/workspace/worktree"
	"navrad/sandbox"
	"navrad/sandbox/podman"
	"navrad/supervisor"
)

// Options are what a daemon needs besides its config.
type Options struct {
	Version string
	Getenv  func(string) string
	Log     *zap.Logger

	// Agent, if set, is the navra-agent that the agent's image is kept up to date with.
	Agent string

	// Reread, if set, gives the config for Reload.
	Reread func() (*config.Config, error)

	// Driver, if set, is used in place of the one that the config asks for.
	Driver sandbox.Driver

	// Transient is for a daemon that lives for one job, and listens on a free port.
	// See supervisor.Options for that and Drain.
	Transient, Drain bool

	// Hidden are kept from teammates, beside the config's OwnFiles.
	Hidden []string
}

// Daemon is a running navrad.
type Daemon struct {
	// Addr is where it listens for TCP.
	Addr *net.TCPAddr

	// Supervisor is for a program that has the daemon in its own process.
	Supervisor *supervisor.Supervisor

	opts       Options
	state      StateDir
	registry   leads.Registry
	metrics    *metrics.Set
	gate       gateway.Gateway
	dashboard  dashboard.Dashboard
	engine     *podman.Engine                // nil unless teammates run in Podman
	successor  atomic.Pointer[podman.Driver] // once a daemon that started without Podman has it
	remote     remoteDriver                  // nil unless they run in OpenShell or Kubernetes
	tls        *certs.Pair
	dispatcher atomic.Pointer[tools.Dispatcher]

	reloading sync.Mutex // one reload at a time, and none after Close; guards parts and engine
	parts     Parts

	closers []func() error // run last to first
	serving sync.WaitGroup
	failed  chan error
}

// Start returns once the daemon is ready. ctx bounds only the start.
func Start(ctx context.Context, cfg *config.Config, opts Options) (*Daemon, error) {
	d := &Daemon{opts: opts, state: StateDir(cfg.Server.StateDir), metrics: metrics.New(), failed: make(chan error, 1)}
	if err := d.start(ctx, cfg); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context, cfg *config.Config) (err error) {
	log := d.opts.Log
	d.parts, err = Load(cfg, d.opts)
	if err != nil {
		return err
	}
	d.onClose(func() error { d.parts.Models.Close(); return nil })
	d.warn(d.parts)
	if err := d.openState(ctx); err != nil {
		return err
	}

	if d.opts.Transient && cfg.Server.CallbackURL == "" { // or else its sandboxes expect the configured address
		cfg = new(*cfg)
		cfg.Server.TCP, cfg.Server.TLSCert, cfg.Server.CallbackCA = "127.0.0.1:0", "", ""
	}
	if err := d.listen(cfg.Server); err != nil {
		return err
	}
	d.parts.Driver, err = d.openDriver(ctx, cfg)
	if err != nil {
		return err
	}
	isolation := d.parts.Driver.Isolation()
	trees, err := d.openTrees(cfg.Workspace, isolation)
	if err != nil {
		return err
	}
	servers, err := upstream.Start(ctx, cfg.Upstream, upstream.Options{
		Getenv: d.opts.Getenv, Log: log, Version: d.opts.Version, Reserved: tools.BuiltIn(d.parts.Recipes),
	})
	if err != nil {
		return err
	}
	d.onClose(servers.Close)
	tracer := d.startTraces(ctx, cfg)
	d.Supervisor, err = supervisor.New(ctx, supervisor.Options{
		Settings: d.parts.Settings, Store: d.registry.Store,
		Key: d.registry.Key, Trees: trees, Uploads: d.state.uploadsDir(), Egress: d.egressProxy(),
		Metrics: d.metrics, Log: log, Transient: d.opts.Transient, Drain: d.opts.Drain,
	})
	if err != nil {
		return err
	}
	d.onClose(func() error { d.Supervisor.Close(); return nil })

	verbs := d.openGateway(servers, tracer)
	if !d.opts.Transient {
		d.watchStore()
	}
	if d.parts.Reconnecting {
		d.keepReconnecting(ctx, trees)
	}
	if err := d.listenForOperator(cfg.Server, verbs); err != nil {
		return err
	}
	log.Info("ready", zap.String("mcp", d.URL()+"/mcp"), zap.String("mode", isolation.Mode),
		zap.String("state", string(d.state)), zap.Strings("workspace", cfg.Workspace.Roots))
	return nil
}

// openState takes the state folder for this daemon alone, and opens its database and its key.
func (d *Daemon) openState(ctx context.Context) error {
	lock, err := d.state.lock()
	if err != nil {
		return err
	}
	d.onClose(lock.Close)
	d.registry, err = d.state.Open(ctx)
	if err != nil {
		return err
	}
	d.onClose(d.registry.Store.Close)
	return nil
}

func (d *Daemon) openTrees(cfg config.Workspace, isolation sandbox.Isolation) (*worktree.Pool, error) {
	return worktree.Open(worktree.Options{
		Dir: d.state.workspacesDir(), MaxBytes: int64(cfg.MaxSize), MaxFiles: cfg.MaxFiles,
		Owner: (*worktree.Owner)(isolation.WorkspaceOwner), LayerBytes: int64(cfg.SetupCacheSize),
		ShareObjects: !isolation.Remote, MaxSpares: cfg.SpareCopies,
		TotalBytes: int64(cfg.MaxTotalSize), MinFree: int64(cfg.MinFree),
	})
}

// openGateway begins to serve leads and sandboxes, and returns the handler of the operator's verbs.
func (d *Daemon) openGateway(servers *upstream.Set, tracer *traces.Tracer) http.Handler {
	d.dispatcher.Store(tools.New(tools.Parts{
		Supervisor: d.Supervisor, Store: d.registry.Store, Metrics: d.metrics,
		Personas: d.parts.Personas, Recipes: d.parts.Recipes, Upstream: servers, Traces: tracer,
	}))
	verbs := admin.Handler(admin.Parts{
		Supervisor: d.Supervisor, Leads: d.registry, Dispatcher: d.Dispatcher,
		Reload: d.Reload, Login: d.login, URL: d.URL(), Transient: d.opts.Transient,
	})
	d.gate.Open(gateway.Parts{
		Leads: d.registry, Supervisor: d.Supervisor, Dispatcher: d.Dispatcher, Dashboard: d.dashboard.Handler(verbs),
		Metrics: d.metrics, Version: d.opts.Version, Log: d.opts.Log,
	})
	return verbs
}

// watchStore looks for damage to the database until the daemon closes.
func (d *Daemon) watchStore() {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		d.registry.Store.Watch(ctx, func(damage error) { d.opts.Log.Error(damage.Error()) })
	})
	d.onClose(func() error { cancel(); watching.Wait(); return nil })
}

func (d *Daemon) egressProxy() *egress.Proxy {
	var descriptors unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) // it cannot fail
	shared := int64(min(descriptors.Cur/8, 4096))        // each takes two
	return &egress.Proxy{Getenv: d.opts.Getenv, Shared: shared, Audit: func(e egress.Event) {
		d.registry.Store.Write(store.Event{
			At: time.Now(), Kind: e.Kind, Team: e.Team, Actor: e.Actor, Object: e.Host, Detail: e.Detail,
		})
	}}
}

func (d *Daemon) login(context.Context) (string, error) {
	d.registry.Store.Write(operatorEvent("dashboard.link", ""))
	return d.dashboard.Link(), nil
}

func (d *Daemon) warn(parts Parts) {
	for _, warning := range parts.Warnings {
		d.opts.Log.Warn("problem in a persona, a flow, a team file or a list of servers", zap.Error(warning))
	}
}

// Dispatcher returns the dispatcher of the tools as they now stand.
func (d *Daemon) Dispatcher() *tools.Dispatcher { return d.dispatcher.Load() }

// Isolation returns what new sandboxes enforce.
func (d *Daemon) Isolation() sandbox.Isolation {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	return d.parts.Driver.Isolation()
}

func (d *Daemon) config() *config.Config {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	return d.parts.Config
}

func (d *Daemon) onClose(closer func() error) { d.closers = append(d.closers, closer) }

// Failed delivers the error of a listener that has stopped working.
func (d *Daemon) Failed() <-chan error { return d.failed }

// Close lets go of the sandboxes, then stops the listeners, then the store.
func (d *Daemon) Close() error {
	d.reloading.Lock()
	closers := d.closers
	d.closers = nil
	d.reloading.Unlock()
	var errs []error
	for _, closer := range slices.Backward(closers) {
		errs = append(errs, closer())
	}
	d.serving.Wait()
	return errors.Join(errs...)
}
