package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"navrad/internal/config"
	"navrad/internal/config/recipe"
	"navrad/internal/gateway/tools"
	"navrad/internal/store"
	"navrad/supervisor/money"
	"navrad/supervisor/runs"
)

type runFlags struct {
	workspace, team, flow  string
	tasks, branch          string
	from                   string // the run that is carried on
	parameters             []string
	script, fallbackScript string
	local, yes, write      bool
	solo, plan, detach     bool
	image                  string
	models, agents         []string
	check                  checkFlags
	timeout                time.Duration
	maxTokens              int
	maxCost                money.Amount
}

func (c *cli) run() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "run {OBJECTIVE | --tasks FILE [CONTEXT]}", Short: "Give a team an objective, and print its answer",
		Long: "Give a team an objective, and print its answer. The daemon does the work if it is up; " +
			"otherwise one runs for the job. " +
			"Progress goes to stderr.\n\n" +
			"With --check, a teammate changes a private copy of the folder, and navrad runs that command on the " +
			"patch in a fresh sandbox. " +
			"In a project that has a navra.toml, its check is the default; a run that only answers, and " +
			"changes no file, is then not checked. " +
			"The exit code is 0 only if every task completed, and 3 if a check did not pass.\n\n" +
			"With a daemon up, closing the terminal leaves the run going, and navrad attach comes back to it.",
		Example: "  navrad run --check \"pytest -q\" \"Fix the ordinal of 13\"\n" +
			"  navrad run --check \"go test ./...\" --model small --model large \"Fix the parser\"\n" +
			"  navrad run --check \"pytest -q\" --agent claude-code --agent codex \"Fix the parser\"\n" +
			"  navrad run --tasks TODO.md --check \"go test ./...\" --branch night --detach\n" +
			"  navrad run \"Find where errors are swallowed\"\n" +
			"  navrad run --team team.yaml --workspace ~/src/shop \"Review the checkout code\"\n" +
			"  navrad run --write \"Fix the failing tests\"\n" +
			"  navrad run --flow review --param path=token",
		PreRunE: f.complete,
	}
	f.declare(cmd)
	return c.query(cmd, f.run)
}

func (f *runFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.workspace, "workspace", "", "the `FOLDER` that the team works in [the current one]")
	flags.StringVar(&f.tasks, "tasks", "",
		"do each item of this Markdown, YAML or JSON `FILE`, or of stdin for -; it implies --write")
	flags.StringVar(&f.team, "team", "", "a team `FILE`, or the name of a configured team [three built-in personas]")
	flags.StringVar(&f.flow, "flow", "", "the `NAME` of a configured flow, or its file; the objective is its prompt")
	flags.StringArrayVar(&f.parameters, "param", nil, "a parameter of the flow, as `NAME=VALUE`")
	flags.BoolVar(&f.write, "write", false,
		"use a team of developers, who change private copies and run commands; navrad apply takes their patch")
	flags.BoolVar(&f.solo, "solo", false, "give the objective to one teammate, with no planner [with --check or --agent]")
	flags.BoolVar(&f.plan, "plan", false, "have a planner split the objective into tasks [without --check]")
	f.check.declare(cmd)
	flags.StringVar(&f.image, "image", "",
		"the `NAME`, from [images] in the config, of the image in which commands and the check run "+
			"[that of navra.toml, server.default_image, or the only one]")
	f.declareLaunchFlags(cmd)
	flags.BoolVar(&f.local, "local", false, "use only local models")
	flags.StringVar(&f.fallbackScript, "fallback-script", "",
		"like --script with this `FILE`, but only if there is no model to use")
	cmd.MarkFlagsMutuallyExclusive("team", "flow", "write")
	cmd.MarkFlagsMutuallyExclusive("team", "flow", "solo")
	cmd.MarkFlagsMutuallyExclusive("plan", "flow", "solo", "tasks")
	cmd.MarkFlagsMutuallyExclusive("script", "fallback-script")
}

