package tabular

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
)

const arrowMagic = "ARROW1"

// sameColumns refuses to fill a column with NULL only because one file lacks it, which a merge would then store.
func sameColumns(first, other *input, firstNames, otherNames []string) error {
	for range 2 {
		for _, name := range firstNames {
			if !slices.ContainsFunc(otherNames, func(candidate string) bool { return strings.EqualFold(candidate, name) }) {
				return fault.Invalid.Errorf("%s has the column %q and %s has not; load them apart, with --evolve-schema if the table lacks it", first.name, name, other.name)
			}
		}
		first, other, firstNames, otherNames = other, first, otherNames, firstNames
	}
	return nil
}

var globEscapes = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

func (f *Files) readParquet(ctx context.Context, consume func(*Rows) error) error {
	var config duckdb.Config
	if f.options.Sandbox != nil {
		config.MemoryLimit = sandboxMemory
	}
	var paths []string
	for _, in := range f.inputs {
		path, err := filepath.Abs(in.path)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return err
		}
		config.AllowedDirs, paths = append(config.AllowedDirs, filepath.Dir(path)), append(paths, quote.Text(globEscapes.Replace(path)))
	}
	config.AllowedDirs = slices.Compact(config.AllowedDirs)
	return duckdb.With(config, func(conn *duckdb.Conn) error {
		source, err := f.parquetSource(ctx, conn, paths)
		if err != nil {
			return err
		}
		count, err := conn.Strings(ctx, "SELECT count(*) "+source, nil)
		if err != nil {
			return err
		}
		total, _ := strconv.ParseInt(count[0][0].String, 10, 64)                     // Only the progress line needs it.
		_, err = conn.Exec(ctx, "SET SESSION arrow_lossless_conversion = true", nil) // Or a UUID would become text.
		if err != nil {
			return err
		}
		schema, err := parquetSchema(ctx, conn, source)
		if err != nil {
			return err
		}
		rows, err := conn.Query(ctx, source, nil)
		if err != nil {
			return err
		}
		defer rows.Release()
		f.meter.start("loading", total)
		return f.offerColumnar(schema, func() (arrow.RecordBatch, error) {
			if !rows.Next() {
				return nil, rows.Err()
			}
			f.meter.done.Add(rows.RecordBatch().NumRows())
			return rows.RecordBatch(), nil
		}, consume)
	})
}

func parquetSchema(ctx context.Context, conn *duckdb.Conn, source string) (*arrow.Schema, error) {
	columns, err := conn.Columns(ctx, source, nil)
	if err != nil {
		return nil, err
	}
	rows, err := conn.Query(ctx, source+" LIMIT 0", nil)
	if err != nil {
		return nil, err
	}
	fields := rows.Schema().Fields()
	rows.Release()
	fields, err = restoreMaps(ctx, conn, fields, columns)
	return arrow.NewSchema(fields, nil), err
}

// parquetSource takes columns from directories named k=v, but never in place of the files' own.
func (f *Files) parquetSource(ctx context.Context, conn *duckdb.Conn, paths []string) (string, error) {
	source := func(options string, paths ...string) string {
		return "FROM read_parquet([" + strings.Join(paths, ", ") + "], union_by_name = true" + options + ")"
	}
	const plain = ", hive_partitioning = false"
	var own []string
	for i, in := range f.inputs {
		columns, err := conn.Columns(ctx, source(plain, paths[i]), nil)
		if err != nil {
			return "", fmt.Errorf("%s: %w", in.name, err)
		}
		if i == 0 {
			own = types.Names(columns)
		}
		if err := sameColumns(f.inputs[0], in, own, types.Names(columns)); err != nil {
			return "", err
		}
	}
	if f.options.Sandbox != nil { // Its directories are not the user's.
		return source(plain, paths...), nil
	}
	all, err := conn.Columns(ctx, source("", paths...), nil)
	if err != nil || len(all) == len(own) || slices.ContainsFunc(own, func(name string) bool { return strings.Contains(paths[0], "/"+name+"=") }) {
		return source(plain, paths...), nil //nolint:nilerr // The directories are then no partitions.
	}
	f.note("the directories' names give the columns %s", strings.Join(types.Names(all[len(own):]), ", "))
	return source("", paths...), nil
}

