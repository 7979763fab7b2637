package supervisor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"navrad/internal/config/recipe"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/sandbox"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// playRules plays checks whose lines are rules: "@NAME" needs that file, and "!A+B" forbids those two together.
func (r *rig) playRules() {
	r.driver.Run = func(ctx context.Context, spec sandbox.Spec, command sandbox.Command) sandbox.Outcome {
		select {
		case <-time.After(checkTime):
		case <-ctx.Done():
		}
		lacks := func(name string) bool {
			_, err := os.Stat(filepath.Join(spec.Workspace, name))
			return err != nil
		}
		for rule := range strings.FieldsSeq(command.Argv[len(command.Argv)-1]) {
			together, forbids := strings.CutPrefix(strings.TrimPrefix(rule, "@"), "!")
			if forbids != slices.ContainsFunc(strings.Split(together, "+"), lacks) {
				return sandbox.Outcome{Code: 1, Stdout: "broken: " + rule}
			}
		}
		return sandbox.Outcome{}
	}
}

// backlog starts a run of tasks for the operator.
func (r *rig) backlog(check string, tasks ...teamrun.Task) string {
	r.t.Helper()
	team := recipe.Developers(false, "").ForBacklog(tasks)
	grant := token.Grant{Operations: []string{"read", "write"}, Tools: []string{"file_read", "file_write"}}
	return r.launch(supervisor.LaunchRequest{Objective: "win", Blueprint: store.Blueprint{
		Name: "backlog", Members: []store.MemberSpec{teammateSpec("dev", grant)},
		Procedure: store.Procedure{
			Options: team.Options, Plan: tasks, Backlog: true, Check: taskboard.Check{Command: check},
		},
	}})
}

func (r *rig) operatorCall() *supervisor.Call {
	r.t.Helper()
	call, err := r.supervisor.Begin(r.t.Context(), r.supervisor.Operator(), "", supervisor.Anyone)
	must(r.t, err)
	return call
}

func (r *rig) launch(req supervisor.LaunchRequest) string {
	r.t.Helper()
	flow, err := r.operatorCall().Launch(r.t.Context(), req)
	must(r.t, err)
	return flow.FlowID
}

// drive has work play each agent that starts, until the run has ended.
func (r *rig) drive(run string, work func(task string, a *agent)) api.Flow {
	r.t.Helper()
	for range 2000 {
		pass(settle)
		for _, a := range r.startedInOrder() {
			must(r.t, a.ask(a.work.Task, a.resumed()...))
			work(a.taskID(), a)
		}
		flow, err := r.operatorCall().Flow(r.t.Context(), supervisor.FlowRequest{ID: run, Outputs: true})
		must(r.t, err)
		if flow.Status.Ended() {
			return flow
		}
	}
	r.t.Fatal("the run never ended")
	return api.Flow{}
}

func (a *agent) taskID() string {
	_, id, _ := strings.Cut(a.work.Task, "Your task (")
	id, _, _ = strings.Cut(id, ")")
	return id
}

// jobs returns the next n agents to start, by task, once each has called its model.
func (r *rig) jobs(n int) map[string]*agent {
	r.t.Helper()
	all := map[string]*agent{}
	for try := 0; len(all) < n && try < 100; try++ {
		pass(settle)
		for _, a := range r.startedInOrder() {
			must(r.t, a.ask(a.work.Task, a.resumed()...))
			all[a.taskID()] = a
		}
	}
	equal(r.t, len(all), n)
	return all
}

// writesItsName is work for drive.
func writesItsName(task string, a *agent) {
	a.writeFile(task, task)
	a.answer("answer of " + task)
}

// chain returns tasks that each depend on the one before, and have a check for the file of their name.
func chain(ids ...string) []teamrun.Task {
	tasks := named(ids...)
	for i, id := range ids {
		tasks[i].Command = "@" + id
		tasks[i].DependsOn = ids[max(i-1, 0):i]
	}
	return tasks
}

