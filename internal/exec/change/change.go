// Package change turns a change set into new files and removals. Every kind of write goes through it, to Iceberg and
// to Delta. They differ only in the SQL of their change sets.
//
//	Set ──stage──▶ rows lost by each file ──remove──▶ drop, mark, splice or rewrite it ──add──▶ new data files
//
// A Destination stores the files in its table's format, and keeps what the commit needs.
package change

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/writer"
)

// Set is what one statement does to one table. Any part may be absent, and the zero Set does nothing.
type Set struct {
	// Table is nil for one that is not the lake's.
	Table *catalog.Table
	// Target has numbered the files that Rows refers to. It may be nil if there is a Table and no Rows.
	Target *source.Target
	Kind   Kind
	Options
	// Rows is a planned query with the table's columns, and the hidden ones for file, position,
	// row id, add and count.
	Rows string
	// Assigned, unless nil, are the only columns in which a row that Rows updates can differ from the stored one.
	Assigned []iceberg.NestedField
	// UniqueBy, unless nil, are columns in which the statement has itself made sure that a new row differs from all others.
	UniqueBy []string
	// UpdatesAll says that Rows updates every row of the target, and does nothing else.
	UpdatesAll bool
	// Append is a planned query of rows to add. It runs once, and is never staged.
	Append string
	// Small says that Append is known to yield few rows, and Given that those also came with the statement.
	Small, Given bool
	// Sample, unless empty, is a query for one row with the partition of all that Append yields.
	Sample string
	// Whole are files whose rows are all deleted. They are not opened.
	Whole []scanplan.File
	// Compact are files whose live rows are written again, unchanged. Only Erase goes with it.
	Compact []scanplan.File
	// Erase has, by path, positions in those files to leave out, and no statistics of in the new manifests.
	Erase map[string]*deletes.Positions
	// Reencode keeps no byte of those files.
	Reencode bool
	// Fresh drops all the table's files, whoever added them and when.
	Fresh bool
	// Refreshes says that it comes from the refresh of a materialized view, which takes no other change to its rows but an erasure.
	Refreshes bool
	// Guard can refuse the staged change set, before anything is written.
	Guard func(staged string, counts Result) error
	// Accept can refuse or skip it afterwards, when Append has been counted.
	Accept func(counts Result) (bool, error)
	// Ledger, unless nil, is called last. It writes what the change adds to the table's ledger.
	Ledger func(ctx context.Context) (*commit.LedgerChange, error)
	// Returning, unless nil, is called once the files are written, with queries for the rows that the statement has
	// inserted, updated and deleted. They have the table's columns, and one that can have no rows is "".
	Returning func(inserted, updated, deleted string) error
	// Next, unless nil, plans a further change set of the same statement, once this one is in the transaction.
	Next func() (Set, error)
	// Explain can add to an error of the write what DuckDB leaves out.
	Explain func(error) error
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
}

// Result counts rows as the user means them. SnapshotID is zero if nothing was committed.
type Result struct {
	Inserted, Updated, Deleted int64
	SnapshotID                 int64
	// FilesAdded counts data files and delete files.
	FilesAdded int
}

// Destination is the end of a write that depends on its table's format.
type Destination interface {
	// CountRows fills in the Rows of files whose metadata lacks them.
	CountRows(ctx context.Context, files []scanplan.File) error
	// PrefersMarks reports whether a file is to stay, with its rows marked as deleted, and Mark stores those marks.
	PrefersMarks(loss *Loss) bool
	Mark(ctx context.Context, losses []*Loss) error
	// Splice is writer.SpliceIceberg. It is called only for a Set with a Table.
	Splice(ctx context.Context, splices []writer.Splice) ([]iceberg.DataFile, error)
	// Remove takes files out of the table.
	Remove(files ...scanplan.File)
	// Add stores rows as new data files, and returns how many rows those have.
	Add(ctx context.Context, rows writer.Rows) (int64, error)
}

// Writer writes the change sets of one statement.
type Writer struct {
	resolve.Resolver
	Planner *plan.Planner
	Files   *writer.Writer
	// Debug keeps copies of intermediate rows, if it is not nil.
	Debug *Debug
}

// NewWriter returns the Writer for a statement. Debug may be nil.
func NewWriter(planner *plan.Planner, files *writer.Writer, debug *Debug) Writer {
	return Writer{planner.Resolver, planner, files, debug}
}

// WriteTo stores the files of a change set. After an error it is for the destination to delete them.
func (w *Writer) WriteTo(ctx context.Context, set Set, to Destination) (Result, error) {
	run := write{Writer: w, Set: set, to: to}
	err := run.do(ctx)
	if err != nil && set.Explain != nil {
		err = set.Explain(err)
	}
	return run.result, err
}
