package bind

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// hugeIntTypes returns, for each of the query's columns, the type that stands in for a HUGEINT in it.
//
// A column's type is fixed before its first row, and no number in Arrow's 128 bits has all 39 digits
// of a HUGEINT. Nearly every HUGEINT is a sum, which must be a number and is far smaller. So it is
// text only in a column whose own expression is plainly a huge integer.
func (q *Query) hugeIntTypes(ctx context.Context, columns []types.Column) ([]string, error) {
	standIns := slices.Repeat([]string{types.HugeIntAsNumber}, len(columns))
	if !slices.ContainsFunc(columns, func(c types.Column) bool { return strings.Contains(c.Type.Text, "HUGEINT") }) {
		return standIns, nil
	}
	texts := []string{q.Expanded}
	for _, view := range q.views {
		texts = append(texts, view.sql)
	}
	if asked, err := syntax.AsksForHugeInts(q.scope.Conn, strings.Join(texts, "\n")); !asked || err != nil {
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
	origins, err := syntax.TraceOrigins(ctx, q.scope.Conn, q.Expanded, func(name syntax.Name) syntax.Origins {
		if len(q.views) == 0 {
			return syntax.UnknownOrigins
		}
		source, err := q.scope.Source(ctx, name)
		if err != nil || source.Table == nil {
			return syntax.UnknownOrigins
		}
		for _, view := range q.views {
			if view.name == source.Table.Ident {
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
			if stored[i].Type, err = q.scope.Conn.ParseType(text); err != nil {
				return nil, err
			}
		}
	}
	return stored, nil
}

// Projection is a select list over the Numbered columns of a query. Nil leaves the query as it is.
type Projection []string

// Over returns the SQL that applies the projection to a query.
func (p Projection) Over(sql string) string {
	if p == nil {
		return sql
	}
	names := make([]string, len(p))
	for i := range p {
		names[i] = types.Numbered(i)
	}
	return fmt.Sprintf("SELECT %s FROM (%s\n) AS result(%s)", strings.Join(p, ", "), sql, quote.Names(names))
}

// ForArrow returns the projection under which each value of the query's columns reaches Arrow exactly, or raises an error.
func (q *Query) ForArrow(ctx context.Context, columns []types.Column) (Projection, error) {
	hugeInts, err := q.hugeIntTypes(ctx, columns)
	if err != nil {
		return nil, err
	}
	items, needed := make(Projection, len(columns)), false
	for i, column := range columns {
		name := quote.Name(types.Numbered(i))
		item := name
		if text := types.WithStandIns(column.Type, types.StandIns{HugeInt: hugeInts[i], Variant: "JSON"}); text != column.Type.Text {
			item = types.Cast(item, types.SQL{Text: text})
		}
		if condition := types.Overflows(name, column.Type, hugeInts[i] == types.HugeIntAsNumber); condition != "" {
			item = types.RefuseOverflow(item, condition, q.Restore(column.Name))
		}
		needed = needed || item != name
		items[i] = item + " AS " + quote.Name(column.Name)
	}
	if !needed {
		return nil, nil
	}
	return items, nil
}
