package inprocess_test

import (
	"fmt"
	"slices"
	"testing"

	"navrad/sandbox/inprocess"
	"navrad/sandbox/sandboxtest"
)

func TestConformance(t *testing.T) {
	gateway := sandboxtest.NewGateway(t)
	driver := inprocess.New(sandboxtest.Program, fmt.Sprintf("http://127.0.0.1:%d", gateway.Port), "")
	sandboxtest.Run(t, sandboxtest.Subject{Driver: driver, Gateway: gateway})
}

func TestIsolationClaimsNothingAndSaysWhy(t *testing.T) {
	got := inprocess.New(sandboxtest.Program, "", "Podman is not installed").Isolation()
	all := []string{"memory", "swap", "cpus", "pids", "filesystem", "privileges", "network"}
	if got.Mode != "in-process" || got.Network != "host" || !slices.Equal(got.Unenforced, all) ||
		!slices.Equal(got.Notes, []string{"Podman is not installed"}) {
		t.Errorf("got %+v", got)
	}
}
