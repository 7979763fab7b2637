package podman

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"navrad/internal/probe"
)

// oomCounted matches a count above zero in memory.events or memory.oom_control.
var oomCounted = regexp.MustCompile(`(?m)^(oom|oom_kill|under_oom) [1-9]`)

// oomWatch asks the kernel whether a container ran out of memory. Podman's
// OOMKilled is not enough: some versions of conmon leave their mark where
// Podman does not look. The cgroup and its counters vanish soon after the exit,
// so they are watched from the start. A nil watch sees nothing.
type oomWatch struct {
	counters *os.File
	alarm    *os.File // an eventfd, on cgroup v1 only
	seen     atomic.Bool
	watcher  sync.WaitGroup
}

// watchOOM returns nil unless the container has a memory cgroup of its own that
// this process can see.
func watchOOM(id string, pid int) *oomWatch {
	dir := probe.MemoryGroup(pid)
	if !strings.Contains(dir, id) {
		return nil
	}
	if counters, err := os.Open(filepath.Join(dir, "memory.events")); err == nil {
		w := &oomWatch{counters: counters}
		w.watcher.Go(w.watchCounters)
		return w
	}
	counters, err := os.Open(filepath.Join(dir, "memory.oom_control"))
	if err != nil {
		return nil
	}
	w := &oomWatch{counters: counters}
	if w.alarm, err = setAlarm(dir, counters); err == nil {
		w.watcher.Go(w.watchAlarm)
	}
	return w
}

// watchCounters serves cgroup v2, where a change to the file wakes its pollers.
func (w *oomWatch) watchCounters() {
	raw, err := w.counters.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(uintptr) bool { return w.happened() }) // fails once closed
}

func setAlarm(dir string, control *os.File) (*os.File, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	alarm := os.NewFile(uintptr(fd), "eventfd")
	if err := os.WriteFile(filepath.Join(dir, "cgroup.event_control"), fmt.Appendf(nil, "%d %d", fd, control.Fd()), 0); err != nil {
		alarm.Close()
		return nil, err
	}
	return alarm, nil
}

// watchAlarm serves cgroup v1. The alarm also rings, once, when the cgroup has
// been removed; any other ring is for memory.
func (w *oomWatch) watchAlarm() {
	var count [8]byte
	for rings := uint64(0); !w.seen.Load(); {
		if _, err := w.alarm.Read(count[:]); err != nil {
			return
		}
		rings += binary.NativeEndian.Uint64(count[:])
		if _, err := os.Stat(w.counters.Name()); err == nil || rings > 1 {
			w.seen.Store(true)
		}
	}
}

func (w *oomWatch) happened() bool {
	if w == nil {
		return false
	}
	var text [512]byte
	if n, _ := w.counters.ReadAt(text[:], 0); oomCounted.Match(text[:n]) {
		w.seen.Store(true)
	}
	return w.seen.Load()
}

func (w *oomWatch) close() {
	if w == nil {
		return
	}
	w.counters.Close()
	if w.alarm != nil {
		w.alarm.Close()
	}
	w.watcher.Wait()
}
