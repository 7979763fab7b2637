package executor

import (
	"cmp"
	"fmt"
	"strings"
)

// An outside agent has a system prompt of its own, so all that it is told is one message.

const carryOn = "Your sandbox was renewed while you worked, and your changes are still in the workspace. " +
	"Carry on with your task. Your last command may or may not have run."

// wholePrompt is the message for a program that remembers nothing.
func wholePrompt(work Work, workspace string) string {
	var b strings.Builder
	b.WriteString(work.Task)
	section := func(heading string, parts ...string) {
		if text := strings.TrimSpace(strings.Join(parts, "\n\n")); text != "" {
			fmt.Fprintf(&b, "\n\n# %s\n%s", heading, text)
		}
	}
	if work.PersonaPrompt != "" { // it has a heading
		b.WriteString("\n\n" + strings.TrimSpace(work.PersonaPrompt))
	}
	section("Your instructions", work.Instructions)
	section("Your team", fmt.Sprintf("You are %q, a teammate in the team %q. %s", work.Team.Teammate, work.Team.Name,
		work.Team.Description), "Nobody is at your terminal. Your last message is returned as your result.")
	b.WriteString("\n\n" + workspace)
	section("What your team has changed so far", work.Briefing.Changes)
	for _, earlier := range work.History {
		section("An earlier task of yours, which is over", earlier.Task, "You answered:\n"+earlier.Answer)
	}
	switch {
	case work.Feedback != "":
		section("You have been at the task above once already", "You answered:\n"+work.Answered, work.Feedback)
	case work.Begun:
		section("You have begun the task above", carryOn)
	}
	return b.String()
}

// resumePrompt is the message for a program whose session ended with the attempt that it returns, if any.
func resumePrompt(work Work) (prompt string, after int) {
	switch {
	case work.Begun:
		return cmp.Or(work.Feedback, carryOn), work.Attempt
	case len(work.History) == 0 || work.Feedback != "":
		return "", 0
	}
	last := work.History[len(work.History)-1]
	prompt = work.Task + "\n\n" + strings.TrimSpace(strings.Join(work.Workspace.Notes, " "))
	if last.Steers != "" {
		prompt += "\n\n# What you were told during your last task" + last.Steers
	}
	return strings.TrimSpace(prompt), last.Attempt
}
