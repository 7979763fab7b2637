package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"navrad/internal/protocol/unixsock"
	"navrad/token"
)

// rewrite changes the config in dir.
func rewrite(t testing.TB, dir string, oldNew ...string) {
	t.Helper()
	write(t, filepath.Join(dir, "config.toml"), strings.NewReplacer(oldNew...).Replace(read(t, dir, "config.toml")))
}

func TestAReloadAppliesToNewAttempts(t *testing.T) {
	t.Parallel()
	before, after := agreeable(t), agreeable(t)
	r := start(t, setup{puppets: true, files: map[string]string{"core/personas/none.txt": "", "teams/none.txt": ""},
		rest: "[budget]\nmax_parallel = 1\nmax_agents = 3\n" + before.as("first")})
	lead := r.lead()
	team := lead.team()
	old := r.hire(lead, team, "old")
	lead.assign(team, "queued", "work")

	good := read(t, r.dir, "config.toml")
	for bad, why := range map[string]string{"max_parallel = 0": "max_parallel", "max_at_once = 2": "line"} {
		rewrite(t, r.dir, "max_parallel = 1", bad, "max_agents = 3", "max_agents = 4")
		got := r.navrad("reload")
		is(t, got.code, 1)
		has(t, got.stderr, why)
		_, err := r.daemon.Reload(t.Context())
		has(t, err, "the old one stays")
		write(t, r.cfg.Path, good)
	}
	is(t, lead.status(lead.team()).at("budget", "max_agents"), 3)

	write(t, filepath.Join(r.dir, "core/personas/pirate.yaml"), "persona_name: pirate\ncore_mandate: Find treasure.\n")
	write(t, filepath.Join(r.dir, "teams/crew.yaml"), "members: [{name: a, persona: pirate}]\n")
	rewrite(t, r.dir, "max_parallel = 1", "max_parallel = 2", "max_agents = 3", "max_agents = 7",
		before.url, after.url, "models.first", "models.second", r.cfg.Server.TCP, "127.0.0.1:1")
	is(t, r.navrad("reload").stdout, "reloaded, but these keys need a restart: server.tcp\n")

	is(t, parse(r.started().ask("hi").text).at("model"), "second")
	is(t, parse(old.ask("hi").text).at("model"), "first")
	is(t, []int{len(before.seen()), len(after.seen())}, "[1 1]")
	is(t, lead.status(lead.team()).at("budget", "max_agents"), 7)
	has(t, lead.call("personas_list"), "pirate")
	has(t, lead.tools(), "ask_crew")
	has(t, r.navrad("audit").stdout, "config.refused", "config.reloaded")
}

func TestSIGHUPChangesTheNextContainersLimit(t *testing.T) {
	t.Parallel()
	s := startService(t, setup{server: "container_pids = 100"})
	team := s.lead.team()
	s.lead.assign(team, "old", "work")
	s.next()
	if s.lead.member(team, "old").at("limits", "pids").v == nil {
		t.Skip("this user's containers have no limits")
	}
	rewrite(t, s.dir, "container_pids = 100", "container_pids = 77")
	must(t, s.daemon.cmd.Process.Signal(syscall.SIGHUP))
	eventually(t, "it has reloaded", func() bool { return strings.Contains(s.ok("audit"), "config.reloaded") })
	s.lead.assign(team, "new", "work")
	s.next()
	for name, want := range map[string]int{"old": 100, "new": 77} {
		is(t, s.lead.member(team, name).at("limits", "pids"), want)
		is(t, s.podman.Run(t, "inspect", "--format={{.HostConfig.PidsLimit}}", s.sandbox(team, name)), want)
	}
	s.ok("stop", "--all")
}

