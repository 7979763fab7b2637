package config

import "testing"

func TestACollectorIsAPlainURL(t *testing.T) {
	for _, endpoint := range []string{"localhost:4318", "http://me:hunter2@x.test", "https://x.test?key=hunter2"} {
		refused(t, "[telemetry]\notlp_endpoint = '"+endpoint+"'", "line 2: telemetry.otlp_endpoint: must be a URL")
	}
}
