package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/protocol/completions"
)

const oneTask = "members: [{name: w, force_tool_iterations: 0}]\nplan: [{id: only, task: Look}]\n"

// tireless is a scripted model that ends only as its task says, or when its tools are taken away.
func tireless(req request) reply {
	switch task := req.Messages[1].Content; {
	case len(req.Tools) == 0:
		return says("No bugs found.")
	case strings.Contains(task, "reply_cap"):
		return reply{Message: says("No bugs found.").Message, finish: "length"}
	case strings.Contains(task, "loop"):
		return calls("file_tree")
	}
	return calls("file_grep", "pattern", fmt.Sprint("word", len(req.Messages)))
}

func TestUnfinishedWorkFailsWithItsOwnReasonAndKeepsItsOutput(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, _ string, s setup) {
		s.rest = script(t, tireless).as("scripted")
		lead := start(t, s).lead()
		team, reasons := lead.team("max_iterations", 8), []string{"max_iterations", "loop", "reply_cap"}
		for _, reason := range reasons {
			lead.assign(team, reason, reason)
		}
		for _, reason := range reasons {
			result := lead.result(team, reason)
			is(t, result.pick("status", "reason"), "failed "+reason)
			has(t, result.at("output"), "No bugs found.")
		}
	})
}

func TestTheGatewayDoesNotTakeAnAgentsWordThatItFinished(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, rest: script(t, func(req request) reply {
		return reply{Message: says("ok").Message, finish: req.task()}
	}).as("scripted")})
	lead := r.lead()
	team := lead.team("max_iterations", 1)
	for reason, finishes := range map[string][]string{"max_iterations": {"stop", "stop"}, "reply_cap": {"length"}} {
		p := r.hire(lead, team, reason)
		for _, finish := range finishes {
			p.ask(finish)
		}
		p.answer("All is well.")
		is(t, lead.result(team, reason).pick("status", "reason", "output"), "failed "+reason+" All is well.")
	}
}

func TestTheDefaultTeamHasTheBudgetsCapAndARunThatReachesItExitsOne(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		if req.job() == "plan" {
			return says(`[{"id": "all", "member": "reviewer", "task": "Read all 60 files"}]`)
		}
		return tireless(req)
	})
	got := install(t, "containerized = false", setup{
		rest: "[budget]\nmax_iterations = 20\n" + model.as("scripted"),
	}).run("run", "Find bugs")
	is(t, []any{got.code, len(model.seen())}, []int{1, 1 + 21 + 1})
	has(t, got.stderr, "max_iterations")
	has(t, model.seen()[22].task(), "Unfinished work of all", "> No bugs found.")
}

func TestAMemberWhoseTeamIsPartialFails(t *testing.T) {
	t.Parallel()
	in := install(t, "containerized = false", setup{rest: crewModel(t, "").as("scripted"), files: map[string]string{
		"teams/half.yaml":  "members: [{name: w, force_tool_iterations: 0}]\nplan: [{id: ok, task: a}, {id: bad, task: b}]\n",
		"teams/outer.yaml": "members: [{name: h, team: half}]\nplan: [{id: top, task: go}]\n",
	}})
	got := in.run("run", "--team", "outer", "go")
	is(t, got.code, 1)
	has(t, got.stdout, "output of ok", "partial")
}

var findingID = regexp.MustCompile(`F\d{3}`)

// finder is a scripted model whose tasks a to d each report 25 findings, in 10 KB.
// Given anything else, it lists the findings that it was shown.
func finder(req request) reply {
	n := slices.Index([]string{"a", "b", "c", "d"}, req.job())
	if n < 0 {
		return says(strings.Join(findingID.FindAllString(req.task(), -1), " "))
	}
	var report strings.Builder
	for i := range 25 {
		fmt.Fprintf(&report, "F%03d: %s\n", 25*n+i, strings.Repeat("details ", 50))
	}
	return says(report.String())
}

var finderTasks = plan(task("a", "w"), task("b", "w"), task("c", "w"), task("d", "w"),
	task("e", "w", "a", "b", "c", "d"))

