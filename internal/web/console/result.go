package console

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/render"
)

// The page gets only the start of a result. A download has all of it.
const maxRows, maxResultBytes, maxCellBytes = 1000, 8 << 20, 64 << 10

type column struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Numeric bool   `json:"numeric"`
}

type result struct {
	Columns []column `json:"columns"`
	// Rows have nil for NULL.
	Rows [][]*string `json:"rows"`
	More bool        `json:"more"`
}

func readResult(rows array.RecordReader) (result, error) {
	r, size := result{Columns: []column{}, Rows: [][]*string{}}, 0
	for _, field := range rows.Schema().Fields() {
		r.Columns = append(r.Columns, column{field.Name, render.TypeName(field.Type), render.IsNumber(field.Type)})
	}
	for rows.Next() {
		batch := rows.RecordBatch()
		for row := range int(batch.NumRows()) {
			if r.More = len(r.Rows) == maxRows || size > maxResultBytes; r.More {
				return r, nil
			}
			cells := make([]*string, batch.NumCols())
			for i, values := range batch.Columns() {
				if !render.IsNull(values, row) {
					text := render.Text(values, row)
					if len(text) > maxCellBytes {
						text = strings.ToValidUTF8(text[:maxCellBytes], "") + "…"
					}
					cells[i], size = &text, size+len(text)
				}
			}
			r.Rows = append(r.Rows, cells)
		}
	}
	return r, rows.Err()
}

// ask runs one of the page's own queries, which stays out of the list of statements.
func ask(in call, sql string, args ...any) (result, error) {
	rows, err := in.session.Query(activity.WithWatch(in.Context(), activity.Watch{Background: true}), sql, args...)
	if err != nil {
		return result{}, err
	}
	defer rows.Release()
	return readResult(rows)
}
