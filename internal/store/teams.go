package store

import (
	"time"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/config/project"
	"navrad/supervisor/money"
	"navrad/token"
)

// Team is a root team or a subteam.
type Team struct {
	ID          int    `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Workspace   string `json:"workspace"`

	// A root team has the claims of its lead's token, and the label that the lead
	// has taken on within the tree. A subteam has the member that made it.
	Lead        token.Claims `json:"lead,omitzero"`
	LeadLabel   ifc.Label    `json:"lead_label,omitzero"`
	LeadMember  int          `json:"lead_member,omitempty"`
	LeadAttempt int          `json:"lead_attempt,omitempty"`

	Seed string `json:"seed,omitempty"` // in a root team: the changes.Ref of a patch that all its work builds on

	Upload *Upload `json:"upload,omitempty"` // if a root team's Workspace is one

	Project project.Project `json:"project,omitzero"` // what the user's navra.toml said when the team was made

	Origin ifc.Label `json:"origin"` // covers Name, Description, Workspace and Project

	// Budget bounds this team and all below it. A subteam has 0 for time,
	// tokens or money if it has no bound of its own, and follows its parent's.
	Budget     config.Allowance `json:"budget"`
	TokensUsed int              `json:"tokens_used"`
	Spent

	Mailbox Mailbox `json:"mailbox,omitzero"`

	Transient bool `json:"transient,omitempty"` // it ends with the daemon that made it

	CreatedAt time.Time `json:"created_at"`
	ClosedAt  time.Time `json:"closed_at,omitzero"`
}

func (r Team) statement() statement { return exec(`REPLACE INTO teams VALUES (?, ?)`, r.ID, data(r)) }

// Spent is the money that some model calls have cost, at the prices of the time.
type Spent struct {
	Cost           money.Amount `json:"cost,omitempty"`
	CostIncomplete bool         `json:"cost_incomplete,omitempty"` // some were to a remote model with no price
}

// Add counts more calls.
func (s *Spent) Add(more Spent) {
	s.Cost += more.Cost
	s.CostIncomplete = s.CostIncomplete || more.CostIncomplete
}

// Upload is the copy of a folder that the operator sent.
type Upload struct {
	ID     string `json:"id"`
	Origin string `json:"origin"`         // the folder's own path
	Head   string `json:"head,omitempty"` // the git commit that is checked out there
}

// Mailbox counts a team's messages.
type Mailbox struct {
	Last    int `json:"last"`     // the seq of the latest
	ForLead int `json:"for_lead"` // and of the latest that its lead can read
	Bytes   int `json:"bytes"`
}
