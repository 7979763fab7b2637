package launcher

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
)

const (
	// maxValue bounds a line of JSON, or a result's file. A longer line is passed over.
	maxValue = 32 << 20

	maxCause = 3 << 10
)

// result is a writer for a program's stdout, which finds there what its preset's rules say. With no rules,
// stdout is the answer.
type result struct {
	rules  []assignment.ResultRule
	inFile bool // the rules are for readFile, and stdout is only talk

	pending []byte // the line so far, or with no rules all of stdout
	talk    string // the latest line that was not JSON

	answer, failure string
	done            bool
}

func (r *result) Write(p []byte) (int, error) {
	if len(r.rules) == 0 {
		r.keep(p, limits.MaxText+1) // the one byte more shows that it was too long
		return len(p), nil
	}
	for piece := range bytes.Lines(p) {
		r.keep(piece, maxValue)
		if bytes.HasSuffix(piece, []byte("\n")) {
			r.endLine()
		}
	}
	return len(p), nil
}

func (r *result) keep(p []byte, limit int) {
	r.pending = append(r.pending, p[:min(len(p), limit-len(r.pending))]...)
}

func (r *result) endLine() {
	line := bytes.TrimSpace(r.pending)
	r.pending = r.pending[:0]
	if !r.inFile && gjson.ValidBytes(line) {
		r.read(line)
	} else if len(line) > 0 {
		r.talk = clip.Head(string(line), maxCause)
	}
}

// readFile takes a file that is not there for one that says nothing.
func (r *result) readFile(name string) {
	file, err := os.Open(name)
	if err != nil {
		return
	}
	defer file.Close()
	if text, err := io.ReadAll(io.LimitReader(file, maxValue)); err == nil && gjson.ValidBytes(text) {
		r.read(text)
	}
}

func (r *result) read(value []byte) {
	field := func(path string) string { return gjson.GetBytes(value, path).String() }
	for _, rule := range r.rules {
		matches := true
		for path, want := range rule.When {
			matches = matches && field(path) == want
		}
		if !matches {
			continue
		}
		if rule.Answer != "" {
			r.answer = field(rule.Answer)
		}
		if rule.Failure != "" {
			r.failure, r.done = cmp.Or(field(rule.Failure), clip.Head(string(value), maxCause)), false
		}
		if rule.Done {
			r.failure, r.done = "", true
		}
	}
}

// report says what came of a program that has exited. It has succeeded only if its exit and its words agree on that.
func (r *result) report(exit *os.ProcessState, stderr string) assignment.Report {
	if len(r.rules) == 0 {
		r.answer, r.done = string(r.pending), true
	} else {
		r.endLine()
	}
	if len(r.answer) <= limits.MaxText {
		r.answer = strings.TrimSpace(r.answer)
	}
	report := assignment.Report{Output: clip.Head(r.answer, limits.MaxText+4)}
	switch {
	case r.failure != "":
		report.Cause = clip.Marked(r.failure, maxCause)
	case !exit.Success():
		report.Cause = exit.String()
	case !r.done:
		report.Cause = "it exited without saying that it had finished"
	default:
		return report
	}
	if said := cmp.Or(strings.TrimSpace(stderr), r.talk); said != "" && r.failure == "" {
		report.Cause += ": " + clip.Tail(said, maxCause)
	}
	report.Reason = assignment.ProgramFailed
	return report
}
