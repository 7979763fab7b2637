package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"navrad/internal/test/poll"
	"navrad/sandbox"
)

// These write the fields of a pod's status as a kubelet or a controller would.

func container(list, name, state string) string {
	return fmt.Sprintf(`%q: [{"name": %q, "state": {%s}}]`, list, name, state)
}

func waiting(reason, message string) string {
	return container("containerStatuses", "agent",
		fmt.Sprintf(`"waiting": {"reason": %q, "message": %q}`, reason, message))
}

func exit(code int, reason, message string) string {
	return container("containerStatuses", "agent",
		fmt.Sprintf(`"terminated": {"exitCode": %d, "reason": %q, "message": %q}`, code, reason, message))
}

func disrupted(reason, message string) string {
	return fmt.Sprintf(`"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": %q, "message": %q}]`,
		reason, message)
}

const (
	hasFailed     = `"phase": "Failed", `
	unschedulable = `"conditions": [{"type": "PodScheduled", "status": "False", "reason": ` +
		`"Unschedulable", "message": "0/3 nodes are available: 3 Insufficient memory."}]`

	// These steps are deletions, not statuses.
	deleteGently, deleteAtOnce = "delete gently", "delete at once"
)

func endingsHaveReasons(t *testing.T, p plane) {
	c := open(t, p.options())
	for name, want := range map[string]struct {
		steps []string
		exit  string // code, cause and stderr
		err   string
		gone  bool
	}{
		"success": {
			steps: []string{`"phase": "Succeeded", ` + exit(0, "Completed", "")}, exit: "0 exited ",
		},
		"a crash": {
			steps: []string{hasFailed + exit(2, "Error", "panic: oh")}, exit: "2 exited panic: oh",
		},
		"a kill for memory": {
			steps: []string{hasFailed + exit(137, "OOMKilled", "")}, exit: "137 out_of_memory ",
		},
		"an unexplained kill":     {steps: []string{hasFailed + exit(137, "Error", "")}, exit: "137 killed "},
		"a crash after a command": {steps: []string{hasFailed + exit(1, "OOMKilled", "")}, exit: "1 exited "},
		"an exit, then deletion":  {steps: []string{hasFailed + exit(3, "Error", ""), deleteAtOnce}, exit: "3 exited "},
		"the deadline, told late": {
			steps: []string{
				`"phase": "Running", ` + exit(137, "Error", ""), hasFailed + `"reason": "DeadlineExceeded"`,
			}, exit: "137 expired ",
		},
		"an eviction by the node": {
			steps: []string{
				hasFailed + `"reason": "Evicted", "message": "The node was low on resource: memory.", ` + exit(137,
					"Error", ""),
			},
			err: "its node evicted it (The node was low on resource: memory.)", gone: true,
		},
		"a drain": {
			steps: []string{disrupted("EvictionByEvictionAPI", ""), deleteGently, hasFailed + exit(143, "Error", "")},
			err:   "drained", gone: true,
		},
		"preemption": {
			steps: []string{disrupted("PreemptionByScheduler", "for a higher priority pod"), deleteAtOnce},
			err:   "preempted (for a higher priority pod)", gone: true,
		},
		"a lost node": {
			steps: []string{disrupted("DeletionByTaintManager", ""), deleteGently}, err: "its node was lost",
			gone: true,
		},
		"a deleted node": {steps: []string{
			hasFailed + disrupted("DeletionByPodGC", "node no longer exists"),
		}, err: "no longer exists", gone: true},
		"a rebooted node": {
			steps: []string{hasFailed + exit(137, "ContainerStatusUnknown", "")}, err: "lost track", gone: true,
		},
		"a node with no room": {
			steps: []string{hasFailed + `"reason": "OutOfmemory"`}, err: "OutOfmemory", gone: true,
		},
		"deletion by hand": {
			steps: []string{deleteGently, hasFailed + exit(137, "Error", "")}, err: "it was deleted", gone: true,
		},
		"deletion by force": {steps: []string{deleteAtOnce}, err: "it was deleted", gone: true},
		"a missing image": {
			steps: []string{waiting("ErrImagePull", "not found")},
			err:   "image tools:1 is not to be had (ErrImagePull: not found)",
		},
		"an image with no exe": {steps: []string{
			hasFailed + exit(128, "StartError", "no such file"),
		}, err: "started in image tools:1 (no such file)"},
		"a missing agent's image": {
			steps: []string{
				container("initContainerStatuses", "supply", `"waiting": {"reason": "ErrImageNeverPull"}`),
			}, err: "image navra-agent:latest",
		},
		"an agent too old to copy itself": {
			steps: []string{
				hasFailed + container("initContainerStatuses", "supply",
					`"terminated": {"exitCode": 2, "message": "usage"}`),
			},
			err: "could not be copied from its own image, with code 2 (usage)",
		},
		"a throttled pull, then a run": {
			steps: []string{waiting("ErrImagePull", "pull QPS exceeded"), hasFailed + exit(1, "Error", "")},
			exit:  "1 exited ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			launch := newLaunch()
			launch.Image = "tools:1"
			b := create(t, c, launch)
			p.bind(t, b.ID())
			for _, step := range want.steps {
				if grace, ok := map[string]int64{deleteGently: 30, deleteAtOnce: 0}[step]; ok {
					p.remove(t, "pods", b.ID(), grace)
				} else {
					p.report(t, "pods", b.ID(), step)
				}
			}
			exit, err := ended(t, b)
			if want.err != "" {
				wantError(t, err, b.ID(), want.err)
			} else if got := fmt.Sprintf("%d %s %s",
				exit.Code, exit.Cause, exit.Stderr); err != nil || got != want.exit {
				t.Errorf("got %q and %v, want %q", got, err, want.exit)
			}
			if errors.Is(err, sandbox.ErrGone) != want.gone {
				t.Errorf("%v: want ErrGone to be %t", err, want.gone)
			}
		})
	}
}

