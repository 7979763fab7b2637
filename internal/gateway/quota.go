package gateway

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/limits"
)

// A teammate's requests use the daemon's memory and cores, beyond any limit of its sandbox. These bound that.
const (
	maxInFlight = 16

	// maxHeld is the bytes of one teammate's open requests, and again of its answers that are being sent.
	// Beside the largest there is room for a small one, such as a cancellation.
	maxHeld = limits.MaxRequest + smallBytes

	smallBytes = 64 << 10
	heavyBytes = 512 << 10 // a request from this weight takes a turn with the heavy ones of all teammates
	valueBytes = 100       // what a JSON value adds to a request's weight

	spareValues = 200 // as many as a short request may well hold

	// Decoding a request and making its answer need several times their size. So a request takes a turn for
	// that, which ends after this time, since by then it is waiting for something.
	turnTime = 250 * time.Millisecond
	ownTurns = 2
)

// quotas has the quota of each token that has a request open.
type quotas struct {
	heavy *semaphore.Weighted // turns

	mu      sync.Mutex
	byToken map[string]*quota
}

func newQuotas() *quotas {
	return &quotas{heavy: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0)/2, 1))), byToken: map[string]*quota{}}
}

// quota is what one teammate may have of the daemon.
type quota struct {
	open                            int // guarded by quotas.mu
	requests, answers, turns, heavy *semaphore.Weighted
}

// enter counts a request until leave is called, unless it refuses it.
func (qs *quotas) enter(token string) (q *quota, leave func(), refusal *chat.Error) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q = qs.byToken[token]
	if q == nil {
		q = &quota{
			requests: semaphore.NewWeighted(maxHeld), answers: semaphore.NewWeighted(maxHeld),
			turns: semaphore.NewWeighted(ownTurns), heavy: qs.heavy,
		}
		qs.byToken[token] = q
	}
	if q.open == maxInFlight {
		return nil, nil, tooMany(fmt.Sprintf("the limit of %d requests", maxInFlight))
	}
	q.open++
	return q, func() {
		qs.mu.Lock()
		defer qs.mu.Unlock()
		q.open--
		if q.open == 0 {
			delete(qs.byToken, token)
		}
	}, nil
}

func tooMany(what string) *chat.Error {
	return &chat.Error{
		Status: http.StatusTooManyRequests, RetryAfter: time.Second, Code: chat.CodeBusy,
		Message: "this token has " + what + " in flight: wait for one to end",
	}
}

// read waits for room for r's body, and reads it. The caller calls release, whatever the outcome.
func (q *quota) read(
	w http.ResponseWriter, r *http.Request, maxValues int,
) (weight int64, release func(), _ *chat.Error) {
	var held int64
	release = func() { q.requests.Release(held) }
	size := r.ContentLength
	if size < 0 || size > limits.MaxRequest {
		size = limits.MaxRequest
	}
	// Its weight is not known until it is read, and no more room is given while others wait. So it
	// takes enough for JSON that is mostly text, and gives back the rest.
	room := min(size+size/4+spareValues*valueBytes, limits.MaxRequest)
	if err := q.requests.Acquire(r.Context(), room); err != nil {
		return 0, release, invalid(err.Error()) // the peer has gone
	}
	held = room
	weight, refusal := readBody(w, r, maxValues)
	switch more := min(weight, limits.MaxRequest) - held; {
	case refusal != nil:
		return size, release, refusal
	case more <= 0:
		q.requests.Release(-more)
		held += more
	case q.requests.TryAcquire(more):
		held += more
	default: // to wait would be to hold what others of its own are waiting for
		return weight, release, tooMany("too many large requests")
	}
	return weight, release, nil
}

// takeTurn waits until a request of some weight may be worked on. end may be called more than once.
func (q *quota) takeTurn(ctx context.Context, weight int64) (end func(), err error) {
	if err := q.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	var heavy int64
	if weight >= heavyBytes {
		heavy = 1
		if err := q.heavy.Acquire(ctx, heavy); err != nil {
			q.turns.Release(1)
			return nil, err
		}
	}
	release := sync.OnceFunc(func() {
		q.heavy.Release(heavy)
		q.turns.Release(1)
	})
	timer := time.AfterFunc(turnTime, release)
	return func() {
		timer.Stop()
		release()
	}, nil
}

// quotaWriter drops a large answer while its teammate leaves others unread.
type quotaWriter struct {
	http.ResponseWriter
	quota   *quota
	dropped bool // so the connection must be cut, or the rest could pass for an answer
}

func (w *quotaWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *quotaWriter) Write(p []byte) (int, error) {
	if len(p) > smallBytes {
		ctx, cancel := context.WithTimeout(context.Background(), turnTime)
		defer cancel()
		size := min(int64(len(p)), maxHeld)
		if err := w.quota.answers.Acquire(ctx, size); err != nil {
			w.dropped = true
			return 0, err
		}
		defer w.quota.answers.Release(size)
	}
	return w.ResponseWriter.Write(p)
}