func TestEveryFindingReachesADependantAndTheAnswer(t *testing.T) {
	t.Parallel()
	for window, staged := range map[int]bool{1_000_000: false, 12_000: true} {
		model := script(t, finder)
		lead := start(t, setup{rest: model.as("scripted", fmt.Sprint("context_size = ", window))}).lead()
		team := lead.crew("w")
		lead.startRun(team, finderTasks)
		run := lead.runResult(team)
		is(t, run.at("status"), "completed")
		for _, output := range []doc{run.at("output"), run.at("tasks", 4, "output")} {
			is(t, len(slices.Compact(slices.Sorted(strings.FieldsSeq(output.String())))), 100)
		}
		is(t, len(model.seen()) > 6, staged)
	}
}

func TestNotesForAMemberThatIsATeamAreTakenOnItsModelWithNoTools(t *testing.T) {
	t.Parallel()
	small, large := script(t, finder), script(t, finder)
	in := install(t, "containerized = false", setup{
		rest: large.as("large", "context_size = 1000000") + small.as("small", "context_size = 12000"),
		files: map[string]string{
			"teams/inner.yaml": "members: [{name: w, model: small, operations: [write]}]\nplan: [{task: List them}]\n",
			"teams/outer.yaml": "members: [{name: w, model: large}, {name: h, team: inner}]\n" +
				"plan: [{id: a, member: w, task: a}, {id: b, member: w, task: b}, {id: c, member: w, task: c},\n" +
				"  {id: e, member: h, task: Gather, depends_on: [a, b, c]}]\n",
		},
	})
	in.ok("run", "--team", "outer", "go")
	lacks(t, large.heard(), "Take notes")
	has(t, small.heard(), "Take notes", "F000 F001", "F073 F074")
	for _, req := range small.seen() {
		if strings.Contains(req.Messages[1].Content, "Take notes") {
			is(t, len(req.Tools), 0)
		}
	}
}

func TestReadingInStagesCarriesOnAfterARestart(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, durable: true, rest: agreeable(t).as("scripted", "context_size = 12000")})
	lead := r.lead()
	team := lead.crew("w")
	lead.startRun(team, plan(task("a", "w"), task("b", "w", "a")))
	r.started().answer(strings.Repeat("a long line of findings\n", 1200))
	first := r.started()
	is(t, first.tools(), "[]")
	first.answer("first notes")
	second := r.started()
	second.ask("hi")
	r.restart()
	second.answer("second notes")
	for p := r.started(); ; p = r.started() {
		if !strings.HasPrefix(p.work.Task, "Take notes") {
			has(t, p.work.Task, "> first notes", "> second notes")
			return
		}
		p.answer("more notes")
	}
}

// bigReader is a scripted model that reads 30 KB files for as long as it has tools.
// If it caches, it says that all but the latest result was cached.
func bigReader(files int, caches bool) func(request) reply {
	return func(req request) reply {
		n := len(req.results())
		r := calls("file_read", "path", fmt.Sprintf("big/%d.txt", n))
		if len(req.Tools) == 0 || n == files {
			r = says(fmt.Sprintf("I read %d files.", n))
		}
		if r = r.costing(req.Chat().Estimate(), 20); caches {
			r.usage.CachedTokens = completions.Request{Messages: req.Messages[:len(req.Messages)-1]}.Chat().Estimate()
		}
		return r
	}
}

func TestAReaderOfBigFilesFinishesWithACacheAndAnswersWithoutOne(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for i := range 30 {
		files[fmt.Sprintf("work/big/%d.txt", i)] = strings.Repeat(strings.Repeat("text ", 20)+"\n", 300)
	}
	for caches, want := range map[bool]string{true: "done <nil>", false: "failed budget"} {
		lead := start(t, setup{
			files: files, rest: script(t, bigReader(30, caches)).as("scripted", "context_size = 200000"),
		}).lead()
		team := lead.team()
		lead.assign(team, "w", "read")
		result := lead.result(team, "w")
		is(t, result.pick("status", "reason"), want)
		has(t, result.at("output"), "I read ")
		is(t, lead.status(team).at("tokens_used").int() <= 2_000_000, true)
	}
}

