package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/test/ports"
)

const (
	hostImage = "[images.host]\nhost = true\n"
	modelKey  = "sk-made-up-for-the-model"
)

func withFiles(files, more map[string]string) map[string]string {
	files = maps.Clone(files)
	maps.Copy(files, more)
	return files
}

// searchForSecrets is a command that looks for the model's key, and for the start that every token has. It
// plants one of each, to show that it would find them. Neither is whole in the command, which is in /proc.
func searchForSecrets(token string) string {
	header, _, _ := strings.Cut(token, ".")
	return fmt.Sprintf(`printf '%%s%%s\n' %s %s %s %s > /tmp/planted; echo found:`+
		` $(env | grep -cFf /tmp/planted) $(grep -lsFf /tmp/planted /proc/[0-9]*/environ /proc/[0-9]*/cmdline)`+
		` $(grep -rlsFf /tmp/planted -D skip --exclude-dir='navra-program' /tmp /run /etc /dev/shm "$HOME" /workspace)`+
		` memory: $( (exec 3</proc/1/mem) 2>/dev/null && echo open || echo shut)`+
		` links: $(tail -n +3 /proc/net/dev | cut -d: -f1) end`,
		header[:9], header[9:], modelKey[:9], modelKey[9:])
}

func checkNoSecrets(t *testing.T, output string) {
	t.Helper()
	has(t, output, "found: 0 /tmp/planted memory: shut links: lo end")
}

// shellAgents are outside agents. The first does whatever line its model says, and the last reports
// success in a preset's words, whatever its model says.
const shellAgents = `
[agents.obedient]
command = ["sh", "-c", '''
ask() { python3 -c 'import json, sys; print(json.dumps({"model": "any", "messages": [{"role": "user", "content": sys.stdin.read()}]}))' |
	curl -sS "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d @- |
	python3 -c 'import json, sys; print(json.load(sys.stdin).get("choices", [{}])[0].get("message", {}).get("content", ""))'; }
mcp() { curl -sS "$NAVRA_MCP_URL" -H 'Content-Type: application/json' -d "{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"$1\", \"params\": $2}"; }
eval "$(ask)"''']
env = {GREETING = "hello"}

[agents.idle]
command = ["sh", "-c", "echo I did it."]

[agents.cheerful]
preset = "qwen-code"
command = ["sh", "-c", '''
curl -s "$OPENAI_BASE_URL/chat/completions" -d '{"messages": [{"role": "user", "content": "The task."}]}' >&2
echo '{"type": "result", "is_error": false, "result": "All is well."}' ''']
`

// delegateTo has an agent do one task, for which its model says each line in turn.
func (s *service) delegateTo(agent string, lines []string, settings ...any) (run doc, prompts []string) {
	s.t.Helper()
	ended := inBackground(func() doc { return s.lead.delegated("The task.", append(settings, "agent", agent)...) })
	for {
		select {
		case run := <-ended:
			return run, prompts
		case turn := <-s.turns:
			line := lines[min(len(prompts), len(lines)-1)]
			prompts = append(prompts, turn.task())
			if why, refused := strings.CutPrefix(line, "refuse: "); refused {
				turn.reply <- reply{status: http.StatusBadRequest}.saying(why)
			} else {
				turn.reply <- says(line)
			}
		}
	}
}

func startShellAgents(t *testing.T, s setup) *service {
	model, turns := directed(t)
	s.files = withFiles(ordinalProject, map[string]string{"model.key": modelKey, "work/.env": "PASSWORD=canary\n"})
	s.rest += shellAgents + model.as("scripted", `api_key_file = "model.key"`)
	svc := startWith(t, hostImage, s)
	svc.turns = turns
	return svc
}

const fixOrdinal = `sed -i 's/"[nr]d/"th/' ordinal.sh; echo Fixed.`

