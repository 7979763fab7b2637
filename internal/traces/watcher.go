package traces

import (
	"strings"
	"sync"
	"time"

	"navrad/internal/store"
	"navrad/supervisor/taskboard"
)

// The stored states of an attempt that have spans of their own.
const (
	checking = "checking"
	merging  = "merging"
)

// watcher finds what has ended by comparing each record with the last of its attempt or run.
type watcher struct {
	ended func(span) // does not block

	mu       sync.Mutex // guards the maps, which hold only what is under way
	attempts map[store.AttemptID]*progress
	runs     map[int]*progress
}

// progress is where an attempt or a run stood.
type progress struct {
	*subject
	state       string
	since       time.Time // when an attempt entered its state, or a run's work last moved on
	verdicts    int
	hasBaseline bool
}

// newWatcher carries on from the work that the last daemon left.
func newWatcher(ended func(span), attempts []store.Attempt, runs []store.Run) *watcher {
	w := &watcher{ended: ended, attempts: map[store.AttemptID]*progress{}, runs: map[int]*progress{}}
	for i := range attempts {
		w.seeAttempt(&attempts[i], nil)
	}
	for i := range runs {
		w.seeRun(&runs[i])
	}
	return w
}

func (w *watcher) subjectOf(id store.AttemptID) *subject {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.subjectLocked(id)
}

func (w *watcher) subjectLocked(id store.AttemptID) *subject {
	if p := w.attempts[id]; p != nil {
		return p.subject
	}
	return &subject{attempt: id}
}

// see takes the records of one write.
func (w *watcher) see(records []store.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var merge *store.Merge
	for _, record := range records {
		if m := as[store.Merge](record); m != nil {
			merge = m
		}
	}
	for _, record := range records {
		if a := as[store.Attempt](record); a != nil {
			w.seeAttempt(a, merge)
		} else if r := as[store.Run](record); r != nil {
			w.seeRun(r)
		} else if turn := as[store.Turn](record); turn != nil && turn.Model != "" {
			w.ended(modelSpan(w.subjectLocked(turn.AttemptID), turn))
		} else if e := as[store.Event](record); e != nil {
			w.seeEvent(e)
		}
	}
}

// as returns a record that is a T or points to one, and otherwise nil.
func as[T store.Record](record store.Record) *T {
	if value, ok := record.(T); ok {
		return new(value)
	}
	pointer, _ := any(record).(*T)
	return pointer
}

func (w *watcher) seeAttempt(a *store.Attempt, merge *store.Merge) {
	now := time.Now()
	was := w.attempts[a.AttemptID]
	if was == nil {
		if a.EndedAt.IsZero() { // one that has ended is stored again when its result is released
			w.attempts[a.AttemptID] = &progress{
				subject: &subject{attempt: a.AttemptID},
				state:   a.State, since: now, verdicts: verdicts(a), hasBaseline: a.Baseline != nil,
			}
		}
		return
	}

	if a.Baseline != nil && !was.hasBaseline {
		w.ended(baselineSpan(was.subject, was.since, a.Baseline))
		was.hasBaseline = true
	}
	if a.State == was.state {
		return
	}
	switch {
	case was.state == checking && verdicts(a) > was.verdicts:
		w.ended(checkSpan(was.subject, was.since, a.Verdict))
	case was.state == checking:
		w.ended(checkSpan(was.subject, was.since, nil))
	case was.state == merging:
		w.ended(mergeSpan(was.subject, was.since, merge))
	}
	was.state, was.since, was.verdicts = a.State, now, verdicts(a)
	if !a.EndedAt.IsZero() {
		w.ended(attemptSpan(was.subject, a))
		delete(w.attempts, a.AttemptID)
		if run := w.runs[runOf(a.Job)]; run != nil {
			run.since = now
		}
	}
}

func verdicts(a *store.Attempt) int {
	if a.Verdict == nil {
		return 0
	}
	return a.Verdict.Tries
}

func (w *watcher) seeRun(r *store.Run) {
	was := w.runs[r.ID]
	if was == nil {
		if !r.State.Status.Ended() {
			w.runs[r.ID] = &progress{subject: &subject{run: r.ID}, since: time.Now(), hasBaseline: r.Baseline != nil}
		}
		return
	}
	if r.Baseline != nil && !was.hasBaseline {
		w.ended(baselineSpan(was.subject, was.since, r.Baseline))
		was.hasBaseline, was.since = true, time.Now()
	}
	if r.State.Status.Ended() {
		w.ended(runSpan(was.subject, r))
		delete(w.runs, r.ID)
	}
}

// seeEvent finds the verdicts on a run's combined work, of which its record keeps only the last.
func (w *watcher) seeEvent(e *store.Event) {
	status, isVerdict := strings.CutPrefix(e.Kind, "check.")
	if !isVerdict || e.Detail != "" { // that would name an attempt
		return
	}
	if run := w.runs[runOf(e.Object+"/")]; run != nil {
		w.ended(checkSpan(run.subject, run.since, &taskboard.Verdict{Status: taskboard.CheckStatus(status)}))
		run.since = time.Now()
	}
}
