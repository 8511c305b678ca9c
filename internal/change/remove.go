package change

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/deletes"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scanplan"
)

// smallRewriteBytes of Parquet can be sorted again without queueing for memory.
const smallRewriteBytes = 16 << 20

// remove takes rows out of files, given how many each one loses. A file that loses all its rows
// just goes. The others are rewritten or get delete files, by the table's mode.
func (w *write) remove(ctx context.Context, removals map[int]int64) error {
	var partial []int
	var survivors int64
	for _, number := range slices.Sorted(maps.Keys(removals)) {
		file := w.Target.Files[number]
		live, err := w.liveRows(file)
		if err != nil {
			return err
		}
		if removals[number] == live {
			w.change.Removed = append(w.change.Removed, file)
			continue
		}
		partial, survivors = append(partial, number), survivors+live-removals[number]
	}
	switch {
	case len(partial) == 0:
		return nil
	case w.mode.mergeOnRead:
		return w.mark(ctx, partial)
	}
	w.expected += survivors
	return w.rewrite(ctx, partial)
}

func (w *write) rewrite(ctx context.Context, numbers []int) error {
	target := w.Target
	marks, err := w.marks(ctx, numbers)
	if err != nil {
		return err
	}
	files, gone := make([]scanplan.File, len(marks)), make(map[string]*deletes.Positions, len(marks))
	var bytes int64
	for i, mark := range marks {
		files[i], gone[mark.File.Path], bytes = mark.File, mark.Positions, bytes+mark.File.Bytes
	}
	survivors, err := w.ReadWithout(ctx, target, files, gone)
	if err != nil {
		return err
	}
	w.parts = slices.Insert(w.parts, 0, w.selectRows(types.RowIDColumn, types.SequenceColumn)+" FROM ("+survivors+")")
	w.change.Removed, w.large = append(w.change.Removed, files...), w.large || bytes > smallRewriteBytes
	return nil
}

func (w *write) mark(ctx context.Context, numbers []int) error {
	marks, err := w.marks(ctx, numbers)
	if err != nil {
		return err
	}
	for _, mark := range marks {
		w.change.Marked = append(w.change.Marked, mark.File)
	}
	w.change.Added, err = deletes.Write(ctx, w.Target.Table, w.Files.Scratch(), marks)
	return err
}

// marks returns all the deleted positions of some files: the earlier ones and the change set's.
func (w *write) marks(ctx context.Context, numbers []int) ([]deletes.Mark, error) {
	target := w.Target
	marks, byNumber := make([]deletes.Mark, len(numbers)), make([]*deletes.Positions, len(target.Files))
	for i, number := range numbers {
		positions, err := w.Deletes.Deleted(target.Table.Store, target.Files[number])
		if err != nil {
			return nil, err
		}
		marks[i], byNumber[number] = deletes.Mark{File: target.Files[number], Positions: positions}, positions
	}
	rows, err := w.Conn.Query(ctx, fmt.Sprintf("SELECT CAST(%s AS BIGINT), CAST(%s AS BIGINT) FROM %s WHERE %[1]s IS NOT NULL",
		types.FileColumn, types.PositionColumn, w.staged), nil)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	for rows.Next() {
		positions := rows.RecordBatch().Column(1).(*array.Int64).Int64Values()
		for i, number := range rows.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			if set := byNumber[number]; set != nil {
				set.Set(uint64(positions[i]))
			}
		}
	}
	return marks, rows.Err()
}
