// Package client is how the commands reach a lake: as one session of a server, or of an engine of their own.
package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/render"
)

// Client is a session. Its errors have the classes of package fault.
type Client interface {
	Query(ctx context.Context, sql string) (array.RecordReader, error)
	// Ingest returns the number of rows changed. If rows fail, nothing is written.
	Ingest(ctx context.Context, ingest Ingest, rows array.RecordReader) (int64, error)
	// Progress and Interrupt are for the statements in progress, and so come from another goroutine.
	Progress(ctx context.Context) ([]flightsrv.Progress, error)
	Interrupt(ctx context.Context) error
	Close() error
}

// Ingest describes a bulk load.
type Ingest struct {
	Schema, Table string
	Temporary     bool
	Mode          engine.IngestMode
	Options       map[string]string
}

// errLost is for a connection that broke during a call.
var errLost = errors.New("the connection to the server was lost")

// Texts runs a statement, and returns all its rows as text.
func Texts(ctx context.Context, c Client, sql string) ([][]string, error) {
	rows, err := c.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return render.Cells(rows)
}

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
