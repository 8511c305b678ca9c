// Package parallel spreads work over the cores, and waits for work that another machine does.
package parallel

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Requests is how many pieces of work run at once if they mostly wait for another machine.
const Requests = 64

// Each calls work for all items, and returns the first error. A panic counts as one.
func Each[T any](ctx context.Context, items []T, work func(i int, item T) error) error {
	return Within(ctx, 2*runtime.GOMAXPROCS(0), items, func(_ context.Context, i int, item T) error { return work(i, item) })
}

// Within is Each with a limit of its own. The context that work gets ends at the first error.
func Within[T any](ctx context.Context, limit int, items []T, work func(ctx context.Context, i int, item T) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(len(items), limit) {
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			for i := int(next.Add(1)) - 1; i < len(items) && err == nil; i = int(next.Add(1)) - 1 {
				if err = ctx.Err(); err == nil {
					err = work(ctx, i, items[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}

// UnlessCancelled waits for work that cannot be cancelled, or else for the end of a context. The work
// then goes on alone, so it must end by itself, and share nothing with the caller.
func UnlessCancelled[V any](ctx context.Context, work func() (V, error)) (V, error) {
	var value, none V
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer fault.Recover(&err)
		value, err = work()
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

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
