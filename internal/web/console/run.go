package console

import (
	"context"
	"errors"
	"strings"
	"unicode/utf16"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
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

func ask(in call, sql string, args ...any) (result, error) {
	rows, err := in.session.Query(in.Context(), sql, args...)
	if err != nil {
		return result{}, err
	}
	defer rows.Release()
	return readResult(rows)
}

// outcome is that of a script: its last statement's result, or its first error.
type outcome struct {
	Result *result `json:"result,omitempty"`
	// Query is the last statement, if it can be run again for a download.
	Query string   `json:"query,omitempty"`
	Done  int      `json:"done"`
	Error *failure `json:"error,omitempty"`
	Stats *query   `json:"stats,omitempty"`

	// RolledBack says that the script began a transaction, which its error has undone.
	RolledBack bool `json:"rolledBack"`

	Schema        string `json:"schema"`
	InTransaction bool   `json:"inTransaction"`
}

type failure struct {
	Message string `json:"message"`
	// Start and End count UTF-16 units, as a browser does. They are equal if the place is not known.
	Start int `json:"start"`
	End   int `json:"end"`
}

func (c *console) run(in call) (any, error) {
	if err := c.Accepting(); err != nil && !in.session.HasUncommittedWrites() {
		return nil, err
	}
	var out outcome
	newest := func() (id int64) {
		for _, q := range in.session.Queries() {
			if q.SessionID == in.session.ID() && q.ID > id {
				id, out.Stats = q.ID, new(describeQuery(q, in.session))
			}
		}
		return id
	}
	before := newest()
	statements, err := in.session.Parse(in.Context(), in.SQL)
	// One that fails lies after those before it.
	from, failed := 0, in.SQL
	if err == nil {
		_, err = in.session.RunScript(in.Context(), statements, func(i int, statement *engine.Statement) error {
			if at := strings.Index(in.SQL[from:], statement.SQL()); at >= 0 {
				from, failed = from+at, statement.SQL()
			}
			if err := out.run(in.Context(), statement, i == len(statements)-1); err != nil {
				return err
			}
			from = min(from+len(failed), len(in.SQL))
			out.Done++
			return nil
		})
	}
	if undone, ok := errors.AsType[*engine.RolledBackError](err); ok {
		out.RolledBack, err = true, undone.Cause
	}
	if newest() == before {
		out.Stats = nil
	}
	if err != nil {
		out.Error = locate(in.Context(), err, in.SQL, from, failed)
	}
	out.Schema, out.InTransaction = in.session.CurrentSchema(), in.session.InTransaction()
	return out, nil
}

func (o *outcome) run(ctx context.Context, statement *engine.Statement, last bool) error {
	if !last {
		_, err := statement.Exec(ctx, nil)
		return err
	}
	rows, err := statement.Query(ctx, nil)
	if err != nil {
		return err
	}
	defer rows.Release()
	shown, err := readResult(rows)
	if err == nil {
		o.Result = &shown
		if statement.IsQuery() {
			o.Query = statement.SQL()
		}
	}
	return err
}

func locate(ctx context.Context, cause error, script string, from int, statement string) *failure {
	f := &failure{Message: cause.Error()}
	units := func(offset int) int { return len(utf16.Encode([]rune(script[:min(from+offset, len(script))]))) }
	if len(statement) > 1<<20 || !errors.Is(cause, engine.ErrInvalid) && !errors.Is(cause, engine.ErrNotFound) {
		return f
	}
	_ = duckdb.With(duckdb.Config{Threads: 1}, func(parser *duckdb.Conn) error { // The message still stands.
		if at, message, found := syntax.Locate(ctx, parser, statement, f.Message); found {
			f = &failure{message, units(at.Start), units(at.End)}
		}
		return nil
	})
	return f
}

func interrupt(in call) (any, error) {
	in.session.Interrupt()
	return nil, nil
}
