package supervisor

import (
	"context"
	"fmt"
	"slices"

	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/supervisor/api"
	"navrad/supervisor/ending"
)

// Models returns the card of every model.
func (s *Supervisor) Models(ctx context.Context) ([]api.ModelCard, error) {
	catalog := s.live().Models
	catalog.Refresh(ctx)
	uses, err := s.opts.Store.ModelUse(ctx)
	if err != nil {
		return nil, err
	}
	cards := []api.ModelCard{}
	for _, m := range catalog.Models() {
		cards = append(cards, api.NewModelCard(m, uses...))
	}
	return cards, nil
}

// TryModel has the named model use a tool.
func (o Admin) TryModel(ctx context.Context, name string) (model.Trial, error) {
	for _, m := range o.s.live().Models.Models() {
		if m.Name == name {
			return m.Try(ctx), nil
		}
	}
	return model.Trial{}, fmt.Errorf("the daemon no longer has the model %.80q", name)
}

// modelsFault are the reasons for which an attempt counts against its model.
var modelsFault = []string{
	ending.ModelError, ending.Budget, ending.Timeout, ending.MaxIterations, ending.Loop, ending.ReplyCap,
	ending.GaveUp, ending.CheckFailed,
}

// use counts an attempt that ended with reason for or against its model. It
// reports false if the attempt had no model, or its ending was somebody else's doing.
func (calls *modelCalls) use(reason string) (store.ModelUse, bool) {
	if calls.model == nil || reason != "" && !slices.Contains(modelsFault, reason) {
		return store.ModelUse{}, false
	}
	use := store.ModelUse{Model: calls.model.Name, Kind: calls.taskKind, Attempts: 1}
	if reason == "" {
		use.Successes = 1
	}
	return use, true
}
