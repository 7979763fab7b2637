// Package selinux labels what containers are given, so that they can use it and stay confined.
// On a host without SELinux it labels nothing.
package selinux

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"navrad/internal/protocol/unixsock"
)

// These are the same in Fedora's policy and in the reference policy. With no categories, they suit every container.
const (
	socketLabel = "system_u:system_r:container_t:s0"
	fileType    = "container_file_t"
	fileLabel   = "system_u:object_r:" + fileType + ":s0"

	labelAttribute = "security.selinux"
)

// Enabled reports whether the kernel has SELinux on, enforcing or not.
func Enabled() bool {
	_, err := os.Stat("/sys/fs/selinux/enforce")
	return err == nil
}

// Listen makes a socket at path, in place of any other, that every user and every container that sees it can
// connect to. Whether a container may is decided by the label of the socket itself, not of its file, and that is
// usually the label of the process that made it. If the policy refuses another, the socket keeps the usual one.
func Listen(path string) (net.Listener, error) {
	listen := func() (net.Listener, error) { return unixsock.Listen(path, 0o666) }
	if Enabled() {
		if l, err := withSocketLabel(listen); err == nil {
			return l, nil
		}
	}
	return listen()
}

func withSocketLabel(listen func() (net.Listener, error)) (l net.Listener, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // the label is for all sockets that this thread makes
		if err = setSocketLabel(socketLabel); err == nil {
			l, err = listen()
			if setSocketLabel("\n") != nil {
				return // which ends the thread
			}
		}
		runtime.UnlockOSThread()
	}()
	<-done
	return l, err
}

// setSocketLabel takes a newline for the usual label.
func setSocketLabel(label string) error {
	return os.WriteFile("/proc/thread-self/attr/sockcreate", []byte(label), 0)
}

// Share lets containers use a folder and all that is in it, or is later made there. It changes labels on the
// host, so it is never for a folder of the user's. A folder that has the label already is taken to be done.
func Share(dir string) error {
	if !Enabled() || shared(dir) {
		return nil
	}
	return ShareAgain(dir)
}

// ShareAgain is Share for a folder into which files with another label may have been linked since.
func ShareAgain(dir string) error {
	if !Enabled() {
		return nil
	}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return unix.Lsetxattr(path, labelAttribute, []byte(fileLabel), 0)
	})
	if err == nil { // last, so that one that is cut short is done again
		err = unix.Lsetxattr(dir, labelAttribute, []byte(fileLabel), 0)
	}
	// A file system may have no labels, and a policy no such type. Containers then need none.
	if err != nil && !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("give %s the SELinux type %s: %w", dir, fileType, err)
	}
	return nil
}

func shared(path string) bool {
	label := make([]byte, 256)
	n, err := unix.Lgetxattr(path, labelAttribute, label)
	return err == nil && strings.HasSuffix(strings.TrimRight(string(label[:n]), "\x00"), ":"+fileType+":s0")
}
