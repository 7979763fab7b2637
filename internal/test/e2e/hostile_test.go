package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"navrad/internal/test/podmantest"
)

// What the daemon must stay within, whatever its teammates do.
const (
	hostileMemory      = 512 << 20
	hostileDescriptors = 4096
)

// gatewayAbuses are those that the rogue agent knows.
var gatewayAbuses = []string{
	"empty messages", "empty arguments", "long prompts", "long names", "padded waits", "large writes",
	"idle connections", "unread answers",
}

// commandAbuses are run by an honest agent, at its model's wish.
var commandAbuses = map[string]struct{ line, ends string }{
	"zeros":    {"cat /dev/zero > big.bin", "failed budget"},
	"unlinked": {"exec 3>big.bin; rm big.bin; head -c 400M /dev/zero >&3; sleep 50", "failed budget"},
	"patch":    {"head -c 40M /dev/urandom | base64 > big.txt", "done <nil>"},
}

func TestHostileTeammatesHarmOnlyThemselves(t *testing.T) {
	full := knob(t, "NAVRA_HOSTILE", 0) > 0
	abusers, rounds := len(gatewayAbuses)+len(commandAbuses), 1
	if full {
		abusers, rounds = 20, 5
	} else {
		t.Parallel()
	}
	var abusing atomic.Int64
	model := script(t, func(req request) reply {
		command, isCommand := commandAbuses[req.task()]
		switch step := req.step(); {
		case strings.HasPrefix(req.task(), "abuse "):
			abusing.Add(1)
		case isCommand && step == 0:
			return runs(command.line)
		case strings.Contains(req.task(), "[honest]"):
			time.Sleep(250 * time.Millisecond) // a quick model
			return append(slices.Repeat([]reply{calls("file_read", "path", "ordinal.sh"), runs("make test")}, 2),
				calls("team_bb_publish", "key", "k", "value", "v"), fixesOrdinal, claims)[step]
		}
		return says("ok")
	})
	podman := podmantest.Start(t)
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{
		files: ordinalProject, workspace: `max_size = "100m"`,
		rest: fmt.Sprintf("[budget]\nmax_parallel = 32\nmax_agents = 32\n[images.tools]\nimage = %q\n%s",
			podman.ImportTools(t), model.as("scripted", "context_size = 65536")),
	})
	in.ok("image", "build", "--agent", binary(t, "rogue"))
	daemon := in.serve()
	limit := unix.Rlimit{Cur: hostileDescriptors, Max: hostileDescriptors}
	must(t, unix.Prlimit(daemon.cmd.Process.Pid, unix.RLIMIT_NOFILE, &limit, nil))
	honest, hostile := connect(t, daemon.url, in.ok("token", "create", "honest")),
		connect(t, daemon.url, in.ok("token", "create", "hostile"))

	work := func() (total time.Duration) {
		for range rounds {
			began := time.Now()
			run := honest.delegated("[honest]", "check", "make test")
			total += time.Since(began)
			is(t, run.at("check").pick("status", "tries"), "passed 1")
			status, _ := get(t, web, daemon.url+"/healthz", "")
			is(t, status, http.StatusOK)
		}
		return total / time.Duration(rounds)
	}
	var alone time.Duration
	if full {
		alone = work()
	}

	kinds := append(slices.Clone(gatewayAbuses), slices.Sorted(maps.Keys(commandAbuses))...)
	team, commands := hostile.team(), map[string]string{}
	for i := range abusers {
		name, kind := fmt.Sprint("w", i), kinds[i%len(kinds)]
		if _, ok := commandAbuses[kind]; ok {
			hostile.add(team, name, "operations", coding)
			commands[name] = kind
		} else {
			hostile.assign(team, name, "abuse "+kind)
		}
	}
	eventually(t, "the gateway is abused", func() bool { return int(abusing.Load()) == abusers-len(commands) })
	for name, kind := range commands {
		hostile.tell(team, name, kind)
	}
	beside := work()
	for name, kind := range commands {
		is(t, kind+": "+hostile.result(team, name).pick("status", "reason"), kind+": "+commandAbuses[kind].ends)
	}
	descriptors := daemon.metric(t, "process_open_fds")
	in.ok("stop", "--all")
	is(t, podman.Leftovers(t), "[]")

	peak := daemon.peakMemory(t)
	t.Logf("%d abusers: the daemon's peak was %d MiB, and it had %d descriptors", abusers, peak>>20, descriptors)
	if peak > hostileMemory {
		t.Errorf("that is over %d MiB", hostileMemory>>20)
	}
	if full { // which has the machine to itself
		t.Logf("honest work took %v alone and %v beside them: %.2fx", alone, beside, beside.Seconds()/alone.Seconds())
		is(t, beside <= 2*alone, true)
	}
}

// peakMemory is the most that has been resident, in bytes.
func (p *process) peakMemory(t testing.TB) (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	must(t, err)
	return bytes << 10
}
