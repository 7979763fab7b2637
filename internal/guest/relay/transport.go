package relay

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"navrad/internal/protocol/assignment"
)

// The pause between tries doubles from the one to the other.
const firstPause, lastPause = 100 * time.Millisecond, 2 * time.Second

var modelPaths = []string{"/v1/chat/completions", "/v1/messages", "/v1/responses"}

func isModelCall(req *http.Request) bool { return slices.Contains(modelPaths, req.URL.Path) }

// transport repeats a request for as long as the daemon is away or busy. Few programs would wait that long.
type transport struct {
	next         http.RoundTripper
	wholeStreams bool
	refusals     *refusals
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(cmp.Or[io.Reader](req.Body, http.NoBody))
	if err != nil {
		return nil, err
	}
	if req.URL.Path == "/mcp" {
		body = withCallID(body)
	}
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		if resp := t.send(req, body); resp != nil {
			return resp, nil
		}
		select {
		case <-time.After(pause):
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
}

// send tries once, and returns nil if it is worth trying again. It reads all of any answer but a
// stream, so that one which breaks off can be asked for again.
func (t *transport) send(req *http.Request, body []byte) *http.Response {
	req = req.Clone(req.Context())
	req.Body, req.ContentLength, req.TransferEncoding = http.NoBody, int64(len(body)), nil
	if len(body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil
	}
	var events *stream
	if resp.Header.Get("Content-Type") == "text/event-stream" {
		events = t.watch(req, body, resp.Body)
		resp.Body = events
		if !t.wholeStreams {
			return resp
		}
	}
	text, err := io.ReadAll(resp.Body)
	resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(text))
	switch {
	case err != nil, saysRetry(resp, text), events != nil && events.failure.mayPass():
		return nil
	case events == nil && isModelCall(req):
		t.refusals.add(body, refusalIn(resp, text))
	}
	return resp
}

// watch has the end of a stream count as its call's answer. A program may exit just before that end.
func (t *transport) watch(req *http.Request, request []byte, body io.ReadCloser) *stream {
	t.refusals.forgetLatest()
	return newStream(body, func(why string) {
		if req.Context().Err() == nil { // or it was the program that hung up
			t.refusals.add(request, why)
		}
	})
}

func saysRetry(resp *http.Response, text []byte) bool {
	return resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable ||
		gjson.GetBytes(text, "result._meta."+assignment.MetaRetry).Bool()
}

func refusalIn(resp *http.Response, text []byte) string {
	if resp.StatusCode < http.StatusBadRequest {
		return ""
	}
	return cmp.Or(gjson.GetBytes(text, "error.message").String(), resp.Status)
}

// withCallID gives a tool call the ID by which it acts once, however often it is sent. It leaves any other message.
func withCallID(body []byte) []byte {
	var message, params map[string]json.RawMessage
	if json.Unmarshal(body, &message) != nil || string(message["method"]) != `"tools/call"` ||
		json.Unmarshal(message["params"], &params) != nil || params == nil {
		return body
	}
	var meta map[string]json.RawMessage
	if json.Unmarshal(params["_meta"], &meta) != nil || meta == nil {
		meta = map[string]json.RawMessage{}
	}
	// What was JSON is JSON again.
	meta[assignment.MetaCall], _ = json.Marshal(rand.Text())
	params["_meta"], _ = json.Marshal(meta)
	message["params"], _ = json.Marshal(params)
	body, _ = json.Marshal(message)
	return body
}
