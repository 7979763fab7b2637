package projects

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
)

// ownTools lets a line, and the scripts that it starts, find the package manager that set-up has installed.
const ownTools = `PATH="$HOME/.local/bin:$PATH" `

var (
	pinnedManager = regexp.MustCompile(`^(\w+)@(\d+\.\d+\.\d+)`)
	pnpmLock      = regexp.MustCompile(`(?m)^lockfileVersion: ['"]?(\d+)`)
	builder       = regexp.MustCompile(
		`\b(build|compile|tsc|tshy|tsup|babel|rollup|webpack|esbuild|swc|unbuild|gulp|make)\b`)
	builtEntry = regexp.MustCompile(`"(\./)?(dist|build|lib|out)/`)

	// pnpmForLock is a major version of pnpm that reads each format of its lock file.
	pnpmForLock = map[string]string{"5": "7", "6": "8"}
)

// manifest is the part of package.json that decides a recipe.
type manifest struct {
	PackageManager string
	Scripts        map[string]string

	Main, Exports, Bin, Workspaces json.RawMessage
}

func readManifest(f folder) (m manifest) {
	_ = json.Unmarshal([]byte(f.read("package.json")), &m) // the installer will say what is wrong with it
	return m
}

// pinned returns the version of a package manager that the project asks for, or "".
func pinned(f folder, manager string) string {
	if match := pinnedManager.FindStringSubmatch(readManifest(f).PackageManager); match != nil && match[1] == manager {
		return match[2]
	}
	return ""
}

func usesPnpm(f folder) bool {
	return f.has("package.json") && (f.has("pnpm-lock.yaml", "pnpm-workspace.yaml") || pinned(f, "pnpm") != "")
}

func usesYarn(f folder) bool {
	return f.has("package.json") && (f.has("yarn.lock") && !f.has("package-lock.json") || pinned(f, "yarn") != "")
}

func installManager(pkg string) string {
	return "npm install --global --prefix ~/.local --no-audit --no-fund " + pkg + " && " + ownTools
}

func pnpmSetup(f folder) string {
	version := pinned(f, "pnpm")
	if match := pnpmLock.FindStringSubmatch(f.read("pnpm-lock.yaml")); match != nil {
		version = cmp.Or(version, pnpmForLock[match[1]])
	}
	return installManager("pnpm@"+cmp.Or(version, "10")) + "pnpm install --no-frozen-lockfile"
}

// modernYarn returns the version of Yarn that the project needs, or "" if that is the classic one.
func modernYarn(f folder) string {
	version := pinned(f, "yarn")
	if version == "" && strings.Contains(f.read("yarn.lock"), "\n__metadata:") {
		return "4"
	} else if strings.HasPrefix(version, "1.") {
		return ""
	}
	return version
}

func yarnSetup(f folder) string {
	if version := modernYarn(f); version != "" {
		return installManager("@yarnpkg/cli-dist@"+version) +
			`YARN_HTTP_PROXY="$HTTP_PROXY" YARN_HTTPS_PROXY="$HTTPS_PROXY" YARN_ENABLE_TELEMETRY=0 yarn install`
	}
	return installManager("yarn@"+cmp.Or(pinned(f, "yarn"), "1")) + "yarn install --non-interactive"
}

func yarnCheck(f folder) string {
	inWorkspaces := "workspaces run test"
	if modernYarn(f) != "" {
		inWorkspaces = "workspaces foreach --all run test"
	}
	return nodeCheck(ownTools+"yarn", inWorkspaces)(f)
}

// nodeCheck returns a recipe's check, given its manager and how that runs the tests of all workspaces.
func nodeCheck(manager, inWorkspaces string) func(folder) string {
	return func(f folder) string {
		m := readManifest(f)
		var build string
		if m.testsNeedBuild(f) {
			build = manager + " run build && "
		} else if script := m.buildsOnInstall(); script != "" {
			build = manager + " run " + script + " && "
		}
		switch test := m.Scripts["test"]; {
		case test != "" && !strings.Contains(test, "no test specified"):
			return build + "CI=true " + manager + " test" // or some runners would watch for changes
		case m.Workspaces != nil || f.has("pnpm-workspace.yaml"):
			return build + "CI=true " + manager + " " + inWorkspaces
		case f.holds("*.test.js", "*.test.[cm]js", "test.js", "test.[cm]js"):
			return build + "node --test"
		}
		return ""
	}
}

// testsNeedBuild reports whether the tests could otherwise find no build, or the one that set-up made of the original.
func (m manifest) testsNeedBuild(f folder) bool {
	if m.Scripts["build"] == "" || strings.Contains(m.Scripts["pretest"]+m.Scripts["test"], "build") {
		return false
	}
	entry := builtEntry.FindStringSubmatch(string(m.Main) + string(m.Exports) + string(m.Bin))
	return entry != nil && !f.has(entry[2]) ||
		strings.Contains(m.Scripts["prepare"]+m.Scripts["prepublish"]+m.Scripts["postinstall"], "build")
}

// buildsOnInstall returns the script with which installing the project builds its code, or "".
func (m manifest) buildsOnInstall() string {
	for _, name := range []string{"prepare", "prepublish", "postinstall"} {
		if builder.MatchString(m.Scripts[name]) && !builder.MatchString(m.Scripts["pretest"]+" "+m.Scripts["test"]) {
			return name
		}
	}
	return ""
}
