package persona

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// promptBuilder is a prompt being written, and what it had to go without.
type promptBuilder struct {
	text    strings.Builder
	missing []string
}

// assemble resolves a persona's references, in f and then in base.
func (f *folder) assemble(source sourcedDoc[personaDoc], base *folder) Persona {
	doc := source.doc
	p := Persona{
		Name:        doc.Name,
		DisplayName: cmp.Or(strings.TrimSpace(doc.DisplayName), doc.Name),
		Mandate:     strings.TrimSpace(doc.Mandate),
		Heuristics:  []string{},
		Tools:       doc.tools,
		DeniedTools: doc.denied,
	}
	var a promptBuilder
	a.section("# Your role: "+p.DisplayName, cmp.Or(doc.instructions, p.Mandate))
	if len(doc.Constraints) > 0 {
		a.section("## Constraints", "")
	}
	for _, constraint := range doc.Constraints {
		a.item(string(constraint))
	}

	if doc.Directives.all {
		doc.Directives.names = slices.Sorted(maps.Keys(f.directives))
	}
	for _, name := range doc.Directives.names {
		if directive, ok := lookUp(&a, "directive", name, f.directives, base.directives); ok {
			a.section("## Directive: "+name, directive.Content)
		}
	}
	for _, ref := range doc.Heuristics {
		if module, ok := lookUp(&a, "heuristic module", ref.Module, f.heuristics, base.heuristics); ok {
			a.heuristic(module, ref.Facets)
			p.Heuristics = append(p.Heuristics, module.Name)
		}
	}
	for _, e := range doc.Examples {
		a.section("## Example: "+e.Title, "Input: "+strings.TrimSpace(e.Input)+"\nOutput: "+e.Output)
	}

	if len(a.missing) > 0 {
		f.addProblem(source.file, errors.New("loaded without "+strings.Join(a.missing, "; ")))
	}
	p.prompt = strings.TrimSpace(a.text.String())
	return p
}

func lookUp[T any](a *promptBuilder, kind, name string, own, base map[string]sourcedDoc[T]) (T, bool) {
	found, ok := own[name]
	if !ok {
		found, ok = base[name]
	}
	if !ok {
		a.noteMissing(kind, name, names(own, base))
	}
	return found.doc, ok
}

// heuristic writes the wanted facets of a module, or all if none is named.
func (a *promptBuilder) heuristic(module heuristicDoc, wanted []string) {
	a.section("## Heuristics: "+module.Name, module.Description)
	contents := map[string]string{}
	for _, facet := range module.Facets {
		contents[facet.Name] = facet.Content
		if len(wanted) == 0 {
			a.item(facet.Content)
		}
	}
	for _, name := range wanted {
		if content, ok := contents[name]; ok {
			a.item(content)
		} else {
			a.noteMissing(module.Name+"'s facet", name, names(contents))
		}
	}
}

// noteMissing notes a reference to nothing, with the known names if they are few.
func (a *promptBuilder) noteMissing(kind, name, known string) {
	const maxKnown = 200
	note := fmt.Sprintf("%s %q, which no file defines", kind, name)
	if known != "" && len(known) <= maxKnown {
		note += " (known: " + known + ")"
	}
	a.missing = append(a.missing, note)
}

func (a *promptBuilder) section(heading, body string) {
	fmt.Fprintf(&a.text, "\n%s\n", strings.TrimSpace(heading+"\n"+strings.TrimSpace(body)))
}

func (a *promptBuilder) item(text string) {
	fmt.Fprintf(&a.text, "- %s\n", strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  "))
}
