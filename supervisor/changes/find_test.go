package changes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"navrad/internal/store"
	"navrad/internal/workspace/treetest"
	"navrad/supervisor/api"
)

func TestWorkThatIsNotInABackupIsNotTakenForNoChange(t *testing.T) {
	r := newRig(t)
	r.work("earlier", files{"kept": "1\n"})
	for i, id := range []string{"first", "earlier"} {
		w := r.edit(id, files{"lost": "2\n"})
		r.check(r.trees.Remove(w.record.Tree))
		member := store.Member{ID: i + 1, Team: teamID, WorkspaceID: id}
		member.Name = id
		r.db.Write(member)
	}
	r.restart()

	for name, export := range map[string]func(context.Context, ExportRequest) (api.Export, error){
		"with a daemon": r.Export,
		"without one": func(ctx context.Context, req ExportRequest) (api.Export, error) {
			return ExportStored(ctx, r.db, r.trees, req)
		},
	} {
		_, err := export(t.Context(), ExportRequest{PatchQuery: store.PatchQuery{Of: "team-1", Teammate: "first"}})
		treetest.Equal(t, name+", the error", fmt.Sprint(err), changesAreLost)

		got, err := export(t.Context(), ExportRequest{PatchQuery: store.PatchQuery{Of: "team-1", Teammate: "earlier"}})
		r.check(err)
		treetest.Equal(t, name+", the file", got.Files[0].Path, "kept")
		treetest.Equal(t, name+", it says so", slices.Contains(got.Notes, changesAreLost), true)
		treetest.Equal(t, name+", it is unfinished", got.Unfinished != "", true)
	}
}

func TestALaterPatchDoesNotPassForThatOfAnAttemptWhichLeftNone(t *testing.T) {
	r := newRig(t)
	r.work("a", nil)
	member := store.Member{ID: 1, Team: teamID, Messages: 2, WorkspaceID: "a"}
	member.Name = "dev"
	r.db.Write(member)
	for number := 1; number <= 2; number++ {
		id := store.AttemptID{Member: 1, Number: number}
		r.db.Write(store.Attempt{AttemptID: id, WorkspaceID: "a", EndedAt: time.Now()})
	}
	r.check(r.flush(t.Context()))

	for attempt, want := range map[int]string{1: "no patch of attempt 1 was kept, so this is that of attempt 2", 2: ""} {
		q := store.PatchQuery{Of: "team-1", Teammate: "dev", Attempt: attempt}
		got, err := r.Export(t.Context(), ExportRequest{PatchQuery: q})
		r.check(err)
		treetest.Equal(t, "the notes", strings.Join(got.Notes, "; "), want)
	}
}
