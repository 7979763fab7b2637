package ignore

import "navrad/internal/workspace/nofollow"

// File is the name of the files that hold patterns.
const File = ".gitignore"

const (
	maxFileBytes = 256 << 10
	maxWalkBytes = 4 << 20
	maxLineBytes = 4096
)

// Loader reads the ignore files of one walk, and bounds the memory that they take.
type Loader struct{ read int }

// Load returns outer overruled, in the folder at path, by the file name in dir.
// As for git, a file that cannot be read has no patterns.
func (l *Loader) Load(outer *Rules, path string, dir nofollow.Dir, name string) *Rules {
	if info, err := dir.Stat(name); err != nil || !info.Mode.IsRegular() {
		return outer
	}
	text, _ := dir.ReadFile(name, int64(min(maxFileBytes, maxWalkBytes-l.read)))
	l.read += len(text)
	return outer.With(path, text)
}
