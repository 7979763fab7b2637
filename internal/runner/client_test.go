package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"navrad/sandbox"
)

// A Host needs a sandbox, and so is tested by sandboxtest. Here the client meets
// what no sound Host would do.

func TestAHostThatNeverAnswersIsGivenUpOn(t *testing.T) {
	for name, c := range map[string]struct{ command, caller time.Duration }{
		"after the command's timeout": {time.Minute, time.Hour},
		"after the caller's":          {0, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := NewClient(io.Discard)
				go client.Feed(t.Context(), io.Discard, nil)
				ctx, cancel := context.WithTimeout(t.Context(), c.caller)
				defer cancel()
				began := time.Now()
				_, err := client.Exec(ctx, sandbox.Command{Argv: []string{"true"}, Timeout: c.command})
				if took := time.Since(began); !errors.Is(err, ErrStuck) || took != time.Minute+killTime {
					t.Errorf("got %v after %v", err, took)
				}
			})
		})
	}
}

func TestOutputThatNoHostWritesIsRefused(t *testing.T) {
	for output, want := range map[string]string{
		"hello\n":                                "invalid character",
		strings.Repeat("x", maxNews+1):           "a line of over",
		strings.Repeat(`{"outcome":{}}`+"\n", 2): "not sent",
	} {
		if _, err := io.WriteString(NewClient(io.Discard), output); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v", output, err)
		}
	}
}

func TestTheLargestOutcomeFitsInALine(t *testing.T) {
	worst := strings.Repeat("\x00", sandbox.MaxOutput+100)
	client := NewClient(io.Discard)
	out := &outlet{encoder: json.NewEncoder(client)}
	if err := out.send(news{Outcome: &sandbox.Outcome{Stdout: worst, Stderr: worst}}); err != nil {
		t.Fatal(err)
	}
	if got := <-client.outcomes; got.Stdout != worst || got.Stderr != worst {
		t.Error("it changed on the way")
	}
}

func TestAMalformedCommandIsNotSent(t *testing.T) {
	for want, command := range map[string]sandbox.Command{
		"is empty":          {Argv: []string{""}},
		`"A=B" cannot name`: {Argv: []string{"true"}, Env: map[string]string{"A=B": ""}},
	} {
		if _, err := NewClient(io.Discard).Exec(t.Context(), command); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v", command, err)
		}
	}
}
