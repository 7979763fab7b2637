package relay

import (
	"crypto/sha256"
	"sync"
)

// A refused call costs nothing, so no budget would end a program that repeats it. One that changes its
// request gets longer, since that is how some make a conversation fit the model's window.
const (
	maxSameRefusals = 5
	maxRefusals     = 100
)

// refusals are the model calls that have failed since one succeeded.
type refusals struct {
	onTooMany func(why string) // must not block

	mu        sync.Mutex
	why       string
	count     int
	byRequest map[[sha256.Size]byte]int
}

// add notes how a call was answered: why is "" unless it failed.
func (r *refusals) add(request []byte, why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.why = why
	if why == "" {
		r.count, r.byRequest = 0, nil
		return
	}
	if r.byRequest == nil {
		r.byRequest = map[[sha256.Size]byte]int{}
	}
	digest := sha256.Sum256(request)
	r.count++
	r.byRequest[digest]++
	if r.count >= maxRefusals || r.byRequest[digest] >= maxSameRefusals {
		r.onTooMany(why)
	}
}

// forgetLatest is for a call that has begun well.
func (r *refusals) forgetLatest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.why = ""
}

// latest returns why the latest call failed, or "".
func (r *refusals) latest() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.why
}