func TestARunThatSpendsItsBudgetStillHasEveryTasksAnswerAndItsOwn(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply {
		if req.job() == "synthesis" {
			return says(req.task()).costing(req.Chat().Estimate(), 300)
		}
		return tireless(req).costing(req.Chat().Estimate(), 300)
	})
	lead := start(t, setup{rest: model.as("scripted")}).lead()
	team := lead.team("max_tokens", 150_000)
	lead.add(team, "w")
	lead.startRun(team, plan(task("a", "w"), task("b", "w"), task("c", "w"), task("d", "w")))
	run := lead.runResult(team)
	is(t, run.at("status"), "partial")
	is(t, strings.Count(run.at("output").String(), "> No bugs found."), 4)
	if used := run.at("tokens_used").int(); used > 150_000 || used < 100_000 {
		t.Errorf("%d tokens were spent of 150000", used)
	}
}

func TestABudgetHoldsWhateverTheText(t *testing.T) {
	t.Parallel()
	model := script(t, func(req request) reply { return says("ok").costing(len(req.task())*3/4, 1) })
	r := start(t, setup{puppets: true, rest: model.as("scripted")})
	lead := r.lead()
	team, noise := lead.team("max_tokens", 400_000), make([]byte, 185_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var asked []<-chan response
	for i := range 4 {
		asked = append(asked, r.hire(lead, team, fmt.Sprint(i)).askLater(base64.StdEncoding.EncodeToString(noise)))
	}
	for _, call := range asked {
		receive(t, call)
	}
	if used := lead.status(team).at("tokens_used").int(); used == 0 || used > 400_000 {
		t.Errorf("%d tokens were spent of 400000", used)
	}
}

func TestTheOperatorsRunLastsUpToTheCeilingUnlessFlagsBoundIt(t *testing.T) {
	t.Parallel()
	in := install(t, "containerized = false", setup{
		rest: crewModel(t, "").as("scripted"), files: map[string]string{"teams/one.yaml": oneTask},
	})
	daemon := in.serve()
	defer daemon.end(syscall.SIGTERM)
	for i, c := range []struct {
		flags []string
		want  string
	}{
		{nil, "86400 2000000"},
		{[]string{"--timeout", "2h", "--max-tokens", "9000000"}, "7200 9000000"},
		{[]string{"--timeout", "90"}, "90 2000000"},
	} {
		in.ok(append([]string{"run", "--team", "one", "go"}, c.flags...)...)
		is(t, parse(in.ok("result", "--json", fmt.Sprint("team-", i+1))).at("budget").pick("timeout_secs",
			"max_tokens"), c.want)
	}
	has(t, in.run("run", "--timeout", "48h", "go").stderr, "ceiling of 86400")
	is(t, in.run("run", "--timeout", "0", "go").code, 2)
}

func TestWorkThatNeedsCommandsIsRefusedWithNoSandbox(t *testing.T) {
	t.Parallel()
	model := agreeable(t)
	in := install(t, `podman_socket = "down.sock"`, setup{rest: model.as("scripted")})
	got := in.run("run", "--write", "Run the tests")
	is(t, []int{got.code, len(model.seen())}, "[1 0]")
	has(t, got.stderr, "exec needs a sandbox", "down.sock")
}

func TestTheSecondOfTwoRunsKeepsItsEditsWhenItIsInterrupted(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	in := install(t, "containerized = false", setup{rest: model.as("scripted"), files: map[string]string{
		"flows/edit.yaml": "kind: dag\nname: edit\ntasks: [{id: fix, mandate: Fix it, operations: [write]}]\n",
	}})
	begin := func() (*exec.Cmd, func() outcome) {
		cmd := in.command("run", "--flow", "edit")
		return cmd, background(t, cmd)
	}
	sides := func() []string {
		found, _ := filepath.Glob(filepath.Join(in.dir, "state/side-*"))
		return found
	}
	begin()
	receive(t, turns)

	idle, wait := begin()
	receive(t, turns)
	must(t, idle.Process.Signal(syscall.SIGINT))
	lacks(t, wait().stderr, "navrad apply")
	is(t, sides(), "[]")

	second, wait := begin()
	receive(t, turns).reply <- calls("file_write", "path", "new.txt", "content", "an hour's work")
	receive(t, turns)
	must(t, second.Process.Signal(syscall.SIGINT))
	offered := regexp.MustCompile("`navrad (apply [^`]+)`").FindStringSubmatch(wait().stderr)
	is(t, []int{len(offered), len(sides())}, "[2 1]")
	in.ok(strings.Fields(offered[1])...)
	is(t, read(t, in.dir, "work/new.txt"), "an hour's work")
}
