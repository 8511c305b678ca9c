package source

import (
	"context"

	"github.com/flightlake/flightlake/scanplan"
)

// Difference is stored rows of an Iceberg table that one snapshot has and another lacks. A row is known here by
// its file and position, so one that was only copied to another file counts as lost by the first and gained by the second.
type Difference struct {
	Iceberg
	// Files are as the snapshot with the rows has them. No path is there twice.
	Files []scanplan.File
	// Less has, by path, those that the other snapshot has too, with its deletes. Their live rows are left out.
	Less map[string]scanplan.File
}

// Plan implements Source.
func (d *Difference) Plan(_ context.Context, filter scanplan.Filter) (*scanplan.Plan, error) {
	plan := &scanplan.Plan{FilesTotal: len(d.Files)}
	wanted := filter.MayMatch(d.Schema(), len(d.Files), func(id int) func(int) scanplan.Summary {
		field, _ := d.Schema().FindFieldByID(id) // The filter is on the schema's fields.
		return func(i int) scanplan.Summary { return d.Files[i].Summary(field) }
	})
	for i, file := range d.Files {
		if wanted[i] {
			plan.Files = append(plan.Files, file)
		}
	}
	return plan, nil
}

// Version implements Source.
func (d *Difference) Version() *Version {
	return &Version{ID: d.Table.HeadID(), Files: int64(len(d.Files))}
}
