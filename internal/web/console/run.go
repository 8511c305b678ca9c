package console

import (
	"context"
	"errors"
	"strings"
	"unicode/utf16"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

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
	ctx, measured := measure(in)
	statements, err := in.session.Parse(in.Context(), in.SQL)
	// One that fails lies after those before it.
	from, failed := 0, in.SQL
	if err == nil {
		_, err = in.session.RunScript(ctx, statements, func(i int, statement *engine.Statement) error {
			if at := strings.Index(in.SQL[from:], statement.SQL()); at >= 0 {
				from, failed = from+at, statement.SQL()
			}
			if err := out.run(ctx, statement, i == len(statements)-1); err != nil {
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
	out.Stats = measured()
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
