package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"navrad/internal/gateway/admin"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
)

// patchOf gives cmd the arguments that name a patch.
func patchOf(cmd *cobra.Command) *changes.ExportRequest {
	q := new(changes.ExportRequest)
	cmd.Use += " {RUN | TEAM [TEAMMATE]}"
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.Flags().StringVar(&q.Task, "task", "", "the `ID` of one task of the run")
	cmd.Flags().IntVar(&q.Attempt, "attempt", 0,
		"which of the teammate's attempts, if it had several tasks [the latest]")
	cmd.Flags().IntVar(&q.TeammateID, "teammate-id", 0, "which teammate, if several have had the name [the latest]")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		q.Of = args[0]
		q.Teammate = strings.Join(args[1:], "")
		switch {
		case q.Teammate != "" && q.Task != "":
			return errors.New("name a teammate or a --task, not both")
		case (q.Attempt != 0 || q.TeammateID != 0) && q.Teammate == "", q.Attempt < 0:
			return errors.New("--attempt and --teammate-id go with a teammate, and count from 1")
		}
		return nil
	}
	return q
}

// fetchExport asks the daemon, or if that is down reads its state folder.
func fetchExport(in invocation, req changes.ExportRequest) (api.Export, error) {
	export, err := admin.Export.Call(in.ctx, in.adminSocket(), req)
	if errors.Is(err, admin.ErrDown) {
		err = withState(func(in invocation, registry leads.Registry) error {
			trees, err := in.state().Trees()
			if err == nil {
				export, err = changes.ExportStored(in.ctx, registry.Store, trees, req)
			}
			return err
		})(in)
	}
	return export, err
}

// fetchPatch is fetchExport, and prints the patch's notes.
func fetchPatch(in invocation, req changes.ExportRequest) (api.Export, error) {
	export, err := fetchExport(in, req)
	for _, note := range export.Notes {
		in.note("note: %s", note)
	}
	return export, err
}

// recordDelivery only warns if it fails, since the user has the patch, and navrad then just keeps it.
func recordDelivery(in invocation, delivery store.Delivery) {
	in.ctx = context.WithoutCancel(in.ctx)
	if _, err := onState(in, admin.Delivered, delivery); err != nil {
		in.note("warning: navrad could not record that you have this patch: %v", err)
	}
}
