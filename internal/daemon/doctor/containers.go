package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"navrad/internal/config"
	"navrad/internal/daemon"
	"navrad/internal/daemon/setup"
	"navrad/sandbox"
	"navrad/sandbox/podman"
	"navrad/sandbox/selinux"
)

// containers checks Podman, the images, and what holds in a container of doctor's own.
func (e *checker) containers(ctx context.Context, note notes) {
	if mode := e.cfg.Mode(); mode.Remote() {
		if err := daemon.CheckRemote(ctx, e.cfg, e.Getenv); err != nil {
			note.fail(string(mode), err.Error(), "see docs/"+string(mode)+".md")
		} else {
			note.ok(string(mode),
				"it answers, and takes navrad's credentials; the daemon probes a sandbox when it starts")
		}
		e.untriedAgents(note)
		return
	} else if mode == config.InProcess {
		note.warn("podman", "teammates run in-process, with no isolation and no limits",
			"set server.containerized = true")
		e.untriedAgents(note)
		return
	}
	dir, err := os.MkdirTemp("", "navra-doctor-")
	if err != nil {
		note.fail("podman", "no folder for the probe: "+err.Error(), "set TMPDIR to a folder that you can write in")
		return
	}
	defer os.RemoveAll(dir)

	var info podman.Info
	engine, err := podman.Connect(ctx, podman.ConnectOptions{
		Socket: e.cfg.Server.PodmanSocket, RunDir: filepath.Join(dir, "run"),
	})
	if err == nil {
		defer engine.Close()
		info, err = engine.Info(ctx)
	}
	if _, missing := exec.LookPath("podman"); err != nil && missing != nil {
		note.fail("podman", err.Error(), setup.InstallPodman())
		return
	} else if err != nil {
		note.fail("podman", err.Error(), e.orSetup("systemctl --user enable --now podman.socket; podman info"))
		return
	}
	note.ok("podman", "%s, with %s, on cgroup %s", info.Version, info.Runtime, info.CgroupVersion)
	if info.Rootless {
		note.ok("rootless", "a sandbox that breaks out has only the rights of Podman's user")
	} else {
		note.warn("rootless", "Podman runs as root", "sudo navrad setup")
	}

	e.toolImages(ctx, engine, note)
	if !e.agentImage(ctx, engine, note) {
		return
	}
	trial := newTrialGateway()
	gateway := &http.Server{Handler: trial, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer gateway.Close()
	driver, err := e.probe(ctx, engine, dir, func(l net.Listener) {
		serving.Go(func() { _ = gateway.Serve(l) }) // the probe reports a gateway that is gone
	})
	if err != nil {
		note.fail("gateway", err.Error(), "fix the failures above; to see Podman's side: "+
			e.podman("run --rm --network=none "+e.cfg.Server.AgentImage+" probe"))
		return
	}
	e.isolation(driver.Isolation(), note)
	e.capacity(ctx, driver, note)
	e.hostImages(ctx, driver, dir, note)
	e.agents(ctx, driver, trial, dir, note)
}

// agentImage reports whether there is one.
func (e *checker) agentImage(ctx context.Context, engine *podman.Engine, note notes) bool {
	const name = "image"
	image := e.cfg.Server.AgentImage
	build := e.orSetup("navrad image build")
	status, err := engine.ImageStatus(ctx, image, e.Agent)
	switch {
	case err != nil:
		note.fail(name, err.Error(), build)
	case !status.Exists:
		note.fail(name, image+" is not in Podman's storage, so no container was probed", build)
	case status.Matches:
		note.ok(name, "%s holds %s", image, e.Agent)
	case e.Agent == "":
		note.warn(name, "there is no navra-agent beside navrad to compare "+image+" with", "reinstall navrad")
	case !status.Built || status.Pinned:
		note.warn(name, image+" is your own choice, and is not known to hold "+e.Agent+": upgrades leave it alone", "")
	default:
		note.fail(name, image+" holds another version than "+e.Agent, build)
	}
	return status.Exists
}

// probe does as the daemon does when it starts, but with a gateway and an instance
// label of its own, so that neither can take the other's containers for orphans.
func (e *checker) probe(
	ctx context.Context, engine *podman.Engine, dir string, serve func(net.Listener),
) (*podman.Driver, error) {
	server := e.cfg.Server
	opts := podman.Options{
		Instance: "doctor-" + strings.ToLower(rand.Text()), Image: server.AgentImage, Network: server.ContainerNetwork,
		SocketDir: filepath.Join(dir, "gateway"), SocketName: "gateway.sock",
		Limits: server.Limits(),
	}
	// Podman's user may not be ours, and a container's is not.
	err := errors.Join(os.Chmod(dir, 0o711), os.Mkdir(opts.SocketDir, 0o755),
		os.Chmod(opts.SocketDir, 0o755))
	if err != nil {
		return nil, err
	}
	socket, err := selinux.Listen(filepath.Join(opts.SocketDir, opts.SocketName))
	if err != nil {
		return nil, err
	}
	serve(socket)
	if onLoopback(server) {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		opts.Port = tcp.Addr().(*net.TCPAddr).Port
		serve(tcp)
	}
	if e.hasHostImage() || len(e.cfg.Agents) > 0 {
		opts.AgentDir = filepath.Join(dir, "agent")
	}
	return engine.Driver(ctx, opts)
}

// onLoopback reports whether the daemon serves plain HTTP on 127.0.0.1.
func onLoopback(server config.Server) bool {
	host, _, _ := net.SplitHostPort(server.TCP)
	return server.TLSCert == "" && slices.Contains([]string{"", "0.0.0.0", "::", "127.0.0.1", "localhost"}, host)
}

func (e *checker) isolation(found sandbox.Isolation, note notes) {
	if found.Exec {
		note.ok("gateway", "reached from a container, with network %s", found.Network)
	} else {
		note.warn("gateway", "the image's program is not this navra-agent: "+strings.Join(found.Notes, "; "),
			e.orSetup("navrad image build"))
	}

	delegate := "check that /proc/cgroups lists its controller as enabled"
	switch {
	case found.Rootless && !setup.CgroupV2():
		delegate = setup.UseCgroupV2
	case found.Rootless:
		delegate = e.orSetup(e.user.DelegateCommand())
	}
	lacks := func(what string) bool { return slices.Contains(found.Unenforced, what) }
	asked := e.cfg.Server.Limits()
	for _, limit := range []struct {
		name        string
		asked, seen any
		none        bool
	}{
		{"memory", config.Bytes(asked.MemoryBytes), config.Bytes(found.MemoryBytes), asked.MemoryBytes == 0},
		{"cpus", asked.CPUs, found.CPUs, asked.CPUs == 0},
		{"pids", asked.PIDs, found.PIDs, asked.PIDs == 0},
	} {
		switch {
		case limit.none:
			note.warn(limit.name, "no limit is configured", "set server.container_"+limit.name)
		case lacks(limit.name):
			note.fail(limit.name,
				fmt.Sprintf("%v was asked for, and no such limit was seen in a container", limit.asked), delegate)
		default:
			note.ok(limit.name, "%v, as seen in a container", limit.seen)
		}
	}

	// These stop the daemon only under require_isolation, and may be the operator's choice.
	status := Warning
	if e.cfg.Server.RequireIsolation {
		status = Failed
	}
	const review = "look for overrides: grep -rv '^#' /etc/containers/containers.conf* ~/.config/containers"
	for _, c := range []Check{
		{"swap", status, "a sandbox can swap beyond its memory limit", "sudo swapoff -a, or boot with swapaccount=1"},
		{"filesystem", status, "a sandbox's root is not read-only", review},
		{"privileges", status, "a sandbox is root, has capabilities, or can gain them", review},
		{
			"network", status, "a sandbox can reach more than the gateway",
			`set server.container_network = "none", or ` + review,
		},
	} {
		if lacks(c.Name) && (c.Name != "swap" || !lacks("memory")) {
			note(c)
		}
	}
}
