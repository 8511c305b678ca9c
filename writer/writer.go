// Package writer turns Arrow rows into the data files of an Iceberg table: Parquet with field ids,
// split by partition, sorted by the table's order, cut at its target size, and described with the
// statistics that a manifest needs. It commits nothing.
//
// It is the writer that flightlake's own statements use, for programs that commit by other means.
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

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage/localio"
	"github.com/flightlake/flightlake/internal/table/datafile"
)

// defaultMemoryLimit is enough to sort any number of rows, spilling what does not fit.
const defaultMemoryLimit = 1 << 30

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

// Writer writes to any number of tables on the local disk. It is safe for concurrent use.
type Writer struct {
	scratch *localio.Scratch
	db      *duckdb.DB
	files   *datafile.Writer
}

// Open starts a writer.
func Open(config Config) (*Writer, error) {
	dir, err := localio.Resolve(cmp.Or(config.DataDir, os.TempDir()))
	if err != nil {
		return nil, err
	}
	scratch, err := localio.NewScratch(dir)
	if err != nil {
		return nil, err
	}
	memory := cmp.Or(config.MemoryLimit, defaultMemoryLimit)
	db, err := duckdb.Open(duckdb.Config{MemoryLimit: memory, Threads: config.Threads, TempDir: scratch.Dir, AllowedDirs: []string{scratch.Dir}})
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return &Writer{scratch, db, datafile.NewWriter(scratch.Dir, memory, runtime.GOMAXPROCS(0), footer.NewLayouts())}, nil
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
	return w.files.Write(ctx, conn, datafile.Request{Table: target, Query: query, Small: stream.Short()})
}