func pendingSaysWhy(t *testing.T, p plane) {
	b := create(t, open(t, p.options()), newLaunch())
	await := func(want string) {
		t.Helper()
		eventually(t, "the pod says: "+want, func() bool { return b.Pending() == want })
	}
	await("it waits for a node")
	p.bind(t, b.ID())
	await("node node-1 has yet to take it up")
	p.report(t, "pods", b.ID(), waiting("ContainerCreating", ""))
	await("node node-1 has yet to start image navra-agent:latest (ContainerCreating)")
	p.report(t, "pods", b.ID(), `"phase": "Running"`)
	await("")
}

// failedStart starts a sandbox through the whole driver, and reports status for its pod.
func failedStart(t *testing.T, p plane, timeout time.Duration, status string) error {
	options := p.options()
	options.StartTimeout = timeout
	driver, err := Connect(t.Context(), options)
	must(t, err)
	defer driver.Close()
	var starting sync.WaitGroup
	defer starting.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), poll.Patience)
	defer cancel()
	starting.Go(func() { _, err = driver.Start(ctx, sandbox.Spec{Attempt: "doomed", Lifetime: time.Hour}) })
	var pod string
	eventually(t, "there is a pod", func() (found bool) {
		// Pods and Secrets are listed in turn, so a new pod's Secret can show without it.
		if made := p.leftovers(t, options.Instance); len(made) > 0 {
			pod, found = strings.CutPrefix(made[0], "pod/")
		}
		return found
	})
	p.report(t, "pods", pod, status)
	starting.Wait()
	p.wantNothingLeft(t, driver.cluster)
	return err
}

func timeoutQuotesTheScheduler(t *testing.T, p plane) {
	wantError(t, failedStart(t, p, 10*time.Second, unschedulable), "0/3 nodes are available: 3 Insufficient memory")
}

func missingImageFailsAStart(t *testing.T, p plane) {
	wantError(t, failedStart(t, p, time.Hour, waiting("ErrImageNeverPull", "")),
		"image navra-agent:latest is not to be had")
}
