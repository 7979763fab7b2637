package api

import (
	"fmt"
	"testing"
	"time"

	"navrad/internal/store"
)

func TestSpansAccountForAllOfAnAttemptsTime(t *testing.T) {
	at := time.UnixMilli
	started := store.Attempt{QueuedAt: at(10), StartedAt: at(20)}
	calls := []store.Timing{{At: at(60), QueuedMS: 5, LatencyMS: 25}, {At: at(90), LatencyMS: 10}}
	for _, c := range []struct {
		attempt store.Attempt
		calls   []store.Timing
		end     int64
		want    string
	}{
		{store.Attempt{QueuedAt: at(10)}, nil, 15, "[{queue 10 15}]"},
		{started, nil, 25, "[{queue 10 20} {start 20 25}]"},
		{started, calls, 99,
			"[{queue 10 20} {start 20 30} {queue 30 35} {model 35 60} {tool 60 80} {model 80 90} {tool 90 99}]"},
		{started, calls, 50, "[{queue 10 20} {start 20 30} {queue 30 35} {model 35 50}]"}, // it was stopped in a call
	} {
		if got := fmt.Sprint(Spans(c.attempt, c.calls, at(c.end))); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}
