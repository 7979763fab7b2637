package plantext

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"navrad/internal/text/clip"
	"navrad/supervisor/taskboard"
)

var (
	ownKeys = []string{"id", "member", "task", "context", "depends_on"}
	nothing = []string{"", "none", "null", "nil", "n/a", "-", "[]"}

	writingTool = regexp.MustCompile(`(?i)(^|[\s,;])((file_)?(write|edit|delete)(_file)?|git[._]commit)($|[\s,;])`)
)

// reader turns items into tasks, and keeps account of the liberties that it takes.
type reader struct {
	renamed, ignored, crowded names
	textless                  int
}

func (r *reader) tasks(items []value) (tasks []taskboard.Task) {
	for _, item := range items {
		switch {
		case !hasText(item) || item.kind == list:
			r.textless++
		case item.kind == quoted:
			tasks = append(tasks, taskboard.Task{ID: item.key, Text: asText(item)})
		default:
			if t := r.task(item); t.Text != "" {
				tasks = append(tasks, t)
			} else {
				r.textless++
			}
		}
	}
	return tasks
}

func (r *reader) task(item value) (t taskboard.Task) {
	var headings, bodies, contexts []string
	label := item.key // the id, unless one is given
	unnamed := has(item, body) && idOf(item) == ""
	for _, field := range item.items {
		role := roleOf(field.key)
		text := asText(field)
		if text == "" {
			continue
		}
		switch {
		case role == id && t.ID == "":
			t.ID = text
		case role == member && t.Member == "":
			t.Member = r.member(field)
		case role == heading && label == "" && (field.kind == word || unnamed && !strings.Contains(text, " ")):
			label = text
		case role == heading:
			headings = append(headings, text)
		case role == body:
			bodies = append(bodies, text)
		case role == holder:
			bodies = append(bodies, field.key+": "+text)
		case role == context && fold(field.key) == "expectedoutput":
			contexts = append(contexts, "Expected output: "+text)
		case role == context:
			contexts = append(contexts, text)
		case role == dependsOn:
			t.DependsOn = append(t.DependsOn, dependencies(field)...)
		default:
			t.Writes = t.Writes || asksToWrite(field)
			r.ignored.add(field.key)
			continue
		}
		if !slices.Contains(ownKeys, field.key) {
			r.renamed.add(field.key)
		}
	}
	t.ID = cmp.Or(t.ID, label)
	t.Text = strings.Join(slices.Compact(append(headings, bodies...)), "\n")
	t.Context = strings.Join(contexts, "\n")
	return t
}

func (r *reader) member(v value) string {
	if v.kind == list {
		if len(v.items) > 1 {
			r.crowded.add(asText(v))
		}
		v = v.items[0]
	}
	if name := cmp.Or(idOf(v), asText(v)); !isNothing(name) {
		return name
	}
	return ""
}

// asksToWrite reports whether a field lists a tool or an operation that changes files. A plan cannot grant one.
func asksToWrite(field value) bool {
	key := fold(field.key)
	return (strings.HasSuffix(key, "tools") || key == "operations") && writingTool.MatchString(asText(field))
}

func dependencies(v value) (ids []string) {
	if v.kind == list {
		for _, item := range v.items {
			ids = append(ids, cmp.Or(idOf(item), asText(item)))
		}
	} else {
		for name := range strings.SplitSeq(cmp.Or(idOf(v), asText(v)), ",") {
			ids = append(ids, strings.Trim(name, ` []"'`))
		}
	}
	return slices.DeleteFunc(ids, isNothing)
}

func isNothing(text string) bool { return slices.Contains(nothing, strings.ToLower(text)) }

// asText writes any value as text.
func asText(v value) string {
	if v.kind == word || v.kind == quoted {
		return strings.TrimSpace(v.text)
	}
	var parts []string
	for _, item := range v.items {
		if text := asText(item); text != "" && item.key != "" {
			parts = append(parts, item.key+": "+text)
		} else if text != "" {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "; ")
}

func (r *reader) repairs() (lines []string) {
	if r.textless > 0 {
		lines = append(lines, fmt.Sprintf("dropped %d of the plan's entries for having no task text", r.textless))
	}
	for _, note := range []struct {
		what  string
		names names
	}{
		{"gave a task with several members to the first", r.crowded},
		{"ignored the keys", r.ignored},
		{"read other names for keys", r.renamed},
	} {
		if len(note.names) > 0 {
			lines = append(lines, note.what+": "+strings.Join(note.names, ", "))
		}
	}
	return lines
}

// names are the first few of a kind, each once, and short.
type names []string

func (n *names) add(name string) {
	const most = 8
	name = fmt.Sprintf("%q", clip.Head(name, 40))
	switch {
	case len(*n) > most || slices.Contains(*n, name):
	case len(*n) == most:
		*n = append(*n, "and more")
	default:
		*n = append(*n, name)
	}
}
