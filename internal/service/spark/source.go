package spark

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// source is the rows to merge.
type source struct {
	columns []types.Column
	// One of these is set: a query that only DuckDB can run, or one for Spark.
	here, there string
	// pinned says that it gives the same rows each time.
	pinned bool
}

// findSource reads no rows.
func (m *merge) findSource(ctx context.Context, r *dml.Runner) (s source, err error) {
	if r.Planner.Input() != nil {
		return source{columns: r.Planner.Input().Columns, here: "FROM input()"}, nil
	}
	query := m.query
	if written, isName := strings.CutPrefix(query, "FROM "); isName {
		if s, err = m.namedSource(ctx, r, written); err != nil || s.columns != nil {
			return s, err
		}
		query = "SELECT * " + query
	} else if err := refuseShadowed(ctx, r, query); err != nil {
		return s, err
	}
	schema, err := m.Session.Describe(ctx, query)
	if err != nil {
		return s, err
	}
	empty, err := array.NewRecordReader(schema, nil)
	if err != nil {
		return s, err
	}
	defer empty.Release()
	columns, err := r.Conn.NewStream(ctx, empty).Columns()
	return source{columns: columns, there: query}, err
}

// namedSource returns no columns for a name that is left to Spark.
func (m *merge) namedSource(ctx context.Context, r *dml.Runner, written string) (source, error) {
	var found resolve.Entry
	table, _ := syntax.ParseName(r.Conn, strings.ReplaceAll(written, "`", `"`))
	if table != nil {
		found, _ = r.Lookup(ctx, table) // Spark has the last word on what is missing.
	}
	t := found.Table
	if t == nil {
		return source{}, nil
	}
	if len(table) == 1 {
		if shadows, err := m.Session.hasTemporaryView(ctx, table[0]); shadows || err != nil {
			return source{}, err
		}
	}
	s := source{columns: types.Columns(t.Schema.Fields())}
	switch {
	case t.Ident.Schema == catalog.TempSchema:
		s.here = "FROM " + syntax.Name{catalog.TempName, found.Name.Name}.SQL()
	case t.View != nil:
		if _, dialect := inspect.ViewSQL(t); dialect != inspect.Dialect {
			return source{}, nil
		}
		s.here = "FROM " + syntax.Name{catalog.Name, t.Ident.Schema, t.Ident.Name}.SQL() // Spark would read its text as its own SQL.
	case t.Head() != nil && t.SchemaAt(t.Head()).ID == t.Schema.ID: // Spark reads a snapshot in its own columns.
		s.there, s.pinned = fmt.Sprintf("SELECT * FROM %s VERSION AS OF %d", tableName(t.Ident), t.Head().SnapshotID), true
	default:
		return source{}, nil
	}
	return s, nil
}

func (s *Session) hasTemporaryView(ctx context.Context, view string) (bool, error) {
	// That schema's listing has the session's own too, and asks no catalog.
	rows, err := s.fetch(ctx, "SHOW VIEWS IN spark_catalog.global_temp")
	return slices.ContainsFunc(rows, func(row []string) bool { return row[0] != "global_temp" && strings.EqualFold(row[1], view) }), err
}

// refuseShadowed keeps Spark from reading a table of the lake by a name that, in the session, is a temporary one's.
func refuseShadowed(ctx context.Context, r *dml.Runner, query string) error {
	temporary, err := r.Txn.Tables(ctx, catalog.TempSchema)
	if len(temporary) == 0 || err != nil {
		return err
	}
	stored, err := r.Txn.Tables(ctx, r.Schema)
	syntax.ReplaceSparkWords(query, func(word string, _ bool) string {
		if quote.Match(word, temporary) >= 0 && quote.Match(word, stored) >= 0 {
			err = fault.Invalid.Errorf("in a query, Spark would take %s for the lake's table, and not the temporary one; write USING %[1]s for that, or %s.%[1]s", word, r.Schema)
		}
		return ""
	})
	return err
}
