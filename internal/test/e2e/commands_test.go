package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/test/podmantest"
)

// buggyProject has a bug at each end of one file, and a make target that tests each.
var buggyProject = map[string]string{
	"work/calc.sh": "add() { echo $(($1 - $2)); }\n" + strings.Repeat("#\n", 8) + "mul() { echo $(($1 + $2)); }\n",
	"work/Makefile": "add:\n\t. ./calc.sh; test $$(add 2 3) = 5 && echo PASS > add.out\n" +
		"mul:\n\t. ./calc.sh; test $$(mul 2 3) = 6 && echo PASS > mul.out\n",
}

// fixer tests the function that its task names, fixes it, and tests it again.
func fixer(req request) reply {
	name, results := req.Messages[1].Content, req.results()
	fix := map[string][2]string{
		"add": {"$1 - $2", "$1 + $2"}, "mul": {"mul() { echo $(($1 + $2", "mul() { echo $(($1 * $2"},
	}[name]
	switch len(results) {
	case 0, 2:
		return calls("exec_run", "command", []string{"make", name})
	case 1:
		return calls("file_edit", "path", "calc.sh", "old_string", fix[0], "new_string", fix[1])
	case 3:
		return calls("exec_run", "command", []string{"sh", "-c",
			fmt.Sprintf(`mkdir ro; printf '\000\377' > ro/%[1]s.bin; chmod 555 ro; echo : > %[1]s.sh; chmod +x %[1]s.sh`, name)})
	}
	return says(results[0] + "\n" + results[2])
}

// fixSideBySide has two teammates fix one file, and applies both patches.
func fixSideBySide(t *testing.T, in installation, lead *caller, beforeShutdown func()) {
	team := lead.team()
	for _, name := range []string{"add", "mul"} {
		lead.assign(team, name, name, "operations", coding, "image", "tools")
	}
	for _, name := range []string{"add", "mul"} {
		result := lead.result(team, name)
		is(t, result.pick("status", "files_changed", "error"), "done 4 <nil>")
		has(t, result.at("output"), `"exit_code":2`, `"exit_code":0`)
		is(t, lead.member(team, name).pick("mode", "image"), "podman tools")
	}
	beforeShutdown()
	lead.call("team_shutdown", "team_id", team)
	eventually(t, "the private workspaces are gone", func() bool {
		return len(trees(t, filepath.Join(in.dir, "state"))) == 0
	})

	work := filepath.Join(in.dir, "work")
	entries, err := os.ReadDir(work)
	must(t, err)
	is(t, []any{len(entries), read(t, work, "calc.sh")}, []any{3, buggyProject["work/calc.sh"]})
	for _, name := range []string{"add", "mul"} {
		gitApply(t, work, lead.diff(team, "teammate", name).at("diff").String(), "--check")
	}
	for _, name := range []string{"add", "mul"} {
		has(t, in.ok("apply", team, name), "binary")
	}
	cmd := exec.Command("sh", "-c", "make add mul && ./add.sh && ./mul.sh")
	cmd.Dir = work
	is(t, run(t, cmd).code, 0)
	is(t, read(t, work, "ro/mul.bin"), "\x00\xff")
}

func TestTwoTeammatesFixOneFileAndTestItInContainers(t *testing.T) {
	t.Parallel()
	r := start(t, setup{image: "navra-agent", tools: true, files: buggyProject, rest: script(t, fixer).as("scripted")})
	in := installation{t, r.dir, func(args ...string) *exec.Cmd {
		return exec.Command(binary(t, "navrad"), append(args, "--config", r.cfg.Path)...)
	}}
	fixSideBySide(t, in, r.lead(), func() {})
	is(t, r.podman.Leftovers(t), "[]")
}

func TestTwoTeammatesFixOneFileRootless(t *testing.T) {
	t.Parallel()
	podman := podmantest.StartRootless(t)
	podman.Install(t, binary(t, "navra-agent"))
	navrad := podman.Install(t, binary(t, "navrad"))
	s := setup{files: buggyProject, rest: script(t, fixer).as("scripted") + fmt.Sprintf("[images.tools]\nimage = %q\n",
		podman.ImportTools(t))}
	path := configure(t, podman.Dir, fmt.Sprintf("podman_socket = %q", podman.Socket), s).Path
	in := installation{
		t, podman.Dir, func(args ...string) *exec.Cmd { return podman.Exec(navrad, append(args, "--config", path)...) },
	}
	owner := func(path string) int {
		info, err := os.Lstat(path)
		must(t, err)
		return int(info.Sys().(*syscall.Stat_t).Uid)
	}
	eachFile := func(dir string, visit func(path string)) {
		must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { visit(path); return err }))
	}
	user := owner(podman.Dir)
	eachFile(filepath.Join(in.dir, "work"), func(path string) { must(t, os.Chown(path, user, -1)) })
	in.ok("image", "build")

	fixSideBySide(t, in, connect(t, in.serve().url, in.ok("token", "create", "me")), func() {
		found := trees(t, filepath.Join(in.dir, "state"))
		is(t, []any{len(found), user != 0}, "[2 true]")
		for _, tree := range found {
			eachFile(tree, func(path string) { is(t, []any{path, owner(path)}, []any{path, user}) })
		}
	})
	is(t, podman.Leftovers(t), "[]")
}

