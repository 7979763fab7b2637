package memberspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/store"
)

// AppendNeeds adds the need of a teammate or, if it is a team, those of its members.
func AppendNeeds(needs []model.Need, spec store.MemberSpec) []model.Need {
	if spec.Blueprint != nil {
		for _, inner := range spec.Blueprint.Members {
			if spec.Locality == config.Local {
				inner.Locality = config.Local // as it will be when it is added
			}
			needs = AppendNeeds(needs, inner)
		}
		return needs
	}
	need := model.Need{Name: cmp.Or(spec.UnknownModel, spec.Model)}
	if spec.Locality != Auto {
		need.Locality = spec.Locality
	}
	return append(needs, need)
}

// CheckPrices refuses teammates that are to work under a max_cost, if a model that one names, or
// every model that auto could give it, has no price. names are further models that they will use.
func CheckPrices(catalog *model.Catalog, specs []store.MemberSpec, names ...string) error {
	var needs []model.Need
	for _, spec := range specs {
		needs = AppendNeeds(needs, spec)
	}
	for _, name := range names {
		needs = append(needs, model.Need{Name: name})
	}
	allUnpriced := !slices.ContainsFunc(catalog.Models(), func(m *model.Model) bool { return !m.Unpriced() })
	for _, need := range needs {
		choice, err := catalog.Choose(need)
		if err == nil && choice.Model.Unpriced() && (choice.Named || allUnpriced) {
			return UnpricedError(choice.Model)
		}
	}
	return nil
}

// UnpricedError is the refusal of a model that a max_cost could not count.
func UnpricedError(m *model.Model) error {
	text := fmt.Sprintf("model %q is remote and has no price, so max_cost cannot limit it: "+
		"add price = {input = ..., output = ...} to its section of config.toml, or name another model", m.Name)
	if note := m.LocalityNote(); note != "" {
		text += ". It " + note
	}
	return errors.New(text)
}
