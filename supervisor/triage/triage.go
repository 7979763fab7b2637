// Package triage makes the list of what needs the operator, from a copy of how the teams stand, and
// remembers which of its notices have been dismissed. It is a part of the supervisor, and is not for embedding.
package triage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/supervisor/api"
	"navrad/supervisor/runs"
)

const (
	maxNotices = 500

	// MaxHeadline is how many bytes of an objective, a task or a failure a list shows.
	MaxHeadline = 200

	// DismissedEvent is the only record that a notice was dismissed. Its object is the
	// notice's key, and its detail the run that carried the work on, if one did.
	DismissedEvent = "operator.dismissed"
)

// List is safe for concurrent use. It reads the store, so call it without the supervisor's lock.
type List struct {
	db *store.Store

	mu        sync.Mutex         // guards the rest
	ended     map[string]outline // by run ID, so that each is read from the store once
	dismissed map[string]string  // see DismissedEvent; nil until the log has been read
}

// NewList returns the List of a store, of which there should be only one.
func NewList(db *store.Store) *List { return &List{db: db} }

// Teams is a copy of all that a List needs of them.
type Teams struct {
	Questions []api.OpenQuestion
	Notices   []api.Notice // about teammates
	Runs      []Run
}

// Attention returns the notices that have not been dismissed, the latest first, and the runs that are open.
func (l *List) Attention(ctx context.Context, teams Teams) (api.Attention, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.loadDismissed(ctx); err != nil {
		return api.Attention{}, err
	}
	slices.SortFunc(teams.Runs, func(a, b Run) int { return b.number - a.number })
	if err := l.outlineEnded(ctx, teams.Runs); err != nil {
		return api.Attention{}, err
	}
	view := api.Attention{
		Questions: teams.Questions, Notices: append([]api.Notice{}, teams.Notices...), Runs: []api.RunBrief{},
	}
	for _, r := range teams.Runs {
		if r.outline == nil {
			continue
		}
		view.Notices = append(view.Notices, r.notices()...)
		if !r.outline.Status.Ended() {
			view.Runs = append(view.Runs, r.outline.RunBrief)
		}
	}

	view.Notices = slices.DeleteFunc(view.Notices, func(n api.Notice) bool {
		_, dismissed := l.dismissed[n.Key]
		return dismissed
	})
	slices.SortFunc(view.Notices, func(a, b api.Notice) int {
		return cmp.Or(b.At.Compare(a.At), strings.Compare(a.Key, b.Key))
	})
	view.Unlisted = max(len(view.Notices)-maxNotices, 0)
	view.Notices = view.Notices[:len(view.Notices)-view.Unlisted]
	return view, nil
}

// outlineEnded gives each run that has ended its outline, unless that end is not on disk yet.
func (l *List) outlineEnded(ctx context.Context, all []Run) error {
	kept := make(map[string]outline, len(l.ended))
	for i, r := range all {
		if r.outline != nil {
			continue
		}
		o, known := l.ended[r.name]
		if !known {
			record, err := l.db.FindRun(ctx, r.name)
			if errors.Is(err, store.ErrNotFound) || err == nil && !record.State.Status.Ended() {
				continue
			} else if err != nil {
				return err
			}
			tasks, err := l.db.RunBoard(ctx, record.ID)
			if err != nil {
				return err
			}
			o = r.outlineOf(record, tasks)
		}
		kept[r.name], all[i].outline = o, &o
	}
	l.ended = kept
	return nil
}

// NoteDismissed follows the storing of a DismissedEvent for each key.
func (l *List) NoteDismissed(keys []string, carriedOn string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dismissed == nil {
		return // they will be read with the rest
	}
	for _, key := range keys {
		l.dismissed[key] = cmp.Or(carriedOn, l.dismissed[key])
	}
}

// CarriedOn returns the ID of the latest run that has retried or continued r, or "".
func (l *List) CarriedOn(ctx context.Context, r *runs.Run) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.loadDismissed(ctx)
	return l.dismissed[FailureKey(r.TeamID, r.Name)], err
}

func (l *List) loadDismissed(ctx context.Context) error {
	if l.dismissed != nil {
		return nil
	}
	events, err := l.db.EventsOfKind(ctx, DismissedEvent)
	if err != nil {
		return err
	}
	l.dismissed = map[string]string{}
	for _, e := range events {
		l.dismissed[e.Object] = cmp.Or(e.Detail, l.dismissed[e.Object])
	}
	return nil
}

// Headline returns the start of a text, with an ellipsis if there is more.
func Headline(text string) string {
	if head := clip.Head(text, MaxHeadline); len(head) < len(text) {
		return head + "…"
	}
	return text
}
