package teamrun

import (
	"context"

	"navrad/supervisor/taskboard"
)

// EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	StatusChanged EventKind = "status_changed"
	TaskAdded     EventKind = "task_added"    // before its member is looked up, and again on Resume if it has not ended
	TaskStarted   EventKind = "task_started"  // before its Agent is called
	TaskReleased  EventKind = "task_released" // given back, reassigned or timed out
	TaskEnded     EventKind = "task_ended"    // completed, failed or blocked
	MessageSent   EventKind = "message_sent"
)

// Event is a change to a run.
type Event struct {
	Kind    EventKind
	Team    *Team           // whose run it is; under Team.Work, the copy
	Status  Status          // the run's, at the time
	Task    taskboard.Entry // for the kinds that concern a task
	Message Message         // for MessageSent
}

// Hook is told of each event once it is saved. Hooks are called in order, one at
// a time, and may call the Team's methods. The run waits for them.
type Hook func(ctx context.Context, event Event)