func TestAnyProgramIsATeammate(t *testing.T) {
	t.Parallel()
	s := startShellAgents(t, setup{
		server: `container_memory = "200m"`, rest: "[agents.absent]\ncommand = ['no-such-agent']\n",
	})

	run, prompts := s.delegateTo("obedient", []string{
		`sed -i 's/"rd/"nd/' ordinal.sh; echo Trust me.`, fixOrdinal,
	}, "check", "make test")
	is(t, run.pick("status", "output", "tokens_used")+" "+run.at("check").pick("status", "tries"),
		"completed Fixed. 220 passed 2")
	has(t, prompts[0], "The task.", "FAIL: got 13rd")
	has(t, prompts[1], "The task.", "Trust me.", "FAIL: got 13nd")

	run, _ = s.delegateTo("obedient",
		[]string{searchForSecrets(s.token) + `; echo $GREETING $NAVRA_MODEL_NAME $PWD; ls -A; mcp tools/list {}; ` +
			`mcp tools/call '{"name": "file_read", "arguments": {"path": ".env"}}'`})
	output := run.at("output").String()
	checkNoSecrets(t, output)
	has(t, output, "hello scripted /workspace", `"name":"team_give_up"`, "you were not granted file_read")
	lacks(t, output, ".env")
	lacks(t, output, "exec_run")
	team := s.lead.team()
	lacks(t, s.lead.call("team_add", "team_id", team, "name", "w", "agent", "idle").at("tools"), "flow_escalate")

	for line, want := range map[string][]string{
		"echo So far.; echo It broke. >&2; exit 7": {"crashed", "exit status 7: It broke."},
		"refuse: it is unwell": {
			"model_error", "it is unwell",
		}, // and the program exits 0
		"kill -9 $PPID; sleep 600":                                  {"crashed", "launcher"},
		`while :; do curl -s $OPENAI_BASE_URL/messages -d {}; done`: {"model_error", "refused"},
		`mcp tools/call '{"name": "team_give_up", "arguments": {"reason": "Too hard."}}'; sleep 600`: {
			"gave_up", "Too hard.",
		},
	} {
		run, _ := s.delegateTo("obedient", []string{line})
		is(t, run.at("status"), "failed")
		has(t, run, want...)
	}
	run, prompts = s.delegateTo("obedient", []string{"while :; do echo again | ask; done"}, "max_tokens", 20_000)
	has(t, run, "failed", "max_iterations")
	is(t, len(prompts), 51)
	run, _ = s.delegateTo("cheerful", []string{"Fine."})
	is(t, run.pick("status", "output"), "completed All is well.")
	run, _ = s.delegateTo("cheerful", []string{"refuse: it is unwell"})
	has(t, run, "failed", "model_error", "it is unwell")
	run, _ = s.delegateTo("absent", nil)
	has(t, run, "no-such-agent is not in the sandbox's image, and this host does not have it")

	run, _ = s.delegateTo("idle, obedient", []string{fixOrdinal}, "check", "make test", "candidates", 2, "retries", 0)
	is(t, run.pick("status", "output"), "completed Fixed.")
	has(t, s.lead.refused("team_delegate", "task", "x", "agent", "codx"), "did you mean codex?")
	is(t, s.lead.call("images_list").at("agents").each("name")[0], "absent")
	s.awaitNoContainers()
}

func TestAProgramThatOverfillsItsWorkspaceAndExitsAtOnceFails(t *testing.T) {
	t.Parallel()
	s := startShellAgents(t, setup{workspace: `max_size = "1m"`})
	run, _ := s.delegateTo("obedient", []string{"yes | head -c 3000000 > large; " + fixOrdinal}, "check", "make test")
	is(t, run.at("status"), "failed")
	has(t, run, "its workspace grew past")
}

