// Package query carries out the statements that only read the lake: queries, EXPLAIN, SHOW, DESCRIBE and COPY … TO.
package query

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Run starts a query. Once it returns, the rows no longer depend on the planner's transaction.
func Run(ctx context.Context, planner *plan.Planner, query *syntax.Query) (array.RecordReader, error) {
	q, err := planner.Bind(ctx, query.SQL, bind.Options{})
	if err != nil {
		return nil, err
	}
	return run(ctx, planner, q, query.Explain)
}

// run plans and starts a bound query. Explain is as in syntax.Query.
func run(ctx context.Context, planner *plan.Planner, q *bind.Query, explain string) (_ array.RecordReader, err error) {
	var exact projection
	purpose := plan.ForStatement
	switch explain {
	case "EXPLAIN":
		purpose = plan.ForExplain
	case "":
		purpose = plan.ForClient
		if exact, err = arrowProjection(ctx, planner, q); err != nil {
			return nil, q.RestoreError(err)
		}
	}
	planned, err := planner.Plan(ctx, q, purpose)
	if err == nil {
		err = planned.AllowRewrites(ctx)
	}
	if err != nil {
		return nil, q.RestoreError(err)
	}
	start := func(sql string) (array.RecordReader, error) {
		rows, err := planner.Conn.QueryBounded(ctx, exact.over(sql), planner.Params, explain == "" && q.MayBeWide())
		if err != nil {
			return nil, q.RestoreError(err)
		}
		rows.Rename(planned.ColumnName)
		return rows, nil
	}
	if planned.Steps == nil {
		planner.Conn.SkipBegin()
		return start(explain + " " + planned.SQL)
	}
	return Chain(planned.Steps.Offset, func(seen int64) (array.RecordReader, error) {
		sql, err := planned.Steps.Next(ctx, seen)
		if sql == "" || err != nil {
			return nil, err
		}
		return start(sql)
	})
}

// Describe returns a query's columns. It reads no data, except to find those of a PIVOT. The
// statement's parameters may all be NULL.
func Describe(ctx context.Context, planner *plan.Planner, query *syntax.Query) (*arrow.Schema, error) {
	sql := query.SQL
	if query.Explain != "" {
		sql = "SELECT '' AS explain_key, '' AS explain_value"
	}
	q, err := planner.Bind(ctx, sql, bind.Options{})
	if err != nil {
		return nil, err
	}
	if q.Lookup != nil && q.Lookup.Columns != nil {
		return ArrowSchema(ctx, planner, q.Lookup.Columns)
	}
	columns, _, err := planner.Conn.Describe(q.SQL)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	exact, err := describedProjection(ctx, planner, q, columns)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	// Binding has given DuckDB's types. Their Arrow form takes a query, unless the same ones have come up before.
	key := schemaKey(planner, exact, columns)
	settled := len(planner.Params) == 0 && columns[0].Type.Kind != types.Unresolved
	if known, ok := planner.ArrowSchemas.Get(key); ok && settled {
		return renamed(known, func(i int) string { return q.Restore(columns[i].Name) }), nil
	}
	rows, err := planner.Conn.Query(ctx, "FROM ("+exact.over(q.SQL)+") LIMIT 0", planner.Params)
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
		if names, err = resultNames(ctx, planner, q, names); err != nil {
			return nil, q.RestoreError(err)
		}
	}
	for i, name := range names {
		fields[i].Name = q.Restore(name)
	}
	schema := arrow.NewSchema(fields, nil)
	if settled && len(columns) == len(fields) {
		keepSchema(planner, key, schema)
	}
	return schema, nil
}
