package relay

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
)

// running is a relay, with a handler for its gateway.
type running struct {
	t      *testing.T
	url    string
	report chan assignment.Report
}

func serve(t *testing.T, p assignment.Program, gateway http.HandlerFunc) running {
	server := httptest.NewServer(gateway)
	t.Cleanup(server.Close)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	root, _ := url.Parse(server.URL)
	r := running{t, "http://" + l.Addr().String(), make(chan assignment.Report, 1)}
	go func() {
		report, _ := Serve(t.Context(), l, Gateway{root, server.Client().Transport}, p)
		r.report <- report
	}()
	return r
}

// post returns the status and the body, or the error.
func (r running) post(path, body string) string {
	req, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url+path, strings.NewReader(body))
	req.Header = http.Header{"Authorization": {"Bearer own"}, "X-Api-Key": {"own"}, "Anthropic-Beta": {"kept"}}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", strings.TrimSpace(string(text)))
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyToolsAndModelsAreReachedAndWithoutTheProgramsKey(t *testing.T) {
	r := serve(t, assignment.Program{}, func(w http.ResponseWriter, req *http.Request) {
		h := req.Header
		fmt.Fprint(w, req.URL, " ", h.Get("Authorization"), h.Get("X-Api-Key"), h.Get("Anthropic-Beta"))
	})
	equal(t, r.post("/v1/messages?beta=true", "{}"), "200 /v1/messages?beta=true kept")
	equal(t, r.post("/mcp", "{}"), "200 /mcp kept")
	for _, path := range []string{"/metrics", "/ui/", "/tether/x/brief", "/v1/../metrics"} {
		equal(t, r.post(path, ""), "404 404 page not found")
	}
	equal(t, r.post("/v1/messages", strings.Repeat("x", limits.MaxRequest+1)), "413 "+errTooLarge.Error())
}

func TestAToolCallIsRepeatedWithOneIDUntilTheDaemonAnswers(t *testing.T) {
	var tries atomic.Int32
	ids := make(chan string, 10)
	r := serve(t, assignment.Program{}, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		ids <- gjson.GetBytes(body, "params._meta."+assignment.MetaCall).String()
		switch tries.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 3:
			fmt.Fprintf(w, `{"result": {"_meta": {%q: true}}}`, assignment.MetaRetry)
		default:
			fmt.Fprint(w, gjson.GetBytes(body, "[params.arguments.n,params._meta.own]"))
		}
	})
	const call = `{"method": "tools/call", "params": {"arguments": {"n": 1234567890123456789}, "_meta": {"own": 1}}}`
	equal(t, r.post("/mcp", call), "200 [1234567890123456789,1]")
	first := <-ids
	equal(t, first != "" && <-ids == first && <-ids == first && <-ids == first, true)
	r.post("/mcp", call)
	equal(t, <-ids == first, false)
}

func refuseUnlessGood(w http.ResponseWriter, req *http.Request) {
	switch body, _ := io.ReadAll(req.Body); string(body) {
	case "good":
	case "late":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: {}\n\n"+`data: {"error": {"message": "no"}}`+"\n\n")
	case "quoted":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"text": "{\"error\": {\"message\": \"no\"}}"}`+"\n\n")
	default:
		http.Error(w, `{"error": {"message": "no"}}`, http.StatusBadRequest)
	}
}

func TestAProgramThatIgnoresRefusalsIsEnded(t *testing.T) {
	for limit, body := range map[int]func(int) string{
		maxSameRefusals: func(int) string { return "same" },
		maxRefusals:     func(n int) string { return fmt.Sprint(n) },
	} {
		r := serve(t, assignment.Program{}, refuseUnlessGood)
		for range 2 { // a success begins the count again
			r.post("/v1/responses", "good")
			for n := range limit - 1 {
				equal(t, r.post("/v1/responses", body(n))[:3], "400")
			}
		}
		r.post("/v1/responses", body(limit))
		equal(t, <-r.report, assignment.Report{Reason: assignment.ModelRefused, Cause: "no"})
	}
}

func TestFailuresInsideStreamsCountToo(t *testing.T) {
	r := serve(t, assignment.Program{}, refuseUnlessGood)
	for range maxSameRefusals {
		r.post("/v1/responses", "late")
	}
	equal(t, (<-r.report).Reason, assignment.ModelRefused)
}

func TestAStreamIsPassedOnAsItComesUnlessItMustBeWhole(t *testing.T) {
	for whole, want := range map[bool]string{false: "200 data: half", true: "200 data: half\ndata: rest"} {
		var tries atomic.Int32
		r := serve(t, assignment.Program{Preset: assignment.Preset{WholeStreams: whole}}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintln(w, "data: half")
			_ = http.NewResponseController(w).Flush()
			switch tries.Add(1) {
			case 1:
				panic(http.ErrAbortHandler)
			case 2:
				fmt.Fprintln(w, `data: {"error": {"code": "model_unreachable", "message": "dropped"}}`)
			default:
				fmt.Fprintln(w, "data: rest")
			}
		})
		equal(t, r.post("/v1/chat/completions", "{}"), want)
		r.post(assignment.RelayReport, "{}")
		equal(t, (<-r.report).Reason == "", whole)
	}
}

func TestSuccessAfterAFailedCallIsBelievedOnlyOfAKnownProgram(t *testing.T) {
	known := assignment.Program{Preset: assignment.Preset{Results: []assignment.ResultRule{{Done: true}}}}
	for _, c := range []struct {
		program assignment.Program
		last    string
		reason  string
	}{
		{last: "good"}, {last: "quoted"}, {program: known, last: "bad"},
		{last: "bad", reason: assignment.ModelRefused}, {last: "late", reason: assignment.ModelRefused},
	} {
		r := serve(t, c.program, refuseUnlessGood)
		r.post("/v1/chat/completions", "bad")
		r.post("/v1/chat/completions", c.last)
		r.post("/v1/messages/count_tokens", "bad")
		equal(t, r.post(assignment.RelayReport, `{"output": "Done."}`), "200 ")
		report := <-r.report
		equal(t, c.last+report.Output+report.Reason, c.last+"Done."+c.reason)
	}
}
