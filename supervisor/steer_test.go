package supervisor_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/internal/store"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/patchview"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

func (c *client) steer(team, to, text string) api.Delivery {
	c.rig.t.Helper()
	delivery, err := c.call(team).Steer(c.rig.t.Context(), to, text)
	must(c.rig.t, err)
	synctest.Wait()
	return delivery
}

func (c *client) wait(team string, timeout time.Duration) api.Waited {
	c.rig.t.Helper()
	waited, err := c.call(team).Wait(c.rig.t.Context(), supervisor.WaitRequest{Timeout: timeout})
	must(c.rig.t, err)
	return waited
}

// question delivers the outcome of team_ask.
func (a *agent) question(text string) <-chan api.Answer {
	outcome := make(chan api.Answer, 1)
	call := a.call("")
	go func() {
		answer, err := call.Ask(a.rig.t.Context(), text)
		if err != nil {
			answer.Note = err.Error()
		}
		outcome <- answer
	}()
	synctest.Wait()
	return outcome
}

// steps are tool calls with these ids, and their results.
func steps(ids ...string) (messages []chat.Message) {
	for _, id := range ids {
		messages = append(messages,
			chat.NewMessage(chat.Assistant, "", chat.ToolCall{ID: id}),
			chat.NewResult(id, id))
	}
	return messages
}

// outline is the last line of each message that is not the model's.
func outline(messages []chat.Message) string {
	var lines []string
	for _, m := range messages {
		if m.Role != chat.Assistant {
			lines = append(lines, m.Text()[strings.LastIndex(m.Text(), "\n")+1:])
		}
	}
	return strings.Join(lines, ", ")
}

// sees makes a model call, and returns the outline of what reached the server.
func (a *agent) sees(server *modelServer, since ...chat.Message) string {
	a.rig.t.Helper()
	server.take()
	must(a.rig.t, a.ask("work", since...))
	var request completions.Request
	must(a.rig.t, json.Unmarshal([]byte(server.take()[0]), &request))
	return outline(request.Chat().Messages)
}

func TestASteerKeepsItsPlaceInEveryLaterCall(t *testing.T) {
	withServer(t, "", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hireFor("served", team, "a")
		equal(t, a.sees(server), "work")
		equal(t, fmt.Sprint(r.lead.steer(team, "a", "left").Steered), "[a]")
		equal(t, a.sees(server, steps("1")...), "work, 1, left")
		r.lead.steer(team, "*", "left")
		r.restart()
		equal(t, a.sees(server, steps("1", "2")...), "work, 1, left, 2, left")
		equal(t, a.sees(server, steps("1", "2", "3")...), "work, 1, left, 2, left, 3")
		equal(t, a.sees(server, steps("2", "3", "4")...), "work, left, 2, left, 3, 4") // its agent has saved room

		var sent []chat.Message
		for _, turn := range r.transcript() {
			sent = append(sent, turn.Sent...)
		}
		equal(t, outline(sent), "work, 1, left, 2, left, 3, 4")
		a.answer("done")
		equal(t, r.lead.result(team, "a").Output, "done")
		r.lead.tell(team, "a", "more")
		contains(t, r.next("a").work.History, "left")
	})
}

func TestASteerReachesACallThatIsHeld(t *testing.T) {
	withServer(t, "", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hireFor("served", team, "a")
		r.lead.signal(team, "a", supervisor.Pause)
		held := a.askLater("work")
		equal(t, fmt.Sprint(r.lead.steer(team, "a", "turn left").Paused), "[a]")
		r.lead.signal(team, "a", supervisor.Resume)
		must(t, <-held)
		contains(t, server.take(), "turn left")
	})
}

func TestASteerThatMissesTheLastCallIsNotLost(t *testing.T) {
	withServer(t, "", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hireFor("served", team, "a")
		must(t, a.ask("work"))
		r.lead.steer(team, "a", "turn left")
		a.answer("went right")
		a = r.next("a")
		contains(t, a.work.Resume, "went right", "turn left")
		must(t, a.ask("work", a.resumed()...))
		equal(t, strings.Count(server.take()[1], "turn left"), 1)

		r.lead.steer(team, "a", "and stop")
		r.lead.signal(team, "a", supervisor.Terminate)
		contains(t, r.lead.result(team, "a").Output, "before it had read its lead's latest message")
	})
}

