package sandboxes

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"navrad/internal/test/fakedriver"
	"navrad/sandbox"
)

var errDown = errors.New("the runtime is down")

func configFor(d *fakedriver.Driver, spares, most int) Config {
	return Config{Driver: d, Grace: 5 * time.Second, Spares: spares, Max: most, MaxUse: time.Hour}
}

// startPool returns a pool that has filled, and a function that stops it.
func startPool(t *testing.T, config Config) (p *Pool, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	p = New(ctx, config, zap.NewNop(), prometheus.NewGauge(prometheus.GaugeOpts{Name: "ready"}))
	p.Start()
	stop = func() {
		cancel()
		p.Wait()
	}
	t.Cleanup(stop)
	synctest.Wait()
	return p, stop
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func ids(d *fakedriver.Driver) (all []string) {
	for _, box := range d.Sandboxes() {
		all = append(all, box.Spec.Attempt)
	}
	return all
}

func expectIDs(t *testing.T, d *fakedriver.Driver, want ...string) {
	t.Helper()
	if got := ids(d); !slices.Equal(got, want) {
		t.Fatalf("the sandboxes are %q, want %q", got, want)
	}
}

// startCold leases and starts a sandbox that is not a spare.
func startCold(t *testing.T, p *Pool) *Lease {
	t.Helper()
	l := p.Lease(Need{})
	if err := l.Start(t.Context(), sandbox.Spec{}, time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	return l
}

func TestALeaseNeedsNoTokenAndEndsWithItsSandboxGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		p, _ := startPool(t, configFor(d, 0, 4))
		first, second := startCold(t, p), startCold(t, p)
		if got, want := d.Sandboxes()[0].Spec.Lifetime, time.Hour+5*time.Second+Slack; got != want {
			t.Errorf("it may live for %v, want %v", got, want)
		}
		pass(30 * time.Minute) // of reaping
		expectIDs(t, d, first.ID(), second.ID())

		exit, err := first.Stop()
		if err != nil || exit.Cause != sandbox.Stopped {
			t.Errorf("stopping gave %+v, %v", exit, err)
		}
		first.Remove()
		expectIDs(t, d, second.ID())
	})
}

func TestASpareServesOneLeaseAndIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		p, stop := startPool(t, configFor(d, 1, 4))
		spare := d.Sandboxes()[0]
		l, next := p.Lease(Need{Spare: true}), p.Lease(Need{Spare: true})
		if !l.Warm() || l.ID() != spare.Spec.Attempt || next.Warm() {
			t.Fatal("the first lease, and only it, should have the spare")
		}
		if fed := l.Feed(t.Context(), []byte("work")); !fed || string(spare.Stdin()) != "work" {
			t.Errorf("the spare has %q", spare.Stdin())
		}
		pass(refillDelay - 1)
		expectIDs(t, d, l.ID())
		pass(1)
		if len(ids(d)) != 2 {
			t.Errorf("no new spare among %q", ids(d))
		}
		l.Detach()
		stop()
		expectIDs(t, d, l.ID()) // the spare goes with the daemon, and the detached one stays
	})
}

func TestNoSpareIsStartedWhileWorkWaitsForASandbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		d.StartDelay = time.Second
		p, _ := startPool(t, configFor(d, 1, 4))
		pass(time.Second)
		p.Lease(Need{Spare: true}).Remove()
		l := startCold(t, p)
		pass(time.Second - 1)
		expectIDs(t, d, l.ID())
		pass(1)
		if len(ids(d)) != 2 {
			t.Errorf("no new spare among %q", ids(d))
		}
	})
}

func TestASpareIsNotLeasedForWorkThatItCannotDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		p, _ := startPool(t, configFor(d, 1, 9))
		if p.Lease(Need{}).Warm() {
			t.Error("work that needs more than stdin got it")
		}
		if p.Lease(Need{Spare: true, Until: time.Now().Add(2 * time.Hour)}).Warm() {
			t.Error("work that would outlast it got it")
		}
		p.Configure(configFor(d, 1, 9))
		if p.Lease(Need{Spare: true}).Warm() {
			t.Error("work under a new config got it")
		}
	})
}

