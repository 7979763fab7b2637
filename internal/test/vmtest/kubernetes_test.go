package vmtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"navrad/internal/guest/tether"
	"navrad/internal/test/podmantest"
	"navrad/sandbox"
	"navrad/sandbox/sandboxtest"
	"navrad/supervisor/api"
)

const (
	// gateway is navrad's Service, at the address that testdata/node/overlay gives it.
	gateway = "http://10.96.0.15:9315"

	agents = "kubectl --namespace navra-agents "
	daemon = "kubectl --namespace navra "

	nodeJournal = `journalctl --no-hostname -n 40 -u 'kube*' | cut -c -300
		export KUBECONFIG=/root/.kube/config; kubectl get pods -A; kubectl get events -A | tail -n 20
		tail -n 30 /var/log/pods/navra_navrad*/navrad/*.log`
)

func TestKubernetesOnARealNode(t *testing.T) {
	if os.Getenv("NAVRA_TEST_NODE") == "" {
		t.Skip("make test-kubernetes runs this")
	}
	g := boot(t, nodeFiles(t), "--node")
	g.journal = nodeJournal
	g.step("the node comes up", func(g guest) { g.root("/mnt/node/up") })
	g.step("navrad deploys, and finds the network open", deploys)
	g.step("a team finishes in pods", finishesInPods)
	g.step("a fix is checked in pods that have no token", checksAFix)
	g.step("a memory hog is killed", killsAHog)
	g.step("a missing image and an eviction have their reasons", givesReasons)
	g.step("shutdown leaves no pod or Secret", leavesNoPod)
	g.step("a restarted navrad adopts a pod, with no room for a probe", adoptsAPod)
	g.step("the shipped policy closes the network", closesTheNetwork)
	g.step("an outside agent works in a pod", runsAnOutsideAgent)
	g.step("the driver passes the suite", conforms)
}

// nodeFiles lays out the guest's /mnt. Its images are built from the shipped Containerfiles.
func nodeFiles(t *testing.T) string {
	files, podman := t.TempDir(), podmantest.Start(t)
	must(t, os.CopyFS(files, os.DirFS("testdata")))
	must(t, os.CopyFS(files+"/deploy", os.DirFS(repository+"/deploy/kubernetes")))
	installed := strings.Split(host(t, repository, "scripts/kubernetes", "install", "node"), "\n")
	must(t, os.Symlink(installed[len(installed)-1], files+"/bin"))
	host(t, repository, "env", "CGO_ENABLED=0", "go", "test", "-c", "-trimpath", "-ldflags=-s -w",
		"-o", files+"/conformance", "./sandbox/kubernetes")

	shipped, suite := t.TempDir(), t.TempDir()
	host(t, repository, "make", "build")
	host(t, repository, "install", "-Dt", shipped+"/bin", "bin/navrad", "bin/navra-agent",
		"/etc/ssl/certs/ca-certificates.crt")
	host(t, suite, "install", "-D", sandboxtest.BuildAgent(t, t.TempDir()), "bin/navra-agent")
	podman.Run(t, "build", "--tag=localhost/navrad",
		"--file", repository+"/deploy/kubernetes/Containerfile", shipped+"/bin")
	podman.Run(t, "build", "--tag=localhost/navra-agent", "--file", repository+"/Containerfile", shipped)
	podman.Run(t, "build", "--tag=localhost/testagent", "--file", repository+"/Containerfile", suite)
	must(t, os.Mkdir(files+"/images", 0o755))
	for _, image := range []string{
		"localhost/navrad", "localhost/navra-agent", "localhost/testagent", podman.ImportTools(t),
	} {
		name, _, _ := strings.Cut(filepath.Base(image), ":")
		podman.Run(t, "save", "--output", files+"/images/"+name+".tar", image)
	}
	return files
}

func deploys(g guest) {
	g.root("/mnt/node/deploy")
	g.awaitDaemon()
	g.root(daemon + "exec deploy/navrad -- navrad token create lead >token")
	limits := g.team().assign("read", "").status().Limits
	is(g, "the limits", fmt.Sprint(limits.MemoryBytes, limits.CPUs), fmt.Sprint(128<<20, 2))
	is(g, "what is unenforced", fmt.Sprint(limits.Unenforced), "[pids network]")
}

func finishesInPods(g guest) {
	t := g.team()
	reader, shouter := t.assign("read", ""), t.assign("shout", "busybox")
	is(g, "the reader's result", reader.result(), result{Status: "done", Output: "Hello from the workspace"})
	is(g, "the shouter's result", shouter.result(), result{Status: "done", Output: "65532\n134217728"})
	is(g, "its mode", shouter.status().Mode, "kubernetes")
	has(g, shouter.diff(), "+++ b/shout.txt", "+HELLO FROM THE WORKSPACE")
	is(g, "the files that teams start from", g.root("ls /srv/workspace"), "greeting.txt")
}

