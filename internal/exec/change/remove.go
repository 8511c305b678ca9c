package change

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// smallRewriteBytes of Parquet can be sorted again without queueing for memory.
const smallRewriteBytes = 16 << 20

// remove takes rows out of files, given how many each one loses. A file that loses all its rows
// just goes. The others are rewritten or get delete files, by the table's mode.
func (w *write) remove(ctx context.Context, removals map[int]int64) error {
	numbers := slices.Sorted(maps.Keys(removals))
	files := make([]scanplan.File, len(numbers))
	for i, number := range numbers {
		files[i] = w.Target.Files[number]
	}
	if err := w.to.CountRows(ctx, files); err != nil {
		return err
	}
	deleted, err := w.Planner.Scanner.Deleted(ctx, w.Target, files)
	if err != nil {
		return err
	}
	byNumber, due := make([]*deletes.Positions, len(w.Target.Files)), make([]int64, len(files))
	for i, file := range files {
		deleted[file.Path] = cmp.Or(deleted[file.Path], dv.NewRoaringPositionBitmap())
		byNumber[numbers[i]], due[i] = deleted[file.Path], deletes.LiveRows(files[i:i+1], deleted)-removals[numbers[i]]
	}
	if len(files) > 0 {
		if err := w.Planner.Scanner.CollectPositions(ctx, "FROM "+w.staged+" WHERE "+types.FileColumn+" IS NOT NULL", byNumber); err != nil {
			return err
		}
	}
	var partial []scanplan.File
	var marks []deletes.Mark
	var survivors int64
	for i, file := range files {
		switch remaining := deletes.LiveRows(files[i:i+1], deleted); {
		case remaining != due[i]:
			return fault.Invalid.Errorf("table %s: the statement would change one stored row several times, as unnest in SET does", w.Target.Name())
		case remaining == 0:
			w.to.Remove(file)
		default:
			partial, survivors = append(partial, file), survivors+remaining
			marks = append(marks, deletes.Mark{File: file, Positions: deleted[file.Path]})
		}
	}
	if len(partial) == 0 {
		return nil
	}
	if marked, err := w.to.Mark(ctx, marks); marked || err != nil {
		return err
	}
	w.expected += survivors
	return w.rewrite(ctx, partial, deleted)
}

func (w *write) rewrite(ctx context.Context, files []scanplan.File, gone map[string]*deletes.Positions) error {
	survivors, err := w.Planner.Scanner.ReadWithout(ctx, w.Target, files, gone)
	if err != nil {
		return err
	}
	w.parts = slices.Insert(w.parts, 0, w.selectRows(types.RowIDColumn, types.SequenceColumn)+" FROM ("+survivors+")")
	w.to.Remove(files...)
	w.large = w.large || (&scanplan.Plan{Files: files}).Bytes() > smallRewriteBytes
	return nil
}