func TestTheDaemonTellsSystemdHowItIs(t *testing.T) {
	dir, err := os.MkdirTemp("", "notify")
	must(t, err)
	defer os.RemoveAll(dir)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "s")})
	must(t, err)
	defer socket.Close()
	said := func() string {
		return receive(t, inBackground(func() string {
			buf := make([]byte, 100)
			n, _ := socket.Read(buf)
			return string(buf[:n])
		}))
	}
	in := install(t, "containerized = false", setup{rest: agreeable(t).as("scripted")})
	t.Setenv("NOTIFY_SOCKET", filepath.Join(dir, "s"))
	t.Setenv("WATCHDOG_USEC", "300000")
	daemon := in.serve()
	is(t, []string{said(), said(), said()}, "[READY=1 WATCHDOG=1 WATCHDOG=1]")
	must(t, daemon.cmd.Process.Signal(syscall.SIGTERM))
	for state := said(); state != "STOPPING=1"; state = said() {
		is(t, state, "WATCHDOG=1")
	}
}

func get(t testing.TB, client *http.Client, url, token string) (status int, text string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Close = true
	resp, err := client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(body)
}

func TestMetricsAndAuditCoverTheWorkAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	r := start(t, setup{
		puppets: true, rest: "[budget]\nmax_parallel = 1\n" + agreeable(t).as("scripted", `api_key_env = "TEST_KEY"`),
	})
	lead := r.lead()
	team := lead.team()
	done := r.hire(lead, team, "done")
	done.ask("hi")
	done.refused("team_create", "name", "x")
	done.answer("ok")
	crashed := r.hire(lead, team, "crashed")
	crashed.exit <- outcome{code: 1}
	busy := r.hire(lead, team, "busy")
	lead.assign(team, "queued", "work")
	is(t, done.ask("too late").status, 401)
	is(t, lead.ask("hi").status, 403)
	lead.refused("no_such_tool")

	_, metrics := get(t, web, r.url()+"/metrics", "")
	has(t, metrics, `navra_attempts_total{outcome="done"} 1`, `navra_attempts_total{outcome="crashed"} 1`,
		"navra_queue_depth 1\n", "navra_slots_in_use 1\n",
		"navra_queue_wait_seconds_count 3", "navra_spawn_seconds_count ",
		`navra_tokens_total{kind="prompt",model="scripted"} 100`,
		`navra_refusals_total{kind="tool"} 2`, `navra_refusals_total{kind="model"} 1`,
		`navra_refusals_total{kind="request"} 1`, `navra_tool_calls_total{tool="team_add"} 4`)
	sandbox := &http.Client{Transport: unixsock.Transport(r.state().GatewaySocket())}
	for token, want := range map[string]int{"": 401, busy.token: 403, lead.token: 200} {
		status, _ := get(t, sandbox, "http://navrad/metrics", token)
		is(t, status, want)
	}

	lead.call("team_shutdown", "team_id", team)
	_, metrics = get(t, web, r.url()+"/metrics", "")
	has(t, metrics, "navra_queue_depth 0\n", "navra_sandboxes 0\n")
	audit := r.navrad("audit").stdout
	has(t, audit, "token.created", "teammate.added", "tool.called", "tool.refused", "request.refused",
		"model.refused", "no_such_tool")
	for _, secret := range []string{"sk-test-key", lead.token[len(lead.token)-40:], done.token[len(done.token)-40:]} {
		lacks(t, audit+metrics+fmt.Sprint(r.logs.All()), secret)
	}
}

func TestLeadsConnectOverTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	pair := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	r := start(t, setup{server: "tls_cert = \"cert.pem\"\ntls_key = \"work/tls\"", rest: agreeable(t).as("scripted"),
		files: map[string]string{
			"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
			"work/tls": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		}})
	status, _ := get(t, web, r.url()+"/healthz", "")
	is(t, status, http.StatusBadRequest)

	plain := web.Transport
	defer func() { web.Transport = plain }()
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	web.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}
	lead := connect(t, r.daemon.URL(), r.mint(token.Claims{}))
	team := lead.team()
	lead.assign(team, "w", "work")
	is(t, lead.result(team, "w").at("output"), "ok")
	lacks(t, lead.call("file_tree"), "tls")
}

