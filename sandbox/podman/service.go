package podman

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"navrad/internal/capture"
)

const (
	restartDelay = time.Second
	stopDelay    = 2 * time.Second // between SIGTERM and SIGKILL
)

// notInherited are the variables that would make the service a client of
// another, or have it speak to systemd as if it were this daemon's unit.
var notInherited = []string{
	"CONTAINER_HOST", "CONTAINER_CONNECTION",
	"NOTIFY_SOCKET", "INVOCATION_ID", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES",
}

// service is `podman system service`, kept running as a child of this process.
type service struct {
	binary, socket string
	log            *zap.Logger
	stop           context.CancelFunc
	keeper         sync.WaitGroup
}

// launch starts a service and connects to it.
func launch(ctx context.Context, runDir string, log *zap.Logger) (*Engine, error) {
	binary, err := exec.LookPath("podman")
	if err != nil {
		return nil, fmt.Errorf("%w; install Podman 4.3 or later (`apt install podman` or `dnf install podman`), "+
			"or set containerized = false", err)
	}
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, fmt.Errorf("start Podman service: %w", err)
	}
	s := &service{binary: binary, socket: filepath.Join(runDir, "podman-"+suffix()+".sock"), log: log}
	e := newEngine(newClient(s.socket), log)
	e.service = s
	if err := s.start(ctx, e.api); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// start returns once api can reach the service, which from then on is restarted
// whenever it ends. flags are podman's global ones.
func (s *service) start(ctx context.Context, api *client, flags ...string) error {
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	starting, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	s.keeper.Go(func() {
		for life.Err() == nil {
			err := s.run(life, flags)
			if life.Err() == nil && starting.Err() != nil {
				s.log.Warn("restarting the Podman service", zap.Error(err))
			}
			failed(err)
			sleep(life, restartDelay)
		}
	})
	if err := api.await(starting); err != nil {
		return fmt.Errorf("start Podman service: %w; see whether `podman info` works", err)
	}
	s.log.Debug("started a Podman service", zap.String("socket", s.socket), zap.Strings("flags", flags))
	return nil
}

// useRuntime restarts the service, since the API has no working way to choose a
// container's OCI runtime.
func (s *service) useRuntime(ctx context.Context, api *client, name string) error {
	if err := s.close(); err != nil {
		return err
	}
	return s.start(ctx, api, "--runtime="+name)
}

// run runs the service once, and says why it ended.
func (s *service) run(ctx context.Context, flags []string) error {
	// Pdeathsig fires when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if err := s.removeSocket(); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		// A user's first podman since boot makes the user namespace, and does its
		// work in a child that no signal of ours would reach. That must not be the service.
		_ = s.command(ctx, flags, "unshare", "true").Run() // the service will fail likewise, and say why
	}
	// The way through /proc fits in a socket address, however long the folder's path.
	cmd := s.command(ctx, flags, "system", "service", "--time=0", "unix:///proc/self/cwd/"+filepath.Base(s.socket))
	var stderr capture.Tail
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = cmd.Wait() // ProcessState tells more
	return fmt.Errorf("%v: %s", cmd.ProcessState, strings.TrimSpace(stderr.String()))
}

// command returns a podman that ends with ctx, or with the calling thread.
func (s *service) command(ctx context.Context, flags []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.binary, slices.Concat(flags, args)...)
	cmd.Dir = filepath.Dir(s.socket)
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(notInherited, name)
	})
	// A group of its own spares it a terminal's Ctrl-C, after which it is still
	// needed to stop the containers.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopDelay
	return cmd
}

func (s *service) close() error {
	s.stop()
	s.keeper.Wait()
	return s.removeSocket()
}

func (s *service) removeSocket() error {
	if err := os.Remove(s.socket); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// suffix makes a name that no other process has chosen.
func suffix() string { return strings.ToLower(rand.Text()[:8]) }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
