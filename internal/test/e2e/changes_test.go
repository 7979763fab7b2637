package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/token"
)

var (
	editing = []string{"read", "search", "list", "write", "edit", "delete", "git.commit"}
	coding  = append(slices.Clip(editing), "exec")
)

// poem is long enough for edits at its two ends not to touch.
const poem = "one\n2\n3\n4\n5\n6\n7\n8\n9\nten\n"

func editRig(t *testing.T, s setup) (*rig, *caller, string) {
	s.puppets, s.rest = true, s.rest+labelRules+agreeable(t).as("scripted")
	files := map[string]string{
		"work/poem.txt": poem, "work/old.txt": "old\n", "work/.env": canary + "\n", "work/customers/list.md": "names\n",
	}
	maps.Copy(files, s.files)
	s.files = files
	r := start(t, s)
	lead := r.lead()
	return r, lead, lead.team()
}

func (c *caller) edit(old, replacement string) {
	c.t.Helper()
	c.call("file_edit", "path", "poem.txt", "old_string", old, "new_string", replacement)
}

func (c *caller) poem() string {
	c.t.Helper()
	return strings.Join(strings.Fields(c.call("file_read", "path", "poem.txt").at("content").String()), " ")
}

func (c *caller) diff(team string, which ...any) doc {
	c.t.Helper()
	return c.call("team_diff", append(which, "team_id", team)...)
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

// gitApply has real git apply a patch to dir.
func gitApply(t testing.TB, dir, patch string, flags ...string) {
	t.Helper()
	cmd := exec.Command("git", append([]string{"apply"}, flags...)...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(patch)
	if got := run(t, cmd); got.code != 0 {
		t.Fatalf("git apply: %s\n%s", got.stderr, patch)
	}
}

func trees(t testing.TB, state string) []string {
	found, err := filepath.Glob(filepath.Join(state, "workspaces/trees/*/files"))
	must(t, err)
	return found
}

func (r *rig) awaitNoTrees() {
	r.t.Helper()
	eventually(r.t, "the private workspaces are gone", func() bool { return len(trees(r.t, string(r.state()))) == 0 })
}

func TestWriteOperationsChangeOnlyAPrivateCopy(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	has(t, lead.add(team, "half", "operations", []string{"read", "edit"}).at("tools"), "file_edit")
	lacks(t, lead.member(team, "half").at("tools"), "file_write")
	has(t, lead.refused("file_write", "path", "x", "content", "x"), "only a teammate")

	w, reader := r.hire(lead, team, "w", "operations", editing), r.hire(lead, team, "reader")
	has(t, w.work.PersonaPrompt, "private copy", "Confidential files are left out")
	w.edit("one", "ONE")
	w.call("file_write", "path", "/workspace/docs/new.md", "content", "")
	w.call("file_delete", "path", "old.txt")
	is(t, len(w.call("git_commit", "message", "Shout").at("commit").String()), 40)
	has(t, w.refused("file_write", "path", "../../escape", "content", "x"), "outside the workspace")
	has(t, w.refused("file_write", "path", ".git/hooks/pre-commit", "content", "x"), ".git")
	has(t, w.call("file_grep", "pattern", "ONE").at("matches"), "poem.txt")
	has(t, reader.poem(), "one")
	has(t, lead.diff(team, "teammate", "w").at("notes"), "still be at work")
	w.answer("done")
	is(t, lead.result(team, "w").pick("files_changed", "label"), "3 map[confidentiality:Public integrity:Trusted]")
	is(t, lead.diff(team, "teammate", "reader").pick("diff", "files"), " []")
	has(t, lead.refused("team_diff", "team_id", team), "no run")

	// A follow-up carries on where it left off.
	lead.tell(team, "w", "more")
	w = r.started()
	w.edit("ten", "TEN")
	w.answer("done")
	lead.result(team, "w")
	diff := lead.diff(team, "teammate", "w")
	is(t, []any{diff.at("files").each("path"), diff.at("files").each("status")},
		"[[docs/new.md old.txt poem.txt] [added deleted modified]]")
	is(t, read(t, r.dir, "work/poem.txt"), poem)
	is(t, r.navrad("diff", team, "w").stdout, diff.at("diff"))
	gitApply(t, filepath.Join(r.dir, "work"), diff.at("diff").String())
	is(t, read(t, r.dir, "work/poem.txt"), strings.NewReplacer("one", "ONE", "ten", "TEN").Replace(poem))
}

func TestLabelledFilesComeOnlyWithClearance(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	plain := r.hire(lead, team, "plain", "operations", editing)
	lacks(t, plain.call("file_tree"), "customers")
	plain.refused("file_read", "path", ".env")

	cleared := r.hire(lead, team, "cleared", "operations", editing, "clearance", "Sensitive")
	is(t, level(lead.member(team, "cleared")), "Sensitive")
	cleared.refused("file_read", "path", ".env")
	cleared.call("file_edit", "path", "customers/list.md", "old_string", "names", "new_string", canary)
	has(t, lead.refused("team_diff", "team_id", team, "teammate", "cleared"), "withheld", "navrad diff team-1 cleared")
	cleared.answer("done")
	lead.result(team, "cleared")
	has(t, r.navrad("diff", team, "cleared").stdout, canary)

	// Whoever builds on that patch takes on its label, even by way of a conflict.
	lead.assign(team, "heir", "work", "workspace_from", "cleared")
	is(t, lead.result(team, "heir").pick("reason", "withheld"), "conflict true")
	has(t, r.navrad("result", team, "heir").stderr, "customers/list.md")
	snoop(lead, team)
	lacks(t, lead.heard.String(), canary)

	insider := r.leadWith(token.Claims{Clearance: ifc.Secret})
	own := insider.team()
	p := r.hire(insider, own, "w", "operations", editing, "clearance", "secret")
	has(t, p.call("file_read", "path", ".env"), canary)
	is(t, level(insider.diff(own, "teammate", "w")), "Secret")
	insider.add(own, "later")
	is(t, level(insider.member(own, "later")), "Secret")
}

func TestARemoteTeammateGetsNoLabelledWorkspace(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{rest: agreeable(t).as("cloud", `locality = "remote"`)})
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "operations", editing,
		"clearance", "pii", "locality", "remote"), "omit clearance")
	cleared := r.hire(lead, team, "cleared", "operations", editing, "clearance", "secret")
	is(t, cleared.work.Model, "scripted")
	cleared.edit("one", canary)
	cleared.answer("done")
	lead.assign(team, "remote", "work", "workspace_from", "cleared", "locality", "remote")
	has(t, lead.result(team, "remote").pick("status", "error"), "failed", "labelled Secret")
}

