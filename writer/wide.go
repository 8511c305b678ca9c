package writer

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// The table that holds wide rows while they are written, and the columns that it adds to theirs.
const (
	wideTable    = `"` + types.Hidden + `wide"`
	widthColumn  = `"` + types.Hidden + `width"`
	numberColumn = `"` + types.Hidden + `number"`

	// fixedValueBytes is what DuckDB needs for a value, not counting its text.
	fixedValueBytes = 16
)

// copyInParts sorts or partitions wide rows, and returns what copy does.
//
// DuckDB's sort hands on 2,048 rows at a time, which may be more than all memory. So the rows are
// staged, and only their keys are sorted. That order is cut into parts the size of a row group, each
// part is written on its own, and the files of the parts are joined up to the target size.
func (p *plan) copyInParts(ctx context.Context, conn *duckdb.Conn, dir string) (files [][]sql.NullString, err error) {
	measured := fmt.Sprintf("SELECT *, %s AS %s, row_number() OVER () AS %s FROM (%s)", duckdb.RowWidth, widthColumn, numberColumn, p.Query)
	rows, err := conn.Stage(ctx, wideTable, measured, p.Params)
	if err != nil {
		return nil, err
	}
	parts, err := p.cutIntoParts(ctx, conn)
	if err != nil {
		return nil, err
	}
	last := map[string][]sql.NullString{} // The newest file of each partition.
	for i, part := range parts {
		var written [][]sql.NullString
		err := conn.WithoutMask(wideTable, numberColumn, part.KeepMaskBytes(rows+1), func(query string) (err error) {
			written, err = p.copyRows(ctx, conn, query, filepath.Join(dir, strconv.Itoa(i)))
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, file := range written {
			partition := fmt.Sprintf("%#v", file[2:])
			joined, err := p.join(last[partition], file)
			if err != nil {
				return nil, err
			}
			if !joined {
				files, last[partition] = append(files, file), file
			}
		}
	}
	return files, conn.Unstage(ctx, wideTable)
}

// cutIntoParts returns the numbers of the staged rows in each part.
func (p *plan) cutIntoParts(ctx context.Context, conn *duckdb.Conn) (parts []*dv.RoaringPositionBitmap, err error) {
	var order []string
	for _, key := range p.partition {
		order = append(order, key.sql)
	}
	order = slices.Concat(order, p.order, []string{numberColumn})
	rows, err := conn.Query(ctx, fmt.Sprintf("SELECT %s, %s FROM %s ORDER BY %s", numberColumn, widthColumn, wideTable, strings.Join(order, ", ")), nil)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	fixedBytes := int64(fixedValueBytes * len(types.Leaves(p.fields)))
	var room int64
	for rows.Next() {
		widths := rows.RecordBatch().Column(1).(*array.Int64)
		for i, number := range rows.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			if room <= 0 {
				parts, room = append(parts, dv.NewRoaringPositionBitmap()), conn.RowGroupBytes()
			}
			parts[len(parts)-1].Set(uint64(number))
			room -= fixedBytes + widths.Value(i)
		}
	}
	return parts, rows.Err()
}

// join moves a file's rows to the end of an earlier one, if there is one and it has room for them.
func (p *plan) join(to, file []sql.NullString) (joined bool, err error) {
	if to == nil {
		return false, nil
	}
	earlier, path := to[0].String, file[0].String
	var size int64
	for _, name := range []string{earlier, path} {
		info, err := os.Stat(name)
		if err != nil {
			return false, err
		}
		size += info.Size()
	}
	if size > p.fileBytes {
		return false, nil
	}
	if err := footer.Append(earlier, path); err != nil {
		return false, err
	}
	to[1] = sql.NullString{} // Its number of rows is no longer what DuckDB said.
	return true, os.Remove(path)
}
