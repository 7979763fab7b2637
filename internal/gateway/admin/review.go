package admin

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"navrad/internal/gateway/tools"
	"navrad/internal/store"
	"navrad/supervisor"
	"navrad/supervisor/api"
)

// The verbs by which the dashboard triages and reviews.
const (
	Attention  Verb[struct{}, api.Attention]             = "/attention"
	Dismiss    Verb[[]string, struct{}]                  = "/dismiss" // the keys of notices
	RunDetail  Verb[api.RunDetailRequest, api.RunDetail] = "/run-detail"
	TaskDetail Verb[api.TaskRequest, api.TaskDetail]     = "/task-detail"
	Change     Verb[store.PatchQuery, api.Change]        = "/change"
	Steer      Verb[api.SteerRequest, api.Delivery]      = "/steer"
	Retry      Verb[string, string]                      = "/retry" // a run's ID, and the new run's
)

type launchFunc = func(context.Context, tools.LaunchSpec) (api.Flow, error)

// launcher returns what starts a run. One that carries another on deals with that one's failure.
func launcher(p Parts, triage *supervisor.Triage) launchFunc {
	return func(ctx context.Context, spec tools.LaunchSpec) (api.Flow, error) {
		started, err := p.Dispatcher().Launch(ctx, spec)
		if err == nil && spec.From != "" {
			// The run has started, which the caller must learn. At worst a notice is left to dismiss.
			_ = triage.NoteCarriedOn(context.WithoutCancel(ctx), spec.From, started.FlowID)
		}
		return started, err
	}
}

func serveReview(mux *http.ServeMux, triage *supervisor.Triage, launch launchFunc, transient bool) {
	review := supervisor.NewReview(triage)
	Attention.serve(mux, withoutInput(triage.Attention))
	Dismiss.serve(mux, func(ctx context.Context, keys []string) (struct{}, error) {
		return struct{}{}, triage.Dismiss(ctx, keys)
	})
	RunDetail.serve(mux, review.Run)
	TaskDetail.serve(mux, review.Task)
	Change.serve(mux, review.Change)
	Steer.serve(mux, review.Steer)
	var retrying sync.Mutex // so that the second of two sees the first
	Retry.serve(mux, func(ctx context.Context, run string) (string, error) {
		retrying.Lock()
		defer retrying.Unlock()
		folder, err := review.RetryFolder(ctx, run)
		if err != nil {
			return "", err
		}
		if transient {
			return "", fmt.Errorf("this daemon ends with the command that started it: use `navrad retry %s`", run)
		}
		started, err := launch(ctx, tools.LaunchSpec{From: run, Workspace: folder})
		return started.FlowID, err
	})
}
