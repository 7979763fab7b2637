package sandboxtest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"navrad/sandbox"
)

// cues keep a test and a running script in step: by files in the workspace or, where
// that is only a copy, by calls to the Gateway.
type cues struct {
	t         *testing.T
	gateway   *Gateway
	workspace string
	program   string // its path in a Remote sandbox
}

func (s Subject) cues(t *testing.T, spec sandbox.Spec, box sandbox.Sandbox) cues {
	t.Helper()
	c := cues{t: t, gateway: s.Gateway, workspace: spec.Workspace}
	if s.claims("remote") {
		c.program = Exec(t, box, itself("locate")).Stdout
	}
	return c
}

// hold returns a piece of script that waits at the Gateway, and the name it waits under.
func (c cues) hold() (text, name string) {
	name = rand.Text()
	return fmt.Sprintf("%s=hold %s=%s %s=%s '%s' >/dev/null; ", envAction, envArg, byProxy, envAttempt, name, c.program), name
}

// mark returns a piece of script, and whether that has been reached.
func (c cues) mark(name string) (text string, reached func() bool) {
	if c.program != "" {
		text, name := c.hold()
		c.gateway.Release(name)
		return text, func() bool { return c.gateway.count(name, 0).called }
	}
	path := filepath.Join(c.workspace, name)
	must(c.t, os.RemoveAll(path))
	return "touch " + name + "; ", func() bool {
		_, err := os.Stat(path)
		return err == nil
	}
}

// gate returns a piece of script that waits until it is opened.
func (c cues) gate(name string) (text string, open func()) {
	if c.program != "" {
		text, name := c.hold()
		return text, func() { c.gateway.Release(name) }
	}
	return "until rm " + name + " 2>/dev/null; do sleep 0.02; done; ", func() {
		must(c.t, os.WriteFile(filepath.Join(c.workspace, name), nil, 0o644))
	}
}
