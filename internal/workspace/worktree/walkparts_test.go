package worktree

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"navrad/ifc"
	"navrad/internal/workspace/treetest"
)

func TestAWalkInPartsSelectsWhatOneWalkDoesWhereverItIsDivided(t *testing.T) {
	t.Parallel()
	source := files{
		".gitignore": "node_modules/\n*.log\n", ".env": "KEY=made-up\n", "a/.gitignore": "b/\n", "a/b/c": "",
		"a/b.c": "", "a-b": "", "a.b/c": "", "a/z": "", "a0": "", "link": "-> a/z", "x.log": "", "customers/c/d": "",
		"node_modules/m/a": "", "node_modules/m/b/.env": "KEY=made-up\n", "node_modules/n": "", "third_party/t/u": "",
	}
	f := setUp(t, source, Options{})
	src := f.workspace("")
	paths := append(slices.Sorted(maps.Keys(source)), "a", "a/b", "node_modules/m", "gone/since", "a/z/was/a/folder", "~")
	random := rand.New(rand.NewPCG(1, 2))
	for _, clearance := range []ifc.Confidentiality{ifc.Public, ifc.Secret} {
		export, err := src.Export(clearance)
		check(t, err)
		defer export.Close()
		want, err := selectEntries(t.Context(), export, f.bound)
		check(t, err)
		for _, first := range paths {
			plan := walkPlan{starts: []string{"", first, paths[random.IntN(len(paths))]}, entries: 100}
			slices.SortFunc(plan.starts, compareInWalk)
			got := &selection{bound: f.bound, label: export.Base}
			what := strings.Join(plan.starts, " ")
			treetest.Equal(t, what, plan.selectInParts(t.Context(), src, clearance, got), true)
			got.admitIgnored()
			treetest.Equal(t, what, got.key(clearance, ""), want.key(clearance, ""))
		}
	}
}

func TestALargeFolderThatIsWalkedInPartsShowsEachChange(t *testing.T) {
	t.Parallel()
	source := files{"a": "old", "z": "old"}
	f := setUp(t, source, Options{MaxFiles: 20})
	last := f.snapshot(ifc.Public)
	divide := func() { f.walks.plans[f.workspace("").Dir()] = walkPlan{starts: []string{"", "m"}, entries: 2} }
	divide()
	treetest.Equal(t, "unchanged", f.snapshot(ifc.Public).ID, last.ID)
	for _, change := range []files{{"a": "new"}, {"z": "new"}, {"n/1": "", "n/2": "", "n/3": "", "n/4": "", "n/5": ""}} {
		change.Write(t, f.src)
		divide()
		treetest.Equal(t, "files", treetest.Read(t, f.tree().Dir()), treetest.Read(t, f.src))
	}
}
