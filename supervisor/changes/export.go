package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/api"
)

// ExportRequest asks for a patch for the operator's commands.
type ExportRequest struct {
	store.PatchQuery
	Incomplete bool   `json:"incomplete,omitempty"` // give it even if it is not whole
	Apply      bool   `json:"apply,omitempty"`      // give all that is needed to apply it
	Dir        string `json:"dir,omitempty"`        // there, if not in its workspace

	Commits    bool  `json:"commits,omitempty"`     // give all that is needed to make a branch of it
	StartFiles []int `json:"start_files,omitempty"` // give only the files at these indexes of its Start
}

// Event returns what the audit log says of the export.
func (req ExportRequest) Event() store.Event {
	return store.Event{
		Kind: "operator.read_patch", Actor: leads.Operator, Object: req.Teammate, Detail: Operands(req.PatchQuery),
	}
}

// Export returns a patch as Find does, whatever its label. The caller logs req.Event.
func (m *Manager) Export(ctx context.Context, req ExportRequest) (api.Export, error) {
	found, err := m.Find(ctx, req.PatchQuery)
	if err != nil {
		return api.Export{}, err
	}
	return found.export(ctx, m.db, m.trees, req)
}

// ExportStored returns a patch from a state folder whose daemon is down. It is audited.
func ExportStored(ctx context.Context, db *store.Store, trees *worktree.Pool, req ExportRequest) (api.Export, error) {
	found, err := find(ctx, db, trees, req.PatchQuery, func(ref Ref) (version, error) {
		v, err := readStored(ctx, db, ref)
		if v.record.Dirty && !filesAreGone(trees, v.record) {
			err = errors.New("navrad was stopped before that attempt had ended: " +
				"start it with navrad serve, and ask again")
		}
		return v, err
	})
	if err != nil {
		return api.Export{}, err
	}
	export, err := found.export(ctx, db, trees, req)
	if err != nil {
		return api.Export{}, err
	}
	event := req.Event()
	event.At = time.Now()
	return export, db.Wait(ctx, db.Write(event))
}

// aboutGitApply matches the notes that are of no use to one who makes a branch.
var aboutGitApply = regexp.MustCompile(`git apply (may|skips)`)

func (f Found) export(
	ctx context.Context, db *store.Store, trees *worktree.Pool, req ExportRequest,
) (api.Export, error) {
	if len(req.StartFiles) > 0 {
		_, contents, err := trees.List(ctx, f.patch.Base, req.StartFiles)
		return api.Export{Delivery: f.Delivery(), StartFiles: contents}, err
	}
	if err := f.CheckWhole(); err != nil && (req.Apply || !req.Incomplete) {
		if _, gone := os.Stat(f.record.Folder); gone == nil {
			err = fmt.Errorf("%w\nAll of the work is kept in %s", err, f.record.Folder)
		}
		return api.Export{}, fmt.Errorf("%w\n`navrad diff %s --incomplete` prints the changes that did fit",
			err, Operands(req.PatchQuery))
	}
	diff, err := f.Diff(anyLabel)
	if err != nil {
		return api.Export{}, err
	}
	for _, why := range f.patch.LeftOut {
		if !slices.Contains(diff.Notes, why) {
			diff.Notes = append(diff.Notes, why)
		}
	}
	export := api.Export{Diff: diff, Delivery: f.Delivery()}
	if req.Commits {
		export.Notes = slices.DeleteFunc(export.Notes, aboutGitApply.MatchString)
		err := f.addCommits(ctx, db, trees, &export)
		return export, err
	}
	if !req.Apply {
		return export, nil
	}

	export.Delivery.Dir = cmp.Or(req.Dir, f.patch.Dir)
	export.Earlier, err = db.AppliedBefore(ctx, export.Delivery)
	if err != nil {
		return api.Export{}, err
	}
	export.Bases, err = db.Bases(append([]string{f.total.Text}, export.Earlier...))
	if err != nil {
		return api.Export{}, err
	}
	maps.Copy(export.Bases, f.bases)
	return export, nil
}
