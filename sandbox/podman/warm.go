package podman

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"time"

	"navrad/sandbox"
	"navrad/sandbox/hostroot"
	"navrad/sandbox/selinux"
)

// imageCheckEvery is how often a waiting container's image is compared with its name's.
const imageCheckEvery = 10 * time.Second

// standby is a sandbox.Standby.
type standby struct {
	*container
	image     string
	host      *hostroot.Layout // if it has the host's programs in place of an image's
	workspace string
}

// Warm starts a container whose agent waits for its stdin.
func (d *Driver) Warm(ctx context.Context, spec sandbox.Spec) (sandbox.Standby, error) {
	if len(spec.Stdin) > 0 {
		return nil, errors.New("a container that starts ahead of its work has no stdin")
	}
	config := d.containerSpec(spec)
	config.Stdin, config.standby = true, true
	s := standby{image: config.Image, workspace: spec.Workspace}
	if spec.Host {
		layout, _ := hostroot.Read() // run says why it cannot be
		s.host = &layout
	}
	var err error
	s.container, err = d.run(ctx, config, spec)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s standby) Stale(ctx context.Context) error {
	check := time.Tick(imageCheckEvery)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.done:
			return cmp.Or(s.lost, fmt.Errorf("its agent exited with code %d, and said %q", s.exit.Code, s.exit.Stderr))
		case <-check:
			if err := s.Verify(ctx); errors.Is(err, errReplaced) {
				return err
			}
		}
	}
}

var errReplaced = errors.New("has been replaced")

// Verify makes a standby a sandbox.Verifier.
func (s standby) Verify(ctx context.Context) error {
	for path, was := range s.sources {
		if now, err := os.Stat(path); err != nil || !os.SameFile(was, now) {
			return fmt.Errorf("%s %w", path, errReplaced)
		}
	}
	if s.host != nil {
		layout, err := hostroot.Read()
		if err == nil && !reflect.DeepEqual(layout, *s.host) {
			return fmt.Errorf("some program of the host %w", errReplaced)
		}
		return err
	}
	image, err := s.api.inspectImage(ctx, s.image)
	if isNotFound(err) || err == nil && image.ID != s.imageID {
		return fmt.Errorf("the image %s %w", s.image, errReplaced)
	}
	return err
}

// sources are what was at some paths of the host. A bind mount keeps to that, whatever is put there later.
type sources map[string]fs.FileInfo

// findSources leaves out those that this process cannot see.
func findSources(config containerSpec) sources {
	found := sources{}
	for _, m := range config.Mounts {
		if info, err := os.Stat(m.Source); err == nil && m.Type == "bind" {
			found[m.Source] = info
		}
	}
	return found
}

func (s standby) Feed(ctx context.Context, stdin []byte) error {
	if s.hasEnded() {
		return errEnded
	}
	if s.workspace != "" {
		stdin = hostInput(stdin)
		err := selinux.ShareAgain(sandbox.HostObjectsDir(s.workspace))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return awaitFed(ctx, s.feed(stdin))
}
