package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"database/sql"
	"encoding/pem"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"navrad/internal/store"
)

var newFixture = flag.Bool("fixture", false, "write a state database of today's format to testdata/state")

// decade is the longest that a team can live, or be kept.
const decade = 10 * 365 * 24 * 3600

// dump returns every row of a database.
func dump(t testing.TB, path string) string {
	db, err := sql.Open("sqlite", "file:"+path+"?mode=ro")
	must(t, err)
	defer db.Close()
	var all strings.Builder
	for table := range strings.FieldsSeq(query(t, db, `SELECT group_concat(name, ' ') FROM sqlite_schema WHERE type = 'table'`)) {
		columns := query(t, db,
			fmt.Sprintf(`SELECT group_concat('CAST(' || name || ' AS TEXT)') FROM pragma_table_info('%s')`, table))
		fmt.Fprintf(&all, "%s: %s\n", table,
			query(t, db, fmt.Sprintf(`SELECT coalesce(group_concat(json_array(%s)), '') FROM %s`, columns, table)))
	}
	return all.String()
}

func query(t testing.TB, db *sql.DB, text string) (value string) {
	t.Helper()
	must(t, db.QueryRowContext(t.Context(), text).Scan(&value))
	return value
}

// fixtureKey is a signing key as the first release stored it, from a seed of zeros.
func fixtureKey(t testing.TB) string {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func fixturePath(format string) string { return "testdata/state/format-" + format + ".db" }

// TestWriteFixture fills every table. A released fixture never changes: a new format gets a new one.
func TestWriteFixture(t *testing.T) {
	t.Parallel()
	if !*newFixture {
		t.Skip("run with -fixture after adding a migration")
	}
	r, lead, _ := editRig(t, setup{files: map[string]string{"state/signing.key": fixtureKey(t)},
		rest: fmt.Sprintf("[budget.ceiling]\ntimeout_secs = %d\n", decade)})
	r.navrad("token", "create", "gone")
	r.navrad("token", "revoke", "gone")
	team := lead.team("timeout_secs", decade, "idempotency_key", "made-once")
	lead.add(team, "dev", "operations", editing, "persona", "debugger", "temperature", 0.5)
	lead.add(team, "spy")
	lead.startRun(team, plan(task("edit", "dev"), task("peek", "spy", "edit")))
	edit := r.job("edit")
	edit.ask("a question")
	edit.edit("one", "ONE")
	edit.call("team_send_message", "toMemberId", "lead", "content", "a letter")
	edit.call("team_bb_publish", "key", "read", "value", "an entry")
	lead.call("team_bb_notifications", "team_id", team)
	edit.call("team_bb_publish", "key", "unread", "value", "another")
	edit.answer("edited")
	r.job("peek").answer("peeked")
	r.job("synthesis").answer("an answer")
	lead.runResult(team)
	is(t, r.navrad("apply", "run-1").code, 0)

	spy := r.hire(lead, team, "secretive")
	spy.call("file_read", "path", ".env")
	spy.answer(canary)
	lead.result(team, "secretive")
	lead.startRun(team, plan(task("first", "spy"), task("second", "spy", "first")))
	r.job("first").answer("half way")
	r.job("second")
	lead.tell(team, "spy", "a queued message")
	must(t, r.daemon.Close())

	db, err := sql.Open("sqlite", filepath.Join(string(r.state()), "state.db"))
	must(t, err)
	defer db.Close()
	for _, table := range []string{"teams", "workspaces", "patches"} {
		_, err = db.ExecContext(t.Context(),
			fmt.Sprintf(`UPDATE %s SET data = json_set(data, '$.workspace', '/srv/work')`, table))
		must(t, err)
	}
	_, err = db.ExecContext(t.Context(), `UPDATE workspaces SET data = json_remove(data, '$.folder');
		UPDATE receipts SET data = json_replace(data, '$.result.workspace', '/srv/work');
		UPDATE patch_applies SET dir = '/srv/work'`)
	must(t, err)
	// A patch's folder is a part of what its digest covers.
	for old := range strings.FieldsSeq(query(t, db, `SELECT group_concat(digest, ' ') FROM patches`)) {
		digest := query(t, db, `UPDATE patches SET digest = navrad_digest(CAST(data AS BLOB))
			WHERE digest = '`+old+`' RETURNING digest`)
		for _, table := range []string{"workspaces", "attempts", "run_tasks", "runs"} {
			_, err = db.ExecContext(t.Context(), `UPDATE `+table+` SET data = replace(data, ?, ?)`, old, digest)
			must(t, err)
		}
	}
	path := fixturePath(query(t, db, `PRAGMA user_version`))
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	_, err = db.ExecContext(t.Context(), `VACUUM INTO ?`, path)
	must(t, err)
}

func TestTodaysFormatHasAFixture(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "state.db")
	fresh, err := store.Open(t.Context(), path)
	must(t, err)
	must(t, fresh.Close())
	db, err := sql.Open("sqlite", path)
	must(t, err)
	defer db.Close()
	if rows := dump(t, fixturePath(query(t, db, `PRAGMA user_version`))); strings.Contains(rows, ": \n") {
		t.Errorf("a table is empty:\n%.2000s", rows)
	}
}

func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	fixtures, err := filepath.Glob(fixturePath("*"))
	must(t, err)
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			keep := fmt.Sprintf("keep_finished_secs = %d\nkeep_audit_secs = %[1]d", decade)
			r := start(t, setup{puppets: true, server: keep, rest: agreeable(t).as("scripted"), files: map[string]string{
				"state/state.db": read(t, fixture), "state/signing.key": fixtureKey(t),
			}})
			is(t, parse(r.navrad("token", "list", "--json").stdout).each("status"), "[active revoked]")
			lead := connect(t, r.url(), strings.TrimSpace(r.navrad("token", "reissue", "lead").stdout))
			const team = "team-2"
			is(t, lead.team("timeout_secs", decade, "idempotency_key", "made-once"), team)
			is(t, lead.member(team, "dev").pick("persona", "tokens_used", "status"), "debugger 110 done")
			is(t, lead.call("flow_result", "flow_id", "run-1").pick("status", "output", "files_changed"),
				"completed an answer 1")
			is(t, lead.call("flow_status", "flow_id", "run-1").at("nodes", 0).pick("files_changed", "merged"), "1 true")
			has(t, lead.diff(team, "teammate", "dev").at("diff"), "-one\n+ONE")
			has(t, r.navrad("diff", "run-1").stdout, "+ONE")
			is(t, lead.call("team_bb_read", "team_id", team, "key", "read").at("value"), "an entry")
			is(t, lead.call("team_bb_notifications", "team_id", team).at("notifications").each("key"), "[unread]")
			is(t, lead.call("team_read_messages", "team_id", team).at("messages").each("content"), "[a letter]")
			is(t, lead.result(team, "secretive").at("withheld"), true)
			is(t, r.navrad("result", team, "secretive").stdout, canary+"\n")
			has(t, r.navrad("logs", team, "dev").stdout, "a question")
			has(t, r.navrad("audit", team).stdout, "run.completed")
			is(t, lead.call("models_list").at("models", 0, "runtime", "total_calls"), 1)

			resumed := r.jobs("second", "a queued message")
			has(t, resumed["second"].work.Task, "> half way")
			is(t, lead.team(), "team-3")
		})
	}
}