func TestAPatchSurvivesEveryEnding(t *testing.T) {
	t.Parallel()
	r, lead, _ := editRig(t, setup{})
	for name, end := range map[string]func(team string, p *puppet){
		"crash":     func(_ string, p *puppet) { p.exit <- outcome{code: 1} },
		"terminate": func(team string, _ *puppet) { lead.signal(team, "w", "terminate") },
		"remove":    func(team string, _ *puppet) { lead.call("team_remove", "team_id", team, "teammate", "w") },
		"shutdown":  func(team string, _ *puppet) { lead.call("team_shutdown", "team_id", team) },
		"restart":   func(string, *puppet) { r.restart() },
	} {
		team := lead.team()
		p := r.hire(lead, team, "w", "operations", editing)
		p.call("file_write", "path", "new.txt", "content", name)
		end(team, p)
		is(t, lead.result(team, "w").pick("status", "files_changed"), "failed 1")
		lead.call("team_shutdown", "team_id", team)
		r.awaitNoTrees()
		has(t, lead.diff(team, "teammate", "w").at("diff"), "+"+name)
	}
}

func TestAPatchSurvivesTheDaemonsDeath(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	in := install(t, "containerized = false", setup{rest: model.as("scripted")})
	token, daemon := in.ok("token", "create", "me"), in.serve()
	lead := connect(t, daemon.url, token)
	lead.assign(lead.team(), "w", "work", "operations", editing)
	receive(t, turns).reply <- calls("file_write", "path", "new.txt", "content", "unsaved\n")
	receive(t, turns)
	daemon.end(syscall.SIGKILL)
	has(t, in.run("diff", "team-1", "w").stderr, "start it with navrad serve")

	daemon = in.serve()
	lead = connect(t, daemon.url, token)
	has(t, lead.diff("team-1", "teammate", "w").at("diff"), "+unsaved")
	lead.call("team_shutdown", "team_id", "team-1")
	eventually(t, "the tree is gone", func() bool { return len(trees(t, filepath.Join(in.dir, "state"))) == 0 })
	daemon.end(syscall.SIGTERM)
	has(t, in.ok("apply", "team-1", "w", "--unfinished"), "added", "new.txt")
	is(t, read(t, in.dir, "work/new.txt"), "unsaved\n")
	has(t, in.ok("audit"), "operator.read_patch")
}

