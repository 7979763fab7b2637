package sandboxes

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"navrad/sandbox"
)

// A sandbox cannot be given a workspace once it has started. So for work that runs commands, half
// of the spares are made from a Template, which describes the latest such work.

// Template says how to make a spare that has a workspace.
type Template struct {
	// Key is the same for all the work that may be given such a spare.
	Key string

	// Version differs whenever Copy would give other files.
	Version string

	// Until is when the spares go, unless more such work has come.
	Until time.Time

	// Spec has no token, no stdin and no workspace. Its Env is not nil.
	Spec sandbox.Spec

	// Copy makes the workspace of one spare. If that is later taken away, it calls lost.
	Copy func(ctx context.Context, lost func()) (Workspace, error)
}

// Workspace is that of a spare.
type Workspace interface {
	// Apply adds it to spec.
	Apply(spec *sandbox.Spec)

	// Discard removes it. The pool calls that unless a lease has taken the spare.
	Discard()
}

// furnish makes a workspace, and returns the spec of a spare that has it.
func (t *Template) furnish(ctx context.Context, lost func()) (sandbox.Spec, Workspace, error) {
	spec := t.Spec
	spec.Env = maps.Clone(spec.Env)
	workspace, err := t.Copy(ctx, lost)
	if err != nil {
		return spec, nil, err
	}
	workspace.Apply(&spec)
	return spec, workspace, nil
}

func (t *Template) same(other *Template) bool {
	return t == other || t != nil && other != nil && t.Key == other.Key && t.Version == other.Version
}

// Expect has the pool make spares from t, in place of any earlier Template. It does no I/O.
func (l *Lease) Expect(t Template) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.config != p.config || p.config.Spares < 2 {
		return
	}
	p.template, p.taker = &t, ""
	p.putOffFill()
}

// TakeSpare makes l the lease of a ready spare whose Template has key, and whose workspace suits. That changes
// l's ID, and makes the workspace the caller's. It returns nil if there is no such spare. It does no I/O,
// and nor may suits.
func (l *Lease) TakeSpare(key string, until time.Time, suits func(Workspace) bool) Workspace {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.spares, func(s *spare) bool {
		return s.workspace != nil && s.template.Key == key && s.serves(p.config, until) && suits(s.workspace)
	})
	// A spare that is making room for l still has l's place.
	if at < 0 || l.config != p.config || l.spare != nil {
		return nil
	}
	delete(p.leased, l.id)
	p.handOver(p.spares[at], l)
	p.leased[l.id] = true
	p.taker = l.id
	return l.spare.workspace
}

// WarmAs reports whether the lease has a spare to Feed that was started just as spec says.
func (l *Lease) WarmAs(spec sandbox.Spec) bool {
	return l.Warm() && reflect.DeepEqual(l.spare.spec, spec)
}
