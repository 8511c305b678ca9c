// Package arrowsize estimates the size of Arrow rows, and cuts batches by it.
package arrowsize

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const offsetBytes = 4

// Batch returns the bytes of all rows of a batch.
func Batch(batch arrow.RecordBatch) int64 { return Rows(batch, 0, batch.NumRows()) }

// Rows returns the bytes of a batch's rows from one up to another. A value that several rows share,
// as in a dictionary, counts for each of them.
func Rows(batch arrow.RecordBatch, from, to int64) (size int64) {
	for _, column := range batch.Columns() {
		size += bytesOf(column, from, to)
	}
	return size
}

// Split halves a batch until each part has at most maxBytes or a single row. It hands the parts in
// order to take, which must release them, and stops at the first error.
func Split(batch arrow.RecordBatch, maxBytes int64, take func(arrow.RecordBatch) error) error {
	return split(batch, 0, batch.NumRows(), maxBytes, take)
}

func split(batch arrow.RecordBatch, from, to, maxBytes int64, take func(arrow.RecordBatch) error) error {
	if to-from <= 1 || Rows(batch, from, to) <= maxBytes {
		return take(batch.NewSlice(from, to))
	}
	middle := (from + to) / 2
	if err := split(batch, from, middle, maxBytes, take); err != nil {
		return err
	}
	return split(batch, middle, to, maxBytes, take)
}

func bytesOf(column arrow.Array, from, to int64) int64 {
	rows := to - from
	if rows <= 0 {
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
	case array.ViewLike:
		return viewBytes(column, from, to)
	case *array.ListView:
		return rows * average(column.ListValues(), column.Len())
	case *array.LargeListView:
		return rows * average(column.ListValues(), column.Len())
	case array.ListLike:
		first, _ := column.ValueOffsets(int(from))
		_, last := column.ValueOffsets(int(to - 1))
		return rows*offsetBytes + bytesOf(column.ListValues(), first, last)
	case *array.Dictionary:
		return rows * average(column.Dictionary(), column.Dictionary().Len())
	case *array.RunEndEncoded:
		return rows * average(column.Values(), column.Values().Len())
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

// average spreads the bytes of all values over a number of rows.
func average(values arrow.Array, rows int) int64 {
	return 1 + bytesOf(values, 0, int64(values.Len()))/int64(max(rows, 1))
}

func viewBytes(column array.ViewLike, from, to int64) int64 {
	size := (to - from) * int64(arrow.ViewHeaderSizeBytes)
	for row := int(from); row < int(to); row++ {
		if column.IsValid(row) {
			size += int64(column.ValueHeader(row).Len())
		}
	}
	return size
}

func fieldBytes(count int, field func(int) arrow.Array, from, to int64) (size int64) {
	for i := range count {
		size += bytesOf(field(i), from, to)
	}
	return size
}
