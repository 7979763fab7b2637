package sandboxes

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"navrad/internal/test/fakedriver"
	"navrad/sandbox"
)

// folders makes workspaces that are only names.
type folders struct {
	mu   sync.Mutex
	made []*folder
	err  error
}

type folder struct {
	*folders
	name      string
	lose      func()
	discarded bool
}

func (f *folder) Apply(spec *sandbox.Spec) { spec.Workspace = f.name }

func (f *folder) Discard() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.discarded = true
}

func (f *folders) template(key, version string) Template {
	return Template{
		Key: key, Version: version, Until: time.Now().Add(time.Minute), Spec: sandbox.Spec{Image: "tools"},
		Copy: func(_ context.Context, lost func()) (Workspace, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			made := &folder{folders: f, name: key + version, lose: lost, discarded: f.err != nil}
			f.made = append(f.made, made)
			return made, f.err
		},
	}
}

// all returns a copy of each that has been made.
func (f *folders) all() (all []folder) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, made := range f.made {
		all = append(all, *made)
	}
	return all
}

// expect checks the workspaces of the sandboxes that exist, with "" for none, and that no other is left.
func (f *folders) expect(t *testing.T, d *fakedriver.Driver, want ...string) {
	t.Helper()
	pass(time.Second)
	var got []string
	for _, box := range d.Sandboxes() {
		got = append(got, box.Spec.Workspace)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("the sandboxes have the workspaces %q, want %q", got, want)
	}
	for _, made := range f.all() {
		if !made.discarded && !slices.Contains(want, made.name) {
			t.Fatalf("the workspace %s was left behind", made.name)
		}
	}
}

// expectWork has some work end that leaves a Template.
func expectWork(p *Pool, template Template) {
	l := p.Lease(Need{})
	l.Expect(template)
	l.Remove()
}

func anyWorkspace(Workspace) bool { return true }

func TestHalfOfTheSparesFollowTheLatestTemplateUntilItExpires(t *testing.T) {
	for spares, want := range map[int][]string{0: nil, 1: {""}, 2: {"", "a1"}, 5: {"", "", "", "a1", "a1"}} {
		synctest.Test(t, func(t *testing.T) {
			d, f := fakedriver.New(), new(folders)
			p, _ := startPool(t, configFor(d, spares, 9))
			expectWork(p, f.template("a", "1"))
			f.expect(t, d, want...)
			expectWork(p, f.template("a", "1"))
			f.expect(t, d, want...)
			if made := len(f.all()); made != spares/2 {
				t.Errorf("%d workspaces were made for %d spares", made, spares)
			}
			pass(time.Minute)
			f.expect(t, d, make([]string, spares)...)
		})
	}
}

func TestASpareWithAWorkspaceGoesWithItWhenItIsOfNoMoreUse(t *testing.T) {
	type rig struct {
		*Pool
		*folders
		driver *fakedriver.Driver
		stop   func()
	}
	for name, c := range map[string]struct {
		spoil func(rig)
		want  []string
	}{
		"other files":  {func(r rig) { expectWork(r.Pool, r.folders.template("a", "2")) }, []string{"", "a2"}},
		"other work":   {func(r rig) { expectWork(r.Pool, r.folders.template("b", "1")) }, []string{"", "b1"}},
		"no room":      {func(r rig) { r.all()[0].lose() }, []string{"", ""}},
		"stale":        {func(r rig) { r.driver.Sandboxes()[1].Print("") }, []string{"", ""}},
		"reconfigured": {func(r rig) { r.Configure(configFor(r.driver, 2, 9)) }, []string{"", ""}},
		"stopped":      {func(r rig) { r.stop() }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, f := fakedriver.New(), new(folders)
				p, stop := startPool(t, configFor(d, 2, 9))
				expectWork(p, f.template("a", "1"))
				f.expect(t, d, "", "a1")
				c.spoil(rig{p, f, d, stop})
				f.expect(t, d, c.want...)
			})
		})
	}
}

func TestASpareWithAWorkspaceServesOneLeaseThatItSuits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := fakedriver.New(), new(folders)
		p, _ := startPool(t, configFor(d, 2, 9))
		expectWork(p, f.template("a", "1"))
		f.expect(t, d, "", "a1")
		spare := d.Sandboxes()[1]

		plain, second, l := p.Lease(Need{Spare: true}), p.Lease(Need{Spare: true}), p.Lease(Need{})
		if !plain.Warm() || second.Warm() {
			t.Error("work without commands should get the plain spare, and never the other")
		}
		plain.Remove()
		for why, taken := range map[string]Workspace{
			"another key":   l.TakeSpare("b", time.Now(), anyWorkspace),
			"long work":     l.TakeSpare("a", time.Now().Add(2*time.Hour), anyWorkspace),
			"other files":   l.TakeSpare("a", time.Now(), func(Workspace) bool { return false }),
			"an old config": (&Lease{pool: p, config: new(Config)}).TakeSpare("a", time.Now(), anyWorkspace),
		} {
			if taken != nil {
				t.Fatalf("it was taken for %s", why)
			}
		}
		if l.TakeSpare("a", time.Now(), anyWorkspace) == nil || l.ID() != spare.Spec.Attempt {
			t.Fatal("it was not taken")
		}
		if second.TakeSpare("a", time.Now(), anyWorkspace) != nil {
			t.Error("it was taken twice")
		}
		if !l.WarmAs(sandbox.Spec{Image: "tools", Workspace: "a1"}) || l.WarmAs(sandbox.Spec{Workspace: "a1"}) {
			t.Error("it should be fed only for the spec that it has")
		}
		if fed := l.Feed(t.Context(), []byte("work")); !fed || string(spare.Stdin()) != "work" {
			t.Errorf("the spare has %q", spare.Stdin())
		}

		f.expect(t, d, "", "a1") // no more is made of files that its taker may know to be old
		l.Expect(f.template("a", "2"))
		pass(30 * time.Second) // of reaping
		f.expect(t, d, "", "a1", "a2")
		l.Remove()
		if f.all()[0].discarded {
			t.Error("the pool removed a workspace that a lease had taken")
		}
	})
}

func TestSparesWithAWorkspaceGiveWayAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := fakedriver.New(), new(folders)
		p, _ := startPool(t, configFor(d, 2, 3))
		startCold(t, p).Expect(f.template("a", "1"))
		f.expect(t, d, "", "", "a1")
		startCold(t, p)
		startCold(t, p)
		f.expect(t, d, "", "", "")
	})
}

func TestAWorkspaceThatCannotBeMadeIsNotTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := fakedriver.New(), &folders{err: errDown}
		p, _ := startPool(t, configFor(d, 2, 9))
		expectWork(p, f.template("a", "1"))
		f.expect(t, d, "", "")
		if made := len(f.all()); made != 1 {
			t.Errorf("it was tried %d times", made)
		}
	})
}
