package launcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// sessionDir is in the workspace's .git. So it is in no patch, yet it has the workspace's label, bounds and
// lifetime, is copied out of a remote sandbox with it, and is saved even if the program is killed.
const sessionDir = ".git/navra-session"

// session is where a program keeps its conversation from one sandbox to the next.
type session struct {
	dir     string
	agent   string
	folders []string // of HOME; none if the program keeps no session
}

func (l *launcher) session() session {
	return session{filepath.Join(l.workspace, sessionDir), l.program.Name, l.program.Session}
}

func (s session) marker() string { return filepath.Join(s.dir, "latest") }

func (s session) describe(attempt int) []byte { return fmt.Appendf(nil, "%q %d", s.agent, attempt) }

// endedWith reports whether the latest attempt that the session knows of is that one.
func (s session) endedWith(attempt int) bool {
	latest, err := os.ReadFile(s.marker())
	return err == nil && string(latest) == string(s.describe(attempt))
}

// mark notes that the session knows of an attempt. If it cannot, the next one begins anew.
func (s session) mark(attempt int) {
	if len(s.folders) > 0 {
		_ = os.WriteFile(s.marker(), s.describe(attempt), 0o644)
	}
}

func (s session) clear() error { return os.RemoveAll(s.dir) }

// link puts the session's folders in home.
func (s session) link(home string) error {
	for i, folder := range s.folders {
		kept, seen := filepath.Join(s.dir, strconv.Itoa(i)), filepath.Join(home, folder)
		err := errors.Join(os.MkdirAll(kept, 0o755), os.MkdirAll(filepath.Dir(seen), 0o755), os.RemoveAll(seen))
		if err := errors.Join(err, os.Symlink(kept, seen)); err != nil {
			return err
		}
	}
	return nil
}
