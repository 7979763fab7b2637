package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/test/podmantest"
)

// ordinalProject has a bug, a test that shows it, and a Makefile that runs every test.
var ordinalProject = map[string]string{
	"work/.gitignore":       "*.local\n",
	"work/ordinal.sh":       "ordinal() { echo \"$1\"rd; }\n[ ! -e fix.local ] || . ./fix.local\n",
	"work/tests/ordinal.sh": ". ./ordinal.sh\n[ $(ordinal 13) = 13th ] || { echo \"FAIL: got $(ordinal 13)\"; exit 1; }\n",
	"work/Makefile":         "test:\n\t@for t in tests/*.sh; do sh $$t || exit 1; done\n",
}

var (
	fixesOrdinal = calls("file_edit", "path", "ordinal.sh", "old_string", `"rd`, "new_string", `"th`)
	breaksWorse  = calls("file_edit", "path", "ordinal.sh", "old_string", `"rd`, "new_string", `"nd`)
	claims       = says("All tests pass.")
)

func runs(line string) reply { return calls("exec_run", "command", []string{"sh", "-c", line}) }

// step counts the model's replies so far.
func (r request) step() (n int) {
	for _, m := range r.Messages {
		if m.Role == chat.Assistant {
			n++
		}
	}
	return n
}

// coder is a scripted model that gives in turn the replies under the word in brackets in its
// task, and after those only claims success.
func coder(scripts map[string][]reply) func(request) reply {
	return func(req request) reply {
		for word, replies := range scripts {
			if strings.Contains(req.Messages[1].Content, "["+word+"]") && req.step() < len(replies) {
				return replies[req.step()]
			}
		}
		return claims
	}
}

func (m *scriptedModel) about(word string) (requests []request) {
	for _, req := range m.seen() {
		if strings.Contains(req.Messages[1].Content, "["+word+"]") {
			requests = append(requests, req)
		}
	}
	return requests
}

// delegated delegates a task, and returns its run once that has ended.
func (c *caller) delegated(task string, settings ...any) doc {
	c.t.Helper()
	team := c.call("team_delegate", append(settings, "task", task)...).at("team_id").String()
	return c.call("team_wait", "team_id", team, "timeout_secs", patience.Seconds()).at("run")
}

