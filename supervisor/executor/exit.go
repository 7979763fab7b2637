package executor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
	"navrad/sandbox"
	"navrad/supervisor/ending"
)

// ReadExit says what an exit means, if the supervisor did not ask for it.
func ReadExit(exit sandbox.Exit) ending.Ending {
	switch {
	case exit.Cause == sandbox.OutOfMemory:
		return ending.Failure(ending.OutOfMemory, "the agent was killed at its memory limit, container_memory")
	case exit.Cause == sandbox.Expired:
		return ending.Failure(ending.Timeout, "the sandbox reached the end of its life")
	case exit.Cause != sandbox.Exited:
		return ending.Failure(ending.Killed, "the agent was killed, and not by navrad: the host may be short of memory")
	}
	report := parseReport(exit.Stdout)
	e := ending.Success("")
	switch {
	case exit.Code == assignment.ExitUnfinished && report.Reason != "":
		e = ending.Unfinished(report.Reason)
		e = e.Because(cmp.Or(report.Cause, e.Cause))
	case exit.Code != 0:
		return ending.Failure(ending.Crashed, fmt.Sprintf("the agent exited with code %d", exit.Code))
	case len(report.Output) > limits.MaxText:
		e = ending.Unfinished(ending.ReplyCap)
	}
	e.Answer = clip.Marked(report.Output, limits.MaxText)
	return e
}

// parseReport returns the report that is all of stdout or its last line. Failing
// that, stdout itself is the output.
func parseReport(stdout []byte) assignment.Report {
	text := strings.TrimSpace(strings.ToValidUTF8(string(stdout), "\uFFFD"))
	for _, candidate := range []string{text, text[strings.LastIndexByte(text, '\n')+1:]} {
		var report struct {
			Output *string
			// An agent of the operator's own may mean something else by these.
			Reason, Cause any
		}
		err := json.Unmarshal([]byte(candidate), &report)
		if err == nil && report.Output != nil {
			reason, _ := report.Reason.(string)
			cause, _ := report.Cause.(string)
			return assignment.Report{Output: *report.Output, Reason: reason, Cause: cause}
		}
	}
	return assignment.Report{Output: text}
}

// cutShort reports whether an agent's report lacks its end. An adopted sandbox's
// comes from the runtime's log, which a full disk cuts without a word.
func cutShort(stdout []byte) bool {
	text := bytes.TrimSpace(stdout)
	last := text[bytes.LastIndexByte(text, '\n')+1:]
	return len(text) == 0 || last[0] == '{' && !json.Valid(last) && !json.Valid(text)
}
