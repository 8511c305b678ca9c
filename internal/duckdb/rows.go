package duckdb

// #include "api.h"
import "C"

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"

	"github.com/flightlake/flightlake/internal/base/arrowsize"
	"github.com/flightlake/flightlake/internal/base/types"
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
	memory         reservation

	// A padded query has the schema with its filler column, and what is left of the batch last fetched.
	paddedSchema *arrow.Schema
	padded       arrow.RecordBatch
	position     int
}

// Query starts a statement. The connection is busy until the Rows are released.
func (conn *Conn) Query(ctx context.Context, sql string, params Params) (*Rows, error) {
	rows := &Rows{conn: conn, ctx: ctx, stopInterrupts: conn.interruptOn(ctx), memory: reservation{db: conn.db}}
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

// QueryBounded is Query for a result that goes to a client. If its rows may be wide it must be a SELECT,
// and is then cut into batches of a few megabytes at most, or a single row. That takes about 100 ns a row.
func (conn *Conn) QueryBounded(ctx context.Context, query string, params Params, mayBeWide bool) (*Rows, error) {
	if size := conn.db.budget.resultBufferBytes(); size < maxResultBufferBytes {
		if err := conn.execAll(ctx, fmt.Sprintf("SET SESSION max_streaming_buffer_size = '%dB'", size)); err != nil {
			return nil, err
		}
	}
	if !mayBeWide {
		return conn.Query(ctx, query, params)
	}
	names, variable, err := conn.resultColumns(ctx, query, params)
	if err != nil {
		return nil, err
	}
	if !variable {
		return conn.Query(ctx, query, params)
	}
	rows, err := conn.Query(ctx, conn.newPadding().around(query), params)
	if err != nil {
		return nil, err
	}
	rows.paddedSchema = rows.schema
	rows.schema = arrow.NewSchema(rows.schema.Fields()[:rows.schema.NumFields()-1], nil)
	if len(names) == rows.schema.NumFields() { // A subquery renames columns that share a name.
		rows.Rename(func(i int, _ string) string { return names[i] })
	}
	return rows, nil
}

// resultColumns returns the names of a query's columns, and whether any has no fixed width.
func (conn *Conn) resultColumns(ctx context.Context, query string, params Params) (names []string, variable bool, err error) {
	columns, _, err := conn.Describe(query)
	if err == nil && columns[0].Type.Kind != types.Unresolved {
		return types.Names(columns), slices.ContainsFunc(columns, func(c types.Column) bool { return HasVariableWidth(c.Type.Kind) }), nil
	}
	// The columns depend on the parameters' values, so only starting the query tells them.
	rows, err := conn.Query(ctx, query, params)
	if err != nil {
		return nil, false, err
	}
	defer rows.Release()
	for _, field := range rows.schema.Fields() {
		_, fixed := field.Type.(arrow.FixedWidthDataType)
		names = append(names, field.Name)
		variable = variable || !fixed
	}
	return names, variable, nil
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
	if r.paddedSchema == nil {
		r.batch = r.fetch(r.schema)
		return r.batch != nil
	}
	for r.batch == nil {
		if r.padded == nil {
			r.padded = r.fetch(r.paddedSchema)
		}
		if r.padded == nil {
			return false
		}
		r.batch = r.nextRun()
	}
	return true
}

// fetch returns DuckDB's next batch, or nil at the end.
func (r *Rows) fetch(schema *arrow.Schema) (batch arrow.RecordBatch) {
	if r.result == nil {
		return nil
	}
	c := newCalls()
	c.fail(r.ctx.Err())
	var exported cdata.CArrowArray
	if c.err == nil && c.check(C.duckdb_v2_arrow_result_fetch_array(r.result, unsafe.Pointer(&exported), c.slot())) &&
		exported != (cdata.CArrowArray{}) {
		batch, c.err = cdata.ImportCRecordBatchWithSchema(&exported, schema)
	}
	r.err = r.conn.cause(r.ctx, c.done())
	if batch == nil {
		r.finish()
		return nil
	}
	// Batches like it are in DuckDB's buffer, with each thread, here, and on their way to the client.
	size, budget := arrowsize.Batch(batch), &r.conn.db.budget
	r.memory.growTo(min(16*size, budget.resultBufferBytes()) + (budget.threads+2)*size)
	return batch
}

// nextRun returns the real rows of the padded batch up to its next fillers, or nil if it has no more.
func (r *Rows) nextRun() arrow.RecordBatch {
	columns := r.padded.Columns()
	last := len(columns) - 1
	marks := arrow.Int8Traits.CastToBytes(columns[last].(*array.Int8).Int8Values())
	skipped := bytes.IndexByte(marks[r.position:], 0)
	if skipped < 0 {
		r.dropPadded()
		return nil
	}
	from := r.position + skipped
	r.position = len(marks)
	if length := bytes.IndexByte(marks[from:], 1); length >= 0 {
		r.position = from + length
	}
	whole := array.NewRecordBatch(r.schema, columns[:last], r.padded.NumRows())
	if r.position-from == len(marks) {
		return whole
	}
	defer whole.Release()
	return whole.NewSlice(int64(from), int64(r.position))
}

func (r *Rows) dropPadded() {
	if r.padded != nil {
		r.padded.Release()
		r.padded, r.position = nil, 0
	}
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
		r.dropPadded()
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
	r.memory.release()
	if r.stopInterrupts != nil {
		r.stopInterrupts()
		r.stopInterrupts = nil
	}
}
