package activity

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/flightlake/flightlake/internal/fault"
)

// Limit lets a number of holders in at once. The others wait in order of arrival, up to a timeout.
type Limit struct {
	slots   *semaphore.Weighted
	timeout time.Duration
	refusal error
	waiting atomic.Int64
}

// NewLimit returns a limit whose refusal names a setting.
func NewLimit(setting string, size int, timeout time.Duration) *Limit {
	return &Limit{slots: semaphore.NewWeighted(int64(size)), timeout: timeout, refusal: fault.Exhausted.Errorf(
		"the server is at its limit of %s = %d, and no place came free within queue_timeout = %s; try again later", setting, size, timeout)}
}

// TryEnter takes a slot if one is free now.
func (l *Limit) TryEnter() bool { return l.slots.TryAcquire(1) }

// Enter waits for a slot.
func (l *Limit) Enter(ctx context.Context) error {
	if l.TryEnter() {
		return nil
	}
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	ctx, cancel := context.WithTimeoutCause(ctx, l.timeout, l.refusal)
	defer cancel()
	if l.slots.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// Leave frees a slot.
func (l *Limit) Leave() { l.slots.Release(1) }

// Waiting returns the length of the queue.
func (l *Limit) Waiting() int { return int(l.waiting.Load()) }
