package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/protocol/chat"
	"navrad/internal/test/podmantest"
	"navrad/internal/test/ports"
	"navrad/internal/workspace/treetest"
	"navrad/supervisor/budget"
)

// serveRealModel starts a real server with a small model, and returns its address.
func serveRealModel(t *testing.T, server, readyPath string) string {
	if os.Getenv("NAVRA_TEST_MODEL") == "" {
		t.Skip("run by make test-model")
	}
	port := fmt.Sprint(ports.Reserve(t))
	addr := "127.0.0.1:" + port

	var log strings.Builder
	cmd := exec.Command("../../../scripts/model-server", server, port)
	cmd.Stdout, cmd.Stderr = &log, &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if _ = cmd.Wait(); t.Failed() {
			t.Log(log.String()[max(log.Len()-4000, 0):])
		}
	})
	eventually(t, server+" is ready", func() bool {
		resp, err := web.Get("http://" + addr + readyPath)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return addr
}

func TestRealModelOnLlamaCpp(t *testing.T) {
	addr := serveRealModel(t, "llama", "/health")
	models := fmt.Sprintf("[models.granite]\nbase_url = \"http://%s/v1\"\nparallel = 1\nmax_reply_tokens = 250\n", addr)
	t.Run("test", func(t *testing.T) { is(t, tryRealModel(t, models).at("status"), "ok") })
	t.Run("team", func(t *testing.T) { reviewWithRealModel(t, models) })
	t.Run("run", func(t *testing.T) { runWithRealModel(t, models) })
	t.Run("responses", func(t *testing.T) { reviewWithRealModel(t, models+"api = 'responses'") })
	t.Run("backlog", func(t *testing.T) { backlogWithRealModel(t, models) })
}

// With no parser, the model's own markup arrives as text.
func TestRealModelOnLlamaCppUnparsed(t *testing.T) {
	addr := serveRealModel(t, "unparsed", "/health")
	models := fmt.Sprintf("[models.granite]\nbase_url = \"http://%s/v1\"\nparallel = 1\nmax_reply_tokens = 250\n", addr)
	has(t, tryRealModel(t, models).pick("status", "detail", "fix"), "warning", "arrived as text", "--jinja")
	reviewWithRealModel(t, models)
}

func tryRealModel(t *testing.T, models string) doc {
	in := install(t, "", setup{rest: models + "extra_body = {temperature = 0}"})
	return parse(in.ok("models", "--test", "--json")).at(0, "test")
}

// backlogWithRealModel holds however many of the three bugs the small model can fix.
func backlogWithRealModel(t *testing.T, models string) {
	s := startWith(t, models, setup{tools: true, rest: "[budget]\nmax_parallel = 1\nmax_iterations = 4\n"})
	work, list := filepath.Join(s.dir, "work"), ""
	for _, bug := range []struct{ name, body, arg, want string }{
		{"greet", `echo "Helo, $1"`, "Ada", "Hello, Ada"},
		{"double", `echo $(($1 + 2))`, "5", "10"},
		{"shout", `echo "$1?"`, "stop", "stop!"},
	} {
		write(t, filepath.Join(work, bug.name+".sh"), bug.body+"\n")
		write(t, filepath.Join(work, "test_"+bug.name+".sh"), fmt.Sprintf(
			"got=$(sh %s.sh %s)\n[ \"$got\" = '%s' ] || { echo \"FAIL: got $got, want %[3]s\"; exit 1; }\n",
			bug.name, bug.arg, bug.want))
		list += fmt.Sprintf("- {id: %s, task: Fix the bug in %[1]s.sh, check: sh test_%[1]s.sh, retries: 1}\n", bug.name)
	}
	write(t, filepath.Join(work, "tasks.yaml"), list)
	commitAll(t, work)

	got := s.run("run", "--tasks", "tasks.yaml", "--branch", "night")
	t.Log(got.stderr, got.stdout)
	merged := 0
	for _, task := range parse(s.run("result", "run-1", "--json").stdout).at("tasks").items() {
		if task.at("merged").v == true {
			merged++
			is(t, task.at("check", "status"), "passed")
		} else {
			is(t, task.at("status"), "FAILED")
		}
	}
	has(t, got.stdout, fmt.Sprintf("%d of 3 tasks merged", merged))
	is(t, got.code == 0, merged == 3)
	if merged > 0 {
		t.Log(treetest.Git(t, work, "log --patch ..night"))
		is(t, len(strings.Fields(treetest.Git(t, work, "rev-list ..night"))), merged)
	}
	s.awaitNoContainers()
}

// runWithRealModel holds whether or not the small model can write a plan.
func runWithRealModel(t *testing.T, models string) {
	podman := podmantest.Start(t)
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket),
		setup{rest: "[budget]\nmax_parallel = 1\n" + models, files: map[string]string{
			"teams/one.yaml": "budget: {max_iterations: 3}\nmembers:\n" +
				"- {name: reader, description: Reads files, tools: [file_read], temperature: 0}\n" +
				"- {name: chief, tools: [], temperature: 0}\nplanner: chief\nsynthesizer: chief\n",
		}})
	in.ok("image", "build")
	got := in.run("run", "--json", "--team", "one", "Read the file src/auth.go, and say what is wrong with it.")
	t.Log(got.stderr, got.stdout)
	run := parse(got.stdout)
	if status := run.at("status").String(); status != "completed" && status != "partial" || run.at("output").v == "" {
		t.Fatal("there is no answer")
	}
	has(t, run.at("tasks").each("status"), "COMPLETED")
	has(t, got.stderr, "mode=podman, model=granite")
	is(t, podman.Leftovers(t), "[]")
}

