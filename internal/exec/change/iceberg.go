package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/writer"
)

// Write applies a change set for one of the lake's tables to the transaction.
func (w *Writer) Write(ctx context.Context, set Set) (Result, error) {
	table := set.Table
	if table == nil {
		return Result{}, nil
	}
	c, result, err := w.prepare(ctx, set)
	if err != nil {
		return Result{}, err
	}
	if !set.DryRun && (len(c.Added)+len(c.Removed) > 0 || c.Fresh && table.Head() != nil || c.Folds || c.Ledger.Alters()) {
		result.SnapshotID, result.FilesAdded = w.Txn.Apply(table, c), len(c.Added)
	}
	if set.IdempotencyKey != "" { // A write that changed nothing uses its key too, or a late retry could undo what came after it.
		w.Txn.UseKey(table, set.IdempotencyKey, result.SnapshotID)
	}
	return result, nil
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
	if !set.Refreshes && set.Compact == nil { // In case a statement has found its table without Writable.
		if err := catalog.CheckNotMaterialized(table); err != nil {
			return commit.Change{}, Result{}, err
		}
	}
	mode, err := readMode(table, set.Kind, set.Isolation)
	if err != nil {
		return commit.Change{}, Result{}, fmt.Errorf("table %s: %w", table.Ident, err)
	}
	to := &icebergChange{writer: w, table: table, mode: mode, gone: map[string]*deletes.Positions{}, spliced: map[string]bool{}, Change: commit.Change{
		Fresh: set.Fresh, Folds: set.Compact != nil, KeepsRows: set.Compact != nil && set.Erase == nil, Regroups: set.Erase != nil,
		Serializable: mode.serializable, Properties: set.Properties, IdempotencyKey: set.IdempotencyKey,
	}}
	result, err := w.WriteTo(ctx, set, to)
	err = cmp.Or(err, to.marking.Wait())
	to.Added = slices.Concat(to.deleteFiles, to.Added)
	accepted := err == nil
	if accepted && set.Accept != nil {
		accepted, err = set.Accept(result)
	}
	if accepted {
		err = to.checkKeys(ctx, set, result)
		accepted = err == nil
	}
	if accepted && set.Ledger != nil && !set.DryRun {
		to.Ledger, err = set.Ledger(ctx)
		accepted = err == nil
	}
	if !accepted {
		catalog.Discard(table.Store, to.Added)
		return commit.Change{}, Result{}, err
	}
	return to.Change, result, nil
}

// icebergChange is the Destination for a table of the lake.
type icebergChange struct {
	commit.Change
	writer *Writer
	table  *catalog.Table
	mode   mode
	// marking stores the deleteFiles while the new rows are written.
	marking     errgroup.Group
	deleteFiles []iceberg.DataFile
	// gone has, by path, all deleted rows of the marked files. Spliced are the added files that keep their rows in place.
	gone    map[string]*deletes.Positions
	spliced map[string]bool
}

func (c *icebergChange) CountRows(context.Context, []scanplan.File) error { return nil }

func (c *icebergChange) Remove(files ...scanplan.File) { c.Removed = append(c.Removed, files...) }

func (c *icebergChange) PrefersMarks(loss *Loss) bool { return c.mode.prefersMarks(loss) }

func (c *icebergChange) Mark(ctx context.Context, losses []*Loss) (err error) {
	marks := make([]deletes.Mark, len(losses))
	for i, loss := range losses {
		marks[i] = deletes.Mark{File: loss.File, Positions: loss.Gone}
		if c.table.Metadata.Version() == 2 { // From version 3 a file has one vector, with all its deletes.
			if marks[i], err = c.writer.Deletes.Extend(ctx, c.table.Store, loss.File, loss.Removed); err != nil {
				return err
			}
		}
		c.Marked, c.gone[loss.Path] = append(c.Marked, marks[i].File), loss.Gone
	}
	c.marking.Go(func() (err error) {
		defer fault.Recover(&err)
		c.deleteFiles, err = deletes.Write(ctx, c.table, c.writer.Scratch, marks)
		return err
	})
	return nil
}

func (c *icebergChange) Splice(ctx context.Context, splices []writer.Splice) ([]iceberg.DataFile, error) {
	files, err := c.writer.Files.SpliceIceberg(ctx, c.table, splices)
	for _, file := range files {
		if file != nil {
			c.Added, c.spliced[file.FilePath()] = append(c.Added, file), true
		}
	}
	return files, err
}

func (c *icebergChange) Add(ctx context.Context, rows writer.Rows) (written int64, _ error) {
	files, err := c.writer.Files.WriteIceberg(ctx, c.writer.Conn, c.table, rows)
	c.Added = append(c.Added, files...)
	for _, file := range files {
		written += file.Count()
	}
	return written, err
}
