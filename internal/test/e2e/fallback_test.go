package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// cloud is a paid model that auto would choose for any task.
func cloud(m *scriptedModel) string {
	return m.as("cloud", `locality = "remote"`,
		`agentic = {tool_use = "advanced", reasoning = "extended", json_compliance = "strict"}`)
}

// escalator is a scripted model whose task "up" escalates, with tasks if any are given.
func escalator(tasks ...map[string]any) func(request) reply {
	return func(req request) reply {
		switch {
		case req.job() == "plan" && !strings.Contains(req.task(), "helper"):
			return says(`[{"id": "up", "member": "w", "task": "Search the files"}]`)
		case req.job() == "plan":
			return says(`[{"id": "down", "member": "helper", "task": "Search the files"}]`)
		case req.job() == "up" && len(req.results()) == 0:
			return calls("flow_escalate", "mandate", "Search and review", "tasks", tasks)
		}
		return says(fmt.Sprint("ok", req.results(), req.task()))
	}
}

func TestNoFallbackMovesWorkFromALocalModelToARemoteOne(t *testing.T) {
	t.Parallel()
	named := map[string]any{"id": "t", "mandate": "Search", "model": "cloud"}
	for name, c := range map[string]struct {
		model string
		flags []string
		tasks []map[string]any
		want  string
	}{
		"members name a local model": {model: "mine", want: "completed"},
		"a name is misspelt":         {model: "mien", want: "completed"},
		"the flag names one":         {model: "cloud", flags: []string{"--model", "mine"}, want: "completed"},
		"an escalation names one":    {model: "mine", tasks: []map[string]any{named}, want: "a local model is needed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			paid := agreeable(t)
			in := install(t, "containerized = false",
				setup{rest: cloud(paid) + script(t, escalator(c.tasks...)).as("mine"), files: map[string]string{
					"teams/t.yaml": fmt.Sprintf("members: [{name: w, model: %s}]\n", c.model),
				}})
			has(t, in.ok(append([]string{"run", "--team", "t", "Review the files"}, c.flags...)...), c.want)
			is(t, len(paid.seen()), 0)
		})
	}
}

func TestWorkFailsWhenTheLocalServerIsDownOrTheFlagIsMisspelt(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer down.Close()
	paid := agreeable(t)
	in := install(t, "containerized = false", setup{
		rest: paid.as("cloud", `locality = "remote"`) + fmt.Sprintf("[models.mine]\nbase_url = %q\n", down.URL),
	})
	got := in.run("run", "Review the files")
	is(t, got.code, 1)
	has(t, got.stderr, "the last call to mine failed")
	has(t, in.run("run", "--model", "mien", "go").stderr, "did you mean mine?")
	is(t, len(paid.seen()), 0)
}

func TestALoopbackProxyIsNotGivenLabelledData(t *testing.T) {
	t.Parallel()
	proxy := script(t, func(req request) reply {
		if len(req.results()) > 0 {
			return says(req.results()[0])
		}
		return calls("file_read", "path", ".env")
	})
	models := fmt.Sprintf("[models.proxy]\nbase_url = %q\n", proxy.url)
	lead := start(t, setup{files: labelledFiles, rest: labelRules + models}).lead()
	has(t, lead.call("models_list").at("models", 0).pick("locality", "note"), "remote", `locality = "local"`)
	team := lead.team()
	lead.assign(team, "w", "read it")
	has(t, lead.result(team, "w").pick("status", "output"), "done", "withheld")
	lacks(t, proxy.heard(), canary)
}

func TestTheStandInsKeepToTheLocalityOfAMemberThatIsATeam(t *testing.T) {
	t.Parallel()
	paid := agreeable(t)
	in := install(t, "containerized = false", setup{rest: cloud(paid) + agreeable(t).as("mine"), files: map[string]string{
		"teams/inner.yaml": oneTask,
		"teams/outer.yaml": "members: [{name: w, model: mine}, {name: h, team: inner, locality: local}]\n" +
			"plan: [{member: h, task: Look}]\n",
	}})
	in.ok("run", "--team", "outer", "Review the files")
	is(t, len(paid.seen()), 0)
}

func TestATeammateOnALoopbackProxyCanEscalate(t *testing.T) {
	t.Parallel()
	proxy := script(t, escalator())
	in := install(t, "containerized = false", setup{
		rest:  fmt.Sprintf("[models.proxy]\nbase_url = %q\n", proxy.url),
		files: map[string]string{"teams/t.yaml": "members: [{name: w}]\n"},
	})
	has(t, in.ok("run", "--team", "t", "Review the files"), "completed")
}
