// Package page divides a JSON object that is too long for a model into pages.
//
// Every page has all of the object's short fields. Its long texts and lists are given in turn, as much
// as fits, and are empty on the other pages. So the pages of a text or a list, joined, are the whole.
// An item that alone is over a page is divided in the same way, and so is on several.
//
// A cursor is the path to where a page begins, such as "run/tasks/300" or "output/65000". It counts
// items and bytes, so it stays right when a field such as elapsed_secs changes its length.
package page

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"navrad/internal/text/clip"
)

// shortField is the most bytes of a value that is on every page.
const shortField = 1 << 10

// ErrCursor means that a cursor names no place in the object.
var ErrCursor = errors.New("cursor is not from this answer: give its next_cursor with the same other arguments, " +
	"or leave it out to begin again")

// Page is part of an object.
type Page struct {
	JSON    json.RawMessage
	Next    string   // the next page's cursor, or "" if this is the last
	LeftOut []string // what the later pages have, for a model to read
}

// Of returns the page of about size bytes that begins at a cursor, or with "" the first.
func Of(object json.RawMessage, cursor string, size int) (Page, error) {
	var from []string
	if cursor != "" {
		from = strings.Split(cursor, "/")
	}
	p := &pager{room: size - len(outline(object))}
	p.page.JSON = p.value(object, nil, from)
	return p.page, p.err
}

// pager is the state of one Of.
type pager struct {
	page  Page
	room  int  // for long values. The outline of the one at hand is paid for
	begun bool // the page has some of one
	err   error
}

// value returns what the page has of the value at a path, from a place in it on.
func (p *pager) value(raw json.RawMessage, path, from []string) json.RawMessage {
	switch raw[0] {
	case '{':
		return p.object(raw, path, from)
	case '[':
		return p.list(raw, path, from)
	case '"':
		return p.text(raw, path, from)
	}
	p.err = ErrCursor // no other value is long
	return raw
}

func (p *pager) object(raw json.RawMessage, path, from []string) json.RawMessage {
	fields := Fields(raw)
	var long []*Field
	for i := range fields {
		if len(fields[i].Value) > shortField {
			long = append(long, &fields[i])
		}
	}
	// Texts come first, since a run's answer matters more than its tasks.
	rank := func(f *Field) int { return strings.IndexByte(`"{[`, f.Value[0]) }
	slices.SortStableFunc(long, func(a, b *Field) int { return cmp.Compare(rank(a), rank(b)) })
	first := 0
	if len(from) > 0 {
		first = slices.IndexFunc(long, func(f *Field) bool { return url.PathEscape(f.Name) == from[0] })
		from = from[1:]
		if first < 0 {
			p.err = ErrCursor
		}
	}
	for i, f := range long {
		inner := append(slices.Clip(path), url.PathEscape(f.Name))
		switch {
		case i < first:
			f.Value = outline(f.Value)
		case p.page.Next != "":
			f.Value = outline(f.Value)
			p.page.LeftOut = append(p.page.LeftOut, strings.Join(inner, "/"))
		default:
			f.Value, from = p.value(f.Value, inner, from), nil
		}
	}
	return Object(fields)
}

func (p *pager) list(raw json.RawMessage, path, from []string) json.RawMessage {
	var items []json.RawMessage
	_ = json.Unmarshal(raw, &items) // it is valid
	at, from := p.start(from, len(items))
	var shown [][]byte
	for ; at < len(items) && p.page.Next == ""; at++ {
		item := items[at]
		switch {
		case len(from) == 0 && len(item) < p.room, !p.begun && len(item) <= shortField:
			p.room -= len(item) + 1
		case p.begun:
			p.stop(path, at)
			at--
			continue
		default:
			p.room -= len(outline(item)) + 1
			item, from = p.value(item, append(slices.Clip(path), strconv.Itoa(at)), from), nil
		}
		shown, p.begun = append(shown, item), true
	}
	p.leaveOut(path, len(items)-at, len(items), "items")
	return slices.Concat([]byte("["), bytes.Join(shown, []byte(",")), []byte("]"))
}

func (p *pager) text(raw json.RawMessage, path, from []string) json.RawMessage {
	var text string
	_ = json.Unmarshal(raw, &text) // it is valid
	at, from := p.start(from, len(text))
	if len(from) > 0 || at < len(text) && !utf8.RuneStart(text[at]) {
		p.err = ErrCursor
	}
	room := max(p.room, 2)
	if !p.begun {
		room = max(room, shortField) // so that every page gets further
	}
	part := clip.Head(text[at:], room)
	quoted := Text(part)
	for len(quoted) > room {
		part = clip.Head(part, len(part)*room/len(quoted))
		quoted = Text(part)
	}
	p.room -= len(quoted)
	p.begun = true
	at += len(part)
	if at < len(text) {
		p.stop(path, at)
		p.leaveOut(path, len(text)-at, len(text), "bytes")
	}
	return quoted
}

// start reads from a cursor a place among n, and returns the rest of the cursor.
func (p *pager) start(from []string, n int) (at int, rest []string) {
	if len(from) == 0 {
		return 0, nil
	}
	at, err := strconv.Atoi(from[0])
	if err != nil || at < 0 || at >= n {
		p.err = ErrCursor
		return 0, nil
	}
	return at, from[1:]
}

func (p *pager) stop(path []string, at int) {
	p.page.Next = fmt.Sprintf("%s/%d", strings.Join(path, "/"), at)
}

func (p *pager) leaveOut(path []string, left, all int, unit string) {
	if left > 0 {
		what := fmt.Sprintf("the last %d of the %d %s of %s", left, all, unit, strings.Join(path, "/"))
		p.page.LeftOut = append(p.page.LeftOut, what)
	}
}

// outline returns a value with its long texts and lists empty.
func outline(raw json.RawMessage) json.RawMessage {
	switch {
	case len(raw) <= shortField:
		return raw
	case raw[0] == '"':
		return json.RawMessage(`""`)
	case raw[0] == '[':
		return json.RawMessage(`[]`)
	}
	fields := Fields(raw)
	for i := range fields {
		fields[i].Value = outline(fields[i].Value)
	}
	return Object(fields)
}
