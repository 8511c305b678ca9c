package duckdb

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/arrowsize"
	"github.com/flightlake/flightlake/internal/base/fault"
)

// A stream is short if it ends before it passes either bound.
const (
	shortStreamRows  = 1 << 17
	shortStreamBytes = 32 << 20
)

// maxChunkBytes bounds the rows that DuckDB gets at once. It copies them whole into a row group or a table.
const maxChunkBytes = 4 << 20

// feed reads batches on a goroutine of its own. Receiving then overlaps DuckDB's work, and no
// reader runs inside a callback from C, where one built on iter.Pull would kill the process.
type feed struct {
	// start begins reading, and reports whether the stream is short.
	start func() bool

	conn    *Conn
	memory  reservation
	ctx     context.Context
	cancel  context.CancelFunc
	reader  array.RecordReader
	batches chan arrow.RecordBatch
	err     error // Set before batches is closed.
	running sync.WaitGroup

	mu    sync.Mutex
	ahead []arrow.RecordBatch
}

func newFeed(ctx context.Context, conn *Conn, reader array.RecordReader) *feed {
	ctx, cancel := context.WithCancel(ctx)
	f := &feed{conn: conn, memory: reservation{db: conn.db}, ctx: ctx, cancel: cancel, reader: reader, batches: make(chan arrow.RecordBatch, 1)}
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
		bytes += arrowsize.Batch(batch)
	}
	return false
}

func (f *feed) pump() error {
	schema := f.reader.Schema()
	var total int64
	for f.ctx.Err() == nil && f.reader.Next() {
		batch := f.reader.RecordBatch()
		if err := Validate(batch, schema); err != nil {
			return err
		}
		if batch.NumRows() == 0 {
			continue
		}
		size := arrowsize.Batch(batch)
		total += size
		// Beside what was read ahead there is a batch that DuckDB works on, and one that arrives.
		f.memory.growTo(min(total, shortStreamBytes+2*size))
		f.conn.NoteRows(batch.NumRows(), size)
		if err := f.sendInChunks(batch); err != nil {
			return err
		}
	}
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	// Without this, a broken upload would look like a short one.
	return f.reader.Err()
}

// sendInChunks cuts a batch if DuckDB's own cuts, which go by rows, would leave too large a chunk.
func (f *feed) sendInChunks(batch arrow.RecordBatch) error {
	for from := int64(0); from < batch.NumRows(); from += chunkRows {
		if arrowsize.Rows(batch, from, min(from+chunkRows, batch.NumRows())) > maxChunkBytes {
			return arrowsize.Split(batch, maxChunkBytes, f.send)
		}
	}
	batch.Retain()
	return f.send(batch)
}

// send passes a batch on, or else releases it.
func (f *feed) send(batch arrow.RecordBatch) error {
	select {
	case f.batches <- batch:
		return nil
	case <-f.ctx.Done():
		batch.Release()
		return context.Cause(f.ctx)
	}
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
	if len(f.batches) == 0 {
		defer activity.AwaitClient(f.ctx)()
	}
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
	f.memory.release()
}
