// Package sandboxes keeps track of the daemon's sandboxes. Whoever needs one takes a
// Lease from the Pool, which also keeps warm spares and removes every sandbox that no
// lease names. It knows nothing of attempts or tokens. It is a part of the supervisor,
// and is not for embedding.
package sandboxes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"navrad/sandbox"
	"navrad/token"
)

const (
	// driverTimeout bounds a driver call that its caller cannot cancel.
	driverTimeout = time.Minute

	// Slack puts an agent's and a sandbox's own deadlines after the daemon's, so
	// that they act only if the daemon cannot.
	Slack = time.Second

	// The pause between two searches for leftover sandboxes doubles from the one to the other.
	minReapPause = 2 * time.Second
	maxReapPause = 5 * time.Minute
)

// Config is what a Pool makes sandboxes with. A lease keeps the driver and the limits
// that it was taken under.
type Config struct {
	Driver sandbox.Driver
	Limits sandbox.Limits
	Grace  time.Duration // for an agent to exit once it is asked to

	// The pool keeps up to Spares spares, as long as they and the leases are no more
	// than Max. It refuses no lease: to bound those is for its caller.
	Spares, Max int

	// A spare waits for ShelfLife at most, and can then still serve for MaxUse.
	ShelfLife, MaxUse time.Duration
}

// Pool is safe for concurrent use. With its lock held it calls only Driver.Isolation, so
// its methods that do no I/O may be called under another lock.
type Pool struct {
	ctx        context.Context // ends when the daemon stops
	log        *zap.Logger
	ready      prometheus.Gauge // spares that have started
	goroutines sync.WaitGroup
	refill     chan struct{} // wakes keepFull

	mu       sync.Mutex // guards the fields below, and those of spares
	config   *Config
	leased   map[string]bool // by sandbox ID
	spares   []*spare        // oldest first
	nextFill time.Time
	failures int // of spares, in a row
	starting int // sandboxes that leases are waiting for

	template *Template // nil while all spares are to be plain
	taker    string    // a lease that took one of its spares, and may be about to bring a newer template
}

// New returns a pool that works until ctx ends.
func New(ctx context.Context, config Config, log *zap.Logger, ready prometheus.Gauge) *Pool {
	return &Pool{
		ctx: ctx, log: log, ready: ready, config: &config,
		refill: make(chan struct{}, 1), leased: map[string]bool{},
	}
}

// Start has the pool keep spares and reap from now on. Reclaim what is wanted first.
func (p *Pool) Start() {
	p.goroutines.Go(p.keepFull)
	p.goroutines.Go(p.keepReaping)
}

// Wait returns once the pool's context has ended and its spares are gone. Every lease
// must have ended first.
func (p *Pool) Wait() { p.goroutines.Wait() }

// Configure applies config to the leases to come, and replaces the spares.
func (p *Pool) Configure(config Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.config = &config
	p.template = nil
	p.wake()
}

func (p *Pool) current() *Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config
}

// Need is what must be known of a sandbox's work when it is leased.
type Need struct {
	Spare bool      // a plain spare would do: the work needs no workspace or image, only its stdin
	Until time.Time // how long it may last
}

// Lease reserves a sandbox that has served nobody else. It does no I/O.
func (p *Pool) Lease(need Need) *Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &Lease{pool: p, config: p.config, id: token.NewID()}
	suitable := slices.IndexFunc(p.spares, func(s *spare) bool {
		return need.Spare && s.template == nil && s.serves(p.config, need.Until)
	})
	switch n := len(p.spares); {
	case suitable >= 0:
		p.handOver(p.spares[suitable], l)
	case n > 0 && len(p.leased)+n >= p.config.Max: // the newest makes room
		l.spare = p.spares[n-1]
		l.spare.dismiss()
		p.dropSpare(l.spare)
	}
	p.leased[l.id] = true
	return l
}

// handOver gives l a spare, and its ID. It needs the lock.
func (p *Pool) handOver(s *spare, l *Lease) {
	l.spare, l.id = s, s.id
	s.leased = true
	s.dismiss()
	p.dropSpare(s)
}

// Reclaim leases the sandbox that an earlier daemon started under id, for Lease.Adopt
// to find. It does no I/O.
func (p *Pool) Reclaim(id string) *Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leased[id] = true
	return &Lease{pool: p, config: p.config, id: id}
}

func (p *Pool) release(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.leased, id)
	if len(p.spares) < p.config.Spares {
		p.wake() // there may be room now
	}
}

// holdFill keeps spares from slowing a start that some work is waiting for, until done is called.
func (p *Pool) holdFill() (done func()) {
	count := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.starting += n
	}
	count(1)
	return func() {
		count(-1)
		p.wake()
	}
}

// Reap removes the daemon's sandboxes that are neither leased nor spare.
func (p *Pool) Reap(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*driverTimeout)
	defer cancel()
	removed, err := p.current().Driver.Reap(ctx, p.wants)
	if removed > 0 {
		p.log.Warn("removed sandboxes that no attempt wants", zap.Int("count", removed))
	}
	return err
}

func (p *Pool) wants(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leased[id] || slices.ContainsFunc(p.spares, func(s *spare) bool { return s.id == id })
}

// keepReaping reaps at growing intervals. A sandbox that the last daemon asked for can
// appear after this one has started, and a removal can fail.
func (p *Pool) keepReaping() {
	for pause := minReapPause; ; pause = min(2*pause, maxReapPause) {
		select {
		case <-time.After(pause):
		case <-p.ctx.Done():
			return
		}
		if err := p.Reap(p.ctx); err != nil && p.ctx.Err() == nil {
			p.log.Warn("could not look for leftover sandboxes", zap.Error(err))
		}
	}
}

// remove leaves to keepReaping what it cannot remove now.
func (p *Pool) remove(box sandbox.Sandbox) {
	ctx, cancel := context.WithTimeout(context.Background(), driverTimeout)
	defer cancel()
	if err := box.Remove(ctx); err != nil {
		box.Detach()
		p.log.Error("could not remove a sandbox yet", zap.String("sandbox", box.ID()), zap.Error(err))
	}
}
