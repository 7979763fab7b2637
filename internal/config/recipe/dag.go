package recipe

import (
	"cmp"
	"fmt"
	"strings"

	"navrad/internal/config/teammate"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// Task is one step of a dag flow, or of an escalation.
type Task struct {
	ID               string   `json:"id" doc:"A name for depends_on to use"`
	Specialist       string   `json:"specialist" doc:"A name from personas_list"`
	Mandate          string   `json:"mandate" required:"true" doc:"What to do, with all the context that it needs"`
	DependsOn        []string `json:"depends_on" doc:"Ids of the tasks whose outputs it needs"`
	Model            string   `json:"model" doc:"A name from models_list, or auto (the default)"`
	Tools            []string `json:"tools" doc:"Replaces the default read-only tools"`
	Operations       []string `json:"operations" doc:"read, search and list by default"`
	Temperature      *float64 `json:"temperature" min:"0" max:"2" doc:"The model's own by default"`
	ExpectedOutput   string   `json:"expected_output" doc:"What a good result looks like"`
	ApprovalRequired bool     `json:"approval_required" doc:"Wait for the operator's approval before starting"`
	GeneratesTasks   bool     `json:"generates_tasks" doc:"Its output is a plan, whose tasks are run too"`
}

// flowTask is a Task of a flow. An escalation's have no check or agent,
// since nearly every teammate is shown their schema.
type flowTask struct {
	Task
	Agent string `json:"agent"`
	taskboard.Check
	foreignCheck
}

// Escalation returns the team that runs tasks as a dag flow. With none, it has
// one member and no plan.
func Escalation(tasks []Task) (Team, error) {
	const name = "escalation"
	if len(tasks) == 0 {
		helper := Member{Settings: teammate.Settings{Name: "helper"}}
		return Team{Name: name, Members: []Member{helper}, Options: teamrun.DefaultOptions()}, nil
	}
	steps := make([]flowTask, len(tasks))
	for i, task := range tasks {
		steps[i].Task = task
	}
	return dagTeam(name, steps)
}

func (f *flowFile) checkDAG(r *problems) {
	checkTasks(r, f.Tasks)
	plan := make([]teamrun.Task, len(f.Tasks))
	for i, t := range f.Tasks {
		r.require(keyPath("tasks").item(i).key("id"), t.ID, "name the task")
		plan[i] = t.toPlanTask("")
	}
	checkGraph("tasks", plan, r.warn)
}

func checkTasks(r *problems, tasks []flowTask) {
	if len(tasks) == 0 || len(tasks) > taskboard.MaxTasks {
		r.fail("tasks", "has %d tasks: give from 1 to %d", len(tasks), taskboard.MaxTasks)
	}
	for i, t := range tasks {
		at := keyPath("tasks").item(i)
		r.require(at.key("mandate"), t.Mandate, "say what the task is")
		r.temperature(at, t.Temperature)
	}
}

func (t flowTask) toPlanTask(member string) teamrun.Task {
	task := teamrun.Task{
		ID: t.ID, Member: member, Text: t.Mandate, DependsOn: t.DependsOn, NeedsApproval: t.ApprovalRequired,
		Plans: t.GeneratesTasks, Check: t.Check,
	}
	if expected := strings.TrimSpace(t.ExpectedOutput); expected != "" {
		task.Context = "Expected output: " + expected
	}
	return task
}

// settings is the same for tasks that one member can do.
func (t Task) settings() string {
	temperature := -1.0
	if t.Temperature != nil {
		temperature = *t.Temperature
	}
	return fmt.Sprintf("%q %q %#v %#v %v", t.Specialist, cmp.Or(t.Model, "auto"), t.Tools, t.Operations, temperature)
}

func dagTeam(name string, tasks []flowTask) (Team, error) {
	r := newProblems()
	checkTasks(r, tasks)
	if r.err() != nil {
		return Team{}, r.err()
	}
	team := Team{Name: name, Flow: true}
	bySettings := map[string]string{}
	taken := nameSet{teamrun.Lead: 1, teamrun.Everyone: 1, "planner": 1, "synthesizer": 1}
	for _, t := range tasks {
		settings := t.settings() + t.Agent
		if bySettings[settings] == "" {
			bySettings[settings] = taken.add(t.Specialist)
			team.Members = append(team.Members, Member{Settings: teammate.Settings{
				Name: bySettings[settings], Persona: t.Specialist, Model: t.Model, Agent: t.Agent,
				Tools: t.Tools, Operations: t.Operations, Temperature: t.Temperature,
			}})
		}
		team.Plan = append(team.Plan, t.toPlanTask(bySettings[settings]))
	}
	team.Options = flowOptions(checkGraph("tasks", team.Plan, r.warn))
	return team, nil
}

// nameSet holds the names that are taken, in lower case, each with its last suffix.
type nameSet map[string]int

func (r nameSet) add(specialist string) string {
	base := clip.Head(specialist, limits.MaxName-len("-10000"))
	if limits.Name("", base) != nil || base == teamrun.Everyone {
		base = "worker"
	}
	name := base
	key := strings.ToLower(base)
	for r[strings.ToLower(name)] > 0 {
		r[key]++
		name = fmt.Sprintf("%s-%d", base, r[key])
	}
	r[strings.ToLower(name)] = 1
	return name
}
