package supervisor

import (
	"cmp"
	"fmt"
	"slices"

	"navrad/internal/config"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/executor"
	"navrad/token"
)

// An outside agent is a program such as Claude Code, which does a teammate's work in place of navra-agent.

// agent names the outside agent that does a's work, or is "".
func (a *attempt) agent() string {
	if name := cmp.Or(a.CandidateAgent, a.member.Agent); name != config.BuiltInAgent {
		return name
	}
	return ""
}

func (a *attempt) executor() executor.Executor {
	if a.agent() != "" {
		return executor.Program()
	}
	return executor.For(a.member.Blueprint)
}

// image names the one in which a's commands run. Its checks run in its teammate's, even if its agent has another.
func (a *attempt) image(live *Settings) string {
	return cmp.Or(live.Config.Agents[a.agent()].Image, a.member.Image)
}

// briefAgent adds to work what a's outside agent is to know, in place of the conversation so far.
func (a *attempt) briefAgent(work *executor.Work) {
	work.Agent, work.Attempt, work.Begun = a.agent(), a.Number, a.Calls > 0
	if n := len(a.Feedback); n > 0 {
		work.Answered, work.Feedback = a.Feedback[0].Text(), a.Feedback[n-1].Text()
	}
}

// withoutWorkspaceTools returns the part of a grant that an outside agent may use itself. It has
// tools of its own for its files, and a command could not run until the agent had exited.
func withoutWorkspaceTools(grant token.Grant) token.Grant {
	grant.Tools = slices.DeleteFunc(slices.Clone(grant.Tools), func(tool string) bool {
		return slices.Contains(changes.WorkspaceTools, tool)
	})
	return grant
}

// subteamTools are those for making a subteam that a teammate gets without asking.
var subteamTools = []string{"flow_escalate", "flow_status", "flow_result", "models_list", "personas_list"}

// narrowForAgent keeps an outside agent from making subteams, unless it was granted that by name.
// Every process in its sandbox can call its tools.
func narrowForAgent(spec *store.MemberSpec, agents ...string) {
	isOutside := func(name string) bool { return name != "" && name != config.BuiltInAgent }
	if spec.DefaultTools && slices.ContainsFunc(agents, isOutside) {
		spec.Tools = slices.DeleteFunc(slices.Clone(spec.Tools), func(tool string) bool {
			return slices.Contains(subteamTools, tool)
		})
	}
}

// checkAgents returns why a teammate, whose image is filled in, could not use one of some agents.
func (s *Settings) checkAgents(spec store.MemberSpec, names ...string) error {
	for _, name := range names {
		if err := s.checkAgent(name, spec); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) checkAgent(name string, spec store.MemberSpec) error {
	if name == "" || name == config.BuiltInAgent {
		return nil
	}
	agent, err := s.Config.Agent(name)
	if err != nil {
		return err
	}
	switch {
	case !changes.RunsCommands(spec.Grant()):
		return fmt.Errorf("the agent %s runs commands, so it takes the operation exec and the tool exec_run: "+
			"grant those, or leave agent out", name)
	case agent.Image == "" && spec.Image == "":
		return fmt.Errorf("the agent %s needs an image to run in: name one, "+
			"or have the operator run `navrad init` in the project", name)
	}
	return executor.CanRunProgram(s.Driver.Isolation())
}

// withAgent returns b with one agent for each member that runs commands, in its inner teams too.
// It reports whether there was any such member.
func withAgent(b store.Blueprint, name string) (_ store.Blueprint, used bool) {
	b.Members = slices.Clone(b.Members)
	for i, m := range b.Members {
		if m.Blueprint != nil {
			inner, usedThere := withAgent(*m.Blueprint, name)
			b.Members[i].Blueprint, used = &inner, used || usedThere
		} else if changes.RunsCommands(m.Grant()) {
			b.Members[i].Agent, used = name, true
		}
	}
	return b, used
}
