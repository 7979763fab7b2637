package main

import (
	"io"

	"github.com/spf13/cobra"
)

func (c *cli) diff() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff", Short: "Print a teammate's patch, or a run's combined one",
		ValidArgsFunction: c.complete(teamOrRunIDs, teammateNames),
		Long: "Print a teammate's patch, or a run's combined one, in a form that git apply takes. " +
			"It works with the daemon up or down.",
		Example: "  navrad diff run-1\n  navrad diff run-1 --task fix\n" +
			"  navrad diff team-1 coder | git apply --stat",
	}
	req := patchOf(cmd)
	cmd.Flags().BoolVar(&req.Incomplete, "incomplete", false, "print a patch that lacks some of its author's changes")
	return c.query(cmd, func(in invocation) error {
		export, err := fetchPatch(in, *req)
		if err != nil {
			return err
		}
		if err := repairApply(in, export.Workspace); err != nil {
			in.note("warning: %v", err)
		}
		diff := export.Diff
		if len(diff.Files) == 0 {
			in.note("Nothing was changed.")
		}
		if _, terminal := terminalSize(in.out); terminal || in.json {
			err = in.show(diff, diff.Diff)
		} else {
			_, err = io.WriteString(in.out, diff.Diff) // byte for byte, or it would not apply
		}
		if err == nil {
			recordDelivery(in, export.Delivery)
		}
		return err
	})
}
