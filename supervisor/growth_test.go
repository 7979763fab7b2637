package supervisor

import (
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"navrad/internal/config"
	"navrad/internal/config/teammate"
	"navrad/internal/metrics"
	"navrad/internal/store"
	"navrad/sandbox/inprocess"
	"navrad/supervisor/ending"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
	"navrad/token"
)

// bareCall returns a lead's call on a team of n, named from "0", in a supervisor
// with a real store and no slots: attempts stay queued until they are stopped.
func bareCall(tb testing.TB, n int) *Call {
	db, err := store.Open(tb.Context(), filepath.Join(tb.TempDir(), "state.db"))
	check(tb, err)
	tb.Cleanup(func() { check(tb, db.Close()) })
	lead := token.Claims{ID: "lead"}
	s := &Supervisor{
		opts:  Options{Store: db, Metrics: metrics.New(), Log: zap.NewNop()},
		teams: map[string]*team{}, runs: map[string]*runs.Run{}, accounts: map[string]*account{},
	}
	s.settings.Store(&Settings{Config: &config.Config{}, Driver: inprocess.New(nil, "", "")})
	s.apply(func(tx *txn) {
		t := tx.linkTeam(store.Team{ID: 1, Lead: lead, CreatedAt: tx.now, Budget: config.Allowance{TimeoutSecs: 3600}}, nil)
		tx.save(t, &t.Team)
		for i := range n {
			tx.addMember(t, store.MemberSpec{Settings: teammate.Settings{Name: strconv.Itoa(i)}}, t.Origin, "")
		}
	})
	c, err := s.Begin(tb.Context(), Caller{Claims: lead}, "team-1", LeadsOnly)
	check(tb, err)
	check(tb, s.awaitStored(tb.Context(), c.team))
	return c
}

