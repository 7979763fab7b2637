package store

import "navrad/blackboard"

// Entry is a blackboard entry with its value.
type Entry struct {
	blackboard.Entry
	Team  int    `json:"team"`
	Value string `json:"-"`
}

func (r Entry) statement() statement {
	return exec(`REPLACE INTO entries VALUES (?, ?, ?, ?)`, r.Team, r.Key, data(r), r.Value)
}

// EntryUpdate changes all of an entry but its value.
type EntryUpdate Entry

func (r EntryUpdate) statement() statement {
	return exec(`UPDATE entries SET data = ? WHERE team = ? AND key = ?`, data(r), r.Team, r.Key)
}

// Cursor is how far a reader has got through a team's blackboard or its mailbox.
type Cursor struct {
	Team   int    `json:"team"`
	Reader string `json:"reader"`
	Mail   bool   `json:"mail,omitempty"`
	Seq    int    `json:"seq"`
}

func (r Cursor) statement() statement {
	key := r.Reader
	if r.Mail {
		key += " mail"
	}
	return exec(`REPLACE INTO cursors VALUES (?, ?, ?)`, r.Team, key, data(r))
}
