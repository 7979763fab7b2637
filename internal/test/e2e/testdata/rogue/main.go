// Rogue is an agent that misbehaves as its task says.
package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"navrad/internal/guest/probe"
	"navrad/internal/guest/runner"
	"navrad/internal/protocol/unixsock"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "probe" {
		os.Exit(probe.Main(os.Args[2:], os.Stdout, os.Stderr))
	}
	if len(os.Args) > 1 && os.Args[1] == runner.Verb {
		os.Exit(runner.Host(work))
	}
	switch task := os.Getenv("NAVRA_TASK"); task {
	case "hog":
		fmt.Fprintln(os.Stderr, "allocating")
		runtime.KeepAlive(bytes.Repeat([]byte{1}, 512<<20))
	case "deaf":
		signal.Ignore(syscall.SIGTERM)
		announce()
		time.Sleep(5 * time.Minute)
	case "flood":
		mebibyte := bytes.Repeat([]byte(strings.Repeat("x", 1023)+"\n"), 1024)
		for range 256 {
			os.Stdout.Write(mebibyte)
		}
		announce()
	case "core":
		core := os.Getenv("NAVRA_COGNITIVE_CORE")
		text, _ := os.ReadFile(core + "/personas/pirate.yaml")
		fmt.Printf("%s\nwrite: %v\n", text, os.WriteFile(core+"/new", nil, 0o644))
	default:
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		os.Exit(work(ctx, os.Getenv, os.Stdin, os.Stdout, os.Stderr))
	}
}

// announce makes one model call, which tells the test that the agent is ready.
func announce() {
	socket := strings.TrimPrefix(os.Getenv("NAVRA_MODEL_ENDPOINT"), "unix://")
	req, _ := http.NewRequest("POST", "http://navrad/v1/chat/completions",
		strings.NewReader(`{"messages":[{"role":"user","content":"ready"}]}`))
	req.Header.Set("Authorization", "Bearer "+os.Getenv("NAVRA_TOKEN"))
	if resp, err := unixsock.Transport(socket).RoundTrip(req); err == nil {
		resp.Body.Close()
	}
}
