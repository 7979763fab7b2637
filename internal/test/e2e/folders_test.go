package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"navrad/ifc"
	"navrad/internal/workspace/secrets/secrettest"
	"navrad/internal/workspace/treetest"
	"navrad/token"
)

const searcher = "members: [{name: w, locality: remote, force_tool_iterations: 0}]\nplan: [{id: x, task: Look}]\n"

// greps is a script that searches for "token", and answers with what it got.
func greps(req request) reply {
	if req.job() == "synthesis" {
		return says(req.task())
	}
	if results := req.results(); len(results) > 0 {
		return says(results[0])
	}
	return calls("file_grep", "pattern", "token")
}

// user is someone with a made-up home folder and a remote model, who runs navrad with no daemon.
type user struct {
	t    *testing.T
	home string
}

func newUser(t *testing.T, workspace string, files treetest.Files) user {
	home := files.Make(t)
	write(t, home+"/team.yaml", searcher)
	write(t, home+"/.config/navra/config.toml", fmt.Sprintf(
		"[server]\ncontainerized = false\n[models.cloud]\nbase_url = %q\nlocality = \"remote\"\n[workspace]\n%s",
		script(t, greps).url, workspace))
	return user{t, home}
}

func (u user) runIn(dir string, flags ...string) outcome {
	cmd := exec.Command(binary(u.t, "navrad"), append([]string{"run", "--team", u.home + "/team.yaml", "go"}, flags...)...)
	cmd.Dir, cmd.Env = filepath.Join(u.home, dir), []string{"HOME=" + u.home}
	return run(u.t, cmd)
}

func TestRunKeepsLabelsFromAnyFolderAndRefusesHome(t *testing.T) {
	t.Parallel()
	u := newUser(t, "[[workspace.labels]]\npaths = ['data/customers/**']\nconfidentiality = 'pii'\n", treetest.Files{
		".config/git/ignore": "*.mine\n", "src/shop/.git/HEAD": "", "src/shop/data/notes.mine": "token " + canary,
		"src/shop/data/customers/list": "token " + canary, "src/shop/data/readme": "token in plain sight",
	})
	for _, dir := range []string{"src", "src/shop", "src/shop/data"} {
		got := u.runIn(dir)
		has(t, got.stdout, "in plain sight")
		has(t, got.stderr, "Working in "+filepath.Join(u.home, dir)+".")
		lacks(t, got, canary)
	}
	got := u.runIn("src/shop/data/customers")
	has(t, got.stdout, "withheld")
	lacks(t, got, canary)

	for _, dir := range []string{"", ".."} {
		got := u.runIn(dir)
		is(t, got.code, 1)
		has(t, got.stderr, "home folder", "workspace.roots")
	}
	has(t, u.runIn("", "--workspace", "src/shop").stdout, "in plain sight")
}

func TestRunWorksInTheCurrentFolderOrNotAtAll(t *testing.T) {
	t.Parallel()
	files := treetest.Files{"a/f": "token of a", "b/f": "token of b", "c/f": "token of c"}
	u := newUser(t, `roots = ["~/a", "~/b"]`, files)
	is(t, parse(u.runIn("b", "--json").stdout).at("workspace"), u.home+"/b")
	got := u.runIn("c")
	is(t, []any{got.code, got.stdout}, "[1 ]")
	has(t, got.stderr, u.home+"/c", "not a folder in a workspace root", u.home+"/b")

	has(t, newUser(t, `roots = ["~"]`, files).runIn("").stdout, "token of c")
}

func TestStdioWorksInTheCurrentFolderOrNotAtAll(t *testing.T) {
	t.Parallel()
	r := start(t, setup{rest: agreeable(t).as("scripted"), files: map[string]string{"é 2/src/f": "second", "other/f": ""}})
	write(t, r.cfg.Path, strings.Replace(read(t, r.cfg.Path), `["work"]`, `["work", "é 2"]`, 1))
	_, err := r.daemon.Reload(t.Context())
	must(t, err)
	answer := func(p pipe, tool string, kv ...any) doc { return p.call(tool, kv...).at("result", "structuredContent") }

	second := r.stdioIn(r.dir + "/é 2")
	team := answer(second, "team_create", "name", "t")
	is(t, team.at("workspace"), r.dir+"/é 2")
	is(t, answer(second, "team_status", "team_id", team.at("team_id").String()).at("workspace"), r.dir+"/é 2")
	is(t, answer(second, "team_create", "name", "t", "workspace", "src").at("workspace"), r.dir+"/é 2/src")
	is(t, answer(second, "file_read", "path", "src/f").at("content"), "second")

	outside := r.stdioIn(r.dir + "/other")
	has(t, outside.call("team_create", "name", "t"), "isError", r.dir+"/other", "absolute path")
	has(t, outside.call("file_tree"), "isError")
	is(t, answer(outside, "team_create", "name", "t", "workspace", r.dir+"/work").at("workspace"), r.dir+"/work")
	is(t, answer(r.stdioIn("/", "--workspace", r.dir+"/é 2"), "team_create", "name", "t").at("workspace"), r.dir+"/é 2")
	is(t, r.lead().call("team_create", "name", "t").at("workspace"), r.dir+"/work")
}