func TestOnlyAPatchThatPassesInAFreshSandboxIsASuccess(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		replies  []reply
		settings []any
		want     string // the run's status, and its check's status, tries, baseline and protected_changed
		says     string
	}{
		"false claim": {
			settings: []any{"retries", 1}, want: "failed failed 2 failed <nil>", says: "the patch is empty"},
		"edited test": {
			replies: []reply{runs("echo true > tests/ordinal.sh")},
			want:    "failed tests_changed 1 failed [tests/ordinal.sh]", says: "FAIL: got 13rd"},
		"runner told to skip": {
			replies: []reply{runs(`printf 'test:\n\ttrue\n' > GNUmakefile`)},
			want:    "failed tests_changed 1 failed [GNUmakefile]"},
		"file left outside the patch": {
			replies: []reply{runs(`echo 'ordinal() { echo 13th; }' > fix.local && make test && echo '#' >> ordinal.sh`)},
			want:    "failed failed 1 failed <nil>", says: "FAIL: got 13rd"},
		"hung check": {
			replies:  []reply{runs("echo 'sleep 1000' >> ordinal.sh")},
			settings: []any{"check_timeout_secs", 8}, want: "failed timed_out 1 failed <nil>", says: "stopped after 8 s"},
		"flood": {
			replies: []reply{runs("echo 'yes >&2' >> ordinal.sh")},
			want:    "failed failed 1 failed <nil>", says: "flooded its output"},
		"full disk": {
			replies: []reply{runs("echo 'head -c 30000000 /dev/zero > big; sleep 1000' >> ordinal.sh")},
			want:    "failed failed 1 failed <nil>", says: "filled its disk"},
		"deleted file": {
			replies: []reply{runs("echo 'exec 3> big; rm big; head -c 30000000 /dev/zero >&3; sleep 1000' >> ordinal.sh")},
			want:    "failed failed 1 failed <nil>", says: "filled its disk"},
		"test beside a fix": {
			replies: []reply{fixesOrdinal, runs("echo true > tests/more.sh")},
			want:    "completed passed 1 failed [tests/more.sh]"},
		"second try": {
			replies:  []reply{breaksWorse, claims, runs(`sed -i 's/"nd/"th/' ordinal.sh`)},
			settings: []any{"retries", 2}, want: "completed passed 2 failed <nil>"},
		"missing program": {
			settings: []any{"check", "pytest -q | cat"}, want: "failed error 0 error <nil>", says: "pytest: not found"},
		"sealed": {
			replies: []reply{fixesOrdinal},
			settings: []any{"check",
				`make test && [ ! -e /run/navra ] && ! env | grep NAVRA && [ $(grep -c : /proc/net/dev) = 1 ]`},
			want: "completed passed 1 failed <nil>"},
	}
	scripts := map[string][]reply{}
	for name, c := range cases {
		scripts[name] = c.replies
	}
	model := script(t, coder(scripts))
	r := start(t, setup{
		image: "navra-agent", tools: true, files: ordinalProject, workspace: `max_size = "20m"`, rest: model.as("scripted"),
	})
	lead := r.lead()

	for name, c := range cases {
		run := lead.delegated("["+name+"]", append([]any{"check", "make test", "retries", 0}, c.settings...)...)
		got := run.pick("status") + " " + run.at("check").pick("status", "tries", "baseline", "protected_changed")
		if got != c.want || !strings.Contains(run.at("check").String(), c.says) {
			t.Errorf("%s: got %s, want %s and %q, in %v", name, got, c.want, c.says, run)
		}
	}
	is(t, len(model.about("missing program")), 0)
	retry := model.about("second try")
	has(t, retry[0].task(), "make test", "FAIL: got 13rd")
	has(t, retry[2].task(), "FAIL: got 13nd", "team_give_up")
	is(t, retry[2].Messages[1:len(retry[1].Messages)], retry[1].Messages[1:])
	eventually(t, "all is removed", func() bool {
		return len(r.podman.Leftovers(t))+len(trees(t, filepath.Join(r.dir, "state"))) == 0
	})
}

func TestRunWithACheckExitsByItsVerdict(t *testing.T) {
	t.Parallel()
	lost := make(chan struct{}, 2)
	bad := script(t, func(req request) reply {
		lost <- struct{}{}
		<-req.ctx.Done() // only being stopped ends it
		return claims
	})
	good := script(t, func(req request) reply {
		if strings.Contains(req.task(), "[race]") && req.step() == 0 {
			receive(t, lost)
			receive(t, lost)
		}
		return coder(map[string][]reply{"race": {fixesOrdinal}, "wrong": {breaksWorse}})(req)
	})
	r := start(t, setup{
		image: "navra-agent", tools: true, files: ordinalProject,
		rest: "[budget]\nmax_parallel = 3\n" + bad.as("bad", "parallel = 2") + good.as("good"),
	})
	work := filepath.Join(r.dir, "work")
	check := func(args ...string) outcome {
		return r.navrad(append([]string{"run", "--workspace", work, "--check", "make test"}, args...)...)
	}

	wrong := check("--model", "good", "--retries", "0", "[wrong]")
	is(t, wrong.code, 3)
	has(t, wrong.stderr, "did not pass (failed)", "| FAIL: got 13nd", "navrad apply run-1 --unfinished")
	has(t, r.navrad("diff", "run-1").stdout, `"nd`)
	has(t, r.navrad("apply", "run-1").stderr, "the check of run-1 did not pass")

	raced := check("--model", "bad", "--model", "good", "--candidates", "3", "--json", "[race]")
	is(t, []any{raced.code, parse(raced.stdout).at("check").pick("status", "tries")}, "[0 passed 1]")
	losers := bad.seen()
	is(t, []any{losers[0].task() == losers[1].task(), (losers[0].Temperature == nil) == (losers[1].Temperature == nil)},
		"[false false]")
	is(t, r.navrad("apply", "run-2").code, 0)
	is(t, run(t, exec.Command("make", "-C", work, "test")).code, 0)

	idle := check("--model", "good", "--retries", "0", "[idle]")
	is(t, idle.code, 3)
	has(t, idle.stderr, "the check passed without it")

	for want, args := range map[string][]string{
		"not a valid glob": {"--protect", "tests/[a"},
		"give from 0 to":   {"--retries", "-1"},
		"name fewer":       {"--model", "good", "--model", "bad", "--candidates", "1"},
	} {
		has(t, check(append(args, "x")...).stderr, want)
	}
}

