package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The two archives were written by a navrad built from commit e929d95, with the key of fixtureKey. It had
// completed run-1. In run-2 a teammate had edited a file and was waiting for its model when the backup was
// made. The daemon was then killed, so that edit is only in a private workspace, and the rest in SQLite's log.
func TestTheFolderAndTheBackupOfAnEarlierReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"folder", "backup"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			keep := fmt.Sprintf("containerized = false\nkeep_finished_secs = %d\nkeep_audit_secs = %[1]d", decade)
			in := install(t, keep, setup{rest: agreeable(t).as("scripted")})
			archive, err := filepath.Abs("testdata/state/format-4-" + kind + ".tar.gz")
			must(t, err)
			if state := filepath.Join(in.dir, "state"); kind == "folder" {
				must(t, os.Mkdir(state, 0o700))
				is(t, run(t, exec.Command("tar", "--no-same-owner", "-xzf", archive, "-C", state)), outcome{})
			} else {
				in.ok("restore", archive)
			}

			daemon := in.serve()
			is(t, parse(in.ok("token", "list", "--json")).each("status"), "[active revoked]")
			is(t, in.ok("result", "run-1"), "an answer")
			has(t, in.ok("diff", "run-1"), "-one\n+ONE")
			is(t, parse(in.ok("attach", "run-1", "--json")).at("tasks", 0, "files_changed"), 1)
			has(t, in.ok("logs", "team-1", "dev"), "file_edit", "edited")
			has(t, in.ok("audit", "team-1"), "run.completed")
			has(t, in.ok("logs", "team-2", "dev", "--attempt", "1"), "TWO")
			if kind == "folder" {
				eventually(t, "the unfinished edit is a patch", func() bool {
					return in.run("diff", "team-2", "dev", "--attempt", "1").stdout != ""
				})
				has(t, in.ok("diff", "team-2", "dev", "--attempt", "1"), "-two\n+TWO")
			} else {
				lost := in.run("diff", "team-2", "dev", "--attempt", "1")
				is(t, lost.code, 1)
				has(t, lost.stderr, "not in the backup")
			}
			if team := connect(t, daemon.url, in.ok("token", "reissue", "lead")).team(); team == "team-1" || team == "team-2" {
				t.Errorf("%s was given out again", team)
			}
		})
	}
}
