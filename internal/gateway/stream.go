package gateway

import (
	"bytes"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"navrad/internal/protocol/chat"
)

// keepAliveAfter is how long a stream may be silent. A call can wait for minutes, for a slot or while its
// teammate is paused, and clients give up on silence. Nearly every refusal comes sooner than this.
const keepAliveAfter = 15 * time.Second

// A stream sends one reply as server-sent events. It begins only with its first piece
// or its first keep-alive, so that a refusal before then still has its own HTTP status.
type stream struct {
	modelName func() string // for events that come before any of the model's

	mu     sync.Mutex // guards the rest
	w      http.ResponseWriter
	writer replyWriter
	silent *time.Timer
	begun  bool
	closed bool
}

func newStream(w http.ResponseWriter, writer replyWriter, modelName func() string) *stream {
	s := &stream{w: w, writer: writer, modelName: modelName}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent = time.AfterFunc(keepAliveAfter, s.keepAlive)
	return s
}

func (s *stream) keepAlive() {
	model := s.modelName()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		_ = s.send(append(s.begin(model), s.writer.KeepAlive(model)...)) // the request's context ends with its peer
	}
}

func (s *stream) delta(model string, piece chat.Delta) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.send(append(s.begin(model), s.writer.Delta(model, piece)...))
}

// end ignores a failed write: the reply is already paid for and recorded.
func (s *stream) end(model string, reply chat.Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	_ = s.send(append(s.begin(model), s.writer.End(model, reply)...))
}

// fail ends the stream in e. It reports false if it has sent nothing, and e is to have its HTTP status.
func (s *stream) fail(e *chat.Error) bool {
	model := s.modelName()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if !s.begun && !s.writer.FailsInStream(e) {
		return false
	}
	_ = s.send(append(s.begin(model), s.writer.Fail(model, e)...)) // the peer has gone
	return true
}

// close stops the keep-alives. Nothing is written after it.
func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.silent.Stop()
}

// begin returns the opening events, the first time.
func (s *stream) begin(model string) []chat.Event {
	if s.begun {
		return nil
	}
	s.begun = true
	s.w.Header().Set("Content-Type", "text/event-stream")
	s.w.Header().Set("Cache-Control", "no-cache")
	return s.writer.Begin(model)
}

func (s *stream) send(events []chat.Event) error {
	if len(events) == 0 {
		return nil
	}
	s.silent.Reset(keepAliveAfter)
	var text bytes.Buffer
	for _, event := range events {
		if err := encodeEvent(&text, event); err != nil {
			return err
		}
	}
	if _, err := s.w.Write(text.Bytes()); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

func encodeEvent(text *bytes.Buffer, event chat.Event) (err error) {
	if event.Name != "" {
		text.WriteString("event: " + event.Name + "\n")
	}
	switch data := event.Data.(type) {
	case nil:
		text.WriteString(": waiting\n")
	case string:
		text.WriteString("data: " + data + "\n")
	default:
		text.WriteString("data: ")
		err = json.NewEncoder(text).Encode(data) // which ends the line
	}
	text.WriteString("\n")
	return err
}
