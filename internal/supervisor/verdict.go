package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/internal/chat"
	"navrad/internal/clip"
	"navrad/internal/limits"
	"navrad/internal/store"
	"navrad/sandbox"
)

// The reasons for which an attempt ends early.
const (
	reasonTimeout     = "timeout"
	reasonBudget      = "budget"
	reasonOutOfMemory = "out_of_memory"
	reasonKilled      = "killed"
	reasonTerminated  = "terminated"
	reasonInterrupted = "interrupted"
	reasonShutdown    = "shutdown"
	reasonModelError  = "model_error"
	reasonCrashed     = "crashed"
	reasonLost        = "lost"
	reasonConflict    = "conflict"
)

// verdict is how an attempt is to end.
type verdict struct {
	state  state
	reason string
	why    string // for any lead, so it quotes nobody
	cause  string // what a model's server or a driver said, which may echo labelled data
	answer string // what the agent printed

	// renew carries the attempt on in a new sandbox. A token's and a container's
	// lives are fixed when they are made, and a team can be extended after that.
	renew bool
}

var (
	interrupted = verdict{state: done, reason: reasonInterrupted}
	takenBack   = failure(reasonTerminated, "its run took the task back")
	drained     = failure(reasonShutdown, "the operator stopped all teams")
)

func (v verdict) record() *store.Verdict {
	return &store.Verdict{State: string(v.state), Reason: v.reason, Why: v.why, Cause: v.cause, Answer: v.answer, Renew: v.renew}
}

func verdictOf(r *store.Verdict) verdict {
	return verdict{state: state(r.State), reason: r.Reason, why: r.Why, cause: r.Cause, answer: r.Answer, renew: r.Renew}
}

func failure(reason, why string) verdict { return verdict{state: failed, reason: reason, why: why} }

func (v verdict) because(cause string) verdict {
	v.cause = clip.Marked(cause, sandbox.MaxStderr)
	return v
}

// err is a failure in words, reason first.
func (v verdict) err() error {
	return errors.New(strings.Join(slices.DeleteFunc([]string{v.reason, v.why, v.cause}, func(part string) bool { return part == "" }), ": "))
}

func (t *team) timedOut() verdict {
	return failure(reasonTimeout, fmt.Sprintf("%s ran out of time after %d s", t.id, t.budget().TimeoutSecs))
}

// judge reads an exit that the supervisor did not ask for.
func judge(exit sandbox.Exit) verdict {
	switch {
	case exit.Cause == sandbox.OutOfMemory:
		return failure(reasonOutOfMemory, "the agent was killed at its memory limit, container_memory")
	case exit.Cause == sandbox.Expired:
		return failure(reasonTimeout, "the sandbox reached the end of its life")
	case exit.Cause != sandbox.Exited:
		return failure(reasonKilled, "the agent was killed, and not by navrad: the host may be short of memory")
	case exit.Code != 0:
		return failure(reasonCrashed, fmt.Sprintf("the agent exited with code %d", exit.Code))
	}
	return verdict{state: done, answer: printed(exit.Stdout)}
}

// printed returns the output in a report that is all of stdout or its last
// line, and failing that stdout itself.
func printed(stdout []byte) string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(stdout), "\uFFFD"))
	for _, candidate := range []string{text, text[strings.LastIndexByte(text, '\n')+1:]} {
		var report struct{ Output *string }
		if json.Unmarshal([]byte(candidate), &report) == nil && report.Output != nil {
			return *report.Output
		}
	}
	return text
}

// refine corrects a judgement with what the gateway saw.
func (a *attempt) refine(v verdict) verdict {
	if v.state == done && strings.TrimSpace(v.answer+a.findings) == "" {
		v = failure(reasonCrashed, "the agent exited without a result")
	}
	if v.reason == reasonCrashed && a.fault != "" {
		return failure(reasonModelError, "the last call to "+a.Model+" failed").because(a.fault)
	}
	return v
}

// output is a's result: its findings, else its answer, else its work so far.
func (a *attempt) output(v verdict) string {
	if strings.TrimSpace(a.findings) != "" {
		return a.findings
	}
	output := cmp.Or(v.answer, a.progress.String())
	if output == "" && v.state == done {
		return "Interrupted before it had done anything."
	}
	return output
}

// progress is an attempt's work so far, as the gateway saw it. It stands in for
// the answer of an attempt that was cut short.
type progress struct {
	said  []byte
	calls []string // the latest few
}

func (p *progress) add(reply chat.Message) {
	const keepCalls, callText = 20, 160
	if text := reply.Answer(); text != "" && len(p.said) <= limits.MaxText {
		p.said = append(append(p.said, text...), "\n\n"...)
	}
	for _, call := range reply.ToolCalls {
		p.calls = append(p.calls, clip.Head(call.Function.Name+" "+call.Function.Arguments, callText))
	}
	p.calls = p.calls[max(len(p.calls)-keepCalls, 0):]
}

func (p *progress) String() string {
	text := string(p.said)
	if len(p.calls) > 0 {
		text += "[Its latest tool calls:\n" + strings.Join(p.calls, "\n") + "]"
	}
	return strings.TrimSpace(text)
}