func TestASteerDuringACheckSendsTheTeammateBack(t *testing.T) {
	withChecks(t, settings{}, func(t *testing.T, r *rig, team string, _ *atomic.Int32) {
		_, err := r.lead.call(team).Message(t.Context(), "dev", "work", taskboard.Check{Command: "three"})
		must(t, err)
		afterCheck()
		dev := r.next("dev")
		dev.writeFile("poem.txt", "three")
		dev.answer("done")
		pass(settle)
		equal(t, r.lead.standing(team, "dev"), "working checking")
		r.lead.steer(team, "dev", "add four")
		afterCheck()
		dev = r.next("dev")
		contains(t, dev.work.Resume, "add four")
		dev.writeFile("poem.txt", "three four")
		dev.answer("done")
		afterCheck()
		equal(t, r.lead.result(team, "dev").Check.Status, taskboard.CheckPassed)
		contains(t, r.lead.diff(team, store.PatchQuery{Teammate: "dev"}), "three four")
	})
}

func TestTellFindsWhoIsAtWork(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(time.Hour)
		r.lead.add(team, "a", token.Grant{})
		r.lead.add(team, "b", token.Grant{})
		tell := func(of, to string) any {
			delivery, err := r.supervisor.Admin().Tell(t.Context(), api.TellRequest{Of: of, To: to, Message: "hello"})
			return fmt.Sprint(delivery.Steered, delivery.Note, err)
		}
		contains(t, tell(team, ""), "nobody")
		contains(t, tell("team-9", ""), "no team or run")
		contains(t, tell(team, "a"), "its next task")
		r.next("a").answer("hi")

		run := r.lead.startRun(team, teamrun.DefaultOptions(), task("first", "a"), task("second", "b", "first"))
		answer := r.next("a").question("which?")
		watch, err := r.supervisor.Admin().Watch(t.Context(), api.WatchRequest{Run: run})
		must(t, err)
		equal(t, watch.Questions[0], api.Question{Teammate: "a", Question: "which?", TeamID: team, Task: "first"})
		contains(t, tell(run, ""), "[a]")
		equal(t, (<-answer).Answer, "hello")
		contains(t, tell(run, "first"), "[a]")
		contains(t, tell(run, "second"), "not at work")
		contains(t, tell(run, "b"), "not at work")
		contains(t, tell(run, "third"), "its teammates are a, b", "such a task")
		r.lead.shutDown(team)
		contains(t, tell(run, ""), "navrad continue "+run)
	})
}

func TestTellRefusesARecipientWithNoMessage(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(time.Hour)
		r.lead.add(team, "a", token.Grant{})
		run := r.lead.startRun(team, teamrun.DefaultOptions(), task("t7", "a"), task("t8", "a", "t7"))
		r.next("a")
		tell := func(of, to, message string) string {
			delivery, err := r.supervisor.Admin().Tell(t.Context(), api.TellRequest{Of: of, To: to, Message: message})
			return fmt.Sprint(delivery.Steered, err)
		}
		for _, of := range []string{run, team} {
			for _, name := range []string{"t7", "t8", "a"} {
				contains(t, tell(of, "", name), "[] nothing was sent", "navrad tell "+of+" "+name+" MESSAGE")
			}
		}
		contains(t, tell(run, "", " "), "message is empty")
		equal(t, tell(run, "", "t7 first"), "[a] <nil>")
		equal(t, tell(run, "", "t9"), "[a] <nil>")
		equal(t, tell(run, "*", "t7"), "[a] <nil>")
	})
}

func TestMailIsShownToAWorkingTeammateWithinBounds(t *testing.T) {
	withServer(t, "", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a, b := r.lead.hireFor("served", team, "a"), r.lead.hireFor("served", team, "b")
		send := func(to, text string) {
			_, err := b.call("").Send(t.Context(), teamrun.Message{To: to, Content: text})
			must(t, err)
		}
		send("a", "fetched")
		_, err := a.call("").Inbox(t.Context(), nil)
		must(t, err)
		send("a", "direct")
		send("*", "to all")
		equal(t, a.sees(server), "work, direct, to all")
		equal(t, b.sees(server), "work")

		for range 100 {
			send("a", strings.Repeat("x", 5000))
		}
		must(t, a.ask("work"))
		request := server.take()[0]
		contains(t, request, "your teammate b", "more mail than can be shown")
		equal(t, len(request) < 16<<10, true)
	})
}

