package e2e

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"navrad/token"
)

func TestABadTokenGets401AndChangesNothing(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	parts := strings.Split(lead.token, ".")
	encode := base64.RawURLEncoding.EncodeToString
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	must(t, err)
	revoked := r.mint(token.Claims{})
	is(t, r.navrad("token", "revoke", revoked).code, 0)
	finished := r.hire(lead, team, "w")
	finished.answer("done")
	lead.result(team, "w")
	stranger, _, _ := puppetRig(t, "")

	for name, c := range map[string]struct{ token, says string }{
		"none":    {"", "no token"},
		"garbage": {"abc", "not issued"},
		"expired": {r.mint(token.Claims{ExpiresAt: time.Now().Add(-time.Minute)}), "expired"},
		"revoked": {revoked, "revoked"},
		"altered": {parts[0] + "." + encode(
			[]byte(strings.Replace(string(payload), `"sub"`, `"clearance":"Secret","sub"`, 1))) + "." + parts[2], "altered"},
		"alg none": {encode([]byte(`{"alg":"none","typ":"JWT"}`)) + "." + parts[1] + ".", "not issued"},
		"foreign":  {stranger.mint(token.Claims{}), "not issued"},
		"ended":    {finished.token, "attempt has ended"},
	} {
		for _, path := range []string{"/mcp", "/v1/chat/completions"} {
			got := post(t.Context(), r.url()+path, c.token, rpc("team_bb_publish", "team_id", team, "key", "k", "value", "v"))
			if got.status != http.StatusUnauthorized || !strings.Contains(got.text, c.says) ||
				got.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s token at %s: %d %s", name, path, got.status, got.text)
			}
		}
	}
	is(t, lead.status(team).at("blackboard_keys"), "[]")
	is(t, post(t.Context(), r.url()+"/mcp", lead.token, rpc("team_list"), "Origin", "https://evil.example").status, 403)
	is(t, post(t.Context(), r.url()+"/mcp", lead.token, rpc("team_list"), "Origin", "http://localhost:3000").status, 200)
}

func TestATeammatesTokenIsChainedScopedAndShortLived(t *testing.T) {
	t.Parallel()
	r, lead, _ := puppetRig(t, "")
	binary(t, "navrad") // built before the team's clock starts
	team := lead.team("timeout_secs", 100)
	p := r.hire(lead, team, "w", "operations", []string{"read"}, "tools", []string{"file_read"})
	claims := parse(r.navrad("token", "inspect", "--json", p.token).stdout)
	leadClaims := parse(r.navrad("token", "inspect", "--json", lead.token).stdout)

	is(t, claims.pick("team", "operations", "tools"),
		team+" [read] [team_bb_publish team_bb_read team_bb_notifications file_read]")
	is(t, claims.at("chain"), []any{leadClaims.at("chain", 0), leadClaims.at("id")})
	expires, err := time.Parse(time.RFC3339, claims.at("expires_at").String())
	must(t, err)
	if ttl := time.Until(expires); ttl < 30*time.Second || ttl > 101*time.Second {
		t.Errorf("the token lasts %v in a team of 100 s", ttl)
	}
	is(t, leadClaims.at("expires_at"), nil)
}

func TestACallerReachesOnlyItsOwnTeams(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	lead.add(team, "w")
	lead.call("team_bb_publish", "team_id", team, "key", "k", "value", "v")
	before := lead.status(team).pick("members", "blackboard_keys", "budget", "state")

	other := r.lead()
	calls := map[string][]any{
		"team_add": {"name", "x"}, "team_message": {"to", "w", "message", "hi"}, "team_wait": {},
		"team_result": {"teammate", "w"},
		"team_remove": {"teammate", "w"}, "team_extend": {"max_tokens", 1}, "team_shutdown": {},
		"agent_signal": {"agent_id", "w", "signal", "pause"},
		"team_status":  {}, "team_bb_publish": {"key", "k2", "value", "v"}, "team_bb_read": {"key", "k"},
		"team_bb_notifications": {},
		"file_tree":             {}, "file_grep": {"pattern", "x"}, "file_read": {"path", "src/auth.go"},
		"team_diff": {}, "team_run": {"objective", "x"}, "team_send_message": {"toMemberId", "w", "content", "x"},
		"team_broadcast":     {"content", "x"},
		"team_read_messages": {}, "team_list_tasks": {}, "team_claim_task": {"taskId", "a"},
		"team_heartbeat_task": {"taskId", "a"},
		"team_release_task":   {"taskId", "a"}, "team_reassign_task": {"taskId", "a", "toMemberId", "w"},
	}
	all := append(lead.tools(), "team_claim_task", "team_heartbeat_task", "team_release_task", "team_reassign_task")
	cousin := r.hire(lead, lead.team(), "cousin", "tools", all)
	for tool, args := range calls {
		for _, outsider := range []*caller{other, cousin.caller} {
			has(t, outsider.refused(tool, append(args, "team_id", team)...), "you have no team")
		}
	}
	is(t, len(calls), len(all)-11) // the rest name no team
	is(t, other.call("team_list").at("teams"), "[]")
	is(t, cousin.call("team_list").at("teams"), "[]")
	is(t, lead.status(team).pick("members", "blackboard_keys", "budget", "state"), before)

	// Holding the lead's tools does not make a teammate the lead of its own team.
	for _, tool := range []string{"team_add", "team_run", "team_diff", "team_message", "team_wait", "team_result",
		"team_remove", "team_extend", "team_shutdown", "agent_signal"} {
		has(t, cousin.refused(tool, calls[tool]...), "only the lead")
	}
}

