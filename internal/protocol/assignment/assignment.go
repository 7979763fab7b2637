// Package assignment is what passes between the daemon and an agent: the work
// going in, by environment and stdin, and the report coming out on stdout.
package assignment

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"navrad/internal/protocol/completions"
)

// Assignment is one attempt's work.
type Assignment struct {
	// Endpoint is the MCP server and ModelEndpoint the chat-completions server.
	// Each is an http(s) URL, or unix:///SOCKET, which serves /mcp and /v1.
	Endpoint      string `json:"endpoint,omitempty"`
	ModelEndpoint string `json:"model_endpoint,omitempty"`
	Token         string `json:"token,omitempty"`
	Model         string `json:"model_name,omitempty"`
	ContextSize   int    `json:"context_size,omitempty"` // the served window; 0 if unknown

	// ReportEarly has the agent post its Report to ReportPath, under ModelEndpoint's
	// /v1, after it has printed it, unless the work is unfinished.
	ReportEarly bool `json:"report_early,omitempty"`

	Task    string     `json:"task,omitempty"`
	History []Exchange `json:"history,omitempty"` // earlier tasks, oldest first

	// Resume is the conversation that followed Task in a sandbox that outlived
	// its token. It ends where the model is to speak.
	Resume []completions.Message `json:"resume,omitempty"`

	// PersonaPrompt is Persona as the daemon assembled it. Without it the agent
	// assembles Persona itself, from its built-in ones and CognitiveCore.
	Persona       string `json:"persona,omitempty"`
	PersonaPrompt string `json:"persona_prompt,omitempty"`
	CognitiveCore string `json:"cognitive_core,omitempty"`

	Team     Team     `json:"team,omitzero"`
	Briefing Briefing `json:"briefing,omitzero"`

	// MustChange has the agent turn back an answer that comes before any call has changed a file.
	MustChange bool `json:"must_change,omitempty"`

	// Program, if set, does the work, and the agent only relays for it.
	Program *Program `json:"program,omitempty"`

	MaxIterations       int       `json:"max_iterations"`
	ForceToolIterations int       `json:"force_tool_iterations,omitempty"`
	Deadline            time.Time `json:"deadline,omitzero"`
}

// Team tells an agent who and where it is.
type Team struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Teammate    string `json:"teammate"`
}

// Briefing is what an agent is shown of its workspace before it calls a tool. Any part may be
// empty, and the agent cuts them to fit its window.
type Briefing struct {
	Files     string `json:"files,omitempty"`      // a path on each line
	GuideName string `json:"guide_name,omitempty"` // the file that Guide is from
	Guide     string `json:"guide,omitempty"`      // the project's instructions for agents
	Changes   string `json:"changes,omitempty"`    // a diff of what the team has changed so far
}

// Exchange is an earlier task and what came of it.
type Exchange struct {
	Task   string `json:"task"`
	Answer string `json:"answer"`

	// These are for an agent that keeps a session of its own, which lacks what the gateway added.
	Attempt int    `json:"-"` // its number
	Steers  string `json:"-"` // the end of Task
}

// Report is the line that an agent prints when it has stopped.
type Report struct {
	Output     string `json:"output"`
	Reason     string `json:"reason,omitempty"` // why the work is unfinished, if it is
	Cause      string `json:"cause,omitempty"`  // what a Program said of that
	Iterations int    `json:"iterations"`
	TokensIn   int    `json:"tokens_in"`
	TokensOut  int    `json:"tokens_out"`
}

// The values of Report.Reason.
const (
	MaxIterations = "max_iterations" // it ran out of model calls
	Loop          = "loop"           // it kept repeating the same tool calls
	ReplyCap      = "reply_cap"      // its answer was cut off
)

// ExitUnfinished is the exit code of an agent whose Report has a Reason.
const ExitUnfinished = 3

// Reported reports whether an agent that exits with code has printed a Report.
func Reported(code int) bool { return code == 0 || code == ExitUnfinished }

// ReportPath is where, under /v1, the daemon takes a Report.
const ReportPath = "/report"

