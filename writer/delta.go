package writer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/table/delta"
)

// deltaFileBytes is small for Parquet, because changing one row rewrites its file.
const deltaFileBytes = 128 << 20

// WriteDelta stores rows durably as files of a Delta table with a definition. After an error none is there.
// They lie directly in the table's directory, as only the log says what partition a file is in.
func (w *Writer) WriteDelta(ctx context.Context, conn *duckdb.Conn, t delta.Table, d *delta.Definition, rows Rows) ([]delta.Add, error) {
	p := &plan{Rows: rows, store: t.Store, dir: t.Location, fields: d.Schema.Fields(), partition: make([]partitionKey, len(d.Partitions))}
	p.options = options{fileBytes: deltaFileBytes, rowGroupBytes: math.MaxInt64, copyOptions: []string{
		"COMPRESSION " + quote.Text(deltaCodec(d)), fmt.Sprint("FILE_SIZE_BYTES ", deltaFileBytes), "FILENAME_PATTERN 'part-{uuidv7}'",
	}}
	for i, field := range p.fields {
		expr := types.Check(narrow(quote.Name(field.Name), d.Columns.Fields[i].Type, field.Type, field.Name, 0), field)
		if place := slices.Index(d.Partitions, i); place >= 0 {
			p.partition[place] = partitionKey{field.Name, types.Portable(types.Stored(expr, field.Type), field.Type), field.Type}
		} else {
			p.columns = append(p.columns, expr+" AS "+quote.Name(field.Name))
		}
	}
	return write(ctx, w, conn, p, func(location string, f *footer.Footer, partition []iceberg.Literal) (delta.Add, error) {
		add, err := d.Describe(filepath.Base(location), partition, f)
		if misfit, ok := errors.AsType[*footer.Misfit](err); ok {
			err = fault.Invalid.Errorf("column %q: Delta Lake cannot store the value %s", misfit.Column, misfit.Value)
		}
		return add, err
	})
}

func deltaCodec(d *delta.Definition) string {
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
