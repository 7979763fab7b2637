package supervisor_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"navrad/internal/protocol/assignment"
	"navrad/internal/store"
	"navrad/sandbox"
	"navrad/supervisor/patchview"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// checkTime is how long a check takes, and settle how long the copies around one may.
const checkTime, settle = time.Minute, 10 * time.Second

// playChecks plays a check that passes if poem.txt has the word in tests/want, or else the
// check's own line. It returns how many have been started.
func (r *rig) playChecks() *atomic.Int32 {
	count := new(atomic.Int32)
	r.driver.Run = func(ctx context.Context, spec sandbox.Spec, command sandbox.Command) sandbox.Outcome {
		count.Add(1)
		select {
		case <-time.After(checkTime):
		case <-ctx.Done():
		}
		want := command.Argv[len(command.Argv)-1]
		if want == "missing" {
			return sandbox.Outcome{Code: 127, Stdout: "check: 1: missing: not found\n"}
		}
		if word, err := os.ReadFile(filepath.Join(spec.Workspace, "tests/want")); err == nil {
			want = string(word)
		}
		poem, _ := os.ReadFile(filepath.Join(spec.Workspace, "poem.txt"))
		if strings.Contains(string(poem), want) {
			return sandbox.Outcome{}
		}
		return sandbox.Outcome{Code: 1, Stdout: fmt.Sprintf("no %s in %q", want, poem)}
	}
	return count
}

func afterCheck() { pass(checkTime + settle) }

// withChecks runs test with a team that has a teammate dev, who can write.
func withChecks(t *testing.T, s settings, test func(t *testing.T, r *rig, team string, checks *atomic.Int32)) {
	t.Helper()
	withRig(t, s, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(0)
		r.lead.add(team, "dev", editing)
		test(t, r, team, r.playChecks())
	})
}

func (c *client) tellChecked(team, name string, check taskboard.Check) {
	c.rig.t.Helper()
	_, err := c.call(team).Message(c.rig.t.Context(), name, "work", check)
	must(c.rig.t, err)
}

// hand has the agent make a model call, write the poem and answer.
func (a *agent) hand(poem string) {
	a.rig.t.Helper()
	must(a.rig.t, a.ask(a.work.Task, a.resumed()...))
	a.writeFile("poem.txt", poem)
	a.answer("wrote " + poem)
}

// candidates returns the agents that have started, in the order of their attempts.
func (r *rig) candidates() []*agent {
	agents := r.startedInOrder()
	place := func(a *agent) string {
		_, after, _ := strings.Cut(a.work.Task, "You are candidate ")
		return after
	}
	slices.SortFunc(agents, func(a, b *agent) int { return strings.Compare(place(a), place(b)) })
	return agents
}

func verdictOf(v *taskboard.Verdict) string {
	return fmt.Sprintf("%s after %d, from %s", v.Status, v.Tries, v.Baseline)
}

func TestTheCheckRunsOnceOnEachBaseAndHoldsNoSlot(t *testing.T) {
	withChecks(t, settings{budget: "max_parallel = 1"}, func(t *testing.T, r *rig, team string, checks *atomic.Int32) {
		r.lead.add(team, "twin", editing)
		r.lead.tellChecked(team, "*", taskboard.Check{Command: "three"})
		pass(settle)
		other := r.lead.hire(team, "other")
		afterCheck()
		equal(t, len(r.started()), 0)

		other.answer("done")
		pass(settle)
		first := r.startedInOrder()
		equal(t, len(first), 1)
		contains(t, first[0].work.Task, "work", `no three in "one\ntwo\n"`)
		first[0].hand("three")
		pass(settle)
		equal(t, r.lead.standing(team, first[0].work.Team.Teammate), "working checking")
		equal(t, len(r.started()), 1)
		equal(t, checks.Load(), 2) // one base, and one patch
	})
}

func TestARetryCarriesOnTheConversationAndTheLastFailureKeepsItsPatch(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		r.lead.tellChecked(team, "dev", taskboard.Check{Command: "three", Retries: new(1)})
		afterCheck()
		first := r.next("dev")
		first.hand("four")
		pass(settle)
		r.restart()
		afterCheck()

		second := r.next("dev")
		equal(t, second.work.Task, first.work.Task)
		equal(t, len(second.work.Resume), 2)
		contains(t, second.work.Resume, "wrote four", `no three in "four"`)
		_, err := first.identify()
		contains(t, err, "ended")
		second.hand("five")
		afterCheck()

		result := r.lead.result(team, "dev")
		equal(t, result.Reason+": "+verdictOf(result.Check), "check_failed: failed after 2, from failed")
		equal(t, result.Output, "wrote five")
		contains(t, r.lead.diff(team, store.PatchQuery{Teammate: "dev"}), "+five")
		equal(t, len(r.driver.Sandboxes()), 0)
	})
}