func TestAWorkspaceIsBounded(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{workspace: "max_size = \"64k\""})
	p := r.hire(lead, team, "w", "operations", editing)
	has(t, p.refused("file_write", "path", "big", "content", strings.Repeat("x", 100<<10)), "too large")
	write(t, filepath.Join(r.dir, "work/big"), strings.Repeat("x", 100<<10))
	lead.assign(team, "late", "work", "operations", editing)
	has(t, lead.result(team, "late").pick("status", "error"), "failed", "too large")
}

func TestWorkspaceFromWaitsForItsSourceAndFollowsIt(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "workspace_from", "nobody"), "workspace_from")
	author := r.hire(lead, team, "author", "operations", editing)
	lead.assign(team, "tester", "test", "operations", editing, "workspace_from", "author")
	lead.assign(team, "reviewer", "review", "workspace_from", []string{"tester", "author"})
	is(t, lead.member(team, "tester").at("detail"), "queued")
	author.edit("one", "ONE")
	author.answer("done")

	tester := r.job("test")
	tester.edit("ten", "TEN")
	tester.answer("done")
	reviewer := r.job("review")
	is(t, reviewer.poem(), "ONE 2 3 4 5 6 7 8 9 TEN")
	reviewer.refused("file_write", "path", "x", "content", "x")
	reviewer.answer("make it Spanish")
	is(t, lead.result(team, "tester").at("files_changed"), 1)
	has(t, lead.diff(team, "teammate", "tester").at("diff"), "+ONE", "+TEN") // so it applies by itself

	lead.tell(team, "author", "fix")
	lead.tell(team, "reviewer", "again")
	author = r.job("fix")
	author.edit("ONE", "Uno")
	author.answer("done")
	is(t, r.job("again").poem(), "Uno 2 3 4 5 6 7 8 9 TEN")
}

func TestARunsTasksBuildOnEachOtherAndYieldOnePatch(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	lead.add(team, "dev", "operations", editing)
	lead.add(team, "reviewer")
	run := lead.startRun(team, plan(task("top", "dev"), task("left", "dev", "top"), task("right", "dev", "top"),
		task("review", "reviewer", "left", "right"), task("failed", "dev")))
	first := r.jobs("top", "failed")
	first["top"].call("file_write", "path", "new.txt", "content", "base\n")
	first["failed"].call("file_write", "path", "half.txt", "content", "half\n")
	first["failed"].exit <- outcome{code: 1}
	write(t, filepath.Join(r.dir, "work/old.txt"), "the user types on\n")
	first["top"].answer("done")

	sides := r.jobs("left", "right")
	is(t, sides["left"].call("file_read", "path", "old.txt").at("content"), "old\n")
	sides["left"].edit("one", "ONE")
	sides["right"].edit("ten", "TEN")
	sides["right"].call("file_edit", "path", "new.txt", "old_string", "base", "new_string", "built on")
	is(t, sides["right"].poem(), "one 2 3 4 5 6 7 8 9 TEN")
	sides["left"].answer("done")
	sides["right"].answer("done")
	r.job("review")
	r.restart()
	review := r.job("review")
	is(t, review.poem(), "ONE 2 3 4 5 6 7 8 9 TEN")
	review.answer("good")
	r.job("synthesis").answer("done")

	is(t, lead.runResult(team).pick("status", "files_changed"), "partial 2")
	r.awaitNoTrees()
	is(t, lead.diff(team).at("files").each("path"), "[new.txt poem.txt]")
	is(t, lead.diff(team, "task", "failed").at("files").each("path"), "[half.txt]")
	has(t, lead.refused("team_diff", "team_id", team, "task", "nope"), "there is no")
	is(t, r.navrad("apply", run, "--check").code, 0)
	is(t, read(t, r.dir, "work/poem.txt"), poem)
	is(t, r.navrad("apply", run).code, 0)
	is(t, read(t, r.dir, "work/new.txt")+read(t, r.dir, "work/old.txt"), "built on\nthe user types on\n")
	has(t, r.navrad("apply", run).stderr, "already")
}