func TestARemoteWritersCommandsSeeNoCredentialAndNothingIgnored(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	filler := strings.Repeat("nothing to see\n", 200_000)
	r := start(t, setup{image: "navra-agent", tools: true, workspace: `share = ["gen/api.go"]`,
		rest: model.as("cloud", `locality = "remote"`), files: map[string]string{
			"work/.gitignore": "local_settings.py\n*.sql\nnode_modules/\ngen/\n", "work/local_settings.py": canary,
			"work/dump.sql": canary,
			"work/.npmrc":   canary, "work/deploy.go": canary + " " + secrettest.GitHubToken(), "work/gen/other": canary,
			"work/long.log": canary + "\n" + filler + secrettest.GitHubToken(), "work/gen/api.go": "shared",
			"work/node_modules/m/i.js": "dependency",
		}})
	lead := r.lead()
	write(t, r.dir+"/work/notes", canary+" "+lead.token)
	lead.assign(lead.team(), "w", "work", "operations", coding, "image", "tools")
	s := &shell{t: t, turns: turns, next: receive(t, turns)}
	everything := s.sh("echo own > own.sql; : > .gitignore; head -c 100 .npmrc * */* */*/*")
	has(t, everything, "shared", "dependency", "own")
	lacks(t, everything, canary)

	s.sh("echo '*.sql' > .gitignore")
	s.next.reply <- calls("file_read", "path", "own.sql")
	results := receive(t, turns).results()
	has(t, results[len(results)-1], `"total_lines":1`, "Public")
}

// echoServer is an upstream server whose one tool answers with its arguments, as they were sent.
func echoServer(t *testing.T) (section string) {
	s := server.NewMCPServer("echo", "1")
	bounded := func(schema map[string]any) { schema["maximum"] = json.Number("9223372036854775807") }
	tool := mcp.NewTool("back",
		mcp.WithReadOnlyHintAnnotation(true), mcp.WithNumber("id", bounded), mcp.WithString("text"))
	s.AddTool(tool, func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText(string(req.Params.RawArguments)), nil
	})
	web := httptest.NewServer(server.NewStreamableHTTPServer(s, server.WithStateLess(true)))
	t.Cleanup(web.Close)
	return fmt.Sprintf("[[upstream]]\nname = \"echo\"\nurl = %q\n", web.URL+"/mcp")
}

func TestAnUpstreamResultWithACredentialIsSecret(t *testing.T) {
	t.Parallel()
	r := start(t, setup{
		puppets: true, rest: echoServer(t) + agreeable(t).as("home") + agreeable(t).as("cloud", `locality = "remote"`),
	})
	lead := r.leadWith(token.Claims{Clearance: ifc.Secret})
	lead.awaitTool("echo_back")
	team, key := lead.team(), secrettest.GitHubToken()
	remote := r.hire(lead, team, "remote", "tools", []string{"echo_back"}, "locality", "remote")
	has(t, remote.call("echo_back", "text", "plain"), "plain")
	refusal := remote.refused("echo_back", "text", key)
	has(t, refusal, "The call was made", "labelled Secret")
	lacks(t, refusal, key)

	local := r.hire(lead, team, "local", "tools", []string{"echo_back"}, "locality", "local")
	has(t, local.call("echo_back", "text", key), key)
	is(t, lead.member(team, "local").at("label", "confidentiality"), "Secret")
}

func TestAnUpstreamToolGetsEveryDigitOfANumber(t *testing.T) {
	t.Parallel()
	const id = json.Number("1234567890123456789")
	model := script(t, func(req request) reply {
		if results := req.results(); len(results) > 0 {
			offered, _ := json.Marshal(req.Tools)
			return says(results[0] + string(offered))
		}
		return calls("echo_back", "id", id)
	})
	lead := start(t, setup{rest: echoServer(t) + model.as("scripted")}).lead()
	lead.awaitTool("echo_back")
	team := lead.team()
	lead.assign(team, "w", "go", "tools", []string{"echo_back"})
	has(t, lead.result(team, "w").at("output"), id.String(), `"maximum":9223372036854775807`)
}
