package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"go.uber.org/zap"

	"navrad/internal/agent"
	"navrad/internal/config"
	"navrad/sandbox"
	"navrad/sandbox/inprocess"
	"navrad/sandbox/podman"
)

// openDriver chooses where teammates run, and says so.
func (d *Daemon) openDriver(ctx context.Context, instance string) (sandbox.Driver, error) {
	if d.opts.Driver != nil {
		return d.opts.Driver, nil
	}
	server, log := d.cfg.Server, d.opts.Log
	why := errors.New("server.containerized is false")
	if server.Containerized {
		driver, err := d.openPodman(ctx, instance)
		if err == nil {
			return driver, d.checkIsolation(driver.Isolation())
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		why = err
	}
	if server.RequireIsolation {
		return nil, fmt.Errorf("server.require_isolation is set, and teammates cannot run in containers: %w", why)
	}
	note := "teammates run in-process, with no isolation and no limits: " + why.Error()
	log.Warn(note)
	return inprocess.New(agent.Main, "unix://"+d.state.GatewaySocket(), note), nil
}

func (d *Daemon) openPodman(ctx context.Context, instance string) (sandbox.Driver, error) {
	server := d.cfg.Server
	engine, err := connect(ctx, d.cfg, d.opts.Log)
	if err != nil {
		return nil, err
	}
	opts := podman.Options{
		Instance: instance, Image: server.AgentImage, Network: server.ContainerNetwork,
		SocketDir: d.state.gatewayDir(), SocketName: gatewaySocket,
		Limits: server.Limits(), RequireIsolation: server.RequireIsolation,
	}
	if len(d.cfg.Images) > 0 {
		opts.AgentDir = d.state.agentDir()
	}
	if ip := d.Addr.IP; ip.IsUnspecified() || ip.Equal(net.IPv4(127, 0, 0, 1)) {
		opts.Port = d.Addr.Port
	}
	driver, err := engine.Driver(ctx, opts)
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	d.onClose(engine.Close)
	return driver, nil
}

func (d *Daemon) checkIsolation(found sandbox.Isolation) error {
	if d.cfg.Server.RequireIsolation && len(found.Unenforced) > 0 {
		return fmt.Errorf("server.require_isolation is set, and containers here do not enforce %s:\n%s",
			strings.Join(found.Unenforced, ", "), strings.Join(found.Notes, "\n"))
	}
	d.opts.Log.Info("teammates run in containers", zap.Bool("rootless", found.Rootless), zap.String("network", found.Network),
		zap.Any("limits", found.Limits), zap.Strings("unenforced", found.Unenforced))
	for _, note := range found.Notes {
		d.opts.Log.Warn(note)
	}
	return nil
}

func connect(ctx context.Context, cfg *config.Config, log *zap.Logger) (*podman.Engine, error) {
	state := StateDir(cfg.Server.StateDir)
	if err := state.create(); err != nil {
		return nil, err
	}
	return podman.Connect(ctx, cfg.Server.PodmanSocket, state.runDir(), log)
}

// BuildImage makes the configured agent image, in the configured Podman, from a static binary.
func BuildImage(ctx context.Context, cfg *config.Config, agentBinary string, log *zap.Logger) error {
	engine, err := connect(ctx, cfg, log)
	if err != nil {
		return err
	}
	return errors.Join(engine.BuildImage(ctx, cfg.Server.AgentImage, agentBinary), engine.Close())
}
