package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"navrad/internal/store"
	"navrad/internal/text/shell"
	"navrad/internal/workspace/patch"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
)

type applyFlags struct {
	dir, branch       string
	check, unfinished bool
}

// applied is what apply prints as JSON.
type applied struct {
	Applied      bool         `json:"applied"`
	Dir          string       `json:"dir"`
	Files        []patch.File `json:"files"`
	Commit       string       `json:"base_commit,omitempty"`
	Unfinished   string       `json:"unfinished,omitempty"`
	MissingTasks []string     `json:"missing_tasks,omitempty"`
}

func (c *cli) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply", Short: "Apply a patch to the team's workspace, all or nothing",
		ValidArgsFunction: c.complete(teamOrRunIDs, teammateNames),
		Long: "Apply a teammate's patch, or a run's combined one, to the team's workspace. " +
			"A file that you have changed meanwhile is merged three ways. " +
			"If any file conflicts, all are named and none is changed. Nothing is committed. " +
			"With --branch, your files stay as they are, and the patch becomes a new git branch.",
		Example: "  navrad apply run-1 --check\n  navrad apply run-1 --branch night\n  navrad apply team-1 coder",
	}
	req := patchOf(cmd)
	var f applyFlags
	cmd.Flags().StringVar(&f.dir, "dir", "", "apply it to this `FOLDER` [the team's workspace]")
	cmd.Flags().StringVar(&f.branch, "branch", "", "commit it on a new branch with this `NAME`, one commit a task")
	cmd.Flags().BoolVar(&f.check, "check", false, "only say whether it would apply")
	cmd.Flags().BoolVar(&f.unfinished, "unfinished", false,
		"take the patch of work that failed, was interrupted or is still going on")
	return c.query(cmd, func(in invocation) error {
		if f.branch == "" && cmd.Flags().Changed("branch") {
			return errors.New("--branch is empty: give it a name")
		}
		return f.run(in, *req)
	})
}

func (f applyFlags) run(in invocation, req changes.ExportRequest) (err error) {
	if f.dir != "" {
		req.Dir, err = realPath(f.dir)
		if err != nil {
			return err
		}
	}
	if f.branch != "" {
		return f.runBranch(in, req)
	}
	req.Apply = true
	export, err := fetchPatch(in, req)
	if err != nil {
		return err
	}
	dir := export.Delivery.Dir
	if err := repairApply(in, dir); err != nil {
		return err
	}
	if err := f.checkFinished(export, req.PatchQuery); err != nil {
		return err
	}
	result := applied{!f.check, dir, export.Files, export.Commit, export.Unfinished, export.MissingTasks}
	if len(export.Files) == 0 && len(export.Earlier) == 0 {
		in.note("Nothing was changed, so there is nothing to apply.")
		return in.show(result, "")
	}
	warnIfHeadMoved(in, dir, export.Commit)

	// Until it is recorded, a signal can only have the apply undone.
	var stop context.CancelFunc
	in.ctx, stop = signal.NotifyContext(in.ctx, fatalSignals()...)
	defer stop()
	result.Files, err = applyPatch(in, export, f.check)
	clash, _ := errors.AsType[*patch.ConflictError](err)
	if !f.check && (err == nil || clash != nil && clash.Applied) {
		delivery := export.Delivery
		delivery.Total, delivery.Bases = export.Diff.Diff, export.Bases
		recordDelivery(in, delivery)
	}
	switch {
	case errors.As(err, new(*patch.HalfApplied)):
		return fmt.Errorf("in %s, %w", dir, err)
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("nothing in %s was changed: interrupted", dir)
	case err != nil:
		return fmt.Errorf("nothing in %s was changed: %w", dir, err)
	case f.check:
		in.note("The patch would apply to %s.", dir)
	default:
		in.note("Applied to %s.", dir)
	}
	return in.show(result, fileTable(result.Files))
}

// checkFinished refuses the patch of work that did not complete, unless the user asked for that.
func (f applyFlags) checkFinished(export api.Export, q store.PatchQuery) error {
	again := "add --unfinished to apply it all the same"
	if f.branch != "" {
		again = fmt.Sprintf("commit it all the same with `navrad apply %s --unfinished --branch %s`",
			changes.Operands(q), shell.Join(f.branch))
	}
	switch {
	case export.Unfinished == "":
		return nil
	case len(export.Files) == 0 && len(export.MissingTasks) > 0:
		return fmt.Errorf("nothing was changed, because %s, and its patch is empty: "+
			"take a task's changes with `navrad apply %s --task ID --unfinished`", export.Unfinished, q.Of)
	case !f.unfinished:
		return fmt.Errorf("nothing was changed, because %s: read the patch with `navrad diff %s`, and %s",
			export.Unfinished, changes.Operands(q), again)
	}
	return nil
}

// warnIfHeadMoved says so if dir is no longer at the commit that a patch was made on.
func warnIfHeadMoved(in invocation, dir, base string) {
	if base == "" {
		return
	}
	if head := worktree.Head(dir); head != "" && head != base {
		in.note("The patch was made on commit %.12s, and HEAD in %s is now %.12s.", base, dir, head)
	}
}

// fatalSignals returns those that would end this process, and can be caught.
func fatalSignals() []os.Signal {
	return slices.DeleteFunc([]os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGPIPE,
		syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV,
		syscall.SIGSYS, syscall.SIGSTKFLT,
	}, signal.Ignored)
}

func fileTable(files []patch.File) string {
	var rows [][]string
	for _, f := range files {
		name := f.Path
		what := fmt.Sprintf("+%d -%d", f.Added, f.Removed)
		if f.From != "" {
			name = f.From + " -> " + f.Path
		}
		if f.Skipped {
			what = "already applied"
		} else if f.Binary {
			what = "binary"
		}
		if f.Merged {
			what += ", merged with your changes"
		}
		rows = append(rows, []string{f.Status, name, what})
	}
	return table(rows...)
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
