package parallel

import (
	"context"
	"runtime"
	"sync"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Ordered runs jobs at once, and hands out their results in the order of the jobs. Only a few are ahead of the reader.
type Ordered[T any] struct {
	pending chan chan result[T]
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// ended is why the producer stopped, set before pending closes.
	ended error
}

type result[T any] struct {
	value T
	err   error
}

// StartOrdered runs produce, which submits the jobs and returns at the first error of doing so. Call Stop when done.
func StartOrdered[T any](ctx context.Context, produce func(submit func(job func() (T, error)) error) error) *Ordered[T] {
	ctx, cancel := context.WithCancel(ctx)
	o := &Ordered[T]{pending: make(chan chan result[T], runtime.GOMAXPROCS(0)), cancel: cancel}
	o.workers.Go(func() {
		defer close(o.pending)
		defer fault.Recover(&o.ended)
		o.ended = produce(func(job func() (T, error)) error {
			done := make(chan result[T], 1)
			select {
			case o.pending <- done:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			o.workers.Go(func() {
				var r result[T]
				defer func() { done <- r }()
				defer fault.Recover(&r.err)
				r.value, r.err = job()
			})
			return context.Cause(ctx)
		})
	})
	return o
}

// Next waits for the next result. After the last, or with an error, more is false.
func (o *Ordered[T]) Next() (value T, more bool, err error) {
	done, more := <-o.pending
	if !more {
		return value, false, o.ended
	}
	r := <-done
	return r.value, r.err == nil, r.err
}

// Stop ends the producer, and waits for the jobs that have begun.
func (o *Ordered[T]) Stop() {
	o.cancel()
	o.workers.Wait()
}
