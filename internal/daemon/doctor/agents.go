package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/server"

	"navrad/internal/config"
	"navrad/internal/protocol/assignment"
	"navrad/sandbox"
	"navrad/supervisor/executor"
)

// agentTimeout is how long an agent has to make its first model call.
const agentTimeout = 90 * time.Second

var errCalled = errors.New("it called its model")

// trialGateway stands in for the daemon's. It has no tools and no model, and only notes who has called for one.
type trialGateway struct {
	mcp    http.Handler
	trials sync.Map // from a token to the context.CancelCauseFunc of its trial
}

func newTrialGateway() *trialGateway {
	tools := server.NewMCPServer("navrad", "", server.WithToolCapabilities(false))
	return &trialGateway{mcp: server.NewStreamableHTTPServer(tools,
		server.WithStateLess(true), server.WithDisableStreaming(true), server.WithDisableLocalhostProtection(true))}
}

func (g *trialGateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	end, isTrial := g.trials.Load(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	switch {
	case r.URL.Path == "/mcp":
		g.mcp.ServeHTTP(w, r)
	case isTrial && r.Method == http.MethodPost:
		end.(context.CancelCauseFunc)(errCalled)
	}
}

// untriedAgents accounts for the configured agents where doctor starts no sandbox.
func (e *checker) untriedAgents(note notes) {
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Agents)) {
		if e.cfg.Mode() == config.InProcess {
			note.fail("agents."+name, "an outside agent runs only in a sandbox", "set server.containerized = true")
		} else {
			note.warn("agents."+name, "not tried: its image must have the program, or install it in its set-up", "")
		}
	}
}

// agents starts each configured agent in a container, as a teammate's would be, as far as its first model call.
func (e *checker) agents(ctx context.Context, driver sandbox.Driver, gateway *trialGateway, dir string, note notes) {
	names := slices.Sorted(maps.Keys(e.cfg.Agents))
	if found := e.cfg.UsableAgents(); len(found) > len(names) {
		found = slices.DeleteFunc(found, func(name string) bool { return slices.Contains(names, name) })
		note.ok("agents", "this host has %s; a section such as [agents.%s] has doctor try one",
			strings.Join(found, ", "), found[0])
	}
	checks := make([]Check, len(names))
	var trials sync.WaitGroup
	for i, name := range names {
		trials.Go(func() { checks[i] = e.agent(ctx, driver, gateway, dir, name) })
	}
	trials.Wait()
	for _, check := range checks {
		note(check)
	}
}

func (e *checker) agent(ctx context.Context, driver sandbox.Driver, gateway *trialGateway, dir, name string) Check {
	check := Check{Name: "agents." + name, Status: Failed}
	imageName := cmp.Or(e.cfg.Agents[name].Image, e.cfg.DefaultImage())
	if all := slices.Sorted(maps.Keys(e.cfg.Images)); imageName == "" && len(all) > 0 {
		imageName = all[0] // a project may choose any
	}
	image, ok := e.cfg.Images[imageName]
	if !ok {
		check.Detail, check.Fix = "there is no image for it to run in", "navrad image add tools --host"
		return check
	}
	in, err := e.cfg.Installation(name, false)
	if err == nil {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		gateway.trials.Store(name, end)
		err = tryAgent(ctx, driver, image.With(in.Mounts), in.Program, dir)
	}
	missing := err != nil && strings.Contains(err.Error(), in.Missing)
	switch {
	case err == nil:
		check.Status = OK
		check.Detail = fmt.Sprintf("%s works in the image %s", cmp.Or(in.HostPath, in.Commands[0][0]), imageName)
	case missing && e.cfg.Agents[name].Image != "" && image.Setup != "":
		check.Status = Warning
		check.Detail = "not tried: the set-up of the image " + imageName + " is to install it, when work first begins"
	case missing && in.HostPath == "":
		check.Detail = err.Error()
		check.Fix = cmp.Or(in.Install, "correct its command, under [agents] in "+e.cfg.Path)
	default:
		check.Detail = fmt.Sprintf("in the image %s: %v", imageName, err)
		check.Fix = "give it an image that can run it, or a version that docs/agents.md lists"
	}
	return check
}

// tryAgent succeeds if ctx ends with errCalled, or the program finishes with no model.
func tryAgent(ctx context.Context, driver sandbox.Driver, image config.Image, p assignment.Program, dir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, agentTimeout, fmt.Errorf("it called no model in %v", agentTimeout))
	defer cancel()
	p.Prompt, p.Model = "This is only a test. Say ok.", "navra"
	gateway := driver.Isolation().Gateway
	work := assignment.Assignment{Task: p.Prompt, ModelEndpoint: gateway, Token: p.Name, Program: &p}
	env, stdin, err := work.EncodePrivate()
	if err != nil {
		return err
	}
	var exit sandbox.Exit
	err = inSandbox(ctx, driver, sandbox.Spec{Env: env, Stdin: stdin}, image, dir, func(box sandbox.Sandbox) error {
		ran, err := box.Exec(ctx, sandbox.Command{Argv: assignment.LauncherCommand()})
		if err == nil && ran.Code != 0 {
			return errors.New(strings.TrimSpace(ran.Stderr))
		}
		exit, err = box.Wait(ctx) // the command fails too if the sandbox is the first to end
		return err
	})
	switch why := context.Cause(ctx); {
	case errors.Is(why, errCalled):
		return nil
	case why != nil || err != nil:
		return cmp.Or(why, err)
	}
	if end := executor.ReadExit(exit); end.Reason != "" {
		return errors.New(cmp.Or(end.Cause, end.Why))
	}
	return nil
}
