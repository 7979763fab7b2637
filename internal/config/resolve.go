package config

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/docker/go-units"
)

// Upper bounds that leave room to add values, and to turn seconds into a Duration.
const (
	maxSecs   = 10 * 365 * 24 * 60 * 60
	maxCount  = 1_000_000_000
	maxTokens = 1_000_000_000_000_000
)

// defaults returns the values that depend on no other key and no variable.
func defaults() *Config {
	return &Config{
		Server: Server{
			TCP:               "127.0.0.1:9315",
			Containerized:     true,
			AgentImage:        "navra-agent:latest",
			ContainerMemory:   2 * units.GiB,
			ContainerScratch:  512 * units.MiB,
			ContainerCPUs:     2,
			ContainerPIDs:     256,
			ContainerNetwork:  "auto",
			ShutdownGraceSecs: 5,
			MaxSandboxes:      256,
			WarmPool:          2,

			KeepFinishedSecs:       30 * 86400,
			KeepAuditSecs:          365 * 86400,
			TeammateRequestsPerSec: 500,
		},
		OpenShell:  OpenShell{Image: "navra-agent-openshell:latest", Workspace: "default", StartTimeoutSecs: 120},
		Kubernetes: Kubernetes{Namespace: "navra-agents", EphemeralStorage: units.GiB, StartTimeoutSecs: 120},
		Budget: Budget{
			Allowance: Allowance{
				MaxDepth: 2, MaxAgents: 10, MaxTokens: 2_000_000, TimeoutSecs: 1800, MaxIterations: 50,
			},
			Ceiling: Allowance{
				MaxDepth: 5, MaxAgents: 200, MaxTokens: 50_000_000, TimeoutSecs: 86400, MaxIterations: 500,
			},
			MaxParallel: 4,
		},
		Workspace: Workspace{
			Roots: []string{"."}, MaxSize: 4 * units.GiB, MaxFiles: 500_000, KeepSecs: 86400,
			SetupCacheSize: 20 * units.GiB, SpareCopies: 8, MaxTotalSize: 100 * units.GiB, MinFree: units.GiB,
		},
		Models: map[string]Model{},
		Images: map[string]Image{},
		Agents: map[string]Agent{},
	}
}

// resolveAll checks a decoded Config, and fills in the defaults that remain.
func (f *file) resolveAll(cfg *Config) {
	if cfg.CognitiveCore != "" {
		cfg.CognitiveCore = f.existingDir("cognitive_core", cfg.CognitiveCore)
	}
	cfg.CredentialsDir = credentialsDir(f.getenv)
	f.absPaths("flow_dirs", cfg.FlowDirs)
	f.absPaths("team_dirs", cfg.TeamDirs)
	f.resolveServer(&cfg.Server)
	f.resolveAdminSocket(&cfg.Server)
	f.resolveTLS(&cfg.Server)
	f.resolveMode(cfg)
	f.resolveBudget(&cfg.Budget)
	f.resolveWorkspace(&cfg.Workspace)
	f.resolveModels(cfg.Models, cfg.Budget.MaxParallel)
	f.resolveUpstreams(cfg.Upstream, cfg.Models)
	f.resolveImages(cfg)
	f.resolveTelemetry(cfg.Telemetry)
	f.resolveAgents(cfg)
}

func (f *file) resolveServer(s *Server) {
	_, port, _ := net.SplitHostPort(s.TCP)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		f.fail("server.tcp", `%q is not an address: write HOST:PORT, such as "127.0.0.1:9315"`, s.TCP)
	}

	fromSystemd, _, _ := strings.Cut(f.getenv("STATE_DIRECTORY"), ":")
	s.StateDir = f.absPath("server.state_dir",
		cmp.Or(s.StateDir, fromSystemd, xdgDir(f.getenv, "XDG_STATE_HOME", ".local/state")))
	if s.StateDir == "" {
		f.fail("server.state_dir", "has no default without $HOME: set this key, $XDG_STATE_HOME or $STATE_DIRECTORY")
	} else if info, err := os.Stat(s.StateDir); err == nil && !info.IsDir() {
		f.fail("server.state_dir", "%s is a file: name a folder", s.StateDir)
	}

	socket, isURL := strings.CutPrefix(s.PodmanSocket, "unix:")
	if strings.Contains(socket, "://") || isURL && strings.Trim(socket, "/") == "" {
		f.fail("server.podman_socket", "%q is not a local socket: give a path or a unix:// URL", s.PodmanSocket)
	}
	s.PodmanSocket = f.absPath("server.podman_socket", socket)

	f.checkImageName("server.agent_image", s.AgentImage)
	if s.ContainerMemory != 0 && s.ContainerMemory < minMemory {
		f.fail("server.container_memory",
			`is %v, too little for an agent to start: give at least "16m", or 0 for no limit`, s.ContainerMemory)
	}
	f.checkMinSize("server.container_scratch", s.ContainerScratch)
	if s.ContainerPIDs != 0 {
		f.checkRange("server.container_pids", int(s.ContainerPIDs), minPIDs, maxPIDs)
	}
	f.checkChoice("server.container_network", &s.ContainerNetwork, "auto", "none", "slirp4netns", "pasta")
	s.ContainerNetwork = cmp.Or(s.ContainerNetwork, "auto")
	f.checkRange("server.shutdown_grace_secs", s.ShutdownGraceSecs, 0, 3600)
	f.checkRange("server.max_sandboxes", s.MaxSandboxes, 1, maxCount)
	f.checkRange("server.warm_pool", s.WarmPool, 0, 1000)
	f.checkRange("server.keep_finished_secs", s.KeepFinishedSecs, 1, maxSecs)
	f.checkRange("server.keep_audit_secs", s.KeepAuditSecs, 1, maxSecs)
	f.checkRange("server.teammate_requests_per_sec", s.TeammateRequestsPerSec, 1, maxCount)
}

