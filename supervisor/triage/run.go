package triage

import (
	"fmt"
	"time"

	"navrad/ifc"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Team is what the notices of a run need of its team.
type Team struct {
	Name           string
	Clearance      ifc.Confidentiality // of its lead
	ReportsFailure bool                // of that run
}

// Run is a copy of a run that is open, or may have a notice.
type Run struct {
	name, teamID string
	number       int
	team         Team
	released     bool     // since the daemon started
	outline      *outline // nil if it has ended, until that is read
}

// CopyRun reports false if r has ended, and can have no notice. It needs the supervisor's lock.
func CopyRun(r *runs.Run, team Team) (Run, bool) {
	copied := Run{name: r.Name, teamID: r.TeamID, number: r.Number, team: team, released: r.Released}
	if r.Open() {
		copied.outline = new(copied.outlineOf(r.Run, r.Tasks()))
	}
	return copied, r.Open() || team.Clearance < ifc.Secret || team.ReportsFailure && r.State.Status != teamrun.Completed
}

// outline is all that a notice needs of a run.
type outline struct {
	api.RunBrief
	label    ifc.Label
	released bool
	why      string
	at       time.Time // of its end, or until then of its latest failure
}

func (r Run) outlineOf(record store.Run, tasks []taskboard.Entry) outline {
	state := record.State
	o := outline{
		RunBrief: api.RunBrief{RunID: r.name, TeamID: r.teamID, Status: state.Status, Tasks: len(tasks)},
		label:    state.Label, released: record.Released, at: state.EndedAt,
	}
	o.Objective = Headline(state.Objective.Body)
	if state.Label.Confidentiality == ifc.Public {
		o.why = Headline(state.Error)
	}
	for i := range tasks {
		switch task := &tasks[i]; task.State {
		case taskboard.Completed:
			o.Completed++
		case taskboard.Failed:
			o.Failed++
			if o.why == "" && task.Label.Confidentiality == ifc.Public {
				o.why = Headline(task.ID + ": " + task.Reason)
			}
			if task.EndedAt.After(o.at) {
				o.at = task.EndedAt
			}
		default:
		}
	}
	return o
}

func (r Run) notices() (notices []api.Notice) {
	o := r.outline
	add := func(kind, key, why string) {
		notices = append(notices, api.Notice{
			Key: key, Kind: kind, Target: api.Target{Team: o.TeamID, Run: o.RunID},
			TeamName: r.team.Name, At: o.at, Label: o.label, Why: why, Run: &o.RunBrief,
		})
	}
	switch {
	case !r.team.ReportsFailure:
	case o.Status == teamrun.Failed || o.Status == teamrun.Partial:
		add(api.NoticeFailed, FailureKey(r.teamID, r.name), o.why)
	case !o.Status.Ended() && o.Failed > 0: // with a key of its own, so that the next failure brings it back
		add(api.NoticeFailed, fmt.Sprintf("%s tasks %d", FailureKey(r.teamID, r.name), o.Failed), o.why)
	}
	if o.Status.Ended() && !o.released && !r.released && o.label.Confidentiality > r.team.Clearance {
		add(api.NoticeWithheld, o.TeamID+" "+api.NoticeWithheld+" "+o.RunID, "")
	}
	return notices
}

// FailureKey is that of the notice of a run that has ended badly. Every key begins with its team's ID.
func FailureKey(team, run string) string { return team + " " + api.NoticeFailed + " " + run }
