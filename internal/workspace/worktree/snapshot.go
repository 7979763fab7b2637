package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"navrad/ifc"
	"navrad/internal/workspace"
	"navrad/internal/workspace/patch"
)

// Snapshot names a workspace as it was. It is valid, across restarts, until it is collected.
type Snapshot struct {
	ID      string    `json:"id"`
	Label   ifc.Label `json:"label"`              // the join of all that it holds
	LeftOut int       `json:"left_out,omitempty"` // files and folders above the clearance; a folder counts as one
	Notes   []string  `json:"notes,omitempty"`    // what else was left out; they carry Label

	// Head is the git commit that was checked out, if the caller has noted it.
	Head string `json:"head,omitempty"`

	// Family, if the caller has set it, lets a tree be made of what is left in another of
	// the same family. See Tree.Recycle.
	Family string `json:"family,omitempty"`
}

// Snapshot keeps what a reader with that clearance could read of src, and in place of any
// .git the latest commits that hold nothing labelled. What git ignores comes along, smallest first
// and each folder whole or not at all, into half of the room that the other files leave. If neither
// src nor its HEAD has changed since an earlier snapshot, that one is returned and no file is read.
func (p *Pool) Snapshot(
	ctx context.Context, src *workspace.Workspace, clearance ifc.Confidentiality,
) (Snapshot, error) {
	export, err := src.Export(clearance)
	if err != nil {
		return Snapshot{}, err
	}
	defer export.Close()
	s, err := p.selectAgain(ctx, src, export, clearance)
	if err != nil {
		return Snapshot{}, err
	}
	s.head = historyHead(export)
	id := s.key(clearance, fmt.Sprint(export.Rules, export.Excludes, export.Storage(), s.head))
	name := item(snapshots, id)
	defer p.pin(name, pinGrace)()
	end, err := p.lock(ctx, name)
	if err != nil {
		return Snapshot{}, err
	}
	defer end()
	var snapshot Snapshot
	if err := load(p.path(name, summaryFile), &snapshot); !errors.Is(err, fs.ErrNotExist) {
		return snapshot, err
	}
	snapshot.ID = id
	var all size
	for _, e := range s.entries {
		all = all.plus(sizeOf(e.Info))
	}
	built, err := p.claimRoom(ctx, all.Bytes)
	if err != nil {
		return Snapshot{}, err
	}
	defer built()
	err = p.build(name, func(dir string) error {
		awaitNextTick(s.newest)
		return capture(ctx, dir, export, clearance, s, &snapshot)
	})
	if err != nil {
		return Snapshot{}, fmt.Errorf("copy the workspace: %w", err)
	}
	return snapshot, nil
}

// Choose returns what a snapshot within those bounds would hold, a folder before
// what is in it. The function returned gives the notes on what is left out, which
// include the entries whose Err the caller has set by then.
func Choose(
	ctx context.Context, export *workspace.Export, maxBytes int64, maxFiles int,
) ([]workspace.Entry, func() []string, error) {
	s, err := selectEntries(ctx, export, size{maxBytes, maxFiles})
	if err != nil {
		return nil, nil, err
	}
	return s.entries, sync.OnceValue(func() []string {
		for _, e := range s.entries {
			if e.Err != nil {
				s.leaveOut(e, e.Err.Error())
			}
		}
		return s.notes.list()
	}), nil
}

// awaitNextTick waits until a change to a file can no longer get the change time ctime.
// File systems take the time from a clock that moves in ticks.
func awaitNextTick(ctime int64) {
	tick := 20 * time.Millisecond
	if ctime%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	time.Sleep(min(tick, time.Until(time.Unix(0, ctime).Add(tick))))
}

// selection chooses what goes into a snapshot, without reading it.
type selection struct {
	bound, size size
	entries     []workspace.Entry
	ignored     []*ignoredGroup
	crowded     bool      // some of that was left out for room
	label       ifc.Label // of the notes
	withheld    []string  // paths
	notes       notes
	head        hash  // see historyHead
	newest      int64 // the latest change time of an entry
}

func selectEntries(ctx context.Context, export *workspace.Export, bound size) (*selection, error) {
	s := &selection{bound: bound, label: export.Base}
	if err := export.Walk(ctx, s.add); err != nil {
		return nil, err
	}
	s.admitIgnored()
	return s, nil
}