func TestAConflictingTaskGoesBackAndNothingIsLost(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	lead.add(team, "dev", "operations", editing)
	lead.startRun(team, plan(task("a", "dev"), task("b", "dev"), task("both", "dev", "a", "b")))
	jobs := r.jobs("a", "b")
	for _, id := range []string{"a", "b"} {
		jobs[id].call("file_write", "path", id+".txt", "content", id)
		jobs[id].edit("one", "by "+id)
	}
	jobs["a"].answer("done")
	eventually(t, "a is merged", func() bool {
		return lead.call("team_wait", "team_id", team, "timeout_secs", 0).at("run", "tasks", 0, "status").v == "COMPLETED"
	})
	jobs["b"].answer("done")
	again := r.job("b")
	has(t, again.work.Resume, "conflict", "except in poem.txt", "+by b")
	again.edit("by a", "by b alone")
	again.refused("team_give_up", "reason", " ")
	_, _ = again.try("team_give_up", "reason", "they cannot both be first") // its token may die before the answer
	r.job("synthesis").answer("done")
	run := lead.runResult(team)
	is(t, []any{run.at("status"), run.at("tasks").each("status"), run.at("tasks").each("merged")},
		"[partial [COMPLETED FAILED BLOCKED] [true false false]]")
	is(t, lead.diff(team).at("missing_tasks"), "[b both]")
	has(t, lead.diff(team, "task", "b").at("diff"), "+by b alone", "a.txt", "b.txt")

	is(t, r.navrad("apply", team).code, 0)
	r.refuses("apply", team, "--task", "b")
	is(t, r.navrad("apply", team, "--task", "b", "--unfinished").code, 0)
	has(t, read(t, r.dir, "work/poem.txt"), "by b alone")
}

func TestSubteamsSeeTheirLeadsChangesAndTeamsPassThemOn(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, rest: agreeable(t).as("scripted"), files: map[string]string{
		"work/poem.txt":   poem,
		"teams/crew.yaml": "members: [{name: w, operations: [read, edit]}]\nplan: [{id: inner, task: Edit}]\n",
	}})
	lead := r.lead()
	team := lead.team()
	lead.add(team, "dev", "operations", editing)
	lead.call("team_add", "team_id", team, "name", "crew", "team", "crew")
	lead.startRun(team, plan(task("first", "dev"), task("second", "crew", "first"), task("third", "dev", "second")))

	first := r.job("first")
	first.edit("one", "ONE")
	asked := inBackground(func() doc {
		return first.call("flow_escalate", "mandate", "check", "tasks", []any{
			map[string]any{"id": "look", "mandate": "look"},
		})
	})
	look := r.job("look")
	has(t, look.poem(), "ONE")
	look.answer("fine")
	is(t, receive(t, asked).pick("status", "files_changed"), "completed <nil>")
	first.answer("done")

	inner := r.job("inner")
	inner.edit("ONE", "Uno")
	inner.answer("done")
	r.job("synthesis").answer("done")
	third := r.job("third")
	has(t, third.poem(), "Uno")
	third.answer("done")
	r.job("synthesis").answer("done")
	is(t, lead.runResult(team).pick("status", "files_changed"), "completed 1")
	has(t, lead.diff(team).at("diff"), "-one\n+Uno")
}

