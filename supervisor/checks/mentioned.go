package checks

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"navrad/ifc/taint"
	"navrad/internal/workspace"
)

// The bounds on the files that are quoted in a checked task.
const (
	maxQuotedFiles = 4
	maxQuotedBytes = 4 << 10
	maxNamesTried  = 5000
)

var namePattern = regexp.MustCompile(`[\pL\pN_-]+`)

// QuoteMentioned returns the small files of a private workspace that text mentions, for a
// Brief. A small model is apt to guess at code that it has not been shown.
func QuoteMentioned(ctx context.Context, private *workspace.Workspace, text string) string {
	var quoted strings.Builder
	for _, file := range mentionedFiles(ctx, private, text) {
		quoted.WriteString(QuoteFile(file.Path, file.Content))
	}
	return quoted.String()
}

// mentionedFiles reads the files whose names, less any extension, are words of text. Then it
// does the same for the words of those files, which leads from a failing test to the code that
// it imports. A file is whole, or left out.
func mentionedFiles(ctx context.Context, private *workspace.Workspace, text string) (files []workspace.ReadResult) {
	var reader taint.Reader // a private workspace has no labels, since its owner carries them all
	tree, err := private.Tree(ctx, workspace.TreeQuery{MaxFiles: maxNamesTried}, &reader)
	if err != nil {
		return nil
	}
	named := map[string][]string{}
	for _, file := range tree.Files {
		stem, _, _ := strings.Cut(path.Base(file), ".")
		if !strings.HasSuffix(file, "/") {
			named[stem] = append(named[stem], file)
		}
	}

	room := maxQuotedBytes
	words := namePattern.FindAllString(text, -1)
	for ; len(words) > 0 && len(files) < maxQuotedFiles; words = words[1:] {
		paths := named[words[0]]
		delete(named, words[0])
		if len(paths) != 1 { // a name that several files share says little
			continue
		}
		file, err := private.Read(ctx, workspace.ReadQuery{Path: paths[0]}, &reader)
		if err != nil || file.Truncated || file.Content == "" || len(file.Content) > room {
			continue
		}
		room -= len(file.Content)
		files = append(files, file)
		words = slices.Concat(words, namePattern.FindAllString(file.Content, -1))
	}
	return files
}
