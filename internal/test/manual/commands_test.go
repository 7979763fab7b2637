package manual

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"navrad/internal/test/podmantest"
)

// step is a block of commands on a page, and the output that the page shows for it.
type step struct{ commands, shown string }

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	runID     = regexp.MustCompile(`\brun-\d+`)
)

// steps returns each block of sh on a page. A block of text is the output of the commands before it.
func steps(t *testing.T, page string) (found []step) {
	for _, block := range codeBlock.FindAllStringSubmatch(read(t, filepath.Join(repository, page)), -1) {
		switch language, text := block[1], block[2]; {
		case language == "sh":
			found = append(found, step{commands: text})
		case language == "text" && len(found) > 0 && found[len(found)-1].shown == "":
			found[len(found)-1].shown = text
		default:
			t.Fatalf("%s has a block that is neither commands nor their output:\n%s", page, text)
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	return found
}

// matches reports whether printed holds the shown output, in which "..." stands for anything.
func matches(printed, shown string) bool {
	printed = runID.ReplaceAllString(printed, "run-N")
	for part := range strings.SplitSeq(runID.ReplaceAllString(shown, "run-N"), "...") {
		var found bool
		if _, printed, found = strings.Cut(printed, strings.Trim(part, "\n")); !found {
			return false
		}
	}
	return true
}

// newcomer is someone with a fresh clone, an empty home folder and no model.
type newcomer struct {
	podman      *podmantest.Service
	clone, home string
	env         []string
}

func newNewcomer(t *testing.T) newcomer {
	n := newcomer{podman: podmantest.Start(t), clone: t.TempDir(), home: t.TempDir()}
	files := output(t, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(files, "\x00"), "\x00") {
		source := filepath.Join(repository, name)
		info, err := os.Stat(source)
		if !errors.Is(err, fs.ErrNotExist) { // git also lists what has been deleted
			must(t, err)
			write(t, filepath.Join(n.clone, name), read(t, source), info.Mode())
		}
	}
	write(t, n.home+"/.gitconfig", "[user]\nname = Newcomer\nemail = newcomer@example.test\n", 0o644)

	// These keep navrad from this machine's own Podman service and Ollama.
	socket := fmt.Sprintf("\n[server]\npodman_socket = %q\n", n.podman.Socket)
	example := n.clone + "/examples/config.toml"
	write(t, example, read(t, example)+socket, 0o644)
	write(t, n.home+"/.config/navra/config.toml", socket, 0o644)
	noModels := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(noModels.Close)
	n.env = []string{"HOME=" + n.home, "OLLAMA_HOST=" + noModels.URL, "NAVRA_CONFIG=", "STATE_DIRECTORY=", "MAKEFLAGS="}

	// With the caches of the real home folder, only linking is left to do.
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		n.env = append(n.env, name+"="+strings.TrimSpace(output(t, "go", "env", name)))
	}
	return n
}

// follow types all of a page's commands into one shell, and compares what they print with what the page shows.
func (n newcomer) follow(t *testing.T, page string) {
	const endOfStep = "--- end of step ---"
	all, script := steps(t, page), ""
	for _, s := range all {
		script += s.commands + "echo '" + endOfStep + "'\n"
	}
	shell := n.podman.Exec("bash", "-e", "-o", "pipefail", "-c", script)
	shell.Dir, shell.Env = n.clone, append(shell.Env, n.env...)
	out, err := shell.CombinedOutput()
	printed := strings.Split(string(out), endOfStep)
	if err != nil {
		last := min(len(printed), len(all)) - 1
		t.Fatalf("%s: %v in\n%s\nIt printed:\n%s", page, err, all[last].commands, printed[last])
	}
	for i, s := range all {
		if !matches(printed[i], s.shown) {
			t.Errorf("%s: after\n%s\nthe page shows\n%s\nbut it printed\n%s", page, s.commands, s.shown, printed[i])
		}
	}
}

// The containers are real. The model is the script that both pages use, and call a script.
func TestTheReadmeAndTheWalkThroughWorkAsPrinted(t *testing.T) {
	n := newNewcomer(t)
	n.follow(t, "README.md")
	n.follow(t, "docs/walkthrough.md")
	if left := n.podman.Leftovers(t); len(left) > 0 {
		t.Errorf("containers were left: %v", left)
	}
}

// output runs a program in the repository.
func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = repository
	out, err := cmd.Output()
	must(t, err)
	return string(out)
}

func write(t *testing.T, path, text string, mode fs.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
}
