// Package change turns a change set into new files and removals, and hands them to the transaction.
// Every kind of write goes through it; they differ only in the SQL of their change sets.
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
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/datafile"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// smallRows is how many staged rows can be sorted without queueing for memory.
const smallRows = 1 << 17

// Set is what one statement does to one table. Any part may be absent.
type Set struct {
	Table *catalog.Table
	// Target has numbered the files that Rows refers to. It may be nil if there are no Rows.
	Target *source.Target
	Kind   Kind
	// Rows is a planned query with the table's columns, and the hidden ones for file, position,
	// row id, add and count.
	Rows string
	// Append is a planned query of rows to add. It runs once, and is never staged.
	Append string
	// Small says that Append is known to yield few rows.
	Small bool
	// Sample, unless empty, is a query for one row with the partition of all that Append yields.
	Sample string
	// Whole are files whose rows are all deleted. They are not opened.
	Whole []scanplan.File
	// Compact are files whose live rows are written again, unchanged. Only Erase goes with it.
	Compact []scanplan.File
	// Erase has, by path, positions in those files to leave out, and no statistics of in the new manifests.
	Erase map[string]*deletes.Positions
	// Fresh drops all the table's files, whoever added them and when.
	Fresh bool
	// Guard can refuse the staged change set, before anything is written.
	Guard func(staged string, counts Result) error
}

// Result counts rows as the user means them. SnapshotID is zero if nothing was committed.
type Result struct {
	Inserted, Updated, Deleted int64
	SnapshotID                 int64
	// FilesAdded counts data files and delete files.
	FilesAdded int
}

// Writer writes the change sets of one statement.
type Writer struct {
	resolve.Resolver
	Planner *plan.Planner
	Files   *datafile.Writer
	Options
}

// NewWriter returns the Writer for a statement.
func NewWriter(planner *plan.Planner, files *datafile.Writer, options Options) Writer {
	return Writer{planner.Resolver, planner, files, options}
}

// Options apply to any write.
type Options struct {
	// Isolation is Serializable or Snapshot, or "" to go by the table's properties.
	Isolation string
	// Unsorted ignores the table's sort order.
	Unsorted bool
	// Properties go into the snapshot's summary.
	Properties map[string]string
	// IdempotencyKey goes there too.
	IdempotencyKey string
	// DryRun only counts.
	DryRun bool
	// Debug keeps copies of intermediate rows, if it is not nil.
	Debug *Debug
}

// Write applies a change set to the transaction.
func (w *Writer) Write(ctx context.Context, set Set) (Result, error) {
	c, result, err := w.prepare(ctx, set)
	if table := set.Table; err == nil && !w.DryRun && (len(c.Added)+len(c.Removed) > 0 || c.Fresh && table.Head() != nil || c.Folds) {
		result.SnapshotID, result.FilesAdded = w.Txn.Apply(table, c), len(c.Added)
	}
	return result, err
}

// Compacted writes the live rows of some files again. The caller owns the new files of the change that it returns.
func (w *Writer) Compacted(ctx context.Context, table *catalog.Table, files []scanplan.File) (commit.Change, error) {
	c, _, err := w.prepare(ctx, Set{Table: table, Compact: files})
	return c, err
}

// prepare writes the files of a change set. After an error none is left.
func (w *Writer) prepare(ctx context.Context, set Set) (commit.Change, Result, error) {
	table := set.Table
	if set.Target == nil {
		set.Target = &source.Target{Source: source.Iceberg{Env: w.Statement, Table: table}}
	}
	if err := cmp.Or(catalog.CheckWritable(table), catalog.CheckDirectory(table, catalog.DataLocation(table), w.Gate.Reaches)); err != nil {
		return commit.Change{}, Result{}, err
	}
	mode, err := readMode(table.Metadata, table.Schema, set.Kind, w.Isolation)
	if err != nil {
		return commit.Change{}, Result{}, fmt.Errorf("table %s: %w", table.Ident, err)
	}
	run := write{Writer: w, Set: set, mode: mode, change: commit.Change{
		Fresh: set.Fresh, Folds: set.Compact != nil, KeepsRows: set.Compact != nil && set.Erase == nil, Regroups: set.Erase != nil,
		Serializable: mode.serializable, Properties: w.Properties, IdempotencyKey: w.IdempotencyKey,
	}}
	if err := run.do(ctx); err != nil {
		catalog.Discard(table.Store, run.change.Added)
		return commit.Change{}, Result{}, err
	}
	return run.change, run.result, nil
}

// write is one call of Write.
type write struct {
	*Writer
	Set
	mode   mode
	change commit.Change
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
	w.change.Removed = slices.Clone(w.Whole)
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
	if w.result.Deleted = live - w.expected; w.DryRun {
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
	if w.large = w.expected > smallRows; w.expected > 0 {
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
	columns := "SELECT " + quote.Names(types.FieldNames(w.Table.Schema.Fields()))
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
	request := datafile.Request{
		Table: w.Table, Query: w.allParts(), Params: w.Params,
		Unsorted: w.Unsorted, Small: !w.large && (w.Append == "" || w.Small),
	}
	if request.Query == "" {
		return nil
	} else if len(w.parts) == 0 {
		request.Sample = w.Sample
	}
	if w.keepsLineage() {
		request.Extra = []iceberg.NestedField{iceberg.RowID(), iceberg.LastUpdatedSequenceNumber()}
	}
	files, err := w.Files.Write(ctx, w.Conn, request)
	if err != nil {
		return err
	}
	w.change.Added = append(w.change.Added, files...)
	var written int64
	for _, file := range files {
		written += file.Count()
	}
	return w.countAppended(written)
}

// countAppended also checks the rows written against the manifests' counts, for once the old files
// are removed, a row that went missing on the way would be lost.
func (w *write) countAppended(written int64) error {
	if written < w.expected || w.Append == "" && written != w.expected {
		return fmt.Errorf("the write to %s produced %d rows where %d were due; nothing was changed", w.Table.Ident, written, w.expected)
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
	for _, field := range w.Table.Schema.Fields() {
		counts = append(counts, "count("+types.Check(quote.Name(field.Name), field)+")")
	}
	rows, err := w.Conn.Strings(ctx, "SELECT "+strings.Join(counts, ", ")+" FROM ("+w.allParts()+")", w.Params)
	if err != nil {
		return err
	}
	return w.countAppended(number(rows[0][0].String))
}
