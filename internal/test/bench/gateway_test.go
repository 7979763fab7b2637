package bench

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
)

// note is a blackboard value of an ordinary size.
var note = strings.Repeat("A finding. ", 20)

func (t *team) publish(key string) time.Duration {
	t.b.Helper()
	return t.call("team_bb_publish", object{"key": key, "value": note}).took
}

func (t *team) read(key string) time.Duration {
	t.b.Helper()
	var entry struct{ Value string }
	took := t.call("team_bb_read", object{"key": key}, &entry).took
	is(t.b, "the value", entry.Value, note)
	return took
}

// BenchmarkRead measures an authorised, audited team_bb_read against a bare MCP
// server's echo of the same value.
func BenchmarkRead(b *testing.B) {
	for _, reader := range []string{"lead", "teammate"} {
		b.Run(reader, func(b *testing.B) {
			m, bare := startMock(b), connect(b, serveEcho(b), "unchecked")
			d := serve(b, setup{model: m.url, agent: "puppet"})
			t := d.newTeam(b)
			t.publish("key")
			if reader == "teammate" {
				t = t.as(t.puppet(m))
			}
			echo := func() time.Duration {
				got := bare.call("echo", object{"value": note})
				is(b, "the echo", got.text, note)
				return got.took
			}
			taken := compare(b, size(2000, 20), []sampler{func() time.Duration { return t.read("key") }, echo}, d)

			eventually(b, "every read is in the audit log", func() bool {
				return strings.Count(d.navrad(b, "audit", t.id), `object="team_bb_read"`) == len(taken[0])
			})
			reportRatio(b, "navrad", taken[0], "echo", taken[1])
			reportTime(b, "navrad-p99", taken[0].quantile(0.99))
		})
	}
}

// BenchmarkFirstByte measures the time to the first byte of a stream's body,
// through /v1 and from the mock itself. The prompt is 4 KiB.
func BenchmarkFirstByte(b *testing.B) {
	m := startMock(b)
	d := serve(b, setup{model: m.url, agent: "puppet"})
	token, j := d.newTeam(b).puppet(m), m.newJob(script{delay: 5 * time.Millisecond})
	body := encode(completions.Request{Options: completions.Options{Stream: true}, Messages: []completions.Message{
		{Role: chat.System, Content: strings.Repeat("Be thorough, and brief. ", 170)},
		{Role: chat.User, Content: j.text},
	}})
	from := func(url string) sampler {
		web := webClient(b)
		return func() time.Duration {
			took, text := firstByte(b, web, url+"/v1/chat/completions", token, body)
			if !bytes.Contains(text, []byte(j.answer)) || !bytes.HasSuffix(text, []byte("[DONE]\n\n")) {
				b.Fatalf("the stream is %q", text)
			}
			return took
		}
	}
	taken := compare(b, size(500, 10), []sampler{from(d.url), from(m.url)}, d)

	is(b, "model calls", len(j.calls()), 2*len(taken[0]))
	reportRatio(b, "navrad", taken[0], "direct", taken[1])
	reportTime(b, "added", taken[0].median()-taken[1].median())
}