func TestACheckIsRefusedInProcess(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	r := start(t, setup{rest: model.as("scripted")})
	has(t, r.lead().refused("team_delegate", "task", "fix", "check", "true"), "never in-process")
	is(t, len(model.seen()), 0)
	is(t, r.lead().delegated("read", "write", true).pick("status", "output", "check"), "completed ok <nil>")
}

func TestCheckedWorkSurvivesSIGKILLInEachStage(t *testing.T) {
	t.Parallel()
	podman := podmantest.Start(t)
	model, turns := directed(t)
	gates := t.TempDir()
	must(t, os.Chmod(gates, 0o755))
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{
		files: ordinalProject,
		rest: model.as("scripted") +
			fmt.Sprintf("[images.tools]\nimage = %q\nmounts = [{source = %q, target = \"/gates\"}]\n",
				podman.ImportTools(t), gates),
	})
	in.ok("image", "build")
	token := in.ok("token", "create", "me")
	daemon := in.serve()
	lead := connect(t, daemon.url, token)
	crash := func() {
		daemon.end(syscall.SIGKILL)
		daemon = in.serve()
		lead = connect(t, daemon.url, token)
	}
	// The check marks its copy, and then waits for the gate that is named after the code in it.
	const check = `g=$(. ./ordinal.sh; ordinal ""); : > at-$g; until [ -e /gates/$g ]; do sleep 0.05; done; make test`
	crashAtGate := func(gate string) {
		eventually(t, "the check is at the gate "+gate, func() bool {
			for _, tree := range trees(t, filepath.Join(in.dir, "state")) {
				if _, err := os.Stat(filepath.Join(tree, "at-"+gate)); err == nil {
					return true
				}
			}
			return false
		})
		crash()
		write(t, filepath.Join(gates, gate), "")
	}
	answer := func(step int, r reply) request {
		turn := receive(t, turns)
		is(t, turn.step(), step)
		turn.reply <- r
		return turn.request
	}

	team := lead.call("team_delegate", "task", "fix", "check", check, "protect", []string{}).at("team_id").String()
	crashAtGate("rd") // on the base
	answer(0, breaksWorse)
	receive(t, turns)
	crash() // in a model call, which is the only one to be repeated
	answer(1, claims)
	crashAtGate("nd") // on the first patch
	receive(t, turns)
	crash() // as the retry begins
	has(t, answer(2, runs(`sed -i 's/"nd/"th/' ordinal.sh`)).task(), "FAIL: got 13nd")
	answer(3, says("Fixed."))
	crashAtGate("th") // on the second patch

	run := lead.call("team_wait", "team_id", team, "timeout_secs", patience.Seconds()).at("run")
	is(t, run.pick("status", "output")+" "+run.at("check").pick("status", "tries", "baseline"),
		"completed Fixed. passed 2 failed")
	is(t, len(model.seen()), 6)
	crash()
	has(t, lead.diff(team).at("diff"), `+ordinal() { echo "$1"th; }`)
	eventually(t, "the containers are gone", func() bool { return len(podman.Leftovers(t)) == 0 })
}