func TestAQuestionWakesTheLeadAndHoldsNoSlot(t *testing.T) {
	withRig(t, settings{budget: "max_parallel = 1"}, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hire(team, "a")
		r.lead.assign(team, "b")
		woken := make(chan api.Waited)
		go func() { woken <- r.lead.wait(team, time.Hour) }()
		synctest.Wait()
		answer := a.question("tabs?")
		waited := <-woken
		equal(t, waited.TimedOut, false)
		equal(t, waited.Questions[0], api.Question{Teammate: "a", Question: "tabs?", TeamID: team})
		equal(t, waited.Members[0].Detail, "waiting_for_answer")
		r.next("b")

		r.restart()
		contains(t, <-answer, "navrad is stopping")
		answer = a.question("tabs?")
		told, err := r.supervisor.Admin().Tell(t.Context(), api.TellRequest{Of: team, Message: "spaces"})
		must(t, err)
		equal(t, fmt.Sprint(told.Steered, told.Answered), "[a] [a]")
		equal(t, <-answer, api.Answer{Answered: true, Answer: "spaces"})
		equal(t, (<-a.question("tabs?")).Answer, "spaces") // as when the first answer was lost
		equal(t, r.lead.wait(team, time.Second).TimedOut, true)
	})
}

func TestAQuestionThatNobodyAnswersCostsOneBoundedWait(t *testing.T) {
	for life, want := range map[time.Duration]time.Duration{time.Hour: 10 * time.Minute, 2 * time.Minute: time.Minute} {
		withRig(t, settings{}, func(t *testing.T, r *rig) {
			a := r.lead.hire(r.lead.createTeam(life), "a")
			began := time.Now()
			for range 2 {
				contains(t, <-a.question("anyone?"), "Nobody has answered")
				equal(t, time.Since(began), want)
			}
		})
	}
}

func TestAWaitThatTimesOutIsShort(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(time.Hour)
		r.lead.add(team, "a", token.Grant{})
		r.lead.hire(team, "wordy").answer(strings.Repeat("word ", 10_000))
		var plan []teamrun.Task
		for i := range 1000 {
			plan = append(plan, task(fmt.Sprint("t", i), "a"))
		}
		r.lead.startRun(team, teamrun.DefaultOptions(), plan...)
		waited := r.lead.wait(team, time.Second)
		text, err := json.Marshal(waited)
		must(t, err)
		if len(text) > 3000 {
			t.Errorf("the answer has %d bytes: %.2000s", len(text), text)
		}
		equal(t, waited.TaskCounts[taskboard.Ready]+waited.TaskCounts[taskboard.InProgress], 1000)
		equal(t, waited.Run.Tasks[0].ID, "t0")
		contains(t, waited.Members[1].Note, "team_result")
	})
}

func TestADiffCanBeCountedOrCutToSomePaths(t *testing.T) {
	withRig(t, settings{}, func(t *testing.T, r *rig) {
		team := r.lead.createTeam(time.Hour)
		r.lead.add(team, "dev", editing)
		r.lead.tell(team, "dev", "work")
		dev := r.nextEditor("dev")
		for _, name := range []string{"poem.txt", "src/a.go", "src/b[1].md", "srcs.go"} {
			dev.writeFile(name, "diff --git a/"+name+"\n")
		}
		dev.answer("done")
		pass(settle)
		diff := func(view patchview.Filter) (api.Diff, error) {
			return r.lead.call(team).Diff(t.Context(), store.PatchQuery{Teammate: "dev"}, view)
		}
		stat, err := diff(patchview.Filter{Stat: true})
		must(t, err)
		equal(t, fmt.Sprint(stat.Diff, len(stat.Files), stat.Files[0].Added, stat.Files[0].Removed), "4 1 2")
		for pattern, want := range map[string]int{"src": 2, "./src/": 2, "**/*.go": 2, "src/b[1].md": 1, ".": 4} {
			part, err := diff(patchview.Filter{Paths: []string{pattern}})
			must(t, err)
			equal(t, len(part.Files), want)
			equal(t, strings.Count(part.Diff, "\n+++ "), want)
		}
		_, err = diff(patchview.Filter{Paths: []string{"src", "lib"}})
		contains(t, err, `no file at "lib"`)
	})
}
