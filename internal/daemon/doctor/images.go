package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"navrad/internal/config"
	"navrad/internal/protocol/assignment"
	"navrad/internal/text/shell"
	"navrad/sandbox"
	"navrad/sandbox/podman"
	"navrad/sandbox/selinux"
)

// toolImages checks that Podman has the images that are not the host's.
func (e *checker) toolImages(ctx context.Context, engine *podman.Engine, note notes) {
	if len(e.cfg.Images) == 0 {
		note.ok("images", "none yet, so no command or check can run: navrad image add tools --host adds one")
	}
	for _, key := range slices.Sorted(maps.Keys(e.cfg.Images)) {
		name := "images." + key
		image := e.cfg.Images[key].Image
		if e.cfg.Images[key].Host {
			continue
		}
		if status, err := engine.ImageStatus(ctx, image, ""); err != nil {
			note.fail(name, err.Error(), e.podman("images"))
		} else if !status.Exists {
			note.fail(name, image+" is not in Podman's storage, and the daemon pulls none", e.podman("pull "+image)+
				", or add it again with navrad image add")
		} else {
			note.ok(name, "%s", image)
		}
	}
}

func (e *checker) hasHostImage() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(e.cfg.Images)), func(i config.Image) bool { return i.Host })
}

// hostImages tries each image of the host's in a container, with its workspace in dir.
func (e *checker) hostImages(ctx context.Context, driver sandbox.Driver, dir string, note notes) {
	for _, key := range slices.Sorted(maps.Keys(e.cfg.Images)) {
		image := e.cfg.Images[key]
		if !image.Host {
			continue
		}
		if err := tryImage(ctx, driver, image, dir); err != nil {
			fix := "let the user " + e.user.Name + " read it, or find the toolchains anew: " +
				shell.Join("navrad", "image", "add", key, "--host")
			if selinux.Enabled() {
				fix += "; if SELinux denies it: sudo chcon -R -t container_ro_file_t PATH"
			}
			note.fail("images."+key, err.Error(), fix)
		} else {
			note.ok("images."+key, "the host's programs run in a container, which can read its %d mounts",
				len(image.Mounts))
		}
	}
}

// inSandbox starts spec in an image, with an empty workspace in dir, for as long as use takes.
func inSandbox(
	ctx context.Context, driver sandbox.Driver, spec sandbox.Spec, image config.Image, dir string,
	use func(sandbox.Sandbox) error,
) (err error) {
	spec.Attempt, spec.Lifetime = strings.ToLower(rand.Text()), totalTimeout
	image.Apply(&spec)
	spec.Devices = nil // they have checks of their own
	spec.Workspace, err = os.MkdirTemp(dir, "workspace-")
	if owner := driver.Isolation().WorkspaceOwner; err == nil && owner != nil {
		err = os.Chown(spec.Workspace, owner.UID, owner.GID)
	}
	if err != nil {
		return err
	}
	box, err := driver.Start(ctx, spec)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Remove(context.WithoutCancel(ctx))) }()
	return use(box)
}

func tryImage(ctx context.Context, driver sandbox.Driver, image config.Image, dir string) error {
	const script = `for path; do test -r "$path" || { echo "it cannot read $path"; exit 1; }; done`
	argv := []string{"/bin/sh", "-c", script, "sh"}
	for _, mount := range image.Mounts {
		argv = append(argv, mount.Target)
	}
	idle := sandbox.Spec{Env: assignment.Idle(), Offline: true}
	return inSandbox(ctx, driver, idle, image, dir, func(box sandbox.Sandbox) error {
		outcome, err := box.Exec(ctx, sandbox.Command{Argv: argv})
		if err == nil && outcome.Code != 0 {
			err = fmt.Errorf("a command failed in a container: %s", strings.TrimSpace(outcome.Stdout+outcome.Stderr))
		}
		return err
	})
}
