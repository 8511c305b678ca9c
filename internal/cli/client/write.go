package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

// outcomeTimeout is how long to wait for the outcome of a cancelled write.
const outcomeTimeout = 10 * time.Second

// Write runs a call that may commit. If ctx ends, it asks the lake to stop and waits for the answer,
// so that an error means that nothing was written, unless its class is fault.OutcomeUnknown.
func Write(ctx context.Context, c Client, call func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	attached, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer hangUp()
	watcher.Go(func() {
		select {
		case <-attached.Done():
			return
		case <-ctx.Done():
		}
		defer time.AfterFunc(outcomeTimeout, hangUp).Stop()
		for attached.Err() == nil { // The statement may not have begun yet.
			_ = c.Interrupt(attached) // The call's own end is what counts.
			parallel.Sleep(attached, 50*time.Millisecond)
		}
	})
	err := call(attached)
	if errors.Is(err, errLost) || err != nil && attached.Err() != nil {
		return fault.OutcomeUnknown.Errorf("the write may or may not have happened; look before you repeat it: %w", err)
	}
	return err
}
