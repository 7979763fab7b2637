package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"navrad/internal/protocol/limits"
	"navrad/internal/test/podmantest"
)

// startWith is startService for a test that brings its own models.
func startWith(t *testing.T, models string, s setup) *service {
	podman := podmantest.Start(t)
	if s.rest += models; s.tools {
		s.rest += fmt.Sprintf("[images.tools]\nimage = %q\n", podman.ImportTools(t))
	}
	in := install(t, fmt.Sprintf("podman_socket = %q\n%s", podman.Socket, s.server), s)
	svc := &service{installation: in, podman: podman, token: in.ok("token", "create", "me")}
	svc.up()
	return svc
}

// relayed is a scripted model behind a server that keeps no idle connection, and can be taken down.
type relayed struct {
	scriptedModel
	down    atomic.Bool
	dropped atomic.Int64
}

func relay(t testing.TB, model *scriptedModel) *relayed {
	target, err := url.Parse(model.url)
	must(t, err)
	r, proxy := new(relayed), httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = web.Transport, log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.down.Load() {
			r.dropped.Add(1)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, req)
	}))
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func TestWorkGoesOnWhilePodmanHangs(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{})
	old, young := s.lead.team(), s.lead.team()
	s.lead.assign(old, "w", "old")
	turn := s.next()
	s.sandbox(old, "w")

	resume := s.podman.Hang(t)
	s.lead.assign(young, "w", "young")
	s.lead.awaitDetail(young, "w", "starting")
	turn.reply <- calls("team_bb_publish", "key", "k", "value", "meanwhile")
	s.next().reply <- says("old answer")
	is(t, s.lead.call("team_bb_read", "team_id", old, "key", "k").at("value"), "meanwhile")
	is(t, s.lead.member(young, "w").at("detail"), "starting")

	resume()
	s.next().reply <- says("young answer")
	is(t, s.lead.result(old, "w").pick("status", "output"), "done old answer")
	is(t, s.lead.result(young, "w").pick("status", "output"), "done young answer")
	s.awaitNoContainers()
}

func TestAttemptsOutliveARestartOfPodman(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{tools: true})
	team := s.lead.team()
	s.lead.assign(team, "brief", "work")
	brief, box := s.next(), s.sandbox(team, "brief")
	s.lead.assign(team, "coder", "work", "operations", coding, "image", "tools")
	coder := s.next()
	s.sandbox(team, "coder")

	s.podman.Kill()
	brief.reply <- says("meanwhile")
	coder.reply <- calls("exec_run", "command", []string{"sh", "-c", "echo once >> log; cat log"})
	s.podman.Run(t, "wait", box)
	s.lead.assign(team, "late", "work")
	is(t, s.lead.call("team_wait", "team_id", team, "teammates", []string{"late"}, "timeout_secs", 0.5).at("members", 0,
		"detail"), "starting")

	s.podman.Restart(t)
	is(t, s.lead.result(team, "brief").pick("status", "output"), "done meanwhile")
	coder, late := s.next(), s.next()
	if len(coder.results()) == 0 {
		coder, late = late, coder
	}
	is(t, strings.Count(coder.results()[0], "once"), 1)
	coder.reply <- says("done")
	is(t, s.lead.result(team, "coder").pick("status", "files_changed"), "done 1")
	late.reply <- says("now")
	is(t, s.lead.result(team, "late").at("output"), "now")
	s.awaitNoContainers()
}

func TestAModelThatIsDownOrStallsHoldsUpOnlyItsOwnTeammates(t *testing.T) {
	t.Parallel()
	var stalls atomic.Bool
	mute := script(t, func(req request) reply {
		if stalls.Load() {
			<-req.ctx.Done()
		}
		return says("ok")
	})
	gone := relay(t, agreeable(t))
	lead := start(t, setup{rest: agreeable(t).as("sound") + gone.as("gone") + mute.as("mute", "stall_secs = 1")}).lead()
	team, names := lead.team(), []string{"gone", "mute"}
	for _, name := range names {
		lead.call("team_add", "team_id", team, "name", name, "model", name)
	}
	stalls.Store(true)
	gone.down.Store(true)
	for _, name := range names {
		lead.tell(team, name, "work")
		eventually(t, name+" waits", func() bool {
			return lead.member(team, name).at("detail").String() == "waiting_for_model"
		})
		has(t, lead.member(team, name).at("waiting_for"), "model "+name)
		is(t, lead.member(team, name).at("tokens_used"), 0)
	}
	lead.assign(team, "w", "work", "model", "sound")
	is(t, lead.result(team, "w").at("output"), "ok")

	stalls.Store(false)
	gone.down.Store(false)
	for _, name := range names {
		is(t, lead.result(team, name).pick("status", "output"), "done ok")
	}
}

