package auth

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/flightlake/flightlake/internal/base/fault"
)

const (
	freeFailures = 3
	firstDelay   = 500 * time.Millisecond
	maxDelay     = 8 * time.Second
	// maxWait is how long an attempt queues behind others before it is refused.
	maxWait    = 30 * time.Second
	maxRecords = 1 << 16
)

var errWrongPassword = fault.Unidentified.Errorf("wrong user name or password")

// throttle makes the attempts of one host at one name take turns, with a pause that grows with the
// failures. The pause comes before the check, so a guesser gains nothing by not waiting for the answer.
// Nobody is locked out, and other hosts and names are not slowed.
type throttle struct {
	mu      sync.Mutex
	records *simplelru.LRU[[sha256.Size]byte, *record]
}

type record struct {
	turn     chan struct{}
	failures int
	next     time.Time
}

func newThrottle() *throttle {
	records, _ := simplelru.NewLRU[[sha256.Size]byte, *record](maxRecords, nil) // The only error is for a size below one.
	return &throttle{records: records}
}

func (t *throttle) recordOf(host, name string) *record {
	key := sha256.Sum256([]byte(host + " " + name))
	t.mu.Lock()
	defer t.mu.Unlock()
	r, known := t.records.Get(key)
	if !known {
		r = &record{turn: make(chan struct{}, 1)}
		t.records.Add(key, r)
	}
	return r
}

func (t *throttle) try(ctx context.Context, host, name string, check func() bool) error {
	r := t.recordOf(host, name)
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, fault.Exhausted.Errorf("too many logins have failed; try again later"))
	defer cancel()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case <-time.After(time.Until(r.next)):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if check() {
		r.failures = 0
		return nil
	}
	if r.failures++; r.failures >= freeFailures {
		r.next = time.Now().Add(min(firstDelay<<min(r.failures-freeFailures, 10), maxDelay))
	}
	return errWrongPassword
}
