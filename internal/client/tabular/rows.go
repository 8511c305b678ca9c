package tabular

import (
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// Rows are those of all the files, as an array.RecordReader that lasts for one call of a consumer.
type Rows struct {
	schema *arrow.Schema
	// next returns a batch that the Rows then own, or nil at the end.
	next  func() (arrow.RecordBatch, error)
	meter *Meter
	batch arrow.RecordBatch
	err   atomic.Pointer[error]
}

func (f *Files) offer(schema *arrow.Schema, next func() (arrow.RecordBatch, error), consume func(*Rows) error) error {
	rows := &Rows{schema: schema, next: next, meter: f.meter}
	defer rows.drop()
	return consume(rows)
}

func (r *Rows) drop() {
	if r.batch != nil {
		r.batch.Release()
		r.batch = nil
	}
}

// Next moves to the next batch, and reports whether there is one.
func (r *Rows) Next() bool {
	r.drop()
	if r.err.Load() != nil {
		return false
	}
	batch, err := r.next()
	if err != nil || batch == nil {
		r.err.Store(&err)
		r.meter.finish()
		return false
	}
	r.batch = batch
	r.meter.rows.Add(batch.NumRows())
	return true
}

// Err returns the error that ended the rows early.
func (r *Rows) Err() error {
	if err := r.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Count returns the number of rows so far.
func (r *Rows) Count() int64 { return r.meter.rows.Load() }

// Schema returns the columns.
func (r *Rows) Schema() *arrow.Schema { return r.schema }

// RecordBatch returns the current batch.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.batch }

// Record is the older name of RecordBatch.
func (r *Rows) Record() arrow.RecordBatch { return r.batch }

// Retain does nothing.
func (r *Rows) Retain() {}

// Release does nothing.
func (r *Rows) Release() {}
