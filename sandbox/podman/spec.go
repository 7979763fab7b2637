package podman

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"navrad/sandbox"
)

const (
	labelInstance = "navra.instance"
	labelAttempt  = "navra.attempt"
	labelLifetime = "navra.lifetime"
	labelCommands = "navra.commands" // present if its first process is a runner.Host

	// maxLog is the size at which conmon starts a container's log afresh. It holds
	// sandbox.MaxStdout several times over.
	maxLog = 32 << 20

	// gatewayDir is where a container sees the folder of the gateway's socket.
	gatewayDir = "/run/navra"

	cpuPeriod = 100_000 // microseconds
	maxFiles  = 4096

	// RLIMIT_NPROC counts the threads of all sandboxes together, since they have
	// one user. It is left loose where each has a limit of its own.
	looseThreads  = 1 << 15 // Podman lowers its own to pid_max, which is at least this
	sharedThreads = 4096
)

// containerSpec is the part of Podman's SpecGenerator that is used. Fields that
// are false are sent too, so that no default in containers.conf turns them on.
type containerSpec struct {
	Name       string            `json:"name"`
	Image      string            `json:"image"`
	Entrypoint []string          `json:"entrypoint,omitempty"`
	WorkDir    string            `json:"work_dir,omitempty"`
	Init       bool              `json:"init"`
	Command    []string          `json:"command,omitempty"`
	Labels     map[string]string `json:"labels"`
	Timeout    int64             `json:"timeout"`

	Env       map[string]string `json:"env,omitempty"`
	OnlyEnv   bool              `json:"unsetenvall"` // see Driver.environment
	HostEnv   bool              `json:"env_host"`
	HostProxy bool              `json:"httpproxy"`
	Stdin     bool              `json:"stdin"`
	Log       logConfig         `json:"log_configuration"`

	Restart string       `json:"restart_policy"`
	Systemd string       `json:"systemd"`
	Notify  string       `json:"sdnotifyMode"`
	Health  healthConfig `json:"healthconfig"`

	User        string   `json:"user"`
	Passwd      bool     `json:"manage_password"`
	PasswdEntry string   `json:"passwd_entry,omitempty"`
	Privileged  bool     `json:"privileged"`
	CapDrop     []string `json:"cap_drop"`
	NoNewPrivs  bool     `json:"no_new_privileges"`

	ReadOnly     bool            `json:"read_only_filesystem"`
	Tmpfs        bool            `json:"read_write_tmpfs"`
	ImageVolumes string          `json:"image_volume_mode"`
	Mounts       []mount         `json:"mounts,omitempty"`
	Overlays     []overlayVolume `json:"overlay_volumes,omitempty"`
	Mask         []string        `json:"mask,omitempty"`
	Devices      []device        `json:"devices,omitempty"`

	UserNS          namespace           `json:"userns,omitzero"`
	IDMappings      idMappings          `json:"idmappings,omitzero"`
	PIDNS           namespace           `json:"pidns"`
	IPCNS           namespace           `json:"ipcns"`
	UTSNS           namespace           `json:"utsns"`
	NetNS           namespace           `json:"netns"`
	NetworkOptions  map[string][]string `json:"network_options,omitempty"`
	ImageHosts      bool                `json:"use_image_hosts"`
	ImageResolvConf bool                `json:"use_image_resolve_conf"`

	Resources resources `json:"resource_limits,omitzero"`
	Rlimits   []rlimit  `json:"r_limits"`

	hostMounts *hostMounts // those that it hides
	standby    bool        // its stdin comes later
	hostLayer  []byte      // what Image is made from, if it has the host's programs
}

type logConfig struct {
	Driver string `json:"driver"`
	Size   int64  `json:"size"`
}

type healthConfig struct {
	Test []string
}

type namespace struct {
	Mode string `json:"nsmode"`
}

type device struct {
	Path string `json:"path"` // or a CDI name
}

type mount struct {
	Type        string   `json:"type"`
	Source      string   `json:"source"`
	Destination string   `json:"destination"`
	Options     []string `json:"options"`
}

type resources struct {
	Memory struct {
		Limit    int64 `json:"limit"`
		WithSwap int64 `json:"swap"`
	} `json:"memory,omitzero"`
	CPU struct {
		Quota  int64 `json:"quota"`
		Period int64 `json:"period"`
	} `json:"cpu,omitzero"`
	PIDs struct {
		Limit int64 `json:"limit"`
	} `json:"pids,omitzero"`
}

type rlimit struct {
	Type string `json:"type"`
	Hard uint64 `json:"hard"`
	Soft uint64 `json:"soft"`
}

