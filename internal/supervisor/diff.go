package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"navrad/ifc"
	"navrad/internal/patch"
	"navrad/internal/shell"
	"navrad/internal/store"
	"navrad/supervisor/taskboard"
)

// Diff is a patch against a team's workspace.
type Diff struct {
	Diff      string       `json:"diff"`
	Files     []patch.File `json:"files"`
	Workspace string       `json:"workspace,omitempty"` // the folder that it applies to
	Label     ifc.Label    `json:"label"`
	Notes     []string     `json:"notes,omitempty"`
}

// Diff returns the changes of a teammate, of a task, or of the team's latest run. Access: LeadsOnly.
func (c *Call) Diff(ctx context.Context, q store.PatchQuery) (Diff, error) {
	t := c.team
	q.Of = t.id
	if _, err := c.s.transact(func(*txn) (err error) {
		if q.Teammate != "" {
			_, err = t.author(q.Teammate, q.Attempt, c.Reader)
		}
		return err
	}); err != nil {
		return Diff{}, err
	}
	diff, err := c.s.diff(ctx, t, q)
	if err != nil {
		return Diff{}, err
	}
	if diff.Label = diff.Label.Join(t.Origin); !c.Reader.Admit(diff.Label) {
		return Diff{}, c.withheldPatch(diff.Label, q)
	}
	return diff, nil
}

func (c *Call) withheldPatch(label ifc.Label, q store.PatchQuery) error {
	if c.caller.attempt != nil {
		return c.Withheld("This patch", label)
	}
	return fmt.Errorf("this patch is withheld: it is labelled %s, above your token's clearance, %s. The operator can read it with `navrad diff %[3]s`, and take it with `navrad apply %[3]s`",
		label.Confidentiality, c.Reader.Clearance, Operands(q))
}

// Operands names a patch to the operator's commands.
func Operands(q store.PatchQuery) string {
	words := []string{q.Of}
	if q.Teammate != "" {
		words = append(words, shell.Join(q.Teammate))
	}
	if q.Attempt > 0 {
		words = append(words, fmt.Sprintf("--attempt=%d", q.Attempt))
	}
	if q.Task != "" {
		words = append(words, "--task="+shell.Join(q.Task))
	}
	return strings.Join(words, " ")
}

func (s *Supervisor) diff(ctx context.Context, t *team, q store.PatchQuery) (Diff, error) {
	if err := s.settled(ctx, t); err != nil {
		return Diff{}, err
	}
	return findDiff(ctx, s.opts.Store, q, func(ctx context.Context, id string) (store.Patch, store.PatchText, error) {
		return s.patch(ctx, t, id, true)
	})
}

// StoredDiff is Supervisor.Diff for a state folder whose daemon is down. It is not audited.
func StoredDiff(ctx context.Context, db *store.Store, q store.PatchQuery) (Diff, error) {
	return findDiff(ctx, db, q, func(_ context.Context, id string) (store.Patch, store.PatchText, error) {
		record, text, err := db.Patch(id)
		if record.Dirty {
			err = errors.New("navrad was stopped before that attempt had ended: start it with navrad serve, and ask again")
		}
		return record, text, err
	})
}

func findDiff(
	ctx context.Context, db *store.Store, q store.PatchQuery, read func(context.Context, string) (store.Patch, store.PatchText, error),
) (Diff, error) {
	if q.Teammate != "" && q.Task != "" || q.Teammate == "" && q.Attempt > 0 {
		return Diff{}, errors.New("name a teammate or a task, not both; an attempt goes with a teammate")
	}
	id, err := db.FindPatch(ctx, q)
	switch {
	case errors.Is(err, store.ErrNotFound) && q.Teammate+q.Task == "":
		return Diff{}, fmt.Errorf("%.80s has no run that has ended: name a teammate, or wait for the run", q.Of)
	case errors.Is(err, store.ErrNotFound):
		return Diff{}, fmt.Errorf("there is no %.200s: check the names", Operands(q))
	case err != nil:
		return Diff{}, err
	case id == "" && q.Teammate+q.Task == "":
		return Diff{Files: []patch.File{}, Notes: []string{"no task that completed had a private workspace; name a task for the changes of one that did not complete"}}, nil
	case id == "":
		return Diff{Files: []patch.File{}, Notes: []string{"no private workspace was used: that takes a task, and one of the operations write, edit, delete, git.commit and exec"}}, nil
	}
	record, text, err := read(ctx, id)
	if err != nil {
		return Diff{}, err
	}
	return diffOf(record, text)
}

func diffOf(record store.Patch, text store.PatchText) (Diff, error) {
	files, err := patch.Files(text.Total)
	if record.Dirty {
		record.Notes = append(record.Notes, "its author may still be at work")
	}
	if top, sub := repositoryAbove(record.Workspace); sub != "" && len(files) > 0 {
		record.Notes = append(record.Notes, fmt.Sprintf("the workspace is part of the git repository %s, where git apply skips every file unless it is given --directory=%s", top, shell.Join(sub)))
	}
	return Diff{Diff: text.Total, Files: append([]patch.File{}, files...), Workspace: record.Workspace, Label: record.Label, Notes: record.Notes}, err
}

// repositoryAbove returns the top of the git repository that dir is in, and dir
// within it, which is "" if dir is that top or is in none.
func repositoryAbove(dir string) (top, sub string) {
	for top = dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top, strings.TrimPrefix(dir[len(top):], "/")
		}
	}
	return "", ""
}

// Diff shows the operator a patch, whatever its label. It is audited.
func (s *Supervisor) Diff(ctx context.Context, q store.PatchQuery) (Diff, error) {
	var t *team
	s.apply(func(tx *txn) {
		if t = tx.teams[q.Of]; tx.runs[q.Of] != nil {
			t = tx.runs[q.Of].team
		}
	})
	if t == nil {
		return Diff{}, fmt.Errorf("there is no team or run %q: their ids look like team-1 and run-1, and navrad ps shows them", q.Of)
	}
	diff, err := s.diff(ctx, t, q)
	if err != nil {
		return Diff{}, err
	}
	return diff, s.opts.Store.Wait(ctx, s.apply(func(tx *txn) { tx.emit(t, event("operator.read_patch", operator, q.Teammate, Operands(q))) }))
}

// Combine returns one patch for the completed tasks of a run of the caller's own
// making, whatever its label. Access: LeadsOnly, and for the operator alone.
func (c *Call) Combine(ctx context.Context, tasks []taskboard.Entry) (Diff, error) {
	heads := artifacts(tasks)
	if len(heads) == 0 {
		return Diff{}, nil
	}
	all, err := c.s.combine(ctx, c.team, c.team.id, heads)
	if err != nil {
		return Diff{}, err
	}
	return diffOf(all.record, all.text)
}
