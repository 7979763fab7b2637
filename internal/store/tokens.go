package store

import (
	"time"

	"navrad/ifc"
	"navrad/token"
)

// Lead is a lead token that was issued. The token itself is not kept.
type Lead struct {
	token.Claims
	RevokedAt time.Time `json:"revoked_at,omitzero"` // written by a Revocation only
}

func (r Lead) statement() statement {
	return exec(`INSERT INTO leads (id, data) VALUES (?, ?)`, r.ID, data(r.Claims))
}

// Revocation ends a lead token for good.
type Revocation struct {
	Lead string
	At   time.Time
}

func (r Revocation) statement() statement {
	return exec(`UPDATE leads SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL`,
		r.At.UTC().Format(time.RFC3339), r.Lead)
}

// Account is what a lead has seen and spent, apart from any one team.
type Account struct {
	Lead   string    `json:"lead"`
	Label  ifc.Label `json:"label"`
	Pruned ifc.Label `json:"pruned,omitzero"` // what it took on in the teams that are gone
	Day    string    `json:"day"`             // the UTC date that Tokens counts
	Tokens int       `json:"tokens"`
}

func (r Account) statement() statement {
	return exec(`REPLACE INTO accounts VALUES (?, ?)`, r.Lead, data(r))
}
