package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"navrad/internal/remote"
	"navrad/internal/test/poll"
	"navrad/sandbox"
)

func refusalsLeaveNothing(t *testing.T, p plane) {
	for _, full := range []corev1.ResourceName{"pods", "secrets"} {
		quota := &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Name: "full"},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{full: resource.MustParse("0")}},
		}
		must(t, do(t.Context(), p.request(http.MethodPost, "resourcequotas").Body(quota), nil))
		p.report(t, "resourcequotas", "full", fmt.Sprintf(`"hard": {%q: "0"}, "used": {%[1]q: "0"}`, full))
		c := open(t, p.options())
		p.awaitAdmission(t, c, false)
		_, err := c.Create(t.Context(), newLaunch())
		wantError(t, err, "exceeded quota: full", "raise the quota")
		p.wantNothingLeft(t, c)
		p.remove(t, "resourcequotas", "full", 0)
		p.awaitAdmission(t, c, true)
	}

	options := p.options()
	options.RuntimeClass = "absent"
	c := open(t, options)
	_, err := c.Create(t.Context(), newLaunch())
	wantError(t, err, `RuntimeClass "absent" not found`)
	p.wantNothingLeft(t, c)
}

// awaitAdmission waits until the API server has noticed a change of quota.
func (plane) awaitAdmission(t *testing.T, c *cluster, admitted bool) {
	eventually(t, "the quota has taken effect", func() bool {
		b, err := c.Create(t.Context(), newLaunch())
		if err == nil {
			must(t, b.Delete(t.Context()))
		}
		return admitted == (err == nil)
	})
}

// afterPost passes requests on to the real server, and then lets a test spoil
// the answer to each POST.
type afterPost struct {
	http.RoundTripper
	spoil func(path string) error
}

func (a afterPost) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := a.RoundTripper.RoundTrip(r)
	if err == nil && r.Method == http.MethodPost {
		if err := a.spoil(r.URL.Path); err != nil {
			resp.Body.Close()
			return nil, err
		}
	}
	return resp, err
}

func (a afterPost) WrappedRoundTripper() http.RoundTripper { return a.RoundTripper }

func openSpoiled(t *testing.T, p plane, spoil func(path string) error) *cluster {
	c := open(t, p.options())
	c.api.rest.Client.Transport = afterPost{c.api.rest.Client.Transport, spoil}
	return c
}

func cancelledCreateLeavesNothing(t *testing.T, p plane) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := openSpoiled(t, p, func(string) error { cancel(); return nil })
	if _, err := c.Create(ctx, newLaunch()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	p.wantNothingLeft(t, c)
}

func lostAnswersMakeOnePod(t *testing.T, p plane) {
	lost := map[string]bool{}
	c := openSpoiled(t, p, func(path string) error {
		if lost[path] {
			return nil
		}
		lost[path] = true
		return io.ErrUnexpectedEOF
	})
	name := create(t, c, newLaunch()).ID()
	if made := p.leftovers(t, c.options.Instance); len(lost) != 2 ||
		!slices.Equal(made, []string{"pod/" + name, "secret/" + name}) {
		t.Errorf("after losing %v there are %v", lost, made)
	}
}

func deleteWaitsForTheNode(t *testing.T, p plane) {
	c := open(t, p.options())
	c.outageTimeout = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
	defer cancel()

	b := create(t, c, newLaunch())
	p.bind(t, b.ID())
	done := make(chan error, 1)
	go func() { done <- b.Delete(ctx) }()
	eventually(t, "the pod is terminating", func() bool { return p.pod(t, b.ID()).DeletionTimestamp != nil })
	if len(done) > 0 {
		t.Error("Delete returned while the pod might still run")
	}
	p.remove(t, "pods", b.ID(), 0) // the kubelet confirms
	must(t, <-done)
	must(t, b.Delete(ctx))

	lost := create(t, c, newLaunch())
	p.bind(t, lost.ID())
	p.report(t, "pods", lost.ID(), disrupted(byTaint, ""))
	p.remove(t, "pods", lost.ID(), 30)
	_, err := ended(t, lost)
	wantError(t, err, "lost")
	must(t, lost.Delete(ctx))

	c.outageTimeout = time.Second
	silent := create(t, c, newLaunch())
	p.bind(t, silent.ID())
	must(t, silent.Delete(ctx))
	p.wantNothingLeft(t, c)
}

