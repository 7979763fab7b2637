package worktree

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"navrad/ifc"
	"navrad/internal/workspace/treetest"
	"navrad/sandbox"
)

func (f *fixture) madeAhead() *Ahead {
	f.Helper()
	a, err := f.CreateAhead(f.Context(), f.inFamily(), func() { f.Error("it was lost") })
	check(f, err)
	return a
}

func (f *fixture) isGone(a *Ahead) bool {
	_, err := f.Tree(a.ID)
	return errors.Is(err, fs.ErrNotExist)
}

func TestATreeThatWasMadeAheadBecomesWhatCreateWouldMakeInTheSameFolders(t *testing.T) {
	t.Parallel()
	for name, large := range map[string]string{"small": "", "borrowing": strings.Repeat("l", minSharedPack)} {
		t.Run(name, func(t *testing.T) {
			source := files{"poem": poem, "sly": "aaa", "gone/f": "g", "to-dir": "f", "same/f": "s", "large": large}
			f := setUp(t, source, Options{ShareObjects: true})
			since := time.Now().Add(-time.Second)
			a := f.madeAhead()
			mounted := map[string]fs.FileInfo{}
			for _, dir := range []string{a.Dir(), sandbox.HostObjectsDir(a.Dir())} {
				if open, err := os.Open(dir); err == nil { // so that no new folder can get its inode
					defer open.Close()
					mounted[dir], _ = open.Stat()
				}
			}
			inherited := ownPatch("earlier", f.work(files{"poem": "0\n" + poem}))

			rewrite(t, f.src+"/sly", "bbb")
			check(t, errors.Join(os.RemoveAll(f.src+"/gone"), os.Remove(f.src+"/to-dir")))
			files{"to-dir/f": "f", "new": "n"}.Write(t, f.src)
			tree, err := a.Become(t.Context(), f.inFamily(), []Patch{inherited})
			check(t, err)
			check(t, a.Discard()) // it is no longer the holder's to remove

			fresh := f.treeOf(f.inFamily(), inherited)
			treetest.Equal(t, "files", describeAll(t, tree.Dir(), since), describeAll(t, fresh.Dir(), since))
			treetest.Equal(t, "diff", f.diff(tree), f.diff(fresh))
			for dir, was := range mounted {
				now, err := os.Stat(dir)
				check(t, err)
				treetest.Equal(t, dir+" is the same folder", os.SameFile(was, now), true)
			}
			if large != "" {
				objects := sandbox.HostObjectsDir(tree.Dir())
				treetest.Equal(t, "objects", describeAll(t, objects, since),
					describeAll(t, sandbox.HostObjectsDir(fresh.Dir()), since))
				files{alternatesFile: objects}.Write(t, tree.Dir()) // in place of the mount
			}
			treetest.Equal(t, "status", git(t, tree.Dir(), "status --porcelain"), " M poem\n")
		})
	}
}

func TestATreeThatWasMadeAheadServesOnlyItsOwnFamilyAndLabel(t *testing.T) {
	t.Parallel()
	f := setUp(t, files{"poem": poem}, Options{})
	for name, spoil := range map[string]func(*Ahead, *Snapshot){
		"another family": func(_ *Ahead, s *Snapshot) { s.Family = "b" },
		"another label":  func(_ *Ahead, s *Snapshot) { s.Label.Confidentiality = ifc.Secret },
		"other files under a layer": func(a *Ahead, s *Snapshot) {
			check(t, os.WriteFile(a.path(layerFile), []byte("id"), 0o600))
			files{"new": "n"}.Write(t, f.src)
			*s = f.inFamily()
		},
	} {
		a := f.madeAhead()
		base := a.Base
		spoil(a, &base)
		if _, err := a.Become(t.Context(), base, nil); err == nil || !f.isGone(a) {
			t.Errorf("%s gave %v, and the tree is gone: %v", name, err, f.isGone(a))
		}
	}
}

func TestATreeThatWasMadeAheadIsCollectedOnlyByTheNextProcess(t *testing.T) {
	t.Parallel()
	f := setUp(t, files{"poem": poem}, Options{})
	a := f.madeAhead()
	check(t, f.Collect(t.Context(), nil, nil))
	treetest.Equal(t, "gone at first", f.isGone(a), false)
	next, err := Open(Options{Dir: f.dir})
	check(t, err)
	check(t, next.Collect(t.Context(), nil, nil))
	treetest.Equal(t, "gone after a restart", f.isGone(a), true)
}

func TestATreeThatWasMadeAheadGivesWayWhenRoomIsShort(t *testing.T) {
	f := onSmallDisk(t, files{"large": filling(6)}, Options{MinFree: 8 * mib})
	lost := false
	a, err := f.CreateAhead(t.Context(), f.inFamily(), func() { lost = true })
	check(t, err)
	free := int(f.disk().free / mib)
	files{"filler": filling(free - 8 - 2)}.Write(t, f.dir)
	if _, err := f.CreateAhead(t.Context(), a.Base, nil); !errors.Is(err, ErrNoRoom) || lost {
		t.Fatalf("another gave %v, and the first was lost: %v", err, lost)
	}
	f.tree()
	treetest.Equal(t, "lost and gone", lost && f.isGone(a), true)
	if _, err := a.Become(t.Context(), a.Base, nil); err == nil {
		t.Error("it was used after it had been removed")
	}
}
