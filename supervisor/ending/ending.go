// Package ending says how an attempt is to end, and names the reasons for which one
// ends early. It is a part of the supervisor, and is not for embedding.
package ending

import (
	"errors"
	"slices"
	"strings"

	"navrad/internal/protocol/assignment"
	"navrad/internal/text/clip"
	"navrad/sandbox"
)

// The states in which an attempt ends.
const (
	Done   = "done"
	Failed = "failed"
)

// The reasons for which an attempt ends early.
const (
	Timeout     = "timeout"
	Budget      = "budget"
	OutOfMemory = "out_of_memory"
	Killed      = "killed"
	Terminated  = "terminated"
	Interrupted = "interrupted"
	Shutdown    = "shutdown"
	ModelError  = "model_error"
	Crashed     = "crashed"
	Lost        = "lost"
	Conflict    = "conflict"
	Partial     = "partial"
	Incomplete  = "patch_incomplete" // its changes, or those that it builds on, are not all in a patch

	GaveUp      = "gave_up"
	CheckFailed = "check_failed"
	SetupFailed = "setup_failed"
	NoChange    = "no_change"

	MaxIterations = assignment.MaxIterations
	Loop          = assignment.Loop
	ReplyCap      = assignment.ReplyCap
)

// Ending is how an attempt is to end. It is stored while the attempt is being stopped.
type Ending struct {
	State  string `json:"state,omitempty"` // Done or Failed
	Reason string `json:"reason,omitempty"`
	Why    string `json:"why,omitempty"`    // for any lead, so it quotes nobody
	Cause  string `json:"cause,omitempty"`  // what a model's server or a driver said, which may echo labelled data
	Answer string `json:"answer,omitempty"` // what the agent printed

	// Renew ends only the try: the attempt carries on with a new token and sandbox.
	// Their lives are fixed when they are made, and a team can be extended after that.
	Renew bool `json:"renew,omitempty"`
}

// Success is the ending of an attempt that has given its answer.
func Success(answer string) Ending { return Ending{State: Done, Answer: answer} }

// Failure is the ending of an attempt that has failed.
func Failure(reason, why string) Ending { return Ending{State: Failed, Reason: reason, Why: why} }

// Unfinished explains a reason that an agent gave. Any other text of the agent's
// stays out of the reason, which every lead may read.
func Unfinished(reason string) Ending {
	switch reason {
	case MaxIterations:
		return Failure(reason,
			"it used all of its model calls before it had finished: split the task, or raise max_iterations")
	case Loop:
		return Failure(reason, "it kept repeating the same tool calls: reword the task, or use a stronger model")
	case ReplyCap:
		return Failure(reason,
			"its answer was cut off: raise the model's max_reply_tokens, which its reasoning uses up too, "+
				"or lower its reasoning_effort. If the window is full, raise context_size or ask for less")
	case assignment.ProgramFailed:
		return Failure(Crashed, "its program failed")
	case assignment.ProgramKilled:
		return Failure(OutOfMemory, "its program was killed at the memory limit, container_memory")
	case assignment.ModelRefused:
		return Failure(ModelError, "its model calls were refused")
	}
	return Failure(Crashed, "the agent says that its work is unfinished").Because(reason)
}

// Because returns e with a cause, in someone else's words.
func (e Ending) Because(cause string) Ending {
	e.Cause = clip.Marked(cause, sandbox.MaxStderr)
	return e
}

// Late reports whether the only thing against the attempt is that its token expired.
func (e Ending) Late() bool { return e.Reason == Timeout || e.Renew }

// Err is a failure in words, reason first.
func (e Ending) Err() error {
	parts := slices.DeleteFunc([]string{e.Reason, e.Why, e.Cause}, func(part string) bool { return part == "" })
	return errors.New(strings.Join(parts, ": "))
}

// Error is an error that knows how it ends the attempt which meets it.
type Error struct{ Ending Ending }

func (e Error) Error() string { return e.Ending.Why }
