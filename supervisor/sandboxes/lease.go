package sandboxes

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"navrad/sandbox"
)

// Lease is the right to one sandbox, which the pool does not reap while it lasts. It
// gets its sandbox by Feed, Start or Adopt, and ends with Remove or Detach. ID,
// Isolation and Sandbox are safe for concurrent use; the rest are for one goroutine.
type Lease struct {
	pool   *Pool
	config *Config
	id     string // changes under the pool's lock
	spare  *spare // the one that it took, or one that is being removed to make room for it
	box    atomic.Pointer[sandbox.Sandbox]
}

// ID labels the sandbox. Store it before the sandbox gets work, for Pool.Reclaim.
func (l *Lease) ID() string {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.id
}

// Isolation is what the sandbox enforces.
func (l *Lease) Isolation() sandbox.Isolation { return l.config.Driver.Isolation() }

// Sandbox returns nil until there is one.
func (l *Lease) Sandbox() sandbox.Sandbox {
	if box := l.box.Load(); box != nil {
		return *box
	}
	return nil
}

// Warm reports whether the lease has a spare to Feed.
func (l *Lease) Warm() bool { return l.spare != nil && l.spare.id == l.id }

// Feed gives the spare its stdin. If it reports false, the spare is gone: call Start.
func (l *Lease) Feed(ctx context.Context, stdin []byte) bool {
	box := l.awaitSpare(ctx)
	if box == nil {
		return false
	}
	if err := box.Feed(ctx, stdin); err != nil {
		l.pool.remove(box)
		return false
	}
	l.box.Store(new(sandbox.Sandbox(box)))
	return true
}

// Start starts a new sandbox, with the lease's ID and limits. The sandbox ends by
// itself soon after until, even if the daemon is dead.
func (l *Lease) Start(ctx context.Context, spec sandbox.Spec, until time.Time) error {
	if unused := l.awaitSpare(ctx); unused != nil {
		l.pool.remove(unused)
	}
	defer l.pool.holdFill()()
	spec.Attempt = l.id
	spec.Limits = l.config.Limits
	spec.Lifetime = max(time.Until(until), 0) + l.pool.current().Grace + Slack
	box, err := l.config.Driver.Start(ctx, spec)
	if err != nil {
		return err
	}
	l.box.Store(&box)
	return nil
}

// awaitSpare returns the spare's sandbox, or nil once there is none or ctx has ended.
func (l *Lease) awaitSpare(ctx context.Context) sandbox.Standby {
	if l.spare == nil {
		return nil
	}
	select {
	case box := <-l.spare.handed:
		l.spare = nil
		return box
	case <-ctx.Done():
		return nil
	}
}

// Adopt finds a reclaimed sandbox. While the driver fails it tries again each second,
// for as long as wanted says. The error is sandbox.ErrGone, or else ctx's.
func (l *Lease) Adopt(ctx context.Context, wanted func() bool) error {
	for try := 0; ; try++ {
		tryCtx, cancel := context.WithTimeout(ctx, driverTimeout)
		box, err := l.config.Driver.Adopt(tryCtx, l.id)
		cancel()
		switch {
		case err == nil:
			l.box.Store(&box)
			return nil
		case errors.Is(err, sandbox.ErrGone):
			return err
		case try%60 == 0:
			l.pool.log.Warn("could not adopt a sandbox yet", zap.String("sandbox", l.id), zap.Error(err))
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
		if !wanted() {
			return sandbox.ErrGone
		}
	}
}

// Stop stops the sandbox, if there is one, and returns what it wrote.
func (l *Lease) Stop() (sandbox.Exit, error) {
	box := l.Sandbox()
	if box == nil {
		return sandbox.Exit{}, nil
	}
	grace := l.pool.current().Grace
	ctx, cancel := context.WithTimeout(context.Background(), grace+driverTimeout)
	defer cancel()
	if err := box.Stop(ctx, grace); err != nil {
		return sandbox.Exit{}, err
	}
	return box.Wait(ctx)
}

// Remove removes the sandbox, now or failing that by a later Reap, and ends the lease.
func (l *Lease) Remove() {
	if box := l.Sandbox(); box != nil {
		l.pool.remove(box)
	}
	l.end()
}

// HasEnded reports whether nothing of a sandbox is known to run, once its lease has ended.
// It is false for nil, since a start that was given up may yet land.
func HasEnded(box sandbox.Sandbox) bool {
	if box == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := box.Wait(ctx) // one that could not be removed has been detached
	return err == nil || errors.Is(err, sandbox.ErrGone)
}

// Detach leaves the sandbox to the next daemon, and ends the lease.
func (l *Lease) Detach() {
	if box := l.Sandbox(); box != nil {
		box.Detach()
	}
	l.end()
}

// end waits until a spare that was never fed is gone, so that it is counted while it exists.
func (l *Lease) end() {
	if unused := l.awaitSpare(context.Background()); unused != nil {
		l.pool.remove(unused)
	}
	l.pool.release(l.id)
}
