package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"navrad/ifc"
	"navrad/internal/test/poll"
	"navrad/internal/workspace/treetest"
)

const mib = 1 << 20

func filling(mibs int) string { return strings.Repeat("x", mibs*mib) }

// onSmallDisk is setUp on a file system of 64 MiB and 4,000 files.
func onSmallDisk(t *testing.T, source files, opts Options) *fixture {
	opts.Dir = t.TempDir()
	if err := syscall.Mount("tmpfs", opts.Dir, "tmpfs", 0, "size=64m,nr_inodes=4000"); err != nil {
		t.Skip("it takes root to mount a small file system: ", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(opts.Dir, syscall.MNT_DETACH)) })
	pool, err := Open(opts)
	check(t, err)
	return &fixture{TB: t, Pool: pool, src: source.Make(t)}
}

// watched returns a new tree under watch, and a function that ends the watch and returns its verdict.
func (f *fixture) watched(unlinked Unlinked) (tree *Tree, end func() error) {
	tree = f.tree()
	ctx, stop := context.WithCancel(f.Context())
	verdict := make(chan error, 1)
	go func() { verdict <- tree.WatchSize(ctx, unlinked) }()
	f.await(tree, func(watch) bool { return true })
	awaitNextTick(time.Now().UnixNano())
	return tree, func() error {
		stop()
		return <-verdict
	}
}

func (f *fixture) await(tree *Tree, holds func(watch) bool) {
	f.Helper()
	if !poll.Until(poll.Patience, func() bool {
		for _, w := range f.watchList() {
			if w.tree == tree && holds(w) {
				return true
			}
		}
		return false
	}) {
		f.Fatal("gave up waiting for a watch")
	}
}

func TestOnlyTheWriterThatTakesTheRoomIsStopped(t *testing.T) {
	manyFiles := files{}
	for i := range 3850 {
		manyFiles[fmt.Sprint("many/", i)] = ""
	}
	for name, c := range map[string]struct {
		opts    Options
		written files
	}{
		"free room":   {Options{MinFree: 16 * mib}, files{"big": filling(50)}},
		"free inodes": {Options{MinFree: 16 * mib}, manyFiles},
		"total":       {Options{TotalBytes: 20 * mib}, files{"big": filling(20)}},
	} {
		t.Run(name, func(t *testing.T) {
			f := onSmallDisk(t, files{"a": "a\n"}, c.opts)
			quiet, endQuiet := f.watched(nil)
			files{"work": filling(3)}.Write(t, quiet.Dir())
			hog, endHog := f.watched(nil)
			files{"a": "edited\n"}.Write(t, hog.Dir())
			c.written.Write(t, hog.Dir())

			f.await(hog, watch.isStopped)
			treetest.Equal(t, "the other's verdict", endQuiet(), nil)
			if err := endHog(); !errors.Is(err, ErrTooLarge) || !errors.Is(err, ErrNoRoom) {
				t.Errorf("got %v", err)
			}
			_, err := hog.Trim(t.Context())
			check(t, err)
			treetest.Equal(t, "room is missing", f.missingFor(t.Context(), 0) > 0, false)
			treetest.Equal(t, "its edit", treetest.Read(t, hog.Dir())["a"], "edited\n")
			treetest.Equal(t, "the other's work", changed(t, f.diff(quiet).Total), "work")
		})
	}
}

func TestCachesGoBeforeAnyWriter(t *testing.T) {
	f := onSmallDisk(t, files{"a": ""}, Options{MinFree: 16 * mib, MaxSpares: 1})
	f.install(f.tree(), f.layer("installed", nil))
	f.layer("unused", files{"data": filling(10)})
	files{"data": filling(10)}.Write(t, f.path(item(spares, "spare")))
	s := newSpare("spare", spareRecord{Since: time.Now()})
	f.spares.add(s)
	f.spares.finish(s, true)
	clear(f.pins)

	tree, end := f.watched(nil)
	files{"big": filling(40)}.Write(t, tree.Dir())
	check(t, end())
	for name, stays := range map[string]bool{
		item(spares, "spare"): false, item(layers, "unused"): false, item(layers, "installed"): true,
	} {
		_, err := os.Stat(f.path(name))
		treetest.Equal(t, name+" is gone", errors.Is(err, fs.ErrNotExist), !stays)
	}
}

func TestADiskThatOthersFilledStopsNobodyAndRefusesWhatIsNew(t *testing.T) {
	f := onSmallDisk(t, files{"a": ""}, Options{MinFree: 16 * mib})
	tree, end := f.watched(nil)
	base := f.snapshot(ifc.Public)
	files{"filler": filling(58)}.Write(t, f.dir)

	_, err := f.Create(t.Context(), "new", base, nil)
	fails(t, err, "too little room", "workspace.min_free")
	treetest.Equal(t, "crowded", poll.Until(poll.Patience, f.Crowded), true)
	_, err = tree.Write("small", "work")
	check(t, err)
	_, err = tree.Write("large", filling(3))
	fails(t, err, "too little room")
	check(t, f.AwaitRoomInDatabase(t.Context(), mib))
	fails(t, f.AwaitRoomInDatabase(t.Context(), 3*mib), "too little room")
	check(t, end())

	check(t, os.Remove(f.path("filler")))
	_, err = f.Create(t.Context(), "new", base, nil)
	check(t, err)
}

func TestUnlinkedFilesCountTowardsATreesSize(t *testing.T) {
	f := setUp(t, files{"a": ""}, Options{MaxBytes: mib})
	tree, end := f.watched(func(context.Context) (int64, bool) { return 2 * mib, true })
	f.await(tree, watch.isStopped)
	fails(t, end(), "too large", "2MiB in files that were deleted")
}

func TestWhoIsToBlame(t *testing.T) {
	const significant, little, much = 100, 1, 400
	stopped := errors.New("stopped")
	for name, c := range map[string]struct {
		all     []watch
		missing int64
		want    []watch
	}{
		"the one that grows, not the largest": {[]watch{{added: 9000}, {growth: 500}}, much, []watch{{growth: 500}}},
		"all that grow alike": {
			[]watch{{growth: 900}, {growth: 500}, {growth: 200}}, little, []watch{{growth: 900}, {growth: 500}}},
		"nobody else while room is coming back": {
			[]watch{{growth: 900, verdict: stopped}, {growth: 200, added: 200, hides: true}}, much, nil},
		"nobody who is idle, for a little": {[]watch{{added: 9000}, {hides: true}}, little, nil},
		"one that may hide files":          {[]watch{{added: 9000}, {hides: true}}, much, []watch{{hides: true}}},
		"failing that, the largest":        {[]watch{{added: 200}, {added: 900}}, much, []watch{{added: 900}}},
		"nobody who has written little":    {[]watch{{added: 99, growth: 99}}, much, nil},
		"nobody once there is room":        {[]watch{{growth: 900}}, 0, nil},
	} {
		treetest.Equal(t, name, fmt.Sprint(toBlame(c.all, c.missing, significant)), fmt.Sprint(c.want))
	}
}
