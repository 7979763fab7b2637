package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"navrad/internal/config"
)

// The sizes, in billions of parameters, that suit a specialist task.
const (
	specialistMin = 12
	specialistMax = 20
)

// Need is what a model is wanted for.
type Need struct {
	Name     string // "" or "auto" to have one chosen
	Task     string
	Locality string // config.Local, config.Remote, or "" for either
}

// Choice is a model and the reason for it, which quotes nothing of the Need.
type Choice struct {
	Model *Model
	Why   string
	Named bool // it is the one that the Need named
}

// Choose finds the model that need names, or else the one that suits it best.
// The same cards and need give the same choice.
func (c *Catalog) Choose(need Need) (Choice, error) {
	models := c.Models()
	candidates := slices.DeleteFunc(slices.Clone(models), func(m *Model) bool { return m.unfit(need.Locality) != "" })

	why := "auto: "
	if need.Name != "" && need.Name != "auto" {
		if m := named(models, need.Name); m != nil {
			if unfit := m.unfit(need.Locality); unfit != "" {
				return Choice{}, fmt.Errorf("model %q %s: %s", m.Name, unfit, alternatives(candidates, need.Locality))
			}
			return Choice{Model: m, Why: "asked for by name", Named: true}, nil
		}
		why = "the model asked for is unknown, so fell back to auto: "
	}
	if len(candidates) == 0 {
		return Choice{}, c.noCandidate(models, need.Locality)
	}
	best, reasons := rank(candidates, skillsFor(need.Task))
	return Choice{Model: best, Why: why + strings.Join(reasons, "; ")}, nil
}

// Expect is Refresh for work that has already been accepted. If need cannot be met
// and Ollama has yet to answer, as just after a boot, it waits a while for that.
func (c *Catalog) Expect(ctx context.Context, need Need) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ctx.Err() == nil {
		c.Refresh(ctx)
		models := c.Models()
		silent := c.discovery != nil && len(models) == 0 || slices.ContainsFunc(models, (*Model).unconfirmed)
		if _, err := c.Choose(need); err == nil || !silent {
			return
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

func named(models []*Model, name string) *Model {
	for _, name := range []string{name, name + ":latest"} {
		if i := slices.IndexFunc(models, func(m *Model) bool { return m.Name == name }); i >= 0 {
			return models[i]
		}
	}
	return nil
}

// unfit says why m cannot serve a teammate of this locality, or "".
func (m *Model) unfit(locality string) string {
	switch {
	case m.embedsOnly():
		return "is an embedding model and cannot chat"
	case locality == config.Local && m.unconfirmed():
		return fmt.Sprintf("counts as remote until Ollama confirms that it runs here (%s)", cmp.Or(m.Problem, "not asked yet"))
	case locality == config.Local && m.Remote:
		return "is remote, and a local model is needed"
	case locality == config.Remote && !m.Remote:
		return "is local, and a remote model was asked for"
	}
	return ""
}

func alternatives(candidates []*Model, locality string) string {
	if len(candidates) == 0 {
		return fmt.Sprintf("add a %s model under [models] in config.toml", cmp.Or(locality, "chat"))
	}
	names := make([]string, len(candidates))
	for i, m := range candidates {
		names[i] = m.Name
	}
	return `use "auto" or one of: ` + strings.Join(names, ", ")
}

func (c *Catalog) noCandidate(models []*Model, locality string) error {
	text := fmt.Sprintf("there is no %s model: %s", cmp.Or(locality, "chat"), alternatives(nil, locality))
	if c.discovery != nil {
		text += ", or start Ollama and pull one"
	}
	parts := []string{text}
	for _, m := range models {
		parts = append(parts, fmt.Sprintf("%q %s", m.Name, m.unfit(locality)))
	}
	return errors.New(strings.Join(parts, "; "))
}

// A criterion keeps the models that it scores highest.
type criterion struct {
	why   string
	score func(*Model) float64
}

// rank applies each criterion in turn, and reports those that told models apart.
func rank(models []*Model, wanted []skill) (best *Model, reasons []string) {
	if len(models) == 1 {
		return models[0], []string{"the only model that fits"}
	}
	for _, c := range criteria(models, wanted) {
		top := c.score(slices.MaxFunc(models, func(a, b *Model) int { return cmp.Compare(c.score(a), c.score(b)) }))
		before := len(models)
		if models = slices.DeleteFunc(models, func(m *Model) bool { return c.score(m) < top }); len(models) < before {
			reasons = append(reasons, c.why)
		}
	}
	if len(models) > 1 {
		reasons = append(reasons, "first by name among equals")
	}
	return models[0], reasons
}

func criteria(models []*Model, wanted []skill) []criterion {
	specialist := slices.ContainsFunc(wanted, func(s skill) bool { return s.specialist })
	fit := bySize(specialist)
	if slices.ContainsFunc(models, rated) {
		fit = bySkills(wanted)
	}
	return []criterion{
		{"others cannot call tools", func(m *Model) float64 { return point(!m.toolless()) }},
		{"others are unavailable", func(m *Model) float64 { return point(m.Problem == "") }},
		fit,
		{"costs least", cheapness},
		{"is local", func(m *Model) float64 { return point(!m.Remote) }},
		{"is fastest", speed},
		// Saving a load is worth a worse size only among models that suit the task.
		{"is already loaded", func(m *Model) float64 { return point(fit.score(m) > 0 && (m.card == nil || !m.card.unloaded)) }},
		byNearness(specialist),
	}
}

// rated reports whether the operator has said anything that bySkills can use.
func rated(m *Model) bool {
	return cmp.Or(m.Agentic.ToolUse, m.Agentic.Reasoning, m.Agentic.JSONCompliance) != ""
}

func bySkills(wanted []skill) criterion {
	names := make([]string, len(wanted))
	for i, s := range wanted {
		names[i] = s.name
	}
	return criterion{"best match for a task that calls for " + strings.Join(names, " and "), func(m *Model) (score float64) {
		for _, s := range wanted {
			score += point(s.offeredBy(m))
		}
		return score
	}}
}

func bySize(specialist bool) criterion {
	if specialist {
		return criterion{"no agentic cards, and 12-20B parameters suit a specialist task", func(m *Model) float64 {
			// Models are sold by their size rounded down: a "20B" has 20.9.
			size := math.Floor(billions(m.Vendor.Parameters))
			return point(specialistMin <= size && size <= specialistMax)
		}}
	}
	return criterion{"no agentic cards, and under 12B parameters suit a simple task", func(m *Model) float64 {
		size := billions(m.Vendor.Parameters)
		return point(0 < size && size < specialistMin)
	}}
}

// byNearness puts a model of unknown size last.
func byNearness(specialist bool) criterion {
	why, ideal := "has the fewest parameters, for a simple task", 1e-6
	if specialist {
		why, ideal = "is nearest to 12-20B parameters, for a specialist task", math.Sqrt(specialistMin*specialistMax)
	}
	return criterion{why, func(m *Model) float64 { return -math.Abs(math.Log(billions(m.Vendor.Parameters) / ideal)) }}
}

func cheapness(m *Model) float64 {
	unstated := "free"
	if m.Remote {
		unstated = "medium"
	}
	return float64(slices.Index([]string{"high", "medium", "low", "free"}, cmp.Or(m.Agentic.CostTier, unstated)))
}

func speed(m *Model) float64 {
	return float64(slices.Index([]string{"slow", "medium", "fast"}, cmp.Or(m.Agentic.SpeedTier, "medium")))
}

func point(earned bool) float64 {
	if earned {
		return 1
	}
	return 0
}