// selectAgain is selectEntries, in parts if that is known to be quicker.
func (p *Pool) selectAgain(
	ctx context.Context, src *workspace.Workspace, export *workspace.Export, clearance ifc.Confidentiality,
) (s *selection, err error) {
	s = &selection{bound: p.bound, label: export.Base}
	if plan := p.walks.get(src.Dir()); len(plan.starts) > 1 && plan.selectInParts(ctx, src, clearance, s) {
		s.admitIgnored()
	} else if s, err = selectEntries(ctx, export, p.bound); err != nil {
		return nil, err
	}
	entries := s.entries
	if s.crowded {
		entries = nil // the parts would walk all that was left out
	}
	p.walks.learn(src.Dir(), entries)
	return s, nil
}

// ignoredGroup is an ignored file, or an ignored folder with all that is in it.
type ignoredGroup struct {
	top     workspace.Entry
	size    size
	entries []workspace.Entry
}

func (s *selection) add(e workspace.Entry) error {
	if patch.IsStage(path.Base(e.Path)) {
		return errors.New("a navrad apply here has not finished: wait for it or, if it was killed, run it again")
	}
	_, withheld := errors.AsType[*workspace.WithheldError](e.Err)
	switch {
	case e.Err == nil:
		return s.take(e)
	case withheld:
		s.withheld = append(s.withheld, e.Path)
	default:
		s.leaveOut(e, e.Err.Error())
	}
	return nil
}

func (s *selection) take(e workspace.Entry) error {
	e.Ignored = e.Ignored || patch.CheckPath(e.Path) != nil
	if !e.Ignored {
		s.entries = append(s.entries, e)
		s.size = s.size.plus(sizeOf(e.Info))
		if !s.size.within(s.bound) {
			return fmt.Errorf("%w: it has more than %s that git does not ignore; "+
				"choose a smaller folder, ignore more, or raise the bounds", ErrTooLarge, s.bound)
		}
		return nil
	}
	if n := len(s.ignored); n == 0 || !strings.HasPrefix(e.Path, s.ignored[n-1].top.Path+"/") {
		s.ignored = append(s.ignored, &ignoredGroup{top: e})
	}
	c := s.ignored[len(s.ignored)-1]
	c.size = c.size.plus(sizeOf(e.Info))
	if !c.size.within(s.bound.half()) {
		c.entries = nil
		return fs.SkipDir
	}
	c.entries = append(c.entries, e)
	return nil
}

func (s *selection) leaveOut(e workspace.Entry, why string) {
	s.label = s.label.Join(e.Label)
	s.notes.add(e.Path, why)
}

func (s *selection) admitIgnored() {
	room := s.bound.minus(s.size).half()
	slices.SortStableFunc(s.ignored, func(a, b *ignoredGroup) int { return cmp.Compare(a.size.Bytes, b.size.Bytes) })
	for _, c := range s.ignored {
		if c.size.within(room) {
			s.entries = append(s.entries, c.entries...)
			room = room.minus(c.size)
		} else {
			s.crowded = true
			s.leaveOut(c.top, "git ignores it, and there is no room for it")
		}
	}
	slices.SortFunc(s.entries, func(a, b workspace.Entry) int { return strings.Compare(a.Path, b.Path) })
	for _, e := range s.entries {
		s.newest = max(s.newest, e.Info.Ctime)
	}
}

// bootID differs once the host has restarted. Snapshots and spares are not flushed to disk,
// so one from before a power cut must not be handed out anew.
func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return id
}

// key returns a name that differs whenever the snapshot would. No program can set
// a file's change time, so that stands for its content.
func (s *selection) key(clearance ifc.Confidentiality, rules string) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q %d %q %v %q %q", bootID(), clearance, rules, s.label, s.withheld, s.notes.list())
	var buf []byte
	for _, e := range s.entries {
		buf = append(append(append(append(buf[:0], e.Path...), 0), e.Target...), 0)
		facts := []int64{int64(e.Info.Mode), int64(e.Label.Integrity), int64(e.Label.Confidentiality), 0, 0, 0, 0}
		if e.Info.Mode.IsRegular() {
			copy(facts[3:], []int64{int64(e.Info.ID.Dev), int64(e.Info.ID.Ino), e.Info.Size, e.Info.Ctime})
		}
		for _, fact := range facts {
			buf = binary.AppendVarint(buf, fact)
		}
		h.Write(strconv.AppendBool(buf, e.Ignored))
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}
