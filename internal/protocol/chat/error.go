package chat

import "time"

// Error is a failed call, as the gateway reports it under the key "error".
type Error struct {
	Status     int           `json:"-"` // the HTTP status
	RetryAfter time.Duration `json:"-"` // the Retry-After header
	Unsent     bool          `json:"-"` // no connection could be made

	Code    string `json:"code"`
	Message string `json:"message"`

	// ContextSize is the served window, with CodeOverflow, when it is known.
	ContextSize int `json:"context_size,omitempty"`
	PromptSize  int `json:"-"` // with CodeOverflow, about how many tokens were sent
}

func (e *Error) Error() string { return e.Message }

// Final reports whether the same request would only fail again.
func (e *Error) Final() bool { return e.Code != CodeBusy && e.Code != CodeUnreachable }

// The codes of an Error, each with its status and what the caller should do.
const (
	CodeOverflow    = "context_length_exceeded" // 400: shorten the prompt and retry
	CodeBusy        = "model_busy"              // 429 or 503: wait and retry
	CodeUnreachable = "model_unreachable"       // 502: refused, dropped or failed; retry a few times
	CodeRejected    = "model_rejected"          // 400: the model's server refuses this request; give up
	CodeInvalid     = "invalid_request"         // 400 or 413: give up
	CodeRefused     = "refused"                 // 401 or 403: the attempt is over; give up
)
