package chat

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// This file has what the protocols share in reading a request and writing a reply.

var lenient = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true))

// Unmarshal reads all that encoding/json does. That package would scan a prompt
// several times, which is most of the wait for a reply's first byte.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, lenient) }

// Object is a JSON object that is only written.
type Object = map[string]any

// Event is one server-sent event of a streamed reply. With no Data it is a comment, which clients skip.
type Event struct {
	Name string
	Data any // a string is sent as it is, and anything else as JSON
}

// NewEvent returns an event that is named after its type, which it adds to fields.
func NewEvent(kind string, fields Object) Event {
	fields["type"] = kind
	return Event{Name: kind, Data: fields}
}

// ErrNotInline refuses an address to fetch, which would give a sandbox a way out through the model's server.
var ErrNotInline = errors.New("an image or a file must be in the request itself, since navrad lets no model " +
	"fetch one by its address or its id: send it as base64")

// ParseImage reads a data URL.
func ParseImage(url string) (Image, error) {
	head, data, _ := strings.Cut(url, ";base64,")
	mediaType, inline := strings.CutPrefix(head, "data:")
	if !inline {
		return Image{}, fmt.Errorf("%w, in a url of the form data:TYPE;base64,DATA", ErrNotInline)
	}
	return NewImage(mediaType, data)
}

// NewImage checks an image that a client has sent.
func NewImage(mediaType, data string) (Image, error) {
	n, err := io.Copy(io.Discard, base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
	if err != nil || n == 0 || !slices.Contains(ImageTypes, mediaType) {
		return Image{}, fmt.Errorf("an image must be base64, and its type one of %s", strings.Join(ImageTypes, ", "))
	}
	return Image{MediaType: mediaType, Base64: data}, nil
}

// FileNote stands for a file that is neither text nor an image. To refuse one would
// end its conversation, since the client would send it again in each request.
const FileNote = "[A file was left out, since only text and images reach the model.]"

// Content gathers the text and the images of a message that comes in pieces.
type Content struct {
	Texts  []string
	Images []Image
}

// AddText adds a paragraph, unless it is empty.
func (c *Content) AddText(text string) {
	if text != "" {
		c.Texts = append(c.Texts, text)
	}
}

// Text returns c's paragraphs.
func (c Content) Text() string { return strings.Join(c.Texts, "\n\n") }

// AppendTo adds c to messages, unless it is empty.
func (c Content) AppendTo(messages []Message, role string) []Message {
	m := NewMessage(role, c.Text())
	for _, image := range c.Images {
		m.Parts = append(m.Parts, Part{Kind: ImagePart, Image: image})
	}
	if len(m.Parts) == 0 {
		return messages
	}
	return append(messages, m)
}
