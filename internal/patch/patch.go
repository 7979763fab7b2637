// Package patch makes, reads, applies and merges patches in git's format, without git.
//
// It reads the part of that format that it writes: no renames, copies or binary
// deltas. A patch is not trusted. It cannot reach outside its folder, through a
// link or into a .git, nor make a link that does.
package patch

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"navrad/internal/clip"
)

// ErrInvalid is the cause of an error for text that is not a patch.
var ErrInvalid = errors.New("not a valid patch")

// Mode is the kind of what is at a path, numbered as git does.
type Mode uint32

// The modes. A patch holds only Regular, Executable and Link.
const (
	Absent     Mode = 0
	Regular    Mode = 0o100644
	Executable Mode = 0o100755
	Link       Mode = 0o120000
	Folder     Mode = 0o040000
	Special    Mode = 0o010000
)

// ModeOf returns the Mode of a file.
func ModeOf(mode fs.FileMode) Mode {
	switch {
	case mode.IsDir():
		return Folder
	case mode.Type() == fs.ModeSymlink:
		return Link
	case !mode.IsRegular():
		return Special
	case mode&0o100 != 0:
		return Executable
	}
	return Regular
}

// IsFile reports whether m is Regular or Executable.
func (m Mode) IsFile() bool { return m == Regular || m == Executable }

// sameKind reports whether a patch can turn one into the other in place.
func sameKind(a, b Mode) bool { return a == b || a.IsFile() && b.IsFile() }

// Blob is a file with its content, a link with its target, or nothing.
type Blob struct {
	Mode Mode
	Data string
}

// id returns git's name for the blob.
func (b Blob) id() string {
	if b.Mode == Absent {
		return strings.Repeat("0", 2*sha1.Size)
	}
	h := sha1.New()
	fmt.Fprintf(h, "blob %d\x00%s", len(b.Data), b.Data)
	return fmt.Sprintf("%x", h.Sum(nil))
}

// is reports whether id, which git may have shortened, names the blob.
func (b Blob) is(id string) bool { return id != "" && strings.HasPrefix(b.id(), id) }

// File is what a patch does to one path.
type File struct {
	Path    string `json:"path"`
	Status  string `json:"status"` // added, modified or deleted
	Added   int    `json:"added"`  // lines
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary,omitempty"`
	Skipped bool   `json:"already_applied,omitempty"` // it needed nothing
}

// Files lists what a patch changes. An empty patch changes nothing.
func Files(patch string) ([]File, error) {
	changes, err := parse(patch)
	return summarize(changes), err
}

func summarize(changes []change) []File {
	files := make([]File, len(changes))
	for i, c := range changes {
		f := File{Path: c.path, Status: "modified"}
		if c.steps[0].from == Absent {
			f.Status = "added"
		} else if c.last().to == Absent {
			f.Status = "deleted"
		}
		for _, s := range c.steps {
			f.Binary = f.Binary || s.binary
			for _, h := range s.hunks {
				f.Added, f.Removed = f.Added+h.added, f.Removed+h.removed
			}
		}
		files[i] = f
	}
	return files
}

// Conflict is why a patch does not fit one file.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// ConflictError names every file that a patch does not fit.
type ConflictError struct {
	Conflicts []Conflict
	Applied   bool // every file already is as the patch would leave it
}

func (e *ConflictError) Error() string {
	var text strings.Builder
	if e.Applied {
		text.WriteString("the patch looks already applied:")
	} else {
		text.WriteString("the patch does not apply:")
	}
	for _, c := range e.Conflicts {
		fmt.Fprintf(&text, "\n  %s: %s", show(c.Path), c.Reason)
	}
	return text.String()
}

// show makes a path of any length and any bytes fit for a message.
func show(path string) string { return strconv.Quote(clip.Marked(path, 300)) }
