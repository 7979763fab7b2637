package recipe

import (
	"maps"
	"slices"
	"strings"

	"navrad/internal/protocol/limits"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// The kinds of flow.
const (
	dag     = "dag"
	handoff = "handoff"
)

// Flow is a written plan, with parameters. It must not be changed.
type Flow struct {
	Name        string               `json:"name"`
	Kind        string               `json:"kind"`
	Description string               `json:"description,omitempty"`
	Parameters  map[string]Parameter `json:"parameters,omitempty"`
	Warnings    []string             `json:"warnings,omitempty"`

	file        flowFile
	needsPrompt bool
	local       bool // it has one of the localityKeys
}

type flowFile struct {
	Kind        string               `json:"kind"`
	Name        string               `json:"name"`
	Description string               `json:"description"`
	Parameters  map[string]Parameter `json:"parameters"`

	Tasks []flowTask `json:"tasks"`

	taskboard.Check // of the combined work
	foreignCheck

	Entry   string `json:"entry"`
	MaxHops int    `json:"max_hops"`
	Nodes   []node `json:"nodes"`
	Edges   []edge `json:"edges"`
}

// ParseFlow reads a flow in YAML or JSON, which need not be trusted. The error
// has a line for each problem.
func ParseFlow(data []byte) (*Flow, error) {
	r := newProblems()
	foreign := foreignKeys{problems: r, warned: map[string]bool{}}
	d := decoder{problems: r, unknown: foreign.note}
	file := flowFile{MaxHops: defaultMaxHops}
	if err := d.file(data, &file); err != nil {
		return nil, err
	}

	file.check(r)
	f := &Flow{
		Name: file.Name, Kind: file.Kind, Description: file.Description, Parameters: file.Parameters, file: file,
		local: foreign.local,
	}
	for _, name := range slices.Sorted(maps.Keys(f.Parameters)) {
		f.Parameters[name] = f.Parameters[name].normalize(r, keyPath("parameters").key(name))
	}
	f.checkPlaceholders(r)
	if err := r.err(); err != nil {
		// A misspelt key is the usual cause of a missing one.
		r.errs = append(r.errs, r.warnings...)
		return nil, r.err()
	}
	f.Warnings = r.warnings
	return f, nil
}

func (f *flowFile) check(r *problems) {
	if r.require("name", f.Name, "give the name that the flow is started by") {
		r.check("name", limits.Name("the name", f.Name))
	}
	r.check("description", limits.Size("the text", f.Description, limits.MaxDescription))

	f.translate(r, "", &f.Check)
	r.checkKeys("", f.Check)
	for i := range f.Tasks {
		task := &f.Tasks[i]
		task.translate(r, keyPath("tasks").item(i), &task.Check)
		r.checkKeys(keyPath("tasks").item(i), task.Check)
	}

	var idle []keyPath
	f.Kind = strings.ToLower(f.Kind)
	switch f.Kind {
	case dag:
		f.checkDAG(r)
		idle = []keyPath{"entry", "max_hops", "nodes", "edges"}
		f.Nodes = nil
		f.Edges = nil
	case handoff:
		f.checkHandoff(r)
		idle = []keyPath{"tasks"}
		f.Tasks = nil
	case "":
		r.fail("kind", "is missing: write dag or handoff")
	default:
		r.check("kind", unknownName{"kind", f.Kind, []string{dag, handoff}})
	}
	for _, at := range idle {
		if r.has(at) {
			r.warn(at, "is ignored in a %s flow", f.Kind)
		}
	}
}

// text is a field that may hold placeholders.
type text struct {
	at    keyPath
	value *string
}

func (f *flowFile) texts() (texts []text) {
	for i := range f.Tasks {
		t := &f.Tasks[i]
		at := keyPath("tasks").item(i)
		texts = append(texts, text{at.key("mandate"), &t.Mandate}, text{at.key("expected_output"), &t.ExpectedOutput},
			text{at.key("specialist"), &t.Specialist}, text{at.key("model"), &t.Model})
	}
	for i := range f.Nodes {
		n := &f.Nodes[i]
		at := keyPath("nodes").item(i)
		texts = append(texts, text{at.key("system_prompt"), &n.SystemPrompt}, text{at.key("model_name"), &n.Model})
	}
	for i := range f.Edges {
		texts = append(texts, text{keyPath("edges").item(i).key("description"), &f.Edges[i].Description})
	}
	return append(texts, text{"description", &f.Description})
}

func (f *Flow) checkPlaceholders(r *problems) {
	f.needsPrompt = f.Kind == handoff
	known := append(slices.Sorted(maps.Keys(f.Parameters)), "prompt")
	commands := []text{{"check", &f.file.Command}}
	for i := range f.file.Tasks {
		commands = append(commands, text{keyPath("tasks").item(i).key("check"), &f.file.Tasks[i].Command})
	}
	for _, t := range commands {
		for _, mark := range placeholder.FindAllString(*t.value, -1) {
			if slices.Contains(known, nameIn(mark)) {
				r.fail(t.at, "has %s, but no parameter is put into a shell line: write the command out", mark)
			}
		}
	}

	warned := map[string]bool{}
	for _, t := range f.file.texts() {
		for _, mark := range placeholder.FindAllString(*t.value, -1) {
			name := nameIn(mark)
			_, declared := f.Parameters[name]
			switch {
			case declared || warned[name]:
			case name == "prompt":
				f.needsPrompt = true
			default:
				r.warn(t.at, "a placeholder is left as it is: %v", unknownName{"parameter", name, known})
				warned[name] = true
			}
		}
	}
}

// Team returns the team that runs the flow once. A parameter of any type may be
// given as a string.
func (f *Flow) Team(prompt string, parameters map[string]any) (Team, error) {
	values, err := f.values(prompt, parameters)
	if err != nil {
		return Team{}, err
	}
	file := f.file
	file.Tasks = slices.Clone(file.Tasks)
	file.Nodes = slices.Clone(file.Nodes)
	file.Edges = slices.Clone(file.Edges)
	if err := substitute(file.texts(), values); err != nil {
		return Team{}, err
	}
	var team Team
	if f.Kind == handoff {
		team = file.handoffTeam(prompt)
	} else {
		team, err = dagTeam(f.Name, file.Tasks)
		team.Description = file.Description
	}
	team.Check = file.Check
	team = team.clone()
	for i := range team.Members {
		if f.local {
			team.Members[i].Locality = "local"
		}
	}
	return team, err
}

// Sample returns the flow's team as far as that is known before a caller gives the required
// parameters. A task whose specialist depends on one has none.
func (f *Flow) Sample() (Team, error) {
	given := map[string]any{}
	for name, p := range f.Parameters {
		if p.Default == nil {
			given[name] = sampleValues[p.Type]
		}
	}
	isGiven := func(mark string) bool { return nameIn(mark) == "prompt" || given[nameIn(mark)] != nil }
	sample := *f
	sample.file.Tasks = slices.Clone(f.file.Tasks)
	for i, task := range sample.file.Tasks {
		if slices.ContainsFunc(placeholder.FindAllString(task.Specialist, -1), isGiven) {
			sample.file.Tasks[i].Specialist = ""
		}
	}
	return sample.Team("sample", given)
}

var sampleValues = map[string]any{"string": "sample", "integer": 1, "number": 1, "boolean": true}

// flowOptions leave room for each of a chain of steps to be dispatched again.
func flowOptions(steps int) teamrun.Options {
	o := teamrun.DefaultOptions()
	o.BroadcastOnPlannerFailure = false
	o.MaxRounds = max(o.MaxRounds, 2*steps)
	return o
}