// The names by which an agent and an MCP server make a tool call safe to repeat.
const (
	// MetaCall, in a call's _meta, is an id that is unique within the agent's
	// process and the same each time that the call is sent.
	MetaCall = "navra/call"

	// CapabilityCall, among a server's experimental capabilities, promises that
	// calls with the same MetaCall take effect once.
	CapabilityCall = "navra/call"

	// MetaRetry, if true in a result's _meta, means the same as a dropped connection.
	MetaRetry = "navra/retry"
)

// DefaultMaxIterations applies when an assignment names no cap.
const DefaultMaxIterations = 50

const (
	envTask          = "NAVRA_TASK"
	envMaxIterations = "NAVRA_MAX_ITERATIONS"
	envStdin         = "NAVRA_STDIN"

	// maxEnvTask is well under the 128 KiB that Linux allows one variable.
	maxEnvTask = 32 << 10
	maxStdin   = 64 << 20
)

// variables maps each text variable to its field.
func (a *Assignment) variables() map[string]*string {
	return map[string]*string{
		"NAVRA_ENDPOINT":       &a.Endpoint,
		"NAVRA_TOKEN":          &a.Token,
		"NAVRA_MODEL_ENDPOINT": &a.ModelEndpoint,
		"NAVRA_MODEL_NAME":     &a.Model,
		"NAVRA_PERSONA":        &a.Persona,
		"NAVRA_COGNITIVE_CORE": &a.CognitiveCore,
		envTask:                &a.Task,
	}
}

// Encode returns the environment and stdin that give a to an agent. The
// environment alone is enough for a simple agent with a short task.
func (a Assignment) Encode() (env map[string]string, stdin []byte, err error) {
	env = a.environment()
	a.Token = ""
	stdin, err = json.Marshal(a)
	return env, append(stdin, '\n'), err
}

// EncodePrivate is Encode with the token on stdin and not in the environment,
// for a sandbox in which commands run.
func (a Assignment) EncodePrivate() (env map[string]string, stdin []byte, err error) {
	stdin, err = json.Marshal(a)
	a.Token = ""
	return a.environment(), append(stdin, '\n'), err
}

// Standby returns the environment of an agent that is to wait for the stdin of EncodePrivate.
func Standby() map[string]string { return map[string]string{envStdin: "1"} }

func (a Assignment) environment() map[string]string {
	env := map[string]string{envStdin: "1", envMaxIterations: strconv.Itoa(a.MaxIterations)}
	for name, field := range a.variables() {
		if *field != "" {
			env[name] = *field
		}
	}
	if len(a.Task) > maxEnvTask || strings.ContainsRune(a.Task, 0) {
		delete(env, envTask)
	}
	return env
}

// Read takes an assignment from the environment and, if NAVRA_STDIN is set or
// NAVRA_TASK is not, lays one JSON object from stdin over it.
func Read(getenv func(string) string, stdin io.Reader) (Assignment, error) {
	a := Assignment{MaxIterations: DefaultMaxIterations}
	for name, field := range a.variables() {
		*field = getenv(name)
	}
	if text := getenv(envMaxIterations); text != "" {
		var err error
		a.MaxIterations, err = strconv.Atoi(text)
		if err != nil {
			return a, fmt.Errorf("%s is %q: give a whole number", envMaxIterations, text)
		}
	}
	if getenv(envStdin) != "" || a.Task == "" {
		if err := json.NewDecoder(io.LimitReader(stdin, maxStdin)).Decode(&a); err != nil && err != io.EOF {
			return a, fmt.Errorf("read the assignment on stdin, which should be one JSON object: %w", err)
		}
	}
	switch {
	case a.Task == "":
		return a, fmt.Errorf("no task: set %s, or give the assignment as JSON on stdin", envTask)
	case a.MaxIterations < 0:
		return a, fmt.Errorf("%s is %d: give 0 or more", envMaxIterations, a.MaxIterations)
	}
	return a, nil
}

// ExitDelay is how long a sandbox stays as it is after its agent's early report. Its exit
// and its removal cost far more than passing on the result, and would slow that.
const ExitDelay = 50 * time.Millisecond
