package textfile

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// UTF8 is Decode for a file that navrad itself must understand. The error names the first line that is not UTF-8.
func UTF8(content []byte) ([]byte, error) {
	text := bytes.TrimPrefix(content, []byte("\uFEFF")) // its decoder would hide bad bytes
	text = Decode(text)
	n := 0
	for line := range bytes.Lines(text) {
		n++
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d: not UTF-8: save the file as UTF-8", n)
		}
	}
	return text, nil
}
