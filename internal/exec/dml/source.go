// Package dml turns each statement that changes rows into a change set. It may define or evolve the table, but
// writes no row: that is for package change.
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
	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Runner plans one attempt at one statement. Its Writer is for the caller to write the change set with.
type Runner struct {
	change.Writer
	// OnEmptySource is the session's setting: "error" (or ""), "skip" or "apply".
	OnEmptySource string
	// Defaults are the session's options.
	Defaults change.Options
	// Streaming reads the input as it arrives, even for a statement that could meet a conflict.
	Streaming bool

	// target is the table that the statement's queries know as bind.TargetName, once there is one.
	target *source.Target
}

// rowSource is the rows that a write takes in.
type rowSource struct {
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
	// values are the rows as the statement spells them, if the source is a VALUES list.
	values [][]syntax.UserSQL
}

// querySource plans a user's query, with the statement's leading WITH clause if it has one.
func (r *Runner) querySource(ctx context.Context, with syntax.With, query syntax.UserSQL, options bind.Options) (*rowSource, error) {
	options.Stream = options.Stream || r.Streaming
	q, err := r.Planner.Prepare(ctx, prefixed(with, query), options)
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
	rows := fmt.Sprintf("FROM (%s) AS source(%s)", q.SQL, quote.Names(names))
	for i, column := range columns {
		if r.Planner.Seen().Collated && column.Type.Kind == types.Varchar { // A stored value has no collation, so a key must not compare by one.
			rows = fmt.Sprintf("SELECT * REPLACE (%s AS %s) FROM (%s)", types.Uncollated(quote.Name(names[i]), iceberg.StringType{}), quote.Name(names[i]), rows)
		}
	}
	return &rowSource{query: rows, columns: columns, stored: stored, rounding: r.Planner.Input() == nil, small: q.Small(), given: q.Small() && q.YieldsOnlyGivenRows()}, nil
}

func prefixed(with syntax.With, query syntax.UserSQL) syntax.UserSQL {
	if with.CTEs == nil {
		return query
	}
	return with.SQL() + " FROM (" + query + ")"
}

// stageWith evaluates a WITH clause once, for a statement that becomes several queries.
func (r *Runner) stageWith(ctx context.Context, with syntax.With) (syntax.With, error) {
	with.CTEs = slices.Clone(with.CTEs)
	for i, cte := range with.CTEs {
		if !cte.Shared {
			continue
		}
		staged, err := r.stage(ctx, prefixed(syntax.With{Head: with.Head, CTEs: with.CTEs[:i+1]}, syntax.Sprintf("FROM %s", quote.Name(cte.Name))))
		if err != nil {
			return with, err
		}
		with.CTEs[i].SQL = syntax.Sprintf("%s AS NOT MATERIALIZED (FROM %s)", quote.Name(cte.Name), staged)
	}
	return with, nil
}

// inputSource reads the statement's stream. Unless staged, it can be read only once.
func (r *Runner) inputSource(ctx context.Context, staged bool) (_ *rowSource, err error) {
	input := r.Planner.Input()
	s := &rowSource{columns: input.Columns, stored: input.Columns, rounding: types.Exact, small: input.Small(), given: input.Small(), staged: staged}
	if staged {
		s.query, err = input.Stage(ctx)
	} else {
		s.query = input.Stream()
	}
	return s, err
}

func (s *rowSource) column(i int) string { return quote.Name(types.Numbered(i)) }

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

// aimAt makes a table the target of the statement's queries, and returns an empty change set for it.
func (r *Runner) aimAt(table *catalog.Table, kind change.Kind) change.Set {
	r.target = &source.Target{Source: source.Iceberg{Env: r.Statement, Table: table}}
	return change.Set{Table: table, Target: r.target, Kind: kind, Options: r.Defaults}
}

func (r *Runner) bind(ctx context.Context, query syntax.UserSQL) (*bind.Query, error) {
	return r.Planner.Bind(ctx, query, bind.Options{Target: r.target})
}

func (r *Runner) prepare(ctx context.Context, query syntax.UserSQL) (*plan.Plan, error) {
	return r.Planner.Prepare(ctx, query, bind.Options{Target: r.target})
}

// fetch runs generated SQL that holds a user's text or names a table, and returns its few rows.
func (r *Runner) fetch(ctx context.Context, query syntax.UserSQL) ([][]sql.NullString, error) {
	q, err := r.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return r.Conn.Strings(ctx, q.SQL, r.Params)
}

// fetcher returns fetch for queries that may read a statement's WITH clause.
func (r *Runner) fetcher(ctx context.Context, with syntax.With) keys.Fetch {
	return func(query syntax.UserSQL) ([][]sql.NullString, error) { return r.fetch(ctx, prefixed(with, query)) }
}

// stage is fetch for many rows: it keeps them in a table, and returns that table's name.
func (r *Runner) stage(ctx context.Context, query syntax.UserSQL) (string, error) {
	q, err := r.prepare(ctx, query)
	if err != nil {
		return "", err
	}
	name, _, err := r.Planner.Stage(ctx, q.SQL)
	return name, err
}
