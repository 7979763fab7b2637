package supervisor

import (
	"cmp"
	"strings"

	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
	"navrad/supervisor/ending"
)

var (
	interrupted = ending.Ending{State: ending.Done, Reason: ending.Interrupted}
	takenBack   = ending.Failure(ending.Terminated, "its run took the task back")
	drained     = ending.Failure(ending.Shutdown, "the operator stopped all teams")
)

// refine corrects an executor's ending with what the gateway saw of its model calls.
func (a *attempt) refine(e ending.Ending) ending.Ending {
	answer := e.Answer
	switch {
	case e.State != ending.Done || !a.member.traits().CallsModel:
	case a.Calls > a.member.team.Budget.MaxIterations:
		e = ending.Unfinished(ending.MaxIterations)
	case a.LastCall.CutOff:
		e = ending.Unfinished(ending.ReplyCap)
	case a.agent() != "" && a.LastCall.Unanswered: // some programs take that for the end of their work
		e = a.modelFault()
	case strings.TrimSpace(answer+a.findings) == "" && a.agent() != "": // its exit says that it is done
		answer = cmp.Or(strings.TrimSpace(a.conversation.Said()), "It finished, and said nothing.")
	case strings.TrimSpace(answer+a.findings) == "":
		e = ending.Failure(ending.Crashed, "the agent exited without a result")
	}
	if e.Reason == ending.Crashed && a.LastCall.Fault != "" {
		e = a.modelFault()
	}
	e.Answer = answer
	return e
}

func (a *attempt) modelFault() ending.Ending {
	return ending.Failure(ending.ModelError, "the last call to "+a.Model+" failed").Because(a.LastCall.Fault)
}

// output is a's result: its findings and its answer or, with neither, its work so far.
func (a *attempt) output(e ending.Ending) string {
	if strings.TrimSpace(a.findings) != "" {
		return withFindings(a.findings, cmp.Or(e.Answer, strings.TrimSpace(a.conversation.Said())))
	}
	output := clip.Marked(cmp.Or(e.Answer, a.conversation.Progress()), limits.MaxText)
	if output == "" && e.State == ending.Done {
		return "Interrupted before it had done anything."
	}
	return output
}

// withFindings joins what a teammate published to what it said, which may correct it.
func withFindings(findings, said string) string {
	said = clip.Marked(said, limits.MaxText)
	switch {
	case strings.TrimSpace(said) == "" || strings.TrimSpace(said) == strings.TrimSpace(findings):
		return findings
	case strings.HasPrefix(said, findings):
		return said
	}
	return findings + "\n\n[It published the above as its findings. Its answer follows.]\n\n" + said
}
