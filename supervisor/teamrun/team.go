// Package teamrun takes an objective through plan, approval, dispatch and synthesis.
package teamrun

// Team runs one objective at a time.
type Team struct{}
