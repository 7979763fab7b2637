// Package memberspec has the rules that need only teammates' settings, before there is any team or attempt:
// whose work can have a check, which models they need, and how large a blueprint is. It is not for embedding.
package memberspec

import (
	"slices"

	"navrad/internal/config"
	"navrad/internal/store"
)

// Auto is the model or the locality of a teammate that leaves the choice to navrad.
const Auto = "auto"

// Size is how many teammates b has in all, and how many levels of subteams.
func Size(b *store.Blueprint) (agents, depth int) {
	for _, m := range b.Members {
		agents++
		if m.Blueprint != nil {
			below, levels := Size(m.Blueprint)
			agents += below
			depth = max(depth, levels+1)
		}
	}
	return agents, depth
}

// WithModel returns b with every member on one model, those of its inner teams too.
func WithModel(b store.Blueprint, name string) store.Blueprint {
	b.Members = slices.Clone(b.Members)
	for i, m := range b.Members {
		if m.Blueprint != nil {
			b.Members[i].Blueprint = new(WithModel(*m.Blueprint, name))
		} else {
			b.Members[i].Model = name
		}
	}
	return b
}

// AllLocal reports whether a teammate, or each member of one that is a team, has locality local.
func AllLocal(spec store.MemberSpec) bool {
	return spec.Locality == config.Local ||
		spec.Blueprint != nil && !slices.ContainsFunc(spec.Blueprint.Members, func(inner store.MemberSpec) bool {
			return !AllLocal(inner)
		})
}
