package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"navrad/internal/text/clip"
	"navrad/supervisor/api"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

// display shows a run's progress on stderr: as a table that is redrawn in place
// on a terminal, and otherwise as a line for each change.
type display struct {
	printer
	drawn int               // lines of the table now on the screen
	said  map[string]string // what was last said of each subject
	board board
}

func newDisplay(p printer) *display { return &display{printer: p, said: map[string]string{}} }

func terminalSize(stream any) (size unix.Winsize, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return size, false
	}
	found, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return size, false
	}
	return unix.Winsize{Row: cmp.Or(found.Row, 24), Col: cmp.Or(found.Col, 80)}, true
}

// printLine prints text that stays, in place of the table.
func (d *display) printLine(format string, args ...any) {
	fmt.Fprint(d.err, d.erase())
	d.note(format, args...)
}

func (d *display) erase() (sequence string) {
	if d.drawn > 0 {
		sequence = fmt.Sprintf("\r\x1b[%dA\x1b[J", d.drawn)
	}
	d.drawn = 0
	return sequence
}

// isNew reports whether text is new for its subject.
func (d *display) isNew(subject, text string) bool {
	old := d.said[subject]
	d.said[subject] = text
	return text != old
}

// isBlank reports whether the run has yet to be shown.
func (d *display) isBlank() bool { return d.board.places == nil }

func (d *display) showNotes(seen api.RunWatch) {
	for _, note := range slices.Concat(seen.Warnings, seen.Notes) {
		if d.isNew("note "+note, note) {
			d.printLine("note: %s", note)
		}
	}
	for _, t := range seen.Tasks {
		if isRetrying(t) && t.Check.Status != "" && d.isNew("try "+t.ID, fmt.Sprint(t.Check.Tries)) {
			d.printLine("%s: try %d did not pass the check (%s).", t.ID, t.Check.Tries, t.Check.Status)
		}
	}
	for _, q := range seen.Questions {
		if d.isNew("question "+q.TeamID+" "+cmp.Or(q.Task, q.Teammate), q.Question) {
			d.printLine("%s", questionLine(q))
		}
	}
}

func (d *display) show(seen api.RunWatch) {
	first := d.isBlank()
	d.board.update(seen)
	d.showNotes(seen)
	d.showSlowStart(seen)
	if seen.Backlog && seen.Status.Ended() { // its report follows
		d.printLine("")
		return
	}
	if size, ok := terminalSize(d.err); ok && os.Getenv("TERM") != "dumb" {
		d.draw(seen, size)
		return
	}
	prefix := fmt.Sprintf("%6.1fs  ", seen.ElapsedSecs)
	if seen.Backlog && len(d.board.tasks) > 0 {
		prefix += fmt.Sprintf("[%d/%d] ", d.board.ended(), len(d.board.tasks))
	}
	for _, t := range seen.Tasks {
		state := taskState(seen.Run, t)
		quiet := t.Status == taskboard.Ready || seen.Backlog && (t.Status == taskboard.Pending || first && t.Merged)
		if d.isNew("task "+t.ID, state+" "+t.Member) && !quiet {
			d.printLine("%s%s", prefix, oneLine(fmt.Sprintf("%s (%s): %s, %s, %.1fs. %s",
				t.ID, cmp.Or(t.Member, "anyone"), state, formatSpending(t.TokensUsed, api.Spent{Cost: t.Cost}),
				t.ElapsedSecs, d.taskNote(t))))
		}
	}
	if d.isNew("run", d.runStage(seen)) {
		d.printLine("%s%s", prefix, d.summaryLine(seen))
	}
}

// taskNote is why a task stands as it does or, the first time, what it is.
func (d *display) taskNote(t api.TaskStatus) string {
	if first := d.isNew("text "+t.ID, t.Task); first || t.Reason+t.WaitingFor != "" {
		return cmp.Or(t.WaitingFor, t.Reason, t.Task)
	}
	return ""
}

