package supervisor_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/completions"
	"navrad/supervisor"
)

// slowServer takes a minute over each completion, and any number at once.
type slowServer struct {
	modelServer
	counting   sync.Mutex
	open, most int
}

func (s *slowServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost {
		s.count(1)
		defer s.count(-1)
		select {
		case <-time.After(time.Minute):
		case <-r.Context().Done():
			return nil, io.ErrUnexpectedEOF
		}
	}
	return s.modelServer.RoundTrip(r)
}

func (s *slowServer) count(n int) (open, most int) {
	s.counting.Lock()
	defer s.counting.Unlock()
	s.open += n
	s.most = max(s.most, s.open)
	return s.open, s.most
}

func (s *slowServer) load() string { return fmt.Sprint(s.count(0)) }

func withSlowServer(t *testing.T, budget string, test func(*testing.T, *rig, *slowServer)) {
	t.Helper()
	server := &slowServer{}
	s := settings{budget: budget, models: served + "parallel = 100\nmax_reply_tokens = 1000\n", network: server}
	withRig(t, s, func(t *testing.T, r *rig) { test(t, r, server) })
}

// thread is a request with instructions, a prompt, and tools that have these names.
func thread(system, prompt, tools string, since ...chat.Message) chat.Request {
	opening := []chat.Message{chat.NewMessage(chat.System, system), chat.NewMessage(chat.User, prompt)}
	req := chat.Request{Messages: append(opening, since...)}
	for name := range strings.FieldsSeq(tools) {
		req.Tools = append(req.Tools, chat.Tool{Type: "function", Function: chat.Function{Name: name}})
	}
	return req
}

func (a *agent) send(req chat.Request) error {
	caller, err := a.identify()
	if err == nil {
		_, err = a.rig.supervisor.Complete(a.rig.t.Context(), caller, req, nil)
	}
	return err
}

// sendAtOnce makes n calls, and returns a function that waits for them and counts those that succeeded.
func (a *agent) sendAtOnce(n int) (answered func() int) {
	outcomes := make(chan error, n)
	for i := range n {
		go func() { outcomes <- a.send(thread("help", fmt.Sprint("part ", i), "")) }()
	}
	synctest.Wait()
	return func() (answered int) {
		for range n {
			if <-outcomes == nil {
				answered++
			}
		}
		return answered
	}
}

func TestCallsOverlapOnSlotsThatNobodyElseWants(t *testing.T) {
	withSlowServer(t, "max_parallel = 3", func(t *testing.T, r *rig, server *slowServer) {
		team := r.lead.createTeam(time.Hour)
		answered := r.lead.hireFor("served", team, "a").sendAtOnce(12)
		equal(t, server.load(), "3 3")
		r.lead.assignTo("served", team, "b")
		equal(t, r.lead.standing(team, "b"), "working queued")

		pass(time.Minute)
		others := r.next("b").sendAtOnce(1)
		equal(t, server.load(), "3 3")
		equal(t, answered()+others(), 13)
		equal(t, server.load(), "0 3")
		r.lead.hireFor("served", team, "c")
	})
}

func TestCallsThatOverlapKeepToTheCapOnIterations(t *testing.T) {
	withSlowServer(t, "max_parallel = 8\nmax_iterations = 2", func(t *testing.T, r *rig, server *slowServer) {
		team := r.lead.createTeam(time.Hour)
		r.lead.hireFor("served", team, "a").sendAtOnce(8)()
		equal(t, len(server.take()), 3) // one more, for the summary
		pass(time.Minute)
		contains(t, r.lead.standing(team, "a"), "max_iterations")
	})
}

func TestCallsThatOverlapReserveNoMoreThanTheBudget(t *testing.T) {
	withSlowServer(t, "max_parallel = 8\nmax_tokens = 2500", func(t *testing.T, r *rig, server *slowServer) {
		equal(t, r.lead.hireFor("served", r.lead.createTeam(time.Hour), "a").sendAtOnce(6)(), 6)
		equal(t, server.load(), "0 2")
	})
}

