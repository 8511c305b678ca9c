package matview

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const (
	// maxBounded columns get a condition. Each further one costs more to plan than it is likely to prune.
	maxBounded = 6
	// maxListed values of a column are named one by one, if there are at most maxListedFrom rows to look through.
	maxListed     = 1000
	maxListedFrom = 200_000
	// maxBoundBytes keeps long texts out of a condition.
	maxBoundBytes = 200
)

// stagedRows are in a temporary table.
type stagedRows struct {
	name  string
	count int64
}

func (f *refresh) stage(ctx context.Context, query string, names bind.Names) (*stagedRows, error) {
	q, err := f.Planner.Prepare(ctx, syntax.UserSQL(query), bind.Options{Names: names})
	if err != nil {
		return nil, err
	}
	s := &stagedRows{}
	s.name, s.count, err = f.Planner.Stage(ctx, q.SQL)
	return s, err
}

// bounds returns a condition of constants on some columns, which holds if each has a value that its match among the
// staged rows' own columns has. It may hold for other values too.
func (s *stagedRows) bounds(ctx context.Context, conn *duckdb.Conn, own, columns []string) (string, error) {
	if s.count == 0 {
		return "false", nil
	}
	described, err := conn.Columns(ctx, "FROM "+s.name, nil)
	if err != nil {
		return "", err
	}
	var summaries []string
	var bounded []types.Column
	for i, name := range own {
		t := described[slices.Index(types.Names(described), name)].Type
		if len(bounded) < maxBounded && (t.Kind.IsInteger() || t.Kind.IsTimestamp() || slices.Contains(boundedKinds, t.Kind)) {
			summaries, bounded = append(summaries, s.summary(quote.Name(name), t)), append(bounded, types.Column{Name: columns[i], Type: t})
		}
	}
	if bounded == nil {
		return "true", nil
	}
	rows, err := conn.Strings(ctx, "SELECT "+strings.Join(summaries, ", ")+" FROM "+s.name, nil)
	if err != nil {
		return "", err
	}
	conditions := make([]string, len(bounded))
	for i, column := range bounded {
		var values summary
		if err := json.Unmarshal([]byte(rows[0][i].String), &values); err != nil {
			return "", err
		}
		conditions[i] = values.condition(column)
	}
	return strings.Join(conditions, " AND "), nil
}

var boundedKinds = []types.Kind{types.Boolean, types.Date, types.Decimal, types.UUID, types.Varchar}

// summary is the values of a column, as text.
type summary struct {
	// Spellable is false if some value would not come back from its text.
	Spellable, HasNull bool
	Least, Greatest    *string
	Values             []string
}

// summary returns the SQL for a summary in JSON.
func (s *stagedRows) summary(column string, t types.SQL) string {
	text, values := "CAST("+column+" AS VARCHAR)", "NULL"
	if s.count <= maxListedFrom {
		values = fmt.Sprintf("list(DISTINCT %s) FILTER (%s IS NOT NULL)[:%d]", text, column, maxListed+1)
	}
	return fmt.Sprintf("to_json({Spellable: coalesce(bool_and(strlen(%[2]s) <= %[5]d AND TRY_CAST(%[2]s AS %[3]s) IS NOT DISTINCT FROM %[1]s), true), "+
		`HasNull: count(%[1]s) < count(*), "Least": CAST(min(%[1]s) AS VARCHAR), "Greatest": CAST(max(%[1]s) AS VARCHAR), "Values": %[4]s})`, column, text, t.Text, values, maxBoundBytes)
}

func (s summary) condition(column types.Column) string {
	name, sameKind := "TRY_CAST("+quote.Name(column.Name)+" AS "+column.Type.Text+")", quote.Text(column.Type.Text)
	if column.Type.Kind.IsInteger() {
		sameKind = "'SMALLINT', 'INTEGER', 'BIGINT', " + sameKind
	}
	// Two values of different types can be equal without one being the other's cast. DuckDB folds this test away.
	return fmt.Sprintf("(typeof(%s) NOT IN (%s) OR %s)", quote.Name(column.Name), sameKind, s.holds(name, column.Type))
}

// holds returns a condition that is true of an expression with any of the values.
func (s summary) holds(name string, t types.SQL) string {
	constant := func(text string) string { return types.Cast(quote.Text(text), t) }
	switch {
	case !s.Spellable:
		return "true"
	case s.Least == nil:
		return name + " IS NULL"
	}
	condition := fmt.Sprintf("%s BETWEEN %s AND %s", name, constant(*s.Least), constant(*s.Greatest))
	if 1 < len(s.Values) && len(s.Values) <= maxListed {
		for i, value := range s.Values {
			s.Values[i] = constant(value)
		}
		condition += " AND " + name + " IN (" + strings.Join(s.Values, ", ") + ")"
	}
	if s.HasNull {
		return "(" + condition + " OR " + name + " IS NULL)"
	}
	return condition
}
