package assignment

// An outside agent is a program that navrad did not write. Its sandbox's first process is a relay, which
// holds the token. The daemon then runs a launcher there as a command, and that starts the program.

// The relay's addresses, on the sandbox's loopback. The port is below those that the kernel hands out.
const (
	RelayAddress = "127.0.0.1:19315"
	RelayURL     = "http://" + RelayAddress

	RelayProgram = "/navra/program" // GET the Program
	RelayCalled  = "/navra/called"  // a GET that is answered once the program has called its model
	RelayReport  = "/navra/report"  // POST the Report, which ends the sandbox
)

// LauncherVerb is the argument with which navra-agent is the launcher.
const LauncherVerb = "launch"

// LauncherCommand starts the launcher in any sandbox. Commands are started by navra-agent, wherever that is.
func LauncherCommand() []string { return []string{"/proc/self/exe", LauncherVerb} }

// Program is one run of an outside agent.
type Program struct {
	Preset
	Name     string            `json:"name"`               // the agent's
	Settings map[string]string `json:"settings,omitempty"` // the operator's variables, which are laid over Env

	// Commands are ways to start the program, each of which the Preset's arguments follow. The
	// first whose program the sandbox has is taken. Missing is the error if there is none.
	Commands [][]string `json:"commands"`
	Missing  string     `json:"missing"`

	Attempt int `json:"attempt"` // the teammate's, by number

	// Prompt is all that a new session must be told. One whose latest attempt was ResumeAfter needs only ResumePrompt.
	Prompt       string `json:"prompt"`
	ResumePrompt string `json:"resume_prompt,omitempty"`
	ResumeAfter  int    `json:"resume_after,omitempty"`

	Model       string `json:"model"`
	ContextSize int    `json:"context_size,omitempty"` // 0 if unknown
}

// Preset says how one program runs with nobody at its terminal. The zero Preset takes its prompt on stdin, and
// prints its answer. In Args, Env and Files, these are filled in: {{url}} of the relay, {{key}}, {{home}},
// {{context_size}}, {{reply_size}}, and {{prompt_json}}, which is the prompt as a JSON string.
type Preset struct {
	Program string `toml:"program" json:"-"` // its name on PATH
	Install string `toml:"install" json:"-"` // the command that installs it

	Args  []string          `toml:"args" json:"args,omitempty"`
	Env   map[string]string `toml:"env" json:"env,omitempty"`
	Files map[string]string `toml:"files" json:"files,omitempty"` // by their paths in HOME

	// Session names the folders of HOME that hold its conversation. ResumeArgs follow Args to carry that on.
	Session    []string `toml:"session" json:"session,omitempty"`
	ResumeArgs []string `toml:"resume_args" json:"resume_args,omitempty"`

	// Rewrites names the files of the workspace that it changes as it starts. They are put back.
	Rewrites []string `toml:"rewrites" json:"rewrites,omitempty"`

	// WholeStreams has the relay hold each stream until it has ended, for a program that cannot get over a broken one.
	WholeStreams bool `toml:"whole_streams" json:"whole_streams,omitempty"`

	// Results read the lines of JSON on its stdout, or the one value in ResultFile, which is in HOME.
	Results    []ResultRule `toml:"results" json:"results,omitempty"`
	ResultFile string       `toml:"result_file" json:"result_file,omitempty"`
}

// ResultRule reads a JSON value that has all the fields in When. A later value overrules an earlier
// one. Fields are named by paths, such as item.text.
type ResultRule struct {
	When    map[string]string `toml:"when" json:"when,omitempty"`
	Answer  string            `toml:"answer" json:"answer,omitempty"`   // the field that has the answer
	Failure string            `toml:"failure" json:"failure,omitempty"` // the field that says why it failed
	Done    bool              `toml:"done" json:"done,omitempty"`       // it has finished its work
}

// The further values of Report.Reason, for a Program. Report.Cause says more.
const (
	ProgramFailed = "program_failed"
	ProgramKilled = "program_out_of_memory"
	ModelRefused  = "model_refused" // and the program would not take that for an answer
)
