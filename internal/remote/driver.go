package remote

import (
	"context"
	"errors"
	"net/http"
	"time"

	"navrad/sandbox"
)

// Options describe a Runtime, and the way back from its sandboxes.
type Options struct {
	Mode, Network string // for Isolation

	Gateway string // the daemon as seen from inside: http(s)://HOST:PORT
	CA      []byte // PEM that a sandbox trusts for an https Gateway; nil for its image's own

	// StartTimeout is how long a sandbox has to call home. Zero means two minutes.
	StartTimeout time.Duration

	// Advice holds, for a word of Isolation.Unenforced, the note that says why it
	// does not hold on this runtime, and the fix.
	Advice map[string]string

	// These bound what a sandbox can put in its Workspace. Zero means a generous default.
	WorkspaceBytes int64
	WorkspaceFiles int
}

// Driver is a sandbox.Driver, and the http.Handler for sandbox.TetherPath.
type Driver struct{ sandbox.Driver }

// New returns a driver whose Isolation claims nothing until Probe has run.
func New(Runtime, Options) *Driver { return &Driver{} }

// Probe runs a sandbox, and settles Isolation by what is seen in there.
func (d *Driver) Probe(context.Context, sandbox.Limits) error { return errors.ErrUnsupported }

func (d *Driver) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// Close detaches from every sandbox.
func (d *Driver) Close() error { return nil }
