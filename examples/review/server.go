package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

var readyLine = regexp.MustCompile(`\tready\t.*"mcp": "([^"]+)"`)

// server is a navrad with a throwaway state folder, and a lead's connection to it.
type server struct {
	binary, config string

	state   string
	daemon  *exec.Cmd
	drained chan struct{} // closed when the daemon's log ends
	lead    *client.Client
}

func (s *server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.binary, append(args, "--config", s.config)...)
	cmd.Env = append(os.Environ(), "STATE_DIRECTORY="+s.state)
	return cmd
}

func (s *server) start(ctx context.Context, flags ...string) (err error) {
	if s.state, err = os.MkdirTemp("", "navra-review-"); err != nil {
		return err
	}
	create := s.command("token", "create", "review", "--ttl", "2h")
	create.Stderr = os.Stderr
	token, err := create.Output()
	if err != nil {
		return fmt.Errorf("create a token: %w", err)
	}
	url, err := s.serve(flags)
	if err != nil {
		return err
	}
	s.lead, err = client.NewStreamableHttpClient(url,
		transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + strings.TrimSpace(string(token))}))
	if err == nil {
		_, err = s.lead.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "review", Version: "1"}}})
	}
	return err
}

// serve starts the daemon on a free port, and reads its address from its log.
func (s *server) serve(flags []string) (url string, err error) {
	daemon := s.command(append([]string{"serve", "--tcp", "127.0.0.1:0"}, flags...)...)
	// Ctrl-C reaches the daemon once, from stop: a second signal would kill it
	// before it had removed its containers.
	daemon.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	logs, err := daemon.StderrPipe()
	if err == nil {
		err = daemon.Start()
	}
	if err != nil {
		return "", err
	}
	s.daemon, s.drained = daemon, make(chan struct{})
	defer func() {
		go func() {
			defer close(s.drained)
			_, _ = io.Copy(io.Discard, logs)
		}()
	}()
	var seen strings.Builder
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if match := readyLine.FindStringSubmatch(lines.Text()); match != nil {
			return match[1], nil
		}
		fmt.Fprintln(&seen, lines.Text())
	}
	return "", fmt.Errorf("the daemon did not start:\n%s", &seen)
}

func (s *server) stop() {
	if s.lead != nil {
		s.lead.Close()
	}
	if s.daemon != nil {
		_ = s.daemon.Process.Signal(syscall.SIGTERM) // it may have exited
		<-s.drained
		_ = s.daemon.Wait()
	}
	os.RemoveAll(s.state)
	*s = server{binary: s.binary, config: s.config}
}

// call runs a tool, and decodes its result into out unless that is nil.
func (s *server) call(ctx context.Context, tool string, args object, out any) error {
	result, err := s.lead.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}})
	if err != nil {
		return fmt.Errorf("%s: %w", tool, err)
	}
	text := mcp.GetTextFromContent(result.Content[0])
	if result.IsError {
		return fmt.Errorf("%s: %s", tool, text)
	} else if out == nil {
		return nil
	}
	return json.Unmarshal([]byte(text), out)
}