func (a *agent) readFile(path string) string {
	tree, err := a.call("").Tree()
	must(a.rig.t, err)
	data, _ := os.ReadFile(filepath.Join(tree.Dir(), path))
	return string(data)
}

// feedback is what the agent was last sent back with.
func (a *agent) feedback() string {
	for _, m := range slices.Backward(a.work.Resume) {
		if m.Role == chat.User {
			return m.Content
		}
	}
	return ""
}

func (r *rig) patchOf(q store.PatchQuery) api.Diff {
	r.t.Helper()
	diff, err := r.supervisor.Admin().Diff(r.t.Context(), q)
	must(r.t, err)
	return diff
}

func pathsOf(diff api.Diff) string {
	var paths []string
	for _, f := range diff.Files {
		paths = append(paths, f.Path)
	}
	return strings.Join(paths, " ")
}

// unmerged lists the tasks that were not merged, each with the first word of its reason.
func unmerged(flow api.Flow) string {
	var all []string
	for _, task := range flow.Nodes {
		if reason, _, _ := strings.Cut(task.Reason, ":"); !task.Merged {
			all = append(all, task.ID+": "+reason)
		}
	}
	return strings.Join(all, ", ")
}

func named(ids ...string) (tasks []teamrun.Task) {
	for _, id := range ids {
		tasks = append(tasks, task(id, ""))
	}
	return tasks
}

func TestTasksThatCollideTakeTurnsAndAllLand(t *testing.T) {
	withRig(t, settings{budget: "max_parallel = 6"}, func(t *testing.T, r *rig) {
		r.playRules()
		ids := strings.Fields("a b c d e f")
		tasks := named(ids...)
		for i := range tasks {
			tasks[i].Retries = new(0) // a conflict uses none
		}
		run := r.backlog("@poem.txt", tasks...)
		tries := map[string]int{}
		flow := r.drive(run, func(id string, a *agent) {
			tries[id]++
			if tries[id] > 1 {
				contains(t, a.feedback(), "conflict", "except in poem.txt", "+"+id)
				equal(t, a.readFile(id), "its own")
			}
			a.writeFile(id, "its own")
			a.writeFile("poem.txt", a.readFile("poem.txt")+id+"\n")
			a.answer("done")
		})
		equal(t, fmt.Sprint(flow.Status, " ", flow.Check.Status, unmerged(flow)), "completed passed")
		diff := r.patchOf(store.PatchQuery{Of: run})
		for _, id := range ids {
			equal(t, strings.Count(diff.Diff, "\n+"+id+"\n"), 1)
			equal(t, tries[id] <= 2, true)
		}
	})
}

func TestAChangeThatWasDroppedInAConflictMustBeMadeAgain(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		flow := r.drive(r.backlog("", named("a", "b", "lies")...), func(id string, a *agent) {
			if a.feedback() == "" && id != "lies" {
				a.writeFile(id, "its own")
				a.writeFile("poem.txt", id)
			}
			a.answer("done")
		})
		if got := unmerged(flow); got != "a: conflict, lies: no_change" {
			equal(t, got, "b: conflict, lies: no_change")
		}
	})
}

func TestAFailureThatAppearsOnlyOnceMergedGoesBackWithItsCause(t *testing.T) {
	for name, c := range map[string]struct{ run, x, y, cause string }{
		"the run's check": {run: "!x+y", cause: "merged with the others' work"},
		"a task's check":  {x: "@x !x+y", y: "@y", cause: `break the work of the task "x"`},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, settings{}, func(t *testing.T, r *rig) {
				r.playRules()
				tasks := named("x", "y")
				tasks[0].Command, tasks[1].Command = c.x, c.y
				tasks[1].Retries = new(1)
				run := r.backlog(c.run, tasks...)
				wentBack := 0
				flow := r.drive(run, func(id string, a *agent) {
					if a.feedback() != "" {
						wentBack++
						contains(t, a.feedback(), c.cause, "broken: !x+y", "now has the others' work")
						equal(t, a.readFile("x")+a.readFile("y"), "xy")
					}
					a.writeFile(id, id)
					if id == "y" {
						time.AfterFunc(settle/2, func() { a.box.Print("done") })
						return
					}
					a.answer("done")
				})
				equal(t, fmt.Sprint(flow.Status, " ", unmerged(flow), " ", wentBack), "partial y: check_failed 1")
				equal(t, pathsOf(r.patchOf(store.PatchQuery{Of: run})), "x")
			})
		})
	}
}

