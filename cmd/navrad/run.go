package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"navrad/internal/admin"
	"navrad/internal/recipe"
	"navrad/internal/store"
	"navrad/internal/tools"
	"navrad/supervisor"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

const (
	// refresh is how often progress is redrawn while no task changes state.
	refresh = 250 * time.Millisecond

	restartPatience = 2 * time.Minute
)

type runFlags struct {
	workspace, team, flow  string
	parameters             []string
	script, fallbackScript string
	local, yes, write      bool
	image                  string
}

func (c *cli) run() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "run OBJECTIVE", Short: "Give a team an objective, and print its answer",
		Long: "Give a team an objective, and print its answer. The daemon does the work if it is up; otherwise one runs for the job. " +
			"Progress goes to stderr. The exit code is 0 only if every task completed.",
		Example: "  navrad run \"Find where errors are swallowed\"\n" +
			"  navrad run --team team.yaml --workspace ~/src/shop \"Review the checkout code\"\n" +
			"  navrad run --write \"Fix the failing tests\"\n" +
			"  navrad run --flow review --param path=token",
		PreRunE: func(_ *cobra.Command, args []string) error {
			switch {
			case f.flow == "" && strings.TrimSpace(strings.Join(args, "")) == "":
				return errors.New("give an objective, in quotes")
			case f.flow == "" && len(f.parameters) > 0:
				return errors.New("--param goes with --flow")
			case f.image != "" && !f.write:
				return errors.New("--image goes with --write")
			case slices.ContainsFunc(f.parameters, func(p string) bool { return !strings.Contains(p, "=") }):
				return errors.New("give each --param as NAME=VALUE")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.workspace, "workspace", "", "the `FOLDER` that the team works in [the current one]")
	flags.StringVar(&f.team, "team", "", "a team `FILE`, or the name of a configured team [three built-in personas]")
	flags.StringVar(&f.flow, "flow", "", "the `NAME` of a configured flow, or its file; the objective is its prompt")
	flags.StringArrayVar(&f.parameters, "param", nil, "a parameter of the flow, as `NAME=VALUE`")
	flags.BoolVar(&f.write, "write", false, "use a team of developers, who change private copies and run commands; navrad apply takes their patch")
	flags.StringVar(&f.image, "image", "", "the `NAME`, from [images] in the config, of the image in which they run commands [server.default_image]")
	flags.BoolVar(&f.local, "local", false, "use only local models")
	flags.BoolVarP(&f.yes, "yes", "y", false, "approve whatever asks for approval")
	flags.StringVar(&f.script, "script", "", "replace the models with a scripted one that replays `FILE`")
	flags.StringVar(&f.fallbackScript, "fallback-script", "", "like --script with this `FILE`, but only if there is no model to use")
	cmd.MarkFlagsMutuallyExclusive("team", "flow", "write")
	cmd.MarkFlagsMutuallyExclusive("script", "fallback-script")
	return c.query(cmd, func(in invocation) (err error) {
		var stop context.CancelFunc
		in.ctx, stop = signal.NotifyContext(in.ctx, syscall.SIGHUP) // its terminal has gone
		defer stop()
		order, err := f.order(in)
		if err != nil {
			return err
		}
		h, err := f.host(in)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, h.close()) }()
		if err := f.place(in, h, &order); in.ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		// Not to be cut short, or a team could be left that nobody knows to stop.
		started, err := admin.Launch.Call(context.WithoutCancel(in.ctx), h.socket, order)
		if err != nil {
			return err
		}
		w := &watcher{invocation: in, host: h, yes: f.yes, display: newDisplay(in.printer), asked: map[string]bool{}}
		seen, err := w.follow(started)
		if err != nil {
			return err
		}
		return w.report(seen)
	})
}

func (f runFlags) order(in invocation) (order tools.Order, err error) {
	order = tools.Order{Team: recipe.Default(), Objective: strings.Join(in.args, " "), Local: f.local}
	if f.write {
		order.Team = recipe.Developers(f.image)
	}
	name := cmp.Or(f.team, f.flow)
	if name == "" {
		return order, nil
	}
	library, skipped := recipe.Load(in.cfg.FlowDirs, in.cfg.TeamDirs)
	var text []byte
	ext := filepath.Ext(name)
	isFile := ext != "" || strings.ContainsRune(name, filepath.Separator)
	if isFile {
		if text, err = os.ReadFile(name); err != nil {
			return order, err
		}
	}

	var flow *recipe.Flow
	switch {
	case f.team != "" && isFile:
		order.Team, err = recipe.ParseTeam(text, strings.TrimSuffix(filepath.Base(name), ext))
	case f.team != "":
		order.Team, err = library.Team(name)
	case isFile:
		flow, err = recipe.ParseFlow(text)
	default:
		flow, err = library.Flow(name)
	}
	switch {
	case err != nil && isFile:
		return order, fmt.Errorf("%s: %w", name, err)
	case err != nil:
		return order, errors.Join(append([]error{err}, skipped...)...) // it may be among them
	case flow == nil:
		return order, nil
	}

	for _, warning := range flow.Warnings {
		in.remark("warning: %s", warning)
	}
	parameters := map[string]any{}
	for _, p := range f.parameters {
		key, value, _ := strings.Cut(p, "=")
		parameters[key] = value
	}
	order.Team, err = flow.Team(order.Objective, parameters)
	order.Objective = cmp.Or(strings.TrimSpace(order.Objective), order.Team.Description, order.Team.Name)
	return order, err
}

// watcher follows one run to its end.
type watcher struct {
	invocation
	host    *host
	yes     bool
	display *display

	asked    map[string]bool     // by subject
	question *supervisor.Pending // that the terminal is being asked
	answers  chan string
}

