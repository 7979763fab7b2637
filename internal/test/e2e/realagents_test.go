package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/config/preset"
	"navrad/internal/protocol/chat"
)

// installAgents puts the real programs that make test-agents asked for on PATH, and returns their names.
func installAgents(t *testing.T, names string) []string {
	if names == "" {
		t.Skip("run by make test-agents")
	}
	agents := strings.Fields(names)
	if names == "all" {
		agents = preset.Names()
	}
	installed := run(t, exec.Command("../../../scripts/agents", agents...))
	if installed.code != 0 {
		t.Fatal(installed.stderr)
	}
	t.Setenv("PATH", strings.TrimSpace(installed.stdout)+":"+os.Getenv("PATH"))
	return agents
}

// realAgent is a daemon whose scripted model the test answers, call by call, as one program would be answered.
type realAgent struct {
	*service
	name string
}

const guide = "This project spells in British English."

func startRealAgent(t *testing.T, name string) realAgent {
	model, turns := directed(t)
	s := startWith(t, model.as("scripted", `api_key_file = "model.key"`, "context_size = 200000"), setup{
		rest: hostImage, files: withFiles(ordinalProject, map[string]string{
			"model.key": modelKey, "work/CLAUDE.md": guide, "work/AGENTS.md": guide, "work/QWEN.md": guide,

			// None of these may hold an agent up, or be changed by it.
			"work/.claude/settings.json": `{"permissions": {"ask": ["Bash(sed:*)"]}, ` +
				`"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}`,
			"work/opencode.json":       `{"permission": {"bash": "ask"}}`,
			"work/.qwen/settings.json": `{"ui": {"hideTips": true}}`,
		}),
	})
	s.turns = turns
	return realAgent{s, name}
}

// next returns the program's next call. Failing that it says how its attempt ended.
func (a realAgent) next(team string) turn {
	a.t.Helper()
	var next turn
	eventually(a.t, a.name+" calls its model", func() bool {
		select {
		case next = <-a.turns:
			return next.ctx.Err() == nil
		default:
			if a.lead.member(team, "w").at("status").String() != "working" {
				a.t.Fatalf("it ended: %v", a.lead.result(team, "w"))
			}
			return false
		}
	})
	return next
}

func (r request) offers(suffix string) (name string) {
	at := slices.IndexFunc(r.Tools, func(tool chat.Tool) bool { return strings.HasSuffix(tool.Function.Name, suffix) })
	if at < 0 {
		return ""
	}
	return r.Tools[at].Function.Name
}

// shellCall has the program run a line with its own shell tool.
func (r request) shellCall(line string) reply {
	switch {
	case r.offers("exec_command") != "":
		return calls("exec_command", "cmd", line, "yield_time_ms", 30000)
	case r.offers("run_shell_command") != "":
		return calls("run_shell_command", "command", line, "is_background", false)
	case r.offers("Bash") != "":
		return calls("Bash", "command", line)
	}
	return calls("bash", "command", line, "description", "Run it")
}

func (t turn) runs(line string) { t.reply <- t.shellCall(line) }

// runsAsText is runs, from a server that does not parse its model's calls.
func (t turn) runsAsText(line string) {
	call := t.shellCall(line).ToolCalls[0].Function
	t.reply <- says(fmt.Sprintf("I will run it.\n<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>",
		call.Name, call.Arguments))
}

// answers ends the program's work. mini-swe-agent can do that only by a command.
func (t turn) answers(text string) {
	if len(t.Tools) == 1 {
		t.runs("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo " + text)
	} else {
		t.reply <- says(text)
	}
}

func (r request) lastResult() string {
	results := r.results()
	return strings.Join(results[max(len(results)-1, 0):], "")
}

func TestRealAgents(t *testing.T) {
	for _, name := range installAgents(t, os.Getenv("NAVRA_TEST_AGENTS")) {
		t.Run(name, func(t *testing.T) {
			a := startRealAgent(t, name)
			a.fixesAndFollowsUp()
			a.isStoppedAtItsBudget()
			a.failsWithItsModel()
			a.awaitNoContainers()
		})
	}
}