// The check waits for the test once it has passed, so that its pod's Secret can be read.
func checksAFix(g guest) {
	const check = "cat greeting.txt; grep -qx Goodbye greeting.txt && hostname >/tmp/checking && " +
		"until test -e /tmp/go; do sleep 2; done"
	var delegated struct {
		ID string `json:"team_id"`
	}
	team{guest: g}.call(&delegated, "team_delegate", args{"task": "Say goodbye", "check": check, "protect": []string{}})

	mark := g.await("grep -l . /var/lib/kubelet/pods/*/volumes/kubernetes.io~empty-dir/tmp/checking")
	var bootstrap tether.Bootstrap
	g.decode(g.root(agents+"get secret $(<"+mark+") --output jsonpath='{.data.*}' | base64 -d | base64 -d"), &bootstrap)
	is(g, "the check's pod has a key", bootstrap.Key != "", true)
	is(g, "the length of its token", len(bootstrap.Token), 0)
	g.root("touch " + filepath.Dir(mark) + "/go")

	waited := api.Waited{TimedOut: true}
	for began := time.Now(); waited.TimedOut && time.Since(began) < patience; {
		team{g, delegated.ID}.call(&waited, "team_wait", args{})
	}
	verdict := waited.Run.Check
	is(g, "the verdict", fmt.Sprintln(verdict.Baseline, verdict.Tries, verdict.Status), "failed 2 passed\n")
}

// By default, a kubelet has the whole container killed for one command's memory.
func killsAHog(g guest) {
	got := g.team().assign("hog", "busybox").result()
	is(g, "the hog", got.Status+" "+got.Reason, "failed out_of_memory")
}

func givesReasons(g guest) {
	t := g.team()
	absent, evicted := t.assign("shout", "absent"), t.assign("linger", "busybox")
	got := absent.result()
	is(g, "the reason with no image", got.Reason, "crashed")
	has(g, got.Error, "image localhost/absent is not to be had")

	evicted.lingers()
	g.root("kubectl drain guest --force --delete-emptydir-data --pod-selector navra.teammate=linger; " +
		"kubectl uncordon guest")
	got = evicted.result()
	is(g, "the reason after a drain", got.Reason, "lost")
	has(g, got.Error, "it was evicted")
}

func leavesNoPod(g guest) {
	const list = agents + "get pods,secrets --output name"
	g.await(`[ -z "$(` + list + `)" ]`)
	t := g.team()
	m := t.assign("linger", "busybox")
	m.lingers()
	pod := m.status().Pod
	is(g, "before shutdown", g.root(list), "pod/"+pod+"\nsecret/"+pod)

	var down struct {
		Stopped []string `json:"containers_stopped"`
	}
	t.call(&down, "team_shutdown", args{})
	is(g, "containers stopped", fmt.Sprint(down.Stopped), "[linger]")
	is(g, "after shutdown", g.root(list), "")
	is(g, "agents on the node", g.sh("root", "pgrep -x navra-agent").stdout, "")
}

func adoptsAPod(g guest) {
	m := g.team().assign("linger", "busybox")
	tmp := m.lingers()
	pod, mark := m.status().Pod, g.root("cat "+tmp+"/mark")

	// navrad's container is started again in place, but no new pod finds a node.
	g.root("kubectl cordon guest; kill -KILL $(pgrep -x navrad)")
	g.await(daemon + "get pods --output jsonpath='{..restartCount}' | grep -x 1")
	g.awaitDaemon()
	is(g, "its pod", m.status().Pod, pod)
	has(g, g.root(agents+"get events --field-selector reason=FailedScheduling"), "navra-probe-")
	g.root("touch " + tmp + "/go")
	is(g, "its result", m.result(), result{Status: "done", Output: mark + "\nonce"})
	has(g, m.diff(), "+once")

	g.root("kubectl uncordon guest")
	g.await(daemon + "logs deploy/navrad | grep 'teammates run in containers'")
	is(g, "the memory limit, once there is room to probe it", m.status().Limits.MemoryBytes, 128<<20)
}

func closesTheNetwork(g guest) {
	g.root("/mnt/node/enforce; kill $(pgrep -x navrad)") // in place, so that it keeps its address
	g.await(daemon + "get pods --output jsonpath='{..restartCount}' | grep -x 2")
	g.awaitDaemon()
	m := g.team().assign("shout", "busybox")
	if unenforced := m.status().Limits.Unenforced; slices.Contains(unenforced, "network") {
		g.Errorf("unenforced: %v", unenforced)
	}
	is(g, "a teammate", m.result().Status, "done")
}

func runsAnOutsideAgent(g guest) {
	m := member{g.team(), "outside"}
	m.call(new(any), "team_add", args{"name": m.name, "agent": "outside"})
	m.call(new(any), "team_message", args{
		"to": m.name, "message": "Work", "check": "grep From.the.model greeting.txt", "protect": []string{},
	})
	is(g, "its result", m.result(), result{Status: "done", Output: "Relayed."})
	has(g, m.diff(), "From the model")
}

