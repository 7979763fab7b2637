package remote

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"time"
)

// note is what a Runtime keeps for the next daemon, out of the sandbox's reach.
type note struct {
	Key      digest    `json:"key"`
	Deadline time.Time `json:"deadline"`

	// Workspace is nil if there is none. The path itself might not fit, so the tether
	// keeps it, and is believed only if it matches.
	Workspace digest `json:"workspace,omitempty"`
}

func (n note) String() string {
	text, _ := json.Marshal(n) // cannot fail
	return string(text)
}

func parseNote(text string) (n note, err error) {
	if json.Unmarshal([]byte(text), &n) != nil || len(n.Key) != sha256.Size {
		return n, fmt.Errorf("its note, %.100q, is not one that navrad wrote", text)
	}
	return n, nil
}

type digest []byte

func digestOf(text string) digest {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

func (d digest) is(other digest) bool { return subtle.ConstantTimeCompare(d, other) == 1 }