func (f *Files) readArrow(ctx context.Context, consume func(*Rows) error) error {
	f.meter.start("loading", f.totalSize())
	current, err := f.openArrow(f.inputs[0])
	if err != nil {
		return err
	}
	defer func() { current.close() }()
	schema, rest := current.schema, f.inputs[1:]
	return f.offerColumnar(schema, func() (arrow.RecordBatch, error) {
		for ctx.Err() == nil {
			if batch, err := current.read(); batch != nil || err != nil || len(rest) == 0 {
				return batch, err
			}
			next, err := f.openArrow(rest[0])
			if err != nil {
				return nil, err
			}
			current.close()
			current, rest = next, rest[1:]
			if !slices.EqualFunc(schema.Fields(), next.schema.Fields(), arrow.Field.Equal) {
				return nil, fault.Invalid.Errorf("%s has other columns or types than %s; load them apart", next.name, f.inputs[0].name)
			}
		}
		return nil, context.Cause(ctx)
	}, consume)
}

// arrowFile is in the file format, which ends in an index, or in the stream format.
type arrowFile struct {
	name   string
	schema *arrow.Schema
	source interface {
		Read() (arrow.RecordBatch, error)
	}
	close func()
}

func (f *Files) openArrow(in *input) (_ *arrowFile, err error) {
	file, err := os.Open(in.path)
	if err != nil {
		return nil, err
	}
	opened := &arrowFile{name: in.name, close: func() {
		f.meter.done.Add(in.size)
		_ = file.Close() // It was only read.
	}}
	defer func() {
		if err != nil {
			opened.close()
			err = opened.damaged(err)
		}
	}()
	defer fault.Recover(&err)
	magic := make([]byte, len(arrowMagic))
	if _, err := file.ReadAt(magic, 0); err == nil && string(magic) == arrowMagic {
		reader, err := ipc.NewFileReader(file)
		if err != nil {
			return nil, err
		}
		opened.source, opened.schema = reader, reader.Schema()
		return opened, nil
	}
	reader, err := ipc.NewReader(file)
	if err != nil {
		return nil, err
	}
	opened.source, opened.schema = reader, reader.Schema()
	return opened, nil
}

func (a *arrowFile) damaged(err error) error {
	return fault.Invalid.Errorf("%s is no Arrow file, or is damaged or cut short: %s", a.name, err.Error())
}

// read returns a batch that lasts until the next, or nil at the end.
func (a *arrowFile) read() (batch arrow.RecordBatch, err error) {
	defer func() {
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
			err = nil
		} else if err != nil {
			err = a.damaged(err)
		}
	}()
	defer fault.Recover(&err)
	return a.source.Read()
}

// inSlices cuts borrowed batches into owned ones that are small enough to send. They get the schema, which may have more metadata.
func inSlices(schema *arrow.Schema, borrow func() (arrow.RecordBatch, error)) func() (arrow.RecordBatch, error) {
	const sliceBytes = 4 << 20
	var whole arrow.RecordBatch
	var sent, step int64
	return func() (_ arrow.RecordBatch, err error) {
		for whole == nil || sent == whole.NumRows() {
			if whole, err = borrow(); whole == nil || err != nil {
				return nil, err
			}
			sent, step = 0, max(whole.NumRows()/(util.TotalRecordSize(whole)/sliceBytes+1), 1)
		}
		start := sent
		sent = min(sent+step, whole.NumRows())
		slice := whole.NewSlice(start, sent)
		defer slice.Release()
		return array.NewRecordBatch(schema, slice.Columns(), slice.NumRows()), nil
	}
}