func (f *file) resolveAdminSocket(s *Server) {
	const k key = "server.admin_socket"
	s.AdminSocket = f.absPath(k, s.AdminSocket)
	if s.AdminSocket == "" {
		return
	}
	if info, err := os.Stat(s.AdminSocket); err == nil && info.Mode().Type() != fs.ModeSocket {
		f.fail(k, `%s is there already, and is not a socket: give a path such as "/run/navra/admin.sock"`,
			s.AdminSocket)
	}
	for _, name := range []string{"gateway", "agent", "workspaces"} {
		if shown := filepath.Join(s.StateDir, name); isUnder(followLinks(s.AdminSocket), followLinks(shown)) {
			f.fail(k, `lies in %s, which sandboxes see: give a path such as "/run/navra/admin.sock"`, shown)
		}
	}
}

// resolveTLS leaves the files unread: only the daemon needs the right to.
func (f *file) resolveTLS(s *Server) {
	const cert, private key = "server.tls_cert", "server.tls_key"
	s.TLSCert, s.TLSKey = f.absPath(cert, s.TLSCert), f.absPath(private, s.TLSKey)
	switch {
	case f.failed(cert) || f.failed(private):
	case s.TLSCert != "" && s.TLSKey == "":
		f.fail(cert, "needs tls_key beside it: name the file of the certificate's private key")
	case s.TLSCert == "" && s.TLSKey != "":
		f.fail(private, "needs tls_cert beside it: name the file of the certificate")
	}
}

func (f *file) resolveBudget(b *Budget) {
	f.checkRange("budget.max_parallel", b.MaxParallel, 1, maxCount)
	f.resolveMaxCost(&b.MaxCost, &b.Ceiling.MaxCost)
	for _, limit := range []struct {
		name              string
		standard, ceiling *int
		least, most       int
	}{
		{"max_depth", &b.MaxDepth, &b.Ceiling.MaxDepth, 0, maxCount},
		{"max_agents", &b.MaxAgents, &b.Ceiling.MaxAgents, 1, maxCount},
		{"max_tokens", &b.MaxTokens, &b.Ceiling.MaxTokens, 1, maxTokens},
		{"timeout_secs", &b.TimeoutSecs, &b.Ceiling.TimeoutSecs, 1, maxSecs},
		{"max_iterations", &b.MaxIterations, &b.Ceiling.MaxIterations, 1, maxCount},
	} {
		standard := key("budget").child(limit.name)
		ceiling := key("budget.ceiling").child(limit.name)
		f.checkRange(standard, *limit.standard, limit.least, limit.most)
		f.checkRange(ceiling, *limit.ceiling, limit.least, limit.most)
		// Where the two cross, the one that the operator wrote stands.
		switch {
		case *limit.standard <= *limit.ceiling || f.failed(standard):
		case !f.given[ceiling]:
			*limit.ceiling = *limit.standard
		case !f.given[standard]:
			*limit.standard = *limit.ceiling
		default:
			f.fail(ceiling, "%d is below %s, which is %d: raise the one or lower the other",
				*limit.ceiling, standard, *limit.standard)
		}
	}
}

func (f *file) resolveWorkspace(w *Workspace) {
	const roots, labels key = "workspace.roots", "workspace.labels"
	w.DefaultRoots = !f.given[roots]
	f.findUserFiles(w)
	if len(w.Roots) == 0 {
		f.fail(roots, `is empty: name at least one folder, such as ["."]`)
	}
	for i, root := range w.Roots {
		w.Roots[i] = f.existingDir(roots.item(i+1), root)
	}
	f.checkMinSize("workspace.max_size", w.MaxSize)
	f.checkMinSize("workspace.max_total_size", w.MaxTotalSize)
	f.checkMinSize("workspace.min_free", w.MinFree)
	f.checkMinSize("workspace.setup_cache_size", w.SetupCacheSize)
	f.checkRange("workspace.max_files", w.MaxFiles, 1, maxCount)
	f.checkRange("workspace.keep_secs", w.KeepSecs, 1, maxSecs)
	f.checkRange("workspace.spare_copies", w.SpareCopies, 0, maxCount)
	f.checkPatterns("workspace.share", w.Share)
	f.checkPatterns("workspace.not_secret", w.NotSecret)
	for i, rule := range w.Labels {
		k := labels.item(i + 1)
		if f.failed(k) {
			continue
		}
		if len(rule.Paths) == 0 {
			f.fail(k.child("paths"), `a rule needs patterns, such as ["customers/**"]`)
		}
		f.checkPatterns(k.child("paths"), rule.Paths)
		level := k.child("confidentiality")
		if rule.Confidentiality == 0 && rule.Integrity == 0 && !f.failed(k.child("integrity")) {
			f.fail(level,
				`the rule raises no label: set this to "sensitive", "pii" or "secret", or integrity to "untrusted"`)
		}
	}
}

