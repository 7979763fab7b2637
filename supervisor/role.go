package supervisor

import (
	"context"
	"slices"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/config/teammate"
	"navrad/internal/store"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/teamrun"
)

// role is a run's planner or synthesizer: whoever has that name when the job
// comes, or else the lead's stand-in.
type role struct {
	runHost
	name string
}

func (r role) Work(ctx context.Context, job teamrun.Job) (teamrun.Result, error) {
	return r.worker(job.Prompt.Label).Work(ctx, job)
}

func (r role) worker(label ifc.Label) worker {
	w := worker{s: r.s, run: r.run}
	r.s.apply(func(tx *txn) {
		switch m := r.team.byName[r.name]; {
		case m != nil && !m.Removed:
			w.member = m
		case r.team.standIn != nil:
			w.member = r.team.standIn
		default:
			w.member = tx.addMember(r.team, r.team.standInSpec(), label, r.run.Name)
		}
	})
	return w
}

// standInSpec is the lead's stand-in. It has no tools, uses the members'
// models, and is local if they all are.
func (t *team) standInSpec() store.MemberSpec {
	settings := teammate.Settings{
		Name: leadName, Model: auto, Locality: config.Local,
		Operations: []string{}, Tools: []string{}, ForceToolIterations: new(0),
	}
	if slices.ContainsFunc(t.members, func(m *member) bool { return !memberspec.AllLocal(m.MemberSpec) }) {
		settings.Locality = auto
	}
	return store.MemberSpec{Settings: settings}
}