// complete fills in what the flags imply and what navra.toml gives, and refuses flags that do not go together.
func (f *runFlags) complete(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	if err := f.check.read(given, max(len(f.models), len(f.agents))); err != nil {
		return err
	}
	if err := f.checkLaunchFlags(given); err != nil {
		return err
	}
	if err := f.useProject(); err != nil {
		return err
	}
	if f.team == "" && f.flow == "" {
		f.write = f.write || f.check.Command != "" || f.tasks != "" || f.branch != "" || f.agents != nil
		if (f.check.Command != "" || f.agents != nil) && f.tasks == "" {
			f.solo = !f.plan
		}
	}
	switch {
	case f.check.Command+f.team+f.flow+f.tasks == "" && f.check.tuning != "":
		return f.check.requireCheck()
	case given("tasks") && f.tasks == "":
		return errors.New("--tasks is empty: give a file, or - for stdin")
	case f.flow == "" && f.tasks == "" && strings.TrimSpace(strings.Join(args, "")) == "":
		return errors.New("give an objective, in quotes, or a list of tasks with --tasks")
	case f.flow == "" && len(f.parameters) > 0:
		return errors.New("--param goes with --flow")
	case f.image != "" && !f.write:
		return errors.New("--image goes with --write or --check; a team or a flow names its own")
	case slices.ContainsFunc(f.parameters, func(p string) bool { return !strings.Contains(p, "=") }):
		return errors.New("give each --param as NAME=VALUE")
	}
	return nil
}

func (f *runFlags) run(in invocation) error {
	tasks, err := f.readTasks(in)
	if err != nil {
		return err
	}
	if f.check.Command != "" && f.check.ofProject != "" && in.cfg.Mode() == config.InProcess {
		return errors.New("navra.toml has a check, which runs only in a sandbox, and server.containerized " +
			"is false: change that, or give --no-check")
	}
	checked := f.check.Command != "" || runs.HasChecks(store.Procedure{Plan: tasks})
	launch, err := f.launchSpec(in, checked)
	if err != nil {
		return err
	}
	if tasks != nil {
		f.applyTasks(in, &launch, tasks)
	}
	if err := f.applyCheckFlags(&launch); err != nil {
		return err
	}
	return f.launch(in, launch)
}

// launchSpec returns the team that the flags name. checked says that some of its work has a check.
func (f runFlags) launchSpec(in invocation, checked bool) (launch tools.LaunchSpec, err error) {
	launch = tools.LaunchSpec{Team: recipe.Default(), Objective: strings.Join(in.args, " "), Local: f.local}
	if f.write {
		// Where the operator has turned sandboxes off, editing is all that --write can mean.
		commands := in.cfg.Mode() != config.InProcess || f.image != "" || checked || f.agents != nil
		if !commands {
			in.note("note: server.containerized is false, so the team can edit files but cannot run commands or tests")
		}
		launch.Team = recipe.Developers(commands, f.image)
	}
	if name := cmp.Or(f.team, f.flow); name != "" {
		return f.withNamedTeam(in, launch, name)
	}
	return launch, nil
}

// withNamedTeam gives launch the team of --team or --flow, which is a file or is in the config's library.
func (f runFlags) withNamedTeam(in invocation, launch tools.LaunchSpec, name string) (_ tools.LaunchSpec, err error) {
	library, skipped := recipe.Load(in.cfg.FlowDirs, in.cfg.TeamDirs)
	var text []byte
	ext := filepath.Ext(name)
	isFile := ext != "" || strings.ContainsRune(name, filepath.Separator)
	if isFile {
		text, err = os.ReadFile(name)
		if err != nil {
			return launch, err
		}
	}

	var flow *recipe.Flow
	switch {
	case f.team != "" && isFile:
		launch.Team, err = recipe.ParseTeam(text, strings.TrimSuffix(filepath.Base(name), ext))
	case f.team != "":
		launch.Team, err = library.Team(name)
	case isFile:
		flow, err = recipe.ParseFlow(text)
	default:
		flow, err = library.Flow(name)
	}
	switch {
	case err != nil && isFile:
		return launch, fmt.Errorf("%s: %w", name, err)
	case err != nil:
		return launch, errors.Join(append([]error{err}, skipped...)...) // it may be among them
	case flow == nil:
		return launch, nil
	}

	for _, warning := range flow.Warnings {
		in.note("warning: %s", warning)
	}
	parameters := map[string]any{}
	for _, p := range f.parameters {
		key, value, _ := strings.Cut(p, "=")
		parameters[key] = value
	}
	launch.Team, err = flow.Team(launch.Objective, parameters)
	launch.Objective = cmp.Or(strings.TrimSpace(launch.Objective), launch.Team.Description, launch.Team.Name)
	return launch, err
}
