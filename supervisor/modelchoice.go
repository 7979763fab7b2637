package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/store"
	"navrad/supervisor/ending"
	"navrad/supervisor/memberspec"
)

// modelNeed is what m's model must be, for a task.
func (m *member) modelNeed(task string) model.Need {
	need := model.Need{Name: cmp.Or(m.UnknownModel, m.Model), Task: task, Locality: m.locality()}
	if m.Name == leadName { // the stand-in sends nothing where the members would not
		for _, other := range m.team.members {
			need.Among = memberspec.AppendNeeds(need.Among, other.MemberSpec)
		}
	}
	return need
}

// modelNeed is what a's model must be, given its task.
func (a *attempt) modelNeed(task string) model.Need {
	need := a.member.modelNeed(task)
	need.Name = cmp.Or(a.CandidateModel, need.Name)
	if a.standsInFor != nil {
		need.Among = memberspec.AppendNeeds(nil, a.standsInFor.MemberSpec)
	}
	return need
}

// inheritModel gives a subteam's member that names no model the one that its lead
// names, unless that is remote. Otherwise auto could take a local teammate's work to a cloud.
func inheritModel(models *model.Catalog, want *store.MemberSpec, lead *member) {
	name := cmp.Or(lead.UnknownModel, lead.Model)
	if want.Model == auto && want.Locality != config.Remote && name != auto && !models.IsRemote(name) {
		want.Model = name
	}
}

// EscalationModels says what keeps the caller's escalation out of a cloud: local models
// if its own is one, or else the same model if that is at a loopback address.
func (c *Call) EscalationModels() (local bool, only string) {
	c.s.apply(func(*txn) {
		a := c.caller.attempt
		switch {
		case a == nil || a.Model == "" || a.try.settings.Models.IsRemote(a.Model):
		case a.modelCalls.model != nil && a.modelCalls.model.Remote:
			only = a.Model
		default:
			local = true
		}
	})
	return local, only
}

// chooseModel finds a model for m's need. If a label has made that local, any local model will do.
func chooseModel(models *model.Catalog, m *member, need model.Need) (model.Choice, error) {
	choice, err := models.Choose(need)
	if err != nil && m.Locality == auto && need.Locality == config.Local {
		need.Name = auto
		return models.Choose(need)
	}
	return choice, err
}

// modelFor returns a model that the label and locality of a's teammate allow, and why it was chosen.
func modelFor(a *attempt) (*model.Model, string, error) {
	m := a.member
	need := a.modelNeed(a.task)
	var notes []string
	if m.Locality == auto && need.Locality == config.Local {
		notes = append(notes,
			fmt.Sprintf("it holds data labelled %s, which must stay on a local model", m.Label.Confidentiality))
	}
	choice, err := chooseModel(a.try.settings.Models, m, need)
	if err != nil {
		why := strings.Join(append(notes, err.Error()), ": ")
		return nil, "", ending.Error{Ending: ending.Failure(ending.ModelError, why)}
	}
	if err := m.team.checkPrice(choice.Model); err != nil {
		return nil, "", ending.Error{Ending: ending.Failure(ending.Budget, err.Error())}
	}
	if m.UnknownModel != "" && !choice.Named {
		notes = append(notes, fallbackNote(m.UnknownModel))
	}
	return choice.Model, strings.Join(append(notes, choice.Why), "; "), nil
}

// pinModel chooses the model for a's calls from now on, and records the choice.
func (tx *txn) pinModel(a *attempt) error {
	chosen, why, err := modelFor(a)
	if err != nil {
		return err
	}
	a.modelCalls.model = chosen
	a.Model, a.ModelReason = chosen.Name, why
	tx.save(a.member.team, &a.Attempt)
	tx.emit(a.member.team, event("model.chosen", "", a.member.Name, chosen.Name+": "+why))
	return nil
}

func fallbackNote(name string) string {
	return fmt.Sprintf("model %q is unknown, so auto is used", name)
}

// CheckSees returns why the caller cannot be shown an image, if it cannot. A lead's model is its own affair.
func (c *Call) CheckSees() (err error) {
	if c.Attach == nil {
		return errors.New("only an MCP client can be sent one")
	}
	c.s.apply(func(*txn) {
		if a := c.caller.attempt; a != nil && a.modelCalls.model != nil && !a.modelCalls.model.Sees() {
			err = fmt.Errorf("your model is not known to see: carry on without it, and say so. "+
				"If it can see, the operator sets vision = true in [models.%q]", a.modelCalls.model.Name)
		}
	})
	return err
}
