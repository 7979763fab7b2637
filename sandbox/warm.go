package sandbox

import "context"

// Warmer is a Driver that can start a sandbox before its work is known.
type Warmer interface {
	// Warm is Start for a Spec with no Stdin, whose agent waits for Feed. Until then
	// the host may replace what is in its Workspace, and in the HostObjectsDir of that.
	Warm(ctx context.Context, spec Spec) (Standby, error)
}

// Standby is a Sandbox whose agent has yet to be given its stdin.
type Standby interface {
	Sandbox

	// Stale blocks until the sandbox is of no use, because its agent has exited or
	// its image has been replaced, and says which. Or else it returns ctx's error.
	Stale(ctx context.Context) error

	// Feed gives the agent its stdin. Call it once. After an error the agent has
	// none of it.
	Feed(ctx context.Context, stdin []byte) error
}

// Verifier is a Standby that can tell at once what Stale would find only in time.
type Verifier interface {
	// Verify returns an error unless a new sandbox would get the same image, and the same folders of the host.
	Verify(ctx context.Context) error
}
