// Package poll lets a test wait for a condition that sends no signal.
package poll

import "time"

// Patience bounds a test's wait for something that must happen. Only a failing test lasts that long, so it
// is far above any honest wait: beside all the other tests on two cores, a step can take twenty times as long.
const Patience = 5 * time.Minute

// Until reports whether holds came to be true within timeout.
//
// A check that runs a program, such as podman ps, would take a whole core from the work
// that it waits for. So Until rests three times as long as each check took, up to a second.
func Until(timeout time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(timeout)
	for {
		began := time.Now()
		if holds() {
			return true
		}
		if began.After(deadline) {
			return false
		}
		rest := min(3*time.Since(began), time.Second)
		time.Sleep(max(rest, 5*time.Millisecond))
	}
}
