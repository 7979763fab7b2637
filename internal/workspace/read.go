package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"navrad/ifc"
	"navrad/ifc/taint"
	"navrad/internal/protocol/chat"
	"navrad/internal/text/clip"
	"navrad/internal/text/textfile"
)

const (
	defaultReadLines = 1000
	defaultReadBytes = 32 << 10
	maxReadBytes     = 128 << 10 // for a caller that gives a limit
)

var errBinary = errors.New("it is a binary file; only text can be read or searched")

// ReadQuery asks for some lines of a file. A zero field means the default.
type ReadQuery struct {
	Path   string
	Offset int // the first line, counting from 1
	Limit  int // how many lines

	Images bool // whether an image is returned as one, and not refused as a binary file
}

// ReadResult is some lines of a file, with their own line endings.
type ReadResult struct {
	Path       string    `json:"path"`
	Content    string    `json:"content"`
	Label      ifc.Label `json:"label"`
	StartLine  int       `json:"start_line"`
	EndLine    int       `json:"end_line"`
	TotalLines int       `json:"total_lines"`
	Truncated  bool      `json:"truncated,omitempty"`
	NextOffset int       `json:"next_offset,omitempty"` // 0 at the end of the file
	Note       string    `json:"note,omitempty"`

	Image *chat.Image `json:"-"` // in place of lines
}

// Read returns lines of a text file that reader admits.
func (w *Workspace) Read(ctx context.Context, q ReadQuery, reader *taint.Reader) (ReadResult, error) {
	if q.Offset < 0 || q.Limit < 0 {
		return ReadResult{}, errors.New("offset and limit count lines, and cannot be negative")
	}
	v, err := w.openView(reader)
	if err != nil {
		return ReadResult{}, err
	}
	defer v.close()
	t, err := v.findOrSuggest(ctx, q.Path)
	if err != nil {
		return ReadResult{}, err
	}
	if t.kind.IsDir() {
		return ReadResult{}, fmt.Errorf("%s is a folder: list it with file_tree, and read one of its files",
			clip.Quote(t.shown))
	}
	f, err := v.open(t)
	if err != nil {
		return ReadResult{}, err
	}
	defer f.Close()
	if err := v.checkClearance(t, f.label); err != nil {
		return ReadResult{}, err
	}
	result, err := f.excerpt(ctx, q)
	if err != nil {
		return ReadResult{}, t.wrap(err)
	}
	result.Path = toUTF8(t.shown)
	return result, nil
}

func (f *file) excerpt(ctx context.Context, q ReadQuery) (ReadResult, error) {
	if mediaType := f.imageType(); mediaType != "" && q.Images {
		return f.image(mediaType)
	} else if mediaType != "" {
		return ReadResult{}, ErrImage
	}
	if f.binary {
		return ReadResult{}, errBinary
	}
	first := max(q.Offset, 1)
	limit := cmp.Or(q.Limit, defaultReadLines)
	room := maxReadBytes
	if q.Limit == 0 {
		room = defaultReadBytes
	}
	var (
		content      strings.Builder
		notes        []string
		total, taken int
		full         bool
		elided       bool
		invalid      bool
	)
	err := f.eachLine(ctx, func(raw []byte, whole bool) bool {
		total++
		if total < first || full {
			return true
		}
		line := toUTF8(string(raw))
		size := len(line)
		if q.Limit != 1 {
			line = textfile.ElideData(line)
		}
		hasData := len(line) < size
		full = !whole || content.Len()+len(line) > room
		if full {
			if taken > 0 {
				return true
			}
			line = clip.Head(line, room)
			notes = append(notes, fmt.Sprintf("Line %d is cut at %d bytes; "+
				"file_grep shows the text around a match further on.", total, len(line)))
		}
		content.WriteString(line)
		elided = elided || hasData
		invalid = invalid || whole && !utf8.Valid(raw)
		taken++
		full = full || taken == limit
		return true
	})
	if err != nil {
		return ReadResult{}, err
	}
	if first > max(total, 1) {
		return ReadResult{}, fmt.Errorf(
			"offset %d is past the end: the file has %d lines; leave offset out to read from the start", first, total)
	}
	r := ReadResult{
		Content: content.String(), Label: f.label, StartLine: first, EndLine: first + taken - 1, TotalLines: total,
	}
	if r.EndLine < total {
		r.NextOffset = r.EndLine + 1
		notes = append(notes, fmt.Sprintf("To go on, read with offset %d.", r.NextOffset))
	}
	r.Truncated = len(notes) > 0
	if elided {
		notes = append(notes, "A mark in brackets stands for long data, and keeps it if you write it back. "+
			"To see the data, read its line with limit 1.")
	}
	if invalid {
		notes = append(notes, "The file is not UTF-8, and \uFFFD stands for its other bytes: change it with file_edit.")
	}
	r.Note = strings.Join(notes, " ")
	return r, nil
}
