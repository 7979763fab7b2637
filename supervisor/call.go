package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"navrad/ifc/taint"
	"navrad/internal/protocol/chat"
	"navrad/internal/store"
)

// ErrClosing means that nothing was done, and that the next daemon can be asked.
var ErrClosing = errors.New("navrad is stopping: try again when it is back")

// WhileAlive returns a context that also ends with the try of a calling teammate.
func (c *Call) WhileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if c.caller.alive == nil {
		return ctx, cancel
	}
	stop := context.AfterFunc(c.caller.alive, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Access is the standing that a call needs in the team that it names.
type Access int

// The kinds of Access. The zero value is the strictest, so forgetting to choose opens
// nothing. A teammate that names no team means its own.
const (
	LeadsOnly   Access = iota // the team's lead, and the leads above
	MembersOnly               // the team's members, its lead, and the leads above
	Anyone                    // no team is needed; one that is named must be within reach
)

// Call is one tool call by a caller whose standing has been checked. Its
// methods trust that Begin was given the Access that they document.
type Call struct {
	// MaxAnswer is the most bytes of JSON that the caller takes at once, or 0 for any number.
	// It binds the answers that cannot be paged: a patch, and those that move a cursor.
	MaxAnswer int

	// Reader must admit whatever labelled data goes into the answer.
	Reader *taint.Reader

	// Receipt, if set, is stored with the call's result in the same commit as its effect.
	Receipt *store.Receipt

	// Size is that of its arguments, and so about what its change will store.
	Size int

	// ID, if set, is the same when a teammate repeats a call whose answer it never got.
	ID string

	// Folder, if set, is where a lead's client works. It takes the place of the first root as the default.
	Folder string

	// Attach, if set, adds an image to the answer.
	Attach func(chat.Image)

	s      *Supervisor
	caller Caller
	upload *store.Upload // the workspace of the team that it makes
	team   *team         // nil only for a lead's call that names none
}

// Begin checks caller's standing in a team. It holds a paused teammate until it
// is resumed. End must be called before anything is sent back, errors included.
func (s *Supervisor) Begin(ctx context.Context, caller Caller, teamID string, access Access) (*Call, error) {
	c := &Call{s: s, caller: caller, Reader: &taint.Reader{Clearance: caller.Claims.Clearance}}
	var resumed *notifier
	if a := caller.attempt; a != nil {
		c.Reader.Clearance = a.member.readClearance(s.live().Models)
		resumed = &a.changed
	}
	err := s.await(ctx, resumed, func(tx *txn) (bool, error) {
		err := tx.checkStanding(caller)
		if err != nil || caller.attempt != nil && caller.attempt.state() == paused {
			return false, err
		}
		if caller.attempt != nil {
			tx.markRunning(caller.attempt)
		}
		c.team, err = tx.teamFor(caller, strings.TrimSpace(teamID), access)
		return true, err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// teamFor returns the team that c means by id, if c has that access to it.
func (tx *txn) teamFor(c Caller, id string, access Access) (*team, error) {
	var own *team
	if c.attempt != nil {
		own = c.attempt.member.team
	}
	t := tx.teams[id]
	if t == nil && own != nil && id == own.Name { // as models often call it
		t = own
	}
	switch {
	case own != nil && (id == "" || t == own) && access == LeadsOnly:
		return nil, fmt.Errorf(
			"only the lead of %s may do that: give the team_id of a subteam that you made with team_create", own.id)
	case own != nil && (id == "" || t == own):
		return own, nil
	case id == "" && access == Anyone:
		return nil, nil
	case id == "":
		return nil, errors.New("team_id is required: team_list shows your teams")
	case t != nil && c.leads(t):
		return t, nil
	case own != nil:
		return nil, fmt.Errorf("you have no team %.80q: omit team_id to mean your own, %s", id, own.id)
	}
	// Another lead's team gets the same answer as one that never was.
	return nil, fmt.Errorf("you have no team %.80q: team_list shows your teams", id)
}

// TeamID returns the team that the call concerns, or "".
func (c *Call) TeamID() string {
	if c.team == nil {
		return ""
	}
	return c.team.id
}

// change runs do as c's one txn, and returns once its effect is on disk.
func change[T any](ctx context.Context, c *Call, do func(*txn) (T, error)) (T, error) {
	var result T
	queued, err := c.s.opts.Store.Pace(ctx, c.caller.quota, c.Size)
	defer queued()
	if err := cmp.Or(err, c.s.opts.Store.Err()); err != nil {
		return result, fmt.Errorf("nothing was done: %w", err)
	}
	commit, err := c.s.transact(func(tx *txn) (err error) {
		if err = tx.checkStanding(c.caller); err != nil {
			return err
		}
		result, err = do(tx)
		if err == nil && c.Receipt != nil {
			c.Receipt.Label = c.Reader.Seen()
			c.Receipt.Result, err = json.Marshal(result)
			tx.records = append(tx.records, c.Receipt)
			c.caller.quota.Charge(len(c.Receipt.Result))
		}
		return err
	})
	if err != nil {
		return result, err
	}
	if err := c.s.opts.Store.Wait(ctx, commit); err != nil {
		return result, fmt.Errorf("accepted, but not yet stored, so check before you repeat it: %w", err)
	}
	return result, nil
}

// StoreReceipt queues the receipt of a call whose effect is outside the store, at the caller's pace.
func (c *Call) StoreReceipt(receipt store.Receipt) {
	defer c.s.pace(c.caller.quota, len(receipt.Result))()
	c.s.opts.Store.Write(receipt)
}
