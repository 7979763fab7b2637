package gateway

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/internal/protocol/messages"
	"navrad/internal/text/clip"
)

// A replyWriter makes the reply to one request, in its protocol. Each method is told the model's name.
type replyWriter interface {
	Streams() bool
	Whole(model string, reply chat.Reply) any

	// A stream has Begin, then any of Delta and KeepAlive, and then End or Fail.
	Begin(model string) []chat.Event
	Delta(model string, piece chat.Delta) []chat.Event
	KeepAlive(model string) []chat.Event
	End(model string, reply chat.Reply) []chat.Event
	Fail(model string, e *chat.Error) []chat.Event

	// FailsInStream reports whether a stream should begin just to carry e.
	FailsInStream(e *chat.Error) bool
}

// serveModel serves the protocol whose requests read decodes. Whatever model a
// request names, it goes to the one that the token's attempt is pinned to.
func serveModel[W replyWriter](p Parts, read func(body []byte) (chat.Request, W, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req, writer, err := read(takeBody(r))
		if err != nil {
			writeError(w, r, unreadable(err))
			return
		}
		endTurn(r.Context())

		caller := callerOf(r.Context())
		if !writer.Streams() {
			if done, err := p.Supervisor.Complete(r.Context(), caller, req, nil); err != nil {
				writeError(w, r, failureOf(err, req))
			} else {
				writeJSON(w, http.StatusOK, writer.Whole(done.Model, done.Reply))
			}
			return
		}
		out := newStream(w, writer, func() string { return p.Supervisor.ModelOf(caller).Name })
		defer out.close()
		done, err := p.Supervisor.Complete(r.Context(), caller, req, out.delta)
		if err == nil {
			out.end(done.Model, done.Reply)
		} else if failure := failureOf(err, req); !out.fail(failure) {
			writeError(w, r, failure)
		}
	}
}

// unreadable clips err, which may quote the request.
func unreadable(err error) *chat.Error { return invalid(clip.Marked(err.Error(), 400)) }

// failureOf returns what to tell the client whose request failed.
func failureOf(err error, req chat.Request) *chat.Error {
	failure, ok := errors.AsType[*chat.Error](err)
	if !ok {
		return &chat.Error{Status: http.StatusBadGateway, Code: chat.CodeUnreachable, Message: err.Error()}
	}
	if failure.Code == chat.CodeOverflow {
		failure = new(*failure)
		failure.PromptSize = req.Estimate()
	}
	return failure
}

// errorBody returns e in the shape that r's client reads.
func errorBody(r *http.Request, e *chat.Error) any {
	if strings.HasPrefix(r.URL.Path, "/v1/messages") || r.Header.Get("Anthropic-Version") != "" {
		return messages.ErrorBody(e)
	}
	return completions.ErrorBody(e)
}

// countTokens answers with the estimate by which a prompt is fitted to a window. It asks no model,
// so it costs nothing, and shows the prompt to nobody.
func countTokens(w http.ResponseWriter, r *http.Request) {
	req, _, err := messages.Read(takeBody(r))
	if err != nil {
		writeError(w, r, unreadable(err))
		return
	}
	writeJSON(w, http.StatusOK, chat.Object{"input_tokens": req.Estimate()})
}

// listModels lists the token's model, with the fields of both OpenAI's list and Anthropic's.
func (p Parts) listModels(w http.ResponseWriter, r *http.Request) {
	list := chat.Object{"object": "list", "data": []any{}, "has_more": false}
	if m := p.Supervisor.ModelOf(callerOf(r.Context())); m.Name != "" {
		entry := chat.Object{
			"id": m.Name, "object": "model", "owned_by": "navrad", "created": 0,
			"type": "model", "display_name": m.Name, "created_at": time.Unix(0, 0).UTC(), "lifecycle": "active",
		}
		if m.ContextSize > 0 {
			entry["context_length"], entry["max_input_tokens"] = m.ContextSize, m.ContextSize
		}
		list["data"], list["first_id"], list["last_id"] = []any{entry}, m.Name, m.Name
	}
	writeJSON(w, http.StatusOK, list)
}