// With no models in its config, the daemon has to find Ollama's.
func TestRealModelOnOllama(t *testing.T) {
	t.Setenv("OLLAMA_HOST", serveRealModel(t, "ollama", "/api/version"))
	t.Run("team", func(t *testing.T) { reviewWithRealModel(t, "") })
	t.Run("agent", outsideAgentWithRealModel)
}

// outsideAgentWithRealModel has mini-swe-agent, whose prompt is the one that fits, try a fix. It holds
// whether or not the small model can make it.
func outsideAgentWithRealModel(t *testing.T) {
	installAgents(t, "mini-swe-agent")
	s := startWith(t, hostImage, setup{rest: "[budget]\nmax_iterations = 3\n", files: map[string]string{
		"work/greeting.txt": "Helo\n",
	}})
	got := s.run("run", "--json", "--agent", "mini-swe-agent", "--retries", "0", "--no-protect",
		"--check", "grep -x Hello greeting.txt", "Run this command: echo Hello > greeting.txt")
	t.Log(got.stderr, got.stdout, s.ok("logs", "team-1", "developer"))
	has(t, got.stderr, "model=granite")
	has(t, s.ok("logs", "team-1", "developer", "--json"), `"name":"bash"`, "returncode")
	passed := parse(got.stdout).at("check", "status").String() == "passed"
	is(t, got.code == 0, passed)
	is(t, strings.Contains(s.run("diff", "run-1").stdout, "\n+Hello\n"), passed)
	s.awaitNoContainers()
}

// showsAuthFile reports whether m is file_read's answer about src/auth.go, whichever of its lines were asked for.
func showsAuthFile(m doc) bool {
	content := m.at("content").String()
	return m.at("role").v == "tool" && strings.Contains(content, "src/auth.go") &&
		(strings.Contains(content, `"total_lines":3`) || strings.Contains(content, "the file has 3 lines"))
}

// reviewWithRealModel judges the plumbing, not the small model's wisdom. What the model says
// differs from one kind of processor to the next, even at a temperature of 0.
func reviewWithRealModel(t *testing.T, models string) {
	podman := podmantest.Start(t)
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket),
		setup{rest: "[budget]\nmax_parallel = 1\n" + models})
	in.ok("image", "build")
	lead := connect(t, in.serve().url, in.ok("token", "create", "lead"))
	card := lead.call("models_list").at("models", 0)
	t.Log(card)
	is(t, []any{card.at("locality"), card.at("vendor", "context_window")}, "[local 8192]")
	has(t, card.at("vendor", "parameters"), "M")

	team := lead.team("max_iterations", 3)
	for name, persona := range map[string]string{"security": "security_auditor", "quality": "code_quality"} {
		lead.call("team_add", "team_id", team, "name", name, "persona", persona,
			"model", "auto", "temperature", 0, "max_tokens", 100,
			"tools", []string{"file_read"})
	}
	lead.tell(team, "*", "Read the file src/auth.go with file_read, then review it in one sentence.")
	read, done, transcripts := false, 0.0, ""
	for _, name := range []string{"security", "quality"} {
		result, member := lead.result(team, name), lead.member(team, name)
		t.Logf("%s, after %v iterations and %v tokens: %v", name, member.at("iterations"), member.at("tokens_used"), result)
		if result.at("status").v == "done" {
			done++
		} else if !slices.Contains([]string{"max_iterations", "loop", "reply_cap"}, result.at("reason").String()) {
			t.Errorf("%s failed, and not because the model went on too long", name)
		}
		is(t, member.pick("mode", "model", "tokens_estimated"), fmt.Sprint("podman ", card.at("name"), " <nil>"))

		// It was charged as its server counted.
		spent, counted := 0, 0
		for _, turn := range parse(in.ok("logs", team, name, "--json")).items() {
			var usage chat.Usage
			must(t, json.Unmarshal([]byte(toJSON(turn.at("usage").v)), &usage))
			spent += budget.Tokens(usage)
			counted += usage.TotalTokens
			read = read || slices.ContainsFunc(turn.at("sent").items(), showsAuthFile)
		}
		is(t, member.at("tokens_used"), spent)
		is(t, counted > 500, true)
		transcripts = fmt.Sprintln(transcripts, in.ok("logs", team, name))
	}
	// So small a model may get the path wrong, but not both times.
	if !read {
		t.Errorf("neither read the file:\n%s", transcripts)
	}
	lead.call("team_shutdown", "team_id", team)
	is(t, podman.Leftovers(t), "[]")
	is(t, lead.call("models_list").at("models", 0, "runtime").pick("attempts", "success_rate"), fmt.Sprint(2, done/2))
}