func TestACallerListsAndCallsOnlyWhatItWasGranted(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	plain := r.hire(lead, team, "plain")
	is(t, plain.tools(), "[file_grep file_read file_tree flow_escalate flow_result flow_status models_list "+
		"personas_list team_ask team_bb_notifications team_bb_publish team_bb_read team_give_up]")
	lacks(t, post(t.Context(), r.url()+"/mcp", plain.token, map[string]any{
		"jsonrpc": "2.0", "id": 1, "method": "tools/list",
	}).text, "team_id")
	has(t, plain.call("file_read", "team_id", "crew", "path", "src/auth.go"), "hunter2")
	has(t, plain.refused("team_create", "name", "mine"), "not granted team_create", "file_read")

	has(t, lead.add(team, "half", "tools", []string{
		"file_read", "file_grep",
	}, "operations", []string{"search", "list"}).at("notes"),
		"file_read cannot be called without the operation read", "none of its tools uses list")
	lead.tell(team, "half", "work")
	half := r.started()
	is(t, half.tools(), "[file_grep team_bb_notifications team_bb_publish team_bb_read]")
	half.refused("file_read", "path", "src/auth.go") // the tool without its operation
	half.refused("file_tree")                        // the operation without its tool
	is(t, half.call("file_grep", "pattern", "hunter2").at("matches").each("path"), "[src/auth.go]")
	is(t, slices.Contains(lead.tools(), "team_create"), true)

	lead.add(team, "sync") // the log is written in order
	has(t, r.navrad("audit", team).stdout, `tool.refused team-1 actor="team-1/plain" object="team_create"`,
		`tool.called team-1 actor="team-1/half" object="file_grep"`)
}

func TestFilesOutsideTheWorkspaceAreRefused(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	write(t, filepath.Join(r.dir, "outside.txt"), "far away")
	write(t, filepath.Join(r.dir, "work/top.txt"), "nearby")
	must(t, os.Symlink(r.dir, filepath.Join(r.dir, "work/link")))
	p := r.hire(lead, team, "w")
	for _, path := range []string{"../outside.txt", filepath.Join(r.dir, "outside.txt"), "link/outside.txt",
		"../state/signing.key", "src/../../outside.txt"} {
		p.refused("file_read", "path", path)
		p.refused("file_grep", "pattern", "a", "path", path)
		p.refused("file_tree", "path", filepath.Dir(path))
	}
	is(t, p.call("file_grep", "pattern", "far away").at("matches"), "[]")
	lead.refused("team_create", "name", "out", "workspace", r.dir)

	narrow := r.hire(lead, lead.team("workspace", "src"), "w", "tools", leadTools)
	has(t, narrow.call("file_read", "path", "auth.go"), "hunter2")
	narrow.refused("file_read", "path", "../top.txt")
	narrow.refused("team_create", "name", "wider", "workspace", filepath.Join(r.dir, "work"))
}

func TestInputPastALimitIsRefusedAndNotStored(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	lead.add(team, "w")
	mib := strings.Repeat("x", 1<<20)
	has(t, lead.refused("team_message", "team_id", team, "to", "w", "message", mib+"x"), "1 MiB")
	has(t, lead.refused("team_bb_publish", "team_id", team, "key", "k", "value", mib+"x"), "1 MiB")
	has(t, lead.refused("team_bb_publish", "team_id", team, "key", strings.Repeat("é", 257), "value", "v"), "256")
	has(t, lead.refused("team_add", "team_id", team, "name", strings.Repeat("é", 65)), "64")
	has(t, lead.refused("team_create", "name", strings.Repeat("é", 65)), "64")
	has(t, lead.refused("team_create", "name", "big", "max_agents", 201), "ceiling of 200")
	has(t, lead.refused("team_create", "name", "odd", "timeout_secs", 0), "at least 1")
	huge := post(t.Context(), r.url()+"/mcp", lead.token,
		rpc("team_bb_publish", "team_id", team, "key", "k", "value", strings.Repeat(mib, 4)))
	is(t, huge.status, 413)
	has(t, huge.text, "4 MiB")
	is(t, lead.status(team).pick("teammates", "working", "blackboard_keys"), "1 0 []")
	is(t, lead.call("team_list").at("teams").each("team_id"), []string{team})

	// At the limits, all is accepted whole.
	lead.add(team, strings.Repeat("é", 64))
	lead.call("team_bb_publish", "team_id", team, "key", strings.Repeat("é", 256), "value", mib)
	entry := lead.call("team_bb_read", "team_id", team, "key", strings.Repeat("é", 256), "max_bytes", 2<<20)
	is(t, entry.at("value"), mib)
	lead.tell(team, "w", mib)
	is(t, r.started().work.Task, mib)
}

func TestRevokingALeadEndsItsTeams(t *testing.T) {
	t.Parallel()
	r, lead, team := puppetRig(t, "")
	p := r.hire(lead, team, "w")
	p.call("team_bb_publish", "key", "findings/w", "value", "too late")
	waited := inBackground(func() error { _, err := lead.try("team_wait", "team_id", team); return err })
	is(t, r.navrad("token", "revoke", "lead").code, 0)
	is(t, receive(t, waited) != nil, true)
	receive(t, p.stopped)
	is(t, p.ask("hi").status, 401)
	has(t, r.navrad("result", team).stdout, "is shut_down")
	eventually(t, "the operator can read its result", func() bool {
		return r.navrad("result", team, "w").stdout == "too late\n"
	})
}
