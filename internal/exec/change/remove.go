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

// Loss is what one data file loses.
type Loss struct {
	scanplan.File
	// Removed are the rows that the change set takes out, and Gone those together with the rows deleted earlier.
	Removed, Gone *deletes.Positions
	// number is the file's in the target. Updates counts the removed rows that the change set adds again.
	number  int
	updates int64
}

func (l *Loss) remaining() int64 { return l.Rows - l.Gone.Cardinality() }

// tally counts the rows of a change set that concern one file.
type tally struct{ removals, updates int64 }

// remove takes rows out of files, each in the cheapest way that its table allows: the file is dropped if no row stays,
// or else it is given deletes, spliced, or written again.
func (w *write) remove(ctx context.Context, tallies map[int]tally) error {
	losses, err := w.losses(ctx, tallies)
	if err != nil {
		return err
	}
	var marked, others []*Loss
	for _, loss := range losses {
		if loss.remaining() > 0 && w.to.PrefersMarks(loss) {
			marked = append(marked, loss)
		} else {
			others = append(others, loss)
		}
	}
	if marked != nil {
		if err := w.to.Mark(ctx, marked); err != nil {
			return err
		}
	}
	if others, err = w.spliceEach(ctx, others); err != nil {
		return err
	}
	if err := w.addStaged(ctx, slices.Concat(marked, others)); err != nil {
		return err
	}
	return w.rewrite(ctx, others)
}

func (w *write) losses(ctx context.Context, tallies map[int]tally) ([]*Loss, error) {
	if len(tallies) == 0 {
		return nil, nil
	}
	numbers := slices.Sorted(maps.Keys(tallies))
	files, byNumber := make([]scanplan.File, len(numbers)), make([]*deletes.Positions, len(w.Target.Files))
	for i, number := range numbers {
		files[i], byNumber[number] = w.Target.Files[number], dv.NewRoaringPositionBitmap()
	}
	if err := w.to.CountRows(ctx, files); err != nil {
		return nil, err
	}
	deleted, err := w.Planner.Scanner.Deleted(ctx, w.Target, files)
	if err != nil {
		return nil, err
	}
	if err := w.Planner.Scanner.CollectPositions(ctx, "FROM "+w.staged+" WHERE "+types.FileColumn+" IS NOT NULL", byNumber); err != nil {
		return nil, err
	}
	losses := make([]*Loss, len(files))
	for i, number := range numbers {
		loss := &Loss{files[i], byNumber[number], cmp.Or(deleted[files[i].Path], dv.NewRoaringPositionBitmap()), number, tallies[number].updates}
		due := loss.remaining() - tallies[number].removals
		loss.Gone.Or(loss.Removed)
		if loss.remaining() != due {
			return nil, fault.Invalid.Errorf("table %s: the statement would change one stored row several times, as unnest in SET does", w.Target.Name())
		}
		losses[i] = loss
	}
	return losses, nil
}

// rewrite removes files, and has their remaining rows written again.
func (w *write) rewrite(ctx context.Context, losses []*Loss) error {
	var files []scanplan.File
	gone := map[string]*deletes.Positions{}
	for _, loss := range losses {
		w.to.Remove(loss.File)
		if loss.remaining() == 0 {
			continue
		}
		files, w.expected = append(files, loss.File), w.expected+loss.remaining()
		if !loss.Gone.IsEmpty() {
			gone[loss.Path] = loss.Gone
		}
	}
	if files == nil {
		return nil
	}
	survivors, err := w.Planner.Scanner.ReadWithout(ctx, w.Target, files, gone)
	if err != nil {
		return err
	}
	w.parts = slices.Insert(w.parts, 0, w.selectRows(types.RowIDColumn, types.SequenceColumn)+" FROM ("+survivors+")")
	w.large = w.large || (&scanplan.Plan{Files: files}).Bytes() > smallRewriteBytes
	return nil
}
