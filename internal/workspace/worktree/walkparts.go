package worktree

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"navrad/ifc"
	"navrad/internal/workspace"
)

// To find that a folder has not changed takes a look at each file, and every new workspace waits for that.
// So a large folder is walked in parts, side by side. Where they divide is all that is kept of its last walk.

const (
	minPartEntries = 500
	maxWalkParts   = 4
	maxWalkPlans   = 64
)

// walkPlan divides a walk into parts of about the same size.
type walkPlan struct {
	starts  []string // the first path of each part; that of the first part is ""
	entries int      // in each, last time
}

// walkPlans are by folder. The zero value has none.
type walkPlans struct {
	mu    sync.Mutex
	plans map[string]walkPlan
}

func (w *walkPlans) get(dir string) walkPlan {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.plans[dir]
}

// learn plans the next walk of a folder, given the entries of its last in any order that keeps near to the walk's.
func (w *walkPlans) learn(dir string, entries []workspace.Entry) {
	parts := max(min(runtime.GOMAXPROCS(0), maxWalkParts, len(entries)/minPartEntries), 1)
	plan := walkPlan{starts: make([]string, parts), entries: len(entries) / parts}
	for i := 1; i < parts; i++ {
		plan.starts[i] = entries[i*plan.entries].Path
	}
	slices.SortFunc(plan.starts, compareInWalk)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.plans == nil || len(w.plans) >= maxWalkPlans {
		w.plans = map[string]walkPlan{}
	}
	w.plans[dir] = plan
}

// compareInWalk orders paths as a walk meets them: by name, with all that is in a folder straight after it.
func compareInWalk(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return int(a[i]) - int(b[i])
		}
	}
	return len(a) - len(b)
}

// selectInParts adds to an empty selection what one walk of src would. It reports false, and spoils
// s, if anything is out of the ordinary: then only one walk can say what comes of it.
func (plan walkPlan) selectInParts(
	ctx context.Context, src *workspace.Workspace, clearance ifc.Confidentiality, s *selection,
) bool {
	parts := make([][]workspace.Entry, len(plan.starts))
	walking, ctx := errgroup.WithContext(ctx)
	for i := range parts {
		walking.Go(func() (err error) {
			parts[i], err = plan.walkPart(ctx, src, clearance, i)
			return err
		})
	}
	if walking.Wait() != nil {
		return false
	}
	total := 0
	for _, part := range parts {
		total += len(part)
	}
	s.entries = make([]workspace.Entry, 0, total)
	for _, part := range parts {
		for _, e := range part {
			if s.add(e) != nil {
				return false
			}
		}
	}
	return true
}

var (
	errPartEnds  = errors.New("the next part begins here")
	errPartGrown = errors.New("the part has far more entries than it had")
)

func (plan walkPlan) walkPart(
	ctx context.Context, src *workspace.Workspace, clearance ifc.Confidentiality, part int,
) ([]workspace.Entry, error) {
	export, err := src.Export(clearance)
	if err != nil {
		return nil, err
	}
	defer export.Close()
	start, isLast := plan.starts[part], part == len(plan.starts)-1
	entries := make([]workspace.Entry, 0, plan.entries+plan.entries/8)
	err = export.Walk(ctx, func(e workspace.Entry) error {
		switch {
		case !isLast && compareInWalk(e.Path, plan.starts[part+1]) >= 0:
			return errPartEnds
		case len(entries) > 2*plan.entries:
			return errPartGrown
		case compareInWalk(e.Path, start) >= 0:
			entries = append(entries, e)
		case !isWithin(start, e.Path):
			return fs.SkipDir
		}
		return nil
	})
	if errors.Is(err, errPartEnds) {
		err = nil
	}
	return entries, err
}
