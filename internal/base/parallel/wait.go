package parallel

import (
	"context"
	"math/rand/v2"
	"time"
)

// Patience is the timeout for a reply from another machine.
const Patience = time.Minute

// Backoff returns the pause after a failed attempt, counted from 1.
func Backoff(attempt int) time.Duration {
	limit := min(25*time.Millisecond<<min(attempt, 10), 5*time.Second)
	return limit/2 + rand.N(limit/2)
}

// Sleep waits for a time or for the end of a context, and reports whether the context is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
