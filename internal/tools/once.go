package tools

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"navrad/internal/store"
	"navrad/supervisor"
)

const maxIdempotencyKey = 256

// once runs a tool, unless the caller has already done so under the same
// idempotency key: then it returns the first answer. A refusal is not remembered.
func (d *Door) once(ctx context.Context, caller supervisor.Caller, call *supervisor.Call, t tool, args map[string]any) (json.RawMessage, error) {
	encoded, err := json.Marshal(args)
	if err != nil {
		return nil, err
	}
	key, _ := args[idempotencyKey].(string)
	if key == "" || t.effect != creates { // an upstream tool may have an argument of that name
		return t.invoke(ctx, call, encoded)
	} else if len(key) > maxIdempotencyKey {
		return nil, fmt.Errorf("%s has %d bytes: give at most %d", idempotencyKey, len(key), maxIdempotencyKey)
	}

	receipt := store.Receipt{Caller: caller.Scope(), Key: t.name + " " + key, Digest: fmt.Sprintf("%x", sha256.Sum256(encoded))}
	unlock, err := d.keys.lock(ctx, receipt.Caller+" "+receipt.Key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// A first call whose client hung up may have left its receipt in the queue.
	if err := d.store.Wait(ctx, d.store.Write()); err != nil {
		return nil, err
	}
	first, err := d.store.Receipt(ctx, receipt.Caller, receipt.Key)
	switch {
	case errors.Is(err, store.ErrNotFound):
		call.Receipt = &receipt
		return t.invoke(ctx, call, encoded)
	case err == nil && first.Digest != receipt.Digest:
		return nil, fmt.Errorf("%s %q was used with other arguments: repeat those, or choose a new key", idempotencyKey, key)
	}
	return first.Result, err
}

// keyLocks lets one call at a time hold each key.
type keyLocks struct {
	held sync.Map // of key to a channel that closes when it is free
}

func (k *keyLocks) lock(ctx context.Context, key string) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := k.held.LoadOrStore(key, mine)
		if !taken {
			return func() { k.held.Delete(key); close(mine) }, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
