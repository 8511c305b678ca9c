package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// maxListedRows of a file are named one by one, so that a scan can skip what lies between them.
const maxListedRows = 10_000

// subtract leaves a scan of a Difference with just the rows that the other snapshot lacks, and the files that have any.
func (s *Scanner) subtract(ctx context.Context, scan *scan, d *source.Difference) error {
	var shared []scanplan.File
	for _, file := range scan.Files {
		if other, found := d.Less[file.Path]; found {
			shared = append(shared, other)
		}
	}
	gone, ownErr := s.Deleted(ctx, d, scan.Files)
	goneThere, otherErr := s.Deleted(ctx, d, shared)
	if err := cmp.Or(ownErr, otherErr); err != nil {
		return fmt.Errorf("table %s: %w", d.Name(), err)
	}
	scan.gone, scan.Only = gone, map[string][]int64{}
	for _, file := range shared {
		wanted := difference(goneThere[file.Path], gone[file.Path])
		if gone[file.Path] = allBut(wanted, file.Rows); len(wanted) <= maxListedRows {
			scan.Only[file.Path] = wanted
		}
	}
	rest := *scan.Plan
	rest.Files = slices.DeleteFunc(slices.Clone(scan.Files), func(file scanplan.File) bool {
		return deletes.LiveRows([]scanplan.File{file}, gone) == 0
	})
	scan.Plan = &rest
	return nil
}

// difference returns, in order, the positions of one set that another lacks. Either may be nil.
func difference(set, less *deletes.Positions) (positions []int64) {
	if set == nil {
		return nil
	}
	for position := range set.Positions() {
		if less == nil || !less.Contains(position) {
			positions = append(positions, int64(position))
		}
	}
	return positions
}

// allBut returns the positions of a file's rows, less some that are in order.
func allBut(positions []int64, rows int64) *deletes.Positions {
	set, next := dv.NewRoaringPositionBitmap(), int64(0)
	for _, position := range append(positions, rows) {
		if end := min(position, rows); next < end {
			set.SetRange(uint64(next), uint64(end))
		}
		next = position + 1
	}
	return set
}
