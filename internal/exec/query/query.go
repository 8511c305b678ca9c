// Package query carries out the statements that only read the lake: queries, EXPLAIN, SHOW, DESCRIBE and COPY … TO.
package query

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Handles reports whether a statement is one for Run and Describe.
func Handles(statement any) bool {
	switch statement.(type) {
	case *syntax.Query, *syntax.ExplainScan, *syntax.ExplainSQL, *syntax.ShowSchemas, *syntax.ShowTables, *syntax.DescribeTable, *syntax.ShowCreate:
		return true
	}
	return false
}

// Run starts a statement. Once it returns, the rows no longer depend on the scope's transaction.
func Run(ctx context.Context, scope *bind.Scope, statement any) (array.RecordReader, error) {
	query, ok := statement.(*syntax.Query)
	if !ok {
		listing, err := list(ctx, scope, statement)
		if err != nil {
			return nil, err
		}
		return scope.Conn.Query(ctx, listing.SQL(), nil)
	}
	q, err := scope.Bind(ctx, query.SQL)
	if err != nil {
		return nil, err
	}
	scope.Explaining = query.Explain == "EXPLAIN"
	var steps *bind.Steps
	var exact bind.Projection
	if query.Explain != "" {
		err = q.Plan(ctx)
	} else if exact, err = arrowProjection(ctx, scope, q); err == nil {
		steps, err = q.PlanInSteps(ctx)
	}
	if err == nil {
		err = q.AllowRewrites(ctx)
	}
	if err != nil {
		return nil, q.RestoreError(err)
	}
	start := func(sql string) (array.RecordReader, error) {
		rows, err := scope.Conn.QueryBounded(ctx, exact.Over(sql), scope.Params, query.Explain == "" && q.MayBeWide())
		if err != nil {
			return nil, q.RestoreError(err)
		}
		rows.Rename(q.ColumnName)
		return rows, nil
	}
	if steps == nil {
		return start(query.Explain + " " + q.SQL)
	}
	return Chain(steps.Offset, func(seen int64) (array.RecordReader, error) {
		sql, err := steps.Next(ctx, seen)
		if sql == "" || err != nil {
			return nil, err
		}
		return start(sql)
	})
}

// Describe returns a statement's columns. It reads no data, except to find those of a PIVOT. The
// scope's parameters may all be NULL.
func Describe(ctx context.Context, scope *bind.Scope, statement any) (*arrow.Schema, error) {
	var sql string
	scope.Describing = true
	switch statement := statement.(type) {
	case *syntax.Query:
		if sql = statement.SQL; statement.Explain != "" {
			sql = "SELECT '' AS explain_key, '' AS explain_value"
		}
	case *syntax.ExplainScan:
		sql = inspect.Listing{Columns: scanColumns}.SQL()
	case *syntax.ExplainSQL:
		sql = inspect.Listing{Columns: sqlColumns}.SQL()
	default:
		listing, err := list(ctx, scope, statement)
		if err != nil {
			return nil, err
		}
		sql = inspect.Listing{Columns: listing.Columns}.SQL()
	}
	q, err := scope.Bind(ctx, sql)
	if err != nil {
		return nil, err
	}
	columns, _, err := scope.Conn.Describe(q.SQL)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	exact, err := describedProjection(ctx, scope, q, columns)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	// Binding has given DuckDB's types. Their Arrow form takes a query, unless the same ones have come up before.
	key := scope.TimeZone + strings.Join(exact, ",")
	for _, column := range columns {
		key += "\x00" + column.Type.Text
	}
	settled := len(scope.Params) == 0 && columns[0].Type.Kind != types.Unresolved
	if known, ok := scope.ArrowSchemas.Get(key); ok && settled {
		fields := known.Fields()
		for i := range fields {
			fields[i].Name = q.Restore(columns[i].Name)
		}
		return arrow.NewSchema(fields, nil), nil
	}
	rows, err := scope.Conn.Query(ctx, "FROM ("+exact.Over(q.SQL)+") LIMIT 0", scope.Params)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	fields := rows.Schema().Fields()
	rows.Release()
	names := types.Names(columns) // The subquery has renamed repeated ones.
	if len(columns) != len(fields) || columns[0].Type.Kind == types.Unresolved {
		names = make([]string, len(fields))
		for i, field := range fields {
			names[i] = field.Name
		}
		if names, err = resultNames(ctx, scope, q, names); err != nil {
			return nil, q.RestoreError(err)
		}
	}
	for i, name := range names {
		fields[i].Name = q.Restore(name)
	}
	schema := arrow.NewSchema(fields, nil)
	if settled && len(columns) == len(fields) {
		scope.ArrowSchemas.Add(key, schema, int64(256*len(columns)+8*len(key)))
	}
	return schema, nil
}

// ArrowSchema returns the Arrow types in which queries deliver these columns.
func ArrowSchema(ctx context.Context, conn *duckdb.Conn, columns []types.Column) (*arrow.Schema, error) {
	if len(columns) == 0 {
		return arrow.NewSchema(nil, nil), nil
	}
	rows, err := conn.Query(ctx, types.NoRows(columns), nil)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return rows.Schema(), nil
}
