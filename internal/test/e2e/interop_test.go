package e2e

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"navrad/internal/gateway/tools"
)

const clients = "../../../scripts/clients/"

// outside returns a maker of commands for node or python, with the packages of scripts/clients.
func outside(t *testing.T) func(program string, args ...string) *exec.Cmd {
	t.Helper()
	if os.Getenv("NAVRA_TEST_CLIENTS") == "" {
		t.Skip("make test-interop and make test-dashboard run this")
	}
	installed := run(t, exec.Command(clients+"install"))
	if installed.code != 0 {
		t.Fatal(installed.stderr)
	}
	return func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(strings.TrimSpace(installed.stdout), program), args...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
		return cmd
	}
}

func TestInteropTheOfficialSDKsRunATeam(t *testing.T) {
	t.Parallel()
	command := outside(t)
	r := start(t, setup{image: "navra-agent", rest: script(t, reviewer).as("scripted")})
	token := r.lead().token
	// Over stdio they start what navrad connect tells a client to.
	entry := parse(r.navrad("connect", "cursor").stdout).at("mcpServers", "navrad")
	stdio := []string{entry.at("command").String()}
	for _, arg := range entry.at("args").items() {
		stdio = append(stdio, arg.String())
	}
	stdio = append(stdio, "--workspace", r.dir+"/work")
	for program, lead := range map[string]string{"python": "lead.py", "node": "lead.js"} {
		for transport, target := range map[string][]string{"http": {r.url() + "/mcp"}, "stdio": stdio} {
			for mode, version := range map[string]string{"auto": "2026-07-28", "legacy": "2025-11-25"} {
				t.Run(fmt.Sprint(program, "/", transport, "/", version), func(t *testing.T) {
					cmd := command(program, append([]string{clients + lead, mode}, target...)...)
					cmd.Env = append(cmd.Env, "NAVRA_TOKEN="+token)
					got := run(t, cmd)
					if got.code != 0 {
						t.Fatal(got.stderr)
					}
					told := parse(got.stdout)
					is(t, told.pick("version", "instructions"), version+" "+tools.Instructions)
					has(t, told.at("tools"), "team_create", "team_run")
					is(t, told.at("members").each("status"), "[done done]")
					has(t, told.at("members", 1, "output"), "hunter2")
					has(t, told.at("refusal"), "nobody", "security")
					is(t, told.at("shutdown").pick("members_removed", "tokens_used"), "[security quality] 440")
				})
			}
		}
	}
	is(t, r.podman.Leftovers(t), "[]")
}

func TestInteropTheConformanceScenariosPass(t *testing.T) {
	t.Parallel()
	command := outside(t)
	conformance := func(args ...string) outcome {
		return run(t, command("node", append([]string{clients + "node_modules/.bin/conformance"}, args...)...))
	}
	r := start(t, setup{})
	// The suite cannot send a token, so this adds one and passes all else on as it is.
	daemon, err := url.Parse(r.url())
	must(t, err)
	token := r.lead().token
	proxy := httptest.NewServer(&httputil.ReverseProxy{Transport: web.Transport,
		Rewrite: func(req *httputil.ProxyRequest) {
			req.SetURL(daemon)
			req.Out.Host = req.In.Host
			req.Out.Header.Set("Authorization", "Bearer "+token)
		}})
	defer proxy.Close()

	applies := []string{"server-initialize", "ping", "tools-list", "dns-rebinding-protection"}
	manual, ran := read(t, "../../../docs", "testing.md"), 0
	for _, match := range regexp.MustCompile(`(?m)^  - (\S+) `).FindAllStringSubmatch(conformance("list", "--server").stdout, -1) {
		scenario := match[1]
		family, _, _ := strings.Cut(strings.Replace(scenario, "tools-call", "tools_call", 1), "-")
		if !strings.Contains(manual, "`"+scenario+"`") &&
			!strings.Contains(manual, "`"+strings.ReplaceAll(family, "_", "-")+"-*`") {
			t.Errorf("docs/testing.md does not say whether %s applies", scenario)
		}
		if slices.Contains(applies, scenario) {
			got := conformance("server", "--url", proxy.URL+"/mcp", "--scenario", scenario)
			t.Log(got.stdout)
			if got.code != 0 || !regexp.MustCompile(`Passed: [1-9].* 0 failed, 0 warnings`).MatchString(got.stdout) {
				t.Errorf("%s failed: %s", scenario, got.stderr)
			}
			ran++
		}
	}
	is(t, ran, len(applies))
}
