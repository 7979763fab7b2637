// Package upstream is the daemon's client of other MCP servers, on stdio and on
// streamable HTTP. It keeps them running, names and classes their tools, and
// keeps their credentials out of all that it returns or logs. Who may call a
// tool, and who may see the answer, are its caller's business.
package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"navrad/ifc"
	"navrad/internal/config"
)

// startWait is how long Start waits for the first lists of tools.
const startWait = 5 * time.Second

// Options are what a Set needs from the daemon. Each may be left out.
type Options struct {
	Getenv  func(string) string
	Log     *zap.Logger
	Version string // navrad's, as told to servers

	// Reserved are the names of built-in tools, which no upstream tool gets.
	Reserved []string
}

// Tool is one tool of an upstream server. Its name, description and schema are
// the server's words.
type Tool struct {
	Name        string // SERVER_TOOL, in a form that model APIs take, and unique in its Set
	Description string
	Schema      json.RawMessage
	Write       bool
	Server      config.Upstream

	remote string // the server's own name for it
	params params
	server *server
}

// ToolError is a failure in a server's own words, which are as much its output
// as a result is. No other error of this package holds any.
type ToolError struct {
	Text string
}

func (e *ToolError) Error() string { return e.Text }

// Set is the configured servers. It is safe for concurrent use.
type Set struct {
	servers []*server
	stop    context.CancelFunc
	keepers sync.WaitGroup
}

// Start starts the servers, and keeps them up until Close. It waits a few
// seconds at most, or until ctx ends, for their first lists of tools. A server
// that fails is reported by Down: the error is for a missing credential.
func Start(ctx context.Context, servers []config.Upstream, opts Options) (*Set, error) {
	if opts.Getenv == nil {
		opts.Getenv = os.Getenv
	}
	targets, err := resolve(servers, opts.Getenv)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	set := &Set{stop: stop}
	secrets := newRedactor(targets)
	names := namer{reserved: opts.Reserved}
	for _, t := range targets {
		names.servers = append(names.servers, t.Upstream)
	}
	for _, t := range targets {
		s := &server{
			target: t, secrets: secrets, names: names, version: cmp.Or(opts.Version, "dev"),
			log:   cmp.Or(opts.Log, zap.NewNop()).With(zap.String("upstream", t.Name)),
			state: state{why: errStarting, changed: make(chan struct{})},
		}
		set.servers = append(set.servers, s)
		set.keepers.Go(func() { s.supervise(life) })
	}
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	for _, s := range set.servers {
		s.await(ctx, func(st state) bool { return !errors.Is(st.why, errStarting) })
	}
	return set, nil
}

// Check reports what Start would refuse, and also each command that cannot be
// found. It starts nothing.
func Check(servers []config.Upstream, getenv func(string) string) error {
	targets, err := resolve(servers, getenv)
	errs := []error{err}
	for _, t := range targets {
		if len(t.Command) == 0 {
			continue
		}
		if _, err := t.program(); err != nil {
			errs = append(errs, fmt.Errorf("upstream %s: %w", t.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Tools lists the tools by server, in the order of the config, and then by name.
// Those of a server that is down are the last that it had.
func (s *Set) Tools() []Tool {
	var tools []Tool
	for _, srv := range s.servers {
		tools = append(tools, srv.current().tools...)
	}
	return tools
}

// Tool returns the one of Tools that has a name.
func (s *Set) Tool(name string) (Tool, bool) {
	for _, srv := range s.servers {
		tools := srv.current().tools
		i, ok := slices.BinarySearchFunc(tools, name,
			func(t Tool, name string) int { return cmp.Compare(t.Name, name) })
		if ok {
			return tools[i], true
		}
	}
	return Tool{}, false
}

// Down says, by name, why each server that cannot be called cannot. The reasons
// hold none of a server's own words, which go to the log.
func (s *Set) Down() map[string]string {
	down := map[string]string{}
	for _, srv := range s.servers {
		if why := srv.current().why; why != nil {
			down[srv.Name] = why.Error()
		}
	}
	return down
}

// Call calls a tool. A call that may have reached the server is never sent again.
func (s *Set) Call(ctx context.Context, name string, arguments map[string]any) (Result, error) {
	tool, ok := s.Tool(name)
	if !ok {
		return Result{}, fmt.Errorf("no upstream server has a tool %.80q now: list the tools again", name)
	}
	arguments, err := tool.params.convert(arguments)
	if err != nil {
		return Result{}, err
	}
	if max(tool.Server.Clearance, tool.Server.Confidentiality) > ifc.Public {
		tool.server.handledLabelled.Store(true)
	}
	var result Result
	if !tool.Write {
		result.Files = namedFiles(arguments)
	}
	result.JSON, err = tool.server.call(ctx, tool.remote, arguments)
	result.Label = tool.labelOf(result, err)
	if result.Label.Confidentiality > ifc.Public {
		tool.server.handledLabelled.Store(true)
	}
	return result, err
}

// Close fails the calls in flight, ends every server's processes and waits for
// them. A second Close is harmless.
func (s *Set) Close() error {
	s.stop()
	s.keepers.Wait()
	return nil
}
