// Package worktree gives each teammate that changes code a private copy of a
// workspace, and turns what it did there into a patch. It runs no program.
//
// A Snapshot is the workspace at one moment, kept where no teammate can reach
// it. A Tree is made from one, and compared with it. A tree is hostile and may
// change at any moment, so every access to it goes through package nofollow.
package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"navrad/internal/workspace/nofollow"
)

// ErrTooLarge is the cause of an error for a workspace that is past its bounds.
var ErrTooLarge = errors.New("the workspace is too large")

const (
	defaultMaxBytes = 4 << 30
	defaultMaxFiles = 500_000

	defaultLayerBytes = 20 << 30

	// pinGrace is how long a caller has to record a new tree or snapshot before Collect may take it.
	pinGrace = time.Minute

	// The folders of a pool. An item is made in scratch and moved into place, and
	// moved back to be removed, so what is in the others is whole.
	snapshots = "snapshots"
	trees     = "trees"
	layers    = "layers"
	spares    = "spares"
	scratch   = "scratch"
)

// Options configures a Pool.
type Options struct {
	Dir      string // the pool's own folder, which no workspace may show
	MaxBytes int64  // in one tree, apart from its base commit; 0 is 4 GiB
	MaxFiles int    // folders count too; 0 is 500,000
	Owner    *Owner // nil is the process's own user

	LayerBytes int64 // of all layers together; 0 is 20 GiB

	TotalBytes int64 // of all that the pool holds; 0 is no bound
	MinFree    int64 // is left free on Dir's file system, or a quarter of it if that is less

	// ShareObjects has a large tree's repository borrow its base commit from the snapshot.
	// Git there then needs sandbox.ObjectsDir.
	ShareObjects bool

	// MaxSpares is how many used trees are kept for their files. See Tree.Recycle.
	MaxSpares int
}

// Owner is who must own a tree's files, when the daemon is root and the sandbox is not.
type Owner struct{ UID, GID int }

// Pool keeps snapshots and trees. It is safe for concurrent use, by one process.
type Pool struct {
	dir          string
	bound        size
	owner        atomic.Pointer[Owner]
	shareObjects bool
	spares       spareList
	walks        walkPlans

	layerBytes int64
	room       room

	large, huge chan struct{} // the turns that are taken: see takeTurn

	blaming   sync.Mutex // held by stopWriters, and guards nextBlame
	nextBlame time.Time

	mu      sync.Mutex      // guards the maps, whose keys are paths in dir
	ahead   map[*Ahead]bool // those that are unclaimed
	watches map[string]*watch
	busy    map[string]chan struct{} // closed when the item is unlocked
	pins    map[string]pinState
	sizes   map[string]measurement
}

// pinState keeps an item from Collect.
type pinState struct {
	users int
	until time.Time
}

// Open returns the pool in opts.Dir, which it makes if need be.
func Open(opts Options) (*Pool, error) {
	if !filepath.IsAbs(opts.Dir) || opts.MaxBytes < 0 || opts.MaxFiles < 0 {
		return nil, errors.New("private workspaces need an absolute folder, and bounds that are not negative")
	}
	for _, kind := range []string{snapshots, trees, layers, spares, scratch} {
		if err := os.MkdirAll(filepath.Join(opts.Dir, kind), 0o700); err != nil {
			return nil, err
		}
	}
	dir, err := filepath.EvalSymlinks(opts.Dir)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		dir: dir, bound: size{cmp.Or(opts.MaxBytes, defaultMaxBytes), cmp.Or(opts.MaxFiles, defaultMaxFiles)},
		busy: map[string]chan struct{}{}, pins: map[string]pinState{}, sizes: map[string]measurement{},
		shareObjects: opts.ShareObjects, spares: spareList{max: opts.MaxSpares},
		room: room{minFree: opts.MinFree, maxTotal: opts.TotalBytes}, watches: map[string]*watch{},
		large: make(chan struct{}, largeAtOnce), huge: make(chan struct{}, 1), ahead: map[*Ahead]bool{},
	}
	p.layerBytes = cmp.Or(opts.LayerBytes, defaultLayerBytes)
	p.SetOwner(opts.Owner)
	p.loadSpares()
	return p, nil
}

// SetOwner changes who owns the files that are made from now on.
func (p *Pool) SetOwner(owner *Owner) { p.owner.Store(owner) }