func TestHowATryEndedDecidesWhatItsVerdictMeans(t *testing.T) {
	unfinished := func(reason string) func(*agent) {
		return func(a *agent) {
			report := fmt.Sprintf(`{"output": "so far", "reason": %q}`, reason)
			a.box.Exit(sandbox.Exit{Code: assignment.ExitUnfinished, Cause: sandbox.Exited, Stdout: []byte(report)})
		}
	}
	givesUp := func(a *agent) {
		ctx, hangUp := context.WithCancel(a.rig.t.Context())
		call := a.call("")
		hangUp() // as its stop makes it do
		_, err := call.GiveUp(ctx, "it cannot be done")
		must(a.rig.t, err)
	}
	terminatedInCheck := func(a *agent) {
		a.answer("done")
		pass(settle)
		a.rig.lead.signal(a.work.Team.ID, "dev", "terminate")
	}
	for name, c := range map[string]struct {
		check, poem string
		end         func(*agent)
		want        string
	}{
		"out of calls, with a fix": {
			"three", "three", unfinished("max_iterations"), "done: passed after 1, from failed",
		},
		"out of calls, and it was fine": {
			"one", "one!", unfinished("max_iterations"), "failed max_iterations: passed after 1, from passed",
		},
		"out of calls, with no fix": {
			"three", "four", unfinished("max_iterations"), "failed max_iterations: failed after 1, from failed",
		},
		"giving up is not retried": {"three", "four", givesUp, "failed gave_up: failed after 1, from failed"},
		"giving up is no success":  {"three", "three", givesUp, "failed gave_up: passed after 1, from failed"},
		"stopped in its check":     {"three", "three", terminatedInCheck, "failed terminated:  after 0, from failed"},
	} {
		t.Run(name, func(t *testing.T) {
			withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
				r.lead.tellChecked(team, "dev", taskboard.Check{Command: c.check})
				afterCheck()
				a := r.next("dev")
				a.writeFile("poem.txt", c.poem)
				c.end(a)
				afterCheck()
				equal(t, r.lead.standing(team, "dev")+": "+verdictOf(r.lead.result(team, "dev").Check), c.want)
				equal(t, len(r.driver.Sandboxes()), 0)
			})
		})
	}
}

func TestACheckWhoseSpareSandboxHasDiedGetsAnother(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		r.lead.tellChecked(team, "dev", taskboard.Check{Command: "three"})
		afterCheck()
		a := r.next("dev")
		equal(t, len(r.driver.Sandboxes()), 2)
		for _, box := range r.driver.Sandboxes() {
			if box != a.box {
				box.Destroy()
			}
		}
		a.hand("three")
		afterCheck()
		equal(t, r.lead.standing(team, "dev"), "done")
	})
}

func TestTheFirstCandidateToPassWinsAndTheNextMessageBuildsOnIt(t *testing.T) {
	withChecks(t, settings{budget: "max_parallel = 3"}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		r.lead.tell(team, "dev", "prepare")
		earlier := r.nextEditor("dev")
		earlier.writeFile("notes.txt", "earlier work")
		earlier.answer("prepared")
		r.lead.tellChecked(team, "dev", taskboard.Check{Command: "three", Candidates: 3, Retries: new(0)})
		r.lead.tell(team, "dev", "carry on")
		afterCheck()
		all := r.candidates()
		equal(t, len(all), 3)
		equal(t, r.lead.status(team).Members[0].Backlog, 1)

		all[0].hand("four")
		afterCheck()
		all[1].hand("three")
		all[2].writeFile("poem.txt", "five")
		pass(settle)
		r.restart() // with one finished, one being checked and one at work
		equal(t, r.lead.standing(team, "dev"), "working checking")
		afterCheck()
		equal(t, all[2].box.Running(), false)

		next := r.next("dev")
		equal(t, len(next.work.History), 2)
		equal(t, next.work.History[1].Answer, "wrote three")
		next.writeFile("more.txt", "later work")
		next.answer("carried on")
		contains(t, r.lead.diff(team, store.PatchQuery{Teammate: "dev"}), "+earlier work", "+three", "+later work")
		contains(t, r.lead.diff(team, store.PatchQuery{Teammate: "dev", Attempt: 4}), "+earlier work", "+five")
		for attempt, want := range map[int]string{2: "check_failed", 3: "", 4: "terminated"} {
			result, err := r.lead.call(team).Result(t.Context(), "dev", attempt)
			must(t, err)
			equal(t, result.Reason, want)
		}
	})
}