func TestAPauseWaitsForTheCallsThatAreUnderWay(t *testing.T) {
	withSlowServer(t, "max_parallel = 2", func(t *testing.T, r *rig, server *slowServer) {
		team := r.lead.createTeam(time.Hour)
		answered := r.lead.hireFor("served", team, "a").sendAtOnce(4)
		r.lead.signal(team, "a", supervisor.Pause)
		equal(t, r.lead.standing(team, "a"), "working pausing")
		pass(5 * time.Minute)
		equal(t, r.lead.standing(team, "a"), "working paused")
		equal(t, len(server.take()), 2)
		r.lead.signal(team, "a", supervisor.Resume)
		equal(t, answered(), 4)
	})
}

func TestCallsThatOverlapWaitOutAnOutageTogether(t *testing.T) {
	withServer(t, "max_parallel = 1", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hireFor("served", team, "a")
		must(t, a.ask("work"))
		server.goAway(time.Minute)
		answered := a.sendAtOnce(5)
		equal(t, r.lead.standing(team, "a"), "working waiting_for_model")
		r.lead.hire(team, "b").answer("it had the slot")
		equal(t, answered(), 5)
	})
}

func TestASteerReachesOnlyTheMainThread(t *testing.T) {
	withServer(t, "", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hireFor("served", team, "a")
		sees := func(req chat.Request) string {
			t.Helper()
			must(t, a.send(req))
			var sent completions.Request
			must(t, json.Unmarshal([]byte(server.take()[0]), &sent))
			return outline(sent.Chat().Messages)
		}
		equal(t, sees(thread("title", "work", "")), "title, work")
		equal(t, sees(thread("code", "work", "edit spawn", steps("0")...)), "code, work, 0")
		r.lead.steer(team, "a", "left")
		equal(t, sees(thread("title", "work", "")), "title, work")
		equal(t, sees(thread("explore", "part of the work", "read", steps("a")...)), "explore, part of the work, a")
		equal(t, sees(thread("code", "work", "edit spawn", steps("0", "1")...)), "code, work, 0, 1, left")
		equal(t, sees(thread("explore", "part of the work", "read", steps("a", "b")...)),
			"explore, part of the work, a, b")
		equal(t, sees(thread("code", "work", "edit spawn more", steps("0", "1", "2")...)), "code, work, 0, 1, left, 2")
		equal(t, sees(thread("code", "a summary", "edit spawn more")), "code, a summary, left")

		var recorded []string
		for _, turn := range r.transcript() {
			recorded = append(recorded, outline(turn.Sent))
		}
		equal(t, strings.Join(recorded, "; "), "title, work; code, work, 0; title, work; "+
			"explore, part of the work, a; 1, left; b; 2; code, a summary")
	})
}

func TestASideCallIsNotTakenForTheAttemptsAnswer(t *testing.T) {
	withServer(t, "", func(t *testing.T, r *rig, server *modelServer) {
		team := r.lead.createTeam(time.Hour)
		a := r.lead.hireFor("served", team, "a")
		must(t, a.send(thread("code", "work", "edit")))
		server.answerWith(func(w http.ResponseWriter, _ string) bool {
			fmt.Fprint(w, `{"choices": [{"message": {"content": "A tit"}, "finish_reason": "length"}]}`)
			return true
		})
		must(t, a.send(thread("title", "work", "")))
		a.answer("fixed")
		equal(t, r.lead.standing(team, "a"), "done")
	})
}

func TestATeammateThatWaitsDuringACallGivesUpItsSlotAfterIt(t *testing.T) {
	withSlowServer(t, "max_parallel = 1", func(t *testing.T, r *rig, _ *slowServer) {
		a := r.lead.hireFor("served", r.lead.createTeam(time.Hour), "a")
		sub := a.createTeam(40 * time.Minute)
		a.assign(sub, "child")
		answered := a.sendAtOnce(1)
		var waiting sync.WaitGroup
		defer waiting.Wait()
		waiting.Go(func() { a.wait(sub, 20*time.Minute) })
		synctest.Wait()
		equal(t, len(r.started()), 0)
		answered()
		pass(settle)
		equal(t, len(r.started()), 1)
	})
}
