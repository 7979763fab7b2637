// Package supervisor runs teams. It admits attempts, starts their sandboxes,
// holds them to their budgets and deadlines, and keeps their results.
//
// An attempt is one teammate at one task. Its states are in attempt.go. It is admitted in
// admission.go and start.go, and lifecycle.go takes it through the other stages: prepare
// (prepare.go), run, capture, check (check.go), merge (merging.go) and end. While it runs, each
// of its requests to a model is a modelCall (modelcall.go). The packages below this one are the
// parts that those use; none of them imports this one.
//
// Teams live in memory under one lock, and every change to them is a txn, which
// queues its records for the store. No caller is answered, and no sandbox is
// started, before those records are on disk.
//
// It is not for embedding, and its names may change in any release: use package navrad.
package supervisor

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/config/persona"
	"navrad/internal/egress"
	"navrad/internal/metrics"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/internal/workspace"
	"navrad/internal/workspace/worktree"
	"navrad/sandbox"
	"navrad/supervisor/admission"
	"navrad/supervisor/budget"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
	"navrad/supervisor/outage"
	"navrad/supervisor/runs"
	"navrad/supervisor/sandboxes"
	"navrad/supervisor/setup"
	"navrad/token"
)

// Options are a Supervisor's parts. It closes none of them.
type Options struct {
	Settings
	Store   *store.Store
	Key     *token.Key
	Trees   *worktree.Pool
	Uploads string        // a folder of its own
	Egress  *egress.Proxy // nil gives no command a way out
	Metrics *metrics.Set
	Log     *zap.Logger

	// Transient is for a daemon that lives for one job. Its teams end with it, and
	// it refuses a store that has others' work under way, unless it is to Drain:
	// to shut down every team that it finds.
	Transient, Drain bool
}

// Settings are the parts that can be replaced while a Supervisor runs. An attempt
// keeps the driver, the limits and the models that its sandbox started with.
type Settings struct {
	Config     *config.Config
	Driver     sandbox.Driver
	Models     *model.Catalog
	Personas   *persona.Core
	Workspaces *workspace.Set

	// Reconnecting is whether Driver only fills in until the configured one works.
	// The attempts that it cannot serve stay queued.
	Reconnecting bool
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	opts     Options
	settings atomic.Pointer[Settings]
	changes  *changes.Manager
	pool     *sandboxes.Pool
	setups   *setup.Runner
	checks   *checks.Runner

	startedAt time.Time

	lifetime    context.Context // ends at Close
	endLifetime context.CancelFunc
	busy        sync.WaitGroup // one for each started attempt, and each run
	background  sync.WaitGroup // the collector

	mu          sync.Mutex // guards the fields below, and all that they lead to
	closing     bool
	lastTeam    int
	lastMember  int
	lastRun     int
	teams       map[string]*team     // by public ID
	runs        map[string]*runs.Run // by public ID
	accounts    map[string]*account  // by lead token ID
	byToken     map[string]*attempt  // by the ID of a token that is alive
	revision    int                  // counts events
	eventLogged notifier
	reloaded    notifier
	admission   admission.Queue[*attempt]
	ledger      budget.Ledger
	servers     outage.Servers
	questions   []*question // that are open, oldest first
}

// New takes over the teams in the store, and the sandboxes of their attempts.
func New(ctx context.Context, opts Options) (*Supervisor, error) {
	s := &Supervisor{
		opts:      opts,
		startedAt: time.Now(),
		changes:   changes.NewManager(opts.Store, opts.Trees, opts.Log),
		teams:     map[string]*team{},
		runs:      map[string]*runs.Run{},
		accounts:  map[string]*account{},
		byToken:   map[string]*attempt{},
	}
	s.settings.Store(&opts.Settings)
	s.opts.Settings = Settings{} // so that nothing reads a stale one
	s.lifetime, s.endLifetime = context.WithCancel(context.Background())
	s.pool = sandboxes.New(s.lifetime, s.poolConfig(), opts.Log, opts.Metrics.Warm)
	s.setups = setup.NewRunner(s.pool, opts.Trees, opts.Egress, opts.Log)
	s.checks = checks.NewRunner(s.pool, opts.Trees, s.setups, opts.Log, checks.AtOnce())
	if err := s.restore(ctx); err != nil {
		s.endLifetime()
		return nil, err
	}
	opts.Metrics.WatchQueues(func() []model.Queue { return s.live().Models.Queues() })
	s.background.Go(func() { s.collector().Run(s.lifetime) })
	s.pool.Start()
	return s, nil
}

func (s *Supervisor) live() *Settings { return s.settings.Load() }

// untilClose returns a context that ends when the daemon stops, if ctx has not.
func (s *Supervisor) untilClose(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (s *Supervisor) poolConfig() sandboxes.Config {
	live := s.live()
	server, bounds := live.Config.Server, live.Config.Budget
	pool := sandboxes.Config{
		Driver: live.Driver, Limits: server.Limits(), Grace: seconds(server.ShutdownGraceSecs),
		Spares: server.WarmPool, Max: server.MaxSandboxes,
		ShelfLife: seconds(bounds.TimeoutSecs), MaxUse: seconds(bounds.Ceiling.TimeoutSecs),
	}
	if s.opts.Drain {
		pool.Spares = 0
	}
	return pool
}

// Reload applies new settings to all that starts from now on.
func (s *Supervisor) Reload(settings Settings) {
	s.apply(func(tx *txn) {
		tx.settings.Store(&settings)
		tx.admission.Recheck()
		tx.reloaded.notify()
		tx.pool.Configure(tx.poolConfig())
	})
	s.changes.Wake()
}

// Ping returns once the supervisor can take a turn, so not if it is stuck.
func (s *Supervisor) Ping() { s.awaitCurrentTxn() }

// awaitCurrentTxn returns once the txn that holds the lock, if any does, has finished.
func (s *Supervisor) awaitCurrentTxn() { s.apply(func(*txn) {}) }

// maxLastSweep is how long a daemon that is stopping spends on removing workspaces.
const maxLastSweep = 5 * time.Second

// Close leaves all work where it stands, for the next start to carry on: sandboxes
// keep running. Those that cannot outlive the daemon are stopped.
func (s *Supervisor) Close() {
	s.apply(func(tx *txn) {
		tx.closing = true
		for _, t := range tx.teams {
			t.stopTimer()
			t.run.Stop(ErrClosing)
			for _, m := range t.staff() {
				m.changed.notify()
				for _, a := range slices.Clone(m.attempts) {
					a.changed.notify()
					if t.Transient || a.inTry() && !a.try.Placement().Durable {
						tx.stop(a, ending.Failure(ending.Shutdown, "navrad was stopped"+a.retryHint()))
					}
				}
			}
			t.changed.notify()
		}
	})
	s.endLifetime()
	s.busy.Wait()
	s.background.Wait()
	s.pool.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), maxLastSweep)
	defer cancel()
	if s.opts.Transient { // there may be no next start to find what a removal missed
		ctx = context.Background()
		if err := s.pool.Reap(ctx); err != nil {
			s.opts.Log.Warn("could not look for leftover sandboxes", zap.Error(err))
		}
	}
	_ = s.collector().Sweep(ctx) // or the next start will
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
