package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"navrad/internal/protocol/batch"
)

// batches serves a JSON-RPC batch as that many requests to next. It takes them one after
// another and sends each answer as it comes, so that a batch holds no more than one request does.
type batches struct {
	next http.Handler

	// admit is asked before each message but the first, for which the request itself was admitted.
	admit func(*http.Request) error
}

// batches goes inside wrap. It checks the token and the pace of every message.
func (a *authenticator) batches(next http.Handler) http.Handler {
	return batches{next, func(r *http.Request) error {
		if err := callerOf(r.Context()).Pace(r.Context()); err != nil {
			return err
		}
		if _, refusal := a.authenticate(r); refusal != nil {
			return errors.New(refusal.Message)
		}
		return r.Context().Err()
	}}
}

func (b batches) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || !bytes.HasPrefix(bytes.TrimLeft(peekBody(r), " \t\r\n"), []byte("[")) {
		b.next.ServeHTTP(w, r)
		return
	}
	messages, err := batch.Split(r.Body, r.Header.Get(mcp.HeaderProtocolVersion))
	if err != nil {
		writeJSON(w, http.StatusBadRequest, rpcError(nil, batch.Code(err), err.Error()))
		return
	}
	before := "["
	for i, message := range messages {
		answer := b.answer(r, message, i == 0)
		if answer == nil {
			continue
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, before)
		if _, err := w.Write(answer); err != nil {
			return // the peer has gone
		}
		before = ","
	}
	if before == "[" {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	_, _ = io.WriteString(w, "]\n")
}

// answer serves one message of r. It returns nil for one that gets no answer.
func (b batches) answer(r *http.Request, message json.RawMessage, admitted bool) []byte {
	var m struct {
		ID, Result, Error json.RawMessage
		Method            string
	}
	malformed := json.Unmarshal(message, &m) != nil
	switch {
	case !malformed && m.Method == "" && (m.Result != nil || m.Error != nil):
		return nil // navrad asks nothing of a client
	case malformed || m.Method == "":
		return rpcError(m.ID, mcp.INVALID_REQUEST, "that is not a JSON-RPC message: send an object with a method")
	}
	var err error
	if !admitted {
		err = b.admit(r)
	}
	reply := &heldResponse{header: http.Header{}}
	if err == nil {
		one := r.Clone(r.Context())
		one.Body, one.ContentLength = &body{message}, int64(len(message))
		b.next.ServeHTTP(reply, one)
	}
	switch {
	case m.ID == nil:
		return nil
	case err != nil:
		return rpcError(m.ID, mcp.INTERNAL_ERROR, "nothing was done: "+err.Error())
	case !json.Valid(reply.Bytes()):
		return rpcError(m.ID, mcp.INVALID_REQUEST, strings.TrimSpace(reply.String()))
	}
	return bytes.TrimSpace(reply.Bytes())
}

func rpcError(id json.RawMessage, code int, message string) json.RawMessage {
	text, _ := json.Marshal(map[string]any{ // the ID was parsed, and none is null
		"jsonrpc": mcp.JSONRPC_VERSION, "id": id, "error": map[string]any{"code": code, "message": message},
	})
	return text
}

// heldResponse keeps the body of the response to one message.
type heldResponse struct {
	bytes.Buffer
	header http.Header
}

func (h *heldResponse) Header() http.Header { return h.header }
func (h *heldResponse) WriteHeader(int)     {}