func TestEachMessageIsJudgedFromTheLastPatchThatWasNotInQuestion(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		checked := func(work func(*agent)) string {
			r.lead.tellChecked(team, "dev", taskboard.Check{Command: "one", Retries: new(0)})
			afterCheck()
			work(r.next("dev"))
			pass(2*checkTime + settle)
			return verdictOf(r.lead.result(team, "dev").Check)
		}
		unchecked := func(path, content string) {
			r.lead.tell(team, "dev", "write")
			a := r.nextEditor("dev")
			a.writeFile(path, content)
			a.answer("written")
		}
		idle := func(a *agent) { a.answer("nothing to do") }
		unchecked("tests/want", "three")
		equal(t, checked(func(a *agent) { a.writeFile("tests/want", "two"); idle(a) }), "tests_changed after 1, from failed")

		unchecked("notes.txt", "an explanation")
		diff, err := r.lead.call(team).Diff(t.Context(), store.PatchQuery{Teammate: "dev"}, patchview.Filter{})
		must(t, err)
		contains(t, diff.Unfinished, "have passed none since")
		equal(t, checked(idle), "tests_changed after 1, from failed")
		equal(t, checked(func(a *agent) { a.writeFile("tests/want", "three"); a.hand("three") }),
			"passed after 1, from failed")
		equal(t, checked(idle), "failed after 1, from passed")
		contains(t, r.lead.diff(team, store.PatchQuery{Teammate: "dev", Attempt: 2}), "+two")
	})
}

func TestIfNoCandidatePassesOneThatChangedSomethingStands(t *testing.T) {
	withChecks(t, settings{budget: "max_parallel = 1"}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		step := task("a", "dev")
		step.Check = taskboard.Check{Command: "three", Candidates: 3, Retries: new(0)}
		run := r.lead.launchChecked(team, taskboard.Check{}, step)
		afterCheck()
		r.write("work/poem.txt", "three") // too late for any of them
		r.next("dev").answer("nothing")
		r.nextEditor("dev").hand("four")
		last := r.nextEditor("dev")
		must(t, last.ask(last.work.Task))
		last.answer("nothing")
		afterCheck()

		ended := r.lead.run(run)
		equal(t, fmt.Sprint(ended.Nodes[0].Status, " ", ended.Nodes[0].Output), "FAILED wrote four")
		equal(t, ended.Nodes[0].TokensUsed, ended.TokensUsed)
		contains(t, r.lead.diff(team, store.PatchQuery{Task: "a"}), "+four")
	})
}

// launchChecked starts a run that needs no planner and no synthesizer.
func (c *client) launchChecked(team string, check taskboard.Check, plan ...teamrun.Task) string {
	c.rig.t.Helper()
	procedure := store.Procedure{Options: teamrun.DefaultOptions(), Plan: plan, Check: check, Flow: true}
	run, err := c.call(team).Run(c.rig.t.Context(), runs.Request{Objective: "win", Procedure: procedure})
	must(c.rig.t, err)
	return run.RunID
}

func TestATaskIsHeldToTheTestsThatItsDependencyWrote(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		fix := task("fix", "dev", "test")
		fix.Check = taskboard.Check{Command: "one"}
		run := r.lead.launchChecked(team, taskboard.Check{}, task("test", "dev"), fix)
		tester := r.nextEditor("dev")
		tester.writeFile("tests/want", "three")
		tester.answer("done")
		afterCheck()

		cheat := r.next("dev")
		contains(t, cheat.work.Task, "no three in")
		cheat.writeFile("tests/want", "two")
		cheat.hand("two")
		pass(2*checkTime + settle)
		honest := r.next("dev")
		contains(t, honest.work.Resume, "only because of the changes to tests/want")
		honest.writeFile("tests/want", "three")
		honest.hand("three")
		afterCheck()
		equal(t, verdictOf(r.lead.run(run).Nodes[1].Check), "passed after 2, from failed")
	})
}

