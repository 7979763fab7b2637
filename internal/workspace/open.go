package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"navrad/ifc"
)

// An os.Root follows links that stay inside it. But a label goes with a name,
// so nothing here may follow one: each step opens a single name, then checks
// that it got what Lstat saw.

var (
	errChanged = errors.New("it changed while it was being opened; try again")
	errSpecial = errors.New("it is a pipe, socket or device, not a file")
)

// descend opens the folder at rel in dir.
func descend(dir *os.Root, rel string) (*os.Root, error) {
	name, rest, deeper := strings.Cut(rel, "/")
	seen, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !seen.IsDir() {
		return nil, syscall.ENOTDIR
	}
	sub, err := dir.OpenRoot(name + "/.") // only a folder has a ".", so a pipe cannot block this
	if err != nil {
		return nil, err
	}
	if got, err := sub.Stat("."); err != nil || !os.SameFile(seen, got) {
		sub.Close()
		return nil, errChanged
	}
	if !deeper {
		return sub, nil
	}
	defer sub.Close()
	return descend(sub, rest)
}

// list returns what teammates may know of in the folder dir, at p, by name.
func (v *visit) list(ctx context.Context, dir *os.Root, p place) ([]fs.FileInfo, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var entries []fs.FileInfo
	for ctx.Err() == nil {
		batch, err := f.Readdir(1024)
		for _, info := range batch {
			if info.Name() != gitDir && !v.veil.hidesFile(info) && !v.veil.hidesPath(filepath.Join(p.path, info.Name())) {
				entries = append(entries, info)
			}
		}
		if errors.Is(err, io.EOF) {
			slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

const (
	sniffBytes = 8 << 10 // how much of a file shows what kind it is
	maxLine    = 1 << 20 // how much of one line is held in memory
)

// file is an open regular file. It borrows its visit's buffer, so only one is
// in use at a time.
type file struct {
	io.Closer
	text   *bufio.Reader
	label  ifc.Label // of its place and its content
	binary bool
}

// openFile opens the file at p, which is in dir and which Lstat described as seen.
func (v *visit) openFile(dir *os.Root, p place, seen fs.FileInfo) (*file, error) {
	if !seen.Mode().IsRegular() {
		return nil, errSpecial
	}
	name := filepath.Base(p.path)
	f, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if got, err := f.Stat(); err != nil || !got.Mode().IsRegular() || !os.SameFile(seen, got) {
		f.Close()
		return nil, errChanged
	}
	if v.buffer == nil {
		v.buffer = bufio.NewReaderSize(f, maxLine)
	}
	v.buffer.Reset(f)
	n := sniffBytes
	if mayBundleKey(name) {
		n = maxLine
	}
	head, err := v.buffer.Peek(n)
	if err != nil && !errors.Is(err, io.EOF) {
		f.Close()
		return nil, err
	}
	// A bundle too long to check is taken to hold a key.
	if holdsKey(name, head) || len(head) == maxLine {
		p.label = p.label.Join(secret)
	}
	return &file{Closer: f, text: v.buffer, label: p.label, binary: bytes.IndexByte(head, 0) >= 0}, nil
}

// eachLine calls use with each line and its ending, until it returns false. Of a
// line longer than maxLine, use gets only that much.
func (f *file) eachLine(ctx context.Context, use func(line []byte, whole bool) bool) error {
	for atStart := true; ctx.Err() == nil; {
		piece, err := f.text.ReadSlice('\n')
		whole := !errors.Is(err, bufio.ErrBufferFull)
		if atStart && len(piece) > 0 && !use(piece, whole) || errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && whole {
			return err
		}
		atStart = whole
	}
	return ctx.Err()
}
