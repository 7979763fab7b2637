package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/config/persona"
	"navrad/internal/config/recipe"
	"navrad/internal/gateway/admin"
	"navrad/internal/gateway/tools"
	"navrad/internal/model"
	"navrad/internal/workspace"
	"navrad/supervisor"
)

// Parts are what a daemon makes of its config, and can replace while it runs.
type Parts struct {
	supervisor.Settings
	Recipes *recipe.Library

	// Warnings are the personas, flows, team files and lists of servers that were skipped in whole or in part.
	Warnings []error
}

// Load reads the files that cfg names, and returns the parts that need neither
// state nor network, which is all but the driver. The caller closes the models.
func Load(cfg *config.Config, opts Options) (Parts, error) { return load(cfg, opts, nil) }

// load is Load for a daemon that may have models already, whose queues carry over.
func load(cfg *config.Config, opts Options, previous *model.Catalog) (parts Parts, err error) {
	parts.Config = cfg
	parts.Workspaces, err = workspace.NewSet(cfg.Workspace, append(OwnFiles(cfg), opts.Hidden...)...)
	if err != nil {
		return parts, err
	}
	var personas, recipes []error
	parts.Personas, personas = persona.Load(cfg.CognitiveCore)
	parts.Recipes, recipes = recipe.Load(cfg.FlowDirs, cfg.TeamDirs)
	servers, ignored, err := config.ExpandUpstreams(cfg.Upstream, opts.Getenv)
	if err != nil {
		return parts, err
	}
	parts.Warnings = slices.Concat(personas, recipes, ignored, tools.Check(parts.Recipes, parts.Personas, servers))
	parts.Models, err = model.Open(cfg.Models, model.Options{
		Getenv: opts.Getenv, Parallel: cfg.Budget.MaxParallel, Log: opts.Log, Previous: previous,
	})
	return parts, err
}

// OwnFiles are the paths that no teammate may see, wherever its workspace is.
func OwnFiles(cfg *config.Config) []string {
	return append(cfg.KeyFiles(), cfg.Path, cfg.Server.StateDir)
}

// Reload reads the config again, and applies it to all that starts from now on.
// After an error nothing has changed.
func (d *Daemon) Reload(ctx context.Context) (admin.Reloaded, error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	done, err := d.reload(ctx)
	if err != nil {
		err = fmt.Errorf("the config was refused, and the old one stays: %w", err)
		d.opts.Log.Error("could not reload", zap.Error(err))
		d.registry.Store.Write(operatorEvent("config.refused", ""))
		return done, err
	}
	d.opts.Log.Info("reloaded")
	if len(done.NeedRestart) > 0 {
		d.opts.Log.Warn("these keys keep their old values until navrad is restarted",
			zap.Strings("keys", done.NeedRestart))
	}
	d.registry.Store.Write(operatorEvent("config.reloaded", fmt.Sprint("need a restart: ", done.NeedRestart)))
	return done, nil
}

func (d *Daemon) reload(ctx context.Context) (done admin.Reloaded, err error) {
	if d.opts.Reread == nil || d.closers == nil {
		return done, errors.New("this daemon lives for one job, or is stopping")
	}
	next, err := d.opts.Reread()
	if err != nil {
		return done, err
	}
	old := d.parts
	cfg, needRestart := old.Config.Reloaded(next)
	// Teammates that are still at work must not come to see the old keys.
	opts := d.opts
	opts.Hidden = append(slices.Clip(opts.Hidden), OwnFiles(old.Config)...)
	parts, err := load(cfg, opts, old.Models)
	if err != nil {
		return done, err
	}
	parts.Driver, err = d.renewDriver(ctx, old, cfg)
	if err == nil && d.tls != nil {
		err = d.tls.Reload(cfg.Server.TLSCert, cfg.Server.TLSKey)
	}
	if err != nil {
		parts.Models.Close()
		return done, err
	}

	parts.Reconnecting = old.Reconnecting
	d.parts = parts
	d.opts.Hidden = slices.Compact(slices.Sorted(slices.Values(opts.Hidden)))
	d.Supervisor.Reload(parts.Settings)
	d.dispatcher.Store(d.Dispatcher().With(parts.Personas, parts.Recipes))
	old.Models.Close() // its models still answer those who have them
	d.warn(parts)
	done = admin.Reloaded{NeedRestart: append([]string{}, needRestart...), Warnings: []string{}}
	for _, warning := range parts.Warnings {
		done.Warnings = append(done.Warnings, warning.Error())
	}
	return done, nil
}
