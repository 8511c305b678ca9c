package keys

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/plan/hot"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// files is some of a table's rows, as a Source.
type files struct {
	source.Iceberg
	// picks, unless nil, chooses among the table's own files. Listed are further ones.
	picks  func(scanplan.File) bool
	listed []scanplan.File
	gone   map[string]*deletes.Positions
}

func (f *files) Plan(ctx context.Context, filter scanplan.Filter) (_ *scanplan.Plan, err error) {
	found := &scanplan.Plan{}
	if f.picks != nil {
		if found, err = f.Iceberg.Plan(ctx, filter); err != nil {
			return nil, err
		}
		found.Files = slices.DeleteFunc(found.Files, func(file scanplan.File) bool { return !f.picks(file) })
	}
	found.Files, found.FilesTotal = append(found.Files, f.listed...), found.FilesTotal+len(f.listed)
	return found, nil
}

// NoteRead records nothing, since the commit has a check of its own for keys.
func (f *files) NoteRead(scanplan.Filter) {}

// Hot keeps files that may never be committed out of the hot cache.
func (f *files) Hot() *hot.Table {
	if f.picks == nil {
		return nil
	}
	return f.Iceberg.Hot()
}

func (f *files) DeletedPositions(ctx context.Context, planned []scanplan.File) (map[string]*deletes.Positions, error) {
	deleted, err := f.Iceberg.DeletedPositions(ctx, planned)
	for i := 0; i < len(planned) && err == nil; i++ {
		if gone := f.gone[planned[i].Path]; gone != nil {
			deleted[planned[i].Path] = dv.NewRoaringPositionBitmap()
			deleted[planned[i].Path].Or(gone)
		}
	}
	return deleted, err
}