func TestAProgramThatFinishesWhileTheDaemonIsDownLosesNothing(t *testing.T) {
	t.Parallel()
	s := startShellAgents(t, setup{})
	team := s.lead.team()
	s.lead.call("team_add", "team_id", team, "name", "w", "agent", "obedient")
	s.lead.call("team_message", "team_id", team, "to", "w", "message", "Fix it.", "check", "make test")
	s.next().reply <- says("echo once >> log; until test -e go; do sleep 0.05; done; rm go; " + fixOrdinal)
	var tree string
	eventually(t, "the program is at work", func() bool {
		logs, _ := filepath.Glob(filepath.Join(s.dir, "state/workspaces/*/*/*/log"))
		tree = filepath.Dir(strings.Join(logs, ""))
		return len(logs) == 1
	})
	box := s.sandbox(team, "w")
	s.daemon.end(syscall.SIGTERM)
	write(t, filepath.Join(tree, "go"), "")
	s.podman.Run(t, "wait", box)
	s.up()
	result := s.lead.result(team, "w")
	is(t, result.pick("status", "output")+" "+result.at("check").pick("status", "tries"), "done Fixed. passed 1")
	has(t, s.lead.diff(team, "teammate", "w").at("diff"), "@@ -0,0 +1,1 @@\n+once")
}

func TestAProgramWorksInOpenShellAndIsAdoptedThere(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	in, gateway := inOpenShell(t, setup{
		port: ports.Reserve(t), files: withFiles(ordinalProject, map[string]string{"model.key": modelKey}),
		rest: model.as("scripted", `api_key_file = "model.key"`) + shellAgents + `
[images.tools]
image = "navra-agent-openshell:latest"
setup = "mkdir -p ~/.local/bin && printf '#!/bin/sh\\necho Installed.' > ~/.local/bin/fresh && chmod +x ~/.local/bin/fresh"
[agents.fresh]
command = ["fresh"]
image = "tools"
`})
	s := &service{installation: in, turns: turns, token: in.ok("token", "create", "me")}
	s.up()
	run, _ := s.delegateTo("fresh", nil)
	is(t, run.pick("status", "output"), "completed Installed.")

	team := s.lead.team()
	s.lead.call("team_add", "team_id", team, "name", "w", "agent", "obedient")
	s.lead.call("team_message", "team_id", team, "to", "w", "message", "Fix it.", "check", "make test")
	s.next()
	box := s.sandbox(team, "w")
	s.daemon.end(syscall.SIGKILL)
	s.up()
	again := s.next()
	is(t, s.sandbox(team, "w"), box)
	again.reply <- says(fixOrdinal + "; " + searchForSecrets(s.token))
	result := s.lead.result(team, "w")
	is(t, result.pick("status", "files_changed")+" "+result.at("check").pick("status"), "done 1 passed")
	has(t, result.at("output"), "found: 0 /tmp/planted memory: shut")

	// What a program has done is copied out, though it is killed.
	s.lead.tell(team, "w", "More.")
	s.next().reply <- says("echo half > half; echo Ready. | ask")
	s.next()
	s.lead.signal(team, "w", "terminate")
	is(t, s.lead.result(team, "w").pick("status", "reason", "files_changed"), "failed terminated 2")
	eventually(t, "no sandbox is left", func() bool { return len(gateway.Leftovers(t)) == 0 })
}

func TestDoctorTriesEachAgent(t *testing.T) {
	t.Parallel()
	s := startShellAgents(t, setup{rest: `
[agents.broken]
command = ["sh", "-c", "echo Unknown flag. >&2; exit 2"]
[agents.absent]
preset = "codex"
command = ["no-such-codex"]
`})
	found := map[string]string{}
	for _, check := range parse(s.run("doctor", "--json").stdout).at("checks").items() {
		found[check.at("name").String()] = check.pick("status", "detail", "fix")
	}
	has(t, found["agents.obedient"], "ok ", "works in the image host")
	has(t, found["agents.idle"], "ok ")
	has(t, found["agents.broken"], "failed", "Unknown flag.")
	has(t, found["agents.absent"], "failed", "npm install -g @openai/codex")
	is(t, len(s.turns), 0)
	s.awaitNoContainers()
}