// item returns the path in the pool of a tree or a snapshot. Any id is one name.
func item(kind, id string) string { return kind + "/_" + url.QueryEscape(id) }

func (p *Pool) path(elems ...string) string { return filepath.Join(p.dir, filepath.Join(elems...)) }

// lock waits until no one else is working on an item. The caller calls end.
func (p *Pool) lock(ctx context.Context, item string) (end func(), err error) {
	mine := make(chan struct{})
	for ctx.Err() == nil {
		p.mu.Lock()
		theirs, taken := p.busy[item]
		if !taken {
			p.busy[item] = mine
		}
		p.mu.Unlock()
		if !taken {
			return func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.busy, item)
				close(mine)
			}, nil
		}
		select {
		case <-theirs:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// pin keeps an item from Collect until done is called, and for a while after.
func (p *Pool) pin(item string, after time.Duration) (done func()) {
	count := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pins[item] = pinState{p.pins[item].users + n, time.Now().Add(after)}
	}
	count(1)
	return func() { count(-1) }
}

func (l pinState) expired() bool { return l.users == 0 && !time.Now().Before(l.until) }

func (p *Pool) isPinned(item string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.pins[item].expired()
}

// inScratch calls use with a free path, and removes whatever it leaves there.
func (p *Pool) inScratch(use func(path string) error) error {
	name := scratch + "/" + rand.Text()
	defer p.pin(name, 0)()
	err := use(p.path(name))
	if stuck := p.removeAll(name); stuck != nil {
		return errors.Join(err, stuck)
	}
	return err
}

func (p *Pool) removeAll(name string) error {
	dir, err := nofollow.Open(p.dir)
	if err == nil {
		defer dir.Close()
		err = dir.RemoveAll(name)
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", p.path(name), err)
	}
	return nil
}

// build makes an item whole or not at all. The caller has locked it.
func (p *Pool) build(item string, fill func(dir string) error) error {
	return p.inScratch(func(dir string) error {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.Rename(dir, p.path(item))
	})
}

// discard removes an item, if it is there and not to be kept.
func (p *Pool) discard(ctx context.Context, item string, keep func(item string) bool) error {
	defer p.roomIsBack(item)
	return p.inScratch(func(trash string) error {
		end, err := p.lock(ctx, item)
		if err != nil {
			return err
		}
		defer end()
		if keep(item) {
			return nil
		}
		p.storeSize(item, measurement{})
		if err := os.Rename(p.path(item), trash); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// Remove removes a tree, whatever the permissions in it. That it is gone already is no error.
func (p *Pool) Remove(id string) error {
	return p.discard(context.Background(), item(trees, id), never)
}

func never(string) bool { return false }

// Collect removes every tree and snapshot but those named, those that remaining
// trees were made from, and those that a call is using or returned in the last
// minute, since the caller may not have recorded them yet.
func (p *Pool) Collect(ctx context.Context, keepTrees, keepSnapshots []string) error {
	treesErr := p.removeUnkept(ctx, trees, keepTrees)
	left, err := os.ReadDir(p.path(trees))
	if err != nil {
		return err
	}
	keepSnapshots = slices.Clone(keepSnapshots)
	for _, tree := range left {
		id, err := os.ReadFile(p.path(trees, tree.Name(), baseFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		keepSnapshots = append(keepSnapshots, string(id))
	}
	err = errors.Join(treesErr, p.removeUnkept(ctx, snapshots, keepSnapshots),
		p.removeUnkept(ctx, spares, p.spares.ids()), p.removeUnkept(ctx, scratch, nil))
	err = errors.Join(err, p.CollectLayers(ctx))

	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.pins, func(_ string, l pinState) bool { return l.expired() })
	return err
}

func (p *Pool) removeUnkept(ctx context.Context, kind string, keep []string) error {
	kept := map[string]bool{}
	for _, id := range keep {
		kept[item(kind, id)] = true
	}
	entries, err := os.ReadDir(p.path(kind))
	for _, e := range entries {
		if name := kind + "/" + e.Name(); !kept[name] && !p.isPinned(name) && ctx.Err() == nil {
			err = errors.Join(err, p.discard(ctx, name, p.isPinned))
		}
	}
	return cmp.Or(ctx.Err(), err)
}