func TestSparesAreReplacedWhenOldStaleOrReconfigured(t *testing.T) {
	for name, spoil := range map[string]func(*Pool, *fakedriver.Driver){
		"old":          func(*Pool, *fakedriver.Driver) { pass(minShelfLife) },
		"stale":        func(_ *Pool, d *fakedriver.Driver) { d.Sandboxes()[0].Print("") },
		"reconfigured": func(p *Pool, d *fakedriver.Driver) { p.Configure(configFor(d, 1, 4)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := fakedriver.New()
				p, _ := startPool(t, configFor(d, 1, 4))
				before := ids(d)
				spoil(p, d)
				pass(time.Second)
				if after := ids(d); len(after) != 1 || after[0] == before[0] {
					t.Errorf("%q became %q", before, after)
				}
			})
		})
	}
}

func TestSparesGiveWayToLeasesAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		p, _ := startPool(t, configFor(d, 5, 2))
		if len(ids(d)) != 2 {
			t.Fatalf("the spares are %q, want two", ids(d))
		}
		first, second := startCold(t, p), startCold(t, p)
		expectIDs(t, d, first.ID(), second.ID())
		pass(time.Minute)
		expectIDs(t, d, first.ID(), second.ID())
		first.Remove()
		pass(time.Second)
		if got := ids(d); len(got) != 2 || got[0] != second.ID() {
			t.Errorf("no spare took the room: %q", got)
		}
	})
}

func TestASpareThatIsNotFedIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		p, _ := startPool(t, configFor(d, 2, 4))
		unused, failing := p.Lease(Need{Spare: true}), p.Lease(Need{Spare: true})
		unused.Remove()
		expectIDs(t, d, failing.ID()) // at once, since its place can now be given to another
		d.Fail(fakedriver.Feed, errDown)
		if fed := failing.Feed(t.Context(), nil); fed {
			t.Error("a failed feed was taken for a success")
		}
		synctest.Wait()
		expectIDs(t, d)
		if err := failing.Start(t.Context(), sandbox.Spec{}, time.Now().Add(time.Hour)); err != nil {
			t.Fatal(err)
		}
		expectIDs(t, d, failing.ID())
	})
}

func TestFailingSparesAreTriedLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		d.Fail(fakedriver.Start, errDown)
		startPool(t, configFor(d, 1, 4))
		pass(7 * time.Second) // the tries were at 0, 0.1, 0.3 ... 6.3 s
		d.Fail(fakedriver.Start, nil)
		pass(5 * time.Second)
		expectIDs(t, d)
		pass(time.Second)
		if len(ids(d)) != 1 {
			t.Error("the pool did not recover")
		}
	})
}

func TestAFailedRemovalIsReapedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		p, _ := startPool(t, configFor(d, 0, 4))
		l := startCold(t, p)
		d.Fail(fakedriver.Remove, errDown)
		l.Remove()
		expectIDs(t, d, l.ID())
		d.Fail(fakedriver.Remove, nil)
		pass(minReapPause)
		expectIDs(t, d)
	})
}

func TestTheNextDaemonAdoptsWhatItReclaimsAndReapsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		last, stop := startPool(t, configFor(d, 0, 4))
		kept, forgotten := startCold(t, last), startCold(t, last)
		stop()
		kept.Detach()
		forgotten.Detach()

		p, _ := startPool(t, configFor(d, 0, 4))
		l := p.Reclaim(kept.ID())
		d.Fail(fakedriver.Adopt, errDown)
		time.AfterFunc(time.Minute, func() { d.Fail(fakedriver.Adopt, nil) })
		if err := l.Adopt(t.Context(), func() bool { return true }); err != nil || l.Sandbox() == nil {
			t.Fatalf("it was not adopted through an outage: %v", err)
		}
		expectIDs(t, d, kept.ID())

		err := p.Reclaim(forgotten.ID()).Adopt(t.Context(), func() bool { return true })
		if !errors.Is(err, sandbox.ErrGone) {
			t.Errorf("adopting one that is gone gave %v", err)
		}
	})
}

func TestAdoptionEndsWhenItIsNoLongerWantedOrTheDaemonStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedriver.New()
		d.Fail(fakedriver.Adopt, errDown)
		p, _ := startPool(t, configFor(d, 0, 4))
		if err := p.Reclaim("a").Adopt(t.Context(), func() bool { return false }); !errors.Is(err, sandbox.ErrGone) {
			t.Errorf("an unwanted one gave %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		if err := p.Reclaim("b").Adopt(ctx, func() bool { return true }); !errors.Is(err, context.Canceled) {
			t.Errorf("a stop gave %v, which must not pass for a lost sandbox", err)
		}
	})
}
