package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

var taskNamed = regexp.MustCompile(`Your task \((\w+)\)`)

// reviewScene is a scripted model for the work that dashboard-review.js looks at.
// The calls for the task limit go to the test, and docs succeeds only once retried is set.
func reviewScene(turns chan<- turn, retried *atomic.Bool) func(request) reply {
	shell := func(line string) reply { return calls("exec_run", "command", []string{"sh", "-c", line}) }
	writes := func(path, content string) reply { return calls("file_write", "path", path, "content", content) }
	edits := func(old, text string) reply {
		return calls("file_edit", "path", "src/auth.go", "old_string", old, "new_string", text)
	}
	parts := map[string][]reply{
		"hash": {
			edits(`password == "hunter2"`, "true"), says("Done."),
			edits("true", "verify(password)"), says("It now verifies a hash."),
		},
		"tidy": {
			calls("file_read", "path", "/etc/passwd").saying("I will look around first."),
			shell("seq 400 | sed 's/^/line /'; exit 3"),
			shell(`mkdir docs; mv notes.txt docs; rm gone.txt; chmod +x build.sh; seq 9000 >table.csv; ` +
				`printf 'one\r\ntwo\r\n' >dos.txt; printf 'PNG\0\1\2' >logo.png`),
			writes("größe.txt", markup+"\n"), says("Tidied."),
		},
		"docs":    {writes("README.md", "How to log in.\n"), says("Written.")},
		"release": {writes("VERSION", "2\n"), says("Released.")},
		"hold":    {writes("hold", "\n"), says("Held.")},
		"secret":  {calls("file_read", "path", ".env"), says("The key is KEY=1.")},
	}
	return func(req request) reply {
		named := taskNamed.FindStringSubmatch(req.Messages[1].Content)
		step := strings.Count(req.raw, `"role":"assistant"`)
		switch {
		case named == nil:
			return says("The login is safer, but has no manual yet.")
		case named[1] == "limit":
			return held(turns, req)
		case named[1] == "hopeless", named[1] == "docs" && !retried.Load():
			return calls("team_give_up", "reason", "There is no style guide to follow.")
		}
		replies := parts[named[1]]
		return replies[min(step, len(replies)-1)].costing(6000+900*step, 400)
	}
}

func TestTheDashboardInABrowserForReview(t *testing.T) {
	t.Parallel()
	command := outside(t)
	turns := make(chan turn, 100)
	var retried atomic.Bool
	model := script(t, reviewScene(turns, &retried))
	r := start(t, setup{
		image: "navra-agent", tools: true, server: `default_image = "tools"`,
		rest: model.as("scripted", "parallel = 8", "price = {input = 3.0, output = 15.0}") +
			"[budget]\nmax_parallel = 8\nmax_agents = 40\n[agents.my-agent]\ncommand = [\"/bin/true\"]\n",
		files: map[string]string{
			"work/.env": "KEY=1\n", "work/check.sh": "test ! -e hold || sleep 600\n", "work/build.sh": "make\n",
			"work/notes.txt": poem, "work/gone.txt": "old\n", "work/dos.txt": "one\ntwo\n",
		},
	})
	lead := r.lead()
	team := func(name string, members ...string) string {
		id := lead.call("team_create", "name", name).at("team_id").String()
		for _, member := range members {
			lead.add(id, member, "operations", coding)
		}
		return id
	}
	job := func(id, member, text string, more ...any) map[string]any {
		return pairs(append(more, "id", id, "member", member, "task", text))
	}

	login := team("login", "guard", "coder", "helper", "writer")
	lead.call("team_run", "team_id", login, "objective", "Harden the login", "check", "sh check.sh", "plan", plan(
		job("hash", "coder", "Verify a hash of the password.\n"+strings.Repeat("Mind the details. ", 30)+
			"This is the end of a long task.", "check", "grep verify src/auth.go", "protect", []string{}),
		job("tidy", "helper", "Tidy the repository", "depends_on", []string{"hash"}),
		job("limit", "guard", "Limit the rate of logins", "depends_on", []string{"hash"},
			"check", "cat limit", "protect", []string{}, "candidates", 2),
		job("docs", "writer", "Write the manual"),
		job("release", "writer", "Raise the version", "depends_on", []string{"docs", "tidy", "limit"}),
	))
	crowd := team("crowd")
	lead.call("team_add", "team_id", crowd, "name", "outsider", "agent", "my-agent")
	for i := range 29 {
		lead.add(crowd, fmt.Sprint("worker-", i+1))
	}
	lead.tell(crowd, "worker-27", "Your task (hopeless)")
	lead.assign(team("audit"), "auditor-of-credentials", "Your task (secret)")
	lead.call("team_run", "team_id", team("slow-merge", "coder"), "objective", "Ship the change",
		"check", "sh check.sh", "options", pairs([]any{"require_plan_approval", true}),
		"plan", plan(job("hold", "coder", "Hold the merge queue up, with a file that makes the run's check slow")))
	team("quiet")
	receive(t, turns).reply <- calls("team_ask", "question", "How many tries a minute should a client get?")
	rival := receive(t, turns)

	b := browse(t, command, "dashboard-review.js", strings.TrimSpace(r.navrad("dashboard").stdout), markup)
	defer b.close()
	var asker turn
	b.at("answered", func() {
		asker = receive(t, turns)
		has(t, asker.results(), "Five, at most.")
		rival.reply <- calls("team_ask", "question", "And "+markup+"?")
	})
	b.at("steered", func() {
		rival = receive(t, turns)
		has(t, rival.raw, "Keep it short.")
		lacks(t, rival.raw, "Five, at most.")
		asker.reply <- calls("file_write", "path", "limit", "content", "5\n")
		asker = receive(t, turns)
		has(t, asker.raw, "Keep it short.")
		asker.reply <- says("Five a minute.")
	})
	b.at("retry", func() { retried.Store(true) })
	b.at("end", func() {})
	has(t, r.navrad("diff", "run-3").stdout, "+How to log in.", "verify(password)")
	has(t, r.navrad("audit").stdout, "operator.dismissed", "attempt.steered", "operator.released")
	r.navrad("stop", "--all")
}
