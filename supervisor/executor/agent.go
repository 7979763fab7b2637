package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
	"navrad/sandbox"
	"navrad/supervisor/ending"
	"navrad/supervisor/sandboxes"
)

const coreMount = "/cognitive_core"

// agent runs navra-agent in a sandbox.
type agent struct{}

func (agent) Traits() Traits { return Traits{Sandboxed: true, CallsModel: true, Concurrent: true} }

func (a agent) NewTry(setup Setup) Try { return a.newTry(setup) }

func (agent) newTry(setup Setup) *agentTry {
	lease := setup.Pool.Lease(sandboxes.Need{Spare: !setup.Commands, Until: setup.Token.ExpiresAt})
	return newAgentTry(setup, lease)
}

func (agent) RestoreTry(setup Setup, sandboxID string) Try {
	return newAgentTry(setup, setup.Pool.Reclaim(sandboxID))
}

type agentTry struct {
	Setup
	lease   *sandboxes.Lease
	adopted bool

	answer       atomic.Pointer[string] // as the agent reported it, before its exit
	reported     context.Context        // ends once answer is set
	markReported context.CancelFunc
}

func newAgentTry(setup Setup, lease *sandboxes.Lease) *agentTry {
	reported, markReported := context.WithCancel(context.Background())
	return &agentTry{Setup: setup, lease: lease, reported: reported, markReported: markReported}
}

func (t *agentTry) Placement() Placement {
	isolation := t.lease.Isolation()
	return Placement{SandboxID: t.lease.ID(), Mode: isolation.Mode, Durable: isolation.Durable}
}

func (t *agentTry) Sandbox() sandbox.Sandbox { return t.lease.Sandbox() }

func (t *agentTry) TakeSpare(key string, suits func(sandboxes.Workspace) bool) sandboxes.Workspace {
	return t.lease.TakeSpare(key, t.Token.ExpiresAt, suits)
}

func (t *agentTry) Start(ctx context.Context, work Work) error {
	parts := []string{work.PersonaPrompt, work.Instructions, t.describeWorkspace(work)}
	work.PersonaPrompt = strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
	return t.start(ctx, work)
}

func (t *agentTry) start(ctx context.Context, work Work) error {
	if err := t.complete(&work); err != nil {
		return err
	}
	began := time.Now()
	if err := t.startSandbox(ctx, work); err != nil {
		return err
	}
	t.Metrics.Spawn.Observe(time.Since(began).Seconds())
	if next := work.Next; next != nil {
		next.Spec = t.spareSpec(work)
		t.lease.Expect(*next)
	}
	return nil
}

// complete adds to work's assignment what depends on the try.
func (t *agentTry) complete(work *Work) (err error) {
	gateway := t.lease.Isolation().Gateway
	work.Endpoint, work.ModelEndpoint = gateway, gateway
	if !strings.HasPrefix(gateway, "unix:") {
		work.Endpoint = gateway + "/mcp"
		work.ModelEndpoint = gateway + "/v1"
	}
	work.ReportEarly = !t.Commands
	work.Deadline = t.Token.ExpiresAt.Add(sandboxes.Slack)
	work.Token, err = t.Key.Sign(t.Token)
	return err
}

// describeWorkspace tells an agent what it would not guess of its private workspace.
func (t *agentTry) describeWorkspace(work Work) string {
	w := work.Workspace
	if w == nil {
		return ""
	}
	facts := []string{"# Your workspace\nYou have a private copy of the workspace."}
	if w.Inherits {
		facts = append(facts, "It has the changes of those who worked before you, uncommitted.")
	}
	if w.Writable {
		facts = append(facts,
			"What you change in it is returned as a patch, committed or not, so leave no stray files.")
	}
	if t.Commands {
		facts = append(facts, "Commands see it at "+sandbox.WorkspaceDir+".", work.Image.Description)
	}
	if hosts := work.Image.AgentEgress; t.Commands && len(hosts) > 0 {
		facts = append(facts, "Unless you hold confidential data, commands can reach these hosts through HTTP_PROXY, "+
			"and no others: "+strings.Join(hosts, ", ")+".")
	}
	if w.LeftOut {
		facts = append(facts, "Confidential files are left out.")
	}
	return strings.TrimSpace(strings.Join(append(facts, w.Notes...), " "))
}

// startSandbox gives work to the lease's spare, or failing that to a new sandbox.
func (t *agentTry) startSandbox(ctx context.Context, work Work) error {
	if t.spareFits(work) {
		_, stdin, err := work.EncodePrivate()
		if err != nil {
			return err
		}
		if fed := t.lease.Feed(ctx, stdin); fed {
			return nil
		}
	}
	spec, err := t.spec(work)
	if err != nil {
		return err
	}
	return t.lease.Start(ctx, spec, t.Token.ExpiresAt)
}

