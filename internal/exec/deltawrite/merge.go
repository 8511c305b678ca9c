package deltawrite

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
)

// merge derives APPLY's change set, and writes its new rows together with what remains of the files that it touches.
func (w *write) merge(ctx context.Context, table source.Source) error {
	s, c, target := w.planner, &w.change, &source.Target{Source: table}
	c.Operation = "MERGE"
	c.Parameters = map[string]string{"mode": string(w.Mode), "keys": strings.Join(w.Keys, ",")}
	columns := types.FieldNames(table.Schema().Fields())
	supplied := slices.DeleteFunc(types.Names(w.source.Columns()), func(name string) bool { return quote.Match(name, columns) < 0 })
	query, err := w.source.Changes(ctx, target, scd.Options{Apply: scd.Changes, Keys: w.Keys, Columns: supplied, SequenceColumn: w.SequenceColumn})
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
	touched, growth, err := w.tally(ctx, changes, target)
	if err != nil {
		return err
	}
	c.Remove, c.Metrics = c.Base.Find(touched), map[string]string{
		"numTargetRowsInserted": fmt.Sprint(w.Inserted), "numTargetRowsUpdated": fmt.Sprint(w.Updated), "numTargetRowsDeleted": fmt.Sprint(w.Deleted),
	}
	stored, err := s.Scanner.ReadWithout(ctx, target, touched, nil)
	if err != nil {
		return err
	}
	err = w.store(ctx, fmt.Sprintf("SELECT %s FROM (%s) ANTI JOIN (SELECT %s, %s FROM %s) USING (%[3]s, %[4]s) UNION ALL SELECT %[1]s FROM %[5]s WHERE %[6]s",
		quote.Names(columns), stored, types.FileColumn, types.PositionColumn, changes, types.AddColumn), w.source.Small() && len(touched) == 0)
	if err != nil {
		return err
	}
	return w.checkRows(ctx, growth)
}

// checkRows compares the rows in the new files with the log's counts for the files that they replace. Once those
// are removed, a row that went missing on the way would be lost.
func (w *write) checkRows(ctx context.Context, growth int64) error {
	before, err := w.countRows(ctx, w.change.Remove)
	if err != nil {
		return err
	}
	var written int64
	for _, add := range w.change.Add {
		written += add.Rows()
	}
	if due := before + growth; written != due {
		return fmt.Errorf("the merge produced %d rows where %d were due, so a data file may not match the log; nothing was changed", written, due)
	}
	return nil
}

// tally counts a change set. It returns the files from which that removes rows, and how many more rows it adds than it removes.
func (w *write) tally(ctx context.Context, changes string, target *source.Target) (touched []scanplan.File, growth int64, err error) {
	rows, err := w.planner.Conn.Strings(ctx, fmt.Sprintf("SELECT %s, count(*) FILTER (%s = 'I'), count(*) FILTER (%[2]s = 'U'), count(*) FILTER (%[2]s = 'D'), "+
		"count(*) FILTER (%s) - count(%[1]s) FROM %[4]s GROUP BY 1 ORDER BY 1", types.FileColumn, types.CountColumn, types.AddColumn, changes), nil)
	for _, row := range rows {
		var numbers [5]int64
		for i := range numbers {
			numbers[i], _ = strconv.ParseInt(row[i].String, 10, 64) // Only the file can be NULL.
		}
		w.Inserted, w.Updated, w.Deleted = w.Inserted+numbers[1], w.Updated+numbers[2], w.Deleted+numbers[3]
		growth += numbers[4]
		if row[0].Valid {
			touched = append(touched, target.Files[numbers[0]])
		}
	}
	return touched, growth, err
}
