package launcher

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"navrad/internal/guest/capture"
	"navrad/internal/guest/probe"
	"navrad/internal/protocol/assignment"
)

const (
	// placeholderKey is for programs that will not start without a key. The relay drops it.
	placeholderKey = "navra-placeholder"

	// What a program is told of a model whose window is unknown, and the most that it is told to keep for a reply.
	usualContextSize = 128_000
	maxReplySize     = 32_000

	// drainTimeout bounds the wait for output once the program has exited. What it left running may hold the pipes.
	drainTimeout = time.Second
)

// run runs the program once. The error is for one that could not be started.
func (l *launcher) run(prompt string, moreArgs []string) (assignment.Report, error) {
	p := l.program
	fill := l.placeholders(prompt)
	argv, err := l.command()
	if err != nil {
		return assignment.Report{}, err
	}
	for _, arg := range slices.Concat(p.Args, moreArgs) {
		argv = append(argv, fill.Replace(arg))
	}
	for name, text := range p.Files {
		name = filepath.Join(l.home, name)
		err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(fill.Replace(text)), 0o644))
		if err != nil {
			return assignment.Report{}, fmt.Errorf("write its settings: %w", err)
		}
	}

	var stderr capture.Tail
	result := &result{rules: p.Results, inFile: p.ResultFile != ""}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = l.workspace, l.environment(fill)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(prompt), result, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that `kill 0` spares this process
	cmd.WaitDelay = drainTimeout
	kills := probe.OOMKills()
	if err := cmd.Start(); errors.Is(err, fs.ErrNotExist) {
		return assignment.Report{}, fmt.Errorf("this image lacks the interpreter or the C library of %s: "+
			"use one with host = true, or install the program in the image", argv[0])
	} else if err != nil {
		return assignment.Report{}, err
	}
	_ = cmd.Wait() // its state says more
	if p.ResultFile != "" {
		result.readFile(filepath.Join(l.home, p.ResultFile))
	}
	report := result.report(cmd.ProcessState, stderr.String())
	if report.Reason != "" && result.failure == "" && probe.OOMKills() > kills {
		report.Reason = assignment.ProgramKilled
	}
	return report, nil
}

// command returns the first of the program's commands that can be found. A set-up installs into HOME.
func (l *launcher) command() ([]string, error) {
	for _, command := range l.program.Commands {
		for _, name := range []string{command[0], filepath.Join(l.home, ".local/bin", command[0])} {
			if found, err := exec.LookPath(name); err == nil {
				return slices.Concat([]string{found}, command[1:]), nil
			}
		}
	}
	return nil, errors.New(l.program.Missing)
}

func (l *launcher) placeholders(prompt string) *strings.Replacer {
	window := cmp.Or(l.program.ContextSize, usualContextSize)
	quoted, _ := json.Marshal(prompt) // cannot fail
	return strings.NewReplacer(
		"{{url}}", l.relay, "{{key}}", placeholderKey, "{{home}}", l.home, "{{prompt_json}}", string(quoted),
		"{{context_size}}", strconv.Itoa(window), "{{reply_size}}", strconv.Itoa(min(window/4, maxReplySize)))
}

// environment lays the preset's variables over every program's, and the operator's over those.
func (l *launcher) environment(fill *strings.Replacer) []string {
	env := append(os.Environ(),
		"OPENAI_BASE_URL="+l.relay+"/v1", "OPENAI_API_KEY="+placeholderKey,
		"ANTHROPIC_BASE_URL="+l.relay, "ANTHROPIC_API_KEY="+placeholderKey,
		"NAVRA_MCP_URL="+l.relay+"/mcp", "NAVRA_MODEL_NAME="+l.program.Model)
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		env = append(env, name+"="+strings.TrimPrefix(os.Getenv(name)+",127.0.0.1", ","))
	}
	for _, variables := range []map[string]string{l.program.Env, l.program.Settings} {
		for name, value := range variables {
			env = append(env, name+"="+fill.Replace(value))
		}
	}
	return env
}
