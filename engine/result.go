package engine

import (
	"cmp"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/service/dataflow"
	"github.com/flightlake/flightlake/internal/service/pgsync"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Result is what a statement changed. It counts rows as the user means them, not rows rewritten.
type Result struct {
	RowsInserted, RowsUpdated, RowsDeleted int64
	// SnapshotID is that of the last snapshot made, or zero if none was.
	SnapshotID int64
}

// RowsAffected returns the sum of the counts.
func (r Result) RowsAffected() int64 { return r.RowsInserted + r.RowsUpdated + r.RowsDeleted }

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
	if rows.references.Store(1); running != nil {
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
	// passed is what Spark gave for a statement of its own.
	passed array.RecordReader
}

var countColumns = inspect.Numbers("rows_inserted", "rows_updated", "rows_deleted", "snapshot_id")

// listing returns the result of a statement that is no query.
func (o outcome) listing(node any) (listing inspect.Listing, err error) {
	listing.Rows = o.listed
	switch node := node.(type) {
	case *syntax.DropTable, *syntax.DropSchema:
		listing.Columns = inspect.Texts(ddl.DroppedColumns...)
	case *syntax.Procedure:
		switch {
		case dataflow.Handles(node):
			listing.Columns = dataflow.Report
		case pgsync.Handles(node):
			listing.Columns, err = pgsync.Report(node)
		default:
			listing.Columns, err = maintain.Report(node)
		}
	case *syntax.Export:
		if listing.Columns = inspect.Numbers("rows_written"); node.Delta != nil {
			listing.Columns = deltaColumns
		}
	case *syntax.Insert, *syntax.Merge, *syntax.Apply, *syntax.CreateTable:
		if create, ok := node.(*syntax.CreateTable); !ok || create.Query != "" {
			listing = inspect.Listing{Columns: countColumns, Rows: [][]any{{o.RowsInserted, o.RowsUpdated, o.RowsDeleted, inspect.OrNull(o.SnapshotID)}}}
		}
	}
	return listing, err
}

func resultSchema(node any) (*arrow.Schema, error) {
	listing, err := outcome{}.listing(node)
	return listing.Schema(), err
}

func (o outcome) rows(node any) (*Rows, error) {
	if o.passed != nil {
		return newRows(o.passed, nil, o.Result), nil
	}
	listing, err := o.listing(node)
	if err != nil {
		return nil, err
	}
	reader, err := listing.Reader()
	if err != nil {
		return nil, err
	}
	return newRows(reader, nil, o.Result), nil
}
