// Command testagent is sandboxtest.Program as a process, for a driver's image.
// Like the real agent, it answers to "probe".
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"navrad/internal/probe"
	"navrad/sandbox/sandboxtest"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "probe" {
		os.Exit(probe.Main(os.Args[2:], os.Stdout, os.Stderr))
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	code := sandboxtest.Program(ctx, os.Getenv, os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