func check(tb testing.TB, errs ...error) {
	tb.Helper()
	for _, err := range errs {
		if err != nil {
			tb.Fatal(err)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func (c *Call) finish(name string) {
	c.s.apply(func(tx *txn) { tx.stop(c.team.byName[name].current(), ending.Success("")) })
}

func TestWorkingCountsTheMembersWhoHaveAnAttempt(t *testing.T) {
	c, ctx := bareCall(t, 3), t.Context()
	expect := func(want int) {
		t.Helper()
		if got := c.Status(ctx).Working; got != want {
			t.Errorf("%d are working, want %d", got, want)
		}
	}
	check(t, second(c.Message(ctx, everyone, "one", taskboard.Check{})),
		second(c.Message(ctx, "0", "two", taskboard.Check{})))
	expect(3)
	c.finish("0")
	expect(3)
	c.finish("0")
	expect(2)
	check(t, second(c.Remove(ctx, "1")))
	expect(1)

	// One that is removed while its sandbox stops leaves the count at once, and only once.
	a := c.team.byName["2"].current()
	c.s.apply(func(*txn) { a.State, a.try = string(stopping), &try{} })
	check(t, second(c.Remove(ctx, "2")))
	expect(0)
	c.s.apply(func(tx *txn) { tx.end(a, ending.Success("")) })
	expect(0)
}

func TestAReaderThatFoundNoMailStillGetsTheOldAndTheNew(t *testing.T) {
	c, ctx := bareCall(t, 1), t.Context()
	send := func(to string) { check(t, second(c.Send(ctx, teamrun.Message{To: to, Content: "hello"}))) }
	expect := func(after, want int) {
		t.Helper()
		if inbox, err := c.Inbox(ctx, &after); len(inbox.Messages) != want || err != nil {
			t.Errorf("after %d there are %d messages, %v; want %d", after, len(inbox.Messages), err, want)
		}
	}
	send(leadName)
	send("0")
	expect(1, 0)
	expect(0, 1)
	send(leadName)
	expect(1, 1)
	expect(0, 2)
}

// BenchmarkGrowth makes each call where there is something to go through, and ten times as much.
func BenchmarkGrowth(b *testing.B) {
	for _, each := range []struct {
		name    string
		prepare func(b *testing.B, n int) (call func())
	}{
		{"attempt-among-members", attemptAmongMembers},
		{"turn-among-stuck-attempts", turnAmongStuck},
		{"save-among-tasks", saveAmongTasks},
		{"node-among-tasks", nodeAmongTasks},
		{"inbox-among-mail", inboxAmongMail},
		{"status-among-closed-subteams", statusAmongSubteams},
		{"status-of-members", statusOfMembers}, // its answer grows
	} {
		for _, n := range []int{500, 5000} {
			b.Run(each.name+"/"+strconv.Itoa(n), func(b *testing.B) {
				call := each.prepare(b, n)
				b.ReportAllocs()
				for b.Loop() {
					call()
				}
			})
		}
	}
}

// attemptAmongMembers is a message, its end and its result, while a lead waits for the last member.
func attemptAmongMembers(b *testing.B, n int) func() {
	c, ctx := bareCall(b, n), b.Context()
	check(b, second(c.Message(ctx, strconv.Itoa(n-1), "work", taskboard.Check{})))
	var waiter sync.WaitGroup
	waiter.Go(func() { _, _ = c.Wait(ctx, WaitRequest{Timeout: time.Hour}) })
	b.Cleanup(waiter.Wait)
	return func() {
		check(b, second(c.Message(ctx, "0", "work", taskboard.Check{})))
		c.finish("0")
		check(b, second(c.Result(ctx, "0", 0)), second(c.Wait(ctx, WaitRequest{Teammates: []string{"0"}})))
	}
}

// turnAmongStuck is any turn at the lock, with a slot free that no queued attempt can take.
func turnAmongStuck(b *testing.B, n int) func() {
	c := bareCall(b, n)
	c.s.apply(func(tx *txn) {
		for _, m := range c.team.members {
			a := m.newAttempt(m.Label)
			a.Job = "not yet given again"
			tx.enqueue(a)
		}
		tx.live().Config.Budget.MaxParallel, tx.live().Config.Server.MaxSandboxes = 1, 1
	})
	return c.s.Ping
}

func runOfTasks(b *testing.B, n int) (*Call, runHost, teamrun.State) {
	c, state := bareCall(b, n/10), teamrun.State{Status: teamrun.Running}
	for i := range n {
		state.Tasks = append(state.Tasks, taskboard.Entry{Task: taskboard.Task{ID: strconv.Itoa(i)}, State: taskboard.Ready})
	}
	rs := runHost{c.s, c.team, runs.New(store.Run{ID: 1, Team: 1}, nil)}
	c.s.apply(func(tx *txn) { tx.linkRun(rs.run, c.team) })
	check(b, rs.Save(b.Context(), state), c.s.awaitStored(b.Context(), c.team))
	return c, rs, state
}

func saveAmongTasks(b *testing.B, n int) func() {
	c, rs, state := runOfTasks(b, n)
	state.Tasks = state.Tasks[n-1:]
	return func() {
		state.Tasks[0].Claims++
		check(b, rs.Amend(b.Context(), teamrun.Change{State: state, Places: []int{n - 1}}),
			c.s.awaitStored(b.Context(), c.team))
	}
}

func nodeAmongTasks(b *testing.B, n int) func() {
	c, rs, _ := runOfTasks(b, n)
	return func() { check(b, second(c.Flow(b.Context(), FlowRequest{ID: rs.run.Name, Node: strconv.Itoa(n - 1)}))) }
}

func inboxAmongMail(b *testing.B, n int) func() {
	c := bareCall(b, 1)
	c.s.apply(func(tx *txn) {
		for range n {
			_, _ = tx.post(c.team, teamrun.Message{From: leadName, To: "0", Content: "hello"})
		}
	})
	check(b, second(c.Inbox(b.Context(), nil)))
	return func() { check(b, second(c.Inbox(b.Context(), nil))) }
}

func statusAmongSubteams(b *testing.B, n int) func() {
	c := bareCall(b, 1)
	c.s.apply(func(tx *txn) {
		for i := range n {
			tx.linkTeam(store.Team{ID: i + 2}, c.team.members[0]).ClosedAt = tx.now
		}
	})
	return func() { c.Status(b.Context()) }
}

func statusOfMembers(b *testing.B, n int) func() {
	c := bareCall(b, n)
	return func() { c.Status(b.Context()) }
}
