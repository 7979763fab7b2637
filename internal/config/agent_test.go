package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"navrad/internal/config/preset"
)

func TestABadAgentIsRefusedWithTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"[agents.a]":                                         "needs a command, or a preset: one of claude-code, codex",
		"[agents.a]\npreset = 'claude'":                      "is not one of claude-code",
		"[agents.a]\ncommand = ['aider --yes']":              "each word apart",
		"[agents.a]\ncommand = ['']":                         "not a program",
		"[agents.codex]\ncommand = ['--model', 'x']":         "not a program",
		"[agents.a]\ncommand = ['/bin/aider --yes']":         "not a program",
		"[agents.codex]\nenv = {OPENAI_API_KEY = 'hunter2'}": "would put a key in the sandbox",
		"[agents.codex]\nimage = 'go'":                       "there is no [images.go] section",
		"[agents.codex]\nenv = {NAVRA_MCP_URL = 'x'}":        "navrad's own",
		"[agents.navra-agent]\ncommand = ['something']":      "may not be navra-agent",
	} {
		refused(t, text, want)
	}
}

func TestAnAgentsProgramIsLookedForInOrder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"bin/codex": "", "bin/sh": "", "state/hidden": "", "bin/opencode": "#!/bin/sh"} {
		if err := os.Chmod(write(t, dir+"/"+name, text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cfg := must(Parse([]byte(`server.state_dir = "state"
images.node = {}
agents.installed = {preset = "codex", image = "node"}
agents.tuned = {preset = "Codex", command = ["./bin/codex", "--own"], image = "node"}
agents.script = {command = ["sh", "-c", "x"]}
agents.own = {command = ["bin/opencode"]}
agents.wrapped = {preset = "opencode", command = ["bin/opencode"]}
agents.hidden = {command = ["state/hidden"]}`), dir, env{"PATH": dir + "/bin", "HOME": dir}.get))(t)

	for name, want := range map[string]string{
		"codex":     "[[/run/navra-program/codex] [codex]] 1",
		"installed": "[[codex] [/run/navra-program/codex]] 1",
		"tuned":     "[[/run/navra-program/codex --own] [" + dir + "/bin/codex --own]] 1",
		"script":    "[[sh -c x] [/run/navra-program/sh -c x]] 1",
		"hidden":    "[[" + dir + "/state/hidden]] 0",
		"own":       "[[" + dir + "/bin/opencode] [/run/navra-program/opencode]] 1",
		"wrapped":   "[[" + dir + "/bin/opencode]] 0",
		"opencode":  "[[opencode]] 0",
	} {
		in := must(cfg.Installation(name, false))(t)
		equal(t, name, fmt.Sprint(in.Commands, len(in.Mounts)), want)
	}
	remote := must(cfg.Installation("codex", true))(t)
	equal(t, "a remote sandbox", fmt.Sprint(remote.Commands, remote.Mounts), "[[codex]] []")
	equal(t, "its advice", strings.HasSuffix(remote.Missing, "in the image, with: npm install -g @openai/codex"), true)
	equal(t, "usable", cfg.UsableAgents(), []string{"codex", "hidden", "installed", "own", "script", "tuned", "wrapped"})
}

func TestTheManualSaysHowToInstallEachPreset(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/agents.md"))(t))
	for _, name := range preset.Names() {
		row := fmt.Sprintf("| `%s` | `%s`", name, must(preset.Load(name))(t).Install)
		equal(t, row, strings.Contains(manual, row), true)
	}
}
