package podman

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"navrad/internal/test/podmantest"
	"navrad/internal/test/poll"
	"navrad/sandbox"
	"navrad/sandbox/sandboxtest"
)

// envDaemon makes the test binary act as a daemon, with the folder that it names.
const envDaemon = "TEST_DAEMON_RUN_DIR"

// daemonPlan is what that daemon reads on stdin.
type daemonPlan struct {
	Options Options
	Specs   []sandbox.Spec
}

// actAsDaemon starts a service and containers, prints the socket, and runs gated
// in the last until it is killed.
func actAsDaemon(runDir string) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	var plan daemonPlan
	check(json.NewDecoder(os.Stdin).Decode(&plan))
	engine, err := launch(ctx, runDir, zap.NewNop())
	check(err)
	driver, err := engine.Driver(ctx, plan.Options)
	check(err)
	var box sandbox.Sandbox
	for _, spec := range plan.Specs {
		box, err = driver.Start(ctx, spec)
		check(err)
	}
	fmt.Println(engine.service.socket)
	_, err = box.Exec(ctx, gated)
	check(err)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !poll.Until(poll.Patience, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func TestAKilledDaemonTakesItsServiceAlongAndLeavesItsContainersToTheNext(t *testing.T) {
	t.Parallel()
	for name, start := range users {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, start(t))
			s := h.openWithTools(t)
			options := s.Driver.(*Driver).options
			options.AgentDir += "-of-the-daemon" // which may be another user
			doomed, finisher, shop := s.Spec("ignore signals, with children", ""), s.Spec("hold", ""), s.Workshop(t)
			// The test must see it outlive the daemon, on a busy machine too.
			doomed.Lifetime, doomed.Stdin = 45*time.Second, make([]byte, 4<<20)
			plan, err := json.Marshal(daemonPlan{options, []sandbox.Spec{finisher, doomed, shop}})
			must(t, err)

			// As after a boot, there is no pause process yet to hold a user namespace.
			h.Kill()
			h.Run(t, "system", "migrate")
			self, err := os.Executable()
			must(t, err)
			daemon := h.Exec(h.Install(t, self))
			daemon.Env = append(daemon.Env, envDaemon+"="+filepath.Join(h.Dir, strings.Repeat("long", 30)))
			daemon.Stdin, daemon.Stderr = bytes.NewReader(plan), t.Output()
			stdout, err := daemon.StdoutPipe()
			must(t, err)
			must(t, daemon.Start())
			kill := func() { _, _ = daemon.Process.Kill(), daemon.Wait() }
			defer kill()

			var socket string
			_, err = fmt.Fscanln(bufio.NewReader(stdout), &socket)
			must(t, err)
			h.gateway.Await(t, doomed.Attempt, 3)
			awaitFile(t, shop.Workspace+"/began")
			kill()
			eventually(t, "the service has ended", func() bool { return newClient(socket).ping(t.Context()) != nil })
			h.gateway.Await(t, doomed.Attempt, 3)
			h.gateway.Release(finisher.Attempt)
			h.gateway.Await(t, doomed.Attempt, 0)

			h.Restart(t)
			s = h.open(t, options)
			wantGoodbye(t, s.Adopt(t, finisher))
			if exit := sandboxtest.Wait(t, s.Adopt(t, doomed)); exit.Code != 137 || exit.Cause != sandbox.Expired {
				t.Errorf("got code %d, %s", exit.Code, exit.Cause)
			}
			box := s.Adopt(t, shop)
			must(t, os.WriteFile(shop.Workspace+"/go", nil, 0o644))
			if got := sandboxtest.Exec(t, box, gated); got.Stdout != "x" {
				t.Errorf("the command gave %+v", got)
			}
			h.gateway.Release(shop.Attempt)
			wantGoodbye(t, box)
		})
	}
}

// launchOn starts a service of this process's own, on h's storage.
func launchOn(t *testing.T, h host) *Engine {
	t.Helper()
	for _, variable := range h.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	engine, err := launch(t.Context(), filepath.Join(h.Dir, "navra"), zaptest.NewLogger(t))
	must(t, err)
	t.Cleanup(func() { must(t, engine.Close()) })
	return engine
}

