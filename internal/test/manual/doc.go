// Package manual tests the manual: that its links lead somewhere, and that the commands of the
// README and of the walk-through do what those pages say.
package manual