func TestTheLastHeadPassesTheCheckOfEveryTaskInIt(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		r.playRules()
		// A chain, in which so many checks come between the two that the first is not run at the merge.
		tasks := chain("victim", "a", "b", "c", "d", "e", "culprit", "heir", "innocent")
		tasks[0].Command = "@victim !victim+culprit"
		tasks[8].DependsOn = []string{"e"}
		run := r.backlog("", tasks...)
		flow := r.drive(run, func(id string, a *agent) {
			if id != "innocent" {
				writesItsName(id, a)
				return
			}
			a.writeFile(id, id)
			a.writeFile("victim", "so that its check is run, on a head that is broken already")
			time.AfterFunc(10*checkTime, func() { a.box.Print("done") })
		})
		const out = ": it was taken out of the run's patch"
		equal(t, fmt.Sprint(flow.Status, " ", unmerged(flow)), "partial culprit"+out+", heir"+out)
		contains(t, flow.Nodes[6].Reason, `breaks the check of task "victim"`)
		equal(t, pathsOf(r.patchOf(store.PatchQuery{Of: run})), "a b c d e innocent victim")
		equal(t, pathsOf(r.patchOf(store.PatchQuery{Of: run, Task: "b"})), "a b victim")

		events, err := r.registry.Store.CheckAndMergeEvents(t.Context(), flow.TeamID)
		must(t, err)
		var rounds []string
		for _, e := range events {
			if e.Object == run && e.Detail == "" {
				rounds = append(rounds, e.Kind)
			}
		}
		equal(t, fmt.Sprint(rounds), "[check.failed check.passed]")
	})
}

func TestACheckThatFailsForNoTasksFaultTakesNothingOut(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		r.playRules()
		rules, broken := r.driver.Run, false
		var run, shown string
		r.driver.Run = func(ctx context.Context, spec sandbox.Spec, command sandbox.Command) sandbox.Outcome {
			if slices.Contains(command.Argv, "@a") && broken {
				flow, _ := r.operatorCall().Flow(ctx, supervisor.FlowRequest{ID: run})
				shown = flow.Detail
				return sandbox.Outcome{Code: 1}
			}
			return rules(ctx, spec, command)
		}
		run = r.backlog("", chain("a", "b")...)
		flow := r.drive(run, func(id string, a *agent) {
			broken = id == "b"
			writesItsName(id, a)
		})
		equal(t, fmt.Sprint(flow.Status, unmerged(flow)), "partial")
		contains(t, flow.Notes, `the check of task "a" fails now`)
		equal(t, shown, "checking")
	})
}

func TestAChangeThatIsInTheHeadAlreadyMustStillPassItsCheckThere(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		r.playRules()
		tasks := named("x", "y")
		tasks[1].Check = taskboard.Check{Command: "@same !same+z", Retries: new(0)}
		run := r.backlog("", tasks...)
		all := r.jobs(2)
		all["x"].writeFile("z", "z")
		for _, id := range []string{"x", "y"} {
			writesItsName("same", all[id])
			pass(settle)
		}
		equal(t, unmerged(r.drive(run, writesItsName)), "y: check_failed")
	})
}

