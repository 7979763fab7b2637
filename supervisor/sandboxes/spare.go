package sandboxes

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"navrad/internal/protocol/assignment"
	"navrad/sandbox"
	"navrad/token"
)

const (
	// minShelfLife is the least time for which a spare is of use.
	minShelfLife = 10 * time.Minute

	// refillDelay keeps the start of a spare from slowing that of the work which
	// took the last one. After a failure it doubles, up to maxRefillDelay.
	refillDelay    = 50 * time.Millisecond
	maxRefillDelay = time.Minute
)

// spare is a sandbox that is started before anyone wants it, from before its start until it is
// leased or gone. It holds no token. A plain one holds no data, and any other only its workspace.
type spare struct {
	id       string
	config   *Config
	template *Template // nil for a plain one
	useBy    time.Time
	expires  time.Time

	// These are set once one that is not plain has started.
	workspace Workspace
	spec      sandbox.Spec

	dismiss context.CancelFunc // has it handed over if it is leased, and otherwise removed
	leased  bool
	retired bool
	handed  chan sandbox.Standby // closed with nothing in it, once nothing is left
}

// serves reports whether s can be leased for work under config that may last until then.
func (s *spare) serves(config *Config, until time.Time) bool {
	return !s.retired && s.config == config && s.expires.After(until)
}

func (p *Pool) wake() {
	select {
	case p.refill <- struct{}{}:
	default:
	}
}

func (p *Pool) keepFull() {
	for p.ctx.Err() == nil {
		var due <-chan time.Time
		if wait := p.fill(); wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-p.refill:
		case <-due:
		case <-p.ctx.Done():
		}
	}
}

// fill retires the spares that are not wanted, and starts those that the pool lacks.
// If it is too soon for that, it returns how long to wait.
func (p *Pool) fill() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	config := p.config
	if now.Before(p.nextFill) {
		return p.nextFill.Sub(now)
	}
	if p.template != nil && !now.Before(p.template.Until) {
		p.template = nil
	}
	plain, furnished := p.retireUnwanted()
	// A driver that cannot run commands has some other agent, which may not read stdin.
	driver, ok := config.Driver.(sandbox.Warmer)
	if !ok || !config.Driver.Isolation().Exec || p.starting > 0 {
		return 0
	}
	if p.leased[p.taker] {
		furnished = 0
	}
	for n := range min(plain+furnished, min(config.Spares, config.Max-len(p.leased))-len(p.spares)) {
		ctx, dismiss := context.WithCancel(p.ctx)
		s := &spare{
			id: token.NewID(), config: config, useBy: now.Add(max(config.ShelfLife, minShelfLife)),
			dismiss: dismiss, handed: make(chan sandbox.Standby, 1),
		}
		if n >= plain {
			s.template, s.useBy = p.template, p.template.Until
		}
		s.expires = s.useBy.Add(config.MaxUse)
		p.spares = append(p.spares, s)
		p.goroutines.Go(func() { p.runSpare(ctx, driver, s) })
	}
	return 0
}

// retireUnwanted retires the spares of an earlier Config or Template, and those that are too many. It returns
// how many are then lacking without a workspace, and with one. It needs the lock.
func (p *Pool) retireUnwanted() (plain, furnished int) {
	if p.template != nil {
		furnished = p.config.Spares / 2
	}
	plain = p.config.Spares - furnished
	for _, s := range p.spares {
		switch current := !s.retired && s.config == p.config; {
		case current && s.template == nil && plain > 0:
			plain--
		case current && s.template.same(p.template) && furnished > 0:
			furnished--
		default:
			s.retired = true
			s.dismiss()
		}
	}
	return plain, furnished
}

// runSpare starts s, and then either hands it to its lease or removes it.
func (p *Pool) runSpare(ctx context.Context, driver sandbox.Warmer, s *spare) {
	defer s.dismiss()
	box, workspace, err := p.startSpare(ctx, driver, s)
	if err == nil {
		err = p.standBy(ctx, box, s.useBy)
	}
	leased := p.endWait(s, err)
	// What its commands would see may have been replaced a moment ago.
	if verifier, ok := box.(sandbox.Verifier); ok && err == nil && leased && workspace != nil {
		err = verifier.Verify(p.ctx)
	}
	if err != nil && p.ctx.Err() == nil && !errors.Is(err, errNoWorkspace) {
		p.log.Warn("a warm sandbox was of no use", zap.Error(err))
	}
	if err == nil && leased {
		s.handed <- box
		close(s.handed)
		return
	}
	if box != nil {
		p.remove(box)
	}
	close(s.handed)
	if workspace != nil && !leased {
		workspace.Discard()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropSpare(s)
}

// errNoWorkspace is no fault, since the disk may just be short of room. Work that needs a copy will say what is wrong.
var errNoWorkspace = errors.New("its workspace could not be made")

// startSpare returns s's workspace, if it has been given one, even with an error.
func (p *Pool) startSpare(ctx context.Context, driver sandbox.Warmer, s *spare) (sandbox.Standby, Workspace, error) {
	spec := sandbox.Spec{Env: assignment.Standby()}
	var workspace Workspace
	if s.template != nil {
		var err error
		spec, workspace, err = s.template.furnish(ctx, func() { p.loseWorkspace(s) })
		if err != nil {
			return nil, nil, errNoWorkspace
		}
	}
	whole := spec
	whole.Attempt, whole.Limits = s.id, s.config.Limits
	whole.Lifetime = time.Until(s.expires) + s.config.Grace + Slack
	box, err := driver.Warm(p.ctx, whole)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.workspace, s.spec = workspace, spec
	}
	return box, workspace, err
}

// loseWorkspace retires s, and makes no more like it for now.
func (p *Pool) loseWorkspace(s *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.retired, p.template = true, nil
	s.dismiss()
}

// endWait keeps s from being leased from now on, and reports whether it has been. err is why it
// is of no use, if it is not. A Template whose spare has failed is not tried again.
func (p *Pool) endWait(s *spare, err error) (leased bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.retired = true
	switch {
	case err == nil:
		p.failures = 0
	case s.template == nil:
		p.failures++
	case s.template == p.template:
		p.template = nil
	}
	return s.leased
}

// standBy returns nil once ctx has ended or useBy has come, or else why box went stale first.
func (p *Pool) standBy(ctx context.Context, box sandbox.Standby, useBy time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, useBy)
	defer cancel()
	p.ready.Inc()
	defer p.ready.Dec()
	err := box.Stale(ctx)
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// dropSpare needs the lock.
func (p *Pool) dropSpare(s *spare) {
	p.spares = slices.DeleteFunc(p.spares, func(other *spare) bool { return other == s })
	p.putOffFill()
}

// putOffFill has the pool filled, though not at once. It needs the lock.
func (p *Pool) putOffFill() {
	p.nextFill = time.Now().Add(min(refillDelay<<min(p.failures, 16), maxRefillDelay))
	p.wake()
}
