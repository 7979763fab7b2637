// Package daemon assembles navrad from its parts, and takes it apart again.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"navrad/internal/admin"
	"navrad/internal/config"
	"navrad/internal/gateway"
	"navrad/internal/model"
	"navrad/internal/persona"
	"navrad/internal/recipe"
	"navrad/internal/tools"
	"navrad/internal/unixsock"
	"navrad/internal/upstream"
	"navrad/internal/workspace"
	"navrad/internal/worktree"
	"navrad/sandbox"
	"navrad/supervisor"
)

// drainTimeout is how long the answers in flight have to reach their callers.
const drainTimeout = time.Second

// Options are what a daemon needs besides its config.
type Options struct {
	Version string
	Getenv  func(string) string
	Log     *zap.Logger

	// Driver, if set, is used in place of the one that the config asks for.
	Driver sandbox.Driver

	// Transient is for a daemon that lives for one job. It listens on a free port,
	// and leaves the work that is in its state folder for the next one.
	Transient bool

	// Hidden are kept from teammates, beside the config's OwnFiles.
	Hidden []string
}

// Daemon is a running navrad.
type Daemon struct {
	// Addr is where it listens for TCP.
	Addr *net.TCPAddr

	// For a program that has the daemon in its own process.
	Supervisor *supervisor.Supervisor
	Door       *tools.Door
	Isolation  sandbox.Isolation

	cfg     *config.Config
	opts    Options
	state   StateDir
	closers []func() error // run last to first
	serving sync.WaitGroup
	failed  chan error
}

// Start returns once the daemon is ready. ctx bounds only the start.
func Start(ctx context.Context, cfg *config.Config, opts Options) (*Daemon, error) {
	d := &Daemon{cfg: cfg, opts: opts, state: StateDir(cfg.Server.StateDir), failed: make(chan error, 1)}
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context) error {
	log := d.opts.Log
	parts, warnings, err := Load(d.cfg, d.opts)
	if err != nil {
		return err
	}
	d.onClose(func() error { parts.Models.Close(); return nil })
	for _, warning := range warnings {
		log.Warn("problem in a persona, a flow or a team file", zap.Error(warning))
	}

	lock, err := d.state.lock()
	if err != nil {
		return err
	}
	d.onClose(lock.Close)
	registry, err := d.state.Open(ctx)
	if err != nil {
		return err
	}
	d.onClose(registry.Store.Close)
	parts.Store, parts.Key = registry.Store, registry.Key

	gate := new(gateway.Gateway)
	if err := d.listen(gate); err != nil {
		return err
	}
	if parts.Driver, err = d.openDriver(ctx, registry.Store.Instance()); err != nil {
		return err
	}
	d.Isolation = parts.Driver.Isolation()
	if parts.Trees, err = worktree.Open(worktree.Options{
		Dir: d.state.workspacesDir(), MaxBytes: int64(d.cfg.Workspace.MaxSize), MaxFiles: d.cfg.Workspace.MaxFiles,
		Owner: (*worktree.Owner)(d.Isolation.WorkspaceOwner),
	}); err != nil {
		return err
	}
	servers, err := upstream.Start(ctx, d.cfg.Upstream, upstream.Options{
		Getenv: d.opts.Getenv, Log: log, Version: d.opts.Version, Reserved: tools.BuiltIn(parts.Recipes),
	})
	if err != nil {
		return err
	}
	d.onClose(servers.Close)
	sup, err := supervisor.New(ctx, parts.Options)
	if err != nil {
		return err
	}
	d.onClose(func() error { sup.Close(); return nil })

	operator, err := unixsock.Listen(d.state.AdminSocket(), 0o600)
	if err != nil {
		return err
	}
	d.Supervisor, d.Door = sup, tools.New(tools.Parts{Supervisor: sup, Store: parts.Store, Personas: parts.Personas, Recipes: parts.Recipes, Upstream: servers})
	d.serve(operator, admin.Handler(sup, d.Door, d.opts.Transient))
	gate.Open(gateway.Parts{Leads: registry, Supervisor: sup, Door: d.Door, Version: d.opts.Version, Log: log})
	log.Info("ready", zap.String("mcp", "http://"+d.Addr.String()+"/mcp"), zap.String("mode", d.Isolation.Mode),
		zap.String("state", string(d.state)), zap.Strings("workspace", d.cfg.Workspace.Roots))
	return nil
}

// Parts are what a daemon is made of.
type Parts struct {
	supervisor.Options
	Recipes *recipe.Library
}

// Load reads the files that cfg names, and returns the parts that need neither
// state nor network. The caller closes the models. A warning is a persona, a flow
// or a team file that was skipped in whole or in part.
func Load(cfg *config.Config, opts Options) (parts Parts, warnings []error, err error) {
	parts.Options = supervisor.Options{Config: cfg, Log: opts.Log, Transient: opts.Transient}
	if parts.Workspaces, err = workspace.NewSet(cfg.Workspace, append(OwnFiles(cfg), opts.Hidden...)...); err != nil {
		return parts, nil, err
	}
	var skipped []error
	parts.Personas, warnings = persona.Load(cfg.CognitiveCore)
	parts.Recipes, skipped = recipe.Load(cfg.FlowDirs, cfg.TeamDirs)
	warnings = slices.Concat(warnings, skipped, tools.Check(parts.Recipes, parts.Personas, cfg.Upstream))
	parts.Models, err = model.Open(cfg.Models, model.Options{Getenv: opts.Getenv, Parallel: cfg.Budget.MaxParallel, Log: opts.Log})
	return parts, warnings, err
}

// OwnFiles are the paths that no teammate may see, wherever its workspace is.
func OwnFiles(cfg *config.Config) []string {
	return append(cfg.KeyFiles(), cfg.Path, cfg.Server.StateDir)
}

func (d *Daemon) listen(gate http.Handler) error {
	address := d.cfg.Server.TCP
	if d.opts.Transient {
		address = "127.0.0.1:0"
	}
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: stop what is using that address, or set server.tcp", err)
	}
	d.serve(tcp, gate)
	if d.Addr = tcp.Addr().(*net.TCPAddr); !d.Addr.IP.IsLoopback() {
		d.opts.Log.Warn("listening beyond loopback without TLS, so tokens can be read on the network", zap.Stringer("address", d.Addr))
	}
	// Open to all, because a container's user is not ours. It still takes a token.
	socket, err := unixsock.Listen(d.state.GatewaySocket(), 0o666)
	if err != nil {
		return err
	}
	d.serve(socket, gate)
	return nil
}

func (d *Daemon) serve(l net.Listener, h http.Handler) {
	server := &http.Server{
		Handler: h, ErrorLog: zap.NewStdLog(d.opts.Log),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	d.serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			select {
			case d.failed <- err:
			default:
			}
		}
	})
	d.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		_ = server.Shutdown(ctx) // whatever it leaves, Close cuts off
		return server.Close()
	})
}

func (d *Daemon) onClose(closer func() error) { d.closers = append(d.closers, closer) }

// Failed delivers the error of a listener that has stopped working.
func (d *Daemon) Failed() <-chan error { return d.failed }

// Close stops every sandbox, then the listeners, then the store.
func (d *Daemon) Close() error {
	var errs []error
	for _, closer := range slices.Backward(d.closers) {
		errs = append(errs, closer())
	}
	d.closers = nil
	d.serving.Wait()
	return errors.Join(errs...)
}
