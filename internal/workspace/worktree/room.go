package worktree

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"navrad/internal/workspace/nofollow"
)

// ErrNoRoom is the cause of an error for something that all workspaces together have no room for.
var ErrNoRoom = errors.New("the state disk has too little room")

const (
	// keptInodes is how many inodes are kept free, or a twentieth if that is less.
	keptInodes = 10_000

	// countTTL is how long a count of the pool is relied on while it shows room.
	countTTL = 5 * time.Minute

	// roomPatience is how long something new waits for room that nobody is known to be giving back.
	roomPatience = 5 * time.Second
)

// room is what a pool knows of the space that all its items take.
type room struct {
	minFree, maxTotal int64 // 0 is no bound

	promised atomic.Int64 // to items that are being made
	shedding sync.Mutex   // held while caches are removed

	counting sync.Mutex // held during a count
	counted  atomic.Pointer[count]

	onCrowded atomic.Pointer[func()]
	crowdedAt atomic.Int64 // when room was last missing with no cache left and no writer to stop
}

// count is what a pool took on its disk at some time.
type count struct {
	bytes    int64
	diskUsed int64 // by anyone, at that time
	at       time.Time
	took     time.Duration
}

// disk is the state of a pool's file system.
type disk struct {
	total, used, free  int64
	inodes, freeInodes int64 // zero if it has no fixed number
}

// disk returns the zero value if the file system does not answer, and nothing is then found missing.
func (p *Pool) disk() disk {
	var s unix.Statfs_t
	if err := unix.Statfs(p.dir, &s); err != nil {
		return disk{}
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(s.Bsize)) }
	return disk{bytes(s.Blocks), bytes(s.Blocks - s.Bfree), bytes(s.Bavail), int64(s.Files), int64(s.Ffree)}
}

// keptFree is how much of a disk is left to the database.
func (r *room) keptFree(d disk) int64 { return min(r.minFree, d.total/4) }

// significant is the least growth for which a writer is blamed when room is missing.
func (r *room) significant(d disk) int64 {
	least := int64(math.MaxInt64)
	for _, bound := range []int64{r.keptFree(d), r.maxTotal} {
		if bound > 0 {
			least = min(least, bound)
		}
	}
	return least / 8
}

// missing returns how many bytes must be freed, or if it is negative how many more can be written.
// All that the disk has gained since the latest count is taken to be the pool's.
func (r *room) missing(d disk) int64 {
	return max(r.missingOnDisk(d), r.pastTotal(d))
}

const plenty = -1 << 60

func (r *room) missingOnDisk(d disk) int64 {
	kept := r.keptFree(d)
	if kept == 0 {
		return plenty
	}
	missing := kept - d.free
	if inodes := min(keptInodes, d.inodes/20); d.freeInodes < inodes {
		missing = max(missing, kept/inodes*(inodes-d.freeInodes)) // the same share of what is kept free
	}
	return missing
}

func (r *room) pastTotal(d disk) int64 {
	if r.maxTotal == 0 {
		return plenty
	}
	taken := d.used
	if c := r.counted.Load(); c != nil {
		taken = min(taken, c.bytes+d.used-c.diskUsed)
	}
	return taken - r.maxTotal
}

// missingFor is missing once more bytes have been written. Before it answers that the pool is
// past its total, it counts the pool, since the disk's gain may have been another program's.
func (p *Pool) missingFor(ctx context.Context, more int64) int64 {
	d := p.disk()
	onDisk := p.room.missingOnDisk(d) + more
	if onDisk > 0 || p.room.pastTotal(d)+more <= 0 || !p.recount(ctx, 0) {
		return onDisk
	}
	return p.room.missing(p.disk()) + more
}

// recount counts the pool unless the latest count is younger than maxAge, or than five times as long as it took.
// It reports false if another count is under way, or ctx has ended.
func (p *Pool) recount(ctx context.Context, maxAge time.Duration) bool {
	if !p.room.counting.TryLock() {
		return false
	}
	defer p.room.counting.Unlock()
	if last := p.room.counted.Load(); last != nil && time.Since(last.at) < max(maxAge, 5*last.took) {
		return true
	}
	began, used := time.Now(), p.disk().used
	bytes := p.count(ctx)
	if ctx.Err() != nil {
		return false
	}
	p.room.counted.Store(&count{bytes: bytes, diskUsed: used, at: time.Now(), took: time.Since(began)})
	return true
}

// count returns what the pool takes on its disk, with the unlinked files that were last seen.
func (p *Pool) count(ctx context.Context) (bytes int64) {
	const large = 1 << 20 // snapshots share such files, by hard links
	seen := map[nofollow.ID]bool{}
	add := func(n node) error {
		if !seen[n.info.ID] {
			bytes += n.info.Allocated
		}
		if n.info.Allocated >= large {
			seen[n.info.ID] = true
		}
		return nil
	}
	for _, kind := range []string{snapshots, trees, layers, spares} {
		items, _ := os.ReadDir(p.path(kind)) // what cannot be read is left to the bound on free room
		for _, each := range items {
			p.walkItem(ctx, kind+"/"+each.Name(), add)
		}
	}
	for _, w := range p.watchList() {
		bytes += w.unlinked
	}
	return bytes
}

