package console

import (
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/render"
)

// resultLimits bound what the page gets of a result. A download has all of it.
type resultLimits struct {
	rows, bytes int
	// counting is how long the rows that are left out are still read, to count them.
	counting time.Duration
}

var (
	statementLimits = resultLimits{rows: 100_000, bytes: 32 << 20, counting: time.Second}
	ownQueryLimits  = resultLimits{rows: 1000, bytes: 8 << 20}
)

const (
	// A value is cut at maxCellBytes, or at minCellBytes in the rest of the row that has used up the result's bytes.
	minCellBytes, maxCellBytes = 1 << 10, 4 << 20
	// cellOverhead is counted for each value, so that many empty ones also reach the limit.
	cellOverhead = 8
)

type column struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Numeric bool   `json:"numeric"`
	// Cut lists the rows in which the value is cut short.
	Cut []int `json:"cut,omitempty"`
}

type result struct {
	Columns []column `json:"columns"`
	// Rows have nil for NULL.
	Rows [][]*string `json:"rows"`
	More bool        `json:"more"`
	// Total counts the rows that were left out too. Unless Counted, there may be more still.
	Total   int64 `json:"total"`
	Counted bool  `json:"counted"`

	bytes int
}

func readResult(rows array.RecordReader) (result, error) { return statementLimits.read(rows) }

func (limits resultLimits) read(rows array.RecordReader) (result, error) {
	r := result{Columns: []column{}, Rows: [][]*string{}}
	for _, field := range rows.Schema().Fields() {
		r.Columns = append(r.Columns, column{Name: field.Name, Type: render.TypeName(field.Type), Numeric: render.IsNumber(field.Type)})
	}
	var full time.Time
	for rows.Next() {
		batch := rows.RecordBatch()
		r.Total += batch.NumRows()
		for row := 0; row < int(batch.NumRows()) && !r.More; row++ {
			if len(r.Rows) < limits.rows && r.bytes < limits.bytes {
				r.addRow(batch, row, limits.bytes)
			} else {
				r.More, full = true, time.Now()
			}
		}
		if r.More && time.Since(full) >= limits.counting {
			return r, nil
		}
	}
	r.Counted = true
	return r, rows.Err()
}

func (r *result) addRow(batch arrow.RecordBatch, row, maxBytes int) {
	cells, texts := make([]*string, batch.NumCols()), make([]string, batch.NumCols())
	for i, values := range batch.Columns() {
		r.bytes += cellOverhead
		if render.IsNull(values, row) {
			continue
		}
		texts[i] = render.Text(values, row)
		limit := maxCellBytes
		if r.bytes > maxBytes {
			limit = minCellBytes
		}
		if len(texts[i]) > limit {
			texts[i] = strings.ToValidUTF8(texts[i][:limit], "") + "…"
			r.Columns[i].Cut = append(r.Columns[i].Cut, len(r.Rows))
		}
		cells[i] = &texts[i]
		r.bytes += len(texts[i])
	}
	r.Rows = append(r.Rows, cells)
}

// ask runs one of the page's own queries, which stays out of the list of statements.
func ask(in call, sql string, args ...any) (result, error) {
	return ownQueryLimits.ask(in, sql, args...)
}

func (limits resultLimits) ask(in call, sql string, args ...any) (result, error) {
	rows, err := in.session.Query(activity.WithWatch(in.Context(), activity.Watch{Background: true}), sql, args...)
	if err != nil {
		return result{}, err
	}
	defer rows.Release()
	return limits.read(rows)
}