// findUserFiles looks where git-config(1) says that git does.
func (f *file) findUserFiles(w *Workspace) {
	if f.getenv("GIT_CONFIG_NOSYSTEM") == "" {
		w.GitConfigs = []string{cmp.Or(f.getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")}
	}
	var global []string
	if own := xdgDir(f.getenv, "XDG_CONFIG_HOME", ".config"); own != "" {
		dir := filepath.Join(filepath.Dir(own), "git")
		w.GitIgnore = filepath.Join(dir, "ignore")
		global = append(global, filepath.Join(dir, "config"))
	}
	if home := f.getenv("HOME"); filepath.IsAbs(home) {
		w.Home = filepath.Clean(home)
		global = append(global, filepath.Join(home, ".gitconfig"))
	}
	if file := f.getenv("GIT_CONFIG_GLOBAL"); file != "" {
		global = []string{file}
	}
	w.GitConfigs = append(w.GitConfigs, global...)
}

func (f *file) checkPatterns(k key, patterns []string) {
	for i, pattern := range patterns {
		if fault := patternProblem(pattern); fault != "" {
			f.fail(k.item(i+1), "%q %s", pattern, fault)
		}
	}
}

// patternProblem also refuses valid globs that would quietly label nothing.
func patternProblem(pattern string) string {
	switch {
	case pattern == "" || pattern != strings.TrimSpace(pattern):
		return "is empty, or begins or ends with a space: write a pattern such as customers/**"
	case strings.HasPrefix(pattern, "/"), strings.HasPrefix(pattern, "~/"),
		slices.Contains(strings.Split(pattern, "/"), ".."):
		return "must be relative to a workspace root, and stay inside it"
	case strings.HasPrefix(pattern, "!"):
		return "makes an exception, but labels only rise: narrow the other patterns"
	case strings.Contains(pattern, `\`):
		return "has a backslash: put / between folders, and write [*] for a literal *"
	case !doublestar.ValidatePattern(pattern):
		return "is not a valid pattern: pair each [ and { with its ] and }"
	}
	return ""
}

func (f *file) checkRange(k key, n, least, most int) {
	if n < least || n > most {
		f.fail(k, "%d is out of range: give a number from %d to %d", n, least, most)
	}
}

// checkMinSize checks a bound on files. So small a one is a number that lacks its unit.
func (f *file) checkMinSize(k key, size Bytes) {
	if size < 64*units.KiB {
		f.fail(k, `is %v, too little to work in: give at least "64k", with a unit as in "512m"`, size)
	}
}

// checkChoice checks a word, and gives it the letter case of its choice. "" stands for the default.
func (f *file) checkChoice(k key, word *string, choices ...string) {
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, *word) }); i >= 0 {
		*word = choices[i]
	} else if *word != "" {
		f.fail(k, "%q is not one of %s", *word, strings.Join(choices, ", "))
	}
}

// absPath makes a path absolute. "" stays as it is.
func (f *file) absPath(k key, path string) string {
	switch {
	case path == "":
		return ""
	case path == "~" || strings.HasPrefix(path, "~/"):
		home := f.getenv("HOME")
		if !filepath.IsAbs(home) {
			f.fail(k, "~ needs $HOME, which is not set: write the path in full")
		}
		return filepath.Join(home, path[1:])
	case strings.HasPrefix(path, "$"):
		f.fail(k, "variables are not expanded in %q: write the path in full, or begin it with ~/", path)
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(f.dir, path)
}

// absPaths is absPath for a list of folders that navrad can start without.
func (f *file) absPaths(k key, paths []string) {
	for i, path := range paths {
		paths[i] = f.absPath(k.item(i+1), path)
		if path == "" {
			f.fail(k.item(i+1), "is empty: name a folder")
		}
	}
}

// existingDir is absPath for a folder that must exist.
func (f *file) existingDir(k key, path string) string {
	abs := f.absPath(k, path)
	if info, err := os.Stat(abs); isMissing(err) {
		f.fail(k, "must be a folder that exists (relative paths start at %s): %v", f.dir, err)
	} else if err == nil && !info.IsDir() {
		f.fail(k, "%s is a file: name a folder", abs)
	}
	return abs
}

// mayBeFile reports whether path is a file, or is out of this user's sight.
func mayBeFile(path string) bool {
	info, err := os.Stat(path)
	return !isMissing(err) && (err != nil || !info.IsDir())
}

// isMissing reports whether os.Stat's error is a fault of the config. Members of
// the service's group load it too, and cannot see all that it names.
func isMissing(err error) bool { return err != nil && !errors.Is(err, fs.ErrPermission) }