// spareFits reports whether the lease has a spare in which work would find all that a new sandbox would have.
func (t *agentTry) spareFits(work Work) bool {
	if !t.Commands || work.Workspace == nil {
		return t.lease.Warm()
	}
	spec := t.spareSpec(work)
	addWorkspace(&spec, work)
	return t.lease.WarmAs(spec)
}

// spareSpec describes a sandbox that waits for work like this, less its workspace.
func (t *agentTry) spareSpec(work Work) sandbox.Spec {
	spec := sandbox.Spec{Env: assignment.Standby()}
	t.addImage(&spec, work)
	return spec
}

func (t *agentTry) addImage(spec *sandbox.Spec, work Work) {
	spec.ScratchBytes = int64(t.Config.Server.ContainerScratch)
	work.Image.Apply(spec)
}

func addWorkspace(spec *sandbox.Spec, work Work) {
	spec.Workspace = work.Workspace.Dir
	work.Setup.Apply(spec)
}

// spec describes a new sandbox, with work in it.
func (t *agentTry) spec(work Work) (spec sandbox.Spec, err error) {
	isolation := t.lease.Isolation()
	spec = sandbox.Spec{Team: work.Team.ID, Teammate: work.LogName}
	if core := t.Config.CognitiveCore; core != "" && work.Persona != "" && !isolation.Remote {
		work.CognitiveCore = coreMount
		spec.Mounts = []sandbox.Mount{{Source: core, Target: coreMount}}
	}
	encode := work.Encode
	if t.Commands && !isolation.Remote { // a remote driver keeps the environment from commands itself
		encode = work.EncodePrivate
	}
	spec.Env, spec.Stdin, err = encode()
	if err != nil || work.Workspace == nil || !isolation.Exec {
		return spec, err
	}

	// Without commands the workspace is read-only there, so that it changes only
	// through the tools that were granted.
	if !t.Commands {
		if !isolation.Remote {
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Source: work.Workspace.Dir, Target: sandbox.WorkspaceDir})
		}
		return spec, nil
	}
	t.addImage(&spec, work)
	addWorkspace(&spec, work)
	return spec, nil
}

func (t *agentTry) Adopt(ctx context.Context, wanted func() bool) error {
	t.adopted = true
	err := t.lease.Adopt(ctx, wanted)
	if errors.Is(err, sandbox.ErrGone) {
		lost := ending.Failure(ending.Lost, "its sandbox did not outlive navrad's restart"+t.Remedy)
		return ending.Error{Ending: lost}
	}
	return err
}

// Report spares the lead the wait for the sandbox to exit. With commands it does
// nothing: only the exit shows that none can still change the workspace. An answer
// that is too long is left for ReadExit too.
func (t *agentTry) Report(answer string) {
	if !t.Commands && len(answer) <= limits.MaxText {
		t.answer.CompareAndSwap(nil, &answer)
		t.markReported()
	}
}

// Wait takes an agent that has reported for one that has exited, since its token is about to die.
func (t *agentTry) Wait(ctx context.Context) Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.reported, cancel)()
	exit, err := t.Sandbox().Wait(ctx)
	if answer := t.answer.Load(); answer != nil {
		return Outcome{Ending: ending.Success(*answer), Exited: true}
	}
	if err != nil {
		return Outcome{Ending: ending.Failure(ending.Lost, "navrad lost sight of the sandbox").Because(err.Error())}
	}
	return t.outcome(exit)
}

func (t *agentTry) Stop() (Outcome, error) {
	exit, err := t.lease.Stop()
	return t.outcome(exit), err
}

func (t *agentTry) outcome(exit sandbox.Exit) Outcome {
	e := ReadExit(exit)
	// A driver that can run commands has navrad's own agent, which always leaves a whole report.
	if e.State == ending.Done && t.adopted && t.lease.Isolation().Exec && cutShort(exit.Stdout) {
		e = ending.Failure(ending.Lost, "its sandbox's log lacks the end of its answer, as after a full disk"+t.Remedy)
	}
	return Outcome{
		Ending: e, Stderr: string(exit.Stderr), Exited: true,
		Answered: exit.Cause == sandbox.Exited && assignment.Reported(exit.Code),
	}
}

func (t *agentTry) Remove() {
	if t.answer.Load() != nil && t.lease.Isolation().Durable {
		time.Sleep(assignment.ExitDelay)
	}
	t.lease.Remove()
}

func (t *agentTry) Detach() { t.lease.Detach() }
