// Package config reads config.toml. A Config that Load returns is valid, has
// its defaults filled in, and holds only absolute paths.
package config

import (
	"slices"

	"navrad/ifc"
	"navrad/sandbox/hostprogram"
	"navrad/supervisor/money"
)

// Config is the whole file.
type Config struct {
	// Path is the file that was read, or "" for the defaults.
	Path string `toml:"-"`
	// CredentialsDir is where systemd put this process's credentials, or "".
	CredentialsDir string `toml:"-"`
	// Programs is where, by this process's environment, the host has outside agents.
	Programs hostprogram.Host `toml:"-"`

	CognitiveCore string           `toml:"cognitive_core"`
	FlowDirs      []string         `toml:"flow_dirs"`
	TeamDirs      []string         `toml:"team_dirs"`
	Server        Server           `toml:"server"`
	OpenShell     OpenShell        `toml:"openshell"`
	Kubernetes    Kubernetes       `toml:"kubernetes"`
	Budget        Budget           `toml:"budget"`
	Workspace     Workspace        `toml:"workspace"`
	Models        map[string]Model `toml:"models"`
	Images        map[string]Image `toml:"images"`
	Agents        map[string]Agent `toml:"agents"`
	Upstream      []Upstream       `toml:"upstream"`
	Telemetry     Telemetry        `toml:"telemetry"`
}

// Server is the [server] section.
type Server struct {
	TCP               string `toml:"tcp"`
	StateDir          string `toml:"state_dir"`
	Containerized     bool   `toml:"containerized"`
	RequireIsolation  bool   `toml:"require_isolation"`
	PodmanSocket      string `toml:"podman_socket"` // a path, or "" for the user's own
	AgentImage        string `toml:"agent_image"`
	DefaultImage      string `toml:"default_image"` // a key of Config.Images, or ""
	ContainerMemory   Bytes  `toml:"container_memory"`
	ContainerScratch  Bytes  `toml:"container_scratch"`
	ContainerCPUs     CPUs   `toml:"container_cpus"`
	ContainerPIDs     int64  `toml:"container_pids"`
	ContainerNetwork  string `toml:"container_network"`
	ShutdownGraceSecs int    `toml:"shutdown_grace_secs"`
	MaxSandboxes      int    `toml:"max_sandboxes"`
	WarmPool          int    `toml:"warm_pool"`

	OpenShellGateway string `toml:"openshell_gateway"`
	CallbackURL      string `toml:"callback_url"` // with no trailing slash
	CallbackCA       string `toml:"callback_ca"`

	AdminSocket string `toml:"admin_socket"` // "" for the one in StateDir
	TLSCert     string `toml:"tls_cert"`     // "" for plain HTTP
	TLSKey      string `toml:"tls_key"`

	KeepFinishedSecs       int `toml:"keep_finished_secs"`
	KeepAuditSecs          int `toml:"keep_audit_secs"`
	TeammateRequestsPerSec int `toml:"teammate_requests_per_sec"`
}

// Bytes is a size, written as "2g", "512 MiB" or a number of bytes.
type Bytes int64

// CPUs is a share of processor time, written as a number or a string.
type CPUs float64

// Budget is the [budget] section: what a team gets unless it asks otherwise.
type Budget struct {
	Allowance
	MaxParallel int       `toml:"max_parallel"`
	Ceiling     Allowance `toml:"ceiling"`
}

// Allowance is what one tree of teams may use.
type Allowance struct {
	MaxDepth      int `toml:"max_depth" json:"max_depth"`
	MaxAgents     int `toml:"max_agents" json:"max_agents"`
	MaxTokens     int `toml:"max_tokens" json:"max_tokens"`
	TimeoutSecs   int `toml:"timeout_secs" json:"timeout_secs"`
	MaxIterations int `toml:"max_iterations" json:"max_iterations"`

	MaxCost money.Amount `toml:"max_cost" json:"max_cost,omitempty"` // 0 is none
}

// Workspace is the [workspace] section.
type Workspace struct {
	Roots  []string    `toml:"roots"`
	Labels []LabelRule `toml:"labels"`

	// Patterns for the files that built-in rules would label, and should not.
	Share     []string `toml:"share"`      // though git ignores them
	NotSecret []string `toml:"not_secret"` // though they look like credentials

	// DefaultRoots says that the file does not set Roots.
	DefaultRoots bool `toml:"-"`

	// From the environment: the user's home folder, git's config files in the order
	// in which it reads them, and the ignore file that it uses if they name none.
	Home       string   `toml:"-"`
	GitConfigs []string `toml:"-"`
	GitIgnore  string   `toml:"-"`

	// The bounds of one private workspace, and how long an idle one stays on disk.
	MaxSize  Bytes `toml:"max_size"`
	MaxFiles int   `toml:"max_files"`
	KeepSecs int   `toml:"keep_secs"`

	// The bound on all workspaces together, and the room that they leave on the state folder's disk.
	MaxTotalSize Bytes `toml:"max_total_size"`
	MinFree      Bytes `toml:"min_free"`

	SetupCacheSize Bytes `toml:"setup_cache_size"` // of all that set-ups have left
	SpareCopies    int   `toml:"spare_copies"`     // used private workspaces that are kept, to make new ones of
}

// LabelRule labels the files that match any of its patterns.
type LabelRule struct {
	Paths           []string            `toml:"paths"`
	Confidentiality ifc.Confidentiality `toml:"confidentiality"`
	Integrity       ifc.Integrity       `toml:"integrity"`
}

// The providers of a Model.
const (
	OpenAI    = "openai"
	Ollama    = "ollama"
	Anthropic = "anthropic"
	Vertex    = "vertex"
	Script    = "script"
)

// The localities of a Model.
const (
	Local  = "local"
	Remote = "remote"
)