func TestAPersonWorksInACheckoutThatTheServiceCannotRead(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("it takes root to be two users")
	}
	const serviceID, personID, strangerID = 61001, 61002, 61003
	dir, err := os.MkdirTemp("", "navra-users-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	model := script(t, func(req request) reply {
		switch results := req.results(); {
		case req.job() == "plan":
			return says(`[{"id": "fix", "member": "developer", "task": "Fix it"}]`)
		case req.job() == "synthesis":
			return says(req.task())
		case len(results) == 0:
			return calls("file_edit", "path", "poem.txt", "old_string", "one", "new_string", "ONE")
		case len(results) == 1:
			return calls("file_write", "path", "new/file.txt", "content", "x")
		case len(results) == 2:
			return calls("file_tree")
		default:
			return says(results[2])
		}
	})
	config := configure(t, dir, "containerized = false\n"+
		"admin_socket = \"run/admin.sock\"", setup{rest: labelRules + model.as("scripted"), files: map[string]string{
		"run/.keep": "", "state/.keep": "", "home/poem.txt": poem, "home/.env": canary, "home/customers/list.md": "names",
	}}).Path
	navrad := filepath.Join(dir, "navrad")
	prepare := exec.Command("sh", "-ec", `install "$1" navrad; chmod 755 .; chown -R $2:$2 run state; chmod 750 run; `+
		`chmod 700 state home; chown -R $3:$3 home`,
		"", binary(t, "navrad"), fmt.Sprint(serviceID), fmt.Sprint(personID))
	prepare.Dir = dir
	is(t, run(t, prepare).code, 0)
	as := func(id uint32, cwd string, groups ...uint32) installation {
		return installation{t, dir, func(args ...string) *exec.Cmd {
			cmd := exec.Command(navrad, append(args, "--config", config)...)
			cmd.Dir, cmd.SysProcAttr = filepath.Join(dir, cwd), &syscall.SysProcAttr{
				Credential: &syscall.Credential{Uid: id, Gid: id, Groups: groups},
			}
			return cmd
		}}
	}
	person := as(personID, "home", serviceID)
	has(t, person.run("run", "go").stderr, "belongs to another user")
	daemon := as(serviceID, "").serve()
	has(t, as(strangerID, "").run("approve").stderr, "member of its group")

	answer := person.ok("run", "--write", "Fix the poem")
	has(t, answer, "poem.txt")
	lacks(t, answer, "customers")
	lacks(t, answer, ".env")
	is(t, read(t, dir, "home/poem.txt"), poem)
	eventually(t, "the copy is gone", func() bool {
		left, _ := os.ReadDir(filepath.Join(dir, "state/uploads"))
		return len(left) == 0
	})

	person.ok("apply", "run-1")
	has(t, read(t, dir, "home/poem.txt"), "ONE")
	info, err := os.Stat(filepath.Join(dir, "home/new/file.txt"))
	must(t, err)
	is(t, info.Sys().(*syscall.Stat_t).Uid, personID)
	has(t, person.ok("audit"), "operator.read_patch")

	// With the service down, root acts as its user.
	team := connect(t, daemon.url, person.ok("token", "create", "me")).team()
	daemon.end(syscall.SIGTERM)
	is(t, as(0, "").ok("stop", "--all"), team)
	is(t, run(t, exec.Command("find", filepath.Join(dir, "state"), "-user", "root")).stdout, "")
}

func TestAStricterLabelReachesAPrivateWorkspace(t *testing.T) {
	t.Parallel()
	r, lead, team := editRig(t, setup{})
	p := r.hire(lead, team, "w", "operations", editing)
	p.call("file_write", "path", "mine.txt", "content", "kept")
	p.answer("done")
	lead.result(team, "w")
	rewrite(t, r.dir, `"customers/**"`, `"customers/**", "poem.txt"`)
	is(t, r.navrad("reload").code, 0)
	lead.tell(team, "w", "again")
	files := r.started().call("file_tree")
	has(t, files, "mine.txt")
	lacks(t, files, "poem.txt")
}
