// Package mirror keeps a folder in step between the daemon and a remote sandbox.
package mirror

import (
	"context"
	"errors"
	"io"
)

// ErrTooLarge says that a stream would grow a folder past its Limits.
var ErrTooLarge = errors.New("the workspace would be too large")

// Limits is what Receive may grow a folder to. Zero is no limit.
type Limits struct {
	Bytes int64
	Files int
}

// Folder is one end of a mirror.
type Folder struct{}

// Open returns the folder at dir.
func Open(string, Limits) *Folder { return &Folder{} }

// Send writes what changed.
func (*Folder) Send(context.Context, io.Writer) (ack func(), err error) {
	return nil, errors.ErrUnsupported
}

// Receive applies what Send wrote.
func (*Folder) Receive(context.Context, io.Reader) error { return errors.ErrUnsupported }
