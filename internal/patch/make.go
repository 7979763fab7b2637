package patch

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
)

const (
	devNull      = "/dev/null"
	maxTextLines = 1 << 20 // comparing lines takes memory for each
)

// Make returns the patch that turns before into after at path, which is empty if
// they are the same. It is always valid UTF-8: other text goes as binary.
// Patches for several paths can be joined in any order.
func Make(path string, before, after Blob) string {
	if before == after {
		return ""
	}
	if before.Mode != Absent && after.Mode != Absent && !sameKind(before.Mode, after.Mode) {
		return Make(path, before, Blob{}) + Make(path, Blob{}, after)
	}
	var out strings.Builder
	a, b := quote("a/"+path), quote("b/"+path)
	fmt.Fprintf(&out, "diff --git %s %s\n", a, b)
	mode := ""
	switch {
	case before.Mode == Absent:
		fmt.Fprintf(&out, "new file mode %o\n", after.Mode)
		a = devNull
	case after.Mode == Absent:
		fmt.Fprintf(&out, "deleted file mode %o\n", before.Mode)
		b = devNull
	case before.Mode == after.Mode:
		mode = fmt.Sprintf(" %o", after.Mode)
	default:
		fmt.Fprintf(&out, "old mode %o\nnew mode %o\n", before.Mode, after.Mode)
		if before.Data == after.Data {
			return out.String()
		}
	}
	fmt.Fprintf(&out, "index %s..%s%s\n", before.id(), after.id(), mode)
	switch {
	case before.Data == after.Data: // an empty file comes or goes
	case isText(before.Data) && isText(after.Data):
		// Its first line is a header of another format than git's.
		_, unified, _ := bytes.Cut(diff.Diff(a, []byte(before.Data), b, []byte(after.Data)), []byte("\n"))
		out.Write(unified)
	default:
		writeBinary(&out, after.Data)
	}
	return out.String()
}

func isText(data string) bool { return utf8.ValidString(data) && hasLines(data) }

// hasLines reports whether data can be compared line by line.
func hasLines(data string) bool {
	return !strings.Contains(data, "\x00") && strings.Count(data, "\n") <= maxTextLines
}

// quote writes a name as git reads it. A space is quoted too, so that a header
// never leaves doubt of where one name ends.
func quote(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			out.WriteString(`\` + string(c))
		case c < ' ' || c > '~':
			fmt.Fprintf(&out, `\%03o`, c)
		default:
			out.WriteByte(c)
		}
	}
	if out.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + out.String() + `"`
}
