package vmtest

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"navrad/internal/daemon/doctor"
)

const (
	mainPID = "systemctl show --value -p MainPID navrad"
	podman  = "sudo -u navra env -C / podman " // as doctor and the docs spell it

	importBusybox = `mkdir -p /tmp/image/bin; cp /bin/busybox /tmp/image/bin
		chroot /tmp/image /bin/busybox --install -s /bin
		tar -cC /tmp/image . | ` + podman + `import --quiet - busybox`

	// snapshot changes with any file that setup might touch.
	snapshot = "find /etc /srv /var/lib/systemd/linger -printf '%p %m %u %g %T@\n' 2>&1 | sha256sum || true"
)

// The guest's user alice has sudo, and bob is nobody special.
func TestServiceOnARootlessHost(t *testing.T) {
	slow(t)
	files := t.TempDir()
	must(t, os.CopyFS(files, os.DirFS("testdata")))
	must(t, os.Rename(pack(t, "deb"), files+"/new.deb"))
	// An earlier release: a lower version, and an agent that differs.
	host(t, t.TempDir(), "sh", "-ec", `dpkg-deb --raw-extract "$0/new.deb" old
		sed -i 's/^Version:.*/Version: 0~old/' old/DEBIAN/control
		echo >>old/usr/bin/navra-agent
		dpkg-deb --root-owner-group -Znone --build old "$0/old.deb"`, files)

	g := boot(t, files)
	g.step("setup makes a service once", setsUp)
	g.step("from a cold boot the limits hold, rootless", holdsLimits)
	g.step("an attempt outlives a restart and an upgrade", outlivesRestart)
	g.step("a reload changes the next container", reloads)
	g.step("a member changes a checkout that the service cannot read", appliesAsThePerson)
	g.step("a key arrives as a credential", takesCredential)
	g.step("doctor names what is off, and setup mends it", diagnoses)
	g.step("a user runs a service of their own", servesOneUser)
	g.step("removal keeps config and state", removes)
}

func setsUp(g guest) {
	g.root(`useradd --create-home alice; useradd --create-home bob
		echo 'alice ALL=NOPASSWD: ALL' >/etc/sudoers.d/alice
		# As on distributions that keep the cpu controller from users.
		printf '[Service]\nDelegate=\nDelegate=memory pids\n' | install -D -m 644 /dev/stdin /etc/systemd/system/user@.service.d/10-no-cpu.conf
		dpkg --install /mnt/old.deb`)

	before := g.root(snapshot)
	dry := g.sh("alice", "sudo navrad setup --dry-run")
	is(g, "a dry run's exit code and stdout", outcome{dry.code, dry.stdout, ""}, outcome{})
	has(g, dry.stderr, "would create the user navra", "would start navrad.service")
	is(g, "files after a dry run", g.root(snapshot), before)

	first := g.sh("alice", "umask 077; sudo navrad setup")
	if first.code != 0 {
		g.Fatal(first.stderr)
	}
	is(g, "what the dry run foretold", strings.ReplaceAll(dry.stderr, "would ", ""),
		strings.Split(strings.ReplaceAll(first.stderr, "setup: waiting for Podman\n", ""), "\nnavrad runs as")[0])
	has(g, g.as("alice", "navrad token inspect "+first.stdout), "lead")

	before = g.root(snapshot + "; " + mainPID)
	is(g, "a second setup", g.sh("alice", "sudo navrad setup"), outcome{0, "", "setup: nothing to change"})
	is(g, "files and daemon after it", g.root(snapshot+"; "+mainPID), before)
}

func holdsLimits(g guest) {
	g.root(importBusybox + `
		cp /mnt/work/* /srv/navra
		sed -i -e 's/^container_memory.*/container_memory = "128m"/' -e 's/^container_cpus.*/container_cpus = 0.75/' \
			-e 's/^container_pids.*/container_pids = 64\ndefault_image = "busybox"\nwarm_pool = 0/' /etc/navra/config.toml
		printf '[images.busybox]\n[models.scripted]\nprovider = "script"\nscript = "/mnt/script.yaml"\nstall_secs = 3600\n' >>/etc/navra/config.toml`)
	g.reboot()

	is(g, "the daemon's user", g.await("systemctl is-active --quiet navrad; ps -o user= $("+mainPID+")"), "navra")
	is(g, "starts before Podman's socket was there",
		g.root("journalctl -b -u navrad | grep -c 'no such file' || true"), "0")
	inside := g.as("alice", "cd /srv/navra; navrad run --flow /mnt/flows/limits.yaml")
	has(g, inside, "memory.max 134217728\n", "memory.swap.max 0\n", "cpu.max 75000 100000\n", "pids.max 64\n",
		"a small buffer: exit 0\n", "a large buffer: exit 137\n", "memory: hit\n", "cpu: hit\n", "pids: hit\n")
	if regexp.MustCompile(`uid_map +0 +0 +4294967295`).MatchString(inside) || !strings.Contains(inside, "uid_map") {
		g.Errorf("the container has the host's own user ids:\n%s", inside)
	}
	is(g, "root's containers",
		g.root("find /var/lib/containers -path '*overlay-containers/*' -name userdata 2>/dev/null || true"), "")
}

