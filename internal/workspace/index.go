package workspace

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"regexp"

	"navrad/internal/workspace/nofollow"
)

const maxIndexBytes = 256 << 20

var usesSHA256 = regexp.MustCompile(`(?im)^\s*objectformat\s*=\s*sha256`)

// indexedPaths yields the paths in the index that git's own folder holds. Without
// one, the ignore files alone decide.
func indexedPaths(git nofollow.Dir) iter.Seq[string] {
	index, _ := git.ReadFile("index", maxIndexBytes)
	hashBytes := sha1.Size
	if config, _ := git.ReadFile("config", maxIndexBytes); usesSHA256.Match(config) {
		hashBytes = sha256.Size
	}
	return indexPaths(index, hashBytes)
}

// indexPaths yields the paths in a git index of version 2, 3 or 4, as far as it
// is well formed. The layout is that of gitformat-index(5).
func indexPaths(index []byte, hashBytes int) iter.Seq[string] {
	const (
		headerBytes = 12
		statBytes   = 40
		extended    = 0x4000 // in an entry's flags: two more bytes of them follow
	)
	return func(yield func(string) bool) {
		if len(index) < headerBytes || string(index[:4]) != "DIRC" {
			return
		}
		version, rest, path := binary.BigEndian.Uint32(index[4:]), index[headerBytes:], ""
		for range binary.BigEndian.Uint32(index[8:]) {
			at := statBytes + hashBytes + 2
			if len(rest) < at+8 {
				return
			}
			if binary.BigEndian.Uint16(rest[at-2:])&extended != 0 {
				at += 2
			}
			keep := 0
			if version == 4 { // a path begins by saying how much of the last one to drop
				drop := int(rest[at] & 0x7f)
				if at++; rest[at-1] >= 0x80 {
					drop = (drop+1)<<7 | int(rest[at])
					at++
				}
				keep = len(path) - drop
			}
			n := bytes.IndexByte(rest[at:], 0)
			if n < 0 || keep < 0 || keep+n > maxPath {
				return
			}
			if path = path[:keep] + string(rest[at:at+n]); !yield(path) {
				return
			}
			if at += n + 1; version < 4 {
				at = (at + 7) &^ 7
			}
			rest = rest[min(at, len(rest)):]
		}
	}
}
