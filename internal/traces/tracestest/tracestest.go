// Package tracestest is an OTLP collector for tests. It reads what it is sent with OpenTelemetry's own
// protocol library, over HTTP and gRPC.
package tracestest

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	service "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Span is one that was received.
type Span struct {
	Name, Trace, ID, Parent string
	Start, End              uint64
	Failed                  bool
	Attributes              map[string]string // with those of its resource
}

// Collector keeps all that it is sent.
type Collector struct {
	service.UnimplementedTraceServiceServer
	HTTP, GRPC string // its URLs

	mu     sync.Mutex
	spans  []Span
	raw    strings.Builder
	header http.Header
}

// Start returns a Collector that serves until the test ends.
func Start(t testing.TB) *Collector {
	c := &Collector{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // its sender was killed
		}
		var request service.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &request); err != nil {
			t.Errorf("the request is not OTLP: %v", err)
		}
		c.take(&request, r.Header)
	})
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	service.RegisterTraceServiceServer(server, c)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	c.HTTP, c.GRPC = web.URL, "http://"+listener.Addr().String()
	return c
}

// Export serves gRPC.
func (c *Collector) Export(
	_ context.Context, request *service.ExportTraceServiceRequest,
) (*service.ExportTraceServiceResponse, error) {
	c.take(request, nil)
	return &service.ExportTraceServiceResponse{}, nil
}

func (c *Collector) take(request *service.ExportTraceServiceRequest, header http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.header = header
	c.raw.WriteString(request.String())
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans = append(c.spans, Span{
					Name: s.GetName(), Trace: hex.EncodeToString(s.GetTraceId()),
					ID: hex.EncodeToString(s.GetSpanId()), Parent: hex.EncodeToString(s.GetParentSpanId()),
					Start: s.GetStartTimeUnixNano(), End: s.GetEndTimeUnixNano(),
					Failed:     s.GetStatus().GetCode() == trace.Status_STATUS_CODE_ERROR,
					Attributes: asText(slices.Concat(resource.GetResource().GetAttributes(), s.GetAttributes())),
				})
			}
		}
	}
}

func asText(attributes []*common.KeyValue) map[string]string {
	texts := map[string]string{}
	for _, a := range attributes {
		switch v := a.GetValue().GetValue().(type) {
		case *common.AnyValue_IntValue:
			texts[a.GetKey()] = strconv.FormatInt(v.IntValue, 10)
		case *common.AnyValue_DoubleValue:
			texts[a.GetKey()] = strconv.FormatFloat(v.DoubleValue, 'f', -1, 64)
		case *common.AnyValue_BoolValue:
			texts[a.GetKey()] = strconv.FormatBool(v.BoolValue)
		default:
			texts[a.GetKey()] = a.GetValue().GetStringValue()
		}
	}
	return texts
}

// Spans returns those so far, in order of arrival.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Text returns every field of every request so far.
func (c *Collector) Text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.raw.String()
}

// Header returns a header of the latest HTTP request.
func (c *Collector) Header(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.header.Get(name)
}

// Outline has a line for each span, indented under its parent, with "!" if it failed. One whose
// parent never came is left out.
func (c *Collector) Outline() string {
	spans := c.Spans()
	var out strings.Builder
	var write func(parent Span, indent string)
	write = func(parent Span, indent string) {
		for _, s := range spans {
			if s.Parent == parent.ID && (s.Parent == "" || s.Trace == parent.Trace) {
				out.WriteString(indent + s.Name + map[bool]string{true: " !"}[s.Failed] + "\n")
				write(s, indent+"  ")
			}
		}
	}
	write(Span{}, "")
	return out.String()
}
