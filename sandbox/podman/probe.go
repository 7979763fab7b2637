package podman

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"navrad/internal/clip"
	"navrad/internal/probe"
	"navrad/sandbox"
)

const probeLifetime = 30 * time.Second

// errUnusable marks a failure that no other runtime would cure.
var errUnusable = errors.New("the probe container ran")

// findings is what one probe showed.
type findings struct {
	probe.Report

	// silent says why the image gave no report, if it gave none. The report was
	// then read from the host, and the gateway is untried.
	silent string
}

// settle finds a network, a runtime and limits with which a container starts
// and reaches the gateway, and records what holds in it.
func (d *Driver) settle(ctx context.Context) error {
	names, err := d.options.networks()
	if err != nil {
		return err
	}
	podman, err := d.api.info(ctx)
	if err != nil {
		return fmt.Errorf("ask Podman about its host: %w", err)
	}
	var failures []error
	for _, name := range names {
		found, err := d.tryNetwork(ctx, name, podman)
		if err == nil {
			d.isolation = d.assess(found, podman)
			for _, failure := range failures {
				d.isolation.Notes = append(d.isolation.Notes, "passed over "+failure.Error())
			}
			return nil
		}
		failures = append(failures, fmt.Errorf("network %s: %w", name, err))
		// A host that starts no container without a network starts none with one.
		if ctx.Err() != nil || name == networkNone && found.GatewayError == "" {
			break
		}
	}
	return fmt.Errorf("probe Podman: %w", errors.Join(failures...))
}

func (d *Driver) tryNetwork(ctx context.Context, name string, podman info) (found findings, err error) {
	if d.network, err = d.options.network(name, podman.Version.Version); err != nil {
		return found, err
	}
	d.controllers = usableControllers(podman)
	found, err = d.tryRuntimes(ctx, podman)
	// Without a systemd session, Podman lists controllers that it may not use.
	if err != nil && podman.Host.Security.Rootless && len(d.controllers) > 0 && strings.Contains(err.Error(), "cgroup") {
		d.controllers = nil
		found, err = d.tryRuntimes(ctx, podman)
	}
	if err == nil && found.silent == "" && !found.Gateway {
		err = fmt.Errorf("a container cannot reach the gateway: %s", found.GatewayError)
	}
	return found, err
}

func usableControllers(podman info) []string {
	switch host := podman.Host; {
	case host.CgroupVersion != "v1":
		return host.CgroupControllers
	case host.Security.Rootless:
		return nil
	}
	return []string{"memory", "cpu", "pids"} // Podman drops what the kernel lacks
}

// tryRuntimes starts with Podman's default, which may refuse this host's cgroups.
func (d *Driver) tryRuntimes(ctx context.Context, podman info) (findings, error) {
	preferred := podman.Host.OCIRuntime.Name
	others := slices.DeleteFunc([]string{"crun", "runc"}, func(name string) bool { return name == preferred })
	var failures []error
	for _, d.runtime = range append([]string{""}, others...) {
		found, err := d.probe(ctx)
		if err == nil || errors.Is(err, errUnusable) || ctx.Err() != nil {
			return found, err
		}
		failures = append(failures, fmt.Errorf("with %s: %w", cmp.Or(d.runtime, preferred), err))
	}
	err := fmt.Errorf("no container starts: %w", errors.Join(failures...))
	if podman.Host.Security.Rootless {
		err = fmt.Errorf("%w\nrootless Podman needs ranges in /etc/subuid and /etc/subgid, and `loginctl enable-linger`", err)
	}
	return findings{}, err
}

// probe asks the agent in a container what it is confined to.
func (d *Driver) probe(ctx context.Context) (findings, error) {
	spec := sandbox.Spec{Attempt: "probe", Limits: d.options.Limits, Lifetime: probeLifetime}
	c, err := d.start(ctx, spec, "probe", d.network.gateway)
	if err != nil {
		if strings.Contains(err.Error(), "executable file") { // both runtimes' words
			return d.probeFromHost(ctx, spec, "it has no entrypoint")
		}
		return findings{}, err
	}
	exit, err := c.Wait(ctx)
	if err := errors.Join(err, c.Remove(context.WithoutCancel(ctx))); err != nil {
		return findings{}, err
	}
	if exit.Cause == sandbox.OutOfMemory {
		return findings{}, fmt.Errorf("%w out of memory; raise container_memory", errUnusable)
	}
	// Another program's JSON would decode too, but would say nothing of the gateway.
	var found findings
	if json.Unmarshal(exit.Stdout, &found.Report) == nil && (found.Gateway || found.GatewayError != "") {
		return found, nil
	}
	stderr := clip.Printable(clip.Head(strings.TrimSpace(string(exit.Stderr)), 200))
	return d.probeFromHost(ctx, spec, fmt.Sprintf("exit code %d, stderr %q", exit.Code, stderr))
}

// probeFromHost reads /proc for a container that is set up but never started.
func (d *Driver) probeFromHost(ctx context.Context, spec sandbox.Spec, silent string) (_ findings, err error) {
	ctx = context.WithoutCancel(ctx) // as in startContainer
	config := d.containerSpec(spec)
	defer func() { err = errors.Join(err, d.api.remove(ctx, config.Name)) }()
	if err := create(ctx, d.api, config); err != nil {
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
	return findings{Report: report, silent: silent}, nil
}