func TestApplyKeepsOutOfTheDaemonsOwnFiles(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	p := r.hire(lead, team, "w", "operations", editing)
	p.call("file_write", "path", "state/run/planted", "content", "x")
	has(t, r.navrad("apply", team, "w", "--unfinished", "--dir", r.dir).stderr, "the daemon's own files")
	is(t, r.navrad("apply", team, "w", "--unfinished", "--dir", t.TempDir()).code, 0)
}

func TestCommandsNeverRunOnTheHost(t *testing.T) {
	t.Parallel()
	bare := start(t, setup{rest: agreeable(t).as("scripted")}).lead()
	has(t, bare.refused("team_add", "team_id", bare.team(), "name", "w", "operations", coding), "exec needs a sandbox")

	r, lead, team := editRig(t, setup{rest: "[images.go]\ndescription = \"Go 1.26\"\n"})
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "operations", coding, "image", "evil:latest"),
		"not allowed", "go: Go 1.26")
	has(t, lead.refused("team_add", "team_id", team, "name", "x", "image", "go"), "grant the operation exec")
	p, mark := r.hire(lead, team, "w", "operations", coding), filepath.Join(t.TempDir(), "mark")
	p.refused("exec_run", "command", []string{"touch", mark}) // a puppet runs in-process
	has(t, p.refused("exec_run", "command", " "), "give a shell line")
	has(t, lead.refused("exec_run", "command", []string{"touch", mark}), "only a teammate")
	if _, err := os.Stat(mark); err == nil {
		t.Error("the command ran")
	}
}

func TestRunWithWriteOffersAPatch(t *testing.T) {
	t.Parallel()
	in := install(t, "containerized = false", setup{rest: script(t, func(req request) reply {
		switch {
		case req.job() == "plan":
			return says(`[{"id": "fix", "member": "developer", "task": "Fix it"}]`)
		case req.job() == "fix" && len(req.results()) == 0:
			return calls("file_edit", "path", "src/auth.go", "old_string", `"hunter2"`, "new_string", "secret()")
		}
		return says("fixed")
	}).as("scripted")})
	got := in.run("run", "--write", "Fix the password")
	is(t, fmt.Sprint(got.code, got.stdout), "0fixed\n")
	has(t, got.stderr, "navrad apply run-1", "cannot run commands")
	has(t, read(t, in.dir, "work/src/auth.go"), "hunter2")
	has(t, in.ok("apply", "run-1"), "modified  src/auth.go  +1 -1")
	has(t, read(t, in.dir, "work/src/auth.go"), "secret()")
}

func TestWorkSurvivesACopyThatIsMadeAgainAtOnce(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{workspace: `max_size = "64k"`})
	p := r.hire(lead, team, "w", "operations", coding)
	lead.tell(team, "w", "next")
	p.edit("one", "ONE")
	p.call("file_write", "path", ".gitignore", "content", "build\n")
	write(t, filepath.Join(trees(t, string(r.state()))[0], "build"), strings.Repeat("x", 1<<20)) // as a command would
	has(t, r.job("next").poem(), "ONE")
}

func TestAChainPassesThroughTasksThatChangeNothing(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	lead.add(team, "dev", "operations", editing)
	lead.add(team, "thinker", "operations", []string{})
	lead.add(team, "auditor", "clearance", "secret")
	lead.startRun(team, plan(task("make", "dev"), task("think", "thinker", "make"), task("test", "dev", "think"),
		task("audit", "auditor", "test"), task("late", "dev")), "parallel_dispatch", false)
	first := r.job("make")
	first.edit("one", "ONE")
	write(t, filepath.Join(r.dir, "work/poem.txt"), strings.Replace(poem, "ten", "the user types on", 1))
	first.answer("done")
	r.job("think").answer("done")
	test := r.job("test")
	has(t, test.poem(), "ONE")
	test.answer("done")
	r.job("audit").answer("done")
	late := r.job("late")
	late.edit("ten", "TEN")
	late.answer("done")
	r.job("synthesis").answer("done")
	is(t, lead.runResult(team).at("status"), "completed")
	has(t, lead.diff(team).pick("diff", "label"), "+ONE", "+TEN", "Public")
}

