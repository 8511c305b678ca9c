package matview

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/changefeed"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// slice is those rows of a view whose keys have some values. A nil slice is all of them.
type slice struct {
	values *stagedRows
	keys   []string
	// bounds is a condition of constants that all those rows meet. DuckDB pushes it into the view's query, and so it prunes.
	bounds string
}

// newSlice returns the one for the rows of a planned query, which has the view's columns at some places. It is nil if
// there are none.
func (f *refresh) newSlice(ctx context.Context, query string, places []int) (*slice, error) {
	columns, fields := make([]types.Column, len(places)), make([]iceberg.NestedField, len(places))
	for i, place := range places {
		columns[i], fields[i] = f.columns[place], f.view.Table.Schema.Field(place)
	}
	converted, err := asStored(query, columns, fields)
	if err != nil {
		return nil, err
	}
	s := &slice{keys: types.FieldNames(fields), values: &stagedRows{}}
	if s.values.name, s.values.count, err = f.Planner.Stage(ctx, "SELECT DISTINCT * FROM ("+converted+")"); err != nil || s.values.count == 0 {
		return nil, err
	}
	s.bounds, err = s.values.bounds(ctx, f.Conn, s.keys, s.keys)
	return s, err
}

// of returns a query for the slice of some rows that have the view's columns.
func (s *slice) of(rows string) string {
	if s == nil {
		return "FROM " + rows
	}
	same := make([]string, len(s.keys))
	for i, key := range s.keys {
		same[i] = mergerule.SameKey("r."+quote.Name(key), "k."+quote.Name(key), true)
	}
	return fmt.Sprintf("FROM (FROM %s WHERE %s) AS r SEMI JOIN %s AS k ON %s", rows, s.bounds, s.values.name, strings.Join(same, " AND "))
}

func (f *refresh) newTarget() *source.Target {
	return &source.Target{Source: source.Iceberg{Env: f.Statement, Table: f.view.Table}}
}

// countSlice returns how many of the stored rows are in a slice.
func (f *refresh) countSlice(ctx context.Context, s *slice) (int64, error) {
	q, err := f.Planner.Prepare(ctx, syntax.Sprintf("SELECT count(*) FROM (%s)", s.of(bind.TableName)), bind.Options{Target: f.newTarget()})
	if err != nil {
		return 0, err
	}
	rows, err := f.Conn.Strings(ctx, q.SQL, nil)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0].String, 10, 64)
}

// replaceSlice runs the view's query for a slice, and writes how its rows differ from the stored ones.
func (f *refresh) replaceSlice(ctx context.Context, s *slice) (change.Result, error) {
	fields, target := f.view.Table.Schema.Fields(), f.newTarget()
	columns, address := quote.Names(types.FieldNames(fields)), types.FileColumn+", "+types.PositionColumn
	both := fmt.Sprintf("SELECT %s, %s, -1 AS %s FROM (%s) UNION ALL SELECT %[1]s, NULL, NULL, 1 FROM (%[5]s)",
		columns, address, changefeed.SignColumn, s.of(bind.TargetName), s.of(quote.Name(resultName)))
	q, err := f.Planner.Prepare(ctx, syntax.Sprintf("SELECT %s, %s, CAST(NULL AS BIGINT) AS %s, %s > 0 AS %s, if(%[4]s > 0, 'I', 'D') AS %[6]s FROM (%s)",
		columns, address, types.RowIDColumn, changefeed.SignColumn, types.AddColumn, types.CountColumn, changefeed.Unmatched(both, fields)),
		bind.Options{Target: target, Names: f.names})
	if err != nil {
		return change.Result{}, err
	}
	result, err := f.Write(ctx, change.Set{Table: f.view.Table, Target: target, Kind: change.Merge, Rows: q.SQL, Refreshes: true})
	if err != nil {
		return result, q.RestoreError(err)
	}
	return result, nil
}
