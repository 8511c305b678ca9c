// Package writer turns rows into the data files of a table: Parquet with field ids, split by partition, sorted by
// the table's order, cut at its target size, and described with the statistics that a manifest needs. It commits nothing.
//
// A program that commits by other means calls Open, Write and Close. The engine's statements use the same Writer
// through WriteIceberg and WriteDelta, which take their rows from a query on the engine's own database.
//
// Files are made in a scratch directory. They move into a local table when all are complete, and into an object store
// as soon as each one is. A write that fails takes them out again.
package writer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/semaphore"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

// memoryPerSort is what a large sorted write needs to make progress. With less each, several of them spill so much
// that they take far longer together than in turn. It is also the default MemoryLimit.
const memoryPerSort = 1 << 30

// Config is fixed when a Writer opens. The zero value is ready to use.
type Config struct {
	// DataDir takes spills and unfinished files, and is by default the system's temporary directory.
	// Files move into a table fastest from its own file system.
	DataDir string
	// MemoryLimit is in bytes, and by default 1 GiB.
	MemoryLimit int64
	// Threads is by default one for each core.
	Threads int
}

// Writer writes to any number of tables. It is safe for concurrent use.
type Writer struct {
	scratch *localio.Scratch
	db      *duckdb.DB
	layouts *footer.Layouts
	// sorts has a turn for each large write that sorts or partitions, and threads one for each file being finished.
	sorts   *activity.Limit
	threads *semaphore.Weighted
}

// New returns a Writer that shares a database with this much memory, and that the caller must not Close.
// Threads bounds the files that it finishes at once. Layouts is told of each new file.
func New(db *duckdb.DB, scratch *localio.Scratch, memoryLimit int64, threads int, layouts *footer.Layouts) *Writer {
	return &Writer{scratch, db, layouts, activity.NewQueue(int(max(memoryLimit/memoryPerSort, 1))), semaphore.NewWeighted(int64(threads))}
}

// Open starts a Writer with a database of its own, for tables on the local disk.
func Open(config Config) (*Writer, error) {
	dir, err := localio.Resolve(cmp.Or(config.DataDir, os.TempDir()))
	if err != nil {
		return nil, err
	}
	scratch, err := localio.NewScratch(dir)
	if err != nil {
		return nil, err
	}
	memory := cmp.Or(config.MemoryLimit, memoryPerSort)
	db, err := duckdb.Open(duckdb.Config{MemoryLimit: memory, Threads: config.Threads, TempDir: scratch.Dir, AllowedDirs: []string{scratch.Dir}})
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return New(db, scratch, memory, runtime.GOMAXPROCS(0), footer.NewLayouts()), nil
}

// Close frees the writer, which must be idle.
func (w *Writer) Close() error {
	w.db.Close()
	return w.scratch.Close()
}

// Write stores rows durably in the table's data directory. After an error, none of the files is there.
//
// Columns bind by name. A missing one takes its default or NULL. An extra one, a value that does not
// fit and a NULL in a required column are errors that name the column. The caller still owns rows.
func (w *Writer) Write(ctx context.Context, metadata table.Metadata, rows array.RecordReader) ([]iceberg.DataFile, error) {
	conn, err := w.db.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stream := conn.NewStream(ctx, rows)
	columns, err := stream.Columns()
	if err != nil {
		return nil, err
	}
	target := (&catalog.Table{}).With(metadata)
	if err := catalog.CheckWritable(target); err != nil {
		return nil, err
	}
	query, err := types.Assign(stream.Query(), columns, types.Names(columns), target.Schema.Fields(), types.Exact)
	if err != nil {
		return nil, err
	}
	return w.WriteIceberg(ctx, conn, target, Rows{Query: query, Small: stream.Short()})
}
