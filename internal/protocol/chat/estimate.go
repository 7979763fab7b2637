package chat

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// Tokens that a chat template adds around what it is given.
const (
	messageOverhead = 6
	toolOverhead    = 12
)

// EstimateText guesses the tokens in s, erring high: a third of a token for an
// ASCII byte, which suits code, and half a token for any other.
func EstimateText(s string) int {
	sixths := 2 * len(s)
	for ; len(s) >= 8; s = s[8:] { // eight bytes at once, since every prompt passes here before its first byte
		sixths += bits.OnesCount64(binary.LittleEndian.Uint64([]byte(s[:8])) & 0x8080808080808080)
	}
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			sixths++
		}
	}
	return (sixths + 5) / 6
}

// excess guesses the tokens in short fields, such as roles and ids, beyond what
// the overheads allow for. A template may print them, and a sender may stuff them.
func excess(fields ...string) (n int) {
	const usual = 16
	for _, field := range fields {
		n += max(EstimateText(field)-usual, 0)
	}
	return n
}

// ImageTokens is about what a screenshot costs. Models differ widely.
const ImageTokens = 2000

// Estimate guesses the tokens in m, reasoning and calls included.
func (m Message) Estimate() int {
	n := messageOverhead + excess(m.Role)
	for _, p := range m.Parts {
		n += max(EstimateText(p.Text), p.Tokens) + excess(p.CallID)
		switch p.Kind {
		case CallPart:
			n += toolOverhead + EstimateText(p.Function.Name) + EstimateText(p.Function.Arguments)
		case ImagePart:
			n += ImageTokens
		}
	}
	return n
}

// Estimate guesses the tokens in r's prompt. The agent and the gateway both use
// it, so they agree on what fits a window.
func (r Request) Estimate() int {
	n := EstimateText(string(r.ResponseFormat)) + excess(string(r.ToolChoice))
	for _, m := range r.Messages {
		n += m.Estimate()
	}
	for _, tool := range r.Tools {
		f := tool.Function
		n += toolOverhead + EstimateText(f.Name) + EstimateText(f.Description) + EstimateText(string(f.Parameters))
		n += excess(tool.Type)
	}
	return n
}
