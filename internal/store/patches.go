package store

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"navrad/ifc"
	"navrad/internal/worktree"
)

// Patch describes what was done in one private workspace, or in all of a run's.
// It outlives them.
type Patch struct {
	ID        string `json:"id"`
	Name      string `json:"name"` // for people; Label covers it
	Team      int    `json:"team"`
	Member    int    `json:"member,omitempty"`
	Workspace string `json:"workspace"` // the folder that it applies to

	// The work began with Base, taken at Clearance, and then the own changes of
	// each patch in Chain. Inherited is a digest of those as they then were.
	Base      worktree.Snapshot   `json:"base"`
	Clearance ifc.Confidentiality `json:"clearance"`
	Rules     string              `json:"rules,omitempty"` // a digest of those that labelled its files
	Chain     []string            `json:"chain,omitempty"`
	Inherited string              `json:"inherited,omitempty"`

	Tree  string `json:"tree,omitempty"`  // while it is on disk
	Dirty bool   `json:"dirty,omitempty"` // the tree may hold more than the PatchText

	Label   ifc.Label `json:"label"`
	Notes   []string  `json:"notes,omitempty"`
	SavedAt time.Time `json:"saved_at"`
}

func (r Patch) statement() statement {
	return exec(`REPLACE INTO patches VALUES (?, ?, ?, ?)`, r.ID, r.Team, r.SavedAt.Unix(), data(r))
}

// PatchText is a Patch's changes: its own, and those with its chain's.
type PatchText struct {
	ID, Own, Total string
}

func (r PatchText) statement() statement {
	return exec(`REPLACE INTO patch_texts VALUES (?, ?, ?)`, r.ID, r.Own, r.Total)
}

// Patch returns a patch and its text, read together.
func (s *Store) Patch(id string) (p Patch, text PatchText, err error) {
	var record []byte
	err = s.reads.row(`SELECT id, data, coalesce(own, ''), coalesce(total, '')
		FROM patches LEFT JOIN patch_texts USING (id) WHERE id = ?`, []any{id}, &text.ID, &record, &text.Own, &text.Total)
	if err == nil {
		err = json.Unmarshal(record, &p)
	}
	return p, text, err
}

// Snapshots returns those worth keeping of the bases of the patches saved since a
// time: the open teams', and each folder's latest, which makes its next one cheap.
func (s *Store) Snapshots(ctx context.Context, since time.Time) ([]string, error) {
	return all[string](ctx, s, `WITH recent AS (SELECT rowid, team, data FROM patches WHERE saved_at >= ?)
		SELECT DISTINCT data -> '$.base.id' FROM recent
		WHERE team IN (SELECT id FROM teams WHERE data ->> 'closed_at' IS NULL)
		OR rowid IN (SELECT max(rowid) FROM recent GROUP BY data ->> 'workspace')`, since.Unix())
}

// PatchQuery names a patch. With no teammate and no task, it is a run's combined one.
type PatchQuery struct {
	Of       string `json:"of"` // a run's public ID, or a team's for its latest run
	Teammate string `json:"teammate,omitempty"`
	Attempt  int    `json:"attempt,omitempty"` // 0: the teammate's latest
	Task     string `json:"task,omitempty"`
}

// FindPatch returns the ID of a patch, which is "" if what q names has none. It
// returns ErrNotFound if q names nothing. It needs no daemon.
func (s *Store) FindPatch(ctx context.Context, q PatchQuery) (string, error) {
	kind, digits, _ := strings.Cut(q.Of, "-")
	number, err := strconv.Atoi(digits)
	if err != nil || kind != "team" && kind != "run" {
		return "", ErrNotFound
	}
	const (
		run    = `iif(?1 = 'run', ?2, (SELECT max(id) FROM runs WHERE team = ?2))`
		member = `(SELECT max(id) FROM members WHERE data ->> 'name' = ?3 AND team = iif(?1 = 'run', (SELECT team FROM runs WHERE id = ?2), ?2))`
	)
	switch {
	case q.Teammate != "" && q.Attempt > 0:
		return one[string](ctx, s, `SELECT coalesce(data -> 'patch', '""') FROM attempts WHERE member = `+member+` AND number = ?4`, kind, number, q.Teammate, q.Attempt)
	case q.Teammate != "":
		return one[string](ctx, s, `SELECT coalesce(data -> 'patch', '""') FROM members WHERE id = `+member, kind, number, q.Teammate)
	case q.Task != "":
		return one[string](ctx, s, `SELECT coalesce(data -> 'artifact', '""') FROM run_tasks WHERE run = `+run+` AND data ->> 'id' = ?3`, kind, number, strings.ToLower(q.Task))
	}
	return one[string](ctx, s, `SELECT coalesce(data -> 'patch', '""') FROM runs WHERE ended AND id = `+run, kind, number)
}
