// Package datafile has DuckDB write the rows of a query as a table's data files: split by
// partition, sorted, cut at the target size, and described for a manifest.
//
// Files are made in a scratch directory and move into the table only when all are complete, so a
// write that fails or is killed leaves nothing among the table's files.
package datafile

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// memoryPerSort is what a large sorted write needs to get on. With less each, several of them
// spill so much that they take far longer together than in turn.
const memoryPerSort = 1 << 30

// Writer is shared by the writes of one DuckDB database.
type Writer struct {
	scratch string
	layouts *footer.Layouts
	sorts   *activity.Limit
	threads *semaphore.Weighted
}

// NewWriter returns a writer that works under scratch, for a database with this much memory. Threads
// bounds the files that it finishes at once.
func NewWriter(scratch string, memoryLimit int64, threads int, layouts *footer.Layouts) *Writer {
	return &Writer{
		scratch, layouts, activity.NewQueue(int(max(memoryLimit/memoryPerSort, 1))),
		semaphore.NewWeighted(int64(threads)),
	}
}

// Scratch returns the directory in which files are made.
func (w *Writer) Scratch() string { return w.scratch }

// AwaitMemory waits for the turn of a large write that sorts or partitions.
func (w *Writer) AwaitMemory(ctx context.Context) (release func(), err error) {
	return w.sorts.Take(ctx)
}

// Request is one write.
type Request struct {
	Table *catalog.Table
	// Query yields the table's columns and the Extra ones, by name and with their types.
	Query  string
	Params duckdb.Params
	// Extra are metadata columns to store.
	Extra []iceberg.NestedField
	// Sample, unless empty, is a query for one row whose partition all rows are known to share. They are then written as they come.
	Sample string
	// Unsorted ignores the table's sort order.
	Unsorted bool
	// Small says that the rows are known to be few, so the write need not queue for memory.
	Small bool
}

// Write stores the files durably in the table's data directory. After an error none is there.
func (w *Writer) Write(ctx context.Context, conn *duckdb.Conn, request Request) ([]iceberg.DataFile, error) {
	p, err := newPlan(request)
	if err != nil {
		return nil, err
	}
	if !request.Small && p.sorts() {
		release, err := w.AwaitMemory(ctx)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	dir, err := os.MkdirTemp(w.scratch, "write-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	written, err := p.copy(ctx, conn, dir)
	if err != nil || len(written) == 0 {
		return nil, err
	}
	files, paths := make([]iceberg.DataFile, len(written)), make([]string, len(written))
	if err := parallel.Each(ctx, written, func(i int, row []sql.NullString) (err error) {
		if err := w.threads.Acquire(ctx, 1); err != nil {
			return err
		}
		defer w.threads.Release(1)
		paths[i] = row[0].String
		files[i], err = w.finish(p, paths[i], row[1:])
		return err
	}); err != nil {
		return nil, err
	}
	if err := request.Table.Store.Import(ctx, paths, catalog.DataLocation(request.Table)); err != nil {
		catalog.Discard(request.Table.Store, files)
		return nil, err
	}
	return files, nil
}

// finish adds checksums to a file that DuckDB wrote, and describes it under the location that it will have.
func (w *Writer) finish(p *plan, path string, partitionTexts []sql.NullString) (iceberg.DataFile, error) {
	if err := retype(path, p.schema, p.codec); err != nil {
		return nil, err
	}
	volatile := p.Table.Store.Disk.Volatile // A temporary table's files do not last, and go without a word.
	readFooter := footer.Seal
	if volatile {
		readFooter = footer.Read
	}
	f, err := readFooter(path)
	if err != nil {
		return nil, err
	}
	metrics, err := f.Metrics(p.schema, nil, p.modes)
	if err != nil {
		return nil, err
	}
	partition := map[int]any{}
	for i, field := range p.spec.Fields() {
		if partition[field.FieldID] = nil; partitionTexts[i].Valid {
			value, err := types.ParsePortable(partitionTexts[i].String, p.partitionTypes[i])
			if err != nil {
				return nil, fault.Invalid.Errorf("partition %s: %w", field.Name, err)
			}
			partition[field.FieldID] = value.Any()
		}
	}
	location := catalog.DataLocation(p.Table) + "/" + filepath.Base(path)
	builder, err := Describe(p.spec, location, partition, f, metrics)
	if err != nil {
		return nil, err
	}
	if p.order != nil {
		builder.SortOrderID(p.Table.Metadata.DefaultSortOrder())
	}
	if !volatile {
		w.layouts.Add(location, f)
	}
	return builder.Build(), nil
}

// Describe starts a manifest's entry for a Parquet file.
func Describe(spec iceberg.PartitionSpec, location string, partition map[int]any, f *footer.Footer, metrics footer.Metrics) (*iceberg.DataFileBuilder, error) {
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, location, iceberg.ParquetFile, partition, nil, nil, f.Rows(), f.Bytes)
	if err != nil {
		return nil, err
	}
	return builder.SplitOffsets(f.SplitOffsets()).ColumnSizes(metrics.Sizes).ValueCounts(metrics.Values).
		NullValueCounts(metrics.Nulls).NaNValueCounts(metrics.NaNs).LowerBoundValues(metrics.Lower).UpperBoundValues(metrics.Upper), nil
}
