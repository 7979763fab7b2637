// Package teammate declares a teammate's settings, once. The arguments of team_add, a
// member of a team file, the stored record, the answer of team_add and navrad.Teammate
// are all this struct, so a new setting is a field here and the code that acts on it.
package teammate

import (
	"reflect"

	"navrad/ifc"
	"navrad/token"
)

// Settings are what a lead chooses for a teammate. As asked for, a zero field takes
// its default: a nil list does, and an empty one does not. As stored, the model, the
// locality, the lists and ForceToolIterations are filled in.
//
// The json tag names a setting everywhere, on disk too. The doc tag describes it to
// a model, and enum, min and max bound it in both team_add and team files.
type Settings struct {
	Name string `json:"name" required:"true" doc:"A name that is unique in the team"`

	Description string `json:"description,omitempty" doc:"What it is good for, as team_run's planner is told; its persona's mandate by default"`

	Instructions string `json:"instructions,omitempty" doc:"Added to its system prompt"`

	Persona string `json:"persona" doc:"A name from personas_list"`

	Model string `json:"model" doc:"A name from models_list, or auto (the default), which chooses for each task"`

	Agent string `json:"agent,omitempty" doc:"An outside coding agent from images_list, which does its work; it is granted write and exec"`

	Locality string `json:"locality" enum:"auto local remote" doc:"local never uses a remote model; remote is refused labelled data; auto (the default) moves to a local model when it reads any"`

	Operations []string `json:"operations" doc:"read, search and list by default. write, edit, delete, git.commit and exec work in a private copy of the workspace: see team_diff"`

	Tools []string `json:"tools" doc:"Replaces the default tools of its operations; the blackboard tools always stay. To let it lead a subteam, include team_create, team_add, team_message and team_wait"`

	Temperature *float64 `json:"temperature,omitempty" min:"0" max:"2" doc:"The model's own by default"`

	MaxTokens int `json:"max_tokens,omitempty" min:"1" doc:"The longest single reply"`

	ForceToolIterations *int `json:"force_tool_iterations" min:"0" doc:"How many first replies must call a tool: 1 by default, 0 for none"`

	Image string `json:"image,omitempty" doc:"Where exec_run runs: a name from images_list"`

	Clearance ifc.Confidentiality `json:"clearance,omitempty" enum:"public sensitive pii secret" doc:"Its private workspace includes the files labelled up to this, and it takes on the label"`

	WorkspaceFrom []string `json:"workspace_from,omitempty" doc:"Teammates whose changes it starts from, once they have finished"`
}

// Grant returns the operations and tools that the teammate's tokens carry.
func (s Settings) Grant() token.Grant { return token.Grant{Operations: s.Operations, Tools: s.Tools} }

// ForcedToolCalls returns how many of the teammate's first replies must call a tool.
func (s Settings) ForcedToolCalls() int {
	if s.ForceToolIterations == nil {
		return 1
	}
	return *s.ForceToolIterations
}

// ValidForSubteam reports whether s holds only what applies to a teammate that is itself a
// team, whose members have settings of their own.
func (s Settings) ValidForSubteam() bool {
	kept := Settings{Name: s.Name, Description: s.Description, Locality: s.Locality, WorkspaceFrom: s.WorkspaceFrom}
	return reflect.DeepEqual(s, kept)
}