func outlivesRestart(g guest) {
	g.root("systemd-run --quiet --uid alice --working-directory /srv/navra navrad run --flow /mnt/flows/patient.yaml")
	mark := g.await("find /var/lib/navra/state/workspaces -name mark -size +0 -exec cat {} + | grep .")
	const containers = podman + "ps --no-trunc --quiet --filter label=navra.team"
	container, config := g.root(containers), g.root("sha256sum /etc/navra/config.toml")
	is(g, "length of the container's id", len(container), 64)

	replaceDaemon := func(command string) {
		pid := g.root(mainPID)
		if g.root(command); g.root("systemctl is-active --quiet navrad; "+mainPID) == pid {
			g.Errorf("%s left the daemon running", command)
		}
	}
	replaceDaemon("systemctl restart navrad")
	is(g, "the container after a restart", g.root(containers), container)
	// A daemon reads the script as it starts, so only the upgraded one lets the attempt go on.
	replaceDaemon("sed -i /delay:/d /mnt/script.yaml; dpkg --install /mnt/new.deb")
	is(g, "the config", g.root("sha256sum /etc/navra/config.toml"), config)

	var run struct {
		Status string
		Tasks  []struct{ Output string }
	}
	g.decode(g.await(`navrad result run-2 --json | grep -E '"status":"(completed|partial|failed)"'`), &run)
	if run.Status != "completed" || len(run.Tasks) != 1 || strings.TrimSpace(run.Tasks[0].Output) != mark {
		g.Errorf("want the one mark %s from the container's /tmp, got %+v", mark, run)
	}
	g.await(`[ -z "$(` + podman + `ps --all --quiet)" ]`)
	g.doctor("alice") // so the image was rebuilt from the new agent
}

func reloads(g guest) {
	pid := g.root(mainPID)
	if g.sh("root", "cp /etc/navra/config.toml /tmp/good; echo 'nonsense =' >>/etc/navra/config.toml; systemctl reload navrad").code == 0 {
		g.Error("a bad file was reloaded")
	}
	g.root(`sed 's/^container_memory.*/container_memory = "96m"/' /tmp/good >/etc/navra/config.toml; ` +
		`systemctl reload navrad`)
	has(g, g.as("alice", "cd /srv/navra; navrad run --flow /mnt/flows/memory.yaml"), "100663296")
	is(g, "the daemon", g.root(mainPID), pid)
}

func appliesAsThePerson(g guest) {
	g.as("alice", "install -d -m 700 checkout; cp /mnt/work/greeting.txt checkout")
	if g.sh("navra", "ls /home/alice/checkout").code == 0 {
		g.Fatal("the service can read the checkout")
	}
	var run struct {
		ID string `json:"run_id"`
	}
	g.decode(g.as("alice", "cd checkout; navrad run --json --write 'Shout the greeting'"), &run)
	is(g, "before apply", g.as("alice", "ls checkout"), "greeting.txt")
	g.as("alice", "cd checkout; navrad apply "+run.ID)
	is(g, "the new file", g.as("alice", "stat -c %U checkout/shout.txt; cat checkout/shout.txt"),
		"alice\nHELLO FROM THE WORKSPACE")

	outsider := g.sh("bob", "echo 'server.admin_socket = \"/run/navra/admin.sock\"' >/tmp/bob.toml; "+
		"navrad result --config /tmp/bob.toml "+run.ID)
	is(g, "an outsider's exit code", outsider.code, 1)
	has(g, outsider.stderr, "permission denied")
}

