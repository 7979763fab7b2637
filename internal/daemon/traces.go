package daemon

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/traces"
)

// startTraces returns nil if they are off. Their settings may be meant for other programs, so
// a daemon starts whatever is wrong with them.
func (d *Daemon) startTraces(ctx context.Context, cfg *config.Config) *traces.Tracer {
	log := d.opts.Log
	to, err := traces.Find(cfg.Telemetry.OTLPEndpoint, d.opts.Getenv)
	var tracer *traces.Tracer
	if to.URL != "" {
		tracer, err = traces.Start(ctx, traces.Options{
			Destination: to, Store: d.registry.Store, Version: d.opts.Version, Log: log, Model: d.describeModel,
		})
	}
	if err != nil {
		log.Warn("no traces are sent", zap.Error(err))
	} else if tracer != nil {
		log.Info("sending traces", zap.String("to", to.URL))
		d.onClose(func() error { tracer.Close(); return nil })
	}
	return tracer
}

// describeModel returns a model's provider, and the name that the provider knows it by.
func (d *Daemon) describeModel(name string) (provider, id string) {
	model := d.config().Models[name]
	return cmp.Or(model.Provider, config.Ollama), cmp.Or(model.ModelName, name) // only Ollama's have no section
}
