// Package ifc is the lattice of information-flow labels. A label says how far
// data may travel; combining data joins its labels, so labels only rise.
package ifc

import (
	"fmt"
	"strings"
)

// Integrity says whether data may have been written by an outsider.
type Integrity uint8

// The integrity levels, lowest first.
const (
	Trusted Integrity = iota
	Untrusted
)

// Confidentiality says how much harm disclosure would do.
type Confidentiality uint8

// The confidentiality levels, lowest first.
const (
	Public Confidentiality = iota
	Sensitive
	Pii
	Secret
)

var (
	integrityNames       = []string{"Trusted", "Untrusted"}
	confidentialityNames = []string{"Public", "Sensitive", "Pii", "Secret"}
)

// Label is a point in the lattice. The zero Label is its bottom: trusted and public.
type Label struct {
	Integrity       Integrity       `json:"integrity"`
	Confidentiality Confidentiality `json:"confidentiality"`
}

// Join returns the lowest label that covers both l and other.
func (l Label) Join(other Label) Label {
	return Label{max(l.Integrity, other.Integrity), max(l.Confidentiality, other.Confidentiality)}
}

// Covers reports whether l is at least other in both dimensions.
func (l Label) Covers(other Label) bool { return l.Join(other) == l }

func (l Label) String() string { return l.Integrity.String() + "/" + l.Confidentiality.String() }

func (i Integrity) String() string { return levelName(integrityNames, i) }

// MarshalText returns the level's name.
func (i Integrity) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads a level's name in any letter case.
func (i *Integrity) UnmarshalText(text []byte) error { return parseLevel(integrityNames, text, i) }

func (c Confidentiality) String() string { return levelName(confidentialityNames, c) }

// MarshalText returns the level's name.
func (c Confidentiality) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a level's name in any letter case.
func (c *Confidentiality) UnmarshalText(text []byte) error {
	return parseLevel(confidentialityNames, text, c)
}

func levelName[L ~uint8](names []string, level L) string {
	if int(level) >= len(names) {
		return fmt.Sprintf("level(%d)", uint8(level))
	}
	return names[level]
}

func parseLevel[L ~uint8](names []string, text []byte, level *L) error {
	for i, name := range names {
		if strings.EqualFold(name, strings.TrimSpace(string(text))) {
			*level = L(i)
			return nil
		}
	}
	return fmt.Errorf("%q is not a level: use one of %s", text, strings.ToLower(strings.Join(names, ", ")))
}
