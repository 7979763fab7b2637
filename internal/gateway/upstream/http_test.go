package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"navrad/internal/config"
	"navrad/internal/test/ports"
)

// site is the mock over HTTP. It wants the secret, and a session that it knows.
type site struct {
	*httptest.Server
	act http.HandlerFunc

	session, acts, echoes, deletes atomic.Int32
	acting, cancelled              atomic.Value // the latest IDs, as strings
}

func newSite(t *testing.T, act http.HandlerFunc) *site {
	s := &site{act: act}
	l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", ports.Reserve(t))) // so that nobody answers once it is closed
	if err != nil {
		t.Fatal(err)
	}
	s.Server = &httptest.Server{Listener: l, Config: &http.Server{Handler: s}}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func (s *site) upstream() config.Upstream {
	return config.Upstream{Name: "w", URL: s.URL + "/mcp", APIKeyEnv: "API_TOKEN",
		Headers: map[string]string{"X-Tenant": "acme"}, TimeoutSecs: 30}
}

func (s *site) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var r request
	_ = json.NewDecoder(req.Body).Decode(&r)
	session := fmt.Sprint(s.session.Load())
	switch {
	case req.URL.Path == "/moved":
		http.Redirect(w, req, "/mcp", http.StatusTemporaryRedirect)
	case req.Header.Get("Authorization") != "Bearer "+secret || req.Header.Get("X-Tenant") != "acme":
		http.Error(w, "who are you?", http.StatusUnauthorized)
	case r.Method != "initialize" && req.Header.Get("Mcp-Session-Id") != session, req.Header.Get("Last-Event-ID") != "":
		http.NotFound(w, req)
	case req.Method == http.MethodDelete:
		s.deletes.Add(1)
	case req.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case r.ID == nil:
		if r.Method == "notifications/cancelled" {
			s.cancelled.Store(string(r.Params.RequestID))
		}
		w.WriteHeader(http.StatusAccepted)
	case r.Params.Name == "act":
		s.acts.Add(1)
		s.acting.Store(string(r.ID))
		s.act(w, req)
	default:
		if r.Params.Name == "echo" {
			s.echoes.Add(1)
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Mcp-Session-Id", session)
		_ = json.NewEncoder(w).Encode(new(mock).answer(r))
	}
}

func TestCredentialsGoWithEveryRequestToTheServerItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	u := s.upstream()
	u.URL = s.URL + "/moved"
	r := start(t, u)
	equal(t, "answer", r.call("w_echo", `{"n": "1"}`), `{"n":1}`)
	r.Close()
	equal(t, "sessions ended", s.deletes.Load(), 1)

	u.APIKeyEnv = "MODEL_KEY"
	has(t, start(t, u).Down()["w"], "HTTP 401", "api_key_env")
}

func TestCallsOnAnExpiredSessionRunOnceOnANewOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	u := s.upstream()
	u.URL = s.URL + "/moved"
	r := start(t, u)
	s.session.Add(1)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			_, err := r.try("w_echo", `{}`)
			equal(t, "error", err, nil)
		})
	}
	callers.Wait()
	equal(t, "calls run", s.echoes.Load(), 20)
}

