package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// spares waits until n containers are ready, and returns those that run for no team.
func (s *service) spares(n int) (names []string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(n, " spares are ready"), func() bool {
		_, metrics := get(s.t, web, s.daemon.url+"/metrics", "")
		return strings.Contains(metrics, fmt.Sprintf("\nnavra_warm_sandboxes %d\n", n))
	})
	for line := range strings.Lines(s.podman.Run(s.t, "ps", "--format", `{{.Names}} {{index .Labels "navra.team"}}`)) {
		if fields := strings.Fields(line); len(fields) == 1 {
			names = append(names, fields[0])
		}
	}
	return names
}

func TestASpareServesOneAttemptAndIsAdoptedLikeAnyOther(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{server: "warm_pool = 1", tools: true})
	spare := s.spares(1)[0]
	team := s.lead.team()
	s.lead.assign(team, "w", "a confidential task")
	s.next()
	is(t, s.sandbox(team, "w"), spare)
	var inspected []any
	must(t, json.Unmarshal([]byte(s.podman.Run(t, "inspect", spare)), &inspected))
	lacks(t, inspected, "confidential")
	lacks(t, inspected, "NAVRA_TOKEN")

	idle := slices.DeleteFunc(s.spares(1), func(name string) bool { return name == spare })
	s.daemon.end(syscall.SIGKILL)
	s.up()
	again := s.next()
	is(t, []any{again.task(), s.sandbox(team, "w")}, []any{"a confidential task", spare})
	again.reply <- says("first")
	is(t, s.lead.result(team, "w").pick("status", "output"), "done first")
	eventually(t, "the used one is gone, and so is the dead daemon's", func() bool {
		left := fmt.Sprint(s.podman.Leftovers(t))
		return !strings.Contains(left, spare) && !strings.Contains(left, idle[0])
	})

	// No workspace can be given to a container that has started.
	spare = s.spares(1)[0]
	s.lead.assign(team, "coder", "work", "operations", coding, "image", "tools")
	lacks(t, s.sandbox(team, "coder"), spare)
	is(t, s.spares(1), []string{spare})
	long := s.lead.team("timeout_secs", 86400)
	s.lead.assign(long, "w", "work")
	is(t, s.sandbox(long, "w"), spare)

	s.ok("stop", "--all")
	is(t, s.daemon.end(syscall.SIGTERM), 0)
	is(t, s.podman.Leftovers(t), "[]")
}

func TestSparesThatDieOrAreOutdatedAreReplaced(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{server: "warm_pool = 1\ncontainer_pids = 100"})
	replace := func(cause func(old string)) (name string) {
		t.Helper()
		old := s.spares(1)[0]
		cause(old)
		eventually(t, "there is a new spare", func() bool {
			now := s.spares(1)
			name = strings.Join(now, "")
			return len(now) == 1 && name != old
		})
		return name
	}
	replace(func(old string) { s.podman.Run(t, "kill", old) })
	replace(func(string) { s.ok("image", "build", "--agent", binary(t, "navra-agent")) })
	spare := replace(func(string) {
		write(t, s.dir+"/config.toml", strings.Replace(read(t, s.dir, "config.toml"), "pids = 100", "pids = 90", 1))
		s.ok("reload")
	})
	is(t, s.podman.Run(t, "inspect", "--format={{.HostConfig.PidsLimit}}", spare), 90)

	team := s.lead.team()
	s.lead.assign(team, "w", "work")
	is(t, s.sandbox(team, "w"), spare)
}

func TestSparesGiveWayUnderMaxSandboxes(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{server: "warm_pool = 5\nmax_sandboxes = 2"})
	is(t, len(s.spares(2)), 2)
	team := s.lead.team()
	for i, name := range []string{"a", "b"} {
		s.lead.assign(team, name, "work", "operations", coding) // so it can use no spare
		s.next()
		is(t, []int{len(s.spares(1 - i)), len(s.podman.Leftovers(t))}, []int{1 - i, 2})
	}
	s.lead.call("team_shutdown", "team_id", team)
	is(t, len(s.spares(2)), 2)
}

func TestAReportEndsAnAttemptBeforeItsAgentExits(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, rest: agreeable(t).as("scripted")})
	lead := r.lead()
	team := lead.team()
	report := func(token string, body any) int { return post(t.Context(), r.url()+"/v1/report", token, body).status }
	reader, coder := r.hire(lead, team, "reader"), r.hire(lead, team, "coder", "operations", coding)
	is(t, []bool{reader.work.ReportEarly, coder.work.ReportEarly}, "[true false]")
	is(t, []int{
		report(lead.token, map[string]any{"output": "x"}), report(reader.token, map[string]any{"output": 1}),
	}, "[403 400]")

	is(t, report(reader.token, map[string]any{"output": "early"}), 204)
	is(t, lead.result(team, "reader").pick("status", "output"), "done early")
	is(t, report(reader.token, map[string]any{"output": "again"}), 401)
	receive(t, reader.stopped)

	is(t, report(coder.token, map[string]any{"output": "early"}), 204)
	coder.answer("at its exit")
	is(t, lead.result(team, "coder").pick("status", "output"), "done at its exit")
}