// containerSpec says how to run spec. command is given to the image's entrypoint.
func (d *Driver) containerSpec(spec sandbox.Spec, command ...string) containerSpec {
	c := containerSpec{
		Name:    "navra-" + spec.Attempt + "-" + suffix(),
		Image:   d.options.Image,
		Command: command,
		Labels:  d.labels(spec),
		// The driver keeps the time. This is for when the daemon is dead, and has
		// a second to spare because conmon's timer can fire early.
		Timeout: seconds(spec.Lifetime) + 1,

		Env:     spec.Env,
		OnlyEnv: true,
		Stdin:   len(spec.Stdin) > 0,
		Log:     logConfig{"k8s-file", maxLog}, // for what is written while nobody is attached

		Restart: "no",
		Systemd: "false",
		Notify:  "ignore",
		Health:  healthConfig{[]string{"NONE"}},

		User:       agentUser,
		CapDrop:    []string{"ALL"},
		NoNewPrivs: true,

		ReadOnly:     true,
		ImageVolumes: "ignore",

		PIDNS:           namespace{Mode: "private"},
		IPCNS:           namespace{Mode: "none"}, // private, and with no /dev/shm
		UTSNS:           namespace{Mode: "private"},
		NetNS:           namespace{Mode: d.network.name},
		ImageHosts:      true,
		ImageResolvConf: true,

		Resources: d.resources(spec.Limits),
		Rlimits: []rlimit{
			cappedRlimit("nofile", unix.RLIMIT_NOFILE, maxFiles),
			cappedRlimit("nproc", unix.RLIMIT_NPROC, d.threads()),
			{Type: "core"}, // a dump would hold the token
		},
	}
	switch {
	case spec.Offline:
		c.NetNS = namespace{Mode: networkNone}
	case d.network.name == networkNone:
		// The folder, not the socket: a restarted daemon makes a new socket in it.
		c.Mounts = []mount{bind(d.options.SocketDir, gatewayDir, "ro", "noexec", relabel)}
	default:
		c.NetworkOptions = map[string][]string{d.network.name: d.network.options}
	}
	if spec.Image != "" {
		d.useImage(&c, spec.Image)
	}
	access := []string{"ro", "noexec"}
	if spec.Workspace != "" {
		d.useWorkspace(&c, spec)
		d.useOverlays(&c, spec.Overlays)
		access = []string{"ro"} // a toolchain or a cache holds programs
	}
	for _, m := range spec.Mounts {
		c.Mounts = append(c.Mounts, bind(m.Source, m.Target, access...))
	}
	for _, name := range spec.Devices {
		c.Devices = append(c.Devices, device{name})
	}
	return c
}

func (d *Driver) labels(spec sandbox.Spec) map[string]string {
	labels := map[string]string{
		labelInstance: d.options.Instance, labelAttempt: spec.Attempt, labelLifetime: spec.Lifetime.String(),
	}
	if spec.Team != "" {
		labels["navra.team"] = spec.Team
	}
	if spec.Teammate != "" {
		labels["navra.teammate"] = spec.Teammate
	}
	return labels
}

// resources leaves out the limits for which Podman has no controller, since
// asking for one would keep the container from starting.
func (d *Driver) resources(limits sandbox.Limits) (r resources) {
	if d.controls("memory") {
		r.Memory.Limit, r.Memory.WithSwap = limits.MemoryBytes, limits.MemoryBytes
	}
	if d.controls("cpu") && limits.CPUs > 0 {
		r.CPU.Quota = int64(math.Round(limits.CPUs * cpuPeriod))
		r.CPU.Period = cpuPeriod
	}
	if d.controls("pids") {
		r.PIDs.Limit = limits.PIDs
	}
	return r
}

func (d *Driver) threads() uint64 {
	if d.controls("pids") {
		return looseThreads
	}
	return sharedThreads
}

// cappedRlimit returns a ulimit no higher than this process's own. Podman's defaults
// are higher, and fail where it may not raise them.
func cappedRlimit(name string, resource int, limit uint64) rlimit {
	var own unix.Rlimit
	if unix.Getrlimit(resource, &own) == nil {
		limit = min(limit, own.Max)
	}
	return rlimit{Type: name, Hard: limit, Soft: limit}
}

// relabel lets containers use a folder under SELinux. It changes the labels on
// the host, so it is never for a folder of the operator's.
const relabel = "z"

// chown gives a mount, and all that is in it, to the container's user.
const chown = "U"

// bind binds one file system only: those mounted below it would stay writable.
func bind(source, target string, options ...string) mount {
	return mount{
		Type: "bind", Source: source, Destination: target,
		Options: append([]string{"bind", "nosuid", "nodev"}, options...),
	}
}

// seconds rounds d up, to at most what conmon's timer can count in milliseconds.
func seconds(d time.Duration) int64 {
	return int64(min(math.Ceil(d.Seconds()), math.MaxUint32/1000-1))
}