func (d *display) runStage(seen api.RunWatch) string {
	if seen.Detail != "" {
		return seen.Detail
	}
	if seen.Status == teamrun.Running && seen.Synthesizes && d.board.ended() == len(d.board.tasks) {
		return "synthesizing"
	}
	return string(seen.Status)
}

func (d *display) summaryLine(seen api.RunWatch) string {
	text := fmt.Sprintf("%s %s: %s", seen.RunID, d.runStage(seen), formatSpending(seen.TokensUsed, seen.Spent))
	if seen.Mode != "" {
		text += ", mode=" + seen.Mode
	}
	if len(seen.Models) > 0 {
		text += ", model=" + strings.Join(seen.Models, ",")
	}
	return text
}

// isRetrying reports whether a task is still being worked on, after a patch that did not pass.
func isRetrying(t api.TaskStatus) bool {
	return t.Status == taskboard.InProgress && t.Check != nil && t.Check.Tries > 0 && !t.Check.Passed()
}

// awaitsBaseline reports whether a task waits for its check's first run, and for any set-up before that.
func awaitsBaseline(t api.TaskStatus) bool {
	return t.Check != nil && t.Check.Baseline == "" && t.Detail == "starting"
}

func taskState(run api.Run, t api.TaskStatus) string {
	state := strings.ReplaceAll(cmp.Or(t.Detail, strings.ToLower(string(t.Status))), "_", " ")
	switch {
	case t.Merged && run.Backlog:
		return "merged"
	case t.Status != taskboard.InProgress:
		return state
	case awaitsBaseline(t):
		return "checking the base"
	case t.Detail == "" || t.Detail == "starting":
		state = "running" // the finer steps last a moment
	}
	if isRetrying(t) {
		state += fmt.Sprintf(", try %d", t.Check.Tries+1)
	}
	return state
}

func (d *display) draw(seen api.RunWatch, size unix.Winsize) {
	tasks := d.board.pick(seen, max(int(size.Row)-4, 1))
	text := fmt.Sprintf("%s, %.0fs\n", d.summaryLine(seen), seen.ElapsedSecs) + taskTable(seen.Run, tasks)
	if len(tasks) < len(d.board.tasks) {
		text += d.board.tally() + "\n"
	}
	// With wrapping off, each line takes one row however wide its characters are.
	frame := []byte(d.erase() + "\x1b[?7l")
	for line := range strings.Lines(clip.Printable(text)) {
		frame = fmt.Appendf(frame, "%.*s\n", size.Col-1, strings.TrimSuffix(line, "\n"))
		d.drawn++
	}
	fmt.Fprintf(d.err, "%s\x1b[?7h", frame)
	if seen.Status.Ended() {
		d.drawn = 0
		d.printReasons(seen.Tasks)
	}
}

// printReasons gives in full what the table cut short, and a blank line before the answer.
func (d *display) printReasons(tasks []api.TaskStatus) {
	for _, t := range tasks {
		if t.Status == taskboard.Failed {
			d.printLine("%s failed: %s", t.ID, oneLine(t.Reason))
		}
	}
	d.printLine("")
}

func taskTable(run api.Run, tasks []api.TaskStatus) string {
	if len(tasks) == 0 {
		return ""
	}
	rows := [][]string{{"TASK", "MEMBER", "STATE", "TOKENS", "COST", "TIME", ""}}
	for _, t := range tasks {
		note := cmp.Or(t.WaitingFor, t.Task)
		if t.Status == taskboard.Failed || t.Status == taskboard.Blocked {
			note = t.Reason
		}
		rows = append(rows, []string{
			t.ID, cmp.Or(t.Member, "-"), taskState(run, t), fmt.Sprint(t.TokensUsed),
			costCell(api.Spent{Cost: t.Cost}), formatSecs(t.ElapsedSecs), note,
		})
	}
	return costTable(rows)
}
