// Navrad runs teams of sandboxed agents for a lead that need not trust them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"navrad/internal/config"
	"navrad/internal/daemon"
	"navrad/internal/text/clip"
	"navrad/internal/text/shell"
)

// version is set by the Makefile.
var version = "dev"

// cli holds the flags that commands share.
type cli struct {
	configPath string
	stateDir   string
	json       bool
}

// failure is an error from running a command, as against calling it wrongly.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills
	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "navrad:", clip.Printable(err.Error()))
	if errors.Is(err, errDetached) {
		os.Exit(130)
	}
	if errors.As(err, new(checkFailure)) {
		os.Exit(3)
	}
	if errors.As(err, new(failure)) {
		os.Exit(1)
	}
	fmt.Fprintf(os.Stderr, "See %s --help.\n", cmd.CommandPath())
	os.Exit(2)
}

func newRoot() *cobra.Command {
	c := new(cli)
	cobra.EnableCommandSorting = false
	root := group("navrad", "Give tasks to sandboxed agents, and get back work that passed your check")
	root.Example = "  navrad run --check \"pytest -q\" \"Fix the ordinal of 13\"\n" +
		"  navrad run \"Find the errors that this project drops\"\n  navrad serve &\n" +
		"  navrad connect claude-code\n  navrad dashboard"
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Give teams work", c.initProject(), c.run(), c.retry(), c.continueRun(), c.connect(), c.stdio())
	section("Watch and steer them",
		c.attach(), c.dashboard(), c.ps(), c.logs(), c.tell(), c.signal(), c.approve(), c.stop())
	section("Take their results", c.result(), c.release(), c.diff(), c.apply())
	section("Run the daemon", c.serve(), c.setup(), c.doctor(), c.models(), c.reload(),
		group("config", "Work with config.toml", c.configCheck()),
		group("image", "Manage the images that sandboxes run", c.imageAdd(), c.imageList(), c.imageBuild()),
		group("token", "Manage the tokens that leads connect with", c.tokenCreate(),
			c.tokenList(), c.tokenRevoke(), c.tokenInspect(), c.tokenReissue()),
		c.key(), c.audit(), c.backup(), c.restore())
	root.Version, root.SilenceErrors, root.SilenceUsage = version, true, true
	root.PersistentFlags().StringVar(&c.configPath, "config", "",
		"the config `FILE` [$NAVRA_CONFIG, $XDG_CONFIG_HOME/navra/config.toml, /etc/navra/config.toml]")
	root.PersistentFlags().StringVar(&c.stateDir, "state-dir", "",
		"use this state `FOLDER`, and its own daemon [server.state_dir]")
	return root
}

// config loads a config file, or with "" the usual one, and lays the flags over it.
func (c *cli) config(path string) (*config.Config, error) {
	cfg, err := config.Load(path, os.Getenv)
	if err != nil || c.stateDir == "" {
		return cfg, err
	}
	cfg.Server.AdminSocket = ""
	cfg.Server.StateDir, err = realPath(c.stateDir)
	if err != nil {
		return nil, fmt.Errorf("--state-dir must be a folder that exists: %w", err)
	}
	return cfg, nil
}

// group is a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(cmd.ErrOrStderr())
				return errors.Join(cmd.Help(), errors.New("name a command"))
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %s?", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// invocation is one run of a command.
type invocation struct {
	ctx  context.Context
	cfg  *config.Config
	args []string
	printer

	stateDir string // if it is not the config's own
}

// hint quotes a command for the user to type, which reaches the same daemon as this one.
func (in invocation) hint(command, operands string) string {
	if in.stateDir != "" {
		operands += " --state-dir=" + shell.Join(in.stateDir)
	}
	return "`navrad " + command + " " + operands + "`"
}

func (in invocation) adminSocket() string { return daemon.AdminSocket(in.cfg.Server) }

// action has cmd load the config and then call run.
func (c *cli) action(cmd *cobra.Command, run func(invocation) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := c.config(c.configPath)
		if err == nil {
			in := invocation{ctx: cmd.Context(), cfg: cfg, args: args}
			in.printer = printer{cmd.OutOrStdout(), cmd.ErrOrStderr(), c.json}
			if c.stateDir != "" {
				in.stateDir = cfg.Server.StateDir
			}
			err = in.explainDown(run(in))
		}
		if err != nil {
			return failure{err}
		}
		return nil
	}
	return cmd
}

// query is an action that prints data, and so takes --json.
func (c *cli) query(cmd *cobra.Command, run func(invocation) error) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	return c.action(cmd, run)
}