// shell runs commands through the real agent, one for each reply of a directed model.
type shell struct {
	t     *testing.T
	turns <-chan turn
	next  turn
}

func (s *shell) call(kv ...any) string {
	s.t.Helper()
	s.next.reply <- calls("exec_run", kv...)
	s.next = receive(s.t, s.turns)
	results := s.next.results()
	return results[len(results)-1]
}

func (s *shell) sh(script string, kv ...any) string {
	s.t.Helper()
	return s.call(append(kv, "command", []string{"sh", "-c", script})...)
}

func TestACommandIsConfinedToItsSandbox(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	cache := t.TempDir()
	must(t, os.Chmod(cache, 0o755))
	write(t, filepath.Join(cache, "module"), "cached")
	r := start(t, setup{
		image: "navra-agent", tools: true, files: labelledFiles, rest: labelRules + model.as("scripted"),
		workspace: `max_size = "8m"`,
		server:    "default_image = \"tools\"\ncontainer_scratch = \"1m\"",
		toolsImage: fmt.Sprintf("description = \"It has make.\"\nenv = {FLAVOUR = \"mint\"}\n"+
			"mounts = [{source = %q, target = \"/cache\"}]\n", cache),
	})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "w", "work", "operations", coding)
	s := &shell{t: t, turns: turns, next: receive(t, turns)}
	has(t, s.next.Messages[0].Content, "/workspace", "It has make.")

	has(t, s.sh(`echo "$PWD $FLAVOUR $N $(cat /cache/module)"`, "working_dir", "src", "env", map[string]any{"N": 5}),
		"/workspace/src mint 5 cached")
	has(t, s.sh("touch /cache/x"), "Read-only")
	has(t, s.sh("echo x > $HOME/a && echo x > /tmp/a && echo writable; head -c 2000000 /dev/zero > /tmp/b"),
		"writable", "No space")
	has(t, s.sh("setsid sleep 100 & sleep 100", "timeout_secs", 0.5), `"timed_out":true`)
	lacks(t, s.sh("cat /proc/[0-9]*/comm"), "sleep")
	has(t, s.sh("seq 1000000"), "1000000")
	has(t, s.call("command", "echo one > $HOME/line && tr a-z A-Z < $HOME/line"), "ONE")
	has(t, s.call("command", []string{"nonesuch"}), `"exit_code":127`)

	// Neither the token nor a labelled file is anywhere in reach.
	id := lead.member(team, "w").at("sandbox_id").String()
	inspected, err := r.podman.Command("inspect", id).Output()
	must(t, err)
	const jwt = "eyJhbGci"
	is(t, strings.HasPrefix(lead.token, jwt), true)
	lacks(t, string(inspected), jwt)
	looked := s.sh(
		"env; cat /proc/[0-9]*/environ /proc/1/mem; git log -p --all; grep -r PASSWORD .; git status --short && echo clean")
	has(t, looked, "changeme", "clean", "Permission denied")
	lacks(t, looked, jwt)
	lacks(t, looked, canary)

	// What it plants cannot lead the daemon out of the workspace.
	outside := filepath.Join(r.dir, "work/.env")
	s.sh(fmt.Sprintf("ln -s %s link; ln -s %s dir; git config core.fsmonitor 'touch %[2]s/ran'; echo kept > kept.txt",
		outside, r.dir))
	for _, call := range []reply{calls("file_read", "path", "link"),
		calls("file_write", "path", "dir/ran", "content", "x"), calls("git_commit", "message", "m")} {
		s.next.reply <- call
		s.next = receive(t, turns)
	}
	lacks(t, s.next.raw, canary)

	s.next.reply <- calls("exec_run", "command", []string{
		"sh", "-c", "echo big > .gitignore; head -c 20000000 /dev/zero > big; sleep 100",
	})
	has(t, lead.result(team, "w").pick("reason", "error"), "budget", "workspace.max_size")
	has(t, lead.refused("team_diff", "team_id", team, "teammate", "w"), "incomplete", `"dir", "link"`)
	for _, name := range []string{"dir", "link"} {
		must(t, os.Remove(filepath.Join(r.onlyTree(), name)))
	}
	is(t, lead.diff(team, "teammate", "w").at("files").each("path"), "[.gitignore kept.txt]")
	if _, err := os.Stat(filepath.Join(r.dir, "ran")); err == nil {
		t.Error("the daemon acted outside the workspace")
	}

	// It carries on from its patch, without what filled the workspace.
	lead.tell(team, "w", "again")
	s.next = receive(t, turns)
	listed := s.sh("ls")
	has(t, listed, "kept.txt")
	lacks(t, listed, "big")
}

func TestAWriterWithoutCommandsSeesItsWorkspaceReadOnly(t *testing.T) {
	t.Parallel()
	model, turns := directed(t)
	r := start(t, setup{image: "navra-agent", rest: model.as("scripted")})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "w", "work", "operations", editing)
	receive(t, turns)
	lead.awaitDetail(team, "w", "running")
	eventually(t, "it has a sandbox", func() bool { return lead.member(team, "w").at("sandbox_id").v != nil })
	mounts, err := r.podman.Command("inspect", "--format={{range "+
		".Mounts}}{{.Destination}}={{.RW}} {{end}}", lead.member(team, "w").at("sandbox_id").String()).Output()
	must(t, err)
	has(t, string(mounts), "/workspace=false")
}
