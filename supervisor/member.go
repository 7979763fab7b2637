package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"navrad/ifc"
	"navrad/internal/clip"
	"navrad/internal/config"
	"navrad/internal/limits"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/token"
)

const (
	auto     = "auto" // as a model or a locality
	everyone = "*"    // as a recipient
	leadName = "lead" // as an author

	maxBacklog = 10_000 // messages waiting for one teammate
)

// MemberInfo describes a teammate as it was granted.
type MemberInfo struct {
	Name string `json:"name"`
	store.Settings
	Notes []string `json:"notes,omitempty"`
}

// Authority returns the most that a member of the call's team can be granted.
func (c *Call) Authority() token.Grant { return c.team.authority() }

// Add adds a teammate. The notes of want are passed on to the lead. Access: LeadsOnly.
func (c *Call) Add(ctx context.Context, want MemberInfo) (MemberInfo, error) {
	record, err := c.vet(ctx, &want)
	if err != nil {
		return MemberInfo{}, err
	}
	return change(ctx, c, func(tx *txn) (MemberInfo, error) {
		t := c.team
		// A teammate is told its team's name and description.
		record.Origin = tx.stamp(c).Join(t.Origin)
		if err := t.accepting(tx.now); err != nil {
			return MemberInfo{}, err
		}
		if old := t.byName[record.Name]; old != nil && !old.Removed {
			return MemberInfo{}, fmt.Errorf("%s already has a teammate %q: message it, or choose another name", t.id, record.Name)
		}
		if record.Locality == config.Remote && record.Origin.Confidentiality > ifc.Public {
			return MemberInfo{}, errRemote(record.Name, record.Origin)
		}
		if t.lead != nil && t.root.made >= maxMade {
			return MemberInfo{}, errMadeTooMany
		}
		for above := range t.lineage() {
			if above.agents >= above.Budget.MaxAgents {
				return MemberInfo{}, fmt.Errorf("%s and its subteams already have max_agents, %d: message a teammate that exists, or free a place with team_remove",
					above.id, above.Budget.MaxAgents)
			}
		}
		tx.lastMember++
		record.ID, record.Team, record.Label = tx.lastMember, t.ID, record.Origin
		m := t.join(record)
		tx.save(t, &m.Member)
		tx.emit(t, event("teammate.added", c.caller.Claims.Subject, m.Name,
			fmt.Sprintf("locality %s, operations %v, tools %v", m.Locality, m.Operations, m.Tools)))
		return want, nil
	})
}

// vet fills in want's defaults, and makes the checks that need no lock.
func (c *Call) vet(ctx context.Context, want *MemberInfo) (store.Member, error) {
	if err := errors.Join(limits.Name("name", want.Name), want.Within(c.Authority())); err != nil {
		return store.Member{}, err
	}
	if want.Name == everyone || strings.EqualFold(want.Name, leadName) || want.Name == hiddenName {
		return store.Member{}, fmt.Errorf("the name %q is reserved: choose another", want.Name)
	}
	if want.Persona != "" {
		if _, err := c.s.opts.Personas.Prompt(want.Persona); err != nil {
			return store.Member{}, err
		}
	}
	want.Model, want.Locality = cmp.Or(want.Model, auto), cmp.Or(want.Locality, auto)
	if lead := c.team.lead; lead != nil && lead.Locality == config.Local {
		// Otherwise a local teammate could reach a remote model through a child.
		if want.Locality == config.Remote {
			return store.Member{}, errors.New("this team's lead has locality local, so its teammates cannot be remote: omit locality")
		}
		want.Locality = config.Local
	}

	record := store.Member{Name: want.Name, Settings: want.Settings}
	c.s.opts.Models.Refresh(ctx)
	choice, err := c.s.opts.Models.Choose(model.Need{Name: want.Model, Locality: (&member{Member: record}).locality()})
	if err != nil {
		return store.Member{}, err
	}
	if want.Model != auto && !choice.Named {
		record.UnknownModel = clip.Head(want.Model, 2*limits.MaxName)
		record.Model, want.Model = auto, auto
		want.Notes = append(want.Notes, fallbackNote(record.UnknownModel)+"; models_list shows the real ones")
	}
	return record, nil
}

func fallbackNote(name string) string {
	return fmt.Sprintf("model %q is unknown, so auto is used", name)
}

// Removal says that a teammate has left.
type Removal struct {
	Name         string `json:"name"`
	Removed      bool   `json:"removed"`
	TasksAborted int    `json:"tasks_aborted"`
}

// Remove ends a teammate's work and frees its place. Its results stay readable
// until its name is used again. Access: LeadsOnly.
func (c *Call) Remove(ctx context.Context, name string) (Removal, error) {
	return change(ctx, c, func(tx *txn) (Removal, error) {
		t := c.team
		if t.closed() {
			return Removal{}, t.errClosed()
		}
		m, err := t.member(name, c.Reader)
		if err != nil {
			return Removal{}, err
		}
		removal := Removal{Name: name, Removed: true, TasksAborted: len(m.attempts)}
		tx.stopAll(m, failure(reasonTerminated, "removed from the team"))
		m.Removed = true
		t.members = slices.DeleteFunc(t.members, func(other *member) bool { return other == m })
		t.countAgents(-1)
		tx.save(t, &m.Member)
		tx.emit(t, event("teammate.removed", c.caller.Claims.Subject, m.Name, ""))
		return removal, nil
	})
}

// Delivery lists who was given a message.
type Delivery struct {
	Recipients []string `json:"recipients"`
}

// Message gives a task to one teammate, or with "*" to all of them or none. A
// busy teammate takes it next. Access: LeadsOnly.
func (c *Call) Message(ctx context.Context, to, text string) (Delivery, error) {
	if err := limits.Size("message", text, limits.MaxText); err != nil {
		return Delivery{}, err
	} else if strings.TrimSpace(text) == "" {
		return Delivery{}, errors.New("message is empty: say what the teammate should do")
	}
	return change(ctx, c, func(tx *txn) (Delivery, error) {
		t, label := c.team, tx.stamp(c)
		if err := t.accepting(tx.now); err != nil {
			return Delivery{}, err
		}
		recipients := t.members
		if to != everyone || len(recipients) == 0 {
			m, err := t.member(to, c.Reader)
			if err != nil {
				return Delivery{}, err
			}
			recipients = []*member{m}
		}
		shown := names(recipients, c.Reader)
		for i, m := range recipients {
			if label.Confidentiality > m.clearance() {
				return Delivery{}, errRemote(shown[i], label)
			} else if len(m.attempts) >= maxBacklog {
				return Delivery{}, fmt.Errorf("%q has the limit of %d messages waiting: let it catch up", shown[i], maxBacklog)
			}
		}
		for _, m := range recipients {
			tx.assign(m, text, label, c.caller.Claims.Subject)
		}
		return Delivery{Recipients: shown}, nil
	})
}
