package duckdb

// #include "api.h"
import "C"

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/cdata"
)

// batchRows is about a megabyte of typical rows, small enough to stay in the processor's cache.
const batchRows = 8192

// Rows is a running query, as an array.RecordReader. DuckDB produces batches only as fast as they
// are taken. A retained batch stays valid after the Rows, and even the DB, are gone.
type Rows struct {
	conn           *Conn
	ctx            context.Context
	stopInterrupts func()
	result         C.arrow_result_h
	schema         *arrow.Schema
	batch          arrow.RecordBatch
	err            error
	references     atomic.Int64
}

// Query starts a statement. The connection is busy until the Rows are released.
func (conn *Conn) Query(ctx context.Context, sql string, params Params) (*Rows, error) {
	rows := &Rows{conn: conn, ctx: ctx, stopInterrupts: conn.interruptOn(ctx)}
	rows.references.Store(1)
	c := newCalls()
	conn.execute(ctx, c, sql, params, func(statement C.statement_h, names *C.str, values *C.value_h, count C.uint64_t) {
		var result C.arrow_result_h
		var schema cdata.CArrowSchema
		c.check(C.duckdb_v2_statement_execute_arrow(conn.handle, statement, names, values, count, batchRows, &result, c.slot()))
		rows.result = result
		if c.check(C.duckdb_v2_arrow_result_get_schema(result, unsafe.Pointer(&schema), c.slot())) {
			rows.schema, c.err = cdata.ImportCArrowSchema(&schema)
		}
	})
	if err := conn.cause(ctx, c.done()); err != nil {
		rows.Release()
		return nil, err
	}
	return rows, nil
}

// Schema returns the columns.
func (r *Rows) Schema() *arrow.Schema { return r.schema }

// Rename replaces the columns' names.
func (r *Rows) Rename(rename func(i int, name string) string) {
	fields := r.schema.Fields()
	for i := range fields {
		fields[i].Name = rename(i, fields[i].Name)
	}
	r.schema = arrow.NewSchema(fields, nil)
}

// Next fetches a batch. When it returns false, see Err.
func (r *Rows) Next() bool {
	r.dropBatch()
	if r.result == nil {
		return false
	}
	c := newCalls()
	c.fail(r.ctx.Err())
	var array cdata.CArrowArray
	if c.err == nil && c.check(C.duckdb_v2_arrow_result_fetch_array(r.result, unsafe.Pointer(&array), c.slot())) &&
		array != (cdata.CArrowArray{}) {
		r.batch, c.err = cdata.ImportCRecordBatchWithSchema(&array, r.schema)
	}
	r.err = r.conn.cause(r.ctx, c.done())
	if r.batch == nil {
		r.finish()
	}
	return r.batch != nil
}

// RecordBatch returns the current batch, which is valid until the next call to Next.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.batch }

// Record is the older name of RecordBatch, which array.RecordReader still asks for.
func (r *Rows) Record() arrow.RecordBatch { return r.batch }

// Err returns the error that ended the rows.
func (r *Rows) Err() error { return r.err }

// Retain adds a reference.
func (r *Rows) Retain() { r.references.Add(1) }

// Release drops a reference. The last one stops the query.
func (r *Rows) Release() {
	if r.references.Add(-1) == 0 {
		r.dropBatch()
		r.finish()
	}
}

func (r *Rows) dropBatch() {
	if r.batch != nil {
		r.batch.Release()
		r.batch = nil
	}
}

func (r *Rows) finish() {
	result := r.result
	C.duckdb_v2_arrow_result_destroy(&result)
	r.result = nil
	if r.stopInterrupts != nil {
		r.stopInterrupts()
		r.stopInterrupts = nil
	}
}
