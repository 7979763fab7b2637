package relay

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/tidwall/gjson"

	"navrad/internal/protocol/chat"
)

// failure is why a stream did not end well. The zero value is none.
type failure struct{ code, message string }

// mayPass reports whether another try could go better.
func (f failure) mayPass() bool { return f.code == chat.CodeBusy || f.code == chat.CodeUnreachable }

// stream is the body of a model's answer, which can fail after it has begun.
type stream struct {
	io.Closer
	lines   *bufio.Reader
	unread  []byte
	failure failure

	// end is called once, before the program can learn of it: with why the stream failed, or "".
	end func(why string)
}

func newStream(body io.ReadCloser, end func(why string)) *stream {
	return &stream{Closer: body, lines: bufio.NewReader(body), end: end}
}

func (s *stream) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		s.unread, err = s.lines.ReadBytes('\n')
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			s.finish(failure{chat.CodeUnreachable, "the answer broke off: " + err.Error()})
			return 0, err
		case len(s.unread) == 0:
			s.finish(failure{})
			return 0, err
		}
		if f := failureIn(s.unread); f.message != "" {
			s.finish(f)
		}
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *stream) finish(f failure) {
	if s.end != nil {
		s.failure = f
		s.end(f.message)
		s.end = nil
	}
}

// failureIn reads a line of any of the gateway's protocols.
func failureIn(line []byte) failure {
	event, isData := bytes.CutPrefix(line, []byte("data: "))
	for _, path := range []string{"error", "response.error"} {
		if found := gjson.GetBytes(event, path); isData && found.IsObject() {
			return failure{found.Get("code").String(), found.Get("message").String()}
		}
	}
	return failure{}
}
