// Package parallel spreads work that both waits for files and computes over the cores.
package parallel

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/flightlake/flightlake/internal/fault"
)

// Each calls work for all items, and returns the first error. A panic counts as one.
func Each[T any](ctx context.Context, items []T, work func(i int, item T) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(len(items), 2*runtime.GOMAXPROCS(0)) {
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			for i := int(next.Add(1)) - 1; i < len(items) && err == nil; i = int(next.Add(1)) - 1 {
				if err = ctx.Err(); err == nil {
					err = work(i, items[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}
