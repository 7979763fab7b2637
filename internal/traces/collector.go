package traces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/text/clip"
)

// patience is how long a collector may take over a request before it counts as unresponsive. Tests change it.
var patience = time.Second

// Destination is where traces go. The zero Destination is nowhere.
type Destination struct {
	URL  string
	GRPC bool
}

// Find returns the Destination that the config's endpoint names, or else the standard variables.
// The library reads their other settings itself, such as headers and certificates.
func Find(configured string, getenv func(string) string) (Destination, error) {
	get := func(name string) string { return strings.TrimSpace(getenv(name)) }
	base, whole := configured, ""
	if configured == "" {
		base, whole = get("OTEL_EXPORTER_OTLP_ENDPOINT"), get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	}
	exporters := strings.ToLower(cmp.Or(get("OTEL_TRACES_EXPORTER"), "otlp"))
	if base+whole == "" || exporters == "none" || strings.EqualFold(get("OTEL_SDK_DISABLED"), "true") {
		return Destination{}, nil
	}
	protocol := cmp.Or(get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), get("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	to, err := url.Parse(cmp.Or(whole, base))
	switch {
	case !strings.Contains(exporters, "otlp"):
		return Destination{}, fmt.Errorf("OTEL_TRACES_EXPORTER is %.40q: set it to otlp, or unset it", exporters)
	case protocol != "grpc" && protocol != "http/protobuf":
		return Destination{}, fmt.Errorf("the OTLP protocol is %.40q: set OTEL_EXPORTER_OTLP_PROTOCOL to "+
			"http/protobuf or grpc", protocol)
	case err != nil || !config.IsOTLPEndpoint(to):
		return Destination{}, errors.New("the OTLP endpoint " + config.OTLPEndpointForm)
	}
	if whole == "" && protocol != "grpc" && !strings.HasSuffix(to.Path, "/v1/traces") {
		to.Path = strings.TrimSuffix(to.Path, "/") + "/v1/traces"
	}
	return Destination{URL: to.String(), GRPC: protocol == "grpc"}, nil
}

func (d Destination) client() otlptrace.Client {
	if d.GRPC {
		return otlptracegrpc.NewClient(otlptracegrpc.WithEndpointURL(d.URL))
	}
	return otlptracehttp.NewClient(otlptracehttp.WithEndpointURL(d.URL))
}

// collector is a client that knows whether its server answers.
type collector struct {
	otlptrace.Client
	life context.Context // ends its requests
	log  *zap.Logger

	unresponsive atomic.Bool // its latest request has gone on for longer than patience, without success
	failing      atomic.Bool
}

// greet sends no spans. It shows a wrong address at once, and a silent one before there is a shutdown to hold up.
func (c *collector) greet() { _ = c.UploadTraces(c.life, nil) }

// UploadTraces logs the first of a series of failures. It returns none, since the library would print each to stderr.
func (c *collector) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	overdue := time.AfterFunc(patience, func() { c.unresponsive.Store(true) })
	err := c.Client.UploadTraces(c.life, spans)
	if overdue.Stop() || err == nil {
		c.unresponsive.Store(false)
	}
	switch {
	case err == nil && c.failing.Swap(false):
		c.log.Info("the collector takes traces again")
	case err != nil && !c.failing.Swap(true):
		c.log.Warn("the collector does not take traces, and they are dropped until it does",
			zap.String("error", clip.Printable(clip.Marked(err.Error(), 400))))
	}
	return nil
}