func TestATeamsTaskIsMergedThoughTheHeadMovedBeforeARestart(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		options := teamrun.DefaultOptions()
		crew := teammateSpec("crew", editing)
		crew.Blueprint = &store.Blueprint{
			Name: "crew", Members: []store.MemberSpec{teammateSpec("hand", editing)},
			Procedure: store.Procedure{Options: options, Plan: []teamrun.Task{task("inner", "hand")}, Flow: true},
		}
		plan := []teamrun.Task{task("first", "dev"), task("a", "dev", "first"), task("t", "crew", "first")}
		run := r.launch(supervisor.LaunchRequest{Objective: "win", Blueprint: store.Blueprint{
			Name: "outer", Members: []store.MemberSpec{teammateSpec("dev", editing), crew},
			Procedure: store.Procedure{Options: options, Plan: plan, Flow: true},
		}})
		writesItsName("first", r.jobs(1)["first"])
		all := r.jobs(2)
		writesItsName("a", all["a"])
		pass(settle)
		r.restart()
		equal(t, all["inner"].readFile("first"), "first")
		writesItsName("inner", all["inner"])
		equal(t, unmerged(r.drive(run, writesItsName)), "")
		equal(t, pathsOf(r.patchOf(store.PatchQuery{Of: run})), "a first inner")
	})
}

func TestAMessageDuringTheCheckIsReadBeforeTheMerge(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		r.playRules()
		run := r.backlog("@poem.txt", named("a")...)
		writesItsName("a", r.jobs(1)["a"])
		_, err := r.supervisor.Admin().Tell(t.Context(), api.TellRequest{Of: run, To: "a", Message: "add b too"})
		must(t, err)
		r.drive(run, func(_ string, a *agent) {
			contains(t, a.feedback(), "add b too")
			writesItsName("b", a)
		})
		equal(t, pathsOf(r.patchOf(store.PatchQuery{Of: run})), "a b")
	})
}

func TestAPausedTeammateGivesUpItsTurn(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(0)
		r.lead.add(team, "p", editing)
		r.lead.add(team, "q", editing)
		run := r.lead.startRun(team, teamrun.DefaultOptions(), task("a", "q"), task("b", "p"), task("c", "q", "a"))
		all := r.jobs(2)
		all["a"].hand("a")
		c := r.jobs(1)["c"]
		all["b"].writeFile("poem.txt", "b")
		r.lead.signal(team, "p", "pause")
		all["b"].answer("done")
		again := r.nextEditor("p")
		again.askLater(again.work.Task, again.resumed()...)
		c.hand("c")
		pass(settle)
		equal(t, r.lead.run(run).Nodes[2].Merged, true)
	})
}

func TestThroughRestartsEveryTaskIsMergedOnceOrSaysWhyNot(t *testing.T) {
	for seed := range uint64(3) {
		withRig(t, settings{budget: "max_parallel = 3"}, func(t *testing.T, r *rig) {
			r.playRules()
			random := rand.New(rand.NewPCG(seed, 0))
			ids := strings.Fields("x y lies a b c d e")
			random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			run := r.backlog("!x+y", named(ids...)...)
			for turn := 0; ; turn++ {
				pass(time.Duration(1+random.IntN(40)) * time.Second)
				if random.IntN(4) == 0 {
					r.restart()
				}
				for _, a := range r.startedInOrder() {
					id := a.taskID()
					must(t, a.ask(a.work.Task, a.resumed()...))
					switch id {
					case "lies":
					case "x", "y":
						a.writeFile(id, id)
					default:
						a.writeFile("poem.txt", a.readFile("poem.txt")+id+"\n")
					}
					a.box.Print("done")
				}
				flow, err := r.operatorCall().Flow(t.Context(), supervisor.FlowRequest{ID: run})
				must(t, err)
				if !flow.Status.Ended() && turn < 1000 {
					continue
				}
				equal(t, fmt.Sprint(flow.Status, " ", flow.Check.Status, " ", strings.Count(unmerged(flow), "check_failed")),
					"partial passed 2")
				diff := r.patchOf(store.PatchQuery{Of: run})
				for _, task := range flow.Nodes {
					equal(t, strings.Count(diff.Diff, "\n+"+task.ID+"\n") == 1, task.Merged)
				}
				pass(settle)
				equal(t, len(r.driver.Sandboxes()), 0)
				return
			}
		})
	}
}
