package config

import "reflect"

// Reloaded returns next with c's values for the keys that cannot change in a
// running daemon, and names those of them that differ. It changes neither.
func (c *Config) Reloaded(next *Config) (merged *Config, needRestart []string) {
	merged = new(*next)
	to := &merged.Server
	from := c.Server
	keep(&needRestart, "server.tcp", &to.TCP, from.TCP)
	keep(&needRestart, "server.state_dir", &to.StateDir, from.StateDir)
	keep(&needRestart, "server.admin_socket", &to.AdminSocket, from.AdminSocket)
	keep(&needRestart, "server.containerized", &to.Containerized, from.Containerized)
	keep(&needRestart, "server.podman_socket", &to.PodmanSocket, from.PodmanSocket)
	keep(&needRestart, "server.container_network", &to.ContainerNetwork, from.ContainerNetwork)
	keep(&needRestart, "server.openshell_gateway", &to.OpenShellGateway, from.OpenShellGateway)
	keep(&needRestart, "server.callback_url", &to.CallbackURL, from.CallbackURL)
	keep(&needRestart, "server.callback_ca", &to.CallbackCA, from.CallbackCA)
	keep(&needRestart, "openshell", &merged.OpenShell, c.OpenShell)
	keep(&needRestart, "kubernetes", &merged.Kubernetes, c.Kubernetes)
	if c.Mode() == InKubernetes {
		keep(&needRestart, "server.agent_image", &to.AgentImage, from.AgentImage)
		keep(&needRestart, "server.shutdown_grace_secs", &to.ShutdownGraceSecs, from.ShutdownGraceSecs)
	}
	if (to.TLSCert == "") != (from.TLSCert == "") {
		keep(&needRestart, "server.tls_cert", &to.TLSCert, from.TLSCert)
		keep(&needRestart, "server.tls_key", &to.TLSKey, from.TLSKey)
	}
	keep(&needRestart, "workspace.max_size", &merged.Workspace.MaxSize, c.Workspace.MaxSize)
	keep(&needRestart, "workspace.max_files", &merged.Workspace.MaxFiles, c.Workspace.MaxFiles)
	keep(&needRestart, "workspace.max_total_size", &merged.Workspace.MaxTotalSize, c.Workspace.MaxTotalSize)
	keep(&needRestart, "workspace.min_free", &merged.Workspace.MinFree, c.Workspace.MinFree)
	keep(&needRestart, "workspace.setup_cache_size", &merged.Workspace.SetupCacheSize, c.Workspace.SetupCacheSize)
	keep(&needRestart, "workspace.keep_secs", &merged.Workspace.KeepSecs, c.Workspace.KeepSecs)
	keep(&needRestart, "workspace.spare_copies", &merged.Workspace.SpareCopies, c.Workspace.SpareCopies)
	keep(&needRestart, "telemetry", &merged.Telemetry, c.Telemetry)
	if len(c.Upstream)+len(next.Upstream) > 0 {
		keep(&needRestart, "upstream", &merged.Upstream, c.Upstream)
	}

	// These were checked against next's values of the keys above, and not the kept ones.
	if c.Mode() == InProcess {
		keep(&needRestart, "server.require_isolation", &to.RequireIsolation, false)
	}
	if merged.mountsExpose() {
		keep(&needRestart, "images", &merged.Images, c.Images)
		keep(&needRestart, "agents", &merged.Agents, c.Agents)
		keep(&needRestart, "server.default_image", &to.DefaultImage, from.DefaultImage)
	}
	return merged, needRestart
}

// keep sets a key back to its running value, and adds its name if that is a change.
func keep[T any](names *[]string, name string, value *T, running T) {
	if !reflect.DeepEqual(*value, running) {
		*value = running
		*names = append(*names, name)
	}
}

func (c *Config) mountsExpose() bool {
	for _, image := range c.Images {
		if image.Host && c.hostExposes() != "" {
			return true
		}
		for _, mount := range image.Mounts {
			if c.exposedSecret(mount.Source) != "" {
				return true
			}
		}
	}
	return false
}
