package patchview

import (
	"fmt"
	"strings"

	"navrad/internal/workspace/patch"
	"navrad/supervisor/api"
)

// ByFile parts a patch into its files, without their headers and without binary content.
func ByFile(text string) ([]api.FileChange, error) {
	listed, err := patch.Files(text)
	if err != nil {
		return nil, err
	}
	files := make([]api.FileChange, 0, len(listed))
	// Each line of a file's content has a mark in front, so none can pass for the start of a section.
	const start = "\ndiff --git "
	var previous string
	for section := range strings.SplitSeq(text, start) {
		header, _, _ := strings.Cut(section, "\n@@ ")
		names, _, _ := strings.Cut(strings.TrimPrefix(header, start[1:]), "\n")
		if section == "" {
			continue
		}
		if names != previous { // a file that becomes a link has two sections
			if len(files) == len(listed) {
				return nil, fmt.Errorf("%w: it has more sections than files", patch.ErrInvalid)
			}
			files = append(files, api.FileChange{File: listed[len(files)]})
		}
		previous = names
		f := &files[len(files)-1]
		if hunks := strings.TrimPrefix(section[len(header):], "\n"); f.Hunks == "" {
			f.Hunks = hunks
		} else if hunks != "" {
			f.Hunks += "\n" + hunks
		}
		readModes(f, header)
	}
	return files, nil
}

func readModes(f *api.FileChange, header string) {
	for line := range strings.Lines(header) {
		switch what, mode, _ := strings.Cut(strings.TrimSpace(line), " mode "); what {
		case "old", "deleted file":
			f.OldMode = mode
		case "new", "new file":
			f.NewMode = mode
		}
	}
}