func TestATeammateBuildsOnlyOnAttemptsThatHaveEnded(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	author := r.hire(lead, team, "author", "operations", editing)
	author.edit("one", "ONE")
	author.answer("done")
	r.hire(lead, team, "tester", "operations", editing, "workspace_from", "author").answer("done")
	lead.result(team, "tester")
	lead.tell(team, "author", "more")
	r.started().edit("ten", "half")
	is(t, r.hire(lead, team, "reviewer", "workspace_from", "tester").poem(), "ONE 2 3 4 5 6 7 8 9 ten")
}

func TestAttemptsTasksAndRunsNameThePatchThatTheyEndedWith(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{files: map[string]string{
		"teams/crew.yaml": "members: [{name: w, operations: [read, edit]}]\nplan: [{id: inner, task: Edit}]\n",
	}})
	lead.add(team, "dev", "operations", editing)
	for _, word := range []string{"one", "ten"} {
		lead.tell(team, "dev", word)
		dev := r.job(word)
		dev.edit(word, strings.ToUpper(word))
		dev.answer("done")
		lead.result(team, "dev")
	}
	lead.call("team_add", "team_id", team, "name", "crew", "team", "crew")
	lead.tell(team, "crew", "shout")
	inner := r.job("inner")
	inner.edit("5", "FIVE")
	inner.answer("done")
	r.job("synthesis").answer("done")
	lead.result(team, "crew")

	db, err := store.Open(t.Context(), filepath.Join(string(r.state()), "state.db"))
	must(t, err)
	defer db.Close()
	added := func(digest string) []string {
		p, err := db.Patch(digest)
		must(t, err)
		text, err := db.PatchText(p.Total)
		must(t, err)
		return regexp.MustCompile(`\+[A-Z]+`).FindAllString(text, -1)
	}
	for id, want := range map[store.AttemptID]string{
		{Member: 1, Number: 1}: "[+ONE]", {Member: 1, Number: 2}: "[+ONE +TEN]", {Member: 2, Number: 1}: "[+FIVE]",
	} {
		attempt, err := db.Attempt(t.Context(), id)
		must(t, err)
		is(t, added(attempt.PatchDigest), want)
	}
	run, err := db.Run(t.Context(), 1)
	must(t, err)
	is(t, added(run.PatchDigest), "[+FIVE]")
	task, err := db.RunTask(t.Context(), 1, 0)
	must(t, err)
	_, digest, _ := strings.Cut(task.Artifact, "@")
	is(t, added(digest), "[+FIVE]")
}

func TestAMemberThatIsATeamCarriesOnFromItsLastMessage(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, rest: agreeable(t).as("scripted"), files: map[string]string{
		"work/poem.txt": poem, "teams/crew.yaml": "members: [{name: w, operations: [read, edit]}]\n" +
			"plan: [{id: inner, task: Edit}]\n",
	}})
	lead := r.lead()
	team := lead.team()
	lead.call("team_add", "team_id", team, "name", "crew", "team", "crew")
	for _, word := range []string{"one", "ten"} {
		lead.tell(team, "crew", "shout")
		inner := r.job("inner")
		inner.edit(word, strings.ToUpper(word))
		inner.answer("done")
		r.job("synthesis").answer("done")
		lead.result(team, "crew")
		is(t, r.navrad("apply", team, "crew").code, 0)
	}
	has(t, lead.diff(team, "teammate", "crew").at("diff"), "+ONE", "+TEN")
	is(t, strings.Fields(read(t, r.dir, "work/poem.txt")), "[ONE 2 3 4 5 6 7 8 9 TEN]")
}

func TestAPatchInPartOfARepositorySaysHowGitTakesIt(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	is(t, run(t, exec.Command("git", "init", "-q", r.dir)).code, 0)
	r.hire(lead, team, "w", "operations", editing).edit("one", "ONE")
	diff := lead.diff(team, "teammate", "w")
	has(t, diff.at("notes"), "--directory=work")
	gitApply(t, r.dir, diff.at("diff").String(), "--directory=work")
	has(t, read(t, r.dir, "work/poem.txt"), "ONE")
}
