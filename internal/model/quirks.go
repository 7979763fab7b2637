package model

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"navrad/internal/protocol/chat"
)

// A quirk is a way in which a request must differ for some model. It is one of
// these, or else the name of an optional field that the model does not take.
const (
	needsReasoning = "reasoning_content in each reply" // DeepSeek and Kimi
	needsSignature = "a signature on each call"        // Gemini
	noEncryption   = "no encrypted reasoning"          // a model that does not reason, at the Responses API
)

// quirkWords are in the refusals that show a quirk.
var quirkWords = map[string]*regexp.Regexp{
	needsReasoning: regexp.MustCompile(`(?i)reasoning_content.*(passed back|missing)|missing .?reasoning_content`),
	needsSignature: regexp.MustCompile(`(?i)missing a .?thought.signature`),
	noEncryption:   regexp.MustCompile(`(?i)(encrypted.content|\binclude\b).* not supported|unsupported.*\binclude\b`),
}

var unsupportedWords = regexp.MustCompile(`(?i)not (be |currently )?(support|permit|allow|enabled)|` +
	`unsupported|deprecated|unknown|unrecognized|cannot both|incompatible|may only|only [\d.]+ is allowed`)

func showsQuirk(refusal, quirk string) bool {
	if words := quirkWords[quirk]; words != nil {
		return words.MatchString(refusal)
	}
	return strings.Contains(refusal, quirk) && unsupportedWords.MatchString(refusal)
}

// quirks remembers those of one model. No list of models would stay true, so it learns them from the server.
type quirks struct {
	log   *zap.Logger
	known sync.Map // of quirks
}

// try calls send with those of possible that the model has, and again whenever a refusal
// shows another. A quirk is remembered only once allowing for it has worked.
func (q *quirks) try(possible []string, send func(quirks []string) error) error {
	var found []string
	for _, quirk := range possible {
		if _, ok := q.known.Load(quirk); ok {
			found = append(found, quirk)
		}
	}
	for {
		err := send(found)
		if err == nil {
			q.remember(found)
			return nil
		}
		i := slices.IndexFunc(possible, func(quirk string) bool {
			return !slices.Contains(found, quirk) && showsQuirk(refusalIn(err), quirk)
		})
		if i < 0 {
			return err
		}
		found = append(found, possible[i])
	}
}

func (q *quirks) remember(found []string) {
	for _, quirk := range found {
		if _, known := q.known.LoadOrStore(quirk, true); known {
			continue
		}
		if quirkWords[quirk] != nil {
			q.log.Info("requests are adapted to the model", zap.String("it_wants", quirk))
		} else {
			q.log.Warn("the model refuses a field, which is no longer sent", zap.String("field", quirk))
		}
	}
}

// refusalIn returns the words of a server that has refused a request for good, or "".
func refusalIn(err error) string {
	if e, ok := errors.AsType[*chat.Error](err); ok && e.Code == chat.CodeRejected {
		return e.Message
	}
	return ""
}

// Anthropic's words and OpenAI's, from the start, so that an echo of a request is not taken for them.
var outputLimitWords = regexp.MustCompile(
	`^[^:]*: (?:max_tokens: \d+ > (\d+),|max_\w+ is too large: \d+\. This model supports at most (\d+))`)

// outputLimit returns the limit that a refusal of max_tokens names, or 0.
func outputLimit(err error) (most int) {
	if match := outputLimitWords.FindStringSubmatch(refusalIn(err)); match != nil {
		most, _ = strconv.Atoi(match[1] + match[2])
	}
	return most
}

// optionalFields lists the fields that req sets and that a reply can do without. The
// agent's loop insists on a call by itself, so a forced tool_choice is one.
func optionalFields(req chat.Request) (fields []string) {
	if req.TopP != nil {
		fields = append(fields, "top_p")
	}
	if req.Temperature != nil {
		fields = append(fields, "temperature")
	}
	if mode, _ := toolChoice(req); mode == chat.ChoiceRequired {
		fields = append(fields, "tool_choice")
	}
	return fields
}

// withoutFields returns req less those of its optionalFields that are among quirks, and less a choice among no tools.
func withoutFields(req chat.Request, quirks []string) chat.Request {
	if slices.Contains(quirks, "top_p") {
		req.TopP = nil
	}
	if slices.Contains(quirks, "temperature") {
		req.Temperature = nil
	}
	if slices.Contains(quirks, "tool_choice") || len(req.Tools) == 0 {
		req.ToolChoice = nil
	}
	return req
}
