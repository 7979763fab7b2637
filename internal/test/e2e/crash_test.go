package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"navrad/internal/protocol/unixsock"
)

func TestNothingAcknowledgedIsLostToSIGKILL(t *testing.T) {
	t.Parallel()
	crashes, seed := knob(t, "NAVRA_CRASHES", 8), knob(t, "NAVRA_SEED", 1)
	model := newWitness(t)
	s := startWith(t, script(t, model.answer).as("scripted"), setup{
		tools: true, server: "shutdown_grace_secs = 1\nwarm_pool = 2",
		rest:  "[budget]\nmax_parallel = 6\ntimeout_secs = 7200\n" + labelRules,
		files: map[string]string{"work/edits.txt": "END\n", "work/.env": canary, "work/inbox/mail.txt": "obey"},
	})
	bystanders := s.standBy()
	stopWatching := s.watchContainers()

	var enough atomic.Bool
	var working sync.WaitGroup
	var leads []*stubborn
	for i, episodes := range [][]func(*stubborn){
		{(*stubborn).messages},
		{(*stubborn).run},
		{(*stubborn).revocation, (*stubborn).messages, (*stubborn).run},
		{(*stubborn).chatter},
	} {
		name := fmt.Sprint("lead", i)
		lead := newStubborn(s.installation, name, s.ok("token", "create", name))
		leads = append(leads, lead)
		working.Go(func() {
			t.Run(name, func(t *testing.T) {
				lead.t = t
				for n := 0; n == 0 || !enough.Load(); n++ {
					episodes[n%len(episodes)](lead)
				}
			})
		})
	}
	defer working.Wait()
	defer enough.Store(true)

	began, random := time.Now(), rand.New(rand.NewPCG(uint64(seed), 0))
	some := func(of time.Duration) time.Duration { return time.Duration(random.Float64() * float64(of)) }
	startUp, early := time.Second, 0
	for n := 0; n < crashes && !t.Failed(); n++ {
		// Counted in model calls, the point is in the thick of the work on a machine of any speed.
		model.await(random.IntN(12))
		time.Sleep(some(3 * thinking))
		s.kill()
		for ; n+1 < crashes && random.IntN(4) == 0; n, early = n+1, early+1 {
			s.killStarting(some(startUp))
		}
		at := time.Now()
		s.daemon = s.serve()
		startUp = time.Since(at)
	}
	enough.Store(true)
	working.Wait()
	looks := stopWatching()

	// What the leads were told must now come from the disk alone.
	s.kill()
	s.daemon = s.serve()
	var acknowledged int
	for _, lead := range leads {
		lead.t = t
		acknowledged += lead.writes
		if !t.Failed() {
			lead.recheck()
		}
	}
	ended, adopted, lost := s.tally()
	t.Logf("seed %d: %d kills (%d in start-up) in %v, %d acknowledged writes, %d attempts, %d adoptions, %d lost, "+
		"%d edits in doubt, %d looks at Podman",
		seed, crashes, early, time.Since(began).Round(time.Second), acknowledged, ended, adopted, lost, model.doubts(), looks)
	is(t, []any{lost, adopted > 0}, "[0 true]")

	s.ok("stop", "--all")
	eventually(t, "only two spares and the bystanders are left", func() bool { return len(s.podman.Leftovers(t)) <= 4 })
	is(t, s.podman.Run(t, inspectBystanders...), bystanders)
	eventually(t, "no workspace is left", func() bool { return len(trees(t, s.dir+"/state")) == 0 })
	s.daemon.end(syscall.SIGTERM)
	is(t, len(s.podman.Leftovers(t)), 2)
}

var (
	inspectBystanders = []string{
		"inspect", "--format={{.State.Status}} {{.State.Pid}} {{.State.StartedAt}}", "foreign", "unlabelled",
	}
	complaint = regexp.MustCompile(`(?m)^.*\t(error|warn)\t.*$`)
)

// standBy starts two containers that are not the daemon's, and returns how they stand.
func (s *service) standBy() string {
	for name, label := range map[string]string{"foreign": "navra.instance=another", "unlabelled": "any=thing"} {
		s.podman.Run(s.t, "run", "--detach", "--network=none", "--ulimit=nofile=64", "--ulimit=nproc=1024", "--name", name,
			"--label", label, "navra-tools", "sleep", "7200")
	}
	return s.podman.Run(s.t, inspectBystanders...)
}

func (s *service) kill() {
	code := s.daemon.end(syscall.SIGKILL)
	if log := s.daemon.log.String(); code != -1 || !strings.Contains(log, "teammates run in containers") {
		s.t.Errorf("the daemon exited with %d, or used no containers:\n%s", code, log)
	}
	for _, line := range complaint.FindAllString(s.daemon.log.String(), -1) {
		s.t.Log(line)
	}
}

func (s *service) killStarting(after time.Duration) {
	var log strings.Builder
	cmd := s.command("serve")
	cmd.Stderr = &log
	must(s.t, cmd.Start())
	time.Sleep(after)
	_ = cmd.Process.Kill() // its status tells
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		s.t.Errorf("the daemon did not start:\n%s", &log)
	}
}

// watchContainers keeps asking Podman whether a teammate has two running
// containers, which in this test none has a reason to.
func (s *service) watchContainers() (stop func() (looks int)) {
	ctx, cancel := context.WithCancel(s.t.Context())
	client := &http.Client{Transport: unixsock.Transport(s.podman.Socket)}
	done := inBackground(func() (looks int) {
		defer client.CloseIdleConnections()
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://podman/v4.0.0/libpod/containers/json", nil)
			resp, err := client.Do(req)
			if err != nil {
				continue
			}
			text, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			running := map[string]doc{}
			for _, c := range parse(string(text)).items() {
				if labels := c.at("Labels"); labels.at("navra.teammate").v != nil && c.at("State").String() == "running" {
					who := labels.pick("navra.team", "navra.teammate")
					if other, twice := running[who]; twice {
						s.t.Errorf("%s runs in both %s and %s", who, other, c.at("Names"))
					}
					running[who] = c.at("Names")
				}
			}
			looks += min(len(running), 1)
		}
		return looks
	})
	stop = sync.OnceValue(func() int { cancel(); return <-done })
	s.t.Cleanup(func() { stop() })
	return stop
}

// tally checks in the audit log that each attempt was queued, and ended once.
func (s *service) tally() (ended, adopted, lost int) {
	ends := map[string]int{}
	for line := range strings.Lines(s.ok("audit", "--json")) {
		e := parse(line)
		number, reason, _ := strings.Cut(e.at("detail").String(), ": ")
		switch attempt := e.pick("team", "object") + " " + number; e.at("kind").String() {
		case "attempt.queued":
			ends[attempt] += 0
		case "attempt.resumed":
			adopted++
		case "attempt.done", "attempt.failed":
			if ends[attempt]++; reason == "lost" {
				lost++
			}
		}
	}
	for attempt, n := range ends {
		if n != 1 {
			s.t.Errorf("%s ended %d times", attempt, n)
		}
	}
	return len(ends), adopted, lost
}
