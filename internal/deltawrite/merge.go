package deltawrite

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
)

// merge derives APPLY's change set, and writes its new rows together with what remains of the files that it touches.
func (w *write) merge(ctx context.Context, table *catalog.Table) error {
	s, c, target := w.scope, &w.change, &bind.Target{Table: table}
	defer func(earlier *bind.Target, had bool) { s.Target, s.NoConditions = earlier, had }(s.Target, s.NoConditions)
	s.Target, c.Operation = target, "MERGE"
	c.Parameters = map[string]string{"mode": string(w.Mode), "keys": strings.Join(w.Keys, ",")}
	columns := types.FieldNames(table.Schema.Fields())
	supplied := slices.DeleteFunc(types.Names(w.source.Columns()), func(name string) bool { return quote.Match(name, columns) < 0 })
	query, err := w.source.Changes(ctx, scd.Options{Apply: scd.Changes, Keys: w.Keys, Columns: supplied, SequenceColumn: w.SequenceColumn})
	if query == "" || err != nil {
		return err
	}
	if c.Read == nil {
		c.Read = &target.Filter
	}
	changes, _, err := s.Stage(ctx, query)
	if err != nil {
		return err
	}
	touched, err := w.tally(ctx, changes, target)
	if err != nil {
		return err
	}
	c.Remove, c.Metrics = c.Base.Find(touched), map[string]string{
		"numTargetRowsInserted": fmt.Sprint(w.Inserted), "numTargetRowsUpdated": fmt.Sprint(w.Updated), "numTargetRowsDeleted": fmt.Sprint(w.Deleted),
	}
	stored, err := s.ReadWithout(ctx, target, touched, nil)
	if err != nil {
		return err
	}
	return w.store(ctx, fmt.Sprintf("SELECT %s FROM (%s) ANTI JOIN (SELECT %s, %s FROM %s) USING (%[3]s, %[4]s) UNION ALL SELECT %[1]s FROM %[5]s WHERE %[6]s",
		quote.Names(columns), stored, types.FileColumn, types.PositionColumn, changes, types.AddColumn), w.source.Small() && len(touched) == 0)
}

// tally counts a change set, and returns the files from which it removes rows.
func (w *write) tally(ctx context.Context, changes string, target *bind.Target) (touched []scanplan.File, err error) {
	rows, err := w.scope.Conn.Strings(ctx, fmt.Sprintf("SELECT %s, count(*) FILTER (%s = 'I'), count(*) FILTER (%[2]s = 'U'), count(*) FILTER (%[2]s = 'D') "+
		"FROM %s GROUP BY 1 ORDER BY 1", types.FileColumn, types.CountColumn, changes), nil)
	for _, row := range rows {
		var numbers [4]int64
		for i := range numbers {
			numbers[i], _ = strconv.ParseInt(row[i].String, 10, 64) // Only the file can be NULL.
		}
		if w.Inserted, w.Updated, w.Deleted = w.Inserted+numbers[1], w.Updated+numbers[2], w.Deleted+numbers[3]; row[0].Valid {
			touched = append(touched, target.Files[numbers[0]])
		}
	}
	return touched, err
}
