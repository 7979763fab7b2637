package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"navrad/internal/gateway/admin"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
)

const (
	// refresh is how often progress is redrawn while no task changes state.
	refresh = 250 * time.Millisecond

	restartPatience = 2 * time.Minute

	// maxRefusals is how many errors in a row can be put down to a daemon that is going away.
	maxRefusals = 20

	// storeInterval is how often the state folder is read while the daemon is down.
	storeInterval = 15 * time.Second
)

// watcher follows one run to its end.
type watcher struct {
	invocation
	host    *host
	yes     bool
	display *display

	attached bool // it did not start the run, and so never stops it
	follower bool // it is what a command left behind, and so never detaches
	refresh  time.Duration
	patience time.Duration // with a daemon that is down

	seen    api.RunWatch // the last that was
	stopped bool         // it has shut the team down
	outage  outage

	asked    map[string]bool // by subject
	question *api.Pending    // that the terminal is being asked
	answers  chan string
}

// outage is a time in which the daemon has not answered. The zero outage is none.
type outage struct {
	began, storeRead time.Time
	refusals         int
}

// newWatcher returns a watcher that has yet to be given its run's ID, in seen.
func newWatcher(in invocation, h *host, yes bool) *watcher {
	return &watcher{
		invocation: in, host: h, yes: yes, display: newDisplay(in.printer), asked: map[string]bool{},
		refresh: refresh, patience: restartPatience,
	}
}

func (w *watcher) followAndReport() error {
	if err := w.follow(); err != nil {
		return err
	}
	return w.report(w.seen.Run)
}

// follow returns nil once the run has ended. The run outlives a restart of the daemon, so this does too.
func (w *watcher) follow() error {
	ctx := w.ctx
	for {
		seen, err := w.watch(ctx, w.refresh)
		if err == nil {
			w.seen, w.outage = seen, outage{}
			err = w.step(ctx, seen)
		} else if ctx.Err() == nil {
			err = w.waitForDaemon(err)
		}
		switch {
		case w.seen.Status.Ended():
			return nil
		case err != nil && ctx.Err() == nil:
			return err
		case w.mustDetach():
			return errors.Join(w.detach(), errDetached)
		case ctx.Err() != nil:
			ctx = context.WithoutCancel(ctx)
			if err := w.stop(ctx); err != nil {
				return err
			}
		}
	}
}

func (w *watcher) watch(ctx context.Context, timeout time.Duration) (api.RunWatch, error) {
	req := api.WatchRequest{Run: w.seen.RunID, After: w.seen.Revision, Since: w.seen.Cursor, Timeout: timeout}
	if w.display.isBlank() || !w.outage.began.IsZero() {
		req.Timeout = 0
	}
	return admin.Watch.Call(ctx, w.host.socket, req)
}

// mustDetach reports whether the user has left a run that can go on without this command.
func (w *watcher) mustDetach() bool {
	switch {
	case w.host.own != nil || w.stopped:
		return false
	case w.ctx.Err() != nil:
		return w.attached || errors.Is(context.Cause(w.ctx), errHangup)
	}
	return isOutputDead()
}

func (w *watcher) stop(ctx context.Context) error {
	w.stopped = true
	w.display.printLine("\nShutting %s down. Interrupt again to leave at once.", w.seen.TeamID)
	_, err := admin.Stop.Call(ctx, w.host.socket, w.seen.TeamID)
	if isDaemonDown(err) {
		return fmt.Errorf("the daemon has stopped, and %s carries on when it is back: %s ends it without one",
			w.seen.RunID, w.hint("stop", "--all"))
	}
	return err
}

// waitForDaemon pauses after a failure to watch the run, or returns why it is no use to try again.
func (w *watcher) waitForDaemon(cause error) error {
	if w.outage.began.IsZero() {
		w.outage.began = time.Now()
	}
	if isDaemonDown(cause) {
		w.outage.refusals = 0
		if err := w.readStore(); err != nil || w.seen.Status.Ended() {
			return err
		}
	} else {
		w.outage.refusals++
		if !w.knowsRun() || w.outage.refusals > maxRefusals {
			return cause
		}
	}
	if w.stopped {
		return fmt.Errorf("the daemon has stopped: %s shows %s", w.hint("result", w.seen.RunID), w.seen.RunID)
	} else if time.Since(w.outage.began) > w.patience {
		return errors.Join(w.detach(), fmt.Errorf("the daemon is down, so %s waits for navrad serve", w.seen.RunID))
	}
	select {
	case <-time.After(w.refresh):
	case <-w.ctx.Done():
	}
	return nil
}

// knowsRun reports whether the run is known to exist.
func (w *watcher) knowsRun() bool { return w.seen.TeamID != "" || w.follower }

// readStore looks in the state folder from time to time, since the run may have ended before the daemon did.
func (w *watcher) readStore() error {
	first := w.outage.storeRead.IsZero()
	if time.Since(w.outage.storeRead) < storeInterval && !w.state().IsUnused() {
		return nil
	}
	w.outage.storeRead = time.Now()
	run, err := readStoredRun(w.invocation, w.seen.RunID, runs.WatchStored)
	switch {
	case err == nil:
		w.seen = api.RunWatch{Run: run}
	case errors.Is(err, runs.ErrNoRun) || !w.knowsRun(): // a service's folder cannot be read, but it comes back
		return err
	}
	if w.seen.Status.Ended() {
		w.display.show(w.seen)
	} else if first {
		w.display.printLine("The daemon is down. %s carries on once navrad serve is back.", w.seen.RunID)
	}
	return nil
}

// step shows where the run stands, and deals with what waits for approval.
func (w *watcher) step(ctx context.Context, seen api.RunWatch) error {
	q := w.question
	if q != nil && slices.ContainsFunc(seen.Pending, func(p api.Pending) bool { return subject(p) == subject(*q) }) {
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
	at := slices.IndexFunc(seen.Pending, func(p api.Pending) bool { return !w.asked[subject(p)] })
	if at < 0 {
		return nil
	}
	p := seen.Pending[at]
	w.asked[subject(p)] = true
	w.display.printLine("%s", describePending(p))
	_, interactive := terminalSize(os.Stdin)
	switch {
	case w.yes:
		return w.decide(ctx, p, false, "")
	case interactive:
		w.ask(p)
	case w.host.own != nil:
		return w.decide(ctx, p, true,
			"nobody can give approval: run this on a terminal, or with --yes, or beside a daemon for navrad approve")
	default:
		w.display.printLine("Waiting for: %s", approveCommand(p))
	}
	return nil
}

func (w *watcher) ask(p api.Pending) {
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

func (w *watcher) decide(ctx context.Context, p api.Pending, reject bool, why string) error {
	_, err := admin.Decide.Call(ctx, w.host.socket, api.Decision{
		Run: p.RunID, Task: p.TaskID, Plan: p.TaskID == "", Reject: reject, Reason: why,
	})
	if err != nil && ctx.Err() == nil {
		w.display.printLine("%v", err) // somebody else decided first, or the next look will fail too
	}
	return nil
}
