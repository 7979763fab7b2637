package conversation

import (
	"strings"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
)

// progress is an attempt's work so far, as the gateway saw it.
type progress struct {
	said  []byte
	calls []string // the latest few
}

func (p *progress) add(reply chat.Message) {
	const keepCalls, callText = 20, 160
	if text := reply.Answer(); text != "" && len(p.said) <= limits.MaxText {
		p.said = append(append(p.said, text...), "\n\n"...)
	}
	for _, call := range reply.Calls() {
		p.calls = append(p.calls, clip.Head(call.Function.Name+" "+call.Function.Arguments, callText))
	}
	p.calls = p.calls[max(len(p.calls)-keepCalls, 0):]
}

func (p *progress) isEmpty() bool { return len(p.said) == 0 && len(p.calls) == 0 }

func (p *progress) String() string {
	text := string(p.said)
	if len(p.calls) > 0 {
		text += "[Its latest tool calls:\n" + strings.Join(p.calls, "\n") + "]"
	}
	return strings.TrimSpace(text)
}
