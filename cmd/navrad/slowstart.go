package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"navrad/supervisor/api"
)

// A project's set-up and its first check can take minutes, in which nothing else changes.
// So the user is told that they are under way, once they are slow and then at intervals.
const (
	slowStart         = 5 * time.Second
	slowStartInterval = 30 * time.Second
)

func slowStartLine(elapsed time.Duration) string {
	return fmt.Sprintf("%6.1fs  still running the project's set-up, if one is due, and the check on your own files",
		elapsed.Seconds())
}

// showSlowStart reports on a run that has yet to get its first baseline.
func (d *display) showSlowStart(seen api.RunWatch) {
	elapsed := time.Duration(seen.ElapsedSecs * float64(time.Second))
	if seen.TokensUsed > 0 || elapsed < slowStart {
		return
	}
	waiting := seen.Detail == "checking" || slices.ContainsFunc(seen.Tasks, awaitsBaseline)
	if waiting && d.isNew("slow start", elapsed.Truncate(slowStartInterval).String()) {
		d.printLine("%s", slowStartLine(elapsed))
	}
}

// followSlowStart does the same for a baseline that belongs to no run. Print nothing else until stop has returned.
func (p printer) followSlowStart() (stop func()) {
	began, done := time.Now(), make(chan struct{})
	var printing sync.WaitGroup
	printing.Go(func() {
		for due := slowStart; ; due = (due + slowStartInterval).Truncate(slowStartInterval) {
			select {
			case <-time.After(due - time.Since(began)):
				p.note("%s", slowStartLine(time.Since(began)))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		printing.Wait()
	}
}
