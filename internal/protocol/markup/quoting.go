package markup

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// reach is how much text around a piece of markup is read to tell whether it is quoted.
const reach = 200

func head(text string) string { return text[:min(len(text), reach)] }

func tail(text string) string { return text[max(len(text)-reach, 0):] }

// What is markup whether or not a format has it: a special token, or a tag with a name that speaks of calls.
const (
	specialToken = `</?[|｜][^<>\s][^<>\n]{0,80}>|<[^<>\s]{1,80}[|｜]>`
	callWords    = `(?i:[\w:.|-]{0,40}(?:(?:tool|function|fn|func|api|mcp)[_:▁-]?(?:call|use|request|code|invo)|` +
		`(?:call|use|run)[_:-]?(?:tool|function)|invoke)[\w:.|-]{0,40}|tool|call|function)`
	callTag = `</?` + callWords + `(?:[ =][^<>\n]{0,200})?>|\[/?(?:[A-Z]+_)*(?:TOOL|FUNCTION|CALL)S?(?:_[A-Z]+)+\]`
)

var (
	strange = prefix(either(specialToken, callTag, "```tool_(?:code|call)", `Action: *[\w.-]+\s+Action Input:`))
	anyTag  = anywhere(either(specialToken, callTag))
	endTag  = anywhere(`^[<\[]/|(?i:end|close|suffix)|^<\|call\|>|^<\w+\|>`)

	sentenceEnd = anywhere(`(?:^|\n|[.!?:。：！？] *)$`)
	goesOn      = prefix(`[.,;:)]?[ \t]+\pL+[ ,.]|[.,;:)]\s*$`)
	namesTag    = prefix(` (?:is|are|tags?|tokens?|marks|opens|starts|and) `)

	intent = anywhere(`(?i)\b(?:let me|let['’]s|I['’]ll|I will|I need to|I['’]m going to|I am going to|I should)\b` +
		`[^\n]*\s*$`)
	example = anywhere(`(?i)(?:\b(?:for|an) (?:example|instance)\b|\bexample:|\be\.g\.|\bsuch as\b|` +
		`\blike (?:this|so)\b|\blooks? like\b|\b(?:you|one|it|they) (?:would|could)\b)[^\n]*\s*$`)
	citation = anywhere(`(?i)\b(?:contain(?:s|ed)?|holds|says|said|reads|shows|includes|has|is|was|` +
		`contents?|quot(?:e|es|ed|ing)|verbatim|found|ends with)\b[^\n.!?]*(?:\.\w[^\n.!?]*)*:\s*$`)
)

// lead is what the text before some markup says of it.
type lead struct {
	intends bool // the model is about to act
	quotes  bool // an example or a quotation follows

	exemplifies bool // it is an example. The words that lead to a quotation also lead to calls
}

func introduction(before string) (l lead) {
	before = tail(before)
	if before != "" {
		l.intends = intent.starts(before)
		l.exemplifies = example.starts(before)
		l.quotes = l.exemplifies || !l.intends && citation.starts(before)
	}
	return l
}

// findMarkup returns where the first markup is that stands by itself, or -1. What is in a
// code block, a code span, a block quotation or the middle of a sentence does not.
func findMarkup(text string, tools Tools) int {
	fence := ""      // that ends the code block
	quoting := false // a sentence has begun a call, which may take the rest of the paragraph
	next := 0
	for line := range strings.Lines(text) {
		next += len(line)
		content := trimLeft(line)
		start := next - len(content)
		mark := fenceMark(content)
		switch {
		case fence != "":
			if strings.HasPrefix(mark, fence) && strings.TrimSpace(content) == mark {
				fence = ""
			}
		case content == "":
			quoting = false
		case quoting, len(line)-len(content) >= 4, line[0] == '\t', strings.HasPrefix(content, "> "):
		case startsMarkup(text[start:], tools):
			return start
		case mark != "":
			fence = mark
		default:
			var at int
			at, quoting = findInLine(text[start:], len(content), tools)
			if at >= 0 {
				return start + at
			}
			if strings.Count(content, "```")%2 != 0 { // a block may open at the end of a sentence
				fence, quoting = "```", false
			}
		}
	}
	return -1
}

// isSetOff reports whether text starts with a line of a block quotation, or of an indented block.
func isSetOff(text string) bool {
	return strings.HasPrefix(text, "    ") || strings.HasPrefix(text, "\t") || strings.HasPrefix(trimLeft(text), "> ")
}

// findInLine looks for markup after the first byte of text's first line, which has the given size.
// Failing that, it reports whether the line leaves a quoted call open.
func findInLine(text string, size int, tools Tools) (at int, quoting bool) {
	inSpan := text[0] == '`'
	for i := 1; i < size; i++ {
		switch c := text[i]; {
		case c == '`' && text[i-1] != '`':
			inSpan, quoting = !inSpan, false
		case !strings.ContainsRune("<[]>", rune(c)):
		case !inSpan && standsApart(tail(text[:i]), text[i:], tools):
			return i, false
		default:
			if rest, ok := marker.cut(text[i:]); ok && !goesOn.starts(rest) {
				if !inSpan {
					return -1, true
				}
				quoting = true
			}
		}
	}
	return -1, quoting
}