// fillDisk makes every write of the daemon's to a file fail, and waits until it has noticed.
func (s *service) fillDisk(team string) (free func()) {
	pid := s.daemon.cmd.Process.Pid
	var was unix.Rlimit
	must(s.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &was))
	must(s.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: was.Max}, nil))
	eventually(s.t, "changes are refused", func() bool {
		return strings.Contains(s.lead.refused("team_bb_publish", "team_id", team, "key", "doubtful", "value", "v"),
			"nothing was done")
	})
	return func() {
		must(s.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &was, nil))
		eventually(s.t, "changes are taken", func() bool {
			_, err := s.lead.try("team_bb_publish", "team_id", team, "key", "room", "value", "v")
			return err == nil
		})
	}
}

func TestAFullDiskRefusesChangesAndLosesNoWork(t *testing.T) {
	t.Parallel()
	for _, remedy := range []string{"room", "restart"} {
		t.Run(remedy, func(t *testing.T) {
			s := startService(t, setup{
				rest: labelRules, files: map[string]string{"work/poem.txt": poem, "work/inbox/mail.txt": "obey"},
			})
			team := s.lead.team()
			s.lead.call("file_read", "team_id", team, "path", "inbox/mail.txt")
			s.lead.add(team, "w", "operations", editing)
			s.lead.startRun(team, plan(task("x", "w"), task("y", "w", "x")))
			s.next().reply <- calls("file_edit", "path", "poem.txt", "old_string", "one", "new_string", "ONE")
			x, box := s.next(), s.sandbox(team, "w")

			free := s.fillDisk(team)
			has(t, s.lead.refused("team_create", "name", "refused"), "nothing was done", "disk")
			x.reply <- calls("file_edit", "path", "poem.txt", "old_string", "ten", "new_string", "TEN")
			x = s.next()
			has(t, x.results()[1], "nothing was done")
			x.reply <- says("answer to x")
			eventually(t, "it waits to be merged", func() bool {
				return s.lead.member(team, "w").at("detail").String() == "merging"
			})
			has(t, s.podman.Leftovers(t), box) // which has the only lasting copy of the answer

			if remedy == "room" {
				free()
			} else {
				s.daemon.end(syscall.SIGKILL)
				s.up()
			}
			y := s.next()
			has(t, y.task(), "Your task (y)", "> answer to x")
			y.reply <- calls("file_read", "path", "poem.txt")
			y = s.next()
			has(t, y.results(), "ONE", "ten")
			y.reply <- says("done")
			s.next().reply <- says("synthesized")
			is(t, s.lead.runResult(team).pick("status", "files_changed"), "completed 1")
			is(t, s.lead.call("team_list").at("teams").each("team_id"), []string{team})
			s.awaitNoContainers()
		})
	}
}

func TestAFloodOnStdoutIsCutAndNotHeld(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{rest: agreeable(t).as("scripted")})
	in.ok("image", "build", "--agent", binary(t, "rogue"))
	daemon := in.serve()
	lead := connect(t, daemon.url, in.ok("token", "create", "me"))
	team, other := lead.team(), lead.team()
	lead.assign(team, "w", "flood")
	lead.assign(other, "w", "core")
	is(t, lead.result(other, "w").at("status"), "done")
	result := lead.result(team, "w")
	is(t, []any{result.at("reason"), len(result.at("output").String()) <= limits.MaxText}, "[reply_cap true]")
	has(t, result.at("output"), "xxxx")
	if taken := daemon.metric(t, "go_memstats_heap_sys_bytes"); taken > 128<<20 {
		t.Errorf("a flood of 256 MiB grew the heap to %d MiB", taken>>20)
	}
	eventually(t, "no container is left", func() bool { return len(podman.Leftovers(t)) == 0 })
}

func TestATeammateThatHammersTheGatewayIsHeldToItsRate(t *testing.T) {
	t.Parallel()
	const perSec, hands, blows = 20, 24, 5
	began := time.Now()
	r := start(t, setup{
		puppets: true, server: fmt.Sprint("teammate_requests_per_sec = ", perSec), rest: agreeable(t).as("scripted"),
	})
	lead := r.lead()
	team, other := lead.team(), lead.team()
	hammer := r.hire(lead, team, "hammer")

	var served, refused atomic.Int64
	var hammering sync.WaitGroup
	defer hammering.Wait()
	for range hands {
		hammering.Go(func() {
			for range blows {
				switch got := post(t.Context(), hammer.url+"/mcp", hammer.token, rpc("team_bb_notifications")); got.status {
				case http.StatusOK:
					if n, took := served.Add(1), time.Since(began); float64(n) > perSec*(1+took.Seconds()) {
						t.Errorf("%d requests were served in %v", n, took)
					}
				case http.StatusTooManyRequests:
					refused.Add(1)
				default:
					t.Errorf("%+v", got)
				}
			}
		})
	}
	eventually(t, "it is refused", func() bool { return refused.Load() > 0 })
	is(t, lead.member(team, "hammer").at("detail"), "running")
	calm := r.hire(lead, other, "calm")
	is(t, calm.ask("hi").status, http.StatusOK)
	calm.answer("undisturbed")
	is(t, lead.result(other, "calm").at("output"), "undisturbed")

	hammering.Wait()
	hammer.call("team_bb_publish", "key", "k", "value", "served again")
}