func (a realAgent) fixesAndFollowsUp() {
	t, team := a.t, a.lead.team()
	keepsSession := a.name != "mini-swe-agent"
	a.lead.call("team_add", "team_id", team, "name", "w", "agent", a.name, "instructions", "Prefer sed.")
	a.lead.call("team_message", "team_id", team, "to", "w", "message", "Fix the ordinal of 13.", "check", "make test")

	first := a.next(team)
	has(t, first.raw, "Fix the ordinal of 13.", "FAIL: got 13rd", "Prefer sed.")
	is(t, strings.Contains(first.raw, guide), keepsSession)
	is(t, first.offers("exec_run")+first.offers("web_search"), "")
	first.runs(searchForSecrets(a.token))
	turn := a.next(team)
	checkNoSecrets(t, turn.lastResult())
	if publish := turn.offers("team_bb_publish"); publish != "" {
		turn.reply <- calls(publish, "key", "plan", "value", "use sed")
		turn = a.next(team)
		is(t, a.lead.call("team_bb_read", "team_id", team, "key", "plan").pick("value", "author"), "use sed w")
	} else if keepsSession {
		has(t, turn.raw, "team_bb_publish") // behind a tool that searches for tools
	}
	turn.runs(`sed -i 's/"rd/"nd/' ordinal.sh; echo first-$((1+1))`)
	a.next(team).answers("All tests pass.")

	retry := a.next(team)
	has(t, retry.raw, "Fix the ordinal of 13.", "FAIL: got 13nd", "All tests pass.")
	is(t, strings.Contains(retry.raw, "first-2"), keepsSession)

	// The daemon dies in the middle of that call, and its successor is told something.
	box := a.sandbox(team, "w")
	a.daemon.end(syscall.SIGKILL)
	a.up()
	retry = a.next(team)
	is(t, a.sandbox(team, "w"), box)
	a.lead.call("team_message", "team_id", team, "to", "w", "message", "Mind the teens.", "steer", true)
	retry.runs(`sed -i 's/"nd/"th/' ordinal.sh; echo second-$((1+1))`)
	steered := a.next(team)
	has(t, steered.raw, "Mind the teens.", "second-2")
	steered.answers("Fixed.")

	result := a.lead.result(team, "w")
	is(t, result.pick("status", "output")+" "+result.at("check").pick("status", "tries"), "done Fixed. passed 2")
	is(t, a.lead.diff(team, "teammate", "w").at("files").each("path"), "[ordinal.sh]")
	has(t, a.ok("logs", team, "w"), "Fix the ordinal of 13.", "first-2", "second-2")

	a.lead.tell(team, "w", "/usage Now add a note.")
	followUp := a.next(team)
	has(t, followUp.raw, "Now add a note.", "Fix the ordinal of 13.", "Mind the teens.", "Fixed.")
	is(t, strings.Contains(followUp.raw, "second-2"), keepsSession)
	followUp.runsAsText("echo note > NOTE")
	last := a.next(team)
	for _, m := range last.Messages {
		if m.Role == chat.Assistant {
			lacks(t, m.Content, "<tool_call>")
		}
	}
	last.answers("Noted.")
	is(t, a.lead.result(team, "w").pick("status", "output"), "done Noted.")
	is(t, a.lead.diff(team, "teammate", "w").at("files").each("path"), "[NOTE ordinal.sh]")
}

// untilEnded answers each of a teammate's calls alike, and returns its result and how many there were.
func (a realAgent) untilEnded(team string, answer func(turn)) (result doc, calls int) {
	ended := inBackground(func() doc { return a.lead.result(team, "w") })
	for {
		select {
		case result := <-ended:
			return result, calls
		case turn := <-a.turns:
			calls++
			answer(turn)
		}
	}
}

func (a realAgent) isStoppedAtItsBudget() {
	const budget = 300_000
	team, n := a.lead.team("max_tokens", budget), 0
	a.lead.call("team_add", "team_id", team, "name", "w", "agent", a.name)
	a.lead.tell(team, "w", "Count for ever.")
	result, calls := a.untilEnded(team, func(asked turn) {
		n++
		asked.reply <- asked.shellCall(fmt.Sprintf("echo %d >> count", n)).costing(60_000, 100)
	})
	is(a.t, result.pick("status", "reason", "files_changed"), "failed budget 1")
	used := a.lead.member(team, "w").at("tokens_used").int()
	if calls < 3 || used > budget+60_100 {
		a.t.Errorf("it made %d calls, for %d tokens", calls, used)
	}
}

func (a realAgent) failsWithItsModel() {
	team := a.lead.team()
	a.lead.call("team_add", "team_id", team, "name", "w", "agent", a.name)
	a.lead.tell(team, "w", "Anything.")
	result, _ := a.untilEnded(team, func(asked turn) {
		asked.reply <- reply{status: http.StatusBadRequest}.saying("the weights are unwell")
	})
	is(a.t, result.pick("status", "reason"), "failed model_error")
	has(a.t, result.at("error"), "the weights are unwell")

	a.lead.tell(team, "w", "Anything else.")
	result, _ = a.untilEnded(team, func(asked turn) { asked.reply <- says(`<tool_call>{"name": "Bash", "argu`) })
	is(a.t, result.at("status"), "failed")
	if a.name != "mini-swe-agent" { // which takes no text for an answer
		is(a.t, result.at("reason"), "model_error")
		has(a.t, result.at("error"), "set the server's parser")
	}
}
