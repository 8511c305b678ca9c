package deltawrite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/table/delta"
)

// fileBytes is small for Parquet, because changing one row rewrites its file.
const fileBytes = 128 << 20

// store writes rows that have the table's columns, and adds the files to the change. They lie
// directly in the table's directory, as only the log says what partition a file is in.
func (w *write) store(ctx context.Context, rows string, small bool) error {
	d := w.change.Definition
	if !small && len(d.Partitions) > 0 {
		release, err := w.files.AwaitMemory(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	dir, err := os.MkdirTemp(w.files.Scratch(), "write-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	written, err := w.planner.Conn.Varchars(ctx, copySQL(d, rows, dir, w.planner.Conn.RowGroupBytes()), w.planner.Params)
	if err != nil || len(written) == 0 {
		return err
	}
	adds, paths := make([]delta.Add, len(written)), make([]string, len(written))
	if err := parallel.Each(ctx, written, func(i int, row []sql.NullString) (err error) {
		paths[i] = row[0].String
		adds[i], err = describe(d, paths[i], row[1:])
		return err
	}); err != nil {
		return err
	}
	w.change.Add = adds
	return w.table.Store.Import(ctx, paths, w.table.Location)
}

// copySQL returns a query that writes the files into dir, and yields each one's path and partition.
func copySQL(d *delta.Definition, rows, dir string, rowGroupBytes int64) string {
	options := []string{"FORMAT parquet", "COMPRESSION " + quote.Text(codec(d)), fmt.Sprint("FILE_SIZE_BYTES ", fileBytes), "FILENAME_PATTERN 'part-{uuidv7}'", "RETURN_STATS"}
	options = append(options, fmt.Sprint("ROW_GROUP_SIZE_BYTES ", rowGroupBytes))
	var items []string
	for i, field := range d.Schema.Fields() {
		expr := types.Check(narrow(quote.Name(field.Name), d.Columns.Fields[i].Type, field.Type, field.Name, 0), field)
		if slices.Contains(d.Partitions, i) {
			items = append(items, types.Portable(types.Stored(expr, field.Type), field.Type)+" AS "+quote.Name(partitionKey(i)))
		} else {
			items = append(items, expr+" AS "+quote.Name(field.Name))
		}
	}
	results, keys := []string{"filename"}, []string{}
	for _, i := range d.Partitions {
		results, keys = append(results, "partition_keys["+quote.Text(partitionKey(i))+"]"), append(keys, partitionKey(i))
	}
	if len(keys) > 0 {
		options = append(options, "PARTITION_BY ("+quote.Names(keys)+")", "WRITE_PARTITION_COLUMNS false", "HIVE_FILE_PATTERN false")
	}
	return fmt.Sprintf(`WITH "$$files" AS (COPY (SELECT %s FROM (%s)) TO %s (%s)) SELECT %s FROM "$$files" WHERE count > 0 ORDER BY filename`,
		strings.Join(items, ", "), rows, quote.Text(dir), strings.Join(options, ", "), strings.Join(results, ", "))
}

func partitionKey(column int) string { return fmt.Sprint(types.Hidden, "partition", column) }

func codec(d *delta.Definition) string {
	switch name := strings.ToLower(d.Metadata.Configuration["delta.parquet.compression.codec"]); name {
	case "uncompressed", "snappy", "gzip", "lz4_raw":
		return name
	case "none":
		return "uncompressed"
	}
	return "zstd"
}

var narrowTypes = map[string]string{delta.Byte: "TINYINT", delta.Short: "SMALLINT"}

// narrow gives bytes and shorts, which are INTEGER until now, the types that their files must have.
func narrow(expr string, t delta.Type, wide iceberg.Type, path string, depth int) string {
	if name := narrowTypes[t.Name]; name != "" {
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN coalesce(TRY_CAST(%[1]s AS %s), error(%s || %[1]s || %[4]s)) END",
			expr, name, quote.Text(fmt.Sprintf("column %q: the value ", path)), quote.Text(" does not fit "+name))
	}
	if t.Find(func(f delta.Field) bool { return narrowTypes[f.Type.Name] != "" }) == "" {
		return expr
	}
	parts := types.Children(wide)
	rebuilt, _ := types.Rebuild(expr, wide, depth, func(i int, input string) (string, error) {
		if _, isStruct := wide.(*iceberg.StructType); isStruct {
			input = types.Extract(input, parts[i].Name)
		}
		return narrow(input, t.Fields[i].Type, parts[i].Type, path+"."+parts[i].Name, depth+1), nil
	})
	return rebuilt
}

func describe(d *delta.Definition, path string, texts []sql.NullString) (_ delta.Add, err error) {
	partition := make([]iceberg.Literal, len(texts))
	for i, text := range texts {
		if !text.Valid {
			continue
		}
		column := d.Schema.Field(d.Partitions[i])
		if partition[i], err = types.ParsePortable(text.String, column.Type); err != nil {
			return delta.Add{}, fmt.Errorf("partition column %q: %w", column.Name, err)
		}
	}
	f, err := footer.Seal(path)
	if err != nil {
		return delta.Add{}, err
	}
	add, err := d.Describe(filepath.Base(path), partition, f)
	if misfit, ok := errors.AsType[*footer.Misfit](err); ok {
		err = fault.Invalid.Errorf("column %q: Delta Lake cannot store the value %s", misfit.Column, misfit.Value)
	}
	return add, err
}
