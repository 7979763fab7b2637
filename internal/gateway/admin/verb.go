package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"syscall"
	"time"

	"navrad/internal/protocol/unixsock"
	"navrad/internal/workspace/worktree"
)

// ErrDown means that no daemon is listening.
var ErrDown = errors.New("navrad is not running with this config: start it with navrad serve")

// ErrInterrupted means that the daemon went away before it had answered.
var ErrInterrupted = errors.New("navrad stopped before it had answered, so this may or may not have been done")

// Verb is an operator's request of type In, answered with an Out.
type Verb[In, Out any] string

// withoutInput adapts a function to a verb that takes nothing.
func withoutInput[Out any](do func(context.Context) (Out, error)) func(context.Context, struct{}) (Out, error) {
	return func(ctx context.Context, _ struct{}) (Out, error) { return do(ctx) }
}

func writeAnswer(w http.ResponseWriter, out any, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(out) // the peer has gone
}

const uploadPath = "/upload"

// Upload sends the daemon a folder, as package upload packs it, and returns its ID.
func Upload(ctx context.Context, socket string, packed io.Reader) (id string, err error) {
	return post[string](ctx, socket, uploadPath, "application/octet-stream", packed)
}

func (v Verb[In, Out]) serve(mux *http.ServeMux, do func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+string(v), func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		ctx := r.Context()
		hasPatch := textsOf(&out) != nil
		if hasPatch {
			var endTurn func()
			ctx, endTurn = worktree.WithTurn(ctx)
			defer endTurn()
		}
		err := decode(r.Body, r.Header.Get("Content-Type"), &in)
		if err == nil {
			out, err = do(ctx, in)
		}
		if hasPatch { // a client that has stopped reading must not keep the turn
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patchWriteTime))
		}
		if err == nil && r.Header.Get("Accept") == textsApart && hasLargeText(&out) {
			writeApart(w, &out)
		} else {
			writeAnswer(w, out, err)
		}
		out = *new(Out) // so that it is garbage when the turn ends
	})
}

const patchWriteTime = time.Minute

func writeApart(w http.ResponseWriter, out any) {
	body, err := encodeApart(out)
	if err != nil {
		writeAnswer(w, nil, err)
		return
	}
	w.Header().Set("Content-Type", textsApart)
	_, _ = io.Copy(w, body) // the peer has gone
}

// Call asks the daemon that listens on socket.
func (v Verb[In, Out]) Call(ctx context.Context, socket string, in In) (out Out, err error) {
	if hasLargeText(&in) {
		body, err := encodeApart(&in)
		if err != nil {
			return out, err
		}
		return post[Out](ctx, socket, string(v), textsApart, body)
	}
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return post[Out](ctx, socket, string(v), "application/json", bytes.NewReader(body))
}

func post[Out any](ctx context.Context, socket, path, contentType string, body io.Reader) (out Out, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://navrad"+path, body)
	if err != nil {
		return out, err
	}
	req.Close = true
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Accept", textsApart)
	resp, err := unixsock.Transport(socket).RoundTrip(req)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return out, ErrDown
	case errors.Is(err, fs.ErrPermission):
		return out, fmt.Errorf("only the daemon's own user may command it or, if server.admin_socket is set, "+
			"a member of its group who has logged in since joining: %w", err)
	case isCutOff(err):
		return out, ErrInterrupted
	case err != nil:
		return out, fmt.Errorf("reach the daemon: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(resp.Body)
		return out, errors.New(strings.TrimSpace(string(why)))
	}
	err = decode(resp.Body, resp.Header.Get("Content-Type"), &out)
	if isCutOff(err) {
		return out, ErrInterrupted
	}
	return out, err
}

// isCutOff reports whether the daemon's end of a connection was closed.
func isCutOff(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}
