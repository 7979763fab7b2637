// Navra-agent is the program inside a teammate's sandbox.
package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"navrad/internal/guest/agent"
	"navrad/internal/guest/launcher"
	"navrad/internal/guest/probe"
	"navrad/internal/guest/runner"
	"navrad/internal/guest/tether"
	"navrad/internal/protocol/assignment"
)

const usage = `Usage:
  navra-agent            work on one task, and print the result as a line of JSON
  navra-agent probe ...  examine the sandbox from inside
  navra-agent host       work on one task, and run the commands that navrad sends
  navra-agent tether     the same, in a sandbox that reaches navrad only by network
  navra-agent launch     in such a sandbox, start the outside agent that its task is for

Environment:
  NAVRA_TASK             what to do
  NAVRA_ENDPOINT         the MCP server: http(s)://HOST or unix:///SOCKET
  NAVRA_MODEL_ENDPOINT   the chat-completions server, in the same forms
  NAVRA_TOKEN            the bearer token for both
  NAVRA_MODEL_NAME       the model to ask for
  NAVRA_MAX_ITERATIONS   model calls before a summary is demanded [50]
  NAVRA_PERSONA          a persona's name
  NAVRA_COGNITIVE_CORE   a folder of personas, added to the built-in ones

Without NAVRA_TASK, or with NAVRA_STDIN=1, the assignment is also read from
stdin as one JSON object, such as {"task": "..."}.
`

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	if len(args) == 0 {
		// As a container's first process it gets no default handling of signals.
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
		defer stop()
		return agent.Main(ctx, os.Getenv, input(), os.Stdout, os.Stderr)
	}
	switch args[0] {
	case "probe":
		return probe.Main(args[1:], os.Stdout, os.Stderr)
	case runner.Verb:
		return runner.Host(agent.Main)
	case tether.Verb:
		return tether.Main(args[1:], agent.Main)
	case assignment.LauncherVerb:
		return launcher.Main(os.Stderr)
	case "-h", "--help", "help":
		fmt.Print(usage)
		return 0
	}
	fmt.Fprintf(os.Stderr, "navra-agent: unknown argument %q\n\n%s", args[0], usage)
	return 2
}

// input is stdin, unless that is a terminal, where nobody types an assignment.
func input() io.Reader {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&fs.ModeCharDevice != 0 {
		return strings.NewReader("")
	}
	return os.Stdin
}
