// Package supervisor runs teams. It admits attempts, starts their sandboxes,
// holds them to their budgets and deadlines, and keeps their results.
//
// Teams live in memory under one lock, and every change to them is a txn, which
// queues its records for the store. No caller is answered, and no sandbox is
// started, before those records are on disk.
package supervisor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/persona"
	"navrad/internal/store"
	"navrad/internal/workspace"
	"navrad/internal/worktree"
	"navrad/sandbox"
	"navrad/token"
)

// Options are a Supervisor's parts. It closes none of them.
type Options struct {
	Config     *config.Config
	Store      *store.Store
	Key        *token.Key
	Driver     sandbox.Driver
	Models     *model.Catalog
	Personas   *persona.Core
	Workspaces *workspace.Set
	Trees      *worktree.Pool
	Log        *zap.Logger

	// Transient is for a daemon that lives for one job. It leaves the stored teams'
	// queued messages and runs for one that will stay, and its own teams end with it.
	Transient bool
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	opts Options
	busy sync.WaitGroup // one for each started attempt, and each run

	litter        chan struct{} // wakes the collector
	stopCollector func()

	mu         sync.Mutex // guards the fields below, and all that they lead to
	closing    bool
	lastTeam   int
	lastMember int
	lastRun    int
	teams      map[string]*team    // by public ID
	runs       map[string]*run     // by public ID
	accounts   map[string]*account // by lead token ID
	tokens     map[string]*attempt // by the ID of a token that is alive
	drafts     map[string]*draft   // by patch ID
	draftFreed beacon
	uprooted   []string // trees for the collector to remove
	admission
	reserving []*modelCall // waiting for tokens, oldest first
}

// New takes over the teams in the store, after removing the sandboxes that an
// earlier daemon left.
func New(ctx context.Context, opts Options) (*Supervisor, error) {
	s := &Supervisor{
		opts:          opts,
		teams:         map[string]*team{},
		runs:          map[string]*run{},
		accounts:      map[string]*account{},
		tokens:        map[string]*attempt{},
		drafts:        map[string]*draft{},
		litter:        make(chan struct{}, 1),
		stopCollector: func() {},
	}
	removed, err := opts.Driver.Reap(ctx)
	if err != nil {
		return nil, fmt.Errorf("remove leftover sandboxes: %w", err)
	} else if removed > 0 {
		opts.Log.Warn("removed sandboxes that an earlier daemon left", zap.Int("count", removed))
	}
	if err := s.restore(ctx); err != nil {
		s.Close()
		return nil, err
	}
	var collector sync.WaitGroup
	open, cancel := context.WithCancel(context.Background())
	collector.Go(func() { s.collect(open) })
	s.stopCollector = func() { cancel(); collector.Wait() }
	return s, nil
}

// Close stops every running attempt and returns when their sandboxes are gone.
// Root teams stay open, and their runs and queued messages wait for the next start.
func (s *Supervisor) Close() {
	s.apply(func(tx *txn) {
		tx.closing = true
		for _, t := range tx.teams {
			t.disarm()
			t.run.stop(errClosing)
			for _, m := range t.staff() {
				for _, a := range slices.Clone(m.attempts) {
					if a.state() != queued || a.Job != "" {
						tx.stop(a, failure(reasonShutdown, "navrad was stopped"+a.remedy()))
					}
				}
			}
			t.changed.flash()
		}
	})
	s.busy.Wait()
	s.stopCollector()
}

func (s *Supervisor) grace() time.Duration {
	return seconds(s.opts.Config.Server.ShutdownGraceSecs)
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
