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
	"navrad/internal/tools"
	"navrad/internal/unixsock"
	"navrad/internal/workspace"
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
}

// Daemon is a running navrad.
type Daemon struct {
	// Addr is where it listens for TCP.
	Addr *net.TCPAddr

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
		log.Warn("problem in the cognitive core", zap.Error(warning))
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
	sup, err := supervisor.New(ctx, parts)
	if err != nil {
		return err
	}
	d.onClose(func() error { sup.Close(); return nil })

	operator, err := unixsock.Listen(d.state.AdminSocket(), 0o600)
	if err != nil {
		return err
	}
	d.serve(operator, admin.Handler(sup))
	gate.Open(gateway.Parts{
		Leads: registry, Supervisor: sup, Door: tools.New(sup, parts.Store, parts.Personas), Version: d.opts.Version, Log: log,
	})
	log.Info("ready", zap.String("mcp", "http://"+d.Addr.String()+"/mcp"), zap.String("mode", parts.Driver.Isolation().Mode),
		zap.String("state", string(d.state)), zap.Strings("workspace", d.cfg.Workspace.Roots))
	return nil
}

// Load reads the files that cfg names, and returns those parts of a supervisor
// that need neither state nor network. The caller closes the models. A warning
// is a persona file that was skipped in whole or in part.
func Load(cfg *config.Config, opts Options) (parts supervisor.Options, warnings []error, err error) {
	parts = supervisor.Options{Config: cfg, Log: opts.Log}
	hidden := []string{cfg.Path, cfg.Server.StateDir}
	for _, m := range cfg.Models {
		hidden = append(hidden, m.APIKeyFile, m.CredentialsFile)
	}
	if parts.Workspaces, err = workspace.NewSet(cfg.Workspace, hidden...); err != nil {
		return parts, nil, err
	}
	parts.Personas, warnings = persona.Load(cfg.CognitiveCore)
	parts.Models, err = model.Open(cfg.Models, model.Options{Getenv: opts.Getenv, Parallel: cfg.Budget.MaxParallel, Log: opts.Log})
	return parts, warnings, err
}

func (d *Daemon) listen(gate http.Handler) error {
	tcp, err := net.Listen("tcp", d.cfg.Server.TCP)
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