func TestOwnService(t *testing.T) {
	h := newHost(t, podmantest.Start(t))
	h.Kill()
	conf, err := os.ReadFile(h.Dir + "/containers.conf")
	must(t, err)
	conf = fmt.Appendf(nil, "%sruntime = %q\n[engine.runtimes]\nbroken = [%q]\n",
		strings.ReplaceAll(string(conf), `runtime = "runc"`, ""), "broken", h.Dir+"/broken")
	must(t, os.WriteFile(h.Dir+"/containers.conf", conf, 0o644))
	must(t, os.WriteFile(h.Dir+"/broken", []byte("#!/bin/sh\n[ \"$1\" = --version ]\n"), 0o755))
	t.Setenv("https_proxy", "http://leaked.invalid")
	t.Setenv("MODEL_KEY", "leaked")
	t.Setenv("CONTAINER_HOST", "unix://"+h.Dir+"/absent.sock")
	h.engine = launchOn(t, h)

	t.Run("a borrowed service with a broken runtime gets advice", func(t *testing.T) {
		borrowed, err := Connect(t.Context(), ConnectOptions{Socket: h.engine.service.socket})
		must(t, err)
		defer borrowed.Close()
		_, err = borrowed.Driver(t.Context(), h.options())
		wantError(t, err, "with broken", "containers.conf")
	})

	s := h.open(t, h.options()) // with another runtime

	t.Run("the host's environment stays out", func(t *testing.T) {
		env := string(s.Do(t, "environment", "").Stdout)
		if !strings.Contains(env, "TEST_ACTION") || strings.Contains(env, "leaked") {
			t.Errorf("the container's environment is:\n%s", env)
		}
		own, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", listenerPID(t, h.engine.service.socket)))
		must(t, err)
		if !bytes.Contains(own, []byte("CONTAINERS_CONF=")) || bytes.Contains(own, []byte("leaked")) {
			t.Error("the service's environment is not the allowed one")
		}
	})

	t.Run("it comes back after a crash, and a container can be stopped meanwhile", func(t *testing.T) {
		spec := s.Spec("ignore signals", "")
		box := s.Start(t, spec)
		h.gateway.Await(t, spec.Attempt, 1)
		must(t, syscall.Kill(listenerPID(t, h.engine.service.socket), syscall.SIGKILL))
		must(t, box.Stop(t.Context(), 0))
		if exit := sandboxtest.Wait(t, box); exit.Code != 137 || exit.Cause != sandbox.Stopped {
			t.Errorf("it ended with %+v", exit)
		}
		h.gateway.Await(t, spec.Attempt, 0)
		if exit := s.Do(t, "nothing", ""); exit.Code != 0 || exit.Cause != sandbox.Exited {
			t.Errorf("the next container ended with %+v", exit)
		}
	})

	t.Run("a later driver that fails leaves it alone", func(t *testing.T) {
		pid, options := listenerPID(t, h.engine.service.socket), h.options()
		options.SocketDir += "/absent"
		_, err := h.engine.Driver(t.Context(), options)
		wantError(t, err, "absent")
		if listenerPID(t, h.engine.service.socket) != pid {
			t.Error("it was restarted")
		}
	})

	t.Run("it ends with Close", func(t *testing.T) {
		pid := listenerPID(t, h.engine.service.socket)
		must(t, h.engine.Close())
		eventually(t, "the service has ended", func() bool { return syscall.Kill(pid, 0) != nil })
		if left, _ := filepath.Glob(h.Dir + "/navra/*.sock"); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func listenerPID(t *testing.T, socket string) int {
	t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	must(t, err)
	defer conn.Close()
	file, err := conn.File()
	must(t, err)
	defer file.Close()
	peer, err := syscall.GetsockoptUcred(int(file.Fd()), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	must(t, err)
	return int(peer.Pid)
}

func TestADeadSocketIsAnErrorWithTheFix(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "dead.sock")
	_, err := Connect(t.Context(), ConnectOptions{Socket: socket, RunDir: t.TempDir()})
	wantError(t, err, socket, "podman.socket")
}

func TestAMissingOrFailingPodmanIsAnErrorWithTheFix(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	_, err := launch(t.Context(), t.TempDir(), zap.NewNop())
	wantError(t, err, "install Podman")

	must(t, os.WriteFile(filepath.Join(bin, "podman"), []byte("#!/bin/sh\necho no subuids >&2; exit 125\n"), 0o755))
	_, err = launch(t.Context(), t.TempDir(), zap.NewNop())
	wantError(t, err, "no subuids", "podman info")
}
