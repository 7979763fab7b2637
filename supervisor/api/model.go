package api

import (
	"math"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/store"
)

// ModelCard is what a lead chooses a model by.
type ModelCard struct {
	Name     string         `json:"name"`
	Locality string         `json:"locality"`
	Vendor   model.Vendor   `json:"vendor"`
	Agentic  config.Agentic `json:"agentic"`
	Price    config.Price   `json:"price,omitzero"` // for a million tokens
	Runtime  Runtime        `json:"runtime"`
	Problem  string         `json:"problem,omitempty"`
	Note     string         `json:"note,omitempty"` // why it counts as remote, if it may be local
}

// NewModelCard describes m, with the statistics of those uses that are its own.
func NewModelCard(m *model.Model, uses ...store.ModelUse) ModelCard {
	card := ModelCard{
		Name: m.Name, Locality: config.Local, Vendor: m.Vendor, Price: m.Price(),
		Agentic: m.Agentic, Problem: m.Problem, Note: m.LocalityNote(),
	}
	if m.Remote {
		card.Locality = config.Remote
	}
	var own []store.ModelUse
	byTask := map[string]Runtime{}
	for _, use := range uses {
		if use.Model == m.Name {
			own = append(own, use)
			byTask[use.Kind] = runtimeOf(use)
		}
	}
	card.Runtime = runtimeOf(own...)
	card.Runtime.ByTask = byTask
	return card
}

// Runtime is what real attempts have shown of a model. It is empty until the model is used.
type Runtime struct {
	TotalCalls   int64              `json:"total_calls,omitempty"`
	Attempts     int64              `json:"attempts,omitempty"`
	SuccessRate  *float64           `json:"success_rate,omitempty"`
	AvgLatencyMS *int64             `json:"avg_latency_ms,omitempty"` // of one call
	ByTask       map[string]Runtime `json:"by_task,omitempty"`
}

func runtimeOf(uses ...store.ModelUse) Runtime {
	var r Runtime
	var successes, latency int64
	for _, use := range uses {
		r.TotalCalls += use.Calls
		r.Attempts += use.Attempts
		successes += use.Successes
		latency += use.LatencyMS
	}
	if r.TotalCalls > 0 {
		r.AvgLatencyMS = new(latency / r.TotalCalls)
	}
	if r.Attempts > 0 {
		r.SuccessRate = new(math.Round(100*float64(successes)/float64(r.Attempts)) / 100)
	}
	return r
}
