// Package persona reads a cognitive core, a folder of personas, heuristic
// modules and directives, and assembles each persona's system prompt. A Claude Code subagent is a persona too.
package persona

import (
	"cmp"
	"embed"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

//go:embed core
var builtIn embed.FS

// Persona is what a lead needs in order to choose a specialist.
type Persona struct {
	Name        string   `json:"name"`
	DisplayName string   `json:"display_name"`
	Mandate     string   `json:"mandate"`
	Heuristics  []string `json:"heuristics"` // module names

	// Tools, unless nil, are the tools that it is meant to have. DeniedTools are those that it is not.
	Tools       []string     `json:"tools,omitzero"`
	DeniedTools ToolPatterns `json:"denied_tools,omitempty"`

	prompt string
}

// Core is a set of personas. It never changes, so it is safe to share.
type Core struct {
	personas map[string]Persona
}

// Load returns the built-in personas and those in dir, which may be "". The
// Core is usable whatever the errors: a broken file is left out, and a persona
// that names something missing goes without it. Every file and key that has no effect is among them.
func Load(dir string) (*Core, []error) {
	core := &Core{personas: map[string]Persona{}}
	shipped := readFolder(builtIn, "core", "")
	core.add(shipped, new(folder))
	if dir == "" {
		return core, shipped.errs
	}
	own := readFolder(os.DirFS(dir), ".", dir)
	core.add(own, shipped)
	return core, append(shipped.errs, own.errs...)
}

// add assembles the personas of f, which may borrow from base.
func (c *Core) add(f, base *folder) {
	for _, name := range slices.Sorted(maps.Keys(f.personas)) {
		c.personas[name] = f.assemble(f.personas[name], base)
	}
}

// List returns the personas, sorted by name.
func (c *Core) List() []Persona {
	return slices.SortedFunc(maps.Values(c.personas), func(a, b Persona) int {
		return strings.Compare(a.Name, b.Name)
	})
}

// Find returns the named persona, or the zero Persona.
func (c *Core) Find(name string) Persona { return c.personas[name] }

// Mandate returns what the named persona is for, or "" if there is no such persona.
func (c *Core) Mandate(name string) string {
	p := c.personas[name]
	return cmp.Or(p.Mandate, p.DisplayName, p.Name)
}

// Prompt returns the system prompt of the named persona.
func (c *Core) Prompt(name string) (string, error) {
	p, ok := c.personas[name]
	if !ok {
		return "", fmt.Errorf("unknown persona %q: choose one of %s", name, names(c.personas))
	}
	return p.prompt, nil
}

// names lists the keys of the maps, for an error.
func names[T any](all ...map[string]T) string {
	var keys []string
	for _, m := range all {
		keys = slices.AppendSeq(keys, maps.Keys(m))
	}
	slices.Sort(keys)
	return strings.Join(slices.Compact(keys), ", ")
}