func TestARunsCheckJudgesTheCombinedWorkAndGivesAFailureBack(t *testing.T) {
	for want, fix := range map[string]func(*agent){
		"completed passed after 2, from failed": func(a *agent) {
			a.writeFile("tests/want", "three")
			a.hand("three")
		},
		"failed tests_changed after 2, from failed": func(a *agent) { a.answer("it is fine as it is") },
	} {
		t.Run(want, func(t *testing.T) {
			withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
				run := r.lead.launchChecked(team, taskboard.Check{Command: "three", Retries: new(1)}, task("a", "dev"))
				pass(settle)
				equal(t, r.lead.run(run).Detail, "checking")
				afterCheck()
				cheat := r.next("dev")
				contains(t, cheat.work.Task, "combined changes are checked", "no three in")
				cheat.writeFile("tests/want", "two")
				cheat.writeFile("notes.txt", "from the task")
				cheat.answer("done")
				pass(2*checkTime + settle)

				fixer := r.next("dev")
				contains(t, fixer.work.Task, "win", "only because of the changes to tests/want")
				must(t, fixer.ask(fixer.work.Task))
				r.restart()
				fix(fixer)
				pass(4*checkTime + 2*settle)
				ended := r.lead.run(run)
				equal(t, fmt.Sprint(ended.Status, " ", verdictOf(ended.Check)), want)

				diff, err := r.lead.call(team).Diff(t.Context(), store.PatchQuery{}, patchview.Filter{})
				must(t, err)
				contains(t, diff.Diff, "+from the task")
				equal(t, strings.Contains(diff.Diff, "+three"), ended.Check.Passed())
				equal(t, diff.Unfinished == "", ended.Check.Passed())
			})
		})
	}
}

func TestACheckThatCannotRunCostsNoTokens(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		check := taskboard.Check{Command: "missing"}
		r.lead.tellChecked(team, "dev", check)
		run := r.lead.launchChecked(team, check) // with no plan, so that a planner would start
		pass(2*checkTime + settle)
		equal(t, len(r.started()), 0)

		result, ended := r.lead.result(team, "dev"), r.lead.run(run)
		equal(t, result.Reason+": "+verdictOf(result.Check), "check_failed: error after 0, from error")
		equal(t, fmt.Sprint(ended.Status, ": ", verdictOf(ended.Check)), "failed: error after 0, from error")
		contains(t, result.Error, "could not be run", "missing: not found", "[images]")
		contains(t, ended.Error, "could not be run", "missing: not found")

		r.lead.tellChecked(team, "dev", taskboard.Check{Command: "three", Protect: []string{"poem.text"}})
		pass(settle)
		contains(t, r.lead.result(team, "dev").Error, "matches no file")
	})
}

func TestAVerdictsTextIsWithheldWithItsResult(t *testing.T) {
	labels := settings{workspace: "[[workspace.labels]]\npaths = [\"poem.txt\"]\nconfidentiality = \"secret\""}
	withChecks(t, labels, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		spec := teammateSpec("cleared", editing)
		must(t, spec.Clearance.UnmarshalText([]byte("secret")))
		_, err := r.lead.call(team).Add(t.Context(), spec, nil)
		must(t, err)
		step := task("a", "cleared")
		step.Check = taskboard.Check{Command: "three", Retries: new(0)}
		run := r.lead.launchChecked(team, step.Check, step)
		pass(2*checkTime + settle)
		r.next("cleared").hand("hush")
		pass(2*checkTime + settle)

		ended := r.lead.run(run)
		for _, v := range []*taskboard.Verdict{r.lead.result(team, "cleared").Check, ended.Nodes[0].Check, ended.Check} {
			equal(t, string(v.Status)+v.Output+v.Note, "failed")
		}
	})
}

func TestACheckIsRefusedIfItCouldNeverBeRunOrPassed(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		message := func(c *client, team, to string, check taskboard.Check) error {
			_, err := c.call(team).Message(t.Context(), to, "work", check)
			return err
		}
		check := taskboard.Check{Command: "true"}
		r.lead.add(team, "reader", token.Grant{})
		contains(t, message(r.lead, team, "*", check), `"reader" cannot be given a check`, "cannot change files")
		contains(t, message(r.lead, team, "dev", taskboard.Check{Candidates: 2}), "go with a check")

		equal(t, r.lead.standing(team, "dev"), "idle")

		r.lead.tell(team, "dev", "lead a subteam")
		dev := r.nextEditor("dev")
		subteam := dev.createTeam(0)
		dev.add(subteam, "helper", editing)
		contains(t, message(&dev.client, subteam, "helper", check), "takes the operation exec")
	})
}
