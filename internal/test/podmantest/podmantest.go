// Package podmantest gives a test a Podman service with storage of its own.
//
// NAVRA_TEST_PODMAN names the podman binary to use in place of the one on PATH.
// NAVRA_TEST_USER names an existing ordinary user with subordinate ids, as whom
// a test that runs as root can be rootless. A test that lacks what it needs is
// skipped, or under CI=true fails. With -short it is always skipped.
package podmantest

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"navrad/internal/test/poll"
)

// Service is a running `podman system service`.
type Service struct {
	// Socket is the path of its API socket.
	Socket string

	// Dir is a folder with a short path that the service's user owns and that
	// anyone can enter. Tests may add to it, and Podman 5 looks for CDI specs in
	// its subfolder cdi. It is removed with the service.
	Dir string

	// Env holds the variables, as NAME=VALUE, that point any podman found on PATH
	// at this service's storage.
	Env []string

	// UID and GID are the user that the service runs as.
	UID, GID int

	// Kill ends the service with SIGKILL and waits for it. Containers live on.
	Kill func()

	binary string
}

// Start starts a service as the test's own user. All that it made is removed
// when the test ends.
func Start(t testing.TB) *Service {
	t.Helper()
	return start(t, os.Geteuid(), os.Getegid())
}

// StartRootless is Start as an ordinary user: the test's own, unless that is root.
func StartRootless(t testing.TB) *Service {
	t.Helper()
	SkipIfShort(t, "it needs Podman")
	if os.Geteuid() != 0 {
		return Start(t)
	}
	name := os.Getenv("NAVRA_TEST_USER")
	if name == "" {
		Missing(t, "NAVRA_TEST_USER names no ordinary user to run as")
	}
	account, err := user.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	uid, _ := strconv.Atoi(account.Uid) // always numbers on Linux
	gid, _ := strconv.Atoi(account.Gid)
	return start(t, uid, gid)
}

// Missing skips the test for want of something, or under CI=true fails it.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// SkipIfShort leaves a test out of `make test-quick`. Every rig that runs containers calls it.
// It lets a benchmark through, since for those -short means fewer rounds.
func SkipIfShort(t testing.TB, why string) {
	t.Helper()
	_, benchmark := t.(*testing.B)
	if testing.Short() && !benchmark {
		t.Skip("-short: " + why)
	}
}

func start(t testing.TB, uid, gid int) *Service {
	t.Helper()
	SkipIfShort(t, "it needs Podman")
	binary, err := exec.LookPath(cmp.Or(os.Getenv("NAVRA_TEST_PODMAN"), "podman"))
	if err != nil {
		Missing(t, "Podman is not installed: "+err.Error())
	}
	// Podman refuses a run folder whose path has over 50 characters.
	dir, err := os.MkdirTemp("/tmp", "navra-podman-")
	if err != nil {
		t.Fatal(err)
	}
	s := &Service{Socket: filepath.Join(dir, "api.sock"), Dir: dir, UID: uid, GID: gid, binary: binary, Kill: func() {}}
	t.Cleanup(func() { s.remove(t) })
	if err := s.configure(); err != nil {
		t.Fatal(err)
	}
	s.serve(t)
	return s
}

// Restart is Kill, if that is yet to be done, and then a new service on the same socket.
func (s *Service) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	if err := os.Remove(s.Socket); err != nil {
		t.Fatal(err)
	}
	s.serve(t)
}

func (s *Service) serve(t testing.TB) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := s.Command("system", "service", "--time=0", "unix://"+s.Socket)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr.Setpgid = true // rootless, it is two processes
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		runtime.LockOSThread() // Pdeathsig fires when this thread ends
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // it only ever ends by failing or being killed
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	s.Kill = sync.OnceFunc(func() {
		select {
		case <-exited:
			t.Logf("Podman's service ended by itself, with %v:\n%s", cmd.ProcessState, &stderr)
		default:
		}
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		<-exited
	})
	for timeout := time.After(poll.Patience); ; {
		if conn, err := net.Dial("unix", s.Socket); err == nil {
			conn.Close()
			return
		}
		select {
		case <-exited:
			Missing(t, "Podman does not work here: "+stderr.String())
		case <-timeout:
			s.Kill()
			t.Fatalf("the Podman service did not come up: %s", &stderr)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Command returns the podman CLI, on the service's storage and as its user.
func (s *Service) Command(args ...string) *exec.Cmd { return s.Exec(s.binary, args...) }

// Exec returns a command that runs in Dir, with Env, as the service's user. That
// user must be able to reach the program: see Install.
func (s *Service) Exec(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.Dir
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "CONTAINER") || strings.HasPrefix(variable, "XDG_")
	}), s.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if s.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(s.UID), Gid: uint32(s.GID)}
	}
	return cmd
}

// Install copies a program into Dir, and returns the copy's path.
func (s *Service) Install(t testing.TB, program string) string {
	t.Helper()
	installed := filepath.Join(s.Dir, filepath.Base(program))
	// Were this process to write it, a concurrent fork could keep it busy.
	if out, err := exec.Command("install", "-m", "0755", program, installed).CombinedOutput(); err != nil {
		t.Fatalf("install %s: %v: %s", program, err, out)
	}
	return installed
}

// Run runs the podman CLI, and returns what it printed with no space around it.
func (s *Service) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := s.output(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func (s *Service) output(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := s.Command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("podman %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// Leftovers returns the names of all containers and volumes.
func (s *Service) Leftovers(t testing.TB) []string {
	t.Helper()
	return strings.Fields(s.Run(t, "ps", "--all", "--format={{.Names}}") + " " + s.Run(t, "volume", "ls", "--quiet"))
}