func (w *watcher) follow(started supervisor.Flow) (seen supervisor.Sighting, err error) {
	ctx, stopped, reached := w.ctx, false, time.Now()
	for !seen.Status.Ended() {
		next, err := admin.Watch.Call(ctx, w.host.socket, supervisor.WatchRequest{Run: started.FlowID, After: seen.Revision, Timeout: refresh})
		if err == nil {
			seen = next
			err = w.step(ctx, seen)
		}
		if ctx.Err() != nil && !stopped {
			ctx, stopped = context.WithoutCancel(ctx), true
			w.display.say("\nShutting %s down. Interrupt again to leave at once.", started.TeamID)
			_, err = admin.Stop.Call(ctx, w.host.socket, started.TeamID)
		}
		// The run outlives a restart of the daemon, so this does too.
		switch away := errors.Is(err, admin.ErrDown) || errors.Is(err, admin.ErrInterrupted); {
		case err == nil:
			reached = time.Now()
		case !away:
			return seen, err
		case stopped || time.Since(reached) > restartPatience:
			return seen, fmt.Errorf("the daemon has stopped: %s carries on when it is back, and navrad result %[1]s shows it", started.FlowID)
		default:
			seen.Revision = 0
			time.Sleep(refresh)
		}
	}
	return seen, nil
}

// step shows where the run stands, and deals with what waits for approval.
func (w *watcher) step(ctx context.Context, seen supervisor.Sighting) error {
	if q := w.question; q != nil && slices.ContainsFunc(seen.Pending, func(p supervisor.Pending) bool { return subject(p) == subject(*q) }) {
		select {
		case line := <-w.answers:
			w.question = nil
			line = strings.ToLower(strings.TrimSpace(line))
			return w.decide(ctx, *q, line != "y" && line != "yes", "the operator said no")
		default:
			return nil
		}
	}
	w.question = nil
	w.display.show(seen)
	at := slices.IndexFunc(seen.Pending, func(p supervisor.Pending) bool { return !w.asked[subject(p)] })
	if at < 0 {
		return nil
	}
	p := seen.Pending[at]
	w.asked[subject(p)] = true
	w.display.say("%s", describePending(p))
	switch _, interactive := terminalSize(os.Stdin); {
	case w.yes:
		return w.decide(ctx, p, false, "")
	case interactive:
		w.ask(p)
	case w.host.own != nil:
		return w.decide(ctx, p, true, "nobody can give approval: run this on a terminal, or with --yes, or beside a daemon for navrad approve")
	default:
		w.display.say("Waiting for: %s", approveCommand(p))
	}
	return nil
}

func (w *watcher) ask(p supervisor.Pending) {
	w.question = &p
	fmt.Fprint(w.err, "Approve? [y/N] ")
	if w.answers != nil {
		return
	}
	w.answers = make(chan string)
	go func() { // only the process's exit ends a read of its stdin
		defer close(w.answers)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			w.answers <- lines.Text()
		}
	}()
}

func (w *watcher) decide(ctx context.Context, p supervisor.Pending, reject bool, why string) error {
	_, err := admin.Decide.Call(ctx, w.host.socket, supervisor.Decision{Run: p.RunID, Task: p.TaskID, Reject: reject, Reason: why})
	if err != nil && ctx.Err() == nil {
		w.display.say("%v", err) // somebody else decided first, or the next look will fail too
	}
	return nil
}

func (w *watcher) report(seen supervisor.Sighting) error {
	if w.json {
		whole, err := admin.Inspect.Call(context.WithoutCancel(w.ctx), w.host.socket, supervisor.Target{Run: seen.RunID})
		if err != nil {
			return err
		}
		seen.Run = *whole.Run
	}
	if err := w.show(seen.Run, seen.Output); err != nil {
		return err
	}
	if err := w.offerPatch(seen); err != nil {
		return err
	}
	switch seen.Status {
	case teamrun.Failed:
		return fmt.Errorf("%s failed: %s", seen.RunID, seen.Error)
	case teamrun.Partial:
		missed := slices.DeleteFunc(slices.Clone(seen.Tasks), func(t supervisor.TaskStatus) bool { return t.Status == taskboard.Completed })
		if len(missed) == 0 {
			return errors.New("the patch is partial: see the notes")
		}
		return fmt.Errorf("the answer is partial: %d of %d tasks failed or were blocked", len(missed), len(seen.Tasks))
	}
	return nil
}

// offerPatch says how to get at what the run changed.
func (w *watcher) offerPatch(seen supervisor.Sighting) error {
	for _, t := range seen.Tasks {
		if t.HasPatch && t.Status != taskboard.Completed && w.host.scratch == "" {
			w.remark("The unfinished changes of %s are kept apart: navrad diff %s --task=%[1]s", t.ID, seen.RunID)
		}
	}
	if seen.FilesChanged == 0 {
		return nil
	} else if w.host.scratch == "" {
		w.remark("\nFiles changed: %d. Read the patch with `navrad diff %s`, and take it with `navrad apply %[2]s`.", seen.FilesChanged, seen.RunID)
		return nil
	}
	// This state folder is about to go.
	diff, err := w.host.own.Supervisor.Diff(context.WithoutCancel(w.ctx), store.PatchQuery{Of: seen.RunID})
	if err != nil {
		return err
	}
	file, err := os.CreateTemp("", "navra-*.patch")
	if err != nil {
		return err
	}
	_, err = file.WriteString(diff.Diff)
	w.remark("\nFiles changed: %d. The patch is in %s.", seen.FilesChanged, file.Name())
	return errors.Join(err, file.Close())
}
