// Package tether is the first process of a sandbox that shares nothing with the
// daemon but the network.
package tether

const (
	// Verb is the argument with which an agent's program calls Main.
	Verb = "tether"

	// EnvOpening is the variable in which a runtime gives the Opening.
	EnvOpening = "NAVRA_TETHER"
)
