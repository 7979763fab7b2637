package bench

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
)

// trial is the times of some jobs that were started together.
type trial struct {
	began, ended time.Time
	jobs         []*job
}

// start is how long it took until every job had made its first request.
func (t trial) start() (longest time.Duration) {
	for _, j := range t.jobs {
		longest = max(longest, j.span().asked.Sub(t.began))
	}
	return longest
}

// finish is how long the result of a lone job took after the model's last reply.
func (t trial) finish() time.Duration { return t.ended.Sub(t.jobs[0].span().replied) }

// race is navrad against podman run, with one image on one Podman.
type race struct {
	b      *testing.B
	mock   *mock
	daemon *daemon
	echo   string

	width int // jobs at once
	delay time.Duration

	// With files, navrad's teammates run commands in a project of that size, and podman run mounts it.
	files  int
	setUp  string
	edited bool // the user changes a file just before each message
}

func (r race) run(warm, n int, measure func(trial) time.Duration) {
	r.mock, r.echo = startMock(r.b), serveEcho(r.b)
	r.daemon = serve(r.b, setup{
		model: r.mock.url, agent: "navra-agent", warm: warm, maxParallel: r.width,
		tools: r.files > 0, setUp: r.setUp,
	})
	if r.files > 0 {
		r.daemon.writeProject(r.b, r.files)
	}
	t := r.daemon.newTeam(r.b)
	r.message(t) // so that neither side pays for a first time
	r.podmanRun()
	taken := compare(r.b, n, []sampler{
		func() time.Duration { return measure(r.message(t)) },
		func() time.Duration { return measure(r.podmanRun()) },
	}, r.daemon)
	t.shutDown()
	reportRatio(r.b, "navrad", taken[0], "podman", taken[1])
	reportTime(r.b, "navrad-p90", taken[0].quantile(0.9))
}

func (r race) message(t *team) (result trial) {
	var operations []string
	if r.files > 0 {
		operations = []string{"read", "list", "search", "write", "edit", "exec"}
	}
	work := t.hire(r.mock, r.width, script{delay: r.delay}, operations...)
	if r.edited {
		r.daemon.write(r.b, "work/"+projectFile(0), work[0].text)
	}
	result.began = t.start(work...)
	result.ended = t.finish(work...)
	for _, a := range work {
		result.jobs = append(result.jobs, a.job)
	}
	if r.files > 0 {
		r.daemon.awaitSpareWorkspaces(r.b)
	}
	r.daemon.settle(r.b)
	return result
}

// awaitSpareWorkspaces waits until the only containers that have a workspace are the pool's.
func (d *daemon) awaitSpareWorkspaces(b *testing.B) {
	eventually(b, "half of the spares have a workspace", func() bool {
		return d.gauge(b, "navra_sandboxes") == 0 &&
			len(strings.Fields(d.podman.Run(b, "ps", "--quiet", "--filter=label=navra.commands"))) == d.warm/2
	})
}

// podmanRun runs the agent with no navrad: it lists the tools of a bare MCP
// server and calls the mock, both on the host's loopback.
func (r race) podmanRun() (result trial) {
	inside := strings.NewReplacer("127.0.0.1", "10.0.2.2").Replace
	printed, errs := make([][]byte, r.width), make([]error, r.width)
	var runs sync.WaitGroup
	result.began = time.Now()
	for i := range r.width {
		j := r.mock.newJob(script{delay: r.delay})
		result.jobs = append(result.jobs, j)
		cmd := r.daemon.podman.Command("run", "--rm", "--pull=never",
			"--network=slirp4netns:allow_host_loopback=true", "--read-only", "--security-opt=no-new-privileges",
			"--memory=2g", "--cpus=2", "--pids-limit=256",
			"--ulimit=nofile=1024", "--ulimit=nproc=4096", // Podman's defaults can be above the hard limits
			"--env=NAVRA_ENDPOINT="+inside(r.echo), "--env=NAVRA_MODEL_ENDPOINT="+inside(r.mock.url),
			"--env=NAVRA_TOKEN=unchecked", "--env=NAVRA_TASK="+j.text)
		if r.files > 0 {
			cmd.Args = append(cmd.Args, "--volume="+r.daemon.dir+"/work:/workspace")
		}
		cmd.Args = append(cmd.Args, image)
		runs.Go(func() { printed[i], errs[i] = output(cmd) })
	}
	runs.Wait()
	result.ended = time.Now()

	must(r.b, errors.Join(errs...))
	for i, j := range result.jobs {
		var report struct{ Output string }
		must(r.b, json.Unmarshal(printed[i], &report))
		is(r.b, "the output", report.Output, j.answer)
	}
	return result
}

// BenchmarkStart measures from team_message, or podman run, until the first model request.
func BenchmarkStart(b *testing.B) {
	const delay = 50 * time.Millisecond
	b.Run("warm", func(b *testing.B) { race{b: b, width: 1, delay: delay}.run(warmPool, size(15, 1), trial.start) })
	b.Run("cold", func(b *testing.B) { race{b: b, width: 1, delay: delay}.run(0, size(15, 1), trial.start) })

	// Three times what the pool holds, until the last of them has asked.
	b.Run("burst", func(b *testing.B) {
		race{b: b, width: 3 * warmPool, delay: delay}.run(warmPool, size(3, 1), trial.start)
	})
}

// BenchmarkCommandStart is BenchmarkStart for a teammate that runs commands, on 5,000 files. navrad
// gives it a private copy of them, and podman run only mounts them.
func BenchmarkCommandStart(b *testing.B) {
	for _, c := range []struct {
		name string
		warm int
		race
	}{
		{"warm", warmPool, race{}},
		{"set-up", warmPool, race{setUp: "mkdir -p node_modules/m && echo made > node_modules/m/main.js"}},
		{"edited", warmPool, race{edited: true}},
		{"cold", 0, race{}},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.b, c.width, c.delay, c.files = b, 1, 50*time.Millisecond, size(5000, 100)
			c.run(c.warm, size(11, 1), trial.start)
		})
	}
}

// BenchmarkFinish measures from the last model reply until team_wait returns, or podman run exits.
func BenchmarkFinish(b *testing.B) {
	race{b: b, width: 1, delay: 500 * time.Millisecond}.run(warmPool, size(11, 1), trial.finish)
}