func TestACallThatReachedAnHTTPServerIsNotReplayedOrQuoted(t *testing.T) {
	var strayed atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }))
	defer elsewhere.Close()
	for want, act := range map[string]http.HandlerFunc{
		"HTTP 500":         func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "own words "+secret, 500) },
		"connection broke": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"another host": func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, elsewhere.URL, http.StatusTemporaryRedirect)
		},
		"not valid MCP": func(w http.ResponseWriter, _ *http.Request) { // a stream that cannot be resumed
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "id: 1\nretry: 1\ndata: own words\n\n")
		},
		"over 16 MiB": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"id": 4, "result": "%s"}`, strings.Repeat("x", maxMessage))
		},
		"within 2 s": func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() },
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t, act)
			u := s.upstream()
			if want == "within 2 s" {
				u.TimeoutSecs = 2
			}
			r := start(t, u)
			_, err := r.try("w_act", `{}`)
			has(t, err, want, "may have had its effect")
			lacks(t, err, "own words")
			r.awaitAnswer("w_echo")
			equal(t, "times sent", s.acts.Load(), 1)
			equal(t, "requests to another host", strayed.Load(), 0)
		})
	}
}

func TestACallThatTimesOutOrIsAbandonedIsCancelled(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]int{"timed out": 2, "abandoned": 300} {
		t.Run(name, func(t *testing.T) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			s := newSite(t, func(_ http.ResponseWriter, req *http.Request) {
				if name == "abandoned" {
					leave()
				}
				<-req.Context().Done()
			})
			u := s.upstream()
			u.TimeoutSecs = timeout
			r := start(t, u)
			r.call("w_echo", `{}`)
			equal(t, "cancelled after an answer", s.cancelled.Load(), nil)
			if _, err := r.Call(ctx, "w_act", nil); err == nil {
				t.Error("the call succeeded")
			}
			eventually(t, "the cancellation", func() bool { return s.cancelled.Load() != nil })
			equal(t, "the call that was cancelled", s.cancelled.Load(), s.acting.Load())
		})
	}
}

func TestAWholeNumberKeepsEveryDigitHoweverItIsSpelled(t *testing.T) {
	t.Parallel()
	r := start(t, newSite(t, nil).upstream())
	const digits = "1234567890123456789"
	for _, given := range []string{digits, `"` + digits + `"`, `"` + digits + `.0"`, `"1.234567890123456789e18"`} {
		equal(t, given, r.call("w_echo", `{"n": `+given+`}`), `{"n":`+digits+`}`)
	}
	equal(t, "zero", r.call("w_echo", `{"n": "-0.0"}`), `{"n":0}`)
	for _, given := range []string{digits + ".5", "1e-999999", "1e999999"} {
		_, err := r.try("w_echo", `{"n": "`+given+`"}`)
		has(t, err, "a whole number")
	}
	result, err := r.try("w_reply", `{"result": {"structuredContent": {"id": `+digits+`}}}`)
	equal(t, "error", err, nil)
	has(t, result, `{"id":`+digits+`}`)
}

func TestAnHTTPServerThatIsGoneIsDownAndKeepsItsTools(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	u := s.upstream()
	u.URL, u.TimeoutSecs = u.URL+"?k=in-the-query", 2
	r := start(t, u)
	before := r.names()
	s.Close()
	_, _ = r.try("w_echo", `{}`)
	eventually(t, "the server to be down", func() bool { return r.Down()["w"] == "it cannot be reached" })
	_, err := r.try("w_echo", `{}`)
	has(t, err, "cannot be reached", "not sent")
	equal(t, "tools", r.names(), before)
	lacks(t, r.logged(), "in-the-query")
}

func TestToolsFollowListChangedOverHTTPInOlderAndNewerRevisions(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{mcp.LATEST_LEGACY_PROTOCOL_VERSION, mcp.LATEST_PROTOCOL_VERSION} {
		t.Run(revision, func(t *testing.T) {
			tools := mcpserver.NewMCPServer("real", "1", mcpserver.WithToolCapabilities(true))
			greet := func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return mcp.NewToolResultText(req.Header.Get("Mcp-Protocol-Version")), nil
			}
			tools.AddTool(mcp.NewTool("first"), greet)
			handler := mcpserver.NewStreamableHTTPServer(tools, mcpserver.WithStateful(true))
			s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if mcp.IsModernProtocol(revision) && req.Header.Get("Mcp-Protocol-Version") != revision {
					http.Error(w, "initialize is no more", http.StatusBadRequest)
					return
				}
				handler.ServeHTTP(w, req)
			}))
			t.Cleanup(s.Close)
			r := start(t, config.Upstream{Name: "w", URL: s.URL, TimeoutSecs: 30})
			equal(t, "revision", r.call("w_first", `{}`), revision)
			eventually(t, "the second tool", func() bool {
				tools.AddTool(mcp.NewTool("second"), greet) // again, in case the client was not yet listening
				_, ok := r.Tool("w_second")
				return ok
			})
		})
	}
}
