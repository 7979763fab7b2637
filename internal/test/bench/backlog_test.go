package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"navrad/supervisor/api"
)

// backlogFiles is the size of the repository. It is small, so that copying it hides nothing that grows.
const backlogFiles = 50

// backlog is a list of tasks, each of which rewrites the next of the repository's files.
type backlog struct {
	jobs    []*job
	chained bool // each task depends on the one before
}

func newBacklog(m *mock, n int, s script) (l backlog) {
	for i := range n {
		s.write = projectFile(i % (backlogFiles - 1))
		l.jobs = append(l.jobs, m.newJob(s))
	}
	return l
}

// run makes a branch of l from the command line, and checks that every task is merged.
func (l backlog) run(b *testing.B, d *daemon, flags ...string) (run api.Run) {
	var tasks []object
	for i, j := range l.jobs {
		task := object{"id": "t" + strconv.Itoa(i), "task": j.text}
		if l.chained && i > 0 {
			task["depends_on"] = []any{tasks[i-1]["id"]}
		}
		tasks = append(tasks, task)
	}
	d.write(b, "tasks.json", string(encode(tasks)))
	args := []string{
		"run", "--json", "--tasks", filepath.Join(d.dir, "tasks.json"), "--workspace", filepath.Join(d.dir, "work"),
		"--branch", fmt.Sprint("night-", time.Now().UnixNano()),
	}
	must(b, json.Unmarshal([]byte(d.navrad(b, append(args, flags...)...)), &run))
	is(b, "tasks", len(run.Tasks), len(l.jobs))
	for _, task := range run.Tasks {
		is(b, task.ID+" is merged", task.Merged, true)
	}
	return run
}

// BenchmarkBacklogSlots measures how full a model is kept by a backlog in containers, whose check
// takes a second and guards each merge.
func BenchmarkBacklogSlots(b *testing.B) {
	m := startMock(b)
	d := serve(b, setup{model: m.url, agent: "navra-agent", tools: true, warm: warmPool, parallel: modelSlots})
	d.writeProject(b, backlogFiles)
	var busy, offered time.Duration
	for range rounds(b, d) {
		l := newBacklog(m, size(24, 4), script{delay: size(5*modelDelay, modelDelay), tools: 3})
		for _, task := range l.run(b, d, "--check", "sleep 1").Tasks {
			is(b, task.ID+" passed the check", task.Check != nil && task.Check.Passed(), true)
		}
		d.settle(b)

		used, remained := l.occupancy(b)
		busy, offered = busy+used, offered+modelSlots*remained
	}
	reportBusy(b, busy, offered)
}

// occupancy returns for how long tasks remained, and the slots' time at the mock during that. They
// remain from the first request until too few of them are still to be answered to fill the slots.
func (l backlog) occupancy(b *testing.B) (used, remained time.Duration) {
	var calls []call
	var starts, ends []time.Time
	for _, j := range l.jobs {
		calls = append(calls, j.calls()...)
		starts, ends = append(starts, j.span().asked), append(ends, j.span().replied)
	}
	atMost(b, modelSlots, calls)
	slices.SortFunc(ends, time.Time.Compare)
	until := ends[len(ends)-modelSlots]
	for _, c := range calls {
		used += max(0, min(c.replied.Sub(c.asked), until.Sub(c.asked)))
	}
	return used, until.Sub(slices.MinFunc(starts, time.Time.Compare))
}

// BenchmarkBacklogGrowth measures the daemon's CPU time and memory for each task of a backlog, on
// two daemons, of which one is given ten times as many tasks as the other.
func BenchmarkBacklogGrowth(b *testing.B) {
	b.Run("independent", func(b *testing.B) { backlogGrowth(b, false) })
	b.Run("chain", func(b *testing.B) { backlogGrowth(b, true) })
}

func backlogGrowth(b *testing.B, chained bool) {
	m := startMock(b)
	daemons, sizes := pair(b, setup{model: m.url}, size(100, 2))
	var cpu [2]samples
	var idle, done [2]float64
	for side, d := range daemons {
		d.writeProject(b, backlogFiles)
		idle[side] = mebibytes(b, d.pid, "VmRSS")
	}
	for range rounds(b, daemons...) {
		for side, d := range daemons {
			l := newBacklog(m, sizes[side], script{tools: 1})
			l.chained = chained
			before := cpuTime(b, d.pid)
			l.run(b, d)
			d.awaitNoWorkspaces(b)
			cpu[side].add((cpuTime(b, d.pid) - before) / time.Duration(sizes[side]))
			done[side] += float64(sizes[side])
		}
	}
	reportGrowth(b, "cpu", cpu[0], cpu[1])

	memory := func(side int) float64 {
		return 1024 * (mebibytes(b, daemons[side].pid, "VmHWM") - idle[side]) / done[side]
	}
	large, small := memory(0), memory(1)
	b.ReportMetric(large, "memory-10x-KiB")
	b.ReportMetric(small, "memory-1x-KiB")
	b.ReportMetric(large/small, "memory-10x/memory-1x")
}

// awaitNoWorkspaces waits until the tasks' files have been removed, which is a part of what they cost.
func (d *daemon) awaitNoWorkspaces(b *testing.B) {
	eventually(b, "no workspace is left", func() bool {
		trees, err := os.ReadDir(filepath.Join(d.dir, "state/workspaces/trees"))
		must(b, err)
		return len(trees) <= d.warm/2 // which are spares'
	})
}
