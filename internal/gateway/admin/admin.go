// Package admin carries the operator's verbs over a unix socket. Whoever can
// open the socket is the operator: it takes no token, and no sandbox sees it.
package admin

import (
	"context"
	"net/http"

	"navrad/internal/gateway/tools"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/supervisor"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/taskboard"
)

// The verbs.
const (
	Inspect    Verb[api.Target, api.Inspection]            = "/inspect"
	Transcript Verb[api.TranscriptRequest, api.Transcript] = "/transcript"
	Overview   Verb[api.OverviewRequest, api.Overview]     = "/overview"
	TeamDetail Verb[api.TeamDetailRequest, api.TeamDetail] = "/team-detail"
	Patches    Verb[api.Target, []store.MemberPatch]       = "/patches"
	Signal     Verb[api.SignalRequest, api.Signalled]      = "/signal"
	Tell       Verb[api.TellRequest, api.Delivery]         = "/tell"
	Release    Verb[api.Target, api.Target]                = "/release"
	Retire     Verb[string, struct{}]                      = "/retire" // a revoked lead token's ID

	Transient Verb[struct{}, bool]                    = "/transient" // whether the daemon lives for one job
	Address   Verb[struct{}, string]                  = "/address"   // Parts.URL
	Launch    Verb[tools.LaunchSpec, api.Flow]        = "/launch"
	Watch     Verb[api.WatchRequest, api.RunWatch]    = "/watch"
	Pending   Verb[struct{}, []api.Pending]           = "/pending"
	Decide    Verb[api.Decision, api.Pending]         = "/decide"
	Stop      Verb[string, api.Shutdown]              = "/stop" // a team's ID
	StopAll   Verb[struct{}, []string]                = "/stop-all"
	Reload    Verb[struct{}, Reloaded]                = "/reload"
	Diff      Verb[store.PatchQuery, api.Diff]        = "/diff"
	Export    Verb[changes.ExportRequest, api.Export] = "/export"
	Models    Verb[struct{}, []api.ModelCard]         = "/models"
	TryModel  Verb[string, model.Trial]               = "/try-model" // a model's name
	Login     Verb[struct{}, string]                  = "/login"     // the path of a one-time link to the dashboard

	TryCheck Verb[supervisor.TryRequest, taskboard.Verdict] = "/try-check"
)

// Reloaded is what came of a reload that was accepted.
type Reloaded struct {
	NeedRestart []string `json:"need_restart"` // keys that changed, and keep their old values
	Warnings    []string `json:"warnings"`
}

// Parts are what the verbs act on.
type Parts struct {
	Supervisor *supervisor.Supervisor
	Leads      leads.Registry
	Dispatcher func() *tools.Dispatcher // as it now stands
	Reload     func(context.Context) (Reloaded, error)
	Login      func(context.Context) (string, error)
	URL        string // where leads are served, with no path
	Transient  bool
}

// Handler serves the verbs.
func Handler(p Parts) http.Handler {
	mux := http.NewServeMux()
	sup, operator := p.Supervisor, p.Supervisor.Admin()
	Inspect.serve(mux, operator.Inspect)
	Transcript.serve(mux, operator.Transcript)
	Overview.serve(mux, operator.Overview)
	TeamDetail.serve(mux, operator.TeamDetail)
	Patches.serve(mux, operator.Patches)
	Signal.serve(mux, operator.Signal)
	Tell.serve(mux, operator.Tell)
	Release.serve(mux, operator.Release)
	Retire.serve(mux, func(ctx context.Context, lead string) (struct{}, error) {
		return struct{}{}, operator.RevokeLead(ctx, lead)
	})
	Transient.serve(mux, func(context.Context, struct{}) (bool, error) { return p.Transient, nil })
	Address.serve(mux, func(context.Context, struct{}) (string, error) { return p.URL, nil })
	triage := supervisor.NewTriage(sup)
	launch := launcher(p, triage)
	Launch.serve(mux, launch)
	serveReview(mux, triage, launch, p.Transient)
	TryCheck.serve(mux, operator.TryCheck)
	Watch.serve(mux, operator.Watch)
	Pending.serve(mux, func(context.Context, struct{}) ([]api.Pending, error) { return operator.Pending(), nil })
	Decide.serve(mux, operator.Decide)
	Stop.serve(mux, operator.Stop)
	StopAll.serve(mux, withoutInput(operator.StopAll))
	Diff.serve(mux, operator.Diff)
	Export.serve(mux, operator.Export)
	Delivered.serveOn(mux, p.Leads)
	Models.serve(mux, withoutInput(sup.Models))
	TryModel.serve(mux, operator.TryModel)
	Reload.serve(mux, withoutInput(p.Reload))
	Login.serve(mux, withoutInput(p.Login))
	serveTokens(mux, p.Leads)
	mux.HandleFunc("POST "+uploadPath, func(w http.ResponseWriter, r *http.Request) {
		id, err := operator.Receive(r.Context(), r.Body)
		writeAnswer(w, id, err)
	})
	return mux
}
