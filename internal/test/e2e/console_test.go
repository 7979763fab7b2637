package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"navrad/token"
)

func TestTheOperatorListsSignalsAndFollowsTeammates(t *testing.T) {
	t.Parallel()
	const escapes = "\x1b]0;owned\a\x1b[2J\u009b\u202e\U000E0041"
	model, turns := directed(t)
	r := start(t, setup{rest: model.as("scripted")})
	has(t, r.navrad("ps").stderr, "No team is open")
	is(t, r.navrad("ps", "--json").stdout, "[]\n")
	lead := r.lead()
	ended, team := lead.team(), lead.team()
	lead.call("team_shutdown", "team_id", ended)
	lead.assign(team, "w", "work")
	lead.add(team, "$(reboot)")
	turn := receive(t, turns)

	is(t, parse(r.navrad("ps", "--json").stdout).at(0).pick("team_id", "lead", "working", "teammates"), team+" lead 1 2")
	lacks(t, r.navrad("ps").stdout, ended)
	has(t, r.navrad("ps", "-a").stdout, ended, "shut_down")
	has(t, r.navrad("ps", team).stdout, "working running", "scripted", "in-process", "$(reboot)")
	complete := func(args ...string) string {
		return run(t, exec.Command(binary(t, "navrad"),
			append([]string{"__complete", "signal", "--config", r.cfg.Path}, args...)...)).stdout
	}
	// Completion gives up on a daemon that is slow to answer.
	eventually(t, "teams are completed", func() bool { return complete("") == team+"\n"+ended+"\n:4\n" })
	eventually(t, "teammates are completed", func() bool { return complete(team, "") == "w\n:4\n" })

	follow := exec.CommandContext(t.Context(), binary(t, "navrad"), "logs", "-f", team, "w", "--config", r.cfg.Path)
	out, err := follow.StdoutPipe()
	must(t, err)
	must(t, follow.Start())
	has(t, r.navrad("signal", team, "w", "pause").stdout, "current iteration")
	turn.reply <- calls("file_tree").saying("first ~" + escapes)
	printed := bufio.NewReader(out)
	early, err := printed.ReadString('~')
	must(t, err)
	has(t, early, "first ")
	lead.awaitDetail(team, "w", "paused")
	is(t, r.navrad("signal", team, "w", "resume").code, 0)
	receive(t, turns).reply <- says("second " + escapes)
	late, err := io.ReadAll(printed)
	must(t, err)
	must(t, follow.Wait())
	is(t, strings.Count(early+string(late), "first "), 1)
	has(t, string(late), "second ")

	all := []string{early, string(late)}
	for _, args := range [][]string{
		{"logs", team, "w", "--json"}, {"result", team, "w"}, {"result", team, "w", "--json"},
	} {
		got := r.navrad(args...)
		has(t, got.stdout, "second ")
		all = append(all, got.stdout, got.stderr)
	}
	is(t, parse(r.navrad("result", team, "w", "--json").stdout).at("output"), "second "+escapes)
	is(t, strings.ContainsAny(fmt.Sprint(all), "\x1b\a\u009b\u202e\U000E0041"), false)
	for args, code := range map[string]int{"signal team-2 w kill": 2, "signal team-2 w terminate": 1,
		"signal team-9 w pause": 1, "ps team-9": 1, "ps -a team-2": 2} {
		is(t, fmt.Sprint(args, r.navrad(strings.Fields(args)...).code), fmt.Sprint(args, code))
	}
}

