// Review has a team of two review this checkout. It is an ordinary MCP client of
// a navrad that it starts for the occasion, and is what `make run` runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"navrad/internal/clip"
)

var reviewers = []struct{ name, persona, task string }{
	{"security", "security_auditor", "Review token/jwt.go for vulnerabilities in how tokens are verified. Read the file first, and keep your answer brief."},
	{"quality", "code_quality", "Check the error handling in token/key.go. Read the file first, and keep your answer brief."},
}

const scriptedNotice = `No local model is configured or found, so a SCRIPTED stand-in is used: the containers,
tokens and file reads are real, but no model judges the code. To add a real one:

    ollama pull qwen3:8b    # found by itself; or see [models] in config.toml
`

type object = map[string]any

func main() {
	log.SetFlags(0)
	var s server
	flag.StringVar(&s.binary, "navrad", "bin/navrad", "the daemon's binary")
	flag.StringVar(&s.config, "config", "config.toml", "its config")
	script := flag.String("script", "examples/review/script.yaml", "what to replay if there is no model")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, &s, *script)
	stop()
	if err != nil {
		log.Fatal("review: ", clip.Printable(err.Error()))
	}
}

func run(ctx context.Context, s *server, script string) error {
	defer s.stop()
	if err := s.start(ctx); err != nil {
		return err
	}
	var list struct {
		Models []struct{ Name, Locality string }
	}
	if err := s.call(ctx, "models_list", nil, &list); err != nil {
		return err
	}
	// Nobody expects an example to send their code to a cloud.
	for _, m := range list.Models {
		if m.Locality == "local" {
			return review(ctx, s)
		}
	}
	log.Print(scriptedNotice, "\n")
	s.stop()
	if err := s.start(ctx, "--script", script); err != nil {
		return err
	}
	return review(ctx, s)
}

func review(ctx context.Context, s *server) error {
	var team struct {
		ID string `json:"team_id"`
	}
	if err := s.call(ctx, "team_create", object{"name": "pr-review", "max_agents": 5, "max_iterations": 8}, &team); err != nil {
		return err
	}
	for _, r := range reviewers {
		add := object{"team_id": team.ID, "name": r.name, "persona": r.persona, "model": "auto", "locality": "local"}
		if err := s.call(ctx, "team_add", add, nil); err != nil {
			return err
		}
		if err := s.call(ctx, "team_message", object{"team_id": team.ID, "to": r.name, "message": r.task}, nil); err != nil {
			return err
		}
	}

	var waited struct {
		TimedOut bool `json:"timed_out"`
	}
	progress := progress{began: time.Now(), shown: map[string]string{}}
	for waited.TimedOut = true; waited.TimedOut; {
		if err := s.call(ctx, "team_wait", object{"team_id": team.ID, "timeout_secs": 0.25}, &waited); err != nil {
			return err
		}
		if err := progress.show(ctx, s, team.ID); err != nil {
			return err
		}
	}

	var failures []error
	for _, r := range reviewers {
		var result struct{ Status, Output, Reason, Error, Stderr string }
		if err := s.call(ctx, "team_result", object{"team_id": team.ID, "teammate": r.name}, &result); err != nil {
			return err
		}
		fmt.Printf("\n## %s (%s)\n\n%s\n", r.name, result.Status, clip.Printable(result.Output))
		if result.Status != "done" {
			failures = append(failures, fmt.Errorf("%s failed (%s): %s\n%s", r.name, result.Reason, result.Error, result.Stderr))
		}
	}
	return errors.Join(append(failures, s.call(ctx, "team_shutdown", object{"team_id": team.ID}, nil))...)
}

// progress prints a line whenever a teammate's status changes.
type progress struct {
	began time.Time
	shown map[string]string
}

func (p progress) show(ctx context.Context, s *server, team string) error {
	var status struct {
		Notes   []string
		Members []struct {
			Name, Status, Detail, Mode, Model string
			Iterations                        int
			Tokens                            int `json:"tokens_used"`
		}
	}
	if err := s.call(ctx, "team_status", object{"team_id": team}, &status); err != nil {
		return err
	}
	if len(p.shown) == 0 {
		for _, note := range status.Notes {
			log.Println("note:", clip.Printable(note))
		}
	}
	for _, m := range status.Members {
		line := fmt.Sprintf("%-9s %-7s %-8s mode=%s model=%s iterations=%d tokens=%d", m.Name, m.Status, m.Detail, m.Mode, m.Model, m.Iterations, m.Tokens)
		if p.shown[m.Name] != line {
			p.shown[m.Name] = line
			log.Printf("%5.1fs  %s", time.Since(p.began).Seconds(), clip.Printable(line))
		}
	}
	return nil
}
