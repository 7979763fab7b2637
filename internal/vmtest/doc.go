// Package vmtest tests navrad as it is installed: from a clone, and from its
// packages on the rootless systemd host of scripts/guest. `make test-vm` runs it.
package vmtest