func takesCredential(g guest) {
	g.root(`systemd-run --quiet systemd-socket-activate --inetd --accept --listen 127.0.0.1:8099 bash /mnt/keyed-server
		echo open-sesame | install -D -m 600 /dev/stdin /etc/credstore/navra.keyed
		printf '[models.keyed]\nbase_url = "http://127.0.0.1:8099"\nlocality = "local"\napi_key_credential = "navra.keyed"\n' >>/etc/navra/config.toml
		systemctl restart navrad`)
	is(g, "the model, as the daemon sees it", g.doctor("alice")["models.keyed"].Status, doctor.OK)
	has(g, g.root("sort -u /tmp/keys"), "Bearer open-sesame")
	is(g, "lines of the journal with the key", g.root("journalctl -u 'navrad*' | grep -c open-sesame || true"), "0")
}

func diagnoses(g guest) {
	g.root(`systemctl stop navrad; loginctl disable-linger navra
		rm /etc/systemd/system/user@$(id -u navra).service.d/navra.conf; systemctl daemon-reload`)
	g.await(`[ "$(systemctl is-active user-runtime-dir@$(id -u navra))" = inactive ]`) // logind stops it in its own time
	found := g.doctor("alice", "lingering", "delegation", "podman", "daemon")

	g.as("alice", found["lingering"].Fix)
	g.await("systemctl is-active user@$(id -u navra)")
	found = g.doctor("root", "delegation", "cpus", "daemon")
	has(g, found["delegation"].Detail, "navra: cpu")
	is(g, "the model, with the daemon down", found["models.keyed"].Status, doctor.OK)

	is(g, "a second token", g.as("alice", "sudo navrad setup"), "")
	has(g, g.doctor("alice")["cpus"].Detail, "0.75")
}

func servesOneUser(g guest) {
	g.root("loginctl enable-linger bob; systemctl start user@$(id -u bob)")
	refused := g.sh("bob", "navrad setup")
	_, command, _ := strings.Cut(refused.stderr, "\n\n")
	if refused.code != 1 || !strings.Contains(command, "Delegate=") {
		g.Fatalf("with no cpu controller: %+v", refused)
	}
	g.as("alice", command)
	has(g, g.as("bob", "navrad token inspect $(navrad setup)"), "lead")
	is(g, "a second setup", g.sh("bob", "navrad setup"), outcome{0, "", "setup: nothing to change"})

	g.as("bob", `printf '[models.scripted]\nprovider = "script"\nscript = "/mnt/script.yaml"\n' >>.config/navra/config.toml
		XDG_RUNTIME_DIR=/run/user/$UID systemctl --user reload navrad; cp /mnt/work/greeting.txt navra`)
	has(g, g.as("bob", "cd navra; navrad run --flow /mnt/flows/read.yaml 2>&1"), "mode=podman", "Hello from the workspace")
	has(g, g.doctor("bob")["daemon"].Detail, "/home/bob/")
}

func removes(g guest) {
	g.root("dpkg --purge navra")
	is(g, "the daemon", g.sh("root", "pgrep -u navra -x navrad").stdout, "")
	is(g, "links to its units", g.root("find /etc/systemd/system -type l -name 'navrad*'"), "")
	g.root("ls /etc/navra/config.toml /var/lib/navra/state/state.db")
}

// doctor returns the checks by name. Exactly the named ones must fail.
func (g guest) doctor(user string, failures ...string) map[string]doctor.Check {
	g.Helper()
	got := g.sh(user, "navrad doctor --json")
	var report doctor.Report
	g.decode(got.stdout, &report)
	is(g, "doctor's exit code", got.code, min(len(failures), 1))
	is(g, "doctor's subject", report.User, map[bool]string{true: user, false: "navra"}[user == "bob"])
	checks := map[string]doctor.Check{}
	for _, c := range report.Checks {
		if checks[c.Name] = c; (c.Status == doctor.Failed) != slices.Contains(failures, c.Name) {
			g.Errorf("doctor says %+v", c)
		}
	}
	if keys, short := checks["capacity.keys"]; short && user != "bob" {
		g.Errorf("the system's service should take no kernel keys: %+v", keys)
	}
	wanted := failures
	if !slices.Contains(failures, "podman") {
		wanted = append(wanted, "rootless", "gateway", "image", "memory", "cpus", "pids")
	}
	for _, name := range wanted {
		if status := checks[name].Status; status == "" || status == doctor.Warning {
			g.Errorf("doctor has no verdict on %s: %s", name, got.stdout)
		}
	}
	return checks
}

func (g guest) decode(text string, v any) {
	g.Helper()
	if err := json.Unmarshal([]byte(text), v); err != nil {
		g.Fatalf("%v in %q", err, text)
	}
}
