package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"navrad/internal/admin"
	"navrad/internal/daemon"
	"navrad/internal/leads"
	"navrad/internal/patch"
	"navrad/internal/store"
	"navrad/internal/supervisor"
)

// patchOf gives cmd the arguments that name a patch.
func patchOf(cmd *cobra.Command) *store.PatchQuery {
	q := new(store.PatchQuery)
	cmd.Use += " {RUN | TEAM [TEAMMATE]}"
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.Flags().StringVar(&q.Task, "task", "", "the `ID` of one task of the run")
	cmd.Flags().IntVar(&q.Attempt, "attempt", 0, "which of the teammate's attempts, if it had several tasks [the latest]")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		q.Of, q.Teammate = args[0], strings.Join(args[1:], "")
		if q.Teammate != "" && q.Task != "" || q.Attempt != 0 && q.Teammate == "" || q.Attempt < 0 {
			return errors.New("name a teammate or a --task, not both; --attempt goes with a teammate, and counts from 1")
		}
		return nil
	}
	return q
}

// fetchPatch asks the daemon, or if that is down reads its state folder.
func fetchPatch(in invocation, q store.PatchQuery) (supervisor.Diff, error) {
	diff, err := admin.Diff.Call(in.ctx, in.adminSocket(), q)
	if errors.Is(err, admin.ErrDown) {
		err = withState(func(in invocation, registry leads.Registry) (err error) {
			if diff, err = supervisor.StoredDiff(in.ctx, registry.Store, q); err != nil {
				return err
			}
			read := store.Event{At: time.Now(), Kind: "operator.read_patch", Actor: leads.Operator, Object: q.Teammate, Detail: supervisor.Operands(q)}
			return registry.Store.Wait(in.ctx, registry.Store.Write(read))
		})(in)
	}
	for _, note := range diff.Notes {
		in.remark("note: %s", note)
	}
	return diff, err
}

func (c *cli) diff() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff", Short: "Print a teammate's patch, or a run's combined one",
		ValidArgsFunction: c.complete(teamOrRunIDs, teammateNames),
		Long:              "Print a teammate's patch, or a run's combined one, in a form that git apply takes. It works with the daemon up or down.",
		Example:           "  navrad diff run-1\n  navrad diff run-1 --task fix\n  navrad diff team-1 coder | git apply --stat",
	}
	q := patchOf(cmd)
	return c.query(cmd, func(in invocation) error {
		diff, err := fetchPatch(in, *q)
		if err != nil {
			return err
		}
		if len(diff.Files) == 0 {
			in.remark("Nothing was changed.")
		}
		if _, terminal := terminalSize(in.out); terminal || in.json {
			return in.show(diff, diff.Diff)
		}
		_, err = io.WriteString(in.out, diff.Diff) // byte for byte, or it would not apply
		return err
	})
}

func (c *cli) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply", Short: "Apply a patch to the team's workspace, all or nothing",
		ValidArgsFunction: c.complete(teamOrRunIDs, teammateNames),
		Long:              "Apply a teammate's patch, or a run's combined one, to the team's workspace. If any file conflicts, all are named and none is changed. Nothing is committed.",
		Example:           "  navrad apply run-1 --check\n  navrad apply team-1 coder",
	}
	q := patchOf(cmd)
	dir := cmd.Flags().String("dir", "", "apply it to this `FOLDER` [the team's workspace]")
	check := cmd.Flags().Bool("check", false, "only say whether it would apply")
	return c.query(cmd, func(in invocation) error {
		diff, err := fetchPatch(in, *q)
		if err != nil {
			return err
		}
		target, rows := cmp.Or(*dir, diff.Workspace), [][]string{}
		if len(diff.Files) == 0 {
			in.remark("Nothing was changed, so there is nothing to apply.")
		} else if diff.Files, err = applyPatch(in, diff, target, *check); err != nil {
			return fmt.Errorf("nothing in %s was changed: %w", target, err)
		}
		for _, f := range diff.Files {
			rows = append(rows, []string{f.Status, f.Path, fmt.Sprintf("+%d -%d", f.Added, f.Removed)})
			if f.Skipped {
				rows[len(rows)-1][2] = "already applied"
			} else if f.Binary {
				rows[len(rows)-1][2] = "binary"
			}
		}
		return in.show(map[string]any{"applied": !*check, "dir": target, "files": diff.Files}, table(rows...))
	})
}

// applyPatch keeps out of the daemon's own files, which a workspace may hold unseen.
func applyPatch(in invocation, diff supervisor.Diff, dir string, check bool) ([]patch.File, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	for _, own := range daemon.OwnFiles(in.cfg) {
		if resolved, err := filepath.EvalSymlinks(own); err == nil {
			own = resolved
		}
		for _, f := range diff.Files {
			if rel, err := filepath.Rel(own, filepath.Join(dir, f.Path)); err == nil && filepath.IsLocal(rel) {
				return nil, fmt.Errorf("the patch touches %q, which is among the daemon's own files", f.Path)
			}
		}
	}
	return patch.Apply(in.ctx, dir, diff.Diff, check)
}
