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
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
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
	// staged has the change set's rows. If narrow, they have only the Assigned columns and the hidden ones.
	staged string
	narrow bool
	// placed are the numbers of the files whose updated rows have gone into their spliced successors.
	placed []string
	// parts are the queries whose rows go into new files, and expected the count of all but Append's.
	parts    []string
	expected int64
	large    bool
	// tests are those of the table's constraints that the change could fail.
	tests []constraint.Test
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
	w.Rows, w.Append = w.uncollated(w.Rows), w.uncollated(w.Append)
	if err := w.Debug.Keep(ctx, w.Planner, w.Table, "appended", &w.Append); err != nil {
		return err
	}
	if err := cmp.Or(w.readTests(), w.guardAppend(ctx)); err != nil {
		return err
	}
	if w.Returning != nil && w.Append != "" { // It is then read twice.
		staged, _, err := w.Planner.Stage(ctx, w.Append)
		if err != nil {
			return err
		}
		w.Append = "FROM " + staged
	}
	tallies, err := w.stage(ctx)
	if err != nil {
		return err
	}
	if w.Guard != nil {
		if err := w.Guard(w.staged, w.result); err != nil {
			return err
		}
	}
	if err := w.testStaged(ctx); err != nil {
		return err
	}
	if w.DryRun {
		return cmp.Or(w.addStaged(ctx, nil), w.rehearse(ctx))
	}
	if err := w.remove(ctx, tallies); err != nil {
		return err
	}
	if err := w.add(ctx); err != nil || w.Returning == nil {
		return err
	}
	if w.Append != "" { // What an overwrite replaces is not returned.
		return w.Returning(w.Append, "", "")
	}
	return w.Returning(w.counted("I", w.result.Inserted), w.counted("U", w.result.Updated), w.counted("D", w.result.Deleted))
}

// uncollated has the rows of a query, which may be "", compare as they will once stored. By a collation they could pass a CHECK
// that they then break.
func (w *write) uncollated(rows string) string {
	if rows == "" || !w.Planner.Seen().Collated {
		return rows
	}
	var columns []string
	for _, field := range w.Target.Schema().Fields() {
		columns = append(columns, types.Uncollated(quote.Name(field.Name), field.Type)+" AS "+quote.Name(field.Name))
	}
	return "SELECT * REPLACE (" + strings.Join(columns, ", ") + ") FROM (" + rows + ")"
}

// counted returns a query for the staged rows that count as one kind of change, or "" if there are none.
func (w *write) counted(as string, rows int64) string {
	if rows == 0 {
		return ""
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s = '%s'", quote.Names(types.FieldNames(w.Target.Schema().Fields())), w.staged, types.CountColumn, as)
}

func (w *write) compact(ctx context.Context) error {
	gone, err := w.Planner.Scanner.Deleted(ctx, w.Target, w.Compact)
	if err != nil {
		return err
	}
	losses := make([]*Loss, len(w.Compact))
	for i, file := range w.Compact {
		losses[i] = &Loss{File: file, Gone: cmp.Or(gone[file.Path], dv.NewRoaringPositionBitmap())}
		live := losses[i].remaining()
		if erased := w.Erase[file.Path]; erased != nil {
			losses[i].Gone.Or(erased)
		}
		w.result.Deleted += live - losses[i].remaining()
	}
	if w.DryRun {
		return nil
	}
	if losses, err = w.spliceTogether(ctx, losses); err != nil {
		return err
	}
	if err := w.rewrite(ctx, losses); err != nil {
		return err
	}
	return w.add(ctx)
}

// stage runs the change set, and returns what it does to each of the target's files.
func (w *write) stage(ctx context.Context) (tallies map[int]tally, err error) {
	if w.Rows == "" {
		return nil, nil
	}
	rows := w.Rows
	// The other columns are then never read, if the files can be spliced.
	w.narrow = w.UpdatesAll && w.Debug == nil && w.Returning == nil && w.testsOnlyAssigned() && !slices.ContainsFunc(w.Assigned, w.arranges) &&
		!slices.ContainsFunc(w.Target.Files, func(file scanplan.File) bool { return !w.mightSplice(file) || len(file.Deletes) > 0 })
	if w.narrow {
		hidden := []string{types.FileColumn, types.PositionColumn, types.RowIDColumn, types.AddColumn, types.CountColumn}
		rows = "SELECT " + quote.Names(types.FieldNames(w.Assigned)) + ", " + strings.Join(hidden, ", ") + " FROM (" + rows + ")"
	}
	var count int64
	if w.staged, count, err = w.Planner.Stage(ctx, rows); err != nil || count == 0 {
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
	tallies = map[int]tally{}
	counters := map[string]*int64{"I": &w.result.Inserted, "U": &w.result.Updated, "D": &w.result.Deleted, "": new(int64)}
	for _, group := range groups {
		rows, added := number(group[2].String), number(group[3].String)
		if file := int(number(group[0].String)); group[0].Valid {
			tallies[file] = tally{tallies[file].removals + rows, tallies[file].updates + added}
		}
		*counters[group[1].String] += rows
		w.expected += added
	}
	return tallies, nil
}

// addStaged has the staged rows written that no spliced file has taken. Those are new, or updates to the given files.
func (w *write) addStaged(ctx context.Context, unspliced []*Loss) error {
	w.large = w.expected > smallRows
	if w.expected == 0 {
		return nil
	}
	rows := w.staged
	if w.narrow {
		files := make([]scanplan.File, len(unspliced))
		for i, loss := range unspliced {
			files[i] = loss.File
		}
		stored, err := w.Planner.Scanner.ReadWithout(ctx, w.Target, files, map[string]*deletes.Positions{})
		if err != nil {
			return err
		}
		rows = fmt.Sprintf("(FROM (SELECT * EXCLUDE (%s, %s) FROM (%s)) JOIN %s USING (%s, %s))",
			quote.Names(types.FieldNames(w.Assigned)), types.RowIDColumn, stored, w.staged, types.FileColumn, types.PositionColumn)
	}
	query := w.selectRows(types.RowIDColumn, "NULL") + " FROM " + rows + " WHERE " + types.AddColumn
	if w.placed != nil {
		query += fmt.Sprintf(" AND coalesce(%s NOT IN (%s), true)", types.FileColumn, strings.Join(w.placed, ", "))
	}
	w.parts = append(w.parts, query)
	return nil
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
		return w.errMiscount(written, w.expected)
	}
	w.result.Inserted += written - w.expected
	return nil
}

func (w *write) errMiscount(written, due int64) error {
	return fmt.Errorf("the write to %s produced %d rows where %d were due, so a data file may not match its metadata; nothing was changed", w.Target.Name(), written, due)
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
