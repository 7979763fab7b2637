package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"navrad/internal/daemon"
	"navrad/internal/workspace/patch"
	"navrad/supervisor/api"
)

// These put a patch into the user's folder, and undo an apply that was killed there.

func applyPatch(in invocation, export api.Export, check bool) ([]patch.File, error) {
	dir, err := realPath(export.Delivery.Dir)
	if err != nil {
		return nil, err
	}
	target, err := openTarget(in, dir)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	bundle := patch.Bundle{Text: export.Diff.Diff, Bases: export.Bases, Earlier: export.Earlier}
	if err := checkNotOwn(in, dir, export.Files); err != nil {
		return nil, err
	}
	target.Sync = true
	return target.Apply(in.ctx, bundle, check)
}

// checkNotOwn keeps a patch out of the daemon's own files, which a workspace may hold unseen.
func checkNotOwn(in invocation, dir string, files []patch.File) error {
	for _, own := range daemon.OwnFiles(in.cfg) {
		if resolved, err := filepath.EvalSymlinks(own); err == nil {
			own = resolved
		}
		for _, f := range files {
			for _, name := range []string{f.Path, f.From} {
				rel, err := filepath.Rel(own, filepath.Join(dir, name))
				if name != "" && err == nil && filepath.IsLocal(rel) {
					return fmt.Errorf("the patch touches %q, which is among the daemon's own files", name)
				}
			}
		}
	}
	return nil
}

func openTarget(in invocation, dir string) (*patch.Target, error) {
	target, err := patch.Open(in.ctx, dir)
	if err == nil && target.Repaired {
		in.note("An apply in %s was killed before it had finished. Its changes have been undone.", dir)
	}
	return target, err
}

// repairApply undoes an apply that was killed in dir, or one of this user's in a
// folder around it, if there was one. dir need not exist.
func repairApply(in invocation, dir string) error {
	folders := []string{dir}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && dir != "" {
		folders = slices.AppendSeq(folders, patch.Parents(resolved))
	}
	for _, folder := range folders {
		if !hasStage(folder, folder == dir) {
			continue
		}
		target, err := openTarget(in, folder)
		if err != nil {
			return fmt.Errorf("in %s, %w", folder, err)
		}
		target.Close()
	}
	return nil
}

// hasStage reports whether an apply is under way in dir, or was killed there.
func hasStage(dir string, anyOwner bool) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		var stat syscall.Stat_t
		return patch.IsStage(e.Name()) &&
			(anyOwner || syscall.Lstat(filepath.Join(dir, e.Name()), &stat) == nil && int(stat.Uid) == os.Geteuid())
	})
}
