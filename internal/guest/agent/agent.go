// Package agent is the loop that a teammate runs: ask the model, run the tools
// that it calls, and repeat until it answers. It keeps no state outside a call
// of Main, so a daemon can run many at once.
package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"navrad/internal/guest/relay"
	"navrad/internal/protocol/assignment"
	"navrad/internal/text/clip"
)

// maxOutput is the largest result that the daemon stores.
const maxOutput = 1 << 20

// Main works on the assignment in the environment and on stdin. It prints one
// assignment.Report and returns 0, or assignment.ExitUnfinished if that has a
// reason. With no report to give, it prints an error on stderr and returns 1.
// If ctx ends while it waits for stdin, it closes stdin if it can.
func Main(ctx context.Context, getenv func(string) string, stdin io.Reader, stdout, stderr io.Writer) int {
	if assignment.IsIdle(getenv) {
		<-ctx.Done()
		return 0
	}
	if assignment.IsStandby(getenv) {
		_, _ = rehearse(ctx) // the work does not depend on it
		runtime.GC()         // so that the work begins in memory that is paged in, and with no collection due
	}
	var report assignment.Report
	a, err := receive(ctx, getenv, stdin)
	if err == nil {
		report, err = work(ctx, a, stdout, stderr)
	}
	switch {
	case err != nil:
		printError(stderr, err)
		return 1
	case report.Reason != "":
		return assignment.ExitUnfinished
	}
	return 0
}

func printError(stderr io.Writer, err error) {
	fmt.Fprintln(stderr, "navra-agent:", clip.Printable(err.Error()))
}

// receive waits for the assignment, which in a warm sandbox may never come.
func receive(ctx context.Context, getenv func(string) string, stdin io.Reader) (assignment.Assignment, error) {
	var a assignment.Assignment
	done := make(chan error, 1)
	go func() {
		var err error
		a, err = assignment.Read(getenv, stdin)
		done <- err
	}()
	select {
	case err := <-done:
		return a, err
	case <-ctx.Done():
		// Closing releases the reader of a pipe. Only the process's exit
		// releases the reader of its own stdin, so there is no waiting for it.
		if closer, ok := stdin.(io.Closer); ok {
			closer.Close()
		}
		return assignment.Assignment{}, fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
}

func work(ctx context.Context, a assignment.Assignment, stdout, stderr io.Writer) (assignment.Report, error) {
	if !a.Deadline.IsZero() {
		var cancel context.CancelFunc
		passed := errors.New("the deadline passed at " + a.Deadline.Format(time.RFC3339))
		ctx, cancel = context.WithDeadlineCause(ctx, a.Deadline, passed)
		defer cancel()
	}
	run := runLoop
	if a.Program != nil {
		run = runRelay
	}
	report, err := run(ctx, a, stderr)
	if err != nil && ctx.Err() != nil {
		return report, fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	if err != nil {
		return report, err
	}
	if len(report.Output) > maxOutput {
		report.Output = clip.Marked(report.Output, maxOutput)
		report.Reason = cmp.Or(report.Reason, assignment.ReplyCap)
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(io.MultiWriter(stdout, &line))
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return report, err
	}
	if !a.ReportEarly || report.Reason != "" {
		return report, nil
	}
	// If the post fails, what was printed serves as well, only later.
	if err := postReport(ctx, a, &line); err == nil {
		select {
		case <-time.After(assignment.ExitDelay):
		case <-ctx.Done():
		}
	}
	return report, nil
}

// postReport tries once to give the daemon a report.
func postReport(ctx context.Context, a assignment.Assignment, report io.Reader) error {
	server, err := newEndpoint("NAVRA_MODEL_ENDPOINT", a.ModelEndpoint, a.Token, "/v1", assignment.ReportPath)
	if err != nil {
		return err
	}
	defer server.close()
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.url, report)
	if err != nil {
		return err
	}
	response, err := server.client().Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// runRelay leaves the work to the assignment's program.
func runRelay(ctx context.Context, a assignment.Assignment, _ io.Writer) (assignment.Report, error) {
	server, err := newEndpoint("NAVRA_MODEL_ENDPOINT", a.ModelEndpoint, a.Token, "/v1")
	if err != nil {
		return assignment.Report{}, err
	}
	defer server.close()
	root, _ := url.Parse(strings.TrimSuffix(server.url, "/v1")) // newEndpoint made it
	l, err := net.Listen("tcp", assignment.RelayAddress)
	if err != nil {
		return assignment.Report{}, err
	}
	return relay.Serve(ctx, l, relay.Gateway{URL: root, Transport: server}, *a.Program)
}

func runLoop(ctx context.Context, a assignment.Assignment, stderr io.Writer) (report assignment.Report, err error) {
	role, err := personaPrompt(a, stderr)
	if err != nil {
		return report, err
	}
	toolServer, err := newEndpoint("NAVRA_ENDPOINT", a.Endpoint, a.Token, "/mcp")
	if err != nil {
		return report, err
	}
	defer toolServer.close()
	modelServer, err := newEndpoint("NAVRA_MODEL_ENDPOINT", a.ModelEndpoint, a.Token, "/v1", "/chat/completions")
	if err != nil {
		return report, err
	}
	defer modelServer.close()
	if a.ModelEndpoint == a.Endpoint {
		modelServer.transport = toolServer.transport // one connection serves, and the daemon holds thousands
	}
	return converse(ctx, a, role, toolServer, modelServer)
}

// converse lists the tools, and runs the loop to its end.
func converse(
	ctx context.Context, a assignment.Assignment, role string, toolServer, modelServer *endpoint,
) (report assignment.Report, err error) {
	tools, err := openToolbox(ctx, toolServer)
	if err != nil {
		return report, err
	}
	defer tools.close()

	l := &loop{
		assignment:   a,
		model:        modelServer,
		tools:        tools,
		conversation: newConversation(systemPrompt(role, a, tools.catalog), a, tools.specs),
	}
	last, err := l.run(ctx)
	l.report.Output, l.report.Reason = last.text, last.unfinished
	return l.report, err
}