func podsAreFoundAgain(t *testing.T, p plane) {
	options, launch := p.options(), newLaunch()
	first := open(t, options)
	name := create(t, first, launch).ID()
	stranger := newLaunch()
	create(t, open(t, p.options()), stranger)
	first.close()
	p.report(t, "pods", name, hasFailed+exit(3, "Error", ""))

	next := open(t, options)
	b, err := next.Find(t.Context(), launch.Attempt)
	must(t, err)
	if exit, err := ended(t, b); b.ID() != name || b.Note() != launch.Note || exit.Code != 3 {
		t.Errorf("found %s with note %q, which ended with %+v, %v", b.ID(), b.Note(), exit, err)
	}
	if _, err := next.Find(t.Context(), stranger.Attempt); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("another instance's pod: got %v", err)
	}
	if attempts, err := next.List(t.Context()); !slices.Equal(attempts, []string{launch.Attempt}) {
		t.Errorf("listed %v, %v", attempts, err)
	}
	must(t, b.Delete(t.Context()))
	p.wantNothingLeft(t, next)
}

func connectSaysWhatIsWrong(t *testing.T, p plane) {
	home := t.TempDir()
	must(t, os.Mkdir(filepath.Join(home, ".kube"), 0o700))
	must(t, os.Symlink(p.account, filepath.Join(home, ".kube", "config")))
	from := func(env map[string]string) func(*Options) {
		return func(o *Options) { o.Kubeconfig, o.Getenv = "", func(name string) string { return env[name] } }
	}
	for _, c := range []struct {
		change func(*Options)
		want   string
	}{
		{from(map[string]string{"KUBECONFIG": "/absent:" + p.account}), ""},
		{from(map[string]string{"HOME": home}), ""},
		{from(nil), "no cluster is named"},
		{func(o *Options) { o.Context = "test" }, ""},
		{func(o *Options) { o.Context = "other" }, "other"},
		{func(o *Options) { o.Kubeconfig = "/absent" }, "/absent"},
		{func(o *Options) { o.Kubeconfig = p.Kubeconfig(t, "wrong") }, "does not accept navrad's credentials"},
		{func(o *Options) { o.Namespace = "default" }, "deploy/kubernetes has the namespace and the role"},
		{func(o *Options) { o.Callback = "navrad:9315" }, "navrad as pods see it"},
	} {
		options := p.options()
		c.change(&options)
		if driver, err := Connect(t.Context(), options); err == nil && c.want == "" {
			must(t, driver.Close())
		} else if c.want == "" {
			t.Error(err)
		} else {
			wantError(t, err, c.want)
		}
	}
}

func podsOutlastARestart(t *testing.T, p plane) {
	c := open(t, p.options())
	c.outageTimeout = poll.Patience
	survivor, victim := create(t, c, newLaunch()), create(t, c, newLaunch())

	// A second watch stays down until the server is back, and so misses a deletion.
	late := open(t, c.options)
	missed, err := late.Find(t.Context(), victim.(*box).attempt)
	must(t, err)
	late.close()

	p.Kill()
	eventually(t, "the outage is seen", func() bool { return strings.Contains(survivor.Pending(), "the API server") })
	_, err = Connect(t.Context(), p.options())
	wantError(t, err, p.host, "connection refused")
	if _, err := c.Find(t.Context(), "unknown"); err == nil || errors.Is(err, sandbox.ErrGone) {
		t.Errorf("nothing is known to be gone during an outage, but got %v", err)
	}
	var meanwhile sync.WaitGroup
	var made remote.Box
	meanwhile.Go(func() { made, err = c.Create(t.Context(), newLaunch()) })
	p.Restart(t)
	meanwhile.Wait()
	must(t, err)
	must(t, made.Delete(t.Context()))

	p.report(t, "pods", survivor.ID(), hasFailed+exit(3, "Error", ""))
	if exit, err := ended(t, survivor); exit.Code != 3 {
		t.Errorf("got %+v, %v", exit, err)
	}
	p.remove(t, "pods", victim.ID(), 0)
	must(t, late.startWatching(t.Context()))
	if _, err := ended(t, missed); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("a pod that was deleted unseen: got %v", err)
	}
}
