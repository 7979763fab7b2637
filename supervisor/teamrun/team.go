// Package teamrun takes an objective through plan, approval, dispatch and synthesis.
package teamrun

import (
	"context"
	"errors"

	"navrad/supervisor/taskboard"
)

// ErrBusy means that a run is under way.
var ErrBusy = errors.New("the team is in the middle of a run: wait for it to end")

type Config struct {
	ID                                        string
	Members                                   []Member
	Options                                   *Options
	Planner                                   Planner
	PlannerAgent, LeadAgent, SynthesizerAgent Agent
	Synthesizer                               Synthesizer
	Approve                                   Approver
	Hooks                                     []Hook
	Store                                     Store
	Bus                                       Bus
	Dir                                       string
}

// Team runs one objective at a time.
type Team struct{}

var errSoon = errors.ErrUnsupported

func New(Config) (*Team, error)                                        { return nil, errSoon }
func (t *Team) Run(ctx context.Context, objective Text) (State, error) { return State{}, errSoon }
func (t *Team) Resume(ctx context.Context) (State, error)              { return State{}, errSoon }
func (t *Team) Work(ctx context.Context, job Job) (Result, error)      { return Result{}, errSoon }
func (t *Team) Snapshot() State                                        { return State{} }
func (t *Team) Restore(ctx context.Context, s State) error             { return errSoon }
func (t *Team) Load(ctx context.Context) error                         { return errSoon }
func (t *Team) Clear(ctx context.Context) error                        { return errSoon }
func (t *Team) Add(Member) error                                       { return errSoon }
func (t *Team) Remove(id string) error                                 { return errSoon }
func (t *Team) Claim(ctx context.Context, member, taskID string) (taskboard.Entry, error) {
	return taskboard.Entry{}, errSoon
}
func (t *Team) Release(ctx context.Context, member, taskID string, reason Text) (taskboard.Entry, error) {
	return taskboard.Entry{}, errSoon
}
func (t *Team) Reassign(ctx context.Context, member, taskID, to string) (taskboard.Entry, error) {
	return taskboard.Entry{}, errSoon
}
func (t *Team) Heartbeat(member, taskID string) (taskboard.Entry, error) {
	return taskboard.Entry{}, errSoon
}
func (t *Team) Send(ctx context.Context, m Message) (Message, error) { return m, errSoon }
func (t *Team) Inbox(ctx context.Context, reader string, after int) ([]Message, error) {
	return nil, errSoon
}
func Fixed(tasks ...Task) Planner { return nil }
func Digest(ctx context.Context, objective Text, tasks []taskboard.Entry) (string, error) {
	return "", errSoon
}
