package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"navrad/internal/assignment"
	"navrad/internal/chat"
)

const (
	maxReminders = 2  // to use a tool, in an attempt
	maxUnusable  = 3  // replies in a row with neither an answer nor a call
	maxCalls     = 32 // run from one reply
)

// loop is the state of one attempt.
type loop struct {
	assignment assignment.Assignment
	model      *endpoint
	tools      *toolbox
	talk       *conversation
	repeats    repeatGuard
	report     assignment.Report

	rounds         int  // replies that called tools
	reminders      int  // to use a tool
	unusable       int  // replies in a row
	choiceRejected bool // the server does not take tool_choice

	// What stands as the answer if the model has no more to say.
	findings string // published under the teammate's own key
	draft    string // given before a reminder, with no tool called since
}

// run returns the model's answer, which is never empty.
func (l *loop) run(ctx context.Context) (string, error) {
	for _, m := range l.assignment.Resume {
		if len(m.ToolCalls) > 0 {
			l.rounds++
		}
	}
	for l.iterationsLeft() > 0 {
		request := chat.Request{Tools: l.tools.specs}
		if l.mustUseTool() {
			request.ToolChoice = json.RawMessage(`"required"`)
		}
		reply, err := l.ask(ctx, request)
		if err != nil {
			return "", err
		}

		switch m := interpret(reply, l.tools.catalog); {
		case len(m.calls) > 0:
			stuck, err := l.act(ctx, m)
			if err != nil {
				return "", err
			}
			if stuck {
				return l.summarize(ctx, "kept repeating the same tool calls")
			}
		case m.fault != nil:
			if l.unusable++; l.unusable == maxUnusable {
				return l.settle(fmt.Errorf("the model gave %d unusable replies in a row; the last %s", l.unusable, m.fault.what))
			}
			l.talk.tell("", m.fault.advice)
		case l.mustUseTool() && l.reminders < maxReminders && l.iterationsLeft() > 0:
			l.reminders++
			l.unusable, l.draft = 0, m.text
			l.talk.tell(m.text, sayUseTools)
		default:
			return m.text, nil
		}
	}
	return l.summarize(ctx, fmt.Sprintf("reached the cap of %d iterations", l.assignment.MaxIterations))
}

func (l *loop) iterationsLeft() int { return l.assignment.MaxIterations - l.report.Iterations }

func (l *loop) mustUseTool() bool {
	return l.rounds < l.assignment.ForceToolIterations && len(l.tools.specs) > 0
}

// summarize asks for an answer with no tools on offer. The gateway allows one
// call beyond the cap for this.
func (l *loop) summarize(ctx context.Context, why string) (string, error) {
	l.talk.tell("", saySummarize)
	for range min(maxUnusable, l.iterationsLeft()+1) {
		reply, err := l.ask(ctx, chat.Request{})
		if err != nil {
			return "", err
		}
		if m := interpret(reply, l.tools.catalog); m.fault == nil && len(m.calls) == 0 {
			return m.text, nil
		}
	}
	return l.settle(fmt.Errorf("the model %s, and gave no answer when asked for a summary", why))
}

// settle returns an answer that the model gave earlier, or else err.
func (l *loop) settle(err error) (string, error) {
	if answer := cmp.Or(l.findings, l.draft); answer != "" {
		return answer, nil
	}
	return "", err
}

// act runs a reply's calls in order, and reports whether the model is stuck.
func (l *loop) act(ctx context.Context, m move) (stuck bool, err error) {
	l.rounds++
	l.unusable, l.draft = 0, ""
	calls := m.calls[:min(len(m.calls), maxCalls)]
	results := make([]result, len(calls))
	shown := make([]string, len(calls))
	for i, c := range calls {
		if c.problem != "" {
			results[i] = result{c.problem, true}
		} else if results[i], err = l.tools.call(ctx, c.Function); err != nil {
			return false, err
		}
		l.noteFindings(c.Function, results[i])
		shown[i] = results[i].show(l.talk.resultRoom(len(calls)), l.tools.catalog[c.Function.Name])
	}

	last := &shown[len(shown)-1]
	if len(calls) < len(m.calls) {
		*last += fmt.Sprintf("\n[Only the first %d of your %d calls were run.]", len(calls), len(m.calls))
	}
	repeats := l.repeats.observe(calls, results)
	if repeats >= warnAtRepeats {
		*last += "\n[" + sayRepeating + "]"
	}
	l.talk.record(m.text, calls, shown)
	return repeats >= stopAtRepeats, nil
}

// noteFindings keeps a published result, after which many models fall silent.
func (l *loop) noteFindings(f chat.FunctionCall, r result) {
	var entry struct{ Key, Value string }
	if f.Name == publishTool && !r.failed &&
		json.Unmarshal([]byte(f.Arguments), &entry) == nil && entry.Key == findingsKey(l.assignment) {
		l.findings = chat.Message{Content: entry.Value}.Answer()
	}
}
