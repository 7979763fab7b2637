package gateway

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/internal/protocol/messages"
	"navrad/internal/protocol/responses"
)

func TestAStreamThatWaitsIsKeptAliveAndThenFailsInItsOwnWay(t *testing.T) {
	refused := &chat.Error{Status: http.StatusForbidden, Code: chat.CodeRefused, Message: "it is over"}
	for name, c := range map[string]struct {
		writer       replyWriter
		sign, failed string
		signs        int
	}{
		"chat":      {new(completions.Writer), ": waiting\n\n", `data: {"error":{"code":"refused"`, 4},
		"messages":  {new(messages.Writer), "event: ping\n", "event: error\n", 4},
		"responses": {new(responses.Writer), "event: response.in_progress\n", `"code":"invalid_prompt"`, 5},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				early, w := httptest.NewRecorder(), httptest.NewRecorder()
				model := func() string { return "m" }
				if newStream(early, c.writer, model).fail(refused) {
					t.Error("a prompt refusal lost its status")
				}
				s := newStream(w, c.writer, model)
				time.Sleep(4*keepAliveAfter + time.Second)
				if !s.fail(refused) {
					t.Error("a stream that had begun was not ended")
				}
				time.Sleep(time.Hour)
				s.close()
				text := w.Body.String()
				if strings.Count(text, c.sign) != c.signs || !strings.Contains(text, c.failed) || early.Body.Len() > 0 {
					t.Errorf("got %s, and for the prompt refusal %q", text, early.Body)
				}
			})
		})
	}
}
