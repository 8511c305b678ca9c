package bind

import (
	"context"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// HugeIntTypes returns, for each of the query's columns, the type that stands in for a HUGEINT in it.
//
// A column's type is fixed before its first row, and no number in Arrow's 128 bits has all 39 digits
// of a HUGEINT. Nearly every HUGEINT is a sum, which must be a number and is far smaller. So it is
// text only in a column whose own expression is plainly a huge integer.
func (q *Query) HugeIntTypes(ctx context.Context, columns []types.Column) ([]string, error) {
	standIns := slices.Repeat([]string{types.HugeIntAsNumber}, len(columns))
	if !slices.ContainsFunc(columns, func(c types.Column) bool { return strings.Contains(c.Type.Text, "HUGEINT") }) {
		return standIns, nil
	}
	texts := []string{q.Expanded}
	for _, view := range q.Views {
		texts = append(texts, view.SQL)
	}
	if asked, err := syntax.AsksForHugeInts(q.binding.Conn, strings.Join(texts, "\n")); !asked || err != nil {
		return standIns, err
	}
	origins := q.origins(ctx)
	for i := range columns {
		if origins.Huge(i, len(columns)) {
			standIns[i] = "VARCHAR"
		}
	}
	return standIns, ctx.Err()
}

// origins traces the query's columns, through its views too. What cannot be traced is unknown, and stays a number.
func (q *Query) origins(ctx context.Context) syntax.Origins {
	origins, err := syntax.TraceOrigins(ctx, q.binding.Conn, q.Expanded, func(name syntax.Name) syntax.Origins {
		if len(q.Views) == 0 {
			return syntax.UnknownOrigins
		}
		entry, err := q.binding.Lookup(ctx, name)
		if err != nil || entry.Table == nil {
			return syntax.UnknownOrigins
		}
		for _, view := range q.Views {
			if view.Name == entry.Table.Ident {
				return view.query.origins(ctx).Select(view.columns)
			}
		}
		return syntax.UnknownOrigins
	})
	if err != nil {
		return syntax.UnknownOrigins
	}
	return origins
}

// StoredColumns returns the query's columns with the types that a table or a Parquet file needs to hold their values exactly.
// A HUGEINT is always stored as a number, since text would sort and compare differently ever after.
func (q *Query) StoredColumns(columns []types.Column) (_ []types.Column, err error) {
	stored := slices.Clone(columns)
	for i, column := range columns {
		if text := types.WithStandIns(column.Type, types.StandIns{HugeInt: types.HugeIntAsNumber, Variant: "VARIANT"}); text != column.Type.Text {
			if stored[i].Type, err = q.binding.Conn.ParseType(text); err != nil {
				return nil, err
			}
		}
	}
	return stored, nil
}
