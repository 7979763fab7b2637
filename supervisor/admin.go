package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"navrad/ifc"
	"navrad/ifc/taint"
	"navrad/internal/store"
	"navrad/internal/store/leads"
	"navrad/supervisor/api"
	"navrad/token"
)

const operator = leads.Operator

// Admin is what only the operator may do: read and steer any team, whatever its labels.
type Admin struct{ s *Supervisor }

// Admin must be reachable only by the operator.
func (s *Supervisor) Admin() Admin { return Admin{s} }

// Operator returns the caller that leads every team, and may see anything. It
// must be reachable only by the operator.
func (s *Supervisor) Operator() Caller {
	root := s.opts.Key.Root()
	claims := token.Claims{
		ID: operator, Subject: operator, Chain: []string{root.ID}, Grant: root.Grant, Clearance: ifc.Secret,
	}
	return Caller{Claims: claims, operator: true}
}

// callIn returns a Call that need not End: the operator takes on no label.
func (o Admin) callIn(t *team) *Call {
	return &Call{s: o.s, caller: o.s.Operator(), team: t, Reader: &taint.Reader{Clearance: ifc.Secret}}
}

// callOn returns the operator's Call in the target's team, and the target's teammate
// if it names one. It fills in the target's teammate ID and attempt.
func (o Admin) callOn(target *api.Target, unended bool) (c *Call, m *member, err error) {
	c = o.callIn(nil)
	_, err = o.s.transact(func(tx *txn) error {
		c.team = tx.teams[target.Team]
		if c.team == nil {
			return fmt.Errorf("there is no team %q: team ids look like team-1, and navrad ps shows them", target.Team)
		}
		if target.Teammate == "" {
			return nil
		}
		m, err = c.teammateOf(*target)
		if err != nil {
			return err
		}
		target.TeammateID = m.ID
		switch {
		case target.Attempt > m.Messages:
			return fmt.Errorf("%q has no attempt %d: it has been sent %d messages", m.Name, target.Attempt, m.Messages)
		case target.Attempt > 0:
		case unended && m.current() != nil:
			target.Attempt = m.current().Number
		case m.LastEnded == 0:
			return fmt.Errorf("%q has no result yet: it is %s", m.Name, m.status())
		default:
			target.Attempt = m.LastEnded
		}
		return nil
	})
	return c, m, err
}

// teammateOf finds the target's teammate among all who have had its name. It needs the lock.
func (c *Call) teammateOf(target api.Target) (*member, error) {
	m, err := c.team.author(target.Teammate, 0, c.Reader)
	if err != nil {
		return nil, err
	}
	id, err := m.namesakes().Pick(target.TeammateID, target.Attempt)
	if err != nil {
		return nil, err
	}
	for m.ID != id {
		m = m.former
	}
	return m, nil
}

// namesakes returns m, and all who had its name before it.
func (m *member) namesakes() (all store.Namesakes) {
	for ; m != nil; m = m.former {
		all = append(all, m.Member)
	}
	slices.Reverse(all)
	return all
}

// asAuthor needs the lock.
func (m *member) asAuthor() api.Author {
	author := api.Author{ID: m.ID}
	for _, other := range m.team.byName[m.Name].namesakes() {
		if other.ID != m.ID {
			author.Namesakes = append(author.Namesakes, other.ID)
		}
	}
	return author
}

// audit records that the operator was shown something, before it is shown.
func (o Admin) audit(ctx context.Context, t *team, kind string, target api.Target) error {
	commit := o.s.apply(func(tx *txn) { tx.emit(t, event(kind, operator, target.Teammate, target.String())) })
	return o.s.opts.Store.Wait(ctx, commit)
}