// fenceMark returns the backticks or tildes with which line opens or closes a code block, or "".
func fenceMark(line string) string {
	if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
		return ""
	}
	return line[:len(line)-len(strings.TrimLeft(line, line[:1]))]
}

// standsApart reports whether text is markup that is no part of the sentence before it. A model's
// special tokens follow its last word with no space, which a writer who quotes them would leave.
func standsApart(before, text string, tools Tools) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	glued := unicode.IsLetter(last) || unicode.IsDigit(last) || last == ')' || last == '`'
	if glued {
		return marker.starts(text) || gluedToken.starts(text)
	}
	// Within a line, a bracket before a tool's name is more likely a list of tools.
	isMarkup := marker.starts(text) || strange.starts(text) || text[0] == '<' && spellsCall(head(text), tools)
	return isMarkup && (sentenceEnd.starts(before) || last == ' ' && intent.starts(before))
}

var gluedToken = prefix(specialToken)

func startsMarkup(text string, tools Tools) bool {
	return marker.starts(text) || strange.starts(text) || spellsCall(head(text), tools)
}

// spellsCall reports whether text starts with signs that neither prose nor Markdown starts with, and
// goes on with a tool's name and the key of one of its arguments.
func spellsCall(text string, tools Tools) bool {
	first, _ := utf8.DecodeRuneInString(text)
	if unicode.IsLetter(first) || unicode.IsDigit(first) || strings.ContainsRune("-*+#>|`~_\"'“({", first) ||
		link.starts(text) {
		return false
	}
	line, _, _ := strings.Cut(text, "\n\n")
	for name, parameters := range tools {
		before, after, found := cutWord(line, name)
		if !found || strings.Count(before, " ") > 3 || strings.Contains(before, "`") || goesOn.starts(after) {
			continue
		}
		if before == "<" {
			return true
		}
		for key := range parameters {
			if _, value, found := cutWord(after, key); found && keyEnd.starts(value) {
				return true
			}
		}
	}
	return false
}

var (
	keyEnd = prefix(`["']|\s*[:=<>]`)
	link   = prefix(`!?\[[^\[\]\n]*\]\(`)
)

// cutWord is strings.Cut at the first place where word is no part of a longer name.
func cutWord(text, word string) (before, after string, found bool) {
	inName := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	for at := 0; at < len(text); at++ {
		skip := strings.Index(text[at:], word)
		if skip < 0 {
			break
		}
		at += skip
		before, after = text[:at], text[at+len(word):]
		last, _ := utf8.DecodeLastRuneInString(before)
		if next, _ := utf8.DecodeRuneInString(after); !inName(last) && !inName(next) {
			return before, after, true
		}
	}
	return text, "", false
}

// isMention reports whether text, which starts with markup that is no call, is prose about markup:
// the sentence goes on after it or, if it was introduced, further lines follow it.
func isMention(text string, introduced bool) bool {
	found := anyTag().FindAllStringIndex(text, -1)
	if len(found) == 0 {
		return false
	}
	first, last := found[0], found[len(found)-1]
	after := text[last[1]:]
	sentence, known := marker.cut(text)
	if !known && first[0] == 0 {
		sentence = text[first[1]:]
	}
	if len(sentence) < len(text) && goesOn.starts(sentence) && after != "" && !strings.HasPrefix(after, "{") {
		return true
	}
	if !endTag.starts(text[last[0]:last[1]]) || strings.TrimSpace(after) == "" {
		return false
	}
	return goesOn.starts(after) || introduced && after[0] == '\n'
}

// isProse reports whether what follows some calls is prose. If not, it is a further call that
// could not be read, or the rest of one that was read too short.
func isProse(rest string, tools Tools) bool {
	if !goesOn.starts(rest) && !newParagraph.starts(rest) {
		return false
	}
	start := findMarkup(rest, tools)
	return start < 0 || introduction(rest[:start]).quotes || isMention(rest[start:], true)
}

var newParagraph = prefix(`[ \t\r]*\n\s*[^\s<{\]]`)

// quotesEnd reports whether the end of a thought, between before and after, is only named there.
func quotesEnd(before, after string) bool {
	line := before[strings.LastIndexByte(before, '\n')+1:]
	switch {
	case strings.Count(before, "```")%2 != 0, (strings.Count(line, "`")-3*strings.Count(line, "```"))%2 != 0:
		return true
	case after == "" || after[0] == '\n':
		return strings.HasSuffix(line, " ") && !sentenceEnd.starts(tail(line))
	case strings.ContainsRune(`.,;:)`, rune(after[0])):
		return true
	case strings.ContainsRune(`"'`, rune(after[0])) && strings.HasSuffix(line, after[:1]):
		return true
	}
	return namesTag.starts(after) || strings.HasSuffix(line, " ") && after[0] == ' ' && !sentenceEnd.starts(tail(line))
}