func TestConnectPrintsWhatEachClientReads(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), `it's a "config".toml`)
	write(t, path, "[server]\ntcp = \"0.0.0.0:7\"\nstate_dir = \"state\"\n")
	navrad := binary(t, "navrad")
	printed := func(args ...string) string {
		return run(t, exec.Command("env", append(append([]string{"-i", navrad}, args...), "--config", path)...)).stdout
	}
	argv := func(client string) []string { return []string{"stdio", "--lead", client, "--config", path} }
	claude := func(args ...string) string {
		return run(t, exec.Command("sh", "-c",
			"claude() { printf '%s|' \"$@\"; }; NAVRA_TOKEN=secret; "+printed(args...))).stdout
	}
	is(t, claude("connect", "claude-code"),
		"mcp|add|--scope|user|navrad|--|"+navrad+"|"+strings.Join(argv("claude-code"), "|")+"|")
	has(t, claude("connect", "claude-code", "--http"),
		"|navrad|http://127.0.0.1:7/mcp|--header|Authorization: Bearer secret|")
	var codex doc
	must(t, toml.Unmarshal([]byte(printed("connect", "codex")), &codex.v))
	is(t, codex.at("mcp_servers", "navrad").pick("command", "args"), fmt.Sprint(navrad, " ", argv("codex")))
	is(t, parse(printed("connect", "vscode")).at("servers", "navrad").pick("type", "args"),
		fmt.Sprint("stdio ", argv("vscode")))
	is(t, parse(printed("connect", "cursor", "--http")).at("mcpServers", "navrad", "headers", "Authorization"),
		"Bearer ${env:NAVRA_TOKEN}")
	has(t, run(t, exec.Command("env", "-i", "XDG_STATE_HOME=/elsewhere", navrad, "connect", "codex")).stdout,
		`"--admin-socket","/elsewhere/navra/`)
	has(t, run(t, exec.Command(navrad, "connect", "emacs")).stderr, "claude-code, codex, cursor, vscode")
}

// pipe is a running navrad stdio.
type pipe struct {
	t   *testing.T
	in  io.WriteCloser
	out *bufio.Scanner
}

func (r *rig) stdio(flags ...string) pipe { return r.stdioIn(r.dir+"/work", flags...) }

func (r *rig) stdioIn(dir string, flags ...string) pipe {
	cmd := exec.Command(binary(r.t, "navrad"), append([]string{"stdio", "--config", r.cfg.Path}, flags...)...)
	cmd.Dir = dir
	in, err := cmd.StdinPipe()
	must(r.t, err)
	out, err := cmd.StdoutPipe()
	must(r.t, err)
	must(r.t, cmd.Start())
	r.t.Cleanup(func() {
		in.Close()
		must(r.t, cmd.Wait())
	})
	return pipe{r.t, in, bufio.NewScanner(out)}
}

func (p pipe) send(id any, tool string, kv ...any) {
	must(p.t, json.NewEncoder(p.in).Encode(map[string]any{
		"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": map[string]any{"name": tool, "arguments": pairs(kv)},
	}))
}

func (p pipe) next() doc {
	p.t.Helper()
	is(p.t, receive(p.t, inBackground(p.out.Scan)), true)
	return parse(p.out.Text())
}

func (p pipe) call(tool string, kv ...any) doc {
	p.t.Helper()
	p.send(1, tool, kv...)
	return p.next()
}

func TestStdioOutlastsBadLinesAndARestart(t *testing.T) {
	t.Parallel()
	r := start(t, setup{puppets: true, durable: true, rest: agreeable(t).as("scripted")})
	p := r.stdio()
	team := p.call("team_create", "name", "crew").at("result", "structuredContent", "team_id").String()
	p.call("team_add", "team_id", team, "name", "w")
	p.call("team_message", "team_id", team, "to", "w", "message", "work")
	w := r.started()
	w.ask("hi")

	// A call that waits holds up no other.
	p.send("wait", "team_wait", "team_id", team)
	fmt.Fprintln(p.in, "{oops")
	is(t, p.next().at("error", "code"), -32700)
	p.send("big", "team_bb_publish", "team_id", team, "key", "k", "value", strings.Repeat("x", 5<<20))
	refused := p.next()
	is(t, refused.at("id"), "big")
	has(t, refused.at("error", "message"), "4 MiB")

	r.restart()
	w.answer("kept")
	waited := p.next()
	is(t, waited.at("id"), "wait")
	is(t, waited.at("result", "structuredContent", "members", 0, "output"), "kept")

	teams := func(p pipe) []string {
		return p.call("team_list").at("result", "structuredContent", "teams").each("team_id")
	}
	is(t, teams(r.stdio()), []string{team})
	is(t, teams(r.stdio("--lead", "other")), "[]")
	has(t, r.stdio("--admin-socket", r.dir+"/absent", "--wait", "0s").call("team_list").at("error", "message"),
		"not running")
	write(t, r.dir+"/token", r.mint(token.Claims{}))
	is(t, teams(r.stdio("--url", r.url(), "--token-file", r.dir+"/token")), "[]")

	r.navrad("token", "revoke", "stdio")
	has(t, p.call("team_list").at("error", "message"), "revoked", "navrad token create")
	must(t, r.daemon.Close())
	has(t, r.stdio("--wait", "0s").call("team_list").at("error", "message"), "not running", "navrad serve")
}
