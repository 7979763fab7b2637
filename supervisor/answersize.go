package supervisor

import (
	"encoding/json"
	"math"
)

// answerOverhead is room for the fields of an answer beside its list.
const answerOverhead = 1 << 10

// encodedSize is at least the length of v in an answer.
func encodedSize(v any) int {
	text, err := json.Marshal(v)
	if err != nil {
		return math.MaxInt32
	}
	return len(text)
}

// fitting returns the first of items that fit c's answer, and at least one if there are any.
func fitting[T any](c *Call, items []T) []T {
	room := c.MaxAnswer - answerOverhead
	for i := 0; i < len(items) && c.MaxAnswer > 0; i++ {
		room -= encodedSize(items[i]) + 1
		if room < 0 {
			return items[:max(i, 1)]
		}
	}
	return items
}
