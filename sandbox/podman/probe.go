package podman

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"navrad/internal/guest/probe"
	"navrad/internal/text/clip"
	"navrad/sandbox"
)

const (
	probeAttempt  = "probe"
	probeLifetime = 30 * time.Second
)

// findings is what one probe showed.
type findings struct {
	probe.Report

	// silent says why the image gave no report, if it gave none. The report was
	// then read from the host, and the gateway is untried.
	silent string

	unexpected []string // the mounts that it neither asked for nor hid
	monitor    Capacity
}

// probeHost finds a runtime and limits with which a container starts and reaches the
// gateway, and records what holds in it.
func (d *Driver) probeHost(ctx context.Context, own *service) error {
	name, err := d.options.networkName()
	if err != nil {
		return err
	}
	podman, err := d.api.info(ctx)
	if err != nil {
		return fmt.Errorf("ask Podman about its host: %w", err)
	}
	d.network, _ = d.options.network(networkNone, podman) // always to be had
	found, err := d.tryRuntimes(ctx, podman, own)
	if err != nil {
		return err
	}
	if name != networkNone {
		d.network, err = d.options.network(name, podman)
		if err == nil {
			found, err = d.probeHidden(ctx, nil)
		}
		if err != nil {
			return fmt.Errorf("network %s: %w", name, err)
		}
	}
	if found.GatewayError != "" {
		return d.network.unreachable(found.GatewayError)
	}
	d.isolation = d.assess(found, podman)
	d.monitor = found.monitor
	d.podmanIDs, d.storage = podman.Host.IDMappings, podman.Store.GraphRoot
	return nil
}

// tryRuntimes starts with Podman's default, which may refuse this host's cgroups.
// It can try others only in a service of this process's own.
func (d *Driver) tryRuntimes(ctx context.Context, podman info, own *service) (findings, error) {
	found, err := d.tryLimits(ctx, podman)
	if err == nil || errors.As(err, new(unexpectedMountsError)) {
		return found, err
	}
	failures := fmt.Errorf("with %s: %w", podman.Host.OCIRuntime.Name, err)
	for _, name := range []string{"crun", "runc"} {
		_, missing := exec.LookPath(name)
		if missing != nil || own == nil || name == podman.Host.OCIRuntime.Name || ctx.Err() != nil {
			continue
		}
		err = own.useRuntime(ctx, d.api, name)
		if err == nil {
			found, err = d.tryLimits(ctx, podman)
		}
		if err == nil {
			return found, nil
		}
		failures = errors.Join(failures, fmt.Errorf("with %s: %w", name, err))
	}
	fix := "if the runtime is at fault, install runc or crun and name it in containers.conf, as runtime under [engine]"
	if podman.Host.Security.Rootless {
		fix += "; rootless Podman also needs ranges in /etc/subuid and /etc/subgid, and `loginctl enable-linger`"
	}
	return findings{}, fmt.Errorf("no container runs: %w\n%s", failures, fix)
}

func (d *Driver) tryLimits(ctx context.Context, podman info) (findings, error) {
	d.controllers = usableControllers(podman)
	found, err := d.probeHidden(ctx, nil)
	// Without a systemd session, Podman lists controllers that it may not use.
	refused := err != nil && strings.Contains(err.Error(), "cgroup")
	if refused && podman.Host.Security.Rootless && len(d.controllers) > 0 {
		d.controllers = nil
		return d.probeHidden(ctx, nil)
	}
	return found, err
}

func usableControllers(podman info) []string {
	host := podman.Host
	switch {
	case host.CgroupVersion != "v1":
		return host.CgroupControllers
	case host.Security.Rootless:
		return nil
	}
	return []string{"memory", "cpu", "pids"} // Podman drops what the kernel lacks
}

// probe asks the agent in a container what it is confined to.
func (d *Driver) probe(ctx context.Context, known *hostMounts) (findings, error) {
	spec := sandbox.Spec{Attempt: probeAttempt, Limits: d.options.Limits, Lifetime: probeLifetime}
	config := known.hide(d.containerSpec(spec, "probe", d.network.gateway))
	defer d.engine.protect(config.Name)()
	c, err := d.start(ctx, config, spec)
	if err != nil {
		if strings.Contains(err.Error(), "executable file") { // both runtimes' words
			return d.probeFromHost(ctx, known, spec, "it has no entrypoint")
		}
		return findings{}, err
	}
	exit, err := c.Wait(ctx)
	if err := errors.Join(err, c.Remove(context.WithoutCancel(ctx))); err != nil {
		return findings{}, err
	}
	if exit.Cause == sandbox.OutOfMemory {
		return findings{}, errors.New("the probe ran out of memory; raise container_memory")
	}
	// Another program's JSON would decode too, but would say nothing of the gateway.
	found := findings{monitor: c.monitor}
	if json.Unmarshal(exit.Stdout, &found.Report) == nil && (found.Gateway || found.GatewayError != "") {
		if found.Mounts == nil { // the image's agent is not this version
			found.Mounts = c.mounts
		}
		found.unexpected = config.unexpected(found.Mounts)
		return found, nil
	}
	stderr := clip.Printable(clip.Head(strings.TrimSpace(string(exit.Stderr)), 200))
	return d.probeFromHost(ctx, known, spec, fmt.Sprintf("exit code %d, stderr %q", exit.Code, stderr))
}

// probeFromHost reads /proc for a container that is set up but never started.
func (d *Driver) probeFromHost(
	ctx context.Context, known *hostMounts, spec sandbox.Spec, silent string,
) (_ findings, err error) {
	ctx = context.WithoutCancel(ctx) // see client.lingering
	config := known.hide(d.containerSpec(spec))
	defer d.engine.protect(config.Name)()
	defer func() { err = errors.Join(err, d.api.remove(ctx, config.Name)) }()
	if err := d.create(ctx, config); err != nil {
		return findings{}, err
	}
	if err := d.api.act(ctx, config.Name, "init", nil); err != nil {
		return findings{}, err
	}
	container, err := d.api.inspect(ctx, config.Name)
	if err != nil {
		return findings{}, err
	}
	report, err := probe.Process(container.State.PID)
	if err != nil { // an empty report claims nothing
		silent += "; nor could it be read from the host: " + err.Error()
	}
	return findings{
		Report: report, silent: silent, unexpected: config.unexpected(report.Mounts), monitor: monitorCapacity(container),
	}, nil
}