// conforms gives the suite a namespace of its own, since its gateway is on the node.
func conforms(g guest) {
	g.root(daemon + `scale deploy/navrad --replicas=0
		echo 'singleProcessOOMKill: true' >>/etc/kubernetes/kubelet.yaml
		systemctl stop kube-network-policies; nft delete table ip node; systemctl restart kubelet
		kubectl create namespace suite; kubectl label namespace suite pod-security.kubernetes.io/enforce=restricted`)
	g.await("kubectl --namespace suite get serviceaccount default")
	got, err := g.exec(time.Hour, "env", "NAVRA_TEST_KUBECONFIG=/root/.kube/config",
		"NAVRA_TEST_NAMESPACE=suite", "NAVRA_TEST_NODE_ADDRESS=10.200.0.1",
		"NAVRA_TEST_AGENT_IMAGE=localhost/testagent", "NAVRA_TEST_TOOLS_IMAGE=localhost/navra-tools", "/mnt/conformance",
		"-test.v", "-test.run=Conformance")
	must(g, err)
	g.Log(got.stdout, got.stderr)
	if got.code != 0 || !strings.Contains(got.stdout, "--- PASS: TestConformanceOnACluster (") {
		g.Errorf("the suite did not pass: exit code %d", got.code)
	}
}

func (g guest) awaitDaemon() {
	g.Helper()
	g.root(daemon + "rollout status deploy/navrad")
	g.await("busybox wget -q -T 10 -O- " + gateway + "/healthz")
}

// team is led from the node, over MCP.
type team struct {
	guest
	id string
}

type args map[string]any

func (g guest) team() team {
	g.Helper()
	var made struct {
		ID string `json:"team_id"`
	}
	team{guest: g}.call(&made, "team_create", args{"name": "crew"})
	return team{g, made.ID}
}

func (t team) call(answer any, tool string, arguments args) {
	t.Helper()
	if t.id != "" {
		arguments["team_id"] = t.id
	}
	request, err := json.Marshal(args{
		"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": args{"name": tool, "arguments": arguments},
	})
	must(t, err)
	text := t.root(fmt.Sprintf(
		`busybox wget -q -O- --header "Authorization: Bearer $(<token)" --header 'Content-Type: application/json' \
		--header 'Accept: application/json, text/event-stream' --post-data '%s' %s/mcp`, request, gateway))
	var response struct {
		Result struct {
			IsError           bool
			StructuredContent json.RawMessage
		}
	}
	if t.decode(text, &response); response.Result.IsError || response.Result.StructuredContent == nil {
		t.Fatalf("%s: %s", tool, text)
	}
	t.decode(string(response.Result.StructuredContent), answer)
}

// member is named for its script.
type member struct {
	team
	name string
}

// assign adds a teammate, which runs commands if it has an image, and sets it to work.
func (t team) assign(script, image string) member {
	t.Helper()
	hire := args{"name": script}
	if image != "" {
		hire["image"], hire["operations"], hire["tools"] = image, []string{"exec"}, []string{"exec_run"}
	}
	t.call(new(any), "team_add", hire)
	t.call(new(any), "team_message", args{"to": script, "message": script})
	return member{t, script}
}

type result struct{ Status, Reason, Output, Error string }

func (m member) result() result {
	m.Helper()
	for began := time.Now(); time.Since(began) < patience; {
		var waited struct {
			TimedOut bool `json:"timed_out"`
			Members  []result
		}
		if m.call(&waited, "team_wait", args{"teammates": []string{m.name}}); !waited.TimedOut {
			got := waited.Members[0]
			got.Output = strings.TrimSpace(got.Output)
			return got
		}
	}
	m.Fatalf("%s did not finish: %+v", m.name, m.status())
	return result{}
}

func (m member) diff() string {
	m.Helper()
	var patch struct{ Diff string }
	m.call(&patch, "team_diff", args{"teammate": m.name})
	return patch.Diff
}

type status struct {
	Name, Mode string
	Pod        string `json:"sandbox_id"`
	Limits     sandbox.Isolation
}

func (m member) status() status {
	m.Helper()
	var all struct{ Members []status }
	m.call(&all, "team_status", args{})
	return all.Members[slices.IndexFunc(all.Members, func(s status) bool { return s.Name == m.name })]
}

// lingers waits until the script is in its long command, and returns its pod's /tmp on the node.
func (m member) lingers() string {
	m.Helper()
	uid := m.await(agents + "get pods --selector navra.team=" + m.id +
		",navra.teammate=linger --output jsonpath='{.items[0].metadata.uid}'")
	tmp := "/var/lib/kubelet/pods/" + uid + "/volumes/kubernetes.io~empty-dir/tmp"
	m.await("test -e " + tmp + "/lingers")
	return tmp
}
