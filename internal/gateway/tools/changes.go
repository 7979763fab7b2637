package tools

import (
	"context"
	"strings"

	"navrad/internal/store"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/patchview"
)

// inPrivateWorkspace makes a handler that changes the caller's private workspace.
func inPrivateWorkspace[A, R any](change func(*supervisor.Call, *worktree.Tree, A) (R, error)) handler {
	return handle(func(_ context.Context, c *supervisor.Call, args A) (result R, err error) {
		tree, err := c.Tree()
		if err != nil {
			return result, err
		}
		return change(c, tree, args)
	})
}

type writeArgs struct {
	Path    string `json:"path" required:"true" doc:"Relative to the workspace's top folder"`
	Content string `json:"content" required:"true" doc:"All of the file's new text"`
}

func fileWrite(c *supervisor.Call, tree *worktree.Tree, args writeArgs) (worktree.WriteResult, error) {
	return tree.Write(c.PathInCopy(args.Path), args.Content)
}

type editArgs struct {
	Path string `json:"path" required:"true" doc:"Relative to the workspace's top folder"`
	Old  string `json:"old_string" required:"true" doc:"Text that is in the file exactly once"`
	New  string `json:"new_string" required:"true" doc:"What replaces it"`
}

func fileEdit(c *supervisor.Call, tree *worktree.Tree, args editArgs) (worktree.EditResult, error) {
	return tree.Edit(c.PathInCopy(args.Path), args.Old, args.New)
}

type deleteArgs struct {
	Path string `json:"path" required:"true" doc:"A file or an empty folder"`
}

func fileDelete(c *supervisor.Call, tree *worktree.Tree, args deleteArgs) (worktree.DeleteResult, error) {
	return tree.Delete(c.PathInCopy(args.Path))
}

type commitArgs struct {
	Message string `json:"message" required:"true" doc:"What the commit does"`
}

func gitCommit(ctx context.Context, c *supervisor.Call, args commitArgs) (worktree.CommitResult, error) {
	tree, err := c.Tree()
	if err != nil {
		return worktree.CommitResult{}, err
	}
	return tree.Commit(ctx, args.Message, c.Author())
}

type diffArgs struct {
	Teammate string   `json:"teammate" doc:"Whose changes; with neither this nor task, the combined ones of the team's latest run"`
	Attempt  int      `json:"attempt" min:"1" doc:"For a teammate with several tasks in a run; its latest by default"`
	Task     string   `json:"task" doc:"The id of a task in the team's latest run"`
	Stat     bool     `json:"stat" doc:"Only the files, with their counts"`
	Paths    []string `json:"paths" doc:"Only these files, folders or globs"`
}

func teamDiff(ctx context.Context, c *supervisor.Call, args diffArgs) (api.Diff, error) {
	q := store.PatchQuery{Teammate: args.Teammate, Attempt: args.Attempt, Task: strings.TrimSpace(args.Task)}
	return c.Diff(ctx, q, patchview.Filter{Stat: args.Stat, Paths: args.Paths})
}
