package persona

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// document is one YAML document of a cognitive core.
type document interface {
	// identity returns the field that names the document, and its value.
	identity() (field, name string)
}

type personaDoc struct {
	Name        string          `yaml:"persona_name"`
	DisplayName string          `yaml:"display_name"`
	Mandate     string          `yaml:"core_mandate"`
	Heuristics  []heuristicRef  `yaml:"heuristics"`
	Constraints []sentence      `yaml:"constraints"`
	Directives  directiveChoice `yaml:"loads_directives"`
	Examples    []example       `yaml:"examples"`

	// Only a subagent has these.
	instructions  string
	tools, denied []string
}

type heuristicRef struct {
	Module string   `yaml:"module"`
	Facets []string `yaml:"facets"` // none means all
}

type example struct {
	Title  string `yaml:"title"`
	Input  string `yaml:"input"`
	Output string `yaml:"output"`
}

type heuristicDoc struct {
	Name        string  `yaml:"heuristic_name"`
	Description string  `yaml:"description"`
	Facets      []facet `yaml:"facets"`
}

type facet struct {
	Name    string `yaml:"facet_name"`
	Content string `yaml:"content"`
}

type directiveDoc struct {
	Name    string `yaml:"directive_name"`
	Content string `yaml:"content"`
}

func (d personaDoc) identity() (field, name string)   { return "persona_name", d.Name }
func (d heuristicDoc) identity() (field, name string) { return "heuristic_name", d.Name }
func (d directiveDoc) identity() (field, name string) { return "directive_name", d.Name }

// sentence is a list item of prose, which YAML takes for a mapping if it has a colon.
type sentence string

func (s *sentence) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return typeError(node, "a constraint must be text: put it in quotes")
	}
	*s = sentence(node.Value)
	return nil
}

// directiveChoice is true, for all the directives of the persona's own folder,
// or a list of names.
type directiveChoice struct {
	all   bool
	names []string
}

func (c *directiveChoice) UnmarshalYAML(node *yaml.Node) error {
	if node.Decode(&c.all) != nil && node.Decode(&c.names) != nil {
		return typeError(node, "loads_directives must be true, false or a list of names")
	}
	return nil
}

// typeError is an error in a value, as against one in the file's syntax.
func typeError(node *yaml.Node, fault string) error {
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %s", node.Line, fault)}}
}
