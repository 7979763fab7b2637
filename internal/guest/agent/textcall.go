package agent

import (
	"errors"
	"slices"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/markup"
)

// textReader finds the calls that a model wrote as text because its server did not parse them.
type textReader struct {
	tools   catalog
	results []string // that the model has been shown, and so may be quoting

	// eager takes a call from the middle of prose. It is for a reply that cannot be an answer.
	eager bool
}

// read returns text's calls and what was said beside them. Text that only shows a call comes back whole.
func (r textReader) read(text string) (said string, calls []chat.ToolCall, problem *replyProblem) {
	reply, err := markup.Read(text, markup.Tools(r.tools))
	if r.eager && len(reply.Calls) == 0 {
		if buried, found := markup.Buried(markup.Answer(text), markup.Tools(r.tools)); found {
			reply, err = buried, nil
		}
	}
	if unclear, ok := errors.AsType[*markup.AmbiguousError](err); ok && r.isQuoted(markup.Call{Source: unclear.Source}) ||
		slices.ContainsFunc(reply.Calls, r.isQuoted) {
		return markup.Answer(text), nil, nil
	}
	if err != nil {
		return "", nil, r.explain(err)
	}
	for _, c := range reply.Calls {
		calls = append(calls, chat.ToolCall{Function: chat.FunctionCall{Name: c.Name, Arguments: c.Arguments}})
	}
	return reply.Text, calls, nil
}

func (r textReader) isQuoted(c markup.Call) bool { return c.QuotedFrom(r.results) }

func (r textReader) explain(err error) *replyProblem {
	if missing, ok := errors.AsType[*markup.NoToolError](err); ok {
		return &replyProblem{"held " + err.Error(), noSuchTool(missing.Name, r.tools)}
	}
	problem := &replyProblem{"held " + err.Error() + ": " + markup.ParserAdvice, sayMalformed}
	if errors.As(err, new(*markup.AmbiguousError)) {
		problem.advice = sayAmbiguous
	} else if errors.Is(err, markup.ErrUnknown) {
		problem.advice = sayUnknownMarkup
	}
	return problem
}
