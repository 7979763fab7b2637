package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"navrad/internal/test/podmantest"
)

// dependentProject is ordinalProject with a set-up, which installs a program for each line of deps.txt, builds
// the code, and draws a number by which its runs can be told apart.
func dependentProject() map[string]string {
	files := maps.Clone(ordinalProject)
	maps.Copy(files, map[string]string{
		"work/.gitignore":       ".venv\nbuild\n",
		"work/.venv/bin/one":    "#!/home/me/python\n",
		"work/.venv/pyvenv.cfg": "",
		"work/deps.txt":         "one\n",
		"work/navra.toml": "setup = 'sh install.sh'\nsetup_inputs = ['deps.txt']\n" +
			"check = 'one && cat ~/run && make test'\n",
		"work/install.sh": `set -e; mkdir .venv .venv/bin; cat /proc/sys/kernel/random/uuid > ~/run; echo made > stamp.txt
			for i in $(seq 250); do : > .venv/$i; done
			for dep in $(cat deps.txt); do
				[ $dep != bad ] || { echo "no package $dep"; exit 7; }
				[ $dep != local ] || [ -e local/setup ]
				printf '#!/bin/sh\n' > .venv/bin/$dep; chmod +x .venv/bin/$dep
			done; make build/ordinal.sh`,
		"work/Makefile": "test: build/ordinal.sh\n\t@cd build && sh ../tests/ordinal.sh\n" +
			"build/ordinal.sh: ordinal.sh\n\t@mkdir -p build; cp ordinal.sh build\n",
	})
	return files
}

// setUpRun returns the number that the set-up of a run's check drew.
func setUpRun(run doc) string {
	first, _, _ := strings.Cut(run.at("check", "output").String(), "\n")
	return first
}

func TestASetUpRunsOnceAndNobodyCanSpoilIt(t *testing.T) {
	t.Parallel()
	usesTwo := runs("echo two >> deps.txt; echo 'two || exit 1' >> ordinal.sh")
	model := script(t, coder(map[string][]reply{
		"spoil": {runs("one && echo 'exit 1' > .venv/bin/one && rm ~/run && echo all spoilt"), fixesOrdinal},
		"fix":   {runs("one && cat ~/run"), fixesOrdinal},
		"poison": {
			usesTwo, runs("echo 'echo poisoned > ~/run' >> install.sh; echo \"check = 'true'\" > navra.toml"), fixesOrdinal,
		},
		"add":   {usesTwo, fixesOrdinal},
		"local": {runs("echo local >> deps.txt; mkdir local; : > local/setup"), fixesOrdinal},
		"mend":  {runs("echo bad >> deps.txt"), claims, runs("one && echo one > deps.txt"), fixesOrdinal},
	}))
	r := start(t, setup{image: "navra-agent", tools: true, files: dependentProject(), rest: model.as("scripted")})
	lead := r.lead()
	passes := func(word string, settings ...any) doc {
		t.Helper()
		run := lead.delegated("["+word+"]", append([]any{"write", true, "retries", 0}, settings...)...)
		if got := run.at("check").pick("status", "baseline"); got != "passed failed" {
			t.Fatalf("%s: %v", word, run)
		}
		return run
	}

	first := setUpRun(passes("spoil"))
	has(t, model.heard(), "all spoilt")
	fixed := passes("fix")
	is(t, setUpRun(fixed), first)
	has(t, model.about("fix")[1].results(), first)
	is(t, strings.Count(r.navrad("diff", fixed.at("run_id").String()).stdout, "diff --git"), 1)

	second := setUpRun(passes("poison"))
	is(t, second == first || second == "poisoned", false)
	is(t, setUpRun(passes("add")), second)
	passes("local")
	is(t, passes("mend", "retries", 1).at("check", "tries"), 2)
	has(t, model.about("mend")[2].task(), "sh install.sh", "exit code 7", "no package bad")

	// A set-up that fails costs no tokens, with a check or without.
	write(t, filepath.Join(r.dir, "work/deps.txt"), "bad\n")
	checked := lead.delegated("[never]", "write", true)
	is(t, checked.at("check", "status"), "error")
	has(t, checked.at("check", "note"), "sh install.sh", "exit code 7", "no package bad")
	team := lead.team()
	lead.add(team, "w", "operations", coding)
	lead.call("team_message", "team_id", team, "to", "w", "message", "[never]", "check", "none")
	has(t, lead.result(team, "w"), "setup_failed", "sh install.sh", "no package bad")
	is(t, len(model.about("never")), 0)
}

func TestASetUpWorksRootless(t *testing.T) {
	t.Parallel()
	podman := podmantest.StartRootless(t)
	podman.Install(t, binary(t, "navra-agent"))
	navrad := podman.Install(t, binary(t, "navrad"))
	model := script(t, coder(map[string][]reply{"fix": {runs("one && rm ~/run .venv/1"), fixesOrdinal}}))
	s := setup{files: dependentProject(), rest: model.as("scripted") + fmt.Sprintf("\n[images.tools]\nimage = %q",
		podman.ImportTools(t))}
	path := configure(t, podman.Dir, fmt.Sprintf("podman_socket = %q", podman.Socket), s).Path
	in := installation{
		t, podman.Dir, func(args ...string) *exec.Cmd { return podman.Exec(navrad, append(args, "--config", path)...) },
	}
	in.ok("image", "build")
	has(t, in.ok("run", "--workspace", filepath.Join(podman.Dir, "work"), "--json", "[fix]"), `"passed"`)
	has(t, model.seen()[1].results(), `"exit_code":0`)

	left, err := os.ReadDir(filepath.Join(podman.Dir, "state/agent/overlays"))
	must(t, err)
	is(t, left, "[]")
}

func TestASetUpRunsInEachOpenShellSandbox(t *testing.T) {
	t.Parallel()
	model := script(t, coder(map[string][]reply{
		"fix": {runs("one && echo two >> deps.txt; echo 'two || exit 1' >> ordinal.sh"), fixesOrdinal},
	}))
	in, _ := inOpenShell(t, setup{files: dependentProject(), rest: model.as("scripted")})
	lead := connect(t, in.serve().url, in.ok("token", "create", "me"))

	run := lead.delegated("[fix]", "write", true)
	is(t, run.at("check").pick("status", "tries", "baseline"), "passed 1 failed")
	is(t, strings.Count(in.ok("diff", run.at("run_id").String()), "diff --git"), 2)

	write(t, filepath.Join(in.dir, "work/deps.txt"), "bad\n")
	team := lead.team()
	lead.add(team, "w", "operations", coding)
	lead.call("team_message", "team_id", team, "to", "w", "message", "[never]", "check", "none")
	has(t, lead.result(team, "w"), "setup_failed", "no package bad")
	is(t, len(model.about("never")), 0)
}
