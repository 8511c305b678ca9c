package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/writer"
)

// smallRows is how many staged rows can be sorted without queueing for memory.
const smallRows = 1 << 17

// write is one call of WriteTo.
type write struct {
	*Writer
	Set
	to     Destination
	result Result
	staged string
	// parts are the queries whose rows go into new files, and expected the count of all but Append's.
	parts    []string
	expected int64
	large    bool
}

func (w *write) do(ctx context.Context) error {
	if w.Compact != nil {
		return w.compact(ctx)
	}
	deleted, err := w.Planner.Scanner.Deleted(ctx, w.Target, w.Whole)
	if err != nil {
		return err
	}
	w.result.Deleted = deletes.LiveRows(w.Whole, deleted)
	w.to.Remove(w.Whole...)
	if err := w.Debug.Keep(ctx, w.Planner, w.Table, "appended", &w.Append); err != nil {
		return err
	}
	removals, err := w.stage(ctx)
	if err != nil {
		return err
	}
	if w.Guard != nil {
		if err := w.Guard(w.staged, w.result); err != nil {
			return err
		}
	}
	if w.DryRun {
		return w.rehearse(ctx)
	}
	if err := w.remove(ctx, removals); err != nil {
		return err
	}
	return w.add(ctx)
}

func (w *write) compact(ctx context.Context) error {
	gone, err := w.Planner.Scanner.Deleted(ctx, w.Target, w.Compact)
	if err != nil {
		return err
	}
	live := deletes.LiveRows(w.Compact, gone)
	for path, positions := range w.Erase {
		gone[path] = cmp.Or(gone[path], dv.NewRoaringPositionBitmap())
		gone[path].Or(positions)
	}
	w.expected = deletes.LiveRows(w.Compact, gone)
	w.result.Deleted = live - w.expected
	if w.DryRun {
		return nil
	}
	if err := w.rewrite(ctx, w.Compact, gone); err != nil {
		return err
	}
	return w.add(ctx)
}

// stage runs the change set, and returns how many rows it removes from each of the target's files.
func (w *write) stage(ctx context.Context) (removals map[int]int64, err error) {
	if w.Rows == "" {
		return nil, nil
	}
	var count int64
	if w.staged, count, err = w.Planner.Stage(ctx, w.Rows); err != nil || count == 0 {
		return nil, err
	}
	if err := w.Debug.Keep(ctx, w.Planner, w.Table, "changes", new("FROM "+w.staged)); err != nil {
		return nil, err
	}
	groups, err := w.Conn.Strings(ctx, fmt.Sprintf("SELECT %s, %s, count(*), count(*) FILTER (%s) FROM %s GROUP BY ALL",
		types.FileColumn, types.CountColumn, types.AddColumn, w.staged), nil)
	if err != nil {
		return nil, err
	}
	removals = map[int]int64{}
	counters := map[string]*int64{"I": &w.result.Inserted, "U": &w.result.Updated, "D": &w.result.Deleted, "": new(int64)}
	for _, group := range groups {
		if group[0].Valid {
			removals[int(number(group[0].String))] += number(group[2].String)
		}
		*counters[group[1].String] += number(group[2].String)
		w.expected += number(group[3].String)
	}
	w.large = w.expected > smallRows
	if w.expected > 0 {
		w.parts = append(w.parts, w.selectRows(types.RowIDColumn, "NULL")+" FROM "+w.staged+" WHERE "+types.AddColumn)
	}
	return removals, nil
}

// number reads an integer that DuckDB has just printed.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// keepsLineage reports whether rows with ids may be rewritten, so that new files must store the ids.
func (w *write) keepsLineage() bool {
	return (w.staged != "" || w.Compact != nil) && w.Target.HasLineage()
}

func (w *write) selectRows(id, lastUpdated string) string {
	columns := "SELECT " + quote.Names(types.FieldNames(w.Target.Schema().Fields()))
	if !w.keepsLineage() {
		return columns
	}
	return fmt.Sprintf("%s, CAST(%s AS BIGINT) AS %s, CAST(%s AS BIGINT) AS %s", columns,
		id, iceberg.RowIDColumnName, lastUpdated, iceberg.LastUpdatedSequenceNumberColumnName)
}

func (w *write) allParts() string {
	parts := w.parts
	if w.Append != "" {
		parts = append(slices.Clip(parts), w.selectRows("NULL", "NULL")+" FROM ("+w.Append+")")
	}
	return strings.Join(parts, " UNION ALL ")
}

// add writes all new rows, and the survivors of rewritten files, in one pass.
func (w *write) add(ctx context.Context) error {
	rows := writer.Rows{
		Query: w.allParts(), Params: w.Params, Lineage: w.keepsLineage(),
		Unsorted: w.Unsorted, Small: !w.large && (w.Append == "" || w.Small),
	}
	if rows.Query == "" {
		return nil
	} else if len(w.parts) == 0 {
		rows.Sample = w.Sample
	}
	written, err := w.to.Add(ctx, rows)
	if err != nil {
		return err
	}
	return w.countAppended(written)
}

// countAppended also checks the rows written against the metadata's counts, for once the old files
// are removed, a row that went missing on the way would be lost.
func (w *write) countAppended(written int64) error {
	if written < w.expected || w.Append == "" && written != w.expected {
		return fmt.Errorf("the write to %s produced %d rows where %d were due, so a data file may not match its metadata; nothing was changed", w.Target.Name(), written, w.expected)
	}
	w.result.Inserted += written - w.expected
	return nil
}

// rehearse converts and checks the new rows as a write would, and keeps none.
func (w *write) rehearse(ctx context.Context) error {
	if w.allParts() == "" {
		return nil
	}
	counts := []string{"count(*)"}
	for _, field := range w.Target.Schema().Fields() {
		counts = append(counts, "count("+types.Check(quote.Name(field.Name), field)+")")
	}
	rows, err := w.Conn.Strings(ctx, "SELECT "+strings.Join(counts, ", ")+" FROM ("+w.allParts()+")", w.Params)
	if err != nil {
		return err
	}
	return w.countAppended(number(rows[0][0].String))
}
