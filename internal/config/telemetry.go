package config

import "net/url"

// Telemetry is the [telemetry] section.
type Telemetry struct {
	OTLPEndpoint string `toml:"otlp_endpoint"`
}

func (f *file) resolveTelemetry(t Telemetry) {
	if u, err := url.Parse(t.OTLPEndpoint); t.OTLPEndpoint != "" && (err != nil || !IsOTLPEndpoint(u)) {
		f.fail("telemetry.otlp_endpoint", "%s", OTLPEndpointForm)
	}
}

// OTLPEndpointForm says what IsOTLPEndpoint wants.
const OTLPEndpointForm = `must be a URL such as "http://localhost:4318", with any key in OTEL_EXPORTER_OTLP_HEADERS`

// IsOTLPEndpoint reports whether the exporter would use all of u.
func IsOTLPEndpoint(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery == ""
}
