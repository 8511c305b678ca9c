// Package dml carries out the statements that change rows. Each becomes the SQL of a change set.
package dml

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Runner carries out one attempt at one statement.
type Runner struct {
	change.Writer
	// OnEmptySource is the session's setting: "error" (or ""), "skip" or "apply".
	OnEmptySource string
	// Appends and Commit are set if the statement is a transaction of its own, which it may then commit with others.
	Appends *change.Appends
	Commit  func() error
}

// source is the rows that a write takes in.
type source struct {
	// query is planned, and names its columns by types.Numbered.
	query   string
	columns []types.Column
	// stored are the columns as a new table takes them.
	stored   []types.Column
	rounding types.Rounding
	small    bool
	// given says that the rows came with the statement, and are few.
	given bool
	// staged says that the query reads only a staged table, and so may run again.
	staged bool
}

// querySource plans a user's query, with the statement's leading WITH clause if it has one.
func (r *Runner) querySource(ctx context.Context, with syntax.With, query string) (*source, error) {
	q, err := r.Prepare(ctx, prefixed(with, query))
	if err != nil {
		return nil, err
	}
	columns, err := r.Conn.Columns(ctx, q.SQL, r.Params)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(columns))
	for i := range columns {
		names[i], columns[i].Name = types.Numbered(i), q.Restore(columns[i].Name)
	}
	stored, err := q.StoredColumns(columns)
	if err != nil {
		return nil, err
	}
	query = fmt.Sprintf("FROM (%s) AS source(%s)", q.SQL, quote.Names(names))
	for i, column := range columns {
		if r.Collated && column.Type.Kind == types.Varchar { // A stored value has no collation, so a key must not compare by one.
			query = fmt.Sprintf("SELECT * REPLACE (decode(encode(%s)) AS %[1]s) FROM (%s)", quote.Name(names[i]), query)
		}
	}
	small := q.Small()
	return &source{query: query, columns: columns, stored: stored, rounding: r.Input == nil, small: small, given: small && q.YieldsOnlyGivenRows()}, nil
}

func prefixed(with syntax.With, query string) string {
	if with.CTEs == nil {
		return query
	}
	return with.String() + " FROM (" + query + ")"
}

// stageWith evaluates a WITH clause once, for a statement that becomes several queries.
func (r *Runner) stageWith(ctx context.Context, with syntax.With) (syntax.With, error) {
	with.CTEs = slices.Clone(with.CTEs)
	for i, cte := range with.CTEs {
		if !cte.Shared {
			continue
		}
		staged, err := r.stage(ctx, prefixed(syntax.With{Head: with.Head, CTEs: with.CTEs[:i+1]}, "FROM "+quote.Name(cte.Name)))
		if err != nil {
			return with, err
		}
		with.CTEs[i].SQL = quote.Name(cte.Name) + " AS NOT MATERIALIZED (FROM " + staged + ")"
	}
	return with, nil
}

// inputSource reads the statement's stream. Unless staged, it can be read only once.
func (r *Runner) inputSource(ctx context.Context, staged bool) (_ *source, err error) {
	s := &source{columns: r.Input.Columns, stored: r.Input.Columns, rounding: types.Exact, small: r.Input.Small(), given: r.Input.Small(), staged: staged}
	if staged {
		s.query, err = r.Input.Stage(ctx)
	} else {
		s.query = r.Input.Stream()
	}
	return s, err
}

func (s *source) column(i int) string { return quote.Name(types.Numbered(i)) }

// rowsFor returns a query for the source's rows as the table's columns. Names says which column
// each of the source's goes to. The others take their defaults.
func (s *source) rowsFor(table *catalog.Table, names []string) (string, error) {
	rows, err := types.Assign(s.query, s.columns, names, table.Schema.Fields(), s.rounding)
	return rows, about(table, err)
}

// findFields resolves a list of distinct column names.
func findFields(table *catalog.Table, names []string) ([]iceberg.NestedField, error) {
	fields, err := types.FindFields(table.Schema.Fields(), names)
	return fields, about(table, err)
}

// about says in an error which table it concerns.
func about(table *catalog.Table, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", table.Ident, err)
}

// fetch runs generated SQL that holds a user's text or names a table, and returns its few rows.
func (r *Runner) fetch(ctx context.Context, query string) ([][]sql.NullString, error) {
	q, err := r.Prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return r.Conn.Strings(ctx, q.SQL, r.Params)
}

// stage is fetch for many rows: it keeps them in a table, and returns that table's name.
func (r *Runner) stage(ctx context.Context, query string) (string, error) {
	q, err := r.Prepare(ctx, query)
	if err != nil {
		return "", err
	}
	name, _, err := r.Stage(ctx, q.SQL)
	return name, err
}