// Model is one [models.NAME] section.
type Model struct {
	Provider         string  `toml:"provider"`
	BaseURL          string  `toml:"base_url"` // as loaded: no trailing slash or /v1
	ModelName        string  `toml:"model_name"`
	APIKeyEnv        string  `toml:"api_key_env"`
	APIKeyFile       string  `toml:"api_key_file"`
	APIKeyCredential string  `toml:"api_key_credential"`
	Locality         string  `toml:"locality"`
	ContextSize      int     `toml:"context_size"` // 0: ask the server
	MaxReplyTokens   int     `toml:"max_reply_tokens"`
	Parallel         int     `toml:"parallel"`
	StallSecs        int     `toml:"stall_secs"`
	Agentic          Agentic `toml:"agentic"`
	Price            Price   `toml:"price"`

	API             string            `toml:"api"` // "" is ChatAPI
	ReasoningEffort string            `toml:"reasoning_effort"`
	ExtraBody       map[string]any    `toml:"extra_body"`
	Headers         map[string]string `toml:"headers"`
	Vision          *bool             `toml:"vision"` // nil: as the server says
	OwnVersion      bool              `toml:"-"`      // BaseURL names the API's version, so /v1 does not follow it

	Script string `toml:"script"` // the file that the script provider replays

	// For the vertex provider.
	Project         string `toml:"project"`
	Region          string `toml:"region"`
	CredentialsFile string `toml:"credentials_file"`
}

// DefaultMaxReplyTokens caps a reply when its model sets no cap.
const DefaultMaxReplyTokens = 8192

// DefaultStallSecs is how long a model's server may be silent, unless its model says otherwise.
const DefaultStallSecs = 300

// Agentic is the operator's account of what a model is good for.
type Agentic struct {
	Strengths        []string `toml:"strengths" json:"strengths,omitempty"`
	Weaknesses       []string `toml:"weaknesses" json:"weaknesses,omitempty"`
	RecommendedTasks []string `toml:"recommended_tasks" json:"recommended_tasks,omitempty"`
	ToolUse          string   `toml:"tool_use" json:"tool_use,omitempty"`
	Reasoning        string   `toml:"reasoning" json:"reasoning,omitempty"`
	JSONCompliance   string   `toml:"json_compliance" json:"json_compliance,omitempty"`
	CostTier         string   `toml:"cost_tier" json:"cost_tier,omitempty"`
	SpeedTier        string   `toml:"speed_tier" json:"speed_tier,omitempty"`
}

// Image is one [images.NAME] section: an image that team_add may choose.
type Image struct {
	Image       string            `toml:"image"` // "" with Host
	Host        bool              `toml:"host"`  // the host's own programs
	Description string            `toml:"description"`
	Mounts      []Mount           `toml:"mounts"`
	Env         map[string]string `toml:"env"`
	Devices     []string          `toml:"devices"` // CDI names

	// The hosts that set-up, and teammates' commands, may reach.
	Egress      []string `toml:"egress"`
	AgentEgress []string `toml:"agent_egress"`
	// Setup is a line for sh -c. It runs again when a file that matches SetupInputs changes.
	Setup            string   `toml:"setup"`
	SetupInputs      []string `toml:"setup_inputs"`
	SetupTimeoutSecs int      `toml:"setup_timeout_secs"` // 0 is the default
}

// Mount shows a file or folder of the host, read-only, in an Image's sandboxes.
type Mount struct {
	Source string `toml:"source"`
	Target string `toml:"target"`
}

// Upstream is one [[upstream]] section: another MCP server whose tools teammates
// can be granted. Command, Env, URL and Headers may hold credentials.
type Upstream struct {
	Name string `toml:"name"`

	// For the servers of a .mcp.json, or only the one with Name. See ExpandUpstreams.
	File      string            `toml:"file"`
	Variables map[string]string `toml:"-" json:"-"` // that were filled in, in a server that came from one
	modelKeys []string          // the variables that may not be

	// For a server on stdio.
	Command []string          `toml:"command" json:"-"`
	Dir     string            `toml:"dir"`
	Env     map[string]string `toml:"env" json:"-"`
	PassEnv []string          `toml:"pass_env"`

	// For a server on streamable HTTP.
	URL              string            `toml:"url" json:"-"`
	Headers          map[string]string `toml:"headers" json:"-"`
	APIKeyEnv        string            `toml:"api_key_env"`
	APIKeyFile       string            `toml:"api_key_file"`
	APIKeyCredential string            `toml:"api_key_credential"`

	Clearance       ifc.Confidentiality `toml:"clearance"` // the highest label of a caller
	Confidentiality ifc.Confidentiality `toml:"confidentiality"`
	Integrity       ifc.Integrity       `toml:"integrity"`
	ReadTools       []string            `toml:"read_tools"`
	WriteTools      []string            `toml:"write_tools"`
	UntrustedWrites bool                `toml:"untrusted_writes"`
	TimeoutSecs     int                 `toml:"timeout_secs"`
}

// Label returns the label of the server's output.
func (u Upstream) Label() ifc.Label {
	return ifc.Label{Integrity: u.Integrity, Confidentiality: u.Confidentiality}
}

// KeyFiles lists the files and folders that hold the keys of models, upstream servers, runtimes and TLS.
func (c *Config) KeyFiles() []string {
	files := []string{
		c.Server.TLSKey, c.CredentialsDir, c.OpenShell.KeyFile, c.OpenShell.TokenFile, c.Kubernetes.Kubeconfig,
	}
	for _, m := range c.Models {
		files = append(files, m.APIKeyFile, m.CredentialsFile)
	}
	for _, u := range c.Upstream {
		files = append(files, u.APIKeyFile, u.File)
	}
	slices.Sort(files)
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}
