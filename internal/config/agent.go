package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"navrad/internal/config/preset"
	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/suggest"
	"navrad/sandbox"
	"navrad/sandbox/hostprogram"
)

// BuiltInAgent names navrad's own agent, where an agent is chosen.
const BuiltInAgent = "navra-agent"

// keyVariables are those in which agents expect a model's key.
var keyVariables = []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY"}

// Agent is one [agents.NAME] section: an outside program that can do a teammate's work.
type Agent struct {
	Preset  string            `toml:"preset"`
	Command []string          `toml:"command"` // with a Preset, what goes before its arguments
	Image   string            `toml:"image"`   // a key of Config.Images, or "" for the teammate's
	Env     map[string]string `toml:"env"`
}

func (f *file) resolveAgents(cfg *Config) {
	cfg.Programs = hostprogram.Host{Path: f.getenv("PATH"), Home: f.getenv("HOME")}
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		k := key("agents").child(name)
		agent := cfg.Agents[name]
		if f.failed(k) {
			continue
		}
		if err := limits.Name("the name", name); err != nil {
			f.fail(k, "%v", err)
		} else if name == BuiltInAgent || strings.Contains(name, ",") {
			f.fail(k, "the name may not be %s, or have a comma: choose another", BuiltInAgent)
		}
		if agent.Preset == "" && slices.Contains(preset.Names(), name) {
			agent.Preset = name
		}
		f.checkChoice(k.child("preset"), &agent.Preset, preset.Names()...)
		f.resolveAgentCommand(k, &agent)
		if _, ok := cfg.Images[agent.Image]; !ok && agent.Image != "" {
			f.fail(k.child("image"), "there is no [%s] section: add one, or remove this key",
				key("images").child(agent.Image))
		}
		f.checkSandboxEnv(k.child("env"), agent.Env)
		for _, variable := range keyVariables {
			if _, given := agent.Env[variable]; given {
				f.fail(k.child("env").child(variable), "would put a key in the sandbox, where it is of no use: "+
					"remove it, and give the key to a model under [models]")
			}
		}
		cfg.Agents[name] = agent
	}
}

func (f *file) resolveAgentCommand(k key, agent *Agent) {
	command := k.child("command")
	switch {
	case f.failed(command):
	case len(agent.Command) == 0 && agent.Preset == "" && !f.failed(k.child("preset")):
		f.fail(k, "needs a command, or a preset: one of %s", strings.Join(preset.Names(), ", "))
	case len(agent.Command) == 0:
	case slices.ContainsFunc(agent.Command, func(word string) bool { return strings.ContainsRune(word, 0) }):
		f.fail(command, "has a NUL: remove it")
	case !isProgramName(agent.Command[0]):
		f.fail(command, `begins with %q, which is not a program: give that first, and each word apart, `+
			`as in ["aider", "--yes"]`, agent.Command[0])
	case strings.Contains(agent.Command[0], "/"):
		agent.Command[0] = f.absPath(command, agent.Command[0])
	}
}

// isProgramName allows a path to have spaces, but no word that looks like a flag.
func isProgramName(word string) bool {
	return !strings.Contains(" "+word, " -") && (len(strings.Fields(word)) == 1 || strings.Contains(word, "/"))
}

// Agent returns a configured agent, or else the preset that has the name.
func (c *Config) Agent(name string) (Agent, error) {
	if agent, ok := c.Agents[name]; ok {
		return agent, nil
	}
	if slices.Contains(preset.Names(), name) {
		return Agent{Preset: name}, nil
	}
	known := append(c.agentNames(), BuiltInAgent)
	fix := "choose one of " + strings.Join(known, ", ") + ", or have the operator add it under [agents] in config.toml"
	if near, ok := suggest.Nearest(name, known); ok {
		fix = "did you mean " + near + "?"
	}
	return Agent{}, fmt.Errorf("there is no agent %.80q: %s", name, fix)
}

func (c *Config) agentNames() []string {
	names := slices.AppendSeq(preset.Names(), maps.Keys(c.Agents))
	slices.Sort(names)
	return slices.Compact(names)
}

// UsableAgents names the configured agents, and the presets whose programs this host has.
func (c *Config) UsableAgents() []string {
	return slices.DeleteFunc(c.agentNames(), func(name string) bool {
		_, configured := c.Agents[name]
		install, err := c.Installation(name, c.Mode().Remote())
		return !configured && (err != nil || install.HostPath == "")
	})
}

// Installation is how a sandbox comes to run an agent.
type Installation struct {
	assignment.Program        // with nothing yet of any one piece of work
	HostPath           string // of the host's copy, if that is given
	Mounts             []sandbox.Mount
}

// Installation looks for an agent's program now, since such programs update themselves. A sandbox
// that is remote cannot be given the host's copy.
func (c *Config) Installation(name string, remote bool) (in Installation, err error) {
	agent, err := c.Agent(name)
	if err == nil && agent.Preset != "" {
		in.Preset, err = preset.Load(agent.Preset)
	}
	if err != nil {
		return in, err
	}
	in.Name, in.Settings = name, agent.Env
	command := agent.Command
	if len(command) == 0 {
		command = []string{in.Preset.Program}
	}
	in.Commands = [][]string{command}

	host, err := hostprogram.Program{}, errors.New("a remote sandbox cannot see this host's programs")
	if !remote {
		host, err = c.findOnHost(command[0], agent.Preset == "")
	}
	in.Missing = fmt.Sprintf("%s is not in the sandbox's image", command[0])
	if err != nil {
		in.Missing += fmt.Sprintf(", and %v. %s", err, in.remedy(remote))
		return in, nil
	}
	in.HostPath, in.Mounts = host.Path, host.Mounts
	in.Missing += fmt.Sprintf(", and that image cannot run %s: use one with host = true, or install it there", host.Path)
	// Any other command may be the image's own sh or python3.
	at := 1
	if agent.Preset != "" && (agent.Image == "" || filepath.IsAbs(command[0])) {
		at = 0
	}
	for i, start := range host.Commands {
		in.Commands = slices.Insert(in.Commands, at+i, slices.Concat(start, command[1:]))
	}
	return in, nil
}

func (in Installation) remedy(remote bool) string {
	where := fmt.Sprintf("give the real program's path as %s", key("agents").child(in.Name).child("command"))
	switch {
	case in.Install == "":
		return "Install it, or " + where
	case remote:
		return "Install it in the image, with: " + in.Install
	}
	return "Install it with `" + in.Install + "`, or " + where
}

// findOnHost takes a lone script only if it may be the agent itself, and was named by its path.
func (c *Config) findOnHost(name string, mayBeScript bool) (hostprogram.Program, error) {
	found, err := c.Programs.Find(name)
	if errors.Is(err, hostprogram.ErrScript) && mayBeScript && filepath.IsAbs(name) {
		found, err = hostprogram.Script(name), nil
	}
	if err != nil {
		return found, err
	}
	for _, mount := range found.Mounts {
		if fault := c.exposedSecret(mount.Source); fault != "" {
			return found, fmt.Errorf("this host's copy needs %s, which %s", mount.Source, fault)
		}
		if slices.ContainsFunc(ownTargets, func(own string) bool { return isUnder(mount.Target, own) }) {
			return found, fmt.Errorf("this host's copy is in %s, where a sandbox has files of its own", mount.Target)
		}
	}
	return found, nil
}
