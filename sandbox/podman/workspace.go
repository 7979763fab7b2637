package podman

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"tags.cncf.io/container-device-interface/pkg/parser"

	"navrad/internal/guest/runner"
	"navrad/sandbox"
)

const (
	// agentMount is where another image sees the copy of the agent.
	agentMount = "/run/navra-agent"

	defaultScratch = 512 << 20
	maxSharedBytes = 64 << 20
)

// check refuses a spec that Podman would misread, or that this driver cannot serve.
func (d *Driver) check(spec sandbox.Spec) error {
	switch {
	case spec.Lifetime <= 0:
		return errors.New("its lifetime must be positive")
	case spec.Workspace != "" && !d.isolation.Exec:
		return errors.New(d.noExec())
	case spec.Workspace != "" && !filepath.IsAbs(spec.Workspace):
		return fmt.Errorf("workspace %s is not an absolute path", spec.Workspace)
	case spec.Host && (spec.Image != "" || spec.Workspace == ""):
		return errors.New("the host's programs take the place of an image, in a sandbox that has a workspace")
	case spec.Image != "" && d.options.AgentDir == "":
		return fmt.Errorf("image %s needs the agent, and the driver was given no folder to supply it from", spec.Image)
	case spec.Workspace != "" && d.options.AgentDir == "":
		return errors.New("a workspace needs a folder for its commands, and the driver was given none")
	case spec.ScratchBytes < 0:
		return errors.New("the size of HOME and /tmp cannot be negative")
	}
	for _, o := range spec.Overlays {
		if err := d.checkOverlay(o); err != nil {
			return err
		}
	}
	for _, name := range spec.Devices {
		if !parser.IsQualifiedName(name) { // Podman would take it for a path on the host
			return fmt.Errorf("device %q is not a CDI name, such as nvidia.com/gpu=0", name)
		}
	}
	return nil
}

func (d *Driver) noExec() string {
	return fmt.Sprintf("the agent in image %s cannot run commands: run `navrad image build`", d.options.Image)
}

// useImage runs the agent in an image that does not hold it.
func (d *Driver) useImage(c *containerSpec, image string) {
	c.Image = image
	c.Entrypoint = []string{path.Join(agentMount, agentFile)}
	c.WorkDir = "/"
	c.Mounts = append(c.Mounts,
		bind(d.agentCopyDir(), agentMount, "ro", relabel),
		bind(filepath.Join(d.agentCopyDir(), hostsFile), "/etc/hosts", "ro", "noexec"))
}

// useWorkspace makes the agent a runner.Host, with places for commands to write.
func (d *Driver) useWorkspace(c *containerSpec, spec sandbox.Spec) {
	c.Command = []string{runner.Verb}
	c.Stdin = true
	c.WorkDir = sandbox.WorkspaceDir
	c.Labels[labelCommands] = "true"
	// Some tools need their user to have a name, or look there for its home.
	c.Passwd = true
	c.PasswdEntry = "navra:*:$UID:$GID::" + sandbox.HomeDir + ":/bin/sh"
	c.Env = map[string]string{"HOME": sandbox.HomeDir}
	maps.Copy(c.Env, spec.Env)

	scratch := cmp.Or(spec.ScratchBytes, spec.Limits.MemoryBytes/4, defaultScratch)
	c.Mounts = append(c.Mounts,
		bind(spec.Workspace, sandbox.WorkspaceDir, "rw", relabel),
		bind(string(d.mailbox(c.Name)), mailboxMount, "ro", "noexec", relabel),
		tmpfs(sandbox.HomeDir, "700", scratch),
		tmpfs("/tmp", "1777", scratch),
		tmpfs("/dev/shm", "1777", min(scratch, maxSharedBytes)))
	objects := sandbox.HostObjectsDir(spec.Workspace)
	if _, err := os.Stat(objects); err == nil {
		c.Mounts = append(c.Mounts, bind(objects, sandbox.ObjectsDir, "ro", "noexec", relabel))
	}
	d.keepID(c)
}

func tmpfs(target, mode string, size int64) mount {
	return mount{Type: "tmpfs", Source: "tmpfs", Destination: target, Options: []string{
		"rw", "exec", "nosuid", "nodev", "notmpcopyup", chown, "mode=" + mode, "size=" + strconv.FormatInt(size, 10),
	}}
}
