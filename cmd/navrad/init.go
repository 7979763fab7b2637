package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"navrad/internal/config/project"
	"navrad/internal/daemon/projects"
	"navrad/internal/gateway/admin"
	"navrad/internal/gateway/tools"
	"navrad/supervisor"
	"navrad/supervisor/taskboard"
)

type initFlags struct {
	projects.Request
	yes, widen bool
}

// initResult is what navrad init prints as JSON.
type initResult struct {
	Project project.Project   `json:"project"`
	Kept    bool              `json:"kept"`
	Image   string            `json:"image"`
	Granted []projects.Change `json:"granted"`
	Finding projects.Finding  `json:"finding"`
	Check   taskboard.Verdict `json:"check"`
}

func (c *cli) initProject() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Make a project's tests run in a sandbox", Args: cobra.NoArgs,
		Long: "Look at a Go, Python, Node or Rust project, and write navra.toml with its set-up and its check. " +
			"Show which image and hosts it needs, ask, and add them to the config. Then run the check in a " +
			"sandbox, with no model. A navra.toml that is there already is kept.\n\n" +
			"The exit code is 0 if the tests ran, even if some fail; 1 if they could not run; " +
			"and 3 if the check failed and navrad cannot tell whether any test ran.",
		Example: "  navrad init\n  navrad init --yes --check \"make test\"\n  navrad init --image tools",
	}
	var f initFlags
	flags := cmd.Flags()
	flags.StringVar(&f.Dir, "workspace", "", "the project's `FOLDER` [the current one]")
	flags.StringVar(&f.Check, "check", "", "the shell `COMMAND` that runs the tests [the usual one for the project]")
	flags.StringVar(&f.Image, "image", "",
		"the `NAME` of the image, which is added if the config lacks it [the language's]")
	flags.BoolVar(&f.Devcontainer, "devcontainer", false,
		"use the image of the project's devcontainer.json [only if this host lacks the toolchain]")
	flags.BoolVarP(&f.yes, "yes", "y", false, "add a new image to the config without asking")
	flags.BoolVar(&f.widen, "widen", false, "change an image that is in the config already without asking")
	return c.query(cmd, func(in invocation) error {
		run := runFlags{workspace: f.Dir}
		plan, err := f.plan(in, run)
		if err != nil {
			return err
		}
		result := initResult{Project: plan.Project, Kept: plan.Kept, Image: plan.Image}
		result.Granted, err = f.grant(in, plan)
		if err != nil {
			return err
		}
		if err := plan.Write(); err != nil {
			return err
		}
		in.cfg, err = c.config(c.configPath)
		if err != nil {
			return err
		}
		in.note("\nRunning the set-up and the check in a sandbox. The first time can take some minutes.")
		began := time.Now()
		result.Check, err = run.tryCheck(in)
		if err != nil {
			return fmt.Errorf("the check could not be run: %w", err)
		}
		result.Finding = projects.Read(result.Check)
		return in.showFinding(result, time.Since(began))
	})
}

// plan looks at the project, and says what it has found.
func (f initFlags) plan(in invocation, run runFlags) (_ *projects.Plan, err error) {
	f.Dir, err = run.folder(in)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(f.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("--workspace must name a folder, and %s is none", f.Dir)
	}
	f.User = projects.ThisUser(os.Environ())
	plan, err := projects.NewPlan(in.ctx, in.cfg, f.Request)
	if err != nil {
		return nil, err
	}
	for _, part := range plan.Parts {
		in.note("Found %s (%s) in %s", part.Language, part.Tool, part.Dir)
	}
	content, err := plan.Project.Format()
	heading := "%s will say:"
	if plan.Kept {
		heading = "%s is kept. It says:"
	}
	in.note("\n"+heading+"\n%s", project.File, indented(string(content)))
	for _, note := range plan.Notes {
		in.note("note: %s", note)
	}
	return plan, err
}

// grant shows what the image needs, and changes the config if the operator agrees. It returns what it changed.
func (f initFlags) grant(in invocation, plan *projects.Plan) ([]projects.Change, error) {
	changes := plan.Changes()
	if len(changes) == 0 {
		in.note("\nThe image %s has all that this needs.", plan.Image)
		return []projects.Change{}, nil
	}
	var rows [][]string
	for _, change := range changes {
		rows = append(rows, []string{change.Key, change.Value})
	}
	if build := plan.Found.Build; build != nil {
		rows = append(rows, []string{"built from", build.File})
	}
	heading, agreed := "This needs a new image, %s, in %s.", f.yes
	if plan.Shared {
		heading, agreed = "The image %s is in %s already, and other projects may use it. This would change it.", f.widen
	}
	in.note("\n"+heading+" Only set-up can reach the hosts in its egress.\n%s",
		plan.Image, plan.ConfigFile(), indented(table(rows...)))

	var err error
	if !agreed && !f.yes {
		agreed, err = confirm(in, "Make that change to the config?")
	}
	switch {
	case err != nil:
		return nil, err
	case !agreed && plan.Shared:
		in.note("The image is left as it is. To change it, give --widen.")
		return []projects.Change{}, nil
	case !agreed:
		return nil, errors.New("nothing was changed")
	}
	saved, err := plan.Grant(in.ctx, in.err)
	for _, note := range saved.Notes {
		in.note("note: %s", note)
	}
	return changes, err
}

func confirm(in invocation, question string) (bool, error) {
	if _, ok := terminalSize(os.Stdin); !ok {
		return false, errors.New("there is no terminal to ask on, so nothing was changed: give --yes to agree")
	}
	fmt.Fprint(in.err, question+" [y/N] ")
	answers := make(chan string, 1)
	go func() { // only the process's exit ends a read of its stdin
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes", nil
	case <-in.ctx.Done():
		return false, errors.New("interrupted")
	}
}

// tryCheck runs the project's check where navrad run would: in the daemon, or in one for the job.
func (f runFlags) tryCheck(in invocation) (_ taskboard.Verdict, err error) {
	h, err := f.host(in)
	if err != nil {
		return taskboard.Verdict{}, err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	var place tools.LaunchSpec
	if err := f.setWorkspace(in, h, &place); err != nil {
		return taskboard.Verdict{}, err
	}
	defer in.followSlowStart()()
	verdict, err := admin.TryCheck.Call(in.ctx, h.socket,
		supervisor.TryRequest{Workspace: place.Workspace, Upload: place.Upload})
	if errors.Is(in.ctx.Err(), context.Canceled) {
		err = errors.New("interrupted")
	}
	return verdict, err
}

func (in invocation) showFinding(result initResult, took time.Duration) error {
	v := result.Check
	if !v.Passed() {
		in.note("%s", indented(v.Output+"\n"+v.Note))
	}
	const again = "mend that, or " + project.File + ", and run navrad init again"
	var text string
	var failed error
	switch result.Finding {
	case projects.Pass:
		text = fmt.Sprintf("The check passes, in %s with its set-up. Give it work with: navrad run \"...\"",
			formatSecs(took.Seconds()))
	case projects.SomeFail:
		text = "The tests ran, and some fail. A patch passes only if it mends them all, " +
			"so narrow the check in " + project.File + " if they are not to be mended."
	case projects.CannotRun:
		failed = errors.New("the tests could not run, for the reason above: " + again)
	default:
		failed = checkFailure{fmt.Errorf("the check did not pass (%s), and navrad cannot tell whether any test ran. "+
			"If the output above shows tests that fail, the project is ready for navrad run. If not, %s",
			v.Status, again)}
	}
	return errors.Join(in.show(result, text), failed)
}