func (p *Pool) walkItem(ctx context.Context, item string, see func(node) error) {
	if isWithin(item, trees) { // a walk opens closed folders for a while, so two must not overlap
		end, err := p.lock(ctx, item)
		if err != nil {
			return
		}
		defer end()
	}
	dir, err := nofollow.Open(p.path(item))
	if err != nil {
		return // it has been removed
	}
	defer dir.Close()
	_ = walk(ctx, dir, ".", 0, see) // it fails only with ctx
}

// MakeRoom frees room if some is missing. It removes spares, each Ahead and unused layers, and
// if that is not enough, it stops the writers that are to blame: see Tree.WatchSize.
func (p *Pool) MakeRoom(ctx context.Context) {
	// What other programs have freed since the latest count hides as much of the pool's growth.
	if p.makeRoom(ctx, 0) <= 0 && p.room.maxTotal > 0 && p.disk().used > p.room.maxTotal {
		p.recount(ctx, countTTL)
	}
}

// makeRoom returns what is still missing, if more bytes are to be written.
func (p *Pool) makeRoom(ctx context.Context, more int64) (missing int64) {
	missing = p.shedCaches(ctx, func() int64 { return p.missingFor(ctx, more) })
	if missing <= 0 {
		return missing
	}
	// Nobody is stopped for the sake of something new.
	if missing > more {
		p.stopWriters(ctx)
	}
	if !p.awaitsRoomBack() {
		p.noteCrowded()
	}
	return missing
}

// shedCaches removes what can be made again, the oldest first, and returns what is still missing.
func (p *Pool) shedCaches(ctx context.Context, missing func() int64) int64 {
	if bytes := missing(); bytes <= 0 {
		return bytes
	}
	p.room.shedding.Lock()
	defer p.room.shedding.Unlock()
	for missing() > 0 {
		s := p.spares.takeOldest()
		if s == nil && p.shedAhead() {
			continue
		}
		if s == nil {
			p.shedLayers(ctx, missing)
			break
		}
		_ = p.discard(context.Background(), item(spares, s.id), never) // or Collect takes it
	}
	return missing()
}

// OnCrowded has wake called, which must not block, whenever Crowded becomes true.
func (p *Pool) OnCrowded(wake func()) { p.room.onCrowded.Store(&wake) }

// Crowded reports whether room was missing just now, with no cache left to remove and no writer
// to stop. Only the removal of idle trees can then help.
func (p *Pool) Crowded() bool {
	return time.Since(time.Unix(0, p.room.crowdedAt.Load())) < roomPatience
}

func (p *Pool) noteCrowded() {
	if p.Crowded() {
		return
	}
	p.room.crowdedAt.Store(time.Now().UnixNano())
	if wake := p.room.onCrowded.Load(); wake != nil {
		(*wake)()
	}
}

// claimRoom waits until there is room for a new item, and keeps others from counting on it until done is called.
// The caller has locked no item that exists.
func (p *Pool) claimRoom(ctx context.Context, bytes int64) (done func(), err error) {
	release := func() { p.room.promised.Add(-bytes) }
	for began := time.Now(); ; {
		more := p.room.promised.Add(bytes)
		missing := p.missingFor(ctx, more)
		if missing <= 0 {
			return release, nil
		}
		release()
		// What others were promised is counted twice as they write it, so wait for them to finish.
		othersBuild := more > bytes && time.Since(began) < time.Minute
		if !othersBuild && p.makeRoom(ctx, bytes) > 0 && time.Since(began) > roomPatience && !p.awaitsRoomBack() {
			return nil, p.noRoom(missing)
		}
		select {
		case <-time.After(shortestPause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// AwaitRoomInDatabase returns an error that wraps ErrNoRoom if storing so many bytes would fill the disk,
// which would then stop every other write. It first waits for any room that is about to be freed.
func (p *Pool) AwaitRoomInDatabase(ctx context.Context, bytes int64) error {
	const copies = 3                     // in the log, in the database, and room to spare
	if bytes <= p.keptOfWork(p.disk()) { // that much can wait in memory, if even the room kept free has gone
		return nil
	}
	for began := time.Now(); ; {
		missing := p.shedCaches(ctx, func() int64 { return bytes*copies - p.disk().free })
		if missing <= 0 {
			return nil
		}
		if time.Since(began) > roomPatience && !p.awaitsRoomBack() {
			return p.noRoom(missing)
		}
		select {
		case <-time.After(shortestPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Pool) noRoom(missing int64) error {
	return fmt.Errorf("%w: %s more is needed to stay within workspace.min_free and workspace.max_total_size; "+
		"the operator can free some, or remove the workspaces that are kept for incomplete patches in %s",
		ErrNoRoom, units.BytesSize(float64(missing)), p.path(trees))
}
