package hostprogram

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	native     = "\x7fELF"
	nodeScript = "#!/usr/bin/env node\n"
)

// makeHome makes files, in which ~ is the folder. One that begins with -> is a link.
func makeHome(t *testing.T, files map[string]string) string {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	for name, text := range files {
		name, text = filepath.Join(home, name), strings.ReplaceAll(text, "~", home)
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else {
			err = errors.Join(err, os.WriteFile(name, []byte(text), 0o755))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func TestOnlyWhatAProgramNeedsIsShown(t *testing.T) {
	for name, c := range map[string]struct {
		files           map[string]string
		commands, shown string
	}{
		"native, beside its login": {
			map[string]string{".local/bin/x": "->~/.x/versions/1", ".x/versions/1": native, ".x/login.json": ""},
			"[[/run/navra-program/x]]", "[~/.x/versions/1]",
		},
		"behind a wrapper": {
			map[string]string{"bin/x": "#!/bin/sh\nKEY=secret exec x", ".local/bin/x": native},
			"[[/run/navra-program/x]]", "[~/.local/bin/x]",
		},
		"behind a version manager's compiled shim": {
			map[string]string{"bin/x": "->~/.volta/volta-shim", ".volta/volta-shim": native, ".local/bin/x": native},
			"[[/run/navra-program/x]]", "[~/.local/bin/x]",
		},
		"in pnpm's store": {
			map[string]string{"bin/x": "->~/g/.pnpm/x@1/node_modules/x/cli.js", "g/.pnpm/x@1/node_modules/x/cli.js": nodeScript},
			"[[node ~/g/.pnpm/x@1/node_modules/x/cli.js]]", "[~/g/.pnpm]",
		},
		"npm under nvm": {
			map[string]string{
				"nvm/bin/x": "->../lib/node_modules/@a/x/cli.js", "nvm/lib/node_modules/@a/x/cli.js": nodeScript,
				"nvm/bin/node": native, "nvm/etc/npmrc": "",
			},
			"[[~/nvm/bin/node ~/nvm/lib/node_modules/@a/x/cli.js] [node ~/nvm/lib/node_modules/@a/x/cli.js]]",
			"[~/nvm/bin/node ~/nvm/lib]",
		},
		"npm and node in ~/.local": {
			map[string]string{
				".local/bin/x": "->../lib/node_modules/x/cli.js", ".local/lib/node_modules/x/cli.js": nodeScript,
				".local/bin/node": native,
			},
			"[[/run/navra-program/node ~/.local/lib/node_modules/x/cli.js] [node ~/.local/lib/node_modules/x/cli.js]]",
			"[~/.local/lib/node_modules/x ~/.local/bin/node]",
		},
		"a local npm install, and a shim for node": {
			map[string]string{
				"bin/x": "->~/.x/node_modules/x/cli.js", ".x/node_modules/x/cli.js": nodeScript, ".x/login.json": "",
				"bin/node": "#!/bin/sh\n",
			},
			"[[node ~/.x/node_modules/x/cli.js]]", "[~/.x/node_modules]",
		},
		"pipx on pyenv": {
			map[string]string{
				".local/bin/x": "->~/venv/bin/x", "venv/bin/x": "#!~/venv/bin/python\n", "venv/bin/python": "->python3",
				"venv/bin/python3": "->~/pyenv/bin/python3", "venv/lib/x.py": "", "venv/pyvenv.cfg": "", "venv/pip.conf": "",
				"pyenv/bin/python3": native, "pyenv/lib/os.py": "",
			},
			"[[~/venv/bin/x]]", "[~/venv/bin ~/venv/lib ~/venv/pyvenv.cfg ~/pyenv/bin ~/pyenv/lib]",
		},
		"a Python that is linked into the home folder's own bin": {
			map[string]string{"bin/x": "#!~/bin/python\n", "bin/python": "->~/py/bin/python", "py/bin/python": native, "lib/mine": ""},
			"[[~/bin/x]]", "[~/bin/x ~/bin/python ~/py/bin]",
		},
	} {
		home := makeHome(t, c.files)
		found, err := Host{Path: home + "/bin:" + home + "/nvm/bin", Home: home}.Find("x")
		var sources []string
		for _, m := range found.Mounts {
			sources = append(sources, m.Source)
		}
		if got := strings.ReplaceAll(fmt.Sprint(found.Commands, sources), home, "~"); err != nil || got != c.commands+" "+c.shown {
			t.Errorf("%s: %v\n got %s\nwant %s %s", name, err, got, c.commands, c.shown)
		}
	}
}

func TestAProjectCannotSupplyTheProgram(t *testing.T) {
	project := makeHome(t, map[string]string{"x": native, "bin/x": native, ".local/bin/x": native})
	t.Chdir(project)
	if _, err := (Host{Path: ".::bin"}).Find("x"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if found, err := (Host{}).Find(project + "/x"); err != nil || found.Path != project+"/x" {
		t.Errorf("by its path: got %v, %v", found, err)
	}
}
