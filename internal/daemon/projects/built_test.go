package projects

import (
	"strings"
	"testing"

	"navrad/internal/workspace/globs"
)

func TestCodeThatASetUpCompilesOrCopiesIsAmongItsInputs(t *testing.T) {
	for input, project := range map[string]files{
		"src/fast.c": {"setup.py": "", "src/fast.c": ""},
		"src/fast.h": {"setup.py": "", "src/fast.pyx": "", "src/fast.h": ""},
		"src/lib.rs": {"pyproject.toml": "[build-system]\nrequires = ['maturin']", "src/lib.rs": ""},
		"libs/common/a.py": {
			"requirements.txt": "./libs/common[x]\n-e ./own", "libs/common/setup.py": "", "own/setup.py": "",
		},
		"common/a.py": {
			"uv.lock": "", "pyproject.toml": "[tool.uv.sources]\nc = { path = 'common' }", "common/setup.py": "",
		},
		"addon.cc": {"package.json": "{}", "binding.gyp": "", "addon.cc": ""},
		"util/a.js": {
			"package.json": `{"dependencies": {"u": "file:./util"}}`, "yarn.lock": "", "util/package.json": "",
		},
	} {
		listed := Detect(project.fs(), true).Project().SetupInputs
		if inputs := globs.New(listed); !inputs.Covers(input) || inputs.Covers("own/a.py") {
			t.Errorf("%s: the inputs are %q", input, listed)
		}
	}
}

func TestWhatInstallingBuildsIsBuiltAgainBeforeTheTests(t *testing.T) {
	for prepare, want := range map[string]bool{"tsc -p .": true, "husky install": false} {
		project := files{"package.json": `{"scripts": {"test": "mocha", "prepare": "` + prepare + `"}}`}
		if check := Detect(project.fs(), true).Project().Check; strings.HasPrefix(check, "npm run prepare && ") != want {
			t.Errorf("%s: the check is %q", prepare, check)
		}
	}
}
