package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// knob is a number from the environment.
func knob(t testing.TB, name string, otherwise int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	must(t, err)
	return n
}

func (p *process) metric(t testing.TB, name string) int {
	t.Helper()
	_, all := get(t, web, p.url+"/metrics", "")
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(all)
	if match == nil {
		return 0 // a counter that has yet to count
	}
	value, err := strconv.ParseFloat(match[1], 64)
	must(t, err)
	return int(value)
}

// heapGoal is the size of heap at which the daemon next collects: twice what was live at the last time.
func (p *process) heapGoal(t testing.TB) int { return p.metric(t, "go_memstats_next_gc_bytes") }

// footprint is what a daemon holds that can be counted exactly.
type footprint struct{ Leftovers, Folders, Descriptors, Goroutines int }

func (s *service) footprint() (f footprint) {
	for _, pattern := range []string{"workspaces/trees/*", "agent/orders/*"} {
		found, err := filepath.Glob(filepath.Join(s.dir, "state", pattern))
		must(s.t, err)
		f.Folders += len(found)
	}
	f.Leftovers = len(s.podman.Leftovers(s.t))
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.daemon.cmd.Process.Pid))
	must(s.t, err)
	var database int
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.Contains(target, "state.db") {
			database++
		}
	}
	// Its five connections are opened as needed. Each has a file and a log, and they share an index.
	f.Descriptors = len(descriptors) - min(database, 5*2+1)
	f.Goroutines = s.daemon.metric(s.t, "go_goroutines")
	return f
}

// ending is one way in which a sandbox's life can go.
type ending struct {
	task, want string
	settings   []any
	end        func(s *service, team string) // once it is at its model
}

var endings = []ending{
	{task: "answer", want: "done <nil> <nil>"},
	{task: "fail", want: "failed model_error <nil>"},
	{task: "edit, answer", want: "done <nil> 1", settings: []any{"operations", editing}},
	{task: "edit, hang", want: "failed shutdown 1", settings: []any{"operations", editing},
		end: func(s *service, team string) {
			s.lead.call("team_shutdown", "team_id", team)
		}},
	{task: "command, answer", want: "done <nil> 1", settings: []any{"operations", coding, "image", "tools"}},
	{task: "hang", want: "failed terminated <nil>", end: func(s *service, team string) {
		s.lead.signal(team, "w", "terminate")
	}},
	{task: "hang", want: "failed killed <nil>", end: func(s *service, team string) {
		s.podman.Run(s.t, "kill", s.sandbox(team, "w"))
	}},
}

func TestASoakEndsWhereItBegan(t *testing.T) {
	t.Parallel()
	const leads = 4
	containers := knob(t, "NAVRA_SOAK", 4*len(endings))
	var hanging sync.Map // of team IDs
	model := script(t, func(req request) reply {
		switch strings.Split(req.task(), ", ")[len(req.results())] {
		case "fail":
			return reply{status: http.StatusBadRequest}
		case "edit":
			return calls("file_write", "path", "new.txt", "content", "new")
		case "command":
			return calls("exec_run", "command", []string{"touch", "new.txt"})
		case "hang":
			hanging.Store(req.team(), true)
			<-req.ctx.Done()
		}
		return says("ok")
	})
	s := startWith(t, relay(t, model).as("scripted"), setup{tools: true, server: "keep_finished_secs = 1"})

	soak := func(n int) {
		var next atomic.Int64
		var all sync.WaitGroup
		for range leads {
			all.Go(func() {
				t.Run("lead", func(t *testing.T) {
					s := *s
					s.t, s.lead = t, connect(t, s.daemon.url, s.token)
					for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
						e, team := endings[i%len(endings)], s.lead.team()
						s.lead.assign(team, "w", e.task, e.settings...)
						waited := inBackground(func() response {
							return post(t.Context(), s.daemon.url+"/mcp", s.token, rpc("team_wait", "team_id", team, "timeout_secs", 300))
						})
						if e.end != nil {
							eventually(t, "it hangs", func() bool { _, ok := hanging.Load(team); return ok })
							e.end(&s, team)
						}
						is(t, parse((<-waited).text).at("result", "structuredContent", "members", 0).pick("status", "reason",
							"files_changed"), e.want)
						_, _ = s.lead.try("team_diff", "team_id", team, "teammate", "w") // or its patch would keep it
						_, _ = s.lead.try("team_shutdown", "team_id", team)              // it may have been pruned
					}
				})
			})
		}
		if all.Wait(); t.Failed() {
			t.FailNow()
		}
		eventually(t, "every team is pruned", func() bool { return len(s.lead.call("team_list").at("teams").items()) == 0 })
	}
	report := func(when string, f footprint) {
		t.Logf("%s: %+v, heap goal %d KiB, resident %d KiB", when, f, s.daemon.heapGoal(t)>>10,
			s.daemon.metric(t, "process_resident_memory_bytes")>>10)
	}

	before, heap := s.footprint(), s.daemon.heapGoal(t)
	report("before", before)
	began := time.Now()
	soak(containers)
	took := time.Since(began).Round(time.Second)
	is(t, s.daemon.metric(t, "navra_queue_wait_seconds_count"), containers)

	var after footprint
	defer func() { report(fmt.Sprintf("after %d containers in %v", containers, took), after) }()
	eventually(t, "it holds no more than before", func() bool {
		after = s.footprint()
		return after.Leftovers+after.Folders == 0 && after.Descriptors <= before.Descriptors &&
			after.Goroutines <= before.Goroutines
	})
	eventually(t, "its heap is small again", func() bool { return s.daemon.heapGoal(t) <= heap+8<<20 })
}
