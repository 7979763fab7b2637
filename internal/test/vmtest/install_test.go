package vmtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"navrad/internal/test/podmantest"
)

var repository, _ = filepath.Abs("../../..")

func slow(t *testing.T) {
	if os.Getenv("NAVRA_TEST_VM") == "" {
		t.Skip("make test-vm runs this")
	}
}

// pack builds the packages into a new folder, and returns the one of a format.
func pack(t *testing.T, format string) string {
	dir := t.TempDir()
	host(t, repository, "make", "build")
	host(t, repository, "scripts/package", dir)
	found, _ := filepath.Glob(filepath.Join(dir, "*."+format))
	if len(found) != 1 {
		t.Fatalf("packages: %v", found)
	}
	return found[0]
}

func TestInstalledFromACloneItNeedsNeitherCheckoutNorGo(t *testing.T) {
	slow(t)
	podman := podmantest.Start(t)
	clone, prefix, home, work := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	host(t, clone, "git", "clone", "--quiet", "file://"+repository, ".")
	host(t, clone, "make", "build", "install", "PREFIX="+prefix)
	must(t, os.RemoveAll(clone))

	must(t, os.CopyFS(work, os.DirFS("testdata/work")))
	config := filepath.Join(home, "config.toml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "flow_dirs = [%q]\nteam_dirs = [%q]\n[server]\npodman_socket = %q\n"+
		"[models.scripted]\nprovider = \"script\"\nscript = %q\n",
		prefix+"/share/navra/flows", prefix+"/share/navra/teams", podman.Socket, repository+"/internal/test/vmtest/testdata/script.yaml"), 0o600))
	navrad := func(args ...string) string {
		return host(t, work,
			append([]string{"env", "-i", "HOME=" + home, "NAVRA_CONFIG=" + config, prefix + "/bin/navrad"}, args...)...)
	}
	has(t, navrad("config", "check", "--json"), `"warnings":[]`)
	has(t, navrad("run", "--flow", repository+"/internal/test/vmtest/testdata/flows/read.yaml"),
		"mode=podman", "Hello from the workspace")
	is(t, "containers left", len(podman.Leftovers(t)), 0)
	has(t, host(t, prefix, "ls", "share/navra/flows", "share/navra/teams", "share/navra/ordinal"),
		"review.yaml", "reviewers.yaml", "test.sh")
	has(t, host(t, prefix, "cat", "lib/systemd/system/navrad.service", "share/navra/user.toml"),
		"ExecStart="+prefix+"/bin/navrad serve", `"`+prefix+`/share/navra/flows"`)
	wantLiveLinks(t, prefix+"/share/doc/navra")

	host(t, repository, "make", "uninstall", "PREFIX="+prefix)
	is(t, "files left", host(t, prefix, "find", ".", "!", "-type", "d"), "")
}

// wantLiveLinks checks that every file to which a page in dir links exists.
func wantLiveLinks(t *testing.T, dir string) {
	t.Helper()
	pages := host(t, dir, "sh", "-c", "cat *.md")
	links := regexp.MustCompile(`\]\(([\w./-]+)[#)]`).FindAllStringSubmatch(pages, -1)
	is(t, "the manual has links", len(links) > 0, true)
	for _, link := range links {
		if _, err := os.Stat(filepath.Join(dir, link[1])); err != nil {
			t.Errorf("the manual has a dead link: %v", err)
		}
	}
}

func TestRPMHoldsWhatMakeInstallLaysOut(t *testing.T) {
	slow(t)
	rpm, root, want := pack(t, "rpm"), t.TempDir(), t.TempDir()
	query := func(args ...string) string {
		return host(t, root, append([]string{"rpm", "--root", root, "--dbpath", "/db"}, args...)...)
	}
	has(t, query("--checksig", rpm), "digests OK")
	has(t, query("--query", "--package", "--requires", rpm), "podman >= 4.3", "shadow-utils")
	has(t, query("--query", "--package", "--scripts", rpm), "try-restart navrad.service", "disable --now navrad.service")

	query("--install", "--nodeps", "--noscripts", rpm)
	is(t, "rpm --verify", query("--verify", "--nodeps", "navra"), "")
	host(t, repository, "make", "install", "DESTDIR="+want, "PREFIX=/usr")
	host(t, root, "diff", "--recursive", "usr", want+"/usr")
	has(t, host(t, root, "usr/bin/navrad", "--version"), "navrad version")

	query("--erase", "--nodeps", "--noscripts", "navra")
	is(t, "files left", host(t, root, "find", "usr", "!", "-type", "d"), "")
}
