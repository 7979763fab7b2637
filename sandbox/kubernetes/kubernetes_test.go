package kubernetes

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"navrad/internal/remote"
	"navrad/internal/test/kubetest"
	"navrad/internal/test/poll"
	"navrad/sandbox"
)

func TestOnARealAPIServer(t *testing.T) {
	p := newPlane(t)
	for _, c := range []struct {
		name string
		test func(*testing.T, plane)
	}{
		{"navrad's own pod is admitted, with a config that loads", navradIsAdmitted},
		{"pods of every shape are admitted", shapesAreAdmitted},
		{"a pod is confined as asked", podIsConfined},
		{"the token is in a Secret that the pod owns, and nowhere else", tokenIsInASecret},
		{"the shipped role allows no more", roleAllowsNoMore},
		{"each way of ending has its reason", endingsHaveReasons},
		{"a pod says what it waits for", pendingSaysWhy},
		{"a start that times out quotes the scheduler", timeoutQuotesTheScheduler},
		{"a missing image fails a start at once", missingImageFailsAStart},
		{"a refusal says why and leaves nothing", refusalsLeaveNothing},
		{"a cancelled create leaves nothing", cancelledCreateLeavesNothing},
		{"a create whose answers are lost makes one pod", lostAnswersMakeOnePod},
		{"delete waits for the node, but not for ever", deleteWaitsForTheNode},
		{"the next daemon finds its own pods and no others", podsAreFoundAgain},
		{"connecting says what is wrong", connectSaysWhatIsWrong},
		{"pods outlast a restart of the API server", podsOutlastARestart},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, p) })
	}
}

// plane is a control plane with the shipped manifests applied.
type plane struct {
	*kubetest.Server
	admin
	account string // a kubeconfig with navrad's rights alone
}

func newPlane(t testing.TB) plane {
	server := kubetest.Start(t)
	api, err := newClient(Options{Kubeconfig: server.Admin, Namespace: "navra-agents", Getenv: noEnv})
	must(t, err)
	t.Cleanup(api.close)
	return plane{server, admin{api}, server.Deploy(t)}
}

func noEnv(string) string { return "" }

// options are those of a new instance. No pod runs, so none calls back.
func (p plane) options() Options {
	return Options{
		Instance: rand.Text(), Image: "navra-agent:latest", Callback: "http://localhost:1", Kubeconfig: p.account,
		Getenv: noEnv,
	}
}

func open(t testing.TB, options Options) *cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
	defer cancel() // which must not end the watch
	c, err := connect(ctx, options)
	must(t, err)
	t.Cleanup(c.close)
	return c
}

func newLaunch() remote.Launch {
	return remote.Launch{
		Attempt: strings.ToLower(rand.Text()), Team: "team-1", Teammate: "tester", Bootstrap: rand.Text(),
		Note:   "a note",
		Limits: sandbox.Limits{MemoryBytes: 128 << 20, CPUs: 1.5}, Lifetime: time.Minute,
	}
}

func create(t testing.TB, c *cluster, launch remote.Launch) remote.Box {
	t.Helper()
	b, err := c.Create(t.Context(), launch)
	must(t, err)
	return b
}

func ended(t testing.TB, b remote.Box) (sandbox.Exit, error) {
	ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
	defer cancel()
	return b.Ended(ctx)
}

// admin plays the scheduler, the kubelet and the operator.
type admin struct{ *client }

func (a admin) pod(t testing.TB, name string) (pod corev1.Pod) {
	t.Helper()
	must(t, do(t.Context(), a.request(http.MethodGet, "pods").Name(name), &pod))
	return pod
}

func (a admin) bind(t testing.TB, name string) {
	t.Helper()
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: "node-1"},
	}
	must(t, do(t.Context(), a.request(http.MethodPost, "pods").Name(name).SubResource("binding").Body(binding), nil))
}

// report merges fields, given as JSON, into an object's status.
func (a admin) report(t testing.TB, resource, name, fields string) {
	t.Helper()
	request := a.rest.Patch(types.MergePatchType).Namespace(a.namespace).Resource(resource).Name(name).
		SubResource("status")
	must(t, do(t.Context(), request.Body([]byte(`{"status": {`+fields+`}}`)), nil))
}

func (a admin) remove(t testing.TB, resource, name string, grace int64) {
	t.Helper()
	must(t, do(t.Context(), a.request(http.MethodDelete, resource).Name(name).Body(metav1.NewDeleteOptions(grace)),
		nil))
}

func (a admin) leftovers(t testing.TB, instance string) (left []string) {
	t.Helper()
	var pods corev1.PodList
	var secrets corev1.SecretList
	must(t, do(t.Context(), a.request(http.MethodGet, "pods").Param("labelSelector", labelInstance+"="+instance),
		&pods))
	must(t, do(t.Context(), a.request(http.MethodGet, "secrets").Param("labelSelector", labelInstance+"="+instance),
		&secrets))
	for _, pod := range pods.Items {
		left = append(left, "pod/"+pod.Name)
	}
	for _, secret := range secrets.Items {
		left = append(left, "secret/"+secret.Name)
	}
	return left
}

func (a admin) wantNothingLeft(t *testing.T, c *cluster) {
	t.Helper()
	if left := a.leftovers(t, c.options.Instance); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	eventually(t, "the driver has forgotten its pods", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.boxes) == 0
	})
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll.Until(poll.Patience, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got error %v, want one that says %q", err, word)
		}
	}
}
