package duckdb

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightlake/flightlake/internal/fault"
)

// A stream is short if it ends before it passes either bound.
const (
	shortStreamRows  = 1 << 17
	shortStreamBytes = 32 << 20
)

// feed reads batches on a goroutine of its own. Receiving then overlaps DuckDB's work, and no
// reader runs inside a callback from C, where one built on iter.Pull would kill the process.
type feed struct {
	// start begins reading, and reports whether the stream is short.
	start func() bool

	ctx     context.Context
	cancel  context.CancelFunc
	reader  array.RecordReader
	batches chan arrow.RecordBatch
	err     error // Set before batches is closed.
	running sync.WaitGroup

	mu    sync.Mutex
	ahead []arrow.RecordBatch
}

func newFeed(ctx context.Context, reader array.RecordReader) *feed {
	ctx, cancel := context.WithCancel(ctx)
	f := &feed{ctx: ctx, cancel: cancel, reader: reader, batches: make(chan arrow.RecordBatch, 1)}
	f.start = sync.OnceValue(f.readAhead)
	return f
}

func (f *feed) readAhead() (short bool) {
	f.running.Go(func() {
		defer close(f.batches)
		defer fault.Recover(&f.err)
		f.err = f.pump()
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	for rows, bytes := int64(0), int64(0); rows <= shortStreamRows && bytes <= shortStreamBytes; {
		batch, _ := f.receive() // The call to next that reaches this point gets the error again.
		if batch == nil {
			return true
		}
		f.ahead = append(f.ahead, batch)
		rows += batch.NumRows()
		bytes += util.TotalRecordSize(batch)
	}
	return false
}

func (f *feed) pump() error {
	schema := f.reader.Schema()
	for f.ctx.Err() == nil && f.reader.Next() {
		batch := f.reader.RecordBatch()
		if err := Validate(batch, schema); err != nil {
			return err
		}
		if batch.NumRows() == 0 {
			continue
		}
		batch.Retain()
		select {
		case f.batches <- batch:
		case <-f.ctx.Done():
			batch.Release()
		}
	}
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	// Without this, a broken upload would look like a short one.
	return f.reader.Err()
}

// next returns a batch that the caller releases, or nil at the end.
func (f *feed) next() (arrow.RecordBatch, error) {
	f.mu.Lock()
	if len(f.ahead) == 0 {
		f.mu.Unlock()
		return f.receive()
	}
	defer f.mu.Unlock()
	batch := f.ahead[0]
	f.ahead[0], f.ahead = nil, f.ahead[1:]
	return batch, nil
}

func (f *feed) receive() (arrow.RecordBatch, error) {
	select {
	case batch, ok := <-f.batches:
		if !ok {
			return nil, f.err
		}
		return batch, nil
	case <-f.ctx.Done():
		return nil, context.Cause(f.ctx)
	}
}

func (f *feed) close() {
	f.cancel()
	f.running.Wait()
	for len(f.batches) > 0 {
		(<-f.batches).Release()
	}
	for _, batch := range f.ahead {
		batch.Release()
	}
}
