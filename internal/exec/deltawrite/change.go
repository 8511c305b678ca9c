package deltawrite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/exec/change"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/internal/table/delta"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
	"github.com/flightlake/flightlake/writer"
)

// run writes the change set that the mode asks for.
func (w *write) run(ctx context.Context) error {
	target := &source.Target{Source: source.Delta(w.change.Base.As(w.change.Definition))}
	if effects[w.Mode] == delta.ChangesRows {
		return w.merge(ctx, target)
	}
	set, err := w.source.Append(target)
	if err == nil {
		w.Result, err = w.runner.WriteTo(ctx, set, w)
	}
	c := &w.change
	c.Operation, c.Metrics = "WRITE", map[string]string{"numFiles": fmt.Sprint(len(c.Add)), "numOutputRows": fmt.Sprint(w.Inserted)}
	c.Parameters = map[string]string{"mode": map[Mode]string{Create: "ErrorIfExists", Append: "Append", Overwrite: "Overwrite"}[w.Mode]}
	if err != nil || w.Mode != Overwrite || c.Base.Version < 0 {
		return err
	}
	return w.removeAll(ctx)
}

// removeAll opens no deletion vector, so that a table can be overwritten even if one is damaged.
func (w *write) removeAll(ctx context.Context) error {
	c := &w.change
	if proceed, err := w.runner.MayReplace(w.Inserted); !proceed {
		c.Definition = c.Base.Definition
		return err
	}
	c.Read, c.Remove = &scanplan.Filter{}, c.Base.Files
	files := make([]scanplan.File, len(c.Remove))
	for i, file := range c.Remove {
		files[i].Content = scanplan.Content{Path: file.Location, Bytes: file.Size, Rows: max(file.Rows(), 0)}
		w.Deleted -= file.DeletedRows()
	}
	err := w.CountRows(ctx, files)
	w.Deleted += deletes.LiveRows(files, nil)
	return err
}

func (w *write) merge(ctx context.Context, target *source.Target) error {
	columns := types.FieldNames(target.Schema().Fields())
	supplied := slices.DeleteFunc(types.Names(w.source.Columns()), func(name string) bool { return quote.Match(name, columns) < 0 })
	set, err := w.source.Merge(ctx, target, scd.Options{Apply: scd.Changes, Keys: w.Keys, Columns: supplied, SequenceColumn: w.SequenceColumn, InOrder: w.InOrder})
	if err == nil {
		w.Result, err = w.runner.WriteTo(ctx, set, w)
	}
	c := &w.change
	if c.Read == nil && set.Rows != "" {
		c.Read = &target.Filter
	}
	c.Operation, c.Parameters = "MERGE", map[string]string{"mode": string(w.Mode), "keys": strings.Join(w.Keys, ",")}
	c.Metrics = map[string]string{
		"numTargetRowsInserted": fmt.Sprint(w.Inserted), "numTargetRowsUpdated": fmt.Sprint(w.Updated), "numTargetRowsDeleted": fmt.Sprint(w.Deleted),
	}
	c.Remove = c.Base.Find(w.removed)
	return err
}

// The methods below make a write a change.Destination.

// CountRows goes by the footers of the files about which the log is silent.
func (w *write) CountRows(ctx context.Context, files []scanplan.File) error {
	var uncounted []storage.File
	var counts []*int64
	for i, file := range files {
		if file.Rows > 0 {
			continue
		}
		if err := w.table.Permit(file.Path); err != nil {
			return err
		}
		uncounted, counts = append(uncounted, storage.File{Location: file.Path, Size: file.Bytes}), append(counts, &files[i].Rows)
	}
	var holds storage.Holds
	defer holds.Release()
	_, footers, err := w.planner.External.Footers(ctx, &holds, uncounted)
	for i := 0; i < len(counts) && err == nil; i++ {
		*counts[i] = footers[i].Rows()
	}
	return err
}

// PrefersMarks is false, since deletion vectors are only read. Nor is a Delta table's file ever spliced.
func (w *write) PrefersMarks(*change.Loss) bool             { return false }
func (w *write) Mark(context.Context, []*change.Loss) error { return errors.ErrUnsupported }
func (w *write) Splice(context.Context, []writer.Splice) ([]iceberg.DataFile, error) {
	return nil, errors.ErrUnsupported
}

func (w *write) Remove(files ...scanplan.File) { w.removed = append(w.removed, files...) }

func (w *write) Add(ctx context.Context, rows writer.Rows) (written int64, err error) {
	w.change.Add, err = w.runner.Files.WriteDelta(ctx, w.planner.Conn, w.table, w.change.Definition, rows)
	for _, add := range w.change.Add {
		written += add.Rows()
	}
	return written, err
}
