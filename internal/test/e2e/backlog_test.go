package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"navrad/internal/test/poll"
	"navrad/internal/workspace/treetest"
)

// nightCheck passes on the repository as it is.
const nightCheck = `! test -e broken || { echo "something is broken"; exit 1; }
! test -e left -a -e right || { echo "left and right do not go together"; exit 1; }
`

// nightTask is a task that adds its own name, as a line, to a file.
type nightTask struct{ name, file string }

func (task nightTask) String() string { return "Add " + task.name + " to " + task.file }

var nightTaskText = regexp.MustCompile(`Add (\w+) to (\S+)`)

// nightTasks returns n tasks: a pair that pass only alone, one that breaks the check, a fifth
// of n that append to one file, and others with a file each.
func nightTasks(n int) []nightTask {
	tasks := []nightTask{{"left", "left"}, {"right", "right"}, {"liar", "broken"}}
	for i := range n - len(tasks) {
		task := nightTask{fmt.Sprint("line", i), fmt.Sprint("src/file", i)}
		if i < n/5 {
			task.file = "NEWS"
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// nightModel does what a task says whenever it is prompted, and then claims that the tests pass.
type nightModel struct {
	gates map[string]chan struct{} // by task; its calls wait until that is closed

	asked, answered sync.Map // of tasks' names
}

func (m *nightModel) answer(req request) reply {
	match := nightTaskText.FindStringSubmatch(fmt.Sprint(req.Messages))
	if match == nil {
		return says("ok") // the daemon is finding out whether the server is back
	}
	name, file := match[1], match[2]
	m.asked.Store(name, true)
	if gate := m.gates[name]; gate != nil {
		select {
		case <-gate:
		case <-req.ctx.Done():
		}
	}
	// A command that a kill has cut short is run again, so it must do no harm twice.
	if last := req.Messages[len(req.Messages)-1]; !strings.Contains(last.Content, `"exit_code":0`) {
		return calls("exec_run", "command", fmt.Sprintf("grep -qsx %[1]s %[2]s || echo %[1]s >> %[2]s", name, file))
	}
	m.answered.Store(name, true)
	return says("Done, and all the tests pass.")
}

func (m *nightModel) hasAsked(name string) bool {
	_, asked := m.asked.Load(name)
	return asked
}

// awaitAnswers is patient with each of the n tasks that it waits for.
func (m *nightModel) awaitAnswers(t *testing.T, n int) {
	t.Helper()
	for i := range n {
		eventually(t, fmt.Sprint(i+1, " tasks had answered"), func() bool {
			answers := 0
			for range m.answered.Range {
				answers++
			}
			return answers > i
		})
	}
}

func TestABacklogBecomesABranchThroughAnOutageAndTwoKills(t *testing.T) {
	t.Parallel()
	n := knob(t, "NAVRA_BACKLOG", 10)
	tasks := nightTasks(n)
	// The first gate has the pair start from the same head. The others keep some work for each fault.
	pairStarted, outageBegun, faultsOver := make(chan struct{}), make(chan struct{}), make(chan struct{})
	model := &nightModel{gates: map[string]chan struct{}{
		"left": pairStarted, "right": pairStarted, tasks[n-2].name: outageBegun, tasks[n-1].name: faultsOver,
	}}
	server := relay(t, script(t, model.answer))
	s := startWith(t, server.as("scripted"), setup{tools: true})
	work := filepath.Join(s.dir, "work")
	writeNightRepository(t, work, tasks)

	run := s.ok("run", "--tasks", "TODO.md", "--check", "sh test.sh", "--branch", "night", "--detach")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%+v\n%s", s.run("result", run), contentOf(filepath.Join(s.dir, "state/logs", run+".log")))
			s.run("stop", run) // or its follower would wait for another daemon
		}
	})
	eventually(t, "the pair have started", func() bool { return model.hasAsked("left") && model.hasAsked("right") })
	close(pairStarted)

	model.awaitAnswers(t, n/4)
	s.daemon.end(syscall.SIGKILL)
	s.up()

	model.awaitAnswers(t, n/2)
	server.down.Store(true)
	close(outageBegun)
	eventually(t, "the report shows the outage", func() bool {
		return strings.Contains(s.run("result", run).stdout, "the server of model scripted")
	})
	time.Sleep(time.Duration(knob(t, "NAVRA_OUTAGE_SECS", 0)) * time.Second)
	server.down.Store(false)

	model.awaitAnswers(t, 3*n/4)
	s.daemon.end(syscall.SIGKILL)
	s.up()
	close(faultsOver)

	// No command runs meanwhile, so the branch is the follower's work.
	model.awaitAnswers(t, n)
	if !poll.Until(patience, func() bool { return contentOf(filepath.Join(work, ".git/refs/heads/night")) != "" }) {
		t.Fatal("no branch was made")
	}

	loser := "left"
	if strings.Contains(treetest.Git(t, work, "ls-tree --name-only night"), "left") {
		loser = "right"
	}
	landed := slices.DeleteFunc(tasks, func(task nightTask) bool { return task.name == "liar" || task.name == loser })
	checkNightBranch(t, work, landed)

	report := s.run("attach", run)
	t.Log(report.stdout)
	is(t, report.code, 3)
	has(t, report.stdout, fmt.Sprintf("%d of %d tasks merged", n-2, n), "navrad retry "+run)
	failures := strings.Split(report.stdout, "\n")[1:3]
	has(t, failures[0], "Add "+loser, "check_failed")
	has(t, failures[1], "Add liar", "check_failed")
	has(t, report.stdout, "Not merged: "+strings.Fields(failures[0])[0]+", "+strings.Fields(failures[1])[0]+".")
	has(t, s.run("result", run, "--json").stdout, "left and right do not go together", "something is broken")
	s.awaitNoContainers()
}

func writeNightRepository(t *testing.T, dir string, tasks []nightTask) {
	list := "# Tonight\n\n"
	for _, task := range tasks {
		list += fmt.Sprintf("- [ ] %s\n", task)
	}
	write(t, filepath.Join(dir, "TODO.md"), list)
	write(t, filepath.Join(dir, "NEWS"), "first\n")
	write(t, filepath.Join(dir, "test.sh"), nightCheck)
	commitAll(t, dir)
}

// commitAll makes a folder a repository with one commit.
func commitAll(t *testing.T, dir string) {
	for _, args := range []string{
		"init", "config user.name Ada", "config user.email ada@example.com", "config commit.gpgSign false",
		"add .", "commit -m base",
	} {
		treetest.Git(t, dir, args)
	}
}

// checkNightBranch checks that the branch has a commit for each task, which adds only its line and passes the check.
func checkNightBranch(t *testing.T, dir string, tasks []nightTask) {
	is(t, treetest.Git(t, dir, "status --short"), "")
	var got, want []string
	for commit := range strings.FieldsSeq(treetest.Git(t, dir, "rev-list --reverse ..night")) {
		treetest.Git(t, dir, "checkout --quiet "+commit)
		check := exec.Command("sh", "test.sh")
		check.Dir = dir
		is(t, run(t, check), outcome{})

		change := strings.Fields(treetest.Git(t, dir, "show --numstat --format=%s"))
		lines := strings.Fields(contentOf(filepath.Join(dir, change[len(change)-1])))
		got = append(got, strings.Join(append(change, lines[len(lines)-1]), " "))
	}
	for _, task := range tasks {
		want = append(want, fmt.Sprintf("%s 1 0 %s %s", task, task.file, task.name))
	}
	is(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}
