package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"navrad/ifc"
	"navrad/internal/config/teammate"
)

// Member is a teammate, or under the name "lead" the stand-in that plans and synthesizes a run.
type Member struct {
	ID   int `json:"id"`
	Team int `json:"team"`
	MemberSpec

	Origin ifc.Label `json:"origin"` // covers MemberSpec
	Label  ifc.Label `json:"label"`  // all that it has been told or has read

	Messages        int  `json:"messages"`   // the number of its newest attempt
	LastEnded       int  `json:"last_ended"` // the number of the attempt whose result stands
	TokensUsed      int  `json:"tokens_used"`
	TokensEstimated bool `json:"tokens_estimated,omitempty"`
	Removed         bool `json:"removed,omitempty"`
	Paused          bool `json:"paused,omitempty"` // until it is resumed, it starts no attempt and calls no model

	Spent

	WorkspaceID string `json:"patch,omitempty"` // the one that it was given last

	// Its messages build on RunPatches, which are changes.Refs.
	// NewRuns are those in which it has had a workspace since.
	RunPatches []string `json:"run_patches,omitempty"`
	NewRuns    []string `json:"new_runs,omitempty"`

	// Accepted is the digest of the patch from which the check of its next message starts. That
	// is its latest, unless Unproven: a check has failed since, and none has passed.
	Accepted string `json:"accepted,omitempty"`
	Unproven bool   `json:"unproven,omitempty"`
}

// MemberSpec is a teammate as it joins a team.
type MemberSpec struct {
	teammate.Settings

	UnknownModel string     `json:"unknown_model,omitempty"` // what was asked for, if auto stands in
	DefaultTools bool       `json:"default_tools,omitempty"` // so its tasks come with the board and mail tools
	Handoffs     []string   `json:"handoffs,omitempty"`
	Blueprint    *Blueprint `json:"blueprint,omitempty"` // of the team that does its work, if one does
}

func (r Member) statement() statement {
	return exec(`REPLACE INTO members VALUES (?, ?, ?)`, r.ID, r.Team, data(r))
}

// maxListedIDs is how many teammates of one name an error offers.
const maxListedIDs = 20

// Namesakes are all who have had one name in a team, oldest first. A name is used
// again after team_remove, and by the "lead" of each run. Each counts its attempts from 1.
type Namesakes []Member

// Pick returns the ID of the one that is meant: id if that is set, or else the only
// one that has had the attempt, or with neither the latest. n must not be empty.
func (n Namesakes) Pick(id, attempt int) (int, error) {
	latest := n[len(n)-1]
	if id != 0 {
		if !slices.ContainsFunc(n, func(m Member) bool { return m.ID == id }) {
			return 0, fmt.Errorf("no teammate called %q has the id %d: use %s", latest.Name, id, n.ids())
		}
		return id, nil
	}
	having := slices.DeleteFunc(slices.Clone(n), func(m Member) bool { return m.Messages < attempt })
	switch {
	case attempt == 0 || len(having) == 0:
		return latest.ID, nil
	case len(having) == 1:
		return having[0].ID, nil
	}
	return 0, fmt.Errorf(
		"%d teammates called %q have had an attempt %d: choose one with --teammate-id %s (oldest first)",
		len(having), latest.Name, attempt, having.ids())
}

func (n Namesakes) ids() string {
	var ids []string
	for _, m := range n[max(len(n)-maxListedIDs, 0):] {
		ids = append(ids, strconv.Itoa(m.ID))
	}
	return strings.Join(ids, " or ")
}

// Namesakes returns all who have had a name in a team, given by its public ID or one of its runs'.
func (s *Store) Namesakes(ctx context.Context, of, name string) (Namesakes, error) {
	return all[Member](ctx, s, `SELECT data FROM members WHERE data ->> 'name' = ?2 AND team = CASE
		WHEN ?1 GLOB 'team-*' THEN CAST(substr(?1, 6) AS INTEGER)
		WHEN ?1 GLOB 'run-*' THEN (SELECT team FROM runs WHERE id = CAST(substr(?1, 5) AS INTEGER))
		END ORDER BY id`, of, name)
}

// MemberPatch is one of a teammate's patches. It has one for each task, and one for all its messages.
type MemberPatch struct {
	Attempt int    `json:"attempt"`       // the latest that worked on it
	Name    string `json:"name"`          // as in Workspace
	Job     string `json:"job,omitempty"` // as in Attempt
}

// MemberPatches lists a teammate's patches, oldest first.
func (s *Store) MemberPatches(ctx context.Context, member int) ([]MemberPatch, error) {
	return all[MemberPatch](ctx, s, `SELECT json_object('attempt', max(a.number), 'name', p.data ->> 'name',
		'job', a.data ->> 'job')
		FROM attempts a JOIN workspaces p ON p.id = a.data ->> 'patch'
		WHERE a.member = ? AND a.data ->> 'passed_over' IS NULL GROUP BY p.id ORDER BY max(a.number)`, member)
}
