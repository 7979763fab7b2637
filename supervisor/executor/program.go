package executor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"navrad/internal/protocol/assignment"
	"navrad/sandbox"
	"navrad/supervisor/ending"
)

// Program returns the executor that runs an outside agent's program. Its sandbox's navra-agent
// only relays, and the program is a command there, with all that holds for commands.
func Program() Executor { return program{} }

type program struct{ agent }

func (p program) NewTry(setup Setup) Try { return &programTry{agentTry: p.newTry(setup)} }

func (p program) RestoreTry(setup Setup, sandboxID string) Try {
	return &programTry{agentTry: newAgentTry(setup, setup.Pool.Reclaim(sandboxID))}
}

type programTry struct {
	*agentTry
	launching sync.WaitGroup // ends with the sandbox, or once that is detached
}

// CanRunProgram returns why sandboxes cannot hold an outside agent, if they cannot. Each process
// in one has the teammate's authority, and may come to hold labelled data at any time.
func CanRunProgram(isolation sandbox.Isolation) error {
	if !isolation.Remote || !slices.Contains(isolation.Unenforced, "network") {
		return nil
	}
	return fmt.Errorf("an outside agent runs only in a sandbox that is cut off from the network, "+
		"and this server's are not known to be (%s)", strings.Join(isolation.Notes, "; "))
}

func (t *programTry) Start(ctx context.Context, work Work) error {
	if err := CanRunProgram(t.lease.Isolation()); err != nil {
		return err
	}
	installation, err := t.Config.Installation(work.Agent, t.lease.Isolation().Remote)
	if err != nil {
		return err
	}
	p := installation.Program
	p.Attempt, p.Model, p.ContextSize = work.Attempt, work.Model, work.ContextSize
	if p.Program != "" { // a preset's would take a message that begins with a slash for a command of its own
		work.Task = "# Your task\n" + work.Task
	}
	p.Prompt = wholePrompt(work, t.describeWorkspace(work))
	p.ResumePrompt, p.ResumeAfter = resumePrompt(work)

	// The program has all that it needs in its prompt.
	work.Assignment = assignment.Assignment{Task: "Relay for " + work.Agent, Team: work.Team, Program: &p}
	work.Image = work.Image.With(installation.Mounts)
	return t.start(ctx, work)
}

// Wait starts the program, now that any set-up has run, or finds it running. The relay
// exits with its report. If the launcher fails, there will be none.
func (t *programTry) Wait(ctx context.Context) Outcome {
	if ctx.Err() != nil {
		return t.agentTry.Wait(ctx)
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	failed := make(chan ending.Ending, 1)
	t.launching.Go(func() {
		// The program outlives a daemon that is stopping, and is otherwise ended by Stop.
		ran, err := t.Sandbox().Exec(context.WithoutCancel(ctx), sandbox.Command{
			ID: t.Token.ID, Argv: assignment.LauncherCommand(), Egress: t.Egress,
		})
		if err != nil || ran.Code != 0 {
			failed <- launchFailure(ran, err)
			stopWaiting()
		}
	})
	outcome := t.agentTry.Wait(waiting)
	if outcome.Exited || waiting.Err() == nil || ctx.Err() != nil {
		return outcome
	}
	// The launcher also ends when its sandbox does, and that may have been first.
	if exit, err := t.lease.Stop(); err == nil && exit.Cause != sandbox.Stopped {
		return t.outcome(exit)
	}
	return Outcome{Ending: <-failed}
}

func launchFailure(ran sandbox.Outcome, err error) ending.Ending {
	switch {
	case err != nil:
		return ending.Failure(ending.Lost, "navrad lost sight of its program").Because(err.Error())
	case ran.OutOfMemory:
		return ending.Unfinished(assignment.ProgramKilled)
	}
	return ending.Unfinished(assignment.ProgramFailed).
		Because(strings.TrimSpace(fmt.Sprintf("its launcher exited with code %d. %s", ran.Code, ran.Stderr)))
}

func (t *programTry) Remove() {
	t.agentTry.Remove()
	t.launching.Wait()
}

func (t *programTry) Detach() {
	t.agentTry.Detach()
	t.launching.Wait()
}
