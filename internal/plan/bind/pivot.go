package bind

import (
	"context"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// maxPivotValues is DuckDB's own limit.
const maxPivotValues = 100_000

// listPivot writes out the values of one column of a PIVOT. DuckDB would find them by a statement of
// its own, which has no tree for the gate.
func (b *binding) listPivot(ctx context.Context, sql string) (string, error) {
	pivot, err := syntax.FindOpenPivot(b.Conn, sql)
	if err != nil {
		return "", err
	}
	if err := mayRead(ctx); err != nil {
		return "", err
	}
	b.readRows = true
	q, err := b.bindPart(ctx, syntax.UserSQL(pivot.Values))
	if err == nil {
		err = b.planner.Open(ctx, q)
	}
	if err != nil {
		return "", err
	}
	rows, err := b.Conn.Strings(ctx, fmt.Sprintf("FROM (%s) LIMIT %d", q.SQL, maxPivotValues+1), b.Params)
	if err != nil {
		return "", q.RestoreError(err)
	}
	if len(rows) > maxPivotValues {
		return "", fault.Exhausted.Errorf("a PIVOT can make at most %d columns", maxPivotValues)
	}
	var values []string
	for _, row := range rows {
		if row[0].Valid { // As a condition in the query, this would get it past allow_full_scan.
			values = append(values, quote.Text(row[0].String))
		}
	}
	if len(values) == 0 { // A list cannot be empty.
		values = []string{"NULL"}
	}
	return pivot.With(sql, strings.Join(values, ", ")), nil
}
