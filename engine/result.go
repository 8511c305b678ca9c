package engine

import (
	"cmp"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightlake/flightlake/internal/ddl"
	"github.com/flightlake/flightlake/internal/syntax"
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
	free       func()
	result     Result
	references atomic.Int64
}

func newRows(reader array.RecordReader, free func(), result Result) *Rows {
	rows := &Rows{reader: reader, free: free, result: result}
	rows.references.Store(1)
	return rows
}

// Result returns what the statement changed, which is nothing for a query.
func (r *Rows) Result() Result { return r.result }

// Schema returns the columns.
func (r *Rows) Schema() *arrow.Schema { return r.reader.Schema() }

// Next moves to the next batch, and reports whether there is one.
func (r *Rows) Next() bool { return r.reader.Next() }

// RecordBatch returns the current batch. Retain it to keep it past the next call to Next.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.reader.RecordBatch() }

// Record is the older name of RecordBatch, which array.RecordReader still asks for.
func (r *Rows) Record() arrow.RecordBatch { return r.reader.RecordBatch() }

// Err returns the error that ended the rows early, if any did.
func (r *Rows) Err() error { return r.reader.Err() }

// Retain adds a reference.
func (r *Rows) Retain() { r.references.Add(1) }

// Release drops a reference. The last one stops the query and frees its memory.
func (r *Rows) Release() {
	if r.references.Add(-1) == 0 {
		r.reader.Release()
		r.free()
	}
}

// outcome is all that a statement which is no query reports.
type outcome struct {
	Result
	dropped []ddl.Dropped
}

func schemaOf(t arrow.DataType, names ...string) *arrow.Schema {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: t, Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

var (
	writeSchema = schemaOf(arrow.PrimitiveTypes.Int64, "rows_inserted", "rows_updated", "rows_deleted", "snapshot_id")
	dropSchema  = schemaOf(arrow.BinaryTypes.String, "table_name", "metadata_location")
	emptySchema = schemaOf(nil)
)

func resultSchema(node any) *arrow.Schema {
	switch node := node.(type) {
	case *syntax.DropTable, *syntax.DropSchema:
		return dropSchema
	case *syntax.CreateSchema, *syntax.Set, *syntax.Use, *syntax.Transaction:
		return emptySchema
	case *syntax.CreateTable:
		if node.Query == "" {
			return emptySchema
		}
	}
	return writeSchema
}

func (o outcome) rows(node any) (*Rows, error) {
	schema := resultSchema(node)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer builder.Release()
	if schema == writeSchema {
		for i, n := range []int64{o.RowsInserted, o.RowsUpdated, o.RowsDeleted, o.SnapshotID} {
			builder.Field(i).(*array.Int64Builder).AppendValues([]int64{n}, []bool{i < 3 || n != 0})
		}
	}
	for _, dropped := range o.dropped {
		builder.Field(0).(*array.StringBuilder).Append(dropped.Table)
		builder.Field(1).(*array.StringBuilder).Append(dropped.MetadataLocation)
	}
	var batches []arrow.RecordBatch
	if schema == writeSchema || o.dropped != nil {
		batches = append(batches, builder.NewRecordBatch())
		defer batches[0].Release()
	}
	reader, err := array.NewRecordReader(schema, batches)
	if err != nil {
		return nil, err
	}
	return newRows(reader, func() {}, o.Result), nil
}
