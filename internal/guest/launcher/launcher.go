// Package launcher starts an outside agent's program, and reads what came of it. It runs as a command, in
// a process of its own: it follows paths that the program can change, so it must not hold the token.
package launcher

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"navrad/internal/protocol/assignment"
	"navrad/sandbox"
)

// relayTimeout is how long the sandbox's first process may take to begin listening.
const relayTimeout = 30 * time.Second

// Main runs the program that the sandbox's relay describes, gives that the report, and returns an exit code.
func Main(stderr io.Writer) int {
	l := launcher{relay: assignment.RelayURL, workspace: sandbox.WorkspaceDir, home: os.Getenv("HOME")}
	if err := l.launch(context.Background()); err != nil {
		fmt.Fprintln(stderr, "navra-agent:", err)
		return 1
	}
	return 0
}

// launcher is one run of a program.
type launcher struct {
	relay, workspace, home string
	program                assignment.Program
}

func (l *launcher) launch(ctx context.Context) error {
	err := l.ask(ctx, http.MethodGet, assignment.RelayProgram, nil, &l.program)
	for giveUp := time.Now().Add(relayTimeout); err != nil && time.Now().Before(giveUp); {
		time.Sleep(5 * time.Millisecond)
		err = l.ask(ctx, http.MethodGet, assignment.RelayProgram, nil, &l.program)
	}
	if err != nil {
		return fmt.Errorf("%s works only in an outside agent's sandbox: %w", assignment.LauncherVerb, err)
	}
	report, err := l.work(ctx)
	if err != nil {
		report = assignment.Report{Reason: assignment.ProgramFailed, Cause: err.Error()}
	}
	text, _ := json.Marshal(report) // cannot fail
	return l.ask(ctx, http.MethodPost, assignment.RelayReport, text, nil)
}

// work carries on the program's session, if that is the one that was expected. Otherwise it begins a new one.
func (l *launcher) work(ctx context.Context) (assignment.Report, error) {
	p := l.program
	s := l.session()
	if s.endedWith(p.ResumeAfter) {
		report, called, err := l.runInSession(ctx, s, p.ResumePrompt, p.ResumeArgs)
		if err != nil || called || report.Reason == "" {
			return report, err
		}
		// It could not read its session, as after an upgrade.
	}
	if err := s.clear(); err != nil {
		return assignment.Report{}, err
	}
	report, _, err := l.runInSession(ctx, s, p.Prompt, nil)
	return report, err
}

// runInSession marks the session as this attempt's once the program has called its model. By then it has the prompt.
func (l *launcher) runInSession(
	ctx context.Context, s session, prompt string, args []string,
) (_ assignment.Report, called bool, _ error) {
	if err := s.link(l.home); err != nil {
		return assignment.Report{}, false, fmt.Errorf("keep its session: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	restore := l.saveRewritten()
	marked := make(chan bool)
	go func() {
		err := l.ask(ctx, http.MethodGet, assignment.RelayCalled, nil, nil)
		restore()
		if err == nil {
			s.mark(l.program.Attempt)
		}
		marked <- err == nil
	}()
	report, err := l.run(prompt, args)
	cancel()
	return report, <-marked, err
}

// saveRewritten returns a function that puts back the project's files which the program rewrites as it starts.
func (l *launcher) saveRewritten() (restore func()) {
	saved := map[string][]byte{}
	for _, name := range l.program.Rewrites {
		name = filepath.Join(l.workspace, name)
		if text, err := os.ReadFile(name); err == nil {
			saved[name] = text
		}
	}
	return func() {
		for name, text := range saved {
			_ = os.WriteFile(name, text, 0o644) // or else the change shows in the patch
		}
	}
}

// ask calls the relay, and decodes its answer into result if that is not nil.
func (l *launcher) ask(ctx context.Context, method, path string, body []byte, result any) error {
	req, err := http.NewRequestWithContext(ctx, method, l.relay+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req) // which takes no proxy to loopback
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", path, resp.Status)
	case result == nil:
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(result)
}
