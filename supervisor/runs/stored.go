package runs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"navrad/ifc"
	"navrad/ifc/taint"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/supervisor/api"
	"navrad/supervisor/changes"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// These read a run with no supervisor, and so need no lock.

// ErrNoRun means that an ID names no run.
var ErrNoRun = errors.New("there is no run")

// NotFound returns the ErrNoRun for an ID.
func NotFound(id string) error {
	return fmt.Errorf("%w %q: run ids look like run-1, and navrad ps shows them", ErrNoRun, id)
}

// WatchStored returns where a run stands, from a state folder whose daemon is down.
func WatchStored(ctx context.Context, db *store.Store, id string) (api.Run, error) {
	return storedRun(ctx, db, id, db.RunBoard)
}

// InspectStored is WatchStored with the tasks' outputs. It is audited.
func InspectStored(ctx context.Context, db *store.Store, id string) (api.Run, error) {
	run, err := storedRun(ctx, db, id, db.RunTasks)
	if err != nil {
		return run, err
	}
	read := store.Event{
		At: time.Now(), Kind: "operator.read", Team: run.TeamID, Actor: leads.Operator, Detail: api.Target{Run: id}.String(),
	}
	return run, db.Wait(ctx, db.Write(read))
}

func storedRun(
	ctx context.Context, db *store.Store, id string, readTasks func(context.Context, int) ([]taskboard.Entry, error),
) (api.Run, error) {
	record, err := db.FindRun(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return api.Run{}, NotFound(id)
	} else if err != nil {
		return api.Run{}, err
	}
	record, err = db.Run(ctx, record.ID)
	if err != nil {
		return api.Run{}, err
	}
	team, err := db.TeamOfRun(ctx, record)
	if err != nil {
		return api.Run{}, err
	}
	tasks, err := readTasks(ctx, record.ID)
	if err != nil {
		return api.Run{}, err
	}
	if team.Transient && !record.State.Status.Ended() { // as the next daemon will find
		record.State.Status, record.State.Error = teamrun.Failed, "the command that it worked for has exited"
	}
	if record.TokensAfter > 0 { // the team may have spent more since
		team.TokensUsed, team.Spent = record.TokensAfter, record.SpentAfter
	}
	snapshot := New(record, tasks).Snapshot("", team, time.Now())
	viewer := Viewer{Reader: &taint.Reader{Clearance: ifc.Secret}, MaxOutput: math.MaxInt}
	view := snapshot.View(viewer, func(string) bool { return true })
	view.Workspace = changes.Source{Dir: team.Workspace, RootDir: team.Workspace, Upload: team.Upload}.ApplyDir()
	return view, nil
}
