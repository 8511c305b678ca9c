// Package regroup copies a Parquet file into smaller row groups, a few values at a time.
//
// DuckDB reads 2,048 rows of a group at once, and whole pages, so it cannot read a large group of wide
// rows in little memory. The copy has the same columns and rows in the same order, but no statistics.
package regroup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Copy writes the rows of a local file to another, in row groups of about groupBytes.
func Copy(ctx context.Context, path, copyPath string, groupBytes int64) (err error) {
	defer fault.Recover(&err)
	reading := parquet.NewReaderProperties(nil)
	reading.BufferedStreamEnabled, reading.PageStreamingEnabled = true, true
	reading.MaxCompressedPageSize, reading.MaxUncompressedPageSize = math.MaxInt32, math.MaxInt32
	reader, err := file.OpenParquetFile(path, false, file.WithReadProps(reading))
	if err != nil {
		return err
	}
	defer reader.Close()
	out, err := os.Create(copyPath)
	if err != nil {
		return err
	}
	defer out.Close()
	// A batch size of one lets a page end after any row.
	writing := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy),
		parquet.WithDictionaryDefault(false), parquet.WithStats(false), parquet.WithBatchSize(1))
	writer := file.NewParquetWriter(out, reader.MetaData().Schema.Root(),
		file.WithWriterProps(writing), file.WithWriteMetadata(reader.MetaData().KeyValueMetadata()))
	for i := 0; i < reader.NumRowGroups() && err == nil; i++ {
		err = splitGroup(ctx, reader.RowGroup(i), writer, groupBytes)
	}
	return errors.Join(err, writer.Close())
}

func splitGroup(ctx context.Context, from *file.RowGroupReader, into *file.Writer, groupBytes int64) error {
	columns := make([]copyRows, from.NumColumns())
	for i := range columns {
		reader, err := from.Column(i)
		if err != nil {
			return err
		}
		defer reader.Close()
		if columns[i], err = newCopier(reader); err != nil {
			return err
		}
	}
	rowBytes := from.ByteSize()/max(from.NumRows(), 1) + 1
	rowsPerGroup := max(groupBytes/rowBytes, 1)
	for left := from.NumRows(); left > 0; left -= rowsPerGroup {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := writeGroup(into, columns, min(left, rowsPerGroup)); err != nil {
			return err
		}
	}
	return nil
}

func writeGroup(into *file.Writer, columns []copyRows, rows int64) error {
	group, err := into.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for _, copyColumn := range columns {
		writer, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := errors.Join(copyColumn(writer, rows), writer.Close()); err != nil {
			return err
		}
	}
	return group.Close()
}

// copyRows writes the next rows of one column.
type copyRows func(to file.ColumnChunkWriter, rows int64) error

func newCopier(reader file.ColumnChunkReader) (copyRows, error) {
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.Int32ColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.Int64ColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.Int96ColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.Float32ColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.Float64ColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.ByteArrayColumnChunkReader:
		return copier(r.ReadBatch), nil
	case *file.FixedLenByteArrayColumnChunkReader:
		return copier(r.ReadBatch), nil
	}
	return nil, fmt.Errorf("cannot copy a Parquet column of type %s", reader.Type())
}

// copier goes entry by entry, because a row of a list has any number of them. Only the next entry's
// repetition level of 0 shows that a row has ended, so one entry is always read ahead.
func copier[T any](read func(size int64, values []T, definitions, repetitions []int16) (int64, int, error)) copyRows {
	var (
		value                  [1]T
		definition, repetition [1]int16
		entries                int64 // Read ahead: 0 or 1.
		present                int   // 0 if the entry is NULL.
	)
	return func(to file.ColumnChunkWriter, rows int64) (err error) {
		var values []T
		var definitions, repetitions []int16
		for {
			if entries == 0 {
				clear(value[:]) // Else a decoder may write over the bytes of the one before.
				if entries, present, err = read(1, value[:], definition[:], repetition[:]); err != nil {
					return err
				}
			}
			startsRow := repetition[0] == 0
			if entries == 0 || startsRow && rows == 0 {
				break
			}
			if startsRow {
				rows--
			}
			values = append(values, value[:present]...)
			definitions = append(definitions, definition[0])
			repetitions = append(repetitions, repetition[0])
			entries = 0
		}
		if rows > 0 {
			return fmt.Errorf("the column %s has fewer rows than its row group", to.Descr().Path())
		}
		_, err = to.(interface {
			WriteBatch(values []T, definitions, repetitions []int16) (int64, error)
		}).WriteBatch(values, definitions, repetitions)
		return err
	}
}
