package engine

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/query"
	"github.com/flightlake/flightlake/internal/plan/inspect"
)

// Result is what a statement changed. It counts rows as the user means them, not rows rewritten.
type Result struct {
	RowsInserted, RowsUpdated, RowsDeleted int64
	// SnapshotID is that of the last snapshot made, or zero if none was.
	SnapshotID int64
}

// RowsAffected returns the sum of the counts.
func (r Result) RowsAffected() int64 { return r.RowsInserted + r.RowsUpdated + r.RowsDeleted }

func resultOf(r change.Result) Result { return Result{r.Inserted, r.Updated, r.Deleted, r.SnapshotID} }

func (r *Result) add(next Result) {
	r.RowsInserted += next.RowsInserted
	r.RowsUpdated += next.RowsUpdated
	r.RowsDeleted += next.RowsDeleted
	r.SnapshotID = cmp.Or(next.SnapshotID, r.SnapshotID)
}

// Rows is a statement's result, as an array.RecordReader. Batches are produced only as fast as they
// are read. Check Err when Next returns false, and Release the rows when done.
type Rows struct {
	reader     array.RecordReader
	call       *call  // Nil unless a query is running.
	resume     func() // Not nil while the query waits for its reader.
	done       <-chan struct{}
	err        error
	result     Result
	references atomic.Int64
}

func newRows(reader array.RecordReader, running *call, result Result) *Rows {
	rows := &Rows{reader: reader, call: running, result: result}
	rows.references.Store(1)
	if running != nil {
		rows.done = running.ctx.Done()
		rows.resume = activity.AwaitClient(running.ctx)
	}
	return rows
}

// Done is closed once a query is over. If it was cancelled, it holds its memory until the next call to Next or Release.
func (r *Rows) Done() <-chan struct{} { return r.done }

// Result returns what the statement changed, which is nothing for a query.
func (r *Rows) Result() Result { return r.result }

// Schema returns the columns.
func (r *Rows) Schema() *arrow.Schema { return r.reader.Schema() }

// Next moves to the next batch, and reports whether there is one.
func (r *Rows) Next() bool {
	r.stopWaiting()
	if !r.reader.Next() {
		r.finish(r.reader.Err())
		return false
	}
	if r.call != nil {
		r.call.query.Update(func(stats *QueryStats) { stats.RowsReturned += r.reader.RecordBatch().NumRows() })
		r.resume = activity.AwaitClient(r.call.ctx)
	}
	return true
}

func (r *Rows) stopWaiting() {
	if r.resume != nil {
		r.resume()
		r.resume = nil
	}
}

func (r *Rows) finish(err error) {
	r.stopWaiting()
	if r.call != nil {
		r.err, r.call = r.call.end(err), nil
	}
}

// RecordBatch returns the current batch. Retain it to keep it past the next call to Next.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.reader.RecordBatch() }

// Record is the older name of RecordBatch, which array.RecordReader still asks for.
func (r *Rows) Record() arrow.RecordBatch { return r.reader.RecordBatch() }

// Err returns the error that ended the rows early, if any did.
func (r *Rows) Err() error { return r.err }

// Retain adds a reference.
func (r *Rows) Retain() { r.references.Add(1) }

// Release drops a reference. The last one stops the query and frees its memory.
func (r *Rows) Release() {
	if r.references.Add(-1) == 0 {
		r.reader.Release()
		if r.call != nil {
			r.finish(r.call.ctx.Err())
		}
	}
}

// outcome is all that a statement which is no query reports.
type outcome struct {
	Result
	// listed are the rows of a statement whose result is not the counts.
	listed [][]any
	// dryRun says that whatever the statement has put into its transaction is to be undone.
	dryRun bool
	// returned is the result of a RETURNING clause.
	returned *query.Collected
	// passed is what Spark gave for a statement of its own.
	passed array.RecordReader
}

// rows returns the outcome as a result with the columns of its statement's handler.
func (o outcome) rows(columns []types.Column) (*Rows, error) {
	if o.passed != nil {
		return newRows(o.passed, nil, o.Result), nil
	}
	if o.returned != nil {
		reader, err := o.returned.Reader()
		if err != nil {
			return nil, err
		}
		return newRows(reader, nil, o.Result), nil
	}
	listing := inspect.Listing{Columns: columns, Rows: o.listed}
	if slices.Equal(types.Names(columns), types.Names(countColumns)) {
		listing.Rows = [][]any{{o.RowsInserted, o.RowsUpdated, o.RowsDeleted, inspect.OrNull(o.SnapshotID)}}
	}
	reader, err := listing.Reader()
	if err != nil {
		return nil, err
	}
	return newRows(reader, nil, o.Result), nil
}