// Inspect shows the operator a target, whatever its label. It is audited.
func (o Admin) Inspect(ctx context.Context, target api.Target) (api.Inspection, error) {
	if target.Run != "" {
		return o.inspectRun(ctx, target)
	}
	c, m, err := o.callOn(&target, false)
	if err != nil {
		return api.Inspection{}, err
	}
	var seen api.Inspection
	switch {
	case target.Key != "":
		seen.Entry = new(api.Entry)
		*seen.Entry, err = c.Read(ctx, target.Key)
		if err == nil && target.Seq != 0 && target.Seq != seen.Entry.Seq {
			err = fmt.Errorf("key %q has been overwritten, and is now at seq %d", target.Key, seen.Entry.Seq)
		}
		target.Seq = seen.Entry.Seq
	case target.Teammate != "":
		var result pendingResult
		o.s.apply(func(*txn) {
			result = m.resultFor(c.caller, m.Name, target.Attempt)
			seen.Author = m.asAuthor()
		})
		if err := o.s.awaitStored(ctx, c.team); err != nil {
			return api.Inspection{}, err
		}
		seen.Result = new(api.Result)
		*seen.Result, err = c.readResult(ctx, result)
	default:
		seen.Status = new(c.Status(ctx))
	}
	if err == nil {
		err = o.audit(ctx, c.team, "operator.read", target)
	}
	return seen, err
}

// Patches lists the patches of the target's teammate.
func (o Admin) Patches(ctx context.Context, target api.Target) ([]store.MemberPatch, error) {
	c, m, err := o.callOn(&target, true)
	if err != nil {
		return nil, err
	} else if m == nil {
		return nil, errors.New("name a teammate")
	}
	if err := o.s.awaitStored(ctx, c.team); err != nil {
		return nil, err
	}
	return o.s.opts.Store.MemberPatches(ctx, m.ID)
}

// Stop shuts down any team, as its lead would.
func (o Admin) Stop(ctx context.Context, team string) (api.Shutdown, error) {
	c, _, err := o.callOn(&api.Target{Team: team}, false)
	if err != nil {
		return api.Shutdown{}, err
	}
	return c.Shutdown(ctx)
}

// Signal signals any teammate, as its lead would.
func (o Admin) Signal(ctx context.Context, order api.SignalRequest) (api.Signalled, error) {
	c, _, err := o.callOn(&api.Target{Team: order.Team}, false)
	if err != nil {
		return api.Signalled{}, err
	}
	return c.signal(ctx, order.Teammate, order.TeammateID, order.Signal)
}

// Release opens one result, entry or run to readers of any clearance, and returns
// exactly which. Its author keeps its label. It is audited.
func (o Admin) Release(ctx context.Context, target api.Target) (api.Target, error) {
	if target.Run != "" {
		return o.releaseRun(ctx, target)
	}
	c, m, err := o.callOn(&target, false)
	if err != nil {
		return target, err
	}
	t := c.team
	var past store.Attempt
	if m != nil {
		if err := o.s.awaitStored(ctx, t); err != nil {
			return target, err
		}
		past, err = o.s.opts.Store.Attempt(ctx, store.AttemptID{Member: m.ID, Number: target.Attempt})
		if err != nil {
			return target, err
		}
	}
	return change(ctx, c, func(tx *txn) (api.Target, error) {
		switch {
		case target.Key != "":
			entry, err := t.board.Release(target.Key, target.Seq)
			if err != nil {
				return target, err
			}
			target.Seq = entry.Seq
			tx.write(t, store.EntryUpdate{Entry: entry, Team: t.ID})
		case m == nil:
			return target, errors.New("name a teammate or a key to release")
		case past.EndedAt.IsZero():
			return target, fmt.Errorf("attempt %d of %q has not ended: wait for its result", past.Number, m.Name)
		default:
			past.Released = true
			if m.LastEnded == past.Number {
				m.last.Released, m.givenTo = true, nil
			}
			tx.write(t, past)
		}
		tx.emit(t, event("operator.released", operator, target.Teammate, target.String()))
		return target, nil
	})
}
