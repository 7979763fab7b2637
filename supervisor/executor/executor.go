// Package executor does an attempt's work, one try at a time. There are three executors:
// navra-agent in a sandbox, an outside agent's program in one, and a subteam. A try owns its token and its sandbox, and
// knows how to read what comes back; the supervisor decides when one starts and stops.
// The package is a part of the supervisor, and is not for embedding.
package executor

import (
	"context"

	"navrad/internal/config"
	"navrad/internal/metrics"
	"navrad/internal/protocol/assignment"
	"navrad/internal/store"
	"navrad/sandbox"
	"navrad/supervisor/ending"
	"navrad/supervisor/sandboxes"
	"navrad/supervisor/setup"
	"navrad/token"
)

// For returns the executor of a teammate, whose blueprint is nil unless it is a team.
// The lifecycle never asks which kind it has: what differs is in Traits.
func For(blueprint *store.Blueprint) Executor {
	if blueprint != nil {
		return subteam{blueprint}
	}
	return agent{}
}

// Executor makes tries. Its methods do no I/O.
type Executor interface {
	Traits() Traits

	// NewTry reserves what a try needs, for Try.Start.
	NewTry(setup Setup) Try

	// RestoreTry returns the try that an earlier daemon started, for Try.Adopt.
	// sandboxID is that try's Placement.SandboxID.
	RestoreTry(setup Setup, sandboxID string) Try
}

// Traits are the ways in which the supervisor must treat executors differently.
type Traits struct {
	// Sandboxed is whether a try takes a sandbox, and works there in a private
	// workspace. Its token then leaves the daemon, so the try ends when that expires.
	Sandboxed bool

	// CallsModel is whether a try is a conversation with a model, through the gateway.
	// Only then does it need a model, call tools, and heed a pause or an interrupt.
	CallsModel bool

	// Concurrent is whether a teammate can be at several jobs at once.
	Concurrent bool
}

// Try is one go at an attempt's work, with one token. One goroutine calls Start or
// Adopt, then Wait if that succeeded, then Stop unless the work has exited, and last
// Remove. Or it calls Detach at any step. Placement and Sandbox are for any goroutine.
type Try interface {
	Placement() Placement

	// Sandbox returns nil unless the try has one.
	Sandbox() sandbox.Sandbox

	// Start sets the work going. An error that is an ending.Error says how the try ends.
	Start(ctx context.Context, work Work) error

	// Adopt finds the work of a restored try. Through a fault that may pass, it keeps
	// looking for as long as wanted says. The error is an ending.Error, or else ctx's.
	Adopt(ctx context.Context, wanted func() bool) error

	// Wait returns when the work is over, or ctx has ended.
	Wait(ctx context.Context) Outcome

	// Stop ends work that may still be going on, and returns what it left.
	Stop() (Outcome, error)

	// Remove frees all that the try holds. Its outcome must be on disk by then.
	Remove()

	// Detach leaves the work to the next daemon.
	Detach()
}

// Reporter is a Try that can be told its answer before it exits.
type Reporter interface {
	// Report does not block, and may be called from any goroutine.
	Report(answer string)
}

// SpareTaker is a Try that can have a spare whose workspace is already mounted.
type SpareTaker interface {
	// TakeSpare is that of sandboxes.Lease, and so can change the try's Placement. Call it before Start.
	TakeSpare(key string, suits func(sandboxes.Workspace) bool) sandboxes.Workspace
}

// Setup is what a try is made with.
type Setup struct {
	Token    token.Claims
	Commands bool            // whether Token allows commands
	Egress   *sandbox.Egress // their way out, or nil
	Remedy   string          // ends the reason for a try that was lost in a restart

	Config  *config.Config
	Key     *token.Key
	Pool    *sandboxes.Pool
	Metrics *metrics.Set
	Lead    Lead
}

// Placement is where a try runs.
type Placement struct {
	SandboxID string // "" if it takes no sandbox
	Mode      string // of that sandbox, or "none"
	Durable   bool   // the work outlives the daemon
}

// Work is what a try is to do.
type Work struct {
	// Assignment lacks the token, the deadline and the endpoints, which the try adds.
	assignment.Assignment

	LogName      string // the teammate's name as a runtime's log may show it
	Instructions string
	Image        config.Image
	Setup        setup.Additions // to a sandbox that runs commands
	Workspace    *Workspace      // nil if it has no private one

	// Next, if set, is how to make a spare for more work like this. The try adds its Spec.
	Next *sandboxes.Template

	// These are for an outside agent, which cannot be handed a conversation.
	Agent    string
	Attempt  int    // its number
	Begun    bool   // an earlier try has called its model
	Feedback string // with which it was sent back, if it has yet to answer that
	Answered string // what it had said before that
}

// Workspace is a try's private workspace.
type Workspace struct {
	Dir      string
	Writable bool
	Inherits bool // it has the changes of others
	LeftOut  bool // it lacks confidential files
	Notes    []string
}

// Outcome is what came of a try.
type Outcome struct {
	Ending ending.Ending
	Stderr string

	// Exited is whether the work stopped by itself. Its sandbox then holds the outcome
	// until Remove, for the next daemon to read again.
	Exited bool

	// Answered is whether the agent exited with a report of its own.
	Answered bool

	// These are set by a try that has no private workspace but still brings changes.
	WorkspaceID  string
	PatchDigest  string
	FilesChanged int
}
