package vmtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds each command and each wait. The guest is emulated, and may share its cores.
const patience = 10 * time.Minute

const serviceJournal = `journalctl --no-hostname -n 30 -p warning -T kernel
	journalctl --no-hostname -n 10 -t podman | cut -c -250
	journalctl --no-hostname -n 60 -u 'navrad*'`

// guest is a running scripts/guest, driven through QEMU's guest agent.
type guest struct {
	*testing.T
	dir     string
	journal string // a script that prints what might explain a failure
}

// boot starts a guest that has the contents of files in /mnt. flags are for scripts/guest.
func boot(t *testing.T, files string, flags ...string) guest {
	dir, err := os.MkdirTemp("", "navra-guest-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	host(t, files, "tar", "--create", "--dereference", "--owner=0", "--group=0", "--mode=a+rX", "--file",
		filepath.Join(dir, "files.tar"), ".")

	qemu := exec.CommandContext(t.Context(), filepath.Join(repository, "scripts/guest"), append(flags, "boot", dir)...)
	qemu.Stderr, qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, qemu.Start())
	t.Cleanup(func() { _ = qemu.Wait() }) // killed

	g := guest{t, dir, serviceJournal}
	g.awaitBoot("")
	// The kernel patches its scheduler whenever the first CPU limit appears or the last one goes, and under
	// emulation the other CPU can trip over that and panic. A limit that never binds keeps the patch in place.
	g.root("systemctl set-property system.slice CPUQuota=1000%")
	g.root("tar --extract --file /dev/vdb --directory /mnt")
	return g
}

// reboot goes through the firmware, so nothing is left but the disk.
func (g guest) reboot() {
	g.Helper()
	last := g.root("cat /proc/sys/kernel/random/boot_id; " +
		"systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot")
	g.awaitBoot(last)
}

func (g guest) awaitBoot(not string) {
	g.Helper()
	for began := time.Now(); time.Since(began) < patience; time.Sleep(time.Second) {
		if got, err := g.exec(5*time.Second, "cat", "/proc/sys/kernel/random/boot_id"); err == nil && got.stdout != not {
			g.sh("root", "systemctl is-system-running --wait") // the tests say which unit failed
			return
		}
	}
	console, _ := os.ReadFile(filepath.Join(g.dir, "console.log"))
	g.Fatalf("the guest did not boot:\n%s", console)
}

// call makes one request of the guest agent.
func (g guest) call(deadline time.Time, command string, arguments, result any) error {
	conn, err := net.Dial("unix", filepath.Join(g.dir, "agent.sock"))
	if err != nil {
		return err
	}
	defer conn.Close()
	id := time.Now().UnixNano()
	if err := errors.Join(conn.SetDeadline(deadline), json.NewEncoder(conn).Encode(map[string]any{"id": id, "execute": command, "arguments": arguments})); err != nil {
		return err
	}
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return err
		}
		var answer struct {
			ID            int64
			Return, Error json.RawMessage
		}
		if json.Unmarshal(line, &answer) != nil || answer.ID != id {
			continue // meant for a call that gave up
		} else if answer.Error != nil {
			return fmt.Errorf("%s: %s", command, answer.Error)
		}
		return json.Unmarshal(answer.Return, result)
	}
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (g guest) exec(timeout time.Duration, program string, args ...string) (outcome, error) {
	deadline := time.Now().Add(timeout)
	var process struct {
		PID int `json:"pid"`
	}
	err := g.call(deadline, "guest-exec", map[string]any{"path": program, "arg": args, "capture-output": true}, &process)
	// Each look costs the guest, so they get rarer.
	for pause := 100 * time.Millisecond; err == nil; pause = min(pause*3/2, time.Second) {
		time.Sleep(pause)
		var status struct {
			Exited           bool
			ExitCode, Signal int
			Stdout           []byte `json:"out-data"`
			Stderr           []byte `json:"err-data"`
		}
		if err = g.call(deadline, "guest-exec-status", process, &status); status.Exited {
			if status.Signal != 0 {
				status.ExitCode = 128 + status.Signal
			}
			return outcome{status.ExitCode, string(bytes.TrimSpace(status.Stdout)), string(bytes.TrimSpace(status.Stderr))}, nil
		}
	}
	return outcome{}, err
}

// sh runs a script as a user, in their home, with no login session.
func (g guest) sh(user, script string) outcome {
	g.Helper()
	got, err := g.exec(patience, "setpriv", "--reuid", user, "--regid", user,
		"--init-groups", "--reset-env", "bash", "-euo", "pipefail", "-c", "cd\n"+script)
	if err != nil {
		g.Fatalf("%s: %v", script, err)
	}
	return got
}

// as is sh for a script that must succeed. It returns stdout.
func (g guest) as(user, script string) string {
	g.Helper()
	got := g.sh(user, script)
	if got.code != 0 {
		g.Fatalf("%s$ %s\nexit code %d\n%s\n%s", user, script, got.code, got.stdout, got.stderr)
	}
	return got.stdout
}

func (g guest) root(script string) string {
	g.Helper()
	return g.as("root", script)
}

// await repeats a script of root's until it succeeds.
func (g guest) await(script string) string {
	g.Helper()
	for began := time.Now(); time.Since(began) < patience; time.Sleep(2 * time.Second) {
		if got := g.sh("root", script); got.code == 0 {
			return got.stdout
		}
	}
	return g.root(script)
}

// step is a subtest that the later ones build on. If it fails it prints the journal, and ends the test.
func (g guest) step(name string, test func(guest)) {
	if g.Run(name, func(t *testing.T) { test(guest{t, g.dir, g.journal}) }) {
		return
	}
	got, err := g.exec(time.Minute, "sh", "-c", g.journal)
	g.Fatalf("the journal (%v):\n%s", err, got.stdout)
}

// host runs a program on this machine, and returns all that it printed.
func host(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func has(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
