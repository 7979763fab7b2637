// Package runner runs a teammate's commands inside its sandbox. Host is the
// sandbox's first process, and holds the agent too. Client is the driver's end,
// and needs nothing of a runtime but that process's stdin and stdout.
//
// The first process is the one that a command cannot kill or stop, that inherits
// every orphan, and that can kill all the others in one step, with no process
// id to spare.
package runner

import "navrad/sandbox"

// Verb is the argument with which an agent's program calls Host.
const Verb = "host"

// order is a line of JSON on the host's stdin. The first holds the agent's own
// stdin, and each other one a Command or Cancel. Their end asks the agent to stop.
type order struct {
	Stdin   []byte           `json:"stdin,omitempty"`
	Command *sandbox.Command `json:"command,omitempty"`
	Cancel  bool             `json:"cancel,omitempty"` // kills the command, if it still runs
}

// news is a line of JSON on the host's stdout: a piece of the agent's own
// stdout, or the one answer that each Command gets.
type news struct {
	Stdout  []byte           `json:"stdout,omitempty"`
	Outcome *sandbox.Outcome `json:"outcome,omitempty"`
}

const (
	// maxNews has room for both of a command's streams, escaped at their worst.
	maxNews = 16 * sandbox.MaxOutput

	stdoutPiece = 32 << 10
)
