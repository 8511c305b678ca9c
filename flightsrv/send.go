package flightsrv

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightlake/flightlake/internal/fault"
)

// maxBatchBytes is well within the 4 MiB that a gRPC client accepts by default.
const maxBatchBytes = 2 << 20

// send streams rows, which it releases. The channel has no buffer, so a slow client slows the query.
func send(ctx context.Context, rows array.RecordReader) (*arrow.Schema, <-chan flight.StreamChunk, error) {
	// Some clients notice an error only if it comes before the schema.
	more := rows.Next()
	if err := rows.Err(); err != nil {
		rows.Release()
		return nil, nil, err
	}
	schema, chunks := rows.Schema(), make(chan flight.StreamChunk)
	// arrow-go drains the channel before the call returns, which makes the call this goroutine's owner.
	go func() {
		defer close(chunks)
		defer rows.Release()
		err := func() (err error) {
			defer fault.Recover(&err)
			for ; more && ctx.Err() == nil; more = rows.Next() {
				split(rows.RecordBatch(), 0, rows.RecordBatch().NumRows(), chunks)
			}
			return cmp.Or(rows.Err(), ctx.Err())
		}()
		if err != nil {
			chunks <- flight.StreamChunk{Err: err}
		}
	}()
	return schema, chunks, nil
}

// split sends some rows of a batch, halving them until each part is small enough or a single row.
func split(batch arrow.RecordBatch, from, to int64, chunks chan<- flight.StreamChunk) {
	var size int64
	for _, column := range batch.Columns() {
		size += bytesOf(column, from, to)
	}
	if middle := (from + to) / 2; size > maxBatchBytes && middle > from {
		split(batch, from, middle, chunks)
		split(batch, middle, to, chunks)
		return
	}
	chunks <- flight.StreamChunk{Data: batch.NewSlice(from, to)}
}

// bytesOf estimates what some rows of a column take on the wire.
func bytesOf(column arrow.Array, from, to int64) int64 {
	const offsetBytes = 4
	rows := to - from
	if rows == 0 {
		return 0
	}
	switch column := column.(type) {
	case array.BinaryLike:
		start := func(row int64) int64 {
			if row == int64(column.Len()) {
				return column.ValueOffset64(0) + int64(len(column.ValueBytes()))
			}
			return column.ValueOffset64(int(row))
		}
		return rows*offsetBytes + start(to) - start(from)
	case array.ListLike:
		first, _ := column.ValueOffsets(int(from))
		_, last := column.ValueOffsets(int(to - 1))
		return rows*offsetBytes + bytesOf(column.ListValues(), first, last)
	case array.ExtensionArray:
		return bytesOf(column.Storage(), from, to)
	case *array.SparseUnion:
		return fieldBytes(column.NumFields(), column.Field, from, to)
	case *array.Struct:
		return fieldBytes(column.NumField(), column.Field, from, to)
	}
	if fixed, ok := column.DataType().(arrow.FixedWidthDataType); ok {
		return rows * int64(fixed.BitWidth()) / 8
	}
	return rows
}

func fieldBytes(count int, field func(int) arrow.Array, from, to int64) (size int64) {
	for i := range count {
		size += bytesOf(field(i), from, to)
	}
	return size
}
